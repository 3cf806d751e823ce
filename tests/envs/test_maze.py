import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import explore_wrappers  # noqa: F401

# Step limit, floor cell count, shortest path length, and a random walk's success probability.
EXPECTED_PROPERTIES = {"A": (150, 39 + 33 + 21, 30, 0.00124), "B": (400, 39 + 33 + 30 + 57, 50, 0.00059)}


def search_breadth_first(maze):
    """Return each reachable cell's distance from the start, its four successors and its observation."""
    views = {maze.start: maze.reset()[0]}
    distances, successors, queue = {maze.start: 0}, {}, [maze.start]
    for cell in queue:
        successors[cell] = []
        for action in range(4):
            maze.position = cell
            obs = maze.step(action)[0]
            successors[cell].append(maze.position)
            if maze.position not in distances:
                distances[maze.position], views[maze.position] = distances[cell] + 1, obs
                queue.append(maze.position)
    return distances, successors, views


@pytest.mark.parametrize("layout", EXPECTED_PROPERTIES)
def test_shortest_path_and_random_success(layout):
    steps, cell_count, shortest_path_length, success_probability = EXPECTED_PROPERTIES[layout]
    env = gym.make(f"explore/Maze{layout}-v0")
    maze = env.unwrapped
    distances, successors, views = search_breadth_first(maze)
    assert (env.spec.max_episode_steps, len(distances), distances[maze.goal]) == (
        steps,
        cell_count,
        shortest_path_length,
    )
    assert len({view.tobytes() for view in views.values()}) == cell_count  # so a policy needs no memory
    order = list(distances)
    transition_matrix = np.zeros((cell_count, cell_count))
    for row, cell in enumerate(order):
        for successor in [cell] * 4 if cell == maze.goal else successors[cell]:
            transition_matrix[row, order.index(successor)] += 0.25
    assert np.linalg.matrix_power(transition_matrix, steps)[0, order.index(maze.goal)] == pytest.approx(
        success_probability, abs=5e-6
    )


def test_character_observation():
    env = gym.make("explore/MazeA-v0", characters=True)
    check_env(env.unwrapped, skip_render_check=True)
    env.reset()
    for _ in range(3):
        obs = env.step(0)[0]
    rows = ["".join(map(chr, row[11:20])) for row in obs[0]]
    assert rows == ["zz#   #zz"] * 3 + ["tt#   #tt"] * 2 + ["tt# P #tt"] + ["tt#   #tt"] * 3 + ["#########"]
    assert (obs == obs[0]).all()


def test_rewards_termination_and_truncation():
    env = gym.make("explore/MazeA-v0")
    env.reset()
    steps = [env.step(action) for action in [0] * 14 + [2] * 8 + [0] * 8]
    assert [step[1] for step in steps] == [-0.001] * 29 + [0.999]
    assert [step[2] for step in steps] == [False] * 29 + [True]
    assert steps[-1][4] == {"position": (53, 11), "is_success": True}
    env.reset()
    assert [env.step(1)[2:4] for _ in range(150)][-2:] == [(False, False), (False, True)]
    with pytest.raises(ValueError, match="0 to 3"):
        env.step(4)


@pytest.mark.parametrize("layout", EXPECTED_PROPERTIES)
def test_env_passes_check_env_and_renders_agent(layout):
    env = gym.make(f"explore/Maze{layout}-v0", render_mode="rgb_array")
    check_env(env.unwrapped)
    env.reset()
    *_, info = env.step(0)
    rows, columns = (env.render() == 255).all(axis=2).nonzero()
    assert (columns.min() // 6, rows.min() // 6) == info["position"]
