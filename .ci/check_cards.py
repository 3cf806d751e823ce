"""Checks that each pretrained agent of the installed package acts as it did when its card's score was verified.

A few episodes cannot tell a noisy score from a random policy's, so this replays a recorded trajectory and compares
the agent's deterministic actions with the recorded ones. The env executes the recorded actions, so a near-tie that
another CPU rounds differently changes one action and no later observation.

`--record` records the agents that have no recording, and `--record NAME ...` the named ones, after retraining.
It first verifies that the agent reaches its card's score, and that a random policy does not.
"""

import argparse
import json
import math
from pathlib import Path

import numpy as np
import torch

from zoo import load_agent
from zoo.evaluation.episodes import run_episodes, summarize_episodes
from zoo.evaluation.export import RandomAgent
from zoo.storage.pretrained import read_pretrained_cards
from zoo.utils.seeding import TEST_SEED

RECORDINGS_FILE = Path(__file__).with_name("card_recordings.json")
STEP_COUNT = 160
STEP_COUNT_BY_ENV = {"explore/DrivingSafety-v0": 48, "highway-fast-v0": 48}  # highway-env takes 50 ms a step
RANDOM_ACTION_PROBABILITY = 0.25  # reaches states in which even a nearly constant policy changes its action
MAX_RELATIVE_ERROR = 0.2  # as a fraction of the error of the best constant action
SCORE_EPISODE_COUNT = 12


def read_recordings():
    return json.loads(RECORDINGS_FILE.read_text(encoding="utf-8"))


def run_trajectory(agent, select_action):
    """Execute `select_action(env, step, prediction)` at each step. Episode seeds count from 0."""
    trajectory = {"predicted": [], "executed": [], "total_reward": 0.0}
    with agent.make_env() as env:
        env.action_space.seed(0)
        episode_count, episode_start, state = 0, True, None
        for step in range(STEP_COUNT_BY_ENV.get(agent.config.env, STEP_COUNT)):
            if episode_start:
                observation, _ = env.reset(seed=episode_count)
                episode_count += 1
            prediction, state = agent.predict(observation, state, np.array([episode_start]), deterministic=True)
            action = np.asarray(select_action(env, step, prediction), env.action_space.dtype)
            observation, reward, terminated, truncated, _ = env.step(action[()])
            episode_start = terminated or truncated
            trajectory["predicted"].append(prediction.tolist())
            trajectory["executed"].append(action.tolist())
            trajectory["total_reward"] += float(reward)
    return trajectory


def record_trajectory(agent):
    is_random = np.random.default_rng(0).random(STEP_COUNT) < RANDOM_ACTION_PROBABILITY
    return run_trajectory(agent, lambda env, step, action: env.action_space.sample() if is_random[step] else action)


def compute_action_error(actions, expected):
    """The number of different discrete actions, or the total absolute difference of continuous ones."""
    return (actions != expected if expected.dtype.kind == "i" else np.abs(actions - expected)).sum()


def check_actions(name, agent):
    recording = read_recordings().get(name)
    assert recording, f"{RECORDINGS_FILE.name} has no entry for {name}; run check_cards.py --record."
    replay = run_trajectory(agent, lambda env, step, prediction: recording["executed"][step])
    assert np.isclose(replay["total_reward"], recording["total_reward"], rtol=1e-3), (
        f"{name}: the env returned total_reward={replay['total_reward']}; expected {recording['total_reward']}."
    )
    expected = np.array(recording["predicted"])
    max_error = MAX_RELATIVE_ERROR * min(compute_action_error(constant, expected) for constant in expected)
    error = compute_action_error(np.array(replay["predicted"]), expected)
    assert error < max_error, f"{name}: the action error is {error:.3g}; expected less than {max_error:.3g}."
    action_space = agent.actor.action_space
    action_space.seed(1)
    random_error = compute_action_error(np.array([action_space.sample() for _ in expected]), expected)
    assert random_error >= max_error, f"{name}: a random policy passes, with an action error of {random_error:.3g}."


def matches_card_score(agent, actor):
    """Whether the mean return of `actor` on new episodes is within sampling error of the score in `agent`'s card."""
    expected = agent.card["scores"]["test"]
    score = summarize_episodes(run_episodes(actor, SCORE_EPISODE_COUNT, TEST_SEED + 10**6))["mean_return"]
    margin = 3.5 * expected["std_return"] / math.sqrt(SCORE_EPISODE_COUNT) + 0.02 * abs(expected["mean_return"])
    return abs(score - expected["mean_return"]) <= margin


def check_score(name, agent):
    assert matches_card_score(agent, agent), f"{name}: mean_return differs from the card's."
    assert not matches_card_score(agent, RandomAgent(agent)), f"{name}: a random policy matches the card's mean_return."


def record_agent(directory):
    """Verify the agent's score, then replace its recording. Other recordings are unchanged."""
    agent = load_agent(directory)
    check_score(directory.name, agent)
    write_recordings({directory.name: record_trajectory(agent)})


def write_recordings(updates):
    """Merge `updates` into the file, and delete the recordings of agents that no longer exist."""
    recordings = read_recordings() | updates
    names = [directory.name for directory in read_pretrained_cards() if directory.name in recordings]
    entries = (f'"{name}": {json.dumps(recordings[name], separators=(",", ":"))}' for name in names)
    RECORDINGS_FILE.write_text("{\n" + ",\n".join(entries) + "\n}\n", encoding="utf-8")


def main():
    directories = {directory.name: directory for directory in read_pretrained_cards()}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", nargs="*", metavar="NAME")
    names = parser.parse_args().record
    torch.set_num_threads(1)
    if names is None:
        names = directories
        assert not (stale := read_recordings().keys() - names), f"{stale} no longer exist; run check_cards.py --record."
    else:
        if unknown := set(names) - directories.keys():
            parser.error(f"--record got {sorted(unknown)}; expected directory names in zoo/agents/.")
        names = names or sorted(directories.keys() - read_recordings().keys())
        write_recordings({})
        for name in names:
            record_agent(directories[name])
    for name in names:
        check_actions(name, load_agent(directories[name]))


if __name__ == "__main__":
    main()
