"""Construction of policies by name and from files."""

from dataclasses import fields
from typing import Any

from explore_wrappers.bandits.policies.base import Policy
from explore_wrappers.bandits.policies.bayesian import IDS, BayesUCB, Thompson
from explore_wrappers.bandits.policies.file_format import load_policy_file
from explore_wrappers.bandits.policies.frequentist import KLUCB, UCB1, DecayingEpsilonGreedy, EpsilonGreedy, Greedy
from explore_wrappers.bandits.policies.linear import LinearThompson, LinUCB
from explore_wrappers.bandits.policies.neural import NeuralLinearThompson, NeuralLinUCB
from explore_wrappers.bandits.policies.quantile import DLTV, QuantileDecayed, QuantileNaive
from explore_wrappers.utils.serialization import StrPath
from explore_wrappers.utils.validation import check_choice

POLICIES: dict[str, type[Policy]] = {
    "greedy": Greedy,
    "epsilon_greedy": EpsilonGreedy,
    "decaying_epsilon_greedy": DecayingEpsilonGreedy,
    "ucb1": UCB1,
    "kl_ucb": KLUCB,
    "bayes_ucb": BayesUCB,
    "thompson": Thompson,
    "ids": IDS,
    "quantile_naive": QuantileNaive,
    "quantile_decayed": QuantileDecayed,
    "dltv": DLTV,
    "linucb": LinUCB,
    "linear_thompson": LinearThompson,
    "neural_linucb": NeuralLinUCB,
    "neural_linear_thompson": NeuralLinearThompson,
}


def resolve_policy_class(policy: str | type[Policy]) -> type[Policy]:
    """Return the class for a key of `POLICIES`. A `Policy` subclass is returned unchanged."""
    if isinstance(policy, type) and issubclass(policy, Policy):
        return policy
    if not isinstance(policy, str):
        raise ValueError(f"Pass a policy's name or class, with its options as keywords; got {policy!r}.")
    check_choice("policy", policy, POLICIES)
    return POLICIES[policy]


def get_option_names(cls: type[Policy]) -> set[str]:
    return {field.name for field in fields(cls)}


def make_policy(policy: str | type[Policy], /, n_arms: int | None = None, **options: Any) -> Policy:
    """Build a policy: `make_policy("ucb1", 10, c=0.5)` is `UCB1(10, c=0.5)`.

    Args:
        policy: A key of `POLICIES`, or a `Policy` subclass.
        n_arms: Number of arms, unless `arms` names them.
        **options: The class's other arguments.

    Raises:
        ValueError: If the name or an option is unknown or invalid.
    """
    cls = resolve_policy_class(policy)
    for name in options:
        check_choice(f"{cls.__name__} option", name, get_option_names(cls))
    if "n_features" in get_option_names(cls) - options.keys():
        raise ValueError(
            f"{cls.__name__} needs contexts: pass n_features, or simulate it on a contextual bandit "
            "such as explore/LinearBandit-v0."
        )
    return cls(n_arms, **options)  # type: ignore[arg-type]


def load_policy(path: StrPath, *, seed: int | None = None) -> Policy:
    """Rebuild a policy from a file written by `Policy.save`.

    Args:
        path: The file.
        seed: With None, each load has an independent random stream. With the saved policy's seed, the saved stream
            continues exactly.

    Raises:
        ValueError: If the file is damaged, or holds a class that is not in `POLICIES`.
    """
    saved = load_policy_file(path)
    classes = {cls.__name__: cls for cls in POLICIES.values()}
    if saved["policy"] not in classes:
        raise ValueError(f"{path} holds the custom class {saved['policy']}. Instantiate it and call load(path).")
    policy = classes[saved["policy"]](**saved["options"] | {"seed": seed})
    policy.restore(saved)
    return policy
