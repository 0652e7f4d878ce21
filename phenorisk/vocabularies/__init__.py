"""Codes, phecodes, phenotypes and the maps between them."""
