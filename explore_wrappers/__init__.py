"""Exploration for reinforcement learning. Importing this registers the `explore/` env ids."""

from explore_wrappers import combinations, envs  # noqa: F401 (importing combinations registers "sum" and "product")
from explore_wrappers.archive.factory import add_archive_reset, disable_archive_resets, search_archive
from explore_wrappers.bonuses import Bonus
from explore_wrappers.envs.minigrid import OBSERVATION_LAYOUT
from explore_wrappers.factory import add_bonus
from explore_wrappers.features.grid_layouts import GridLayout, register_grid_layout
from explore_wrappers.intrinsic import IntrinsicReward
from explore_wrappers.transitions import Transitions
from explore_wrappers.utils.migration import install_module_aliases
from explore_wrappers.wrappers.env import (
    AutoBonus,
    BonusWrapper,
    CountBonus,
    ExemplarBonus,
    HashBonus,
    ICMBonus,
    PseudoCountBonus,
    RNDBonus,
    VIMEBonus,
)
from explore_wrappers.wrappers.stack import disable_bonuses

install_module_aliases()
register_grid_layout(GridLayout(**OBSERVATION_LAYOUT))

__all__ = [
    "AutoBonus",
    "Bonus",
    "BonusWrapper",
    "CountBonus",
    "ExemplarBonus",
    "HashBonus",
    "ICMBonus",
    "IntrinsicReward",
    "PseudoCountBonus",
    "RNDBonus",
    "Transitions",
    "VIMEBonus",
    "add_archive_reset",
    "add_bonus",
    "disable_archive_resets",
    "disable_bonuses",
    "envs",
    "search_archive",
]
