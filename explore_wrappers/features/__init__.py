"""Conversion of observations and actions to network inputs and count keys. It holds no networks or optimizers."""
