"""The conditions under which `--vec-env auto` uses worker processes."""

import multiprocessing
import sys
from contextlib import closing
from pathlib import Path

import gymnasium as gym
import pytest

from zoo.builders import vec_env_selection
from zoo.builders.envs import make_training_envs
from zoo.builders.subprocess_vec_env import SubprocessVecEnv
from zoo.builders.vec_env_selection import StepCost, compute_best_worker_count
from zoo.config.schema import RunConfig
from zoo.utils import cores

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="env workers need Linux")

ENV_MODULE = """
import itertools, os, random
import gymnasium as gym
import numpy as np

COUNTER, GENERATOR = itertools.count(), np.random.default_rng(0)


class SampleEnv(gym.Env):
    def __init__(self):
        self.observation_space, self.action_space = gym.spaces.Discrete(1), gym.spaces.Box(-1, 1)
        self.number = next(COUNTER)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {{}}

    def step(self, action):
        reward = self.np_random.random()
        {statement}
        return 0, reward, False, False, {{}}


gym.register("Sample-v0", SampleEnv, max_episode_steps=5)
"""


@pytest.fixture
def uses_workers(workdir, monkeypatch):
    """Returns the selection for an env that is reported as slow, and whose step executes `statement`."""
    monkeypatch.setattr(vec_env_selection.EnvProbe, "measure_cost", lambda self: StepCost(0.01, 0))

    def select_mode(statement="pass", core_count=2, idle_core_count=2, **settings):
        monkeypatch.setattr(vec_env_selection, "count_idle_cores", lambda: idle_core_count)
        Path("sample_env.py").write_text(ENV_MODULE.format(statement=statement))
        config = RunConfig(**{"algo": "ppo", "env": "sample_env:Sample-v0", "seed": 0, "n_envs": 4} | settings)
        with closing(make_training_envs(config, vec_env="auto", core_count=core_count)) as envs:
            return isinstance(envs, SubprocessVecEnv)

    yield select_mode
    assert not multiprocessing.active_children()
    sys.modules.pop("sample_env", None)
    gym.registry.pop("Sample-v0", None)


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"algo": "sac"},
        {"statement": "self.action_space.sample()"},
        {"vec_env_wrapper": "stable_baselines3.common.vec_env.VecCheckNan"},
    ],
    ids=str,
)
def test_slow_independent_envs_use_workers(uses_workers, arguments):
    assert uses_workers(**arguments)


@pytest.mark.parametrize(
    "arguments",
    [
        {"statement": "getattr(np.random, 'rand')()"},
        {"statement": "getattr(random, 'random')()"},
        {"statement": "reward = np.random.rand() if reward > 2 else reward"},
        {"statement": "reward = self.number"},
        {"statement": "reward = GENERATOR.random()"},
        {"statement": "action *= 2"},
        {"statement": "os._exit(1)"},
        {"statement": "self.action_space.sample()", "algo": "sac"},
        {"env_wrapper": "explore_wrappers.CountBonus"},
        {"callback": {"mine.Signal": {"step": 1, "number": 0}}},
        {"core_count": 1},
        {"idle_core_count": 1},
        {"idle_core_count": 0},
        {"n_envs": 1},
        {"n_timesteps": 100},
    ],
    ids=str,
)
def test_envs_stay_in_process(uses_workers, arguments):
    assert not uses_workers(**arguments)


@pytest.mark.parametrize(
    ("cost", "env_count", "core_count", "expected"),
    [((1e-5, 0), 8, 8, 0), ((1e-2, 0), 8, 2, 2), ((1e-2, 0), 8, 7, 4), ((1e-2, 1e-2), 8, 8, 0), ((1e-4, 0), 24, 24, 4)],
)
def test_worker_count_minimizes_the_estimated_step_time(cost, env_count, core_count, expected):
    assert compute_best_worker_count(StepCost(*cost), env_count, core_count) == expected


@pytest.mark.parametrize(("ticks", "expected"), [(10, 2), (0, 3)])
def test_idle_cores_are_counted_within_the_affinity_mask(tmp_path, monkeypatch, ticks, expected):
    def write_times(count):
        idle, busy = f"5 0 0 {count} 0 0 0 0 0 0", f"{count} 0 0 5 0 0 0 0 0 0"
        cores.CPU_TIMES_FILE.write_text(f"cpu  {busy}\ncpu0 {idle}\ncpu1 {busy}\ncpu2 {idle}\ncpu3 {busy}\nctxt 1\n")

    monkeypatch.setattr(cores, "CPU_TIMES_FILE", tmp_path / "stat")
    monkeypatch.setattr(cores.os, "sched_getaffinity", lambda pid: {0, 1, 2})
    monkeypatch.setattr(cores.time, "sleep", lambda seconds: write_times(ticks))
    write_times(0)
    assert cores.count_idle_cores() == expected
