"""Evaluation, videos and export of one agent."""
