"""Posteriors, information gain and ridge regression."""
