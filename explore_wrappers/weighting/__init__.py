"""Adaptive weighting: sets the coefficient of a bonus from the task's own rewards."""
