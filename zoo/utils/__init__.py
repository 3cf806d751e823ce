"""Statistics, seeding, text tables and process control."""
