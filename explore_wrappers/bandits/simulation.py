"""Regret simulation: many independent runs of one policy, vectorised over runs."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from scipy import special

from explore_wrappers.bandits.envs import BanditEnv
from explore_wrappers.bandits.policies.base import Policy
from explore_wrappers.bandits.registry import get_option_names, make_policy, resolve_policy_class
from explore_wrappers.bandits.validation import UNIT_BOUNDS, Array, validate_integer, validate_seed
from explore_wrappers.utils.validation import format_unknown_choice

MAX_DECISIONS = 10**11  # takes hours with the fastest policy
CURVE_POINTS = 200


@dataclass(frozen=True)
class Regret:
    """Cumulative expected regret of a simulation. With one run, the standard errors are NaN.

    Attributes:
        steps: Pull counts at which the curve was recorded, ending at the horizon, shape (points,).
        curve: Mean regret over runs at `steps`.
        curve_stderr: Standard error of `curve`.
        per_run: Each run's regret at the horizon, shape (runs,).
        lai_robbins: C in the lower bound C ln t, or None unless all runs share arms for which it is known.
    """

    steps: Array
    curve: Array
    curve_stderr: Array
    per_run: Array
    lai_robbins: float | None

    @property
    def mean_regret(self) -> float:
        return float(self.curve[-1])

    @property
    def stderr(self) -> float:
        return float(self.curve_stderr[-1])

    @property
    def margin(self) -> Array:
        """Half-width of the 95% Student's t interval around `curve`."""
        return special.stdtrit(len(self.per_run) - 1, 0.975) * self.curve_stderr

    def __repr__(self) -> str:
        return f"Regret(mean_regret={self.mean_regret:.4g}, stderr={self.stderr:.2g})"


def compute_standard_error(values: Array) -> float:
    return float(values.std(ddof=1)) / math.sqrt(len(values)) if len(values) > 1 else math.nan


def make_bandit(env: str | gym.Env, env_kwargs: dict[str, Any] | None = None) -> BanditEnv:
    """Return the unwrapped bandit for an env, or for an id and its `env_kwargs`."""
    if isinstance(env, str):
        if env not in gym.registry:
            raise ValueError(format_unknown_choice("bandit", env, [name for name in gym.registry if "Bandit" in name]))
        try:
            env = gym.make(env, **(env_kwargs or {}))
        except TypeError as error:
            cause = str(error).partition(" was raised from")[0]
            raise ValueError(f"Invalid options for {env}: {cause}.") from error
    bandit = getattr(env, "unwrapped", env)
    if not isinstance(bandit, BanditEnv):
        raise ValueError(f"{bandit} is not a BanditEnv. Pass one, or an id such as explore/BernoulliBandit-v0.")
    return bandit


class Simulation:
    """`simulate` split into construction, which validates the same arguments, and `run`."""

    def __init__(
        self,
        env: str | gym.Env,
        policy: str | type[Policy],
        horizon: int,
        runs: int,
        seed: int | None,
        options: dict[str, Any],
    ) -> None:
        self.env = make_bandit(env)
        self.horizon = validate_integer("horizon", horizon)
        validate_integer("horizon x runs", self.horizon * validate_integer("runs", runs), high=MAX_DECISIONS)
        for name in options.keys() & {"n_arms", "arms", "n_features", "runs", "seed"}:
            raise ValueError(f"{name} is set by the env or the simulation; remove it from the policy's options.")
        problem_rng, self.context_rng, self.noise_rng, policy_rng = np.random.default_rng(
            validate_seed("seed", seed)
        ).spawn(4)
        self.arms = self.env.make_arms_per_run(runs, problem_rng)
        cls = resolve_policy_class(policy)
        defaults = {key: value for key, value in self.env.get_policy_defaults().items() if key in get_option_names(cls)}
        policy_seed = int(policy_rng.integers(2**63))
        self.policy = make_policy(cls, self.env.n_arms, runs=runs, seed=policy_seed, **defaults | options)
        if self.policy.reward_bounds == UNIT_BOUNDS and not self.env.has_unit_rewards:
            raise ValueError(
                f"{cls.__name__} needs rewards from 0 to 1, but {type(self.env).__name__} has other bounds. "
                + self.policy.reward_bounds_hint
            )

    def run(self, on_progress: Callable[[int], object] = lambda pulls: None) -> Regret:
        """Run to the horizon, calling `on_progress` with the pulls per run since its previous call."""
        _raise_malloc_thresholds()
        env, policy = self.env, self.policy
        steps = _get_recorded_steps(self.horizon)
        total_regret = np.zeros(len(self.arms))
        curve, standard_errors = [], []
        current_round = env.sample_round(self.arms, self.context_rng)
        for pull_count in np.diff(steps, prepend=0).tolist():
            for _ in range(pull_count):
                pulled_arms = policy.select_arms(current_round.contexts)
                rewards, regret = env.pull(current_round, pulled_arms, self.noise_rng)
                policy.learn(pulled_arms, rewards, current_round.contexts)
                total_regret += regret
                if current_round.contexts is not None:
                    current_round = env.sample_round(self.arms, self.context_rng)
            curve.append(total_regret.mean())
            standard_errors.append(compute_standard_error(total_regret))
            on_progress(pull_count)
        # Over resampled arms the constant has no finite mean: the top two means can be arbitrarily close.
        lai_robbins = env.compute_lai_robbins_constant() if env.has_fixed_arms else None
        return Regret(steps, np.array(curve), np.array(standard_errors), total_regret, lai_robbins)


def simulate(
    env: str | gym.Env,
    policy: str | type[Policy],
    horizon: int = 1_000,
    runs: int = 200,
    *,
    seed: int | None = 0,
    **options: Any,
) -> Regret:
    """Measure a policy's cumulative expected regret over independent runs.

    Args:
        env: A bandit env or its id. Each run samples its own arms, unless the env has explicit arms or a
            `problem_seed`.
        policy: A key of `POLICIES`, or a `Policy` subclass.
        horizon: Pulls per run.
        runs: Number of runs.
        seed: With the same seed, all policies get the same arms, contexts and noise.
        **options: The policy's options. They override the env's defaults.

    Returns:
        The regret curve, and each run's final regret.

    Examples:
        >>> simulate("explore/BernoulliBandit-v0", "thompson", horizon=100).mean_regret < 20
        True
    """
    return Simulation(env, policy, horizon, runs, seed, options).run()


def _raise_malloc_thresholds() -> None:
    """Free one untouched 16 MB block, which raises glibc's dynamic mmap and trim thresholds (see mallopt(3)).

    Otherwise glibc returns each step's temporary arrays to the kernel. With 2,000 runs, the resulting page faults
    make a simulation 1.3 to 1.5 times slower.
    """
    np.empty(16 * 2**20, dtype=np.uint8)


def _get_recorded_steps(horizon: int) -> Array:
    """Return at most `CURVE_POINTS` steps: the union of a linear and a logarithmic grid."""
    grids = [np.linspace(0, horizon, CURVE_POINTS // 2 + 1)[1:], np.geomspace(1, horizon, CURVE_POINTS // 2)]
    return np.unique(np.concatenate(grids).round().clip(1).astype(np.int64))
