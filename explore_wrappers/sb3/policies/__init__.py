"""The algorithms' policy classes."""
