"""Validation, introspection and serialization utilities that do not depend on reinforcement learning."""
