"""The algorithms and their base classes."""
