"""Tuned hyperparameter files, one per algorithm. This file includes the directory in the wheel."""
