"""Includes a replay buffer's bonus in the zip that `model.save` writes, which excludes the buffer itself."""

import copy
import tempfile
import warnings
from pathlib import Path
from typing import Any

from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from explore_wrappers.intrinsic import IntrinsicReward

ATTRIBUTE = "replay_bonus_state"


class ReplayBonusState:
    """An attribute of `algorithm` that pickles as the bytes of its replay bonus's state file."""

    def __init__(self, algorithm: OffPolicyAlgorithm) -> None:
        self._algorithm = algorithm

    def __reduce__(self) -> tuple[Any, ...]:
        bonus = getattr(self._algorithm.replay_buffer, "bonus", None)
        if bonus is None:  # `load_replay_buffer` has replaced the buffer
            return bytes, ()
        with tempfile.TemporaryDirectory() as directory:
            try:
                bonus.save(path := Path(directory, "bonus"))
            except (TypeError, ValueError) as error:  # raising would lose the trained policy too
                warnings.warn(f"The model is saved without its replay bonus: {error}", stacklevel=1)
                return bytes, ()
            return bytes, (path.read_bytes(),)

    def __deepcopy__(self, memo: dict[int, Any]) -> "ReplayBonusState":
        return ReplayBonusState(copy.deepcopy(self._algorithm, memo))


def attach_bonus_state(algorithm: OffPolicyAlgorithm, bonus: IntrinsicReward) -> None:
    """Restore `bonus` from the zip that `algorithm` is being loaded from, if any, and include it in later zips.

    Raises:
        ValueError: If the stored state does not match `bonus`.
    """
    saved = getattr(algorithm, ATTRIBUTE, None)
    if isinstance(saved, bytes) and saved:
        with tempfile.TemporaryDirectory() as directory:
            (path := Path(directory, "bonus")).write_bytes(saved)
            try:
                bonus.load(path)
            except ValueError as error:
                raise ValueError(
                    f"The model's replay bonus cannot be restored: {error.__cause__} "
                    f"To start a new bonus, pass {ATTRIBUTE}=None to load()."
                ) from error
    setattr(algorithm, ATTRIBUTE, ReplayBonusState(algorithm))
