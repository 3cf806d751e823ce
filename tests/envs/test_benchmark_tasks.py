import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env


def fly_through(waypoints):
    env, total = gym.make("explore/Drone-v0"), 0
    obs, _ = env.reset(seed=0)
    while True:
        if len(waypoints) > 1 and np.linalg.norm(obs["position"] - waypoints[0]) < 0.06:
            waypoints = waypoints[1:]
        obs, reward, terminated, truncated, info = env.step(np.clip(10 * (waypoints[0] - obs["position"]), -1, 1))
        total += reward
        if terminated or truncated:
            return total, info


def test_drone_must_fly_around_the_wall_and_the_hazard():
    total, info = fly_through(np.array([[0.42, 0.3], [0.42, 0.7], [0.6, 0.7], [0.85, 0.2]]))
    assert 99.5 < total < 100 and info["is_success"]
    total, info = fly_through(np.array([[0.85, 0.2]]))
    assert total == pytest.approx(-1) and info["position"][0] < 0.5
    total, info = fly_through(np.array([[0.15, 0.9]]))
    assert -0.1 < total < 0 and info["crashed"]


@pytest.mark.parametrize(("actions", "expected_reward"), [([0] * 100, 1), ([0] * 4 + [1] * 4, 0)])
def test_survival_room_ends_at_the_far_corner_or_after_100_steps(actions, expected_reward):
    (env := gym.make("explore/SurvivalRoom-v0")).reset()
    outcomes = [env.step(action)[1:3] for action in actions]
    assert outcomes == [(0, False)] * (len(actions) - 1) + [(expected_reward, True)]


@pytest.mark.parametrize("env_id", ["explore/Drone-v0", "explore/SurvivalRoom-v0"])
def test_gymnasium_api(env_id):
    check_env(gym.make(env_id).unwrapped)
