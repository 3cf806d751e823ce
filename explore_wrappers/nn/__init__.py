"""Networks, optimization and device selection, for bonuses and agents."""
