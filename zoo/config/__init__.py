"""Parses files and flags into a `RunConfig`, and controls which code a config may import."""
