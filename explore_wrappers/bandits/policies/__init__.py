"""Bandit policies, by family."""
