"""Base class of the bandit envs: dynamics vectorised over runs, behind a Gymnasium interface."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from explore_wrappers.bandits.validation import (
    MAX_ARMS,
    Array,
    validate_allocation,
    validate_arm_indices,
    validate_float_array,
    validate_integer,
    validate_seed,
)

DEFAULT_ARM_COUNT = 10
PROBLEM_STREAM = 1  # makes problem_seed=s and reset(seed=s) independent random streams


class Round(NamedTuple):
    """The state of each run before one pull."""

    contexts: Array | None  # (runs, features)
    means: Array  # (runs, arms)
    best_means: Array  # (runs,): the highest mean

    @classmethod
    def from_means(cls, contexts: Array | None, means: Array) -> "Round":
        return cls(contexts, means, means.max(axis=1))


class BanditEnv(gym.Env, ABC):
    """A bandit whose episodes are one pull long. `info["regret"]` is the best arm's mean minus the pulled arm's.

    Args:
        n_arms: Number of arms.
        arms: The problem's parameters, with arms on the first axis. None samples them from `problem_seed`.
        problem_seed: Seed of the sampled arms. With None, the env uses 0, so that its copies are identical, and
            `simulate` samples new arms for each run. `reset(seed=)` seeds only the contexts and the noise.
        context_space: Observation space of a contextual bandit. With None, the observation is always 0.
        render_mode: "rgb_array" or None.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012
    has_unit_rewards = False

    def __init__(
        self,
        n_arms: int,
        *,
        arms: Array | None = None,
        problem_seed: int | None = None,
        context_space: gym.spaces.Box | None = None,
        render_mode: str | None = None,
    ) -> None:
        self.n_arms = validate_integer("n_arms", n_arms, high=MAX_ARMS)
        self.n_features = None if context_space is None else context_space.shape[0]
        self.action_space = gym.spaces.Discrete(self.n_arms)
        self.observation_space = gym.spaces.Discrete(1) if context_space is None else context_space
        self.has_fixed_arms = arms is not None or problem_seed is not None
        if arms is None:
            seed = validate_seed("problem_seed", problem_seed) or 0
            arms = self.sample_arms(1, np.random.default_rng([seed, PROBLEM_STREAM]))[0]
        self.arms = arms.copy()
        self.render_mode = render_mode
        self._round: Round | None = None
        self._last_pulled_arm = -1

    def sample_arms(self, runs: int, rng: np.random.Generator) -> Array:
        """Sample a problem for each run: (runs, arms, ...). Not needed if the arms are always fixed."""
        raise NotImplementedError

    @abstractmethod
    def sample_round(self, arms: Array, rng: np.random.Generator) -> Round:
        """Sample each run's next context, and compute the arms' means from it and `arms` (runs, arms, ...)."""

    @abstractmethod
    def sample_rewards(self, pulled_arms: Array, means: Array, is_best: Array, rng: np.random.Generator) -> Array:
        """Sample a reward for each run. The three arrays have shape (runs,) and describe the pulled arm."""

    def get_policy_defaults(self) -> dict[str, Any]:
        """Return the policy options that `simulate` uses by default. They must not identify the best arm."""
        return {}

    def compute_lai_robbins_constant(self) -> float | None:
        """Compute C in the asymptotic regret lower bound C ln t, or return None if it is unknown."""
        return None

    def make_arms_per_run(self, runs: int, rng: np.random.Generator) -> Array:
        """Repeat the fixed arms, or sample new ones, for each run: (runs, arms, ...)."""
        validate_allocation("The arms", runs, max(self.arms.size, self.n_arms, self.n_features or 0))
        if self.has_fixed_arms:
            return np.repeat(self.arms[None], runs, axis=0)
        return self.sample_arms(runs, rng)

    def pull(self, current_round: Round, pulled_arms: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return each run's reward and expected regret, both of shape (runs,)."""
        means = current_round.means[np.arange(len(pulled_arms)), pulled_arms]
        regret = current_round.best_means - means
        return self.sample_rewards(pulled_arms, means, regret == 0, rng), regret

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._round = self.sample_round(self.arms[None], self.np_random)
        return _get_observation(self._round), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._round is None:
            raise gym.error.ResetNeeded("Call reset() before step().")
        pulled_arms = validate_arm_indices(action, self.n_arms).reshape(-1)
        if len(pulled_arms) != 1:
            raise ValueError(f"The action must be one arm; got {len(pulled_arms)}.")
        rewards, regret = self.pull(self._round, pulled_arms, self.np_random)
        self._last_pulled_arm = int(pulled_arms[0])
        return _get_observation(self._round), float(rewards[0]), True, False, {"regret": float(regret[0])}

    def render(self) -> Any:
        """Draw a bar for each arm's mean, with the last pulled arm in orange."""
        if self.render_mode is None or self._round is None:
            return None
        means = self._round.means[0]
        heights = 0.1 + 0.8 * (means - means.min()) / (np.ptp(means) or 1.0)
        arms = np.arange(320) * self.n_arms // 320
        colors = np.where((arms == self._last_pulled_arm)[:, None], (255, 127, 14), (31, 119, 180))
        in_bar = np.linspace(1, 0, 160)[:, None] < heights[arms]
        return np.where(in_bar[..., None], colors, 255).astype(np.uint8)


def validate_explicit_arms(
    name: str, values: Any, ndim: int, bounds: tuple[float, float], n_arms: int | None
) -> tuple[Array | None, int]:
    """Return the arm parameters in `values` as an array (None if not given), and the number of arms."""
    if values is None:
        return None, DEFAULT_ARM_COUNT if n_arms is None else n_arms
    arms = validate_float_array(name, values, bounds)
    if arms.ndim != ndim or arms.size == 0 or n_arms not in (None, len(arms)):
        expected_entry = "one number" if ndim == 1 else "one row"
        raise ValueError(
            f"{name} must have {expected_entry} for each of {n_arms or 'the'} arms; got shape {arms.shape}."
        )
    return arms, len(arms)


def _get_observation(current_round: Round) -> Any:
    return 0 if current_round.contexts is None else current_round.contexts[0].astype(np.float32)
