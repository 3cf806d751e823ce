"""The reward models of the doubly robust estimator."""

from typing import Any

import numpy as np

from explore_wrappers.bandits.chunks import iterate_groups
from explore_wrappers.bandits.inference.ridge import compute_mean_and_scale, fit_ridge
from explore_wrappers.bandits.offline.log import ParsedLog
from explore_wrappers.bandits.offline.targets import ArmTable, TargetChunk
from explore_wrappers.bandits.validation import REAL_BOUNDS, Array


def get_name_indices(names: list[str], reference: list[str]) -> Array:
    """Return the index of each of `names` in `reference`, or -1 if it is absent."""
    indices = {name: index for index, name in enumerate(reference)}
    return np.array([indices.get(name, -1) for name in names])


class RidgeRewardModel:
    """A ridge regression for each arm on the standardised contexts and a constant, shrunk to the mean reward.

    A row's prediction leaves that row out of its arm's regression, as a model fitted to the row's own reward would
    bias the estimate and narrow its interval. The penalty is the number of regressors.

    Args:
        log: The data.
        target_names: The target policy's arms.

    Attributes:
        logged_predictions: Each row's prediction for its logged arm.
    """

    def __init__(self, log: ParsedLog, target_names: list[str]) -> None:
        mean, scale = compute_mean_and_scale(log.contexts[None])
        size = log.contexts.shape[1] + 1
        self._regressors = np.ones((len(log.arms), size))
        self._regressors[:, 1:] = (log.contexts - mean[0]) / scale[0]
        self._mean_reward = log.rewards.mean()
        self.logged_predictions, self._corrections = np.empty((2, len(log.arms)))
        theta = np.zeros((len(log.arm_names) + 1, size))  # the last row is for arms that are not in the log
        for arm, rows in iterate_groups(log.arms, len(log.arm_names)):
            x, rewards = self._regressors.take(rows, axis=0), log.rewards[rows] - self._mean_reward
            theta[arm], factor = fit_ridge(x, rewards, ridge=size)
            fitted, leverages = x @ theta[arm], np.square(x @ factor) @ np.ones(size)
            self._corrections[rows] = corrections = (fitted - rewards) * leverages / (1 - leverages)
            self.logged_predictions[rows] = self._mean_reward + fitted + corrections
        self._theta = theta[get_name_indices(target_names, log.arm_names)]

    def predict_policy_rewards(self, chunk: TargetChunk, logged_probabilities: Array) -> Array:
        """Return the predictions averaged over the target's probabilities, shape (rows,)."""
        fitted = (self._regressors[chunk.rows] * (chunk.probabilities @ self._theta)) @ np.ones(self._theta.shape[1])
        return self._mean_reward + fitted + logged_probabilities * self._corrections[chunk.rows]


class TabularRewardModel:
    """The user's predictions, with the interface of `RidgeRewardModel`."""

    def __init__(self, log: ParsedLog, target_names: list[str], predictions: Any) -> None:
        self._table = ArmTable("reward_predictions", predictions, log, REAL_BOUNDS)
        if missing := sorted({*target_names, *log.arm_names} - set(self._table.arm_names)):
            raise ValueError(f"reward_predictions has no entry for arm {missing[0]!r}. Add one for every arm.")
        self._target_columns = get_name_indices(target_names, self._table.arm_names)
        self._logged_columns = get_name_indices(log.arm_names, self._table.arm_names)[log.arms]
        self.logged_predictions = np.empty(len(log.arms))  # filled by predict_policy_rewards

    def predict_policy_rewards(self, chunk: TargetChunk, logged_probabilities: Array) -> Array:
        predictions = self._table.get_rows(chunk.rows)
        self.logged_predictions[chunk.rows] = gather_columns(predictions, self._logged_columns[chunk.rows])
        return np.einsum("...a,...a->...", chunk.probabilities, predictions[:, self._target_columns])


def gather_columns(table: Array, columns: Array) -> Array:
    """Return one entry of each row of `table`, whose only row may stand for all: (rows or 1, n), (rows,) -> (rows,)."""
    return table[0][columns] if len(table) == 1 else table[np.arange(len(columns)), columns]
