"""Base classes and data structures that several bonuses share."""
