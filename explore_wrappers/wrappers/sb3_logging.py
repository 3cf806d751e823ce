"""Adds the exploration statistics to the logger of an SB3 algorithm that trains with a bonus, without a callback.

It overrides `step` on the algorithm's env and `dump` on its logger, as instance attributes. `model.save` stores
neither object.
"""

import sys
import weakref
from functools import partial
from typing import Any

from explore_wrappers.features.state_counter import DistinctStateCounter
from explore_wrappers.utils.call_stack import find_caller
from explore_wrappers.wrappers.bonus_statistics import pop_bonus_log_values
from explore_wrappers.wrappers.her import store_intrinsic_rewards
from explore_wrappers.wrappers.stack import find_archive, iterate_layers
from explore_wrappers.wrappers.task_statistics import TaskStatistics, read_extrinsic_rewards


class _MethodOverride:
    """Replaces the method `name` of `owner`, or an earlier override of it. A copy or pickle is the plain method."""

    def __init__(self, owner: Any, name: str) -> None:
        method = getattr(owner, name)
        self.method: Any = method.method if isinstance(method, _MethodOverride) else method
        setattr(owner, name, self)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial, (self.method,)  # the file of VecNormalize.save must load without this package


class _StepRecorder(_MethodOverride):
    """Collects statistics from the training steps of `algorithm`, while its logger has an output."""

    def __init__(self, algorithm: Any) -> None:
        super().__init__(algorithm.env, "step")
        self.get_algorithm = weakref.ref(algorithm)  # the env must not keep a deleted model's replay buffer alive
        self.task_statistics = TaskStatistics(algorithm.env.num_envs)
        self._normalizer = algorithm.get_vec_normalize_env()
        self._observation_space = (self._normalizer.venv if self._normalizer else algorithm.env).observation_space
        self._state_counter: DistinctStateCounter | None = None
        self._logger = None

    def __call__(self, actions: Any) -> Any:
        obs, rewards, dones, infos = result = self.method(actions)
        logger = getattr(self.get_algorithm(), "_logger", None)
        if logger is None or not logger.output_formats:
            return result
        if sys._getframe(1).f_code.co_name != "collect_rollouts":  # an evaluation on the training env
            self.task_statistics.discard_running_episodes()
            return result
        if logger is not self._logger:  # each `learn` call creates one
            self._logger = logger
            _LogWriter(logger, self)
        if self._normalizer is not None:
            obs, rewards = self._normalizer.old_obs, self._normalizer.old_reward
        if self._state_counter is None:
            self._state_counter = DistinctStateCounter(self._observation_space)
        self._state_counter.add(obs, len(dones))
        self.task_statistics.record_step(read_extrinsic_rewards(rewards, infos), dones.nonzero()[0].tolist(), infos)
        return result

    def pop_log_values(self) -> dict[str, float]:
        algorithm = self.get_algorithm()
        if algorithm is None or self._state_counter is None or vars(algorithm.env).get("step") is not self:
            return {}  # `set_env` has replaced the env
        coverage = {"explore/distinct_states": len(self._state_counter)}
        if (archive := find_archive(algorithm.env)) is not None:
            coverage |= archive.get_log_values()
        return self.task_statistics.pop_log_values() | pop_bonus_log_values(algorithm) | coverage


class _LogWriter(_MethodOverride):
    """Records the statistics before each dump of `logger`."""

    def __init__(self, logger: Any, recorder: _StepRecorder) -> None:
        super().__init__(logger, "dump")
        self._logger, self._recorder = logger, recorder

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        for key, value in self._recorder.pop_log_values().items():
            self._logger.record(key, value)
        self.method(*args, **kwargs)


def attach_logging(algorithm: Any) -> _StepRecorder | None:
    """Log the statistics of an SB3 algorithm. It returns None for other objects, and if the env logs them itself."""
    if not hasattr(algorithm, "get_vec_normalize_env") or algorithm.env is None:
        return None
    if any(isinstance(vars(layer).get("task_statistics"), TaskStatistics) for layer in iterate_layers(algorithm.env)):
        return None
    recorder = vars(algorithm.env).get("step")
    is_attached = isinstance(recorder, _StepRecorder) and recorder.get_algorithm() is algorithm
    return recorder if is_attached else _StepRecorder(algorithm)


def connect_algorithm() -> None:
    """Prepare the logger and the HER buffer of the algorithm whose `learn` is resetting the env, if there is one."""
    if (algorithm := find_caller("_setup_learn")) is not None:
        store_intrinsic_rewards(getattr(algorithm, "replay_buffer", None))
        if (recorder := attach_logging(algorithm)) is not None:
            recorder.task_statistics.discard_running_episodes()
