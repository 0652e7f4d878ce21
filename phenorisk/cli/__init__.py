"""The `phenorisk` command. Modules here import the rest inside functions, so that --help is quick."""
