"""Feature extractors and network modules."""
