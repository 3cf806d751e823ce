"""Archive resets (Go-Explore): training episodes that start from stored states."""
