"""Builds the envs and the algorithm of a `RunConfig`."""
