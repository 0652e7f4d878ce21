"""The knowledge graph, and the graph transformer that gives each code a vector."""
