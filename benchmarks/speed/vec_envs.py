"""The step rate of the training envs in each `--vec-env` mode."""

import time
from contextlib import closing

import numpy as np

from zoo.builders.envs import make_env, make_training_envs
from zoo.builders.subprocess_vec_env import SubprocessVecEnv
from zoo.config.schema import RunConfig
from zoo.utils.cores import count_available_cores
from zoo.utils.tables import format_markdown_table

ENV_IDS = ("CartPole-v1", "Acrobot-v1", "MiniGrid-FourRooms-v0", "BipedalWalker-v3", "ALE/Pong-v5", "highway-fast-v0")
ENV_COUNT = 8
MEASUREMENT_SECONDS = 1


def measure_mode(env_id, mode):
    """Return the steps per wall second, the seconds to make the envs, and whether they are in workers."""
    config = RunConfig(algo="ppo", env=env_id, seed=0, n_envs=ENV_COUNT, fast=False)
    start_time = time.perf_counter()
    with closing(make_training_envs(config, vec_env=mode, core_count=count_available_cores())) as envs:
        setup_seconds = time.perf_counter() - start_time
        envs.seed(0)
        envs.action_space.seed(0)
        actions = np.array([[envs.action_space.sample() for _ in range(ENV_COUNT)] for _ in range(256)])
        envs.reset()
        step_count, start_time = 0, time.perf_counter()
        while (seconds := time.perf_counter() - start_time) < MEASUREMENT_SECONDS:
            envs.step(actions[step_count % len(actions)])
            step_count += 1
        return step_count * ENV_COUNT / seconds, setup_seconds, isinstance(envs, SubprocessVecEnv)


def make_sections():
    rows = []
    for env_id in ENV_IDS:
        make_env(RunConfig(algo="ppo", env=env_id, seed=0), training=True).close()  # imports the simulator
        dummy_rate, dummy_setup_seconds, _ = measure_mode(env_id, "dummy")
        subproc_rate, _, _ = measure_mode(env_id, "subproc")
        auto_rate, auto_setup_seconds, uses_workers = measure_mode(env_id, "auto")
        rates = [f"{rate:,.0f} ({rate / dummy_rate:.2f})" for rate in (subproc_rate, auto_rate)]
        selection = "workers" if uses_workers else "in process"
        rows.append(
            [env_id, f"{dummy_rate:,.0f}", *rates, selection, f"{auto_setup_seconds - dummy_setup_seconds:.2f}"]
        )
    header = ["Env", "`dummy`", "`subproc`", "`auto`", "`auto` selects", "Seconds that `auto` adds to start-up"]
    return [
        f"Steps per wall second of {ENV_COUNT} reference simulators with random actions and no learner, on "
        f"{count_available_cores()} cores, and in brackets the ratio to `dummy`.",
        format_markdown_table(header, rows),
    ]
