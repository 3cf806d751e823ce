"""Selects the replay buffer of an off-policy algorithm."""

from typing import Any

from explore_wrappers.bonuses import Bonus
from explore_wrappers.sb3 import BonusReplayBuffer, CompactReplayBuffer
from explore_wrappers.sb3.buffers.n_step import NStepAlgorithm, move_n_steps_to_buffer
from explore_wrappers.utils.introspection import get_constructor_parameters


def build_replay_kwargs(
    algo_class: type,
    agent_kwargs: dict[str, Any],
    bonus: str | type[Bonus] | None,
    bonus_kwargs: dict[str, Any] | None,
    frame_stack: int | None,
) -> tuple[dict[str, Any], bool]:
    """Add `CompactReplayBuffer` or `BonusReplayBuffer` to an algorithm's arguments, unless they name another class.

    Args:
        algo_class: The off-policy algorithm.
        agent_kwargs: Its constructor arguments, which are not modified.
        bonus: A bonus to compute at sampling time, or None.
        bonus_kwargs: The options of `bonus`.
        frame_stack: The number of frames in an observation, or None to infer it.

    Returns:
        The constructor arguments, and whether the buffer owns the bonus.
    """
    kwargs = dict(agent_kwargs)
    buffer_class = kwargs.get("replay_buffer_class") or CompactReplayBuffer
    if not issubclass(buffer_class, CompactReplayBuffer):
        return kwargs, False

    options = dict(kwargs.get("replay_buffer_kwargs") or {})
    if frame_stack is not None:
        options.setdefault("frame_stack", frame_stack)
    if not issubclass(algo_class, NStepAlgorithm) and kwargs.get("n_steps", 1) > 1:
        gamma = kwargs.get("gamma", get_constructor_parameters(algo_class)["gamma"].default)
        kwargs["n_steps"], options = move_n_steps_to_buffer(kwargs["n_steps"], gamma, buffer_class, options)

    owns_bonus = False
    if bonus is not None:
        if buffer_class is CompactReplayBuffer:
            buffer_class = BonusReplayBuffer
        if owns_bonus := issubclass(buffer_class, BonusReplayBuffer):
            options |= {"bonus": bonus, "bonus_kwargs": dict(bonus_kwargs or {})}
    return kwargs | {"replay_buffer_class": buffer_class, "replay_buffer_kwargs": options}, owns_bonus
