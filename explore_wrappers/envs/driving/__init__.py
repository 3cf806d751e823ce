"""The driving-safety task, on highway-env."""

from explore_wrappers.envs.driving.env import DrivingSafety

__all__ = ["DrivingSafety"]
