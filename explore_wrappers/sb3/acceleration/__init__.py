"""Faster replacements for parts of SB3's policies."""
