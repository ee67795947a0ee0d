"""Compiled loops over plain arrays. Imports nothing else from the package."""
