"""Ten minutes of states that never repeat. The bonuses run in parallel, one process each."""

import multiprocessing
import time

import numpy as np
import psutil
import pytest
import torch
from gymnasium import spaces

from explore_wrappers import Transitions
from explore_wrappers.bonuses import find_bonus
from explore_wrappers.intrinsic import get_bonus_options
from tests.helpers import BONUS_NAMES, COMBINATIONS, make_bonus

pytestmark = pytest.mark.long

SECONDS, SAMPLES, N_ENVS = 600, 60, 8
SPACE = spaces.Dict(image=spaces.Box(0, 255, (1, 12, 12), np.uint8), state=spaces.Box(-1, 1, (6,)))
# Limits that the first minutes reach. Without them, these states would add tens of megabytes.
LIMITS = {"max_states": 2000, "max_episode_states": 500, "sketch_width": 4096, "batch_size": 64, "max_megabytes": 20}
LIMITS |= {"replay_size": 2000}
ALLOWED_GROWTH = 4e6  # bytes; allocator noise


def get_limited_options(name):
    if name in COMBINATIONS:
        return {"parts": {part: get_limited_options(part) for part in COMBINATIONS[name]}}
    options = LIMITS | {"bins": 100, "episodic": True, "lifelong": True}
    return {key: value for key, value in options.items() if key in get_bonus_options(find_bonus(name))}


def run_soak(name, results):
    torch.set_num_threads(1)
    bonus, rng = make_bonus(name, SPACE, **get_limited_options(name)), np.random.default_rng(0)

    def observe():
        image = rng.integers(256, size=(N_ENVS, 1, 12, 12), dtype=np.uint8)
        return {"image": image, "state": rng.uniform(-1, 1, (N_ENVS, 6)).astype(np.float32)}

    obs, envs, memory, largest, start = observe(), np.arange(N_ENVS), [], 0.0, time.monotonic()
    while len(memory) < SAMPLES:
        first = rng.random(N_ENVS) < envs / 100  # env 0 never ends its episode
        rewards = bonus.compute_reward(Transitions(obs, rng.integers(3, size=N_ENVS), obs := observe(), first, envs))
        largest = np.maximum(largest, np.abs(rewards).max())  # np.maximum propagates NaN
        if time.monotonic() - start > SECONDS * (len(memory) + 1) / SAMPLES:
            memory.append(psutil.Process().memory_info().rss)
    results.send((memory, largest, bonus.transitions))


@pytest.fixture(scope="module")
def result_pipes():
    context, running = multiprocessing.get_context("forkserver"), {}
    context.set_forkserver_preload(["torch._dynamo"])
    for name in BONUS_NAMES:
        receiver, sender = context.Pipe(duplex=False)
        context.Process(target=run_soak, args=(name, sender), daemon=True).start()
        running[name] = receiver
    return running


@pytest.mark.parametrize("name", BONUS_NAMES)
def test_memory_is_flat_past_the_limit_and_rewards_are_finite(result_pipes, name):
    memory, largest, transitions = result_pipes[name].recv()
    _, middle, last = np.array_split(memory, 3)
    print(
        f"{name}: {transitions:,} transitions, {(max(last) - max(middle)) / 1e6:+.2f} MB, largest bonus {largest:.3g}"
    )
    assert transitions > 10 * LIMITS["max_states"] and 0 < largest < 100
    assert max(last) - max(middle) < ALLOWED_GROWTH
