"""Bandits as Gymnasium environments."""

from explore_wrappers.bandits.envs.base import BanditEnv
from explore_wrappers.bandits.envs.context_free import BernoulliBandit, GaussianBandit, SkewedBandit
from explore_wrappers.bandits.envs.contextual import DatasetBandit, LinearBandit, WheelBandit

__all__ = [
    "BanditEnv",
    "BernoulliBandit",
    "DatasetBandit",
    "GaussianBandit",
    "LinearBandit",
    "SkewedBandit",
    "WheelBandit",
]
