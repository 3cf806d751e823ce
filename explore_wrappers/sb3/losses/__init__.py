"""The algorithms' equations, as pure functions."""
