"""`evaluate_offline` and its result."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from explore_wrappers.bandits.offline import estimators as equations
from explore_wrappers.bandits.offline.estimators import Estimate
from explore_wrappers.bandits.offline.log import LogColumns, ParsedLog, parse_log
from explore_wrappers.bandits.offline.overlap import check_overlap, check_similar_names
from explore_wrappers.bandits.offline.reward_model import (
    RidgeRewardModel,
    TabularRewardModel,
    gather_columns,
    get_name_indices,
)
from explore_wrappers.bandits.offline.targets import Target
from explore_wrappers.bandits.policies.base import Policy
from explore_wrappers.bandits.validation import Array, validate_float
from explore_wrappers.utils.validation import check_choice

if TYPE_CHECKING:
    import pandas as pd

ESTIMATORS = ("replay", "ips", "snips", "doubly_robust")
MIN_EFFECTIVE_SAMPLE_SIZE = 100
UNIFORM_TOLERANCE = 1e-3  # relative; accepts equal propensities that were rounded differently


@dataclass(frozen=True)
class OfflineEvaluation:
    """The result of `evaluate_offline`.

    Attributes:
        estimates: Each estimator's `Estimate`, by name.
        effective_sample_size: sum(w)² / sum(w²), for the importance weights w.
        row_count: The rows of the log, without blank ones.
        warnings: Reasons to distrust the estimates.
    """

    estimates: dict[str, Estimate]
    effective_sample_size: float
    row_count: int
    warnings: list[str]

    def to_frame(self) -> "pd.DataFrame":
        """Return the estimates, with one row per estimator."""
        import pandas as pd

        return pd.DataFrame(self.estimates.values(), index=list(self.estimates))

    def __str__(self) -> str:
        sizes = f"Effective sample size: {self.effective_sample_size:,.0f} of {self.row_count:,} rows"
        return "\n".join([self.to_frame().to_string(), sizes, *(f"Warning: {text}" for text in self.warnings)])


def evaluate_offline(
    log: "pd.DataFrame",
    policy: "Policy | Mapping[Any, Any] | pd.DataFrame",
    *,
    arm_column: str = "arm",
    reward_column: str = "reward",
    propensity_column: str = "propensity",
    context_columns: Sequence[str] = (),
    available_arms_column: str | None = None,
    reward_predictions: "Mapping[Any, Any] | pd.DataFrame | None" = None,
    estimators: Iterable[str] | None = None,
    confidence: float = 0.95,
) -> OfflineEvaluation:
    """Estimate the mean reward that `policy` would get on the requests in `log`.

    Args:
        log: One row per decision. Column names match in any letter case, and blank rows are ignored.
        policy: A `Policy`, which is evaluated as it is and does not learn. It must not have learned from these rows.
            Or its probabilities: a dict from arms to numbers, or a DataFrame with a column per arm and `log`'s rows.
        arm_column: The selected arm. It matches the policy's arm that has the same text.
        reward_column: The reward.
        propensity_column: The probability with which the logging policy selected that arm.
        context_columns: The features, in the policy's order. The doubly robust estimator also uses them.
        available_arms_column: The request's available arms, as a list or as "a|b". Blank means all.
        reward_predictions: Each arm's predicted reward, in either form of `policy`'s probabilities. They replace the
            doubly robust estimator's ridge regressions.
        estimators: Any of "replay", "ips", "snips" and "doubly_robust". Default: all, but replay only if all
            propensities are equal, since it is biased otherwise.
        confidence: The level of the intervals.

    Raises:
        OverlapError: A ValueError, if the log lacks the decisions that `policy` makes.
        ValueError: If a column, a value or an argument is invalid.

    Examples:
        >>> import pandas as pd
        >>> log = pd.DataFrame({"arm": ["a", "b", "a", "b"], "reward": [1, 0, 0, 0], "propensity": 0.5})
        >>> evaluate_offline(log, {"a": 1.0}).estimates["ips"].value
        0.5

    References:
        Li et al. (2011), "Unbiased Offline Evaluation of Contextual-bandit-based News Article Recommendation
        Algorithms". Swaminathan and Joachims (2015), "The Self-Normalized Estimator for Counterfactual Learning".
        Dudík et al. (2011), "Doubly Robust Policy Evaluation and Learning".
    """
    columns = LogColumns(arm_column, reward_column, propensity_column, context_columns, available_arms_column)
    parsed_log = parse_log(log, columns)
    for table in (policy, reward_predictions):
        _check_alignment(table, log)
    return evaluate_parsed_log(parsed_log, policy, reward_predictions, estimators, confidence)


def evaluate_parsed_log(
    log: ParsedLog,
    policy: Any,
    reward_predictions: Any = None,
    estimators: Iterable[str] | None = None,
    confidence: float = 0.95,
) -> OfflineEvaluation:
    """`evaluate_offline` for a log that is already parsed."""
    confidence = validate_float("confidence", confidence, (0.5, 1 - 1e-9))
    is_uniform = log.propensities.max() <= log.propensities.min() * (1 + UNIFORM_TOLERANCE)
    if estimators is None:
        estimators = [name for name in ESTIMATORS if is_uniform or name != "replay"]
    names = [estimators] if isinstance(estimators, str) else list(estimators)
    for name in names:
        check_choice("estimator", name, ESTIMATORS)

    target = Target(policy, log)
    model: RidgeRewardModel | TabularRewardModel | None = None
    if reward_predictions is not None:
        model = TabularRewardModel(log, target.arm_names, reward_predictions)
    elif "doubly_robust" in names:
        model = RidgeRewardModel(log, target.arm_names)
    probabilities, policy_predictions, unlogged_masses = _apply_target(log, target, model)
    rewards, weights = log.rewards, probabilities / log.propensities
    warnings = check_overlap(weights, unlogged_masses, log.arm_names)
    warnings += check_similar_names(target.arm_names, log.arm_names)
    if "replay" in names and not is_uniform:
        warnings.append("replay is biased on this log, because its propensities are not all equal.")

    linearizations = {
        "replay": partial(equations.estimate_weighted_mean, rewards, probabilities),
        "ips": partial(equations.estimate_mean, weights * rewards),
        "snips": partial(equations.estimate_weighted_mean, rewards, weights),
    }
    if model is not None:
        predictions = model.logged_predictions, policy_predictions
        linearizations["doubly_robust"] = partial(equations.estimate_doubly_robust, rewards, weights, *predictions)
    return _summarize({name: linearizations[name] for name in names}, rewards, weights, confidence, warnings)


def evaluate_logging_policy(log: ParsedLog, confidence: float = 0.95) -> OfflineEvaluation:
    """Return the mean logged reward, as the estimate "mean"."""
    linearizations = {"mean": partial(equations.estimate_mean, log.rewards)}
    return _summarize(linearizations, log.rewards, np.ones(len(log.rewards)), confidence, [])


def _summarize(
    linearizations: Mapping[str, Callable[[], equations.Linearization]],
    rewards: Array,
    weights: Array,
    confidence: float,
    warnings: list[str],
) -> OfflineEvaluation:
    size = equations.compute_effective_sample_size(weights)
    if size < MIN_EFFECTIVE_SAMPLE_SIZE:
        warnings = [*warnings, f"The effective sample size is only {size:.1f}, so the intervals are approximate."]
    min_margins = equations.compute_min_margins(rewards, weights @ rewards / weights.sum(), size, confidence)
    estimates = {
        name: equations.compute_interval(linearize(), confidence, min_margins)
        for name, linearize in linearizations.items()
    }
    return OfflineEvaluation(estimates, size, len(rewards), warnings)


def _check_alignment(table: Any, log: "pd.DataFrame") -> None:
    """Rows are paired by position, which would be wrong for a table with the log's index in another order."""
    import pandas as pd

    for arm, column in table.items() if isinstance(table, Mapping | pd.DataFrame) else ():
        if isinstance(column, pd.Series) and not column.index.equals(log.index):
            raise ValueError(
                f"The probabilities or predictions for arm {arm!r} must have the log's index. "
                "Build them with index=log.index, or reorder them with .loc[log.index]."
            )


def _apply_target(
    log: ParsedLog, target: Target, model: RidgeRewardModel | TabularRewardModel | None
) -> tuple[Array, Array, dict[str, float]]:
    """Return the target's probability of each logged arm, its predicted rewards, and its mass on unlogged arms."""
    target_columns = get_name_indices(log.arm_names, target.arm_names)
    is_logged = np.zeros(len(target.arm_names) + 1, dtype=bool)  # the last entry absorbs index -1
    is_logged[target_columns[np.bincount(log.arms, minlength=len(log.arm_names)) > 0]] = True
    unlogged_columns = np.flatnonzero(~is_logged[:-1])
    probabilities, policy_predictions = np.empty((2, len(log.arms)))
    masses = np.zeros(len(unlogged_columns))
    for chunk in target.iterate_chunks():
        columns = target_columns[log.arms[chunk.rows]]
        probabilities[chunk.rows] = logged = gather_columns(chunk.probabilities, columns) * (columns >= 0)
        masses += chunk.probabilities[:, unlogged_columns].mean(axis=0) * len(columns) / len(log.arms)
        if model is not None:
            policy_predictions[chunk.rows] = model.predict_policy_rewards(chunk, logged)
    unlogged_names = [target.arm_names[column] for column in unlogged_columns]
    return probabilities, policy_predictions, dict(zip(unlogged_names, masses.tolist(), strict=True))
