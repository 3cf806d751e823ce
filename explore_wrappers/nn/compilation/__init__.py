"""Runs a method of tensors eagerly, compiled for the CPU, or as a CUDA graph. `method.py` is the entry point."""
