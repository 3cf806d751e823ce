"""Bandit policies, environments, regret studies and off-policy evaluation.

>>> policy = Thompson(n_arms=3, seed=0)
>>> arm = policy.select()
>>> policy.update(arm, reward=1.0)
"""

from explore_wrappers.bandits.envs import (
    BanditEnv,
    BernoulliBandit,
    DatasetBandit,
    GaussianBandit,
    LinearBandit,
    SkewedBandit,
    WheelBandit,
)
from explore_wrappers.bandits.offline.estimators import Estimate
from explore_wrappers.bandits.offline.evaluation import OfflineEvaluation, evaluate_offline
from explore_wrappers.bandits.offline.files import read_log
from explore_wrappers.bandits.offline.targets import OverlapError
from explore_wrappers.bandits.policies.base import ActionProbabilities, Policy
from explore_wrappers.bandits.policies.bayesian import IDS, BayesUCB, Thompson
from explore_wrappers.bandits.policies.counting import CountingPolicy
from explore_wrappers.bandits.policies.frequentist import KLUCB, UCB1, DecayingEpsilonGreedy, EpsilonGreedy, Greedy
from explore_wrappers.bandits.policies.linear import LinearThompson, LinUCB
from explore_wrappers.bandits.policies.neural import NeuralLinearThompson, NeuralLinUCB
from explore_wrappers.bandits.policies.quantile import DLTV, QuantileDecayed, QuantileNaive
from explore_wrappers.bandits.registry import POLICIES, load_policy, make_policy
from explore_wrappers.bandits.simulation import Regret, simulate

__all__ = [
    "DLTV",
    "IDS",
    "KLUCB",
    "POLICIES",
    "UCB1",
    "ActionProbabilities",
    "BanditEnv",
    "BayesUCB",
    "BernoulliBandit",
    "CountingPolicy",
    "DatasetBandit",
    "DecayingEpsilonGreedy",
    "EpsilonGreedy",
    "Estimate",
    "GaussianBandit",
    "Greedy",
    "LinUCB",
    "LinearBandit",
    "LinearThompson",
    "NeuralLinUCB",
    "NeuralLinearThompson",
    "OfflineEvaluation",
    "OverlapError",
    "Policy",
    "QuantileDecayed",
    "QuantileNaive",
    "Regret",
    "SkewedBandit",
    "Thompson",
    "WheelBandit",
    "evaluate_offline",
    "load_policy",
    "make_policy",
    "read_log",
    "simulate",
]
