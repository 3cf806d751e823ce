"""Adapters that add a bonus to a Gymnasium Env or VectorEnv."""
