"""Separates a task's rewards into running costs and gains."""

import math

import numpy as np

from explore_wrappers.transitions import Batch
from explore_wrappers.utils.serialization import Stateful

WARMUP_SAMPLES = 1024
STEP_REWARD_MARGIN = 2.0  # in interquartile ranges from 0
GAIN_QUANTILE = 0.9
GAIN_MARGIN = 3.0  # in interquartile ranges above that quantile
MIN_STATE_COST_SAMPLES = 64
MIN_STATE_COST_RATIO = 0.05  # of the costs' standard deviation
MIN_STATE_COST_CORRELATION = 0.5  # between consecutive steps
NO_ACTION_FEATURES = (0.0,) * 4


def estimate_step_reward(rewards: np.ndarray) -> float:
    """Return the reward that most steps have, such as a time penalty, or 0 if the rewards vary as much as that."""
    median, interquartile_range = _compute_quartiles(rewards)
    return median if abs(median) > STEP_REWARD_MARGIN * interquartile_range else 0.0


def estimate_state_cost(costs: np.ndarray, action_features: np.ndarray) -> float:
    """Return the standard deviation of the part of `costs` that follows the state, or 0 if there is none.

    That part is the residual of a regression on the actions, if it is not negligible and changes slowly.

    Args:
        costs: Consecutive rewards, (n,).
        action_features: Functions of each step's action, (n, features).
    """
    if len(costs) < MIN_STATE_COST_SAMPLES or np.ptp(costs) == 0:
        return 0.0
    costs, action_features = costs - costs.mean(), action_features - action_features.mean(axis=0)
    residuals = costs - action_features @ np.linalg.lstsq(action_features, costs, rcond=None)[0]
    variance = float(residuals.var())
    changes_slowly = np.square(np.diff(residuals)).mean() / 2 < (1 - MIN_STATE_COST_CORRELATION) * variance
    return math.sqrt(variance) if changes_slowly and variance > MIN_STATE_COST_RATIO**2 * costs.var() else 0.0


class RewardProfile(Stateful):
    """Statistics of the first `WARMUP_SAMPLES` rewards, which an untrained policy collects.

    Attributes:
        step_reward: The result of `estimate_step_reward`.
        gain_threshold: A reward above it is a gain. It is 0, or lower if a step cost makes 0 an achievement.
        action_cost: The standard deviation of the costs that are uncorrelated from step to step, as those of random
            actions are.
        state_cost: The result of `estimate_state_cost`. Such costs guide the agent, so the task is dense.
    """

    learned = ("samples", "step_reward", "gain_threshold", "action_cost", "state_cost")

    def __init__(self) -> None:
        # Columns: the reward, the previous one of its env, whether it terminated, the env's id, the action's features.
        self.samples = np.zeros((0, 4 + len(NO_ACTION_FEATURES)))
        self.step_reward = self.gain_threshold = self.action_cost = self.state_cost = 0.0
        self._action_features: dict[int, list[float]] = {}

    def record_actions(self, env_ids: np.ndarray, actions: Batch) -> None:
        """Keep the sum and the norms of each continuous action, for the `add_sample` of the same step."""
        if len(self.samples) < WARMUP_SAMPLES and isinstance(actions, np.ndarray) and actions.dtype.kind == "f":
            actions = actions.reshape(len(env_ids), -1).astype(float)
            squares = np.square(actions).sum(axis=1)
            features = np.stack([actions.sum(axis=1), np.abs(actions).sum(axis=1), np.sqrt(squares), squares], axis=1)
            self._action_features = dict(zip(env_ids.tolist(), np.nan_to_num(features).tolist(), strict=True))

    def add_sample(self, env_id: int, reward: float, previous_reward: float, terminated: bool) -> None:
        """Record a reward during the warm-up, and refit whenever the sample count has doubled."""
        if len(self.samples) >= WARMUP_SAMPLES:
            return
        sample = [reward, previous_reward, terminated, env_id, *self._action_features.get(env_id, NO_ACTION_FEATURES)]
        self.samples = np.concatenate([self.samples, [sample]])
        if len(self.samples).bit_count() == 1:
            self._fit_statistics()

    def _fit_statistics(self) -> None:
        rewards = self.samples[:, 0]
        self.step_reward = estimate_step_reward(rewards)
        typical_best = float(np.quantile(rewards, GAIN_QUANTILE, method="higher"))
        if len(self.samples) == WARMUP_SAMPLES and self.step_reward < 0:  # fewer samples would give false gains
            self.gain_threshold = min(typical_best + GAIN_MARGIN * _compute_quartiles(rewards)[1], 0.0)
        max_cost = typical_best if self.step_reward > 0 else self.gain_threshold  # costs reduce a constant reward
        is_cost = self.samples[:, :2].max(axis=1) <= max_cost
        running = self.samples[(is_cost | (self.step_reward > 0)) & (self.samples[:, 2] == 0)]
        running = running[np.argsort(running[:, 3], kind="stable")]
        self.state_cost = estimate_state_cost(running[:, 0], running[:, 4:])
        costs = self.samples[is_cost, :2]
        self.action_cost = 0.0
        if len(costs) and np.ptp(costs) > 0:
            uncorrelated_variance = float(np.square(np.diff(costs)).mean()) / 2
            self.action_cost = (
                math.sqrt(uncorrelated_variance) * min(uncorrelated_variance / float(costs.var()), 1) ** 2
            )


def _compute_quartiles(values: np.ndarray) -> tuple[float, float]:
    """Return the median and the interquartile range."""
    lower, median, upper = np.quantile(values, [0.25, 0.5, 0.75], method="nearest").tolist()
    return median, upper - lower
