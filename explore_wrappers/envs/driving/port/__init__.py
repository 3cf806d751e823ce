"""A numba port of highway-env, for training. A seed gives the same episode as there, up to rounding errors.

numba does not invalidate a cached function when a callee in another file changes. After editing a file in this package,
delete its `__pycache__`.
"""
