"""Checks that a log covers the decisions of the evaluated policy."""

import math
import reprlib
import unicodedata

import numpy as np

from explore_wrappers.bandits.offline.targets import OverlapError
from explore_wrappers.bandits.validation import Array

MAX_UNSUPPORTED_MASS = 0.01
NEGLIGIBLE_MASS = 0.001
MAX_STANDARD_ERRORS = 4.0
ADVICE = "Log with a policy that explores those arms, or restrict the evaluated policy to the logged ones."


def check_overlap(weights: Array, unlogged_masses: dict[str, float], logged_names: list[str]) -> list[str]:
    """Raise OverlapError if the log cannot support an estimate, and otherwise return any warnings.

    Args:
        weights: Each row's target probability divided by its propensity.
        unlogged_masses: The target's mean probability for each of its arms that no row has.
        logged_names: The arms in the log.
    """
    warnings = []
    if (unlogged_mass := sum(unlogged_masses.values())) > NEGLIGIBLE_MASS:
        names = sorted((name for name, mass in unlogged_masses.items() if mass), key=lambda n: -unlogged_masses[n])
        finding = f"{unlogged_mass:.1%} of the policy's decisions go to arms that the log lacks: {reprlib.repr(names)}"
        if unlogged_mass > MAX_UNSUPPORTED_MASS:
            raise OverlapError(f"No overlap: {finding}. The log has {reprlib.repr(logged_names)}. {ADVICE}")
        warnings.append(f"{finding}.")
    if not weights.any():
        raise OverlapError(f"No overlap: the policy never selects the arm that a row logged. {ADVICE}")

    # With correct propensities, the expected weight is the fraction of the target's decisions that could be logged.
    mean_weight = float(weights.mean())
    tolerance = MAX_UNSUPPORTED_MASS + MAX_STANDARD_ERRORS * float(np.std(weights, ddof=1)) / math.sqrt(len(weights))
    finding = f"mean importance weight is {mean_weight:.3g}, where 1 is expected"
    if mean_weight < 1 - tolerance:
        raise OverlapError(
            f"No overlap: the {finding}. Either the propensities are wrong, or the logging policy (almost) never "
            f"selected some of this policy's arms in the same contexts. {ADVICE}"
        )
    if mean_weight > 1 + tolerance:
        warnings.append(f"The {finding}. The propensities are too low, or rows were filtered by arm.")
    return warnings


def check_similar_names(target_names: list[str], logged_names: list[str]) -> list[str]:
    """Return a warning if a logged arm looks like another spelling of a target's arm, whose rows it would then miss."""

    def simplify_name(name: str) -> str:
        return unicodedata.normalize("NFKC", name).casefold().strip(".,;'\"")

    target_spellings = {simplify_name(name): name for name in target_names}
    for name in logged_names:
        if (spelling := target_spellings.get(simplify_name(name), name)) != name:
            return [f"{name!r} in the log and {spelling!r} count as two arms. If they are one, correct the log."]
    return []
