"""Reads from an SB3 algorithm how much of its run has passed."""

from typing import Any

MIN_RUN_STEPS = 20_000  # a shorter `learn` call is probably one iteration of the user's own loop


def get_training_progress(algorithm: Any, first_step: int | None = None) -> float | None:
    """Return the completed fraction of the active `learn` call, or None if it is short or `algorithm` is not SB3's.

    Args:
        algorithm: Any object.
        first_step: The step that counts as the start. None uses that of the call.
    """
    if not hasattr(algorithm, "_num_timesteps_at_start"):
        return None
    first_step = algorithm._num_timesteps_at_start if first_step is None else first_step
    step_count = algorithm._total_timesteps - first_step
    return (algorithm.num_timesteps - first_step) / step_count if step_count >= MIN_RUN_STEPS else None
