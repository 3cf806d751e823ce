"""The pretrained driver at three traffic levels, and the fraction of starts from which a crash is unavoidable.

About 0.5 core-hours. ship.py trains the driver, and copies these results into its card. After
retraining it, delete its rows from results/driving_traffic.jsonl.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from runs import RunRecords  # isort: skip  (sets the thread count first)

import gymnasium as gym
import numpy as np
from driving_episodes import (
    SLOWER,
    count_equal_returns,
    get_returns,
    make_constant_policy,
    make_greedy_policy,
    run_port_episodes,
    run_reference_episodes,
)

from explore_wrappers.envs.driving.port.tasks import Highway
from explore_wrappers.envs.driving.task import KINEMATICS_ROWS, DrivingTask
from explore_wrappers.sb3.vec_envs.driving_port import DrivingVecEnv
from zoo import load_agent
from zoo.evaluation.driving import DrivingEpisode, summarize_driving_episodes
from zoo.evaluation.model_card import format_traffic_table
from zoo.storage.pretrained import AGENTS_DIRECTORY
from zoo.utils.seeding import TEST_SEED

ENV, DRIVER, BASELINE = "explore/DrivingSafety-v0", "DrivingSafety-v0_dltv", "always_slow"
LEVELS = {
    f"{lanes_count} lanes, density {density}": {"lanes_count": lanes_count, "vehicles_density": density}
    for lanes_count, density in ((3, 1), (4, 1.5), (4, 2))
}
BLOCK_SIZE, PORT_EPISODES, REFERENCE_EPISODES = 10, 1000, 100
EXTENDED_EPISODES = {(DRIVER, "3 lanes, density 1"): 500, (DRIVER, "4 lanes, density 2"): 500}
SEARCH_EPISODES, MAX_SEARCH_STEPS = 500, 3000
SEARCH_ORDER = (SLOWER, 0, 2, 1, 3)
RECORDS = RunRecords("driving_traffic")


def load_policy(policy):
    return (
        make_constant_policy(SLOWER)
        if policy == BASELINE
        else make_greedy_policy(load_agent(AGENTS_DIRECTORY / policy))
    )


def evaluate_on_port(policy, level):
    return summarize_driving_episodes(
        run_port_episodes(load_policy(policy), DrivingVecEnv(PORT_EPISODES, **LEVELS[level]))
    )


def evaluate_block(policy, level, block):
    """Run `BLOCK_SIZE` episodes on highway-env, and count those whose return is the same on the port."""
    select_actions, indices = load_policy(policy), range(block * BLOCK_SIZE, (block + 1) * BLOCK_SIZE)
    episodes = run_reference_episodes(select_actions, gym.make(ENV, **LEVELS[level]), indices)
    ported = run_port_episodes(select_actions, DrivingVecEnv(BLOCK_SIZE, **LEVELS[level]), TEST_SEED + indices[0])
    return {
        "episodes": [[episode.length, episode.crashed, round(episode.speed_sum, 1)] for episode in episodes],
        "same_on_port": count_equal_returns(get_returns(episodes), get_returns(ported)),
    }


def get_blocks(policy, level):
    block_count = EXTENDED_EPISODES.get((policy, level), REFERENCE_EPISODES) // BLOCK_SIZE
    grid = [{"policy": policy, "level": level, "block": block} for block in range(block_count)]
    return RECORDS.map(evaluate_block, grid)


def summarize_blocks(policy, level):
    rows = [row for block in get_blocks(policy, level) for row in block["episodes"]]
    return summarize_driving_episodes(
        [
            DrivingEpisode(index, length=length, trajectory_hash=index, crashed=crashed, speed_sum=speed_sum)
            for index, (length, crashed, speed_sum) in enumerate(rows)
        ]
    )


def make_traffic_scores(summarize=summarize_blocks):
    """Return the card's `traffic` scores: for each level, the fields of `make_driving_report`."""
    return {level: summarize(DRIVER, level) | {BASELINE: summarize(BASELINE, level)} for level in LEVELS}


def search_safe_actions(scenario):
    """Search depth-first for actions without a crash. Returns None after `MAX_SEARCH_STEPS` steps."""
    table, state = np.zeros((KINEMATICS_ROWS, 5), np.float32), scenario.vehicles.view(np.uint8)
    stack = [(state.copy(), 0, list(SEARCH_ORDER), set())]
    for _ in range(MAX_SEARCH_STEPS):
        while stack and not stack[-1][2]:
            stack.pop()
        if not stack:
            return False
        state[:], depth, actions, visited_targets = stack[-1]
        _, crashed = scenario.step(actions.pop(0), table)
        targets = scenario.ego["target_lane"], scenario.ego["target_speed"]
        if not crashed and targets not in visited_targets:  # actions with equal targets lead to equal states
            if depth + 1 == scenario.duration:
                return True
            visited_targets.add(targets)
            stack.append((state.copy(), depth + 1, list(SEARCH_ORDER), set()))
    return None


def count_unavoidable_crashes(level):
    scenario, outcomes = Highway(DrivingTask(**LEVELS[level])), []
    for index in range(SEARCH_EPISODES):
        scenario.rng = np.random.default_rng(TEST_SEED + index)
        scenario.reset(np.zeros((KINEMATICS_ROWS, 5), np.float32))
        outcomes.append(search_safe_actions(scenario))
    return {"unavoidable": outcomes.count(False), "undecided": outcomes.count(None)}


def make_section():
    blocks = [block for policy in (DRIVER, BASELINE) for level in LEVELS for block in get_blocks(policy, level)]
    port_scores = make_traffic_scores(lambda policy, level: RECORDS.run(evaluate_on_port, policy=policy, level=level))
    densest_level = list(LEVELS)[-1]
    search = RECORDS.run(count_unavoidable_crashes, level=densest_level)
    return (
        "A driver for dense traffic",
        "The pretrained driver, from one training run. Intervals are Wilson's, at 95%. On highway-env:",
        format_traffic_table(make_traffic_scores()),
        f"{sum(block['same_on_port'] for block in blocks)} of these {len(blocks) * BLOCK_SIZE} episodes have the same "
        "return on the numba port. With more episodes, on the port:",
        format_traffic_table(port_scores),
        f"At {densest_level}, a search with access to the simulator's state finds no crash-free actions for "
        f"{search['unavoidable']} of {SEARCH_EPISODES} starts, and reaches its step limit on {search['undecided']}.",
    )


if __name__ == "__main__":
    print(*make_section(), sep="\n\n")
