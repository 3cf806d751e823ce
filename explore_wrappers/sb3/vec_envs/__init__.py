"""The bonus adapter for a VecEnv, and natively vectorised simulators."""
