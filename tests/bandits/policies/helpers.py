import numpy as np
import pytest

from explore_wrappers.bandits import POLICIES, make_policy

CONTEXTUAL_POLICIES = [name for name in POLICIES if "lin" in name]
parametrize_policies = pytest.mark.parametrize("name", POLICIES)


def build_policy(name, **options):
    if name in CONTEXTUAL_POLICIES:
        options["n_features"] = 2
    if name.startswith("neural"):
        options = {"width": 8, "train_every": 10, "train_steps": 2, "memory": 25} | options
    return make_policy(name, None if "arms" in options else 3, **{"seed": 0} | options)


def make_context(name, *batch_shape):
    return np.full((*batch_shape, 2), 0.5) if name in CONTEXTUAL_POLICIES else None


def train_policy(policy, name, pull_count=24, seed=0):
    """Update with uniformly random pulls."""
    rng = np.random.default_rng(seed)
    arms = [policy.arms[index] for index in rng.integers(policy.n_arms, size=pull_count)]
    policy.update(
        arms, rng.random(pull_count), rng.normal(size=(pull_count, 2)) if name in CONTEXTUAL_POLICIES else None
    )
    return policy


def select_many(policy, name, size, **options):
    if name in CONTEXTUAL_POLICIES:
        return policy.select_batch(make_context(name, size), **options)
    return policy.select_batch(size=size, **options)
