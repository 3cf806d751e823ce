"""`explore bandit --log`: off-policy evaluation of candidate policies."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from explore_wrappers.bandits import OfflineEvaluation, OverlapError, load_policy, make_policy
from explore_wrappers.bandits.offline.evaluation import evaluate_logging_policy, evaluate_parsed_log
from explore_wrappers.bandits.offline.log import ParsedLog
from explore_wrappers.bandits.registry import get_option_names, resolve_policy_class
from zoo.reporting.bandit_log import LOGGING_POLICY

MAX_DEFAULT_ARMS = 10

SpecParser = Callable[[str], tuple[str, dict[str, Any]]]


def evaluate_candidates(
    log: ParsedLog, specs: list[str] | None, parse_spec: SpecParser, train_fraction: float, seed: int
) -> tuple[dict[str, OfflineEvaluation], dict[str, str]]:
    """Evaluate the logging policy and each candidate on the same rows.

    Args:
        log: All rows.
        specs: The values of --policy. Default: uniform, and each of the most frequent arms.
        parse_spec: Splits NAME:OPTIONS.
        train_fraction: The leading fraction of the rows that is held out for training, if any candidate needs it.
        seed: Seeds the candidates that are trained.

    Returns:
        The evaluations by label, and the error of each default candidate that has no overlap.
    """
    frequent_arms = np.argsort(-np.bincount(log.arms), kind="stable")[:MAX_DEFAULT_ARMS]
    default_specs = ["uniform", *(f"arm:{log.arm_names[arm]}" for arm in frequent_arms)]
    labels = [f"file:{spec}" if _is_policy_file(spec) else spec for spec in specs or default_specs]
    policies = {label: _get_fixed_policy(label, log) for label in labels}
    if untrained_labels := [label for label, policy in policies.items() if policy is None]:
        training_log, log = _split_log(log, train_fraction)
        policies |= {label: _train_policy(*parse_spec(label), training_log, seed) for label in untrained_labels}

    results, errors = {}, {}
    for label, policy in policies.items():
        try:
            results[label] = evaluate_parsed_log(log, policy)
        except OverlapError as error:
            errors[label] = str(error)
    if errors and (specs or not results):
        raise OverlapError("{}: {}".format(*next(iter(errors.items()))))
    return {LOGGING_POLICY: evaluate_logging_policy(log), **results}, errors


def _is_policy_file(spec: str) -> bool:
    return spec.lower().endswith(".safetensors") and not spec.startswith(("arm:", "file:"))


def _get_fixed_policy(spec: str, log: ParsedLog) -> Any:
    """Return the policy for a spec that needs no training, or None."""
    kind, _, argument = spec.partition(":")
    if spec == "uniform":
        return dict.fromkeys(log.arm_names, 1 / len(log.arm_names))
    if kind == "arm":
        return {argument: 1.0}
    return load_policy(Path(argument).expanduser()) if kind == "file" else None


def _split_log(log: ParsedLog, train_fraction: float) -> tuple[ParsedLog, ParsedLog]:
    if not (0 <= train_fraction < 1 and (split := int(train_fraction * len(log.arms))) <= len(log.arms) - 2):
        raise ValueError(
            f"--train-fraction must be at least 0 and leave 2 of the {len(log.arms):,} rows; got {train_fraction}."
        )
    return log.select_rows(slice(split)), log.select_rows(slice(split, None))


def _train_policy(name: str, options: dict[str, Any], log: ParsedLog, seed: int) -> Any:
    is_contextual = "n_features" in get_option_names(resolve_policy_class(name))
    for key in options.keys() & {"n_arms", "arms", "n_features", "runs", "seed"}:
        raise ValueError(f"{key} is set by the log or by --seed; remove it from the options of {name}.")
    if is_contextual:
        if not log.contexts.shape[1]:
            raise ValueError(f"{name} needs contexts: pass --context-columns.")
        options = {"n_features": log.contexts.shape[1], "intercept": True} | options
    policy = make_policy(name, arms=log.arm_names, seed=seed, **options)
    policy.update(policy.arm_index.get_names(log.arms), log.rewards, log.contexts if is_contextual else None)
    return policy
