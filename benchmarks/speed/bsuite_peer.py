"""Prints the updates/s of bsuite's own JAX bootstrapped DQN on one env. It runs in another venv."""

import json
import os
import statistics
import sys
import time
from importlib import metadata

if hasattr(os, "sched_setaffinity"):  # XLA sizes its thread pool by the cores that it may use
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

from bsuite.baselines import experiment
from bsuite.baselines.jax import boot_dqn
from bsuite.environments.deep_sea import DeepSea
from bsuite.environments.mountain_car import MountainCar

env, episodes = {
    "DeepSea 20": (DeepSea(20, seed=0, mapping_seed=0), 10),
    "MountainCar": (MountainCar(max_steps=200, seed=0), 1),
}[sys.argv[1]]
agent = boot_dqn.default_agent(env.observation_spec(), env.action_spec())
experiment.run(agent, env, episodes)  # fills the replay and compiles
rates = []
for _ in range(5):
    start, steps_before = time.process_time(), agent._total_steps
    experiment.run(agent, env, episodes)
    rates.append((agent._total_steps - steps_before) / (time.process_time() - start))
versions = ", ".join(f"{name} {metadata.version(name)}" for name in ("bsuite", "jax"))
print(json.dumps({"rate": statistics.median(rates), "versions": versions}))
