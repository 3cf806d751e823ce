"""Decides for `--vec-env` how many worker processes step the training envs.

`auto` measures the envs in a temporary process, so that the measurement leaves no state in the training process.
"""

import copy
import inspect
import math
import multiprocessing
import os
import pickle
import re
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from typing import Any, NamedTuple, get_args

import gymnasium as gym
import numpy as np
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from explore_wrappers.transitions import map_arrays
from explore_wrappers.utils.validation import check_choice
from explore_wrappers.wrappers.stack import iterate_layers
from zoo.builders.arguments import resolve_algo_class, resolve_components
from zoo.builders.subprocess_vec_env import EnvGroup
from zoo.builders.worker_process import WorkerProcess
from zoo.config import allowlist
from zoo.config.env_families import find_family
from zoo.config.schema import RunConfig
from zoo.utils.cores import VecEnvMode, count_idle_cores
from zoo.utils.module_names import get_package

MIN_TIMESTEPS = 2000  # a shorter run rarely recovers the time of the measurement
ROUND_TRIP_SECONDS = 150e-6  # the cost of one worker in each step, without the serialization of its results
MAX_TIME_RATIO = 0.8  # of the estimated step time with workers to the time without them
TIMED_STEP_COUNT = 9
MAX_COMPARED_STEP_COUNT = 100
COMPARISON_SECONDS = 0.1
PROBE_TIMEOUT_SECONDS = 60
# Finds the draws that are too rare for the probe's steps to reach.
GLOBAL_RNG_PATTERN = re.compile(
    r"\brandom\.(?!default_rng)[a-z_]+\(|from (numpy\.)?random import (?!default_rng|Generator)"
    r"|\b(torch|th)\.(rand|normal|multinomial|bernoulli)"
)
ACTION_RNG_PATTERN = re.compile(r"self\.(\w+\.)?action_space\.sample\(")
SEEDED_PACKAGES = ("builtins", "typing", "gymnasium", "stable_baselines3")  # their envs and wrappers use np_random


class StepCost(NamedTuple):
    """The seconds that one env takes for a step, and that the transfer of its result takes."""

    step_seconds: float
    transfer_seconds: float


class EnvProbe(EnvGroup):
    """Steps envs with random actions. The env at each index of `seeds` takes the same actions in every probe."""

    def __init__(self, make_env: Callable[[], gym.Env], seeds: list[int]) -> None:
        for descriptor in (1, 2):  # the training envs print the same messages
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        super().__init__(make_env, len(seeds))
        self._action_spaces = [copy.deepcopy(self.action_space) for _ in seeds]
        for space, seed in zip(self._action_spaces, seeds, strict=True):
            space.seed(seed)
        self._trajectory: list[Any] = [self.reset_group(list(seeds), [{} for _ in seeds])[0]]
        self._has_modified_actions = False

    def measure_cost(self) -> StepCost:
        """Return the median cost, which excludes first-call compilation."""
        costs = [self._step_randomly() for _ in range(TIMED_STEP_COUNT)]
        return StepCost(*(statistics.median(seconds) / self.num_envs for seconds in zip(*costs, strict=True)))

    def hash_trajectory(self, step_count: int) -> int:
        """Continue to `step_count` steps, and return a hash of the last env's observations, rewards and dones."""
        while len(self._trajectory) <= step_count:
            self._step_randomly()
        rows: list[bytes] = []
        map_arrays(lambda array: rows.append(array[-1].tobytes()), tuple(self._trajectory))
        return hash(tuple(rows))

    def shares_state_with_learner(self, is_off_policy: bool) -> bool:
        """Return whether the envs write to their actions, or may use a generator that the learner uses.

        Args:
            is_off_policy: Whether the learner samples the action space, which in one process is the first env's.
        """
        classes = {base for layer in iterate_layers(self.envs[0]) for base in type(layer).__mro__}
        modules = {base.__module__ for base in classes if get_package(base.__module__) not in SEEDED_PACKAGES}
        source = "\n".join(map(_read_source, modules))
        if is_off_policy and ACTION_RNG_PATTERN.search(source):
            return True
        return self._has_modified_actions or self.has_used_global_rng() or bool(GLOBAL_RNG_PATTERN.search(source))

    def _step_randomly(self) -> StepCost:
        actions = np.stack([space.sample() for space in self._action_spaces])
        original_actions = actions.copy()
        start_time = time.perf_counter()
        result = self.step_group(actions, should_mark_episodes=False)
        step_end_time = time.perf_counter()
        pickle.loads(pickle.dumps(result, pickle.HIGHEST_PROTOCOL))
        end_time = time.perf_counter()
        self._has_modified_actions |= not np.array_equal(actions, original_actions)
        self._trajectory.append(result[:3])
        return StepCost(step_end_time - start_time, end_time - step_end_time)


def select_worker_count(config: RunConfig, make_env: Callable[[], gym.Env], mode: str, core_count: int) -> int:
    """Return the number of worker processes, or 0 to step the envs in this process.

    Args:
        config: The run's config.
        make_env: Makes one training env.
        mode: The value of `--vec-env`.
        core_count: The number of cores that the run may use.
    """
    check_choice("--vec-env", mode, get_args(VecEnvMode))
    max_worker_count = min(core_count, config.n_envs)
    can_fork = sys.platform == "linux" and not multiprocessing.current_process().daemon
    if mode == "subproc" and not can_fork:
        warnings.warn("--vec-env subproc needs Linux and a non-daemon process; using dummy.", stacklevel=2)
    if mode == "dummy" or not can_fork:
        return 0
    if mode == "subproc":
        return max_worker_count
    if max_worker_count < 2 or config.n_timesteps < MIN_TIMESTEPS or _needs_local_envs(config):
        return 0
    try:
        return _probe_envs(config, make_env, max_worker_count)
    except Exception:  # the envs do not work in a worker, or have an error that this process will report
        return 0


def compute_best_worker_count(cost: StepCost, env_count: int, max_worker_count: int) -> int:
    """Return the worker count with the shortest estimated step, or 0 if none is clearly faster than no workers."""

    def estimate_seconds(worker_count: int) -> float:
        overhead = worker_count * ROUND_TRIP_SECONDS + env_count * cost.transfer_seconds
        return math.ceil(env_count / worker_count) * cost.step_seconds + overhead

    best_count = min(range(1, max_worker_count + 1), key=estimate_seconds, default=1)
    return best_count if estimate_seconds(best_count) < MAX_TIME_RATIO * env_count * cost.step_seconds else 0


def _needs_local_envs(config: RunConfig) -> bool:
    """A user's callback or vector wrapper may access the env objects, or a module's variables that they read."""
    components = [*resolve_components(config, "callback"), *resolve_components(config, "vec_env_wrapper")]
    packages = {get_package(getattr(component, "__module__", "")) for component, _ in components}
    family = find_family(config.env)
    return not packages.issubset(allowlist.PACKAGES) or (family is not None and family.steps_in_threads)


def _probe_envs(config: RunConfig, make_env: Callable[[], gym.Env], max_worker_count: int) -> int:
    with closing(WorkerProcess(partial(EnvProbe, make_env, [0, 1]))) as pair:
        cost = _call_probe(pair, "measure_cost")
        worker_count = compute_best_worker_count(cost, config.n_envs, max_worker_count)
        if worker_count:  # on a busy core, each step waits for the scheduler
            worker_count = compute_best_worker_count(cost, config.n_envs, min(worker_count, count_idle_cores()))
        if not worker_count:
            return 0
        step_count = int(np.clip(COMPARISON_SECONDS / cost.step_seconds, TIMED_STEP_COUNT, MAX_COMPARED_STEP_COUNT))
        expected_hash = _call_probe(pair, "hash_trajectory", step_count)
        if _call_probe(pair, "shares_state_with_learner", issubclass(resolve_algo_class(config), OffPolicyAlgorithm)):
            return 0
    # An env that shares state with another one, such as a class's instance counter, behaves differently alone.
    with closing(WorkerProcess(partial(EnvProbe, make_env, [1]))) as single:
        return worker_count if _call_probe(single, "hash_trajectory", step_count) == expected_hash else 0


def _call_probe(probe: WorkerProcess, method_name: str, *args: Any) -> Any:
    probe.send_request(method_name, *args)
    return probe.receive_result(PROBE_TIMEOUT_SECONDS)


def _read_source(module_name: str) -> str:
    with suppress(KeyError, OSError, TypeError):  # the module has no source
        return inspect.getsource(sys.modules[module_name])
    return ""
