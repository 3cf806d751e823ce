"""Parity of EnvPool's port with MiniGrid. One seed gives the two different layouts, so the port's is copied."""

import re

import gymnasium as gym
import numpy as np
import pytest
from minigrid.core.constants import DIR_TO_VEC
from minigrid.core.grid import Grid
from minigrid.core.world_object import WorldObj
from scipy.stats import ks_2samp

from explore_wrappers.envs.minigrid import MiniGridInfo, OneHotView
from explore_wrappers.sb3.vec_envs.minigrid import PORTED_IDS, MiniGridPool

PICKUP, DROP, TOGGLE = 3, 4, 5


def copy_layout(state, env):
    reference = env.unwrapped
    shape = (state.width, state.height, 3)
    reference.grid, _ = Grid.decode(np.reshape(state.grid, shape))
    for x, y in np.argwhere(np.reshape(state.grid_contains, shape)[..., 0] > 1):
        reference.grid.get(x, y).contains = WorldObj.decode(*np.reshape(state.grid_contains, shape)[x, y])
    reference.agent_pos, reference.agent_dir = tuple(state.agent_pos), state.agent_dir
    if hasattr(reference, "obj"):  # the ball to fetch
        reference.obj = reference.grid.get(*state.target_pos)
    return env.observation(reference.gen_obs())


def select_exploratory_action(reference, visits, rng):
    """Prefer toggling, picking up and the least visited cell, so that episodes reach doors, keys and goals."""
    if rng.random() < 0.1:
        return int(rng.integers(7))
    front_cell = reference.grid.get(*reference.front_pos)
    needs_key = any(getattr(cell, "is_locked", False) for cell in reference.grid.grid)
    if (
        front_cell
        and (front_cell.type == "box" or (front_cell.type == "door" and not front_cell.is_open))
        and rng.random() < 0.7
    ):
        return TOGGLE
    if front_cell and front_cell.can_pickup() and not reference.carrying and (needs_key or front_cell.type != "key"):
        return PICKUP
    if reference.carrying and not front_cell and not needs_key and rng.random() < 0.5:
        return DROP
    targets = [tuple(np.add(reference.agent_pos, DIR_TO_VEC[(reference.agent_dir + turn) % 4])) for turn in (-1, 1, 0)]
    costs = [visits[cell] + 99 * (getattr(reference.grid.get(*cell), "type", "") == "wall") for cell in targets]
    visits[targets[2]] += 1
    return int(np.argmin(costs + rng.random(3) - [0, 0, 1]))


def compare_rollouts(env_id, steps):
    pool, env = MiniGridPool(env_id, 1), OneHotView(MiniGridInfo(gym.make(env_id)))
    rng, outcomes = np.random.default_rng(0), []
    obs, done = pool.reset(), True
    assert (pool.observation_space, pool.action_space) == (env.observation_space, env.action_space)
    for _ in range(steps):
        if done:
            env.reset(seed=0)
            state, visits = pool.pool.debug_states()[0], np.zeros((30, 30))
            np.testing.assert_array_equal(obs[0], copy_layout(state, env))
            assert state.max_steps == env.unwrapped.max_steps
        action = select_exploratory_action(env.unwrapped, visits, rng)
        obs, (reward,), (done,), (info,) = pool.step(np.array([action]))
        reference_obs, reference_reward, terminated, truncated, reference_info = env.step(action)
        np.testing.assert_array_equal(info.pop("terminal_observation", obs[0]), reference_obs)
        assert (reward, done) == (pytest.approx(reference_reward, abs=1e-6), terminated or truncated)
        assert info.pop("TimeLimit.truncated", False) == (truncated and not terminated) and info == reference_info
        outcomes += [info["is_success"]] if done else []
    return outcomes


@pytest.mark.long_unless(*({"env_id": env_id} for env_id in PORTED_IDS if not re.search("S5R3|S6R3", env_id)))
@pytest.mark.parametrize("env_id", PORTED_IDS)
def test_steps_match_reference(env_id):
    assert compare_rollouts(env_id, max(gym.make(env_id).unwrapped.max_steps + 40, 700))


@pytest.mark.long
def test_key_corridor_parity_covers_success_and_failure():
    assert set(compare_rollouts("MiniGrid-KeyCorridorS3R3-v0", 8000)) == {True, False}


def compute_reachable_fraction(reference):
    """Return the fraction of objects and goals reachable by opening every box and using every key."""
    reached, keys, size = {tuple(reference.agent_pos)}, set(), 0
    while size < (size := len(reached) + len(keys)):
        for x, y in [(x + dx, y + dy) for x, y in reached for dx, dy in DIR_TO_VEC]:
            cell = reference.grid.get(x, y)
            if cell is None or not (cell.type == "wall" or (getattr(cell, "is_locked", 0) and cell.color not in keys)):
                reached.add((x, y))
                keys |= {item.color for item in (cell, cell and cell.contains) if item and item.type == "key"}
    object_positions = np.argwhere(reference.grid.encode()[..., 0] > 2)
    return np.mean([tuple(position) in reached for position in object_positions])


def compute_layout_parity_p_value(env_id):
    env, pool = OneHotView(gym.make(env_id)), MiniGridPool(env_id, 60)
    reference = env.unwrapped

    def get_layout_statistics():
        object_types = reference.grid.encode()[..., 0]
        return [
            *((object_types == object_type).sum() for object_type in (2, 4, 5, 6, 7)),
            *reference.agent_pos,
            compute_reachable_fraction(reference),
        ]

    reference_statistics = [env.reset(seed=seed) and get_layout_statistics() for seed in range(60)]
    pool.reset()
    port_statistics = [copy_layout(state, env).any() and get_layout_statistics() for state in pool.pool.debug_states()]
    assert all(row[-1] == 1 for row in reference_statistics)
    return ks_2samp(port_statistics, reference_statistics, method="asymp").pvalue.min() * all(
        row[-1] == 1 for row in port_statistics
    )


@pytest.mark.long_unless({"env_id": "MiniGrid-KeyCorridorS3R3-v0"})
@pytest.mark.parametrize("env_id", PORTED_IDS)
def test_layout_distribution_matches_reference(env_id):
    assert compute_layout_parity_p_value(env_id) > 0.001


def test_multi_room_fails_parity_and_is_not_ported():
    assert compute_layout_parity_p_value("MiniGrid-MultiRoom-N6-v0") == 0
    assert not any("MultiRoom" in env_id for env_id in PORTED_IDS)


@pytest.mark.long
def test_full_obstructed_maze_starts_in_another_room_and_is_not_ported():
    env_id, room_width = "MiniGrid-ObstructedMaze-Full-v1", 5
    reference, pool = gym.make(env_id).unwrapped, MiniGridPool(env_id, 8)
    reference.reset(seed=0)
    pool.reset()
    assert {state.agent_pos[0] // room_width for state in pool.pool.debug_states()} == {2}
    assert reference.agent_pos[0] // room_width == 1 and env_id not in PORTED_IDS


def test_consecutive_seeds_share_no_layouts():
    def sample_layouts(seed):
        pool = MiniGridPool("MiniGrid-KeyCorridorS4R3-v0", 4, seed)
        pool.reset()
        return {tuple(state.grid) for state in pool.pool.debug_states()}

    assert sample_layouts(0) == sample_layouts(0) and len(sample_layouts(0) | sample_layouts(1)) == 8


def test_goal_on_last_step_is_not_truncation():
    pool = MiniGridPool("MiniGrid-Empty-5x5-v0", 1)
    pool.reset()
    for action in [6] * 95 + [2, 2, 1, 2, 2]:  # wait, then take the last five steps to the goal
        _, _, (done,), (info,) = pool.step(np.array([action]))
    assert done and info["is_success"] and not info["TimeLimit.truncated"]
