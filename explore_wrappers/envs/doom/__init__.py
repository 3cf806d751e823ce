"""ViZDoom's My Way Home."""

from explore_wrappers.envs.doom.env import Doom

__all__ = ["Doom"]
