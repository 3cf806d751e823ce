"""Passes an algorithm's `n_steps` to a custom replay buffer, which SB3 would leave at 1."""

from typing import Any

from stable_baselines3.common.buffers import NStepReplayBuffer
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from explore_wrappers.sb3.buffers.replay import CompactReplayBuffer

N_STEP_BUFFERS = (CompactReplayBuffer, NStepReplayBuffer)


def move_n_steps_to_buffer(
    n_steps: int, gamma: float, buffer_class: type | None, buffer_kwargs: dict[str, Any]
) -> tuple[int, dict[str, Any]]:
    """Move `n_steps` from an algorithm's arguments to those of its replay buffer, if that supports n-step returns.

    Args:
        n_steps: The algorithm's `n_steps`.
        gamma: The algorithm's discount factor.
        buffer_class: Its `replay_buffer_class`.
        buffer_kwargs: Its `replay_buffer_kwargs`, whose entries take precedence.

    Returns:
        The `n_steps` and `replay_buffer_kwargs` for SB3, which warns if it gets `n_steps` > 1 with a custom buffer.
    """
    if buffer_class is None or not issubclass(buffer_class, N_STEP_BUFFERS):
        return n_steps, buffer_kwargs
    return 1, {"n_steps": n_steps, "gamma": gamma} | buffer_kwargs


class NStepAlgorithm(OffPolicyAlgorithm):
    """Applies `move_n_steps_to_buffer` during setup. List it before the stock algorithm in a class's bases."""

    def _setup_model(self) -> None:
        original = self.n_steps, self.replay_buffer_kwargs
        self.n_steps, self.replay_buffer_kwargs = move_n_steps_to_buffer(
            self.n_steps, self.gamma, self.replay_buffer_class, self.replay_buffer_kwargs
        )
        super()._setup_model()
        self.n_steps, self.replay_buffer_kwargs = original  # `save` stores these, and `load` may override them
