"""The checkpoint interface of the algorithms, and its adapter for the stock algorithms that the zoo trains."""

from typing import Any, ClassVar, cast

import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3 import A2C, TD3
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.save_util import recursive_getattr

from explore_wrappers.nn.optimization import match_optimizer_layouts
from explore_wrappers.sb3.buffers.bonus_replay import BonusReplayBuffer
from explore_wrappers.sb3.buffers.replay_state import get_replay_state, set_replay_state
from explore_wrappers.utils.serialization import capture_state, restore_state

STOCK_ALGORITHMS = (A2C, RecurrentPPO, TD3)  # `StatefulAlgorithm`'s defaults cover their state


class StatefulAlgorithm:
    """Mixin that exposes an SB3 algorithm's training state as plain data, for `save_state`.

    A subclass with more state extends one of the two tuples, or overrides `get_state` and `set_state`.

    Attributes:
        counter_attributes: The scalars that action selection depends on.
        progress_attributes: The other attributes that training changes: plain data, NumPy generators, or objects
            with `state_dict`.
    """

    counter_attributes: ClassVar[tuple[str, ...]] = ("num_timesteps",)
    progress_attributes: ClassVar[tuple[str, ...]] = ("_n_updates", "_episode_num", "_current_progress_remaining")

    def get_counters(self) -> dict[str, Any]:
        """Return the value of each name in `counter_attributes`."""
        return {name: getattr(self._get_algorithm(), name) for name in self.counter_attributes}

    def set_counters(self, counters: dict[str, Any]) -> None:
        """Restore `counters`, a result of `get_counters`."""
        for name in self.counter_attributes:
            setattr(self._get_algorithm(), name, counters[name])

    def get_state(self) -> dict[str, Any]:
        """Return the weights, optimizer states, counters, generators and replay data, without copying arrays.

        The state of the env, and that of the global random number generators, is not included.
        """
        algorithm, replay_buffer = self._get_algorithm(), self._get_replay_buffer()
        return {
            "counters": self.get_counters(),
            "progress": {name: capture_state(getattr(algorithm, name)) for name in self.progress_attributes},
            "parameters": algorithm.get_parameters(),
            "variables": self._get_variables(),
            "generators": {"action_space": capture_state(algorithm.action_space.np_random)},
            "replay": None if replay_buffer is None else get_replay_state(replay_buffer),
        }

    def set_state(self, state: dict[str, Any]) -> None:
        """Restore `state`, which `get_state` returned for an algorithm with the same settings."""
        algorithm, replay_buffer = self._get_algorithm(), self._get_replay_buffer()
        self.set_counters(state["counters"])
        for name in self.progress_attributes:
            if name in state["progress"]:  # format version 1 has no active_heads
                setattr(algorithm, name, restore_state(getattr(algorithm, name), state["progress"][name]))
        algorithm.set_parameters(state["parameters"])
        for name in state["parameters"]:
            if isinstance(component := recursive_getattr(algorithm, name), torch.optim.Optimizer):
                match_optimizer_layouts(component)
        for name, variable in self._get_variables().items():
            variable.data.copy_(state["variables"][name])
        restore_state(algorithm.action_space.np_random, state["generators"]["action_space"])
        if replay_buffer is not None:
            set_replay_state(replay_buffer, state["replay"])

    def get_total_intrinsic_reward(self) -> float:
        """Return the sum of the intrinsic rewards computed so far by the algorithm or its replay buffer."""
        replay_buffer = self._get_replay_buffer()
        return replay_buffer.bonus.paid if isinstance(replay_buffer, BonusReplayBuffer) else 0.0

    def _get_algorithm(self) -> BaseAlgorithm:
        return cast(BaseAlgorithm, self)

    def _get_replay_buffer(self) -> ReplayBuffer | None:
        algorithm = self._get_algorithm()
        return algorithm.replay_buffer if isinstance(algorithm, OffPolicyAlgorithm) else None

    def _get_variables(self) -> dict[str, torch.Tensor]:
        """Return the tensors outside any module, such as SAC's entropy coefficient."""
        algorithm = self._get_algorithm()
        return {name: getattr(algorithm, name) for name in algorithm._get_torch_save_params()[1]}


class _StockAdapter(StatefulAlgorithm):
    def __init__(self, algorithm: BaseAlgorithm) -> None:
        self._algorithm = algorithm

    def _get_algorithm(self) -> BaseAlgorithm:
        return self._algorithm


def as_stateful(algorithm: BaseAlgorithm) -> StatefulAlgorithm:
    """Return the checkpoint interface of `algorithm`: itself, or an adapter if it is one of `STOCK_ALGORITHMS`.

    Raises:
        TypeError: For any other class, whose state is unknown.
    """
    if isinstance(algorithm, StatefulAlgorithm):
        return algorithm
    if type(algorithm) in STOCK_ALGORITHMS:
        return _StockAdapter(algorithm)
    raise TypeError(
        f"{type(algorithm).__name__} does not expose its state. Add {__name__}.StatefulAlgorithm to its base classes."
    )
