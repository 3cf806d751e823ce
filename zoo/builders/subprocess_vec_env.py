"""Steps envs in worker processes.

SB3's SubprocVecEnv and Gymnasium's AsyncVectorEnv use one process and one round trip for each env. SB3's also loses
an env's exception, and converts no observation or reward to the dtype that DummyVecEnv returns.
"""

import pickle
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvObs, VecEnvStepReturn
from threadpoolctl import threadpool_limits

from explore_wrappers.transitions import map_arrays
from explore_wrappers.wrappers.stack import find_bonuses
from zoo.builders.local_vec_env import LocalVecEnv
from zoo.builders.worker_process import WorkerProcess
from zoo.utils.seeding import hash_global_rng_state, seed_cpu_generators


class EnvGroup(LocalVecEnv):
    """The envs of one worker.

    Args:
        make_env: Makes one env.
        env_count: The number of envs.

    Raises:
        ValueError: If an env has a bonus wrapper.
    """

    def __init__(self, make_env: Callable[[], gym.Env], env_count: int) -> None:
        seed_cpu_generators(int(np.random.default_rng().integers(2**32)))  # a fork duplicates the global generators
        super().__init__([make_env] * env_count)
        if find_bonuses(self):
            self.close()
            raise ValueError(
                "--vec-env subproc cannot checkpoint a bonus in env_wrapper. "
                "Use --bonus or vec_env_wrapper for the bonus, or pass --vec-env dummy."
            )
        self._rng_hash = hash_global_rng_state()

    def get_description(self) -> tuple[gym.Space, gym.Space, dict[str, Any]]:
        """Return the observation space, the action space and the metadata."""
        return self.observation_space, self.action_space, self.metadata

    def has_used_global_rng(self) -> bool:
        """Return whether an env has used a global generator since the last seeded reset."""
        return hash_global_rng_state() != self._rng_hash

    def reset_group(self, seeds: list[int | None], options: list[dict[str, Any]]) -> tuple[VecEnvObs, Any]:
        """Reset each env with its seed and options. Return the observations and the infos."""
        if seeds[0] is not None:
            seed_cpu_generators(seeds[0] % 2**32)
            self.action_space.seed(seeds[0])  # in one process, the learner seeds the first env's
            self._rng_hash = hash_global_rng_state()
        self._seeds, self._options = seeds, options
        return self.reset(), _PicklableInfos(self.reset_infos)

    def step_group(self, actions: np.ndarray, should_mark_episodes: bool) -> tuple[Any, ...]:
        """Return the step's four results, the reset infos of the envs that are done, and `has_used_global_rng`."""
        if should_mark_episodes:
            self.mark_episodes()
        obs, rewards, dones, infos = self.step(actions)
        reset_infos = [self.reset_infos[index] for index in dones.nonzero()[0]]
        has_used_rng = bool(reset_infos) and self.has_used_global_rng()  # too slow for every step
        return obs, rewards, dones, _PicklableInfos(infos), _PicklableInfos(reset_infos), has_used_rng


class _PicklableInfos:
    """Unpickles as the list `infos`, with the repr in place of each value that cannot be pickled."""

    def __init__(self, infos: list[dict[str, Any]]) -> None:
        self.infos = infos

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            return pickle.loads, (pickle.dumps(self.infos, pickle.HIGHEST_PROTOCOL),)
        except Exception:
            return list, ([{key: _make_picklable(value) for key, value in info.items()} for info in self.infos],)


def _make_picklable(value: Any) -> Any:
    try:
        pickle.dumps(value)
    except Exception:
        return repr(value)
    return value


class SubprocessVecEnv(VecEnv):
    """Divides the envs among worker processes, and returns what a `LocalVecEnv` of all of them would.

    Args:
        make_env: Makes one env. It is called only in the workers.
        env_count: The number of envs.
        worker_count: The number of processes, at most `env_count`.
    """

    simulator = LocalVecEnv.simulator

    def __init__(self, make_env: Callable[[], gym.Env], env_count: int, worker_count: int) -> None:
        self._workers: list[WorkerProcess] = []
        self._slices: list[slice] = []
        self._locations: list[tuple[WorkerProcess, int]] = []  # each env's worker, and its index there
        self._should_mark_episodes = self._has_warned = False
        with threadpool_limits(1, "blas"), ExitStack() as stack:  # the workers inherit the limit
            for indices in np.array_split(range(env_count), worker_count):
                worker = WorkerProcess(partial(EnvGroup, make_env, len(indices)))
                stack.callback(worker.close)
                self._workers.append(worker)
                self._slices.append(slice(int(indices[0]), int(indices[-1]) + 1))
                self._locations += [(worker, index) for index in range(len(indices))]
            observation_space, action_space, metadata = self._call_workers("get_description")[0]
            super().__init__(env_count, observation_space, action_space)
            self.metadata = metadata
            self._open_workers = stack.pop_all()

    def reset(self) -> VecEnvObs:
        results = self._call_workers("reset_group", [(self._seeds[part], self._options[part]) for part in self._slices])
        self._reset_seeds()
        self._reset_options()
        obs, infos = zip(*results, strict=True)
        self.reset_infos[:] = _join_lists(infos)
        return _join_batches(obs)

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions  # sent by `step_wait`, so that other calls remain valid in between

    def step_wait(self) -> VecEnvStepReturn:
        arguments = [(self._actions[part], self._should_mark_episodes) for part in self._slices]
        self._should_mark_episodes = False
        results = self._call_workers("step_group", arguments)
        obs, rewards, dones, infos, reset_infos, has_used_rng = zip(*results, strict=True)
        all_dones = np.concatenate(dones)
        for index, info in zip(all_dones.nonzero()[0], _join_lists(reset_infos), strict=True):
            self.reset_infos[index] = info
        if any(has_used_rng) and not self._has_warned:
            self._has_warned = True
            warnings.warn(
                "An env in a worker process used a global random generator, so the result of a seed depends on "
                "the number of workers. Use the env's np_random, or pass --vec-env dummy.",
                stacklevel=2,
            )
        return _join_batches(obs), np.concatenate(rewards), all_dones, _join_lists(infos)

    def mark_episodes(self) -> None:
        """Schedule `LocalVecEnv.mark_episodes` for the start of the next step."""
        self._should_mark_episodes = True

    def get_marked_episode(self, index: int) -> dict[str, Any] | None:
        """Return `LocalVecEnv.get_marked_episode` of env `index`."""
        worker, local_index = self._locations[index]
        return worker.call_method("get_marked_episode", local_index)

    def close(self) -> None:
        self._open_workers.close()

    def get_images(self) -> Sequence[np.ndarray | None]:
        return _join_lists(self._call_workers("get_images"))

    def has_attr(self, attr_name: str) -> bool:
        return all(self._call_workers("has_attr", [(attr_name,)] * len(self._workers)))

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return _join_lists(self._call_envs(indices, "get_attr", attr_name))

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self._call_envs(indices, "set_attr", attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        return _join_lists(self._call_envs(indices, "env_method", method_name, *args, **kwargs))

    def env_is_wrapped(self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        return _join_lists(self._call_envs(indices, "env_is_wrapped", wrapper_class))

    def _call_envs(self, indices: VecEnvIndices, method_name: str, /, *args: Any, **kwargs: Any) -> list[Any]:
        locations = [self._locations[index] for index in self._get_indices(indices)]
        return [worker.call_method(method_name, *args, indices=index, **kwargs) for worker, index in locations]

    def _call_workers(self, method_name: str, arguments: Sequence[tuple[Any, ...]] | None = None) -> list[Any]:
        """Call all workers concurrently. The first exception is raised once all have replied."""
        for worker, args in zip(self._workers, arguments or [()] * len(self._workers), strict=True):
            worker.send_request(method_name, *args)
        results, errors = [], []
        for worker in self._workers:
            try:
                results.append(worker.receive_result())
            except Exception as error:
                errors.append(error)
        if errors:
            raise errors[0]
        return results


def _join_batches(batches: Sequence[Any]) -> Any:
    return map_arrays(lambda *arrays: np.concatenate(arrays), *batches)


def _join_lists(lists: Sequence[list[Any]]) -> list[Any]:
    return [item for items in lists for item in items]
