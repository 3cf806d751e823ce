"""Writing and reading a checkpoint and an agent, beside SB3's own files."""

import tempfile
import time
from pathlib import Path

import numpy as np
import stable_baselines3
from speed.measure import run_isolated

from explore_wrappers.utils.serialization import load_state, save_state
from zoo import load_agent
from zoo.agent import Agent
from zoo.builders.arguments import build_agent_kwargs
from zoo.builders.envs import make_training_envs
from zoo.builders.model import make_training_model
from zoo.config.hyperparameters import resolve_config
from zoo.storage.checkpoint import get_learner_state, set_learner_state
from zoo.utils.tables import format_markdown_table

CASES = {"100,000 transitions, 256 x 256": (10**5, 256), "1,000,000 transitions, 810 x 810": (10**6, 810)}
FORMAT = {"kind": "checkpoint", "version": 1}


def measure_milliseconds(job):
    def measure_once():
        start = time.perf_counter()
        job()
        return time.perf_counter() - start

    return 1000 * np.median([measure_once() for _ in range(5)])


def fill_replay_buffer(model):
    model.learn(1100, log_interval=None)
    for array in (model.replay_buffer.observations, model.replay_buffer.next_observations):
        array[:] = np.random.default_rng(0).random(array.shape, np.float32)
    return model


def measure_zoo(config, directory):
    model = fill_replay_buffer(make_training_model(config, make_training_envs(config), "cpu"))
    model.replay_buffer._move_to(model.buffer_size)
    Agent(config, model).save(directory / "agent", {})
    jobs = (
        lambda: save_state(directory / "state", get_learner_state(model), **FORMAT),
        lambda: set_learner_state(model, load_state(directory / "state", **FORMAT)),
        lambda: load_agent(directory / "agent"),
    )
    return list(map(measure_milliseconds, jobs))


def measure_sb3(config, directory):
    model = fill_replay_buffer(stable_baselines3.DQN("MlpPolicy", config.env, **build_agent_kwargs(config)))
    jobs = (
        lambda: (model.save(directory / "model"), model.save_replay_buffer(directory / "replay")),
        lambda: stable_baselines3.DQN.load(directory / "model").load_replay_buffer(directory / "replay"),
        lambda: stable_baselines3.DQN.load(directory / "model"),
    )
    return list(map(measure_milliseconds, jobs))


def make_sections():
    rows = []
    for label, (transitions, width) in CASES.items():
        overrides = {"buffer_size": transitions, "policy_kwargs": {"net_arch": [width] * 2}}
        config, _ = resolve_config("dqn", "LunarLander-v3", overrides=overrides)
        with tempfile.TemporaryDirectory() as directory:
            (times, memory), (peer_times, peer_memory) = (
                run_isolated(measure, config, Path(directory)) for measure in (measure_zoo, measure_sb3)
            )
        pairs = (*zip(times, peer_times, strict=True), (memory, peer_memory))
        rows.append(
            [label, *(f"{value:,.0f} / {peer_value:,.0f} ({value / peer_value:.2f})" for value, peer_value in pairs)]
        )
    return [
        "Wall milliseconds for DQN on LunarLander with a full replay: ours / SB3's, and in brackets the ratio; the "
        "median of five. SB3 writes and reads its zip and its pickled buffer. Ours also checksums the data and syncs "
        "it to disk, which SB3 does not.",
        format_markdown_table(["Replay and network", "Write a checkpoint", "Read it", "Load the agent", "MB"], rows),
    ]
