"""Parity of the numba port with highway-env, which is the oracle: one seed must give one episode in both."""

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from explore_wrappers.envs.driving.port.kinematics import update_coordinates
from explore_wrappers.envs.driving_stock import make_highway
from explore_wrappers.sb3.vec_envs.driving_port import DrivingVecEnv, HighwayTaskVecEnv
from zoo.builders.envs import make_training_envs
from zoo.config.hyperparameters import resolve_config

pytest.importorskip("highway_env")

DRIVING_SAFETY = "explore/DrivingSafety-v0"
RANGES = {"lanes_count": [2, 5], "vehicles_density": [1, 2], "vehicles_count": 12, "duration": 8, "crash_penalty": 7}
ENV_IDS = [DRIVING_SAFETY, "merge-v0", "roundabout-v0", "intersection-v0"]
# Below this speed in m/s, highway-env's steering controller amplifies rounding errors in every frame.
MIN_STABLE_SPEED = 0.7


def make_port(env_id, env_count, seed):
    if env_id == DRIVING_SAFETY:
        return DrivingVecEnv(env_count, seed, **RANGES)
    return HighwayTaskVecEnv(env_id, env_count, seed)


def sort_rows(table):
    """Cars in a crossing lane tie on highway-env's sort key, so rounding errors determine their order."""
    return np.vstack([table[:1], table[1:][(table[1:, 1] + np.pi * table[1:, 2]).argsort()]])


def assert_observations_match(env_id, obs, expected):
    if env_id == "intersection-v0":
        obs, expected = sort_rows(obs), sort_rows(expected)
        forward_speeds = 20 * (expected[:, 3:5] * expected[:, 5:7]).sum(axis=1)
        is_unstable = (expected[:, 0] == 1) & (forward_speeds < MIN_STABLE_SPEED) & (np.arange(len(obs)) > 0)
        obs, expected = obs[~is_unstable], expected[~is_unstable]
    np.testing.assert_allclose(obs, expected, atol=1e-4)


def copy_poses(env, port):
    """Keep the error of a stopped car from spreading to later steps."""
    for source, vehicle in zip(env.unwrapped.road.vehicles, port.scenarios[0].vehicles, strict=True):
        vehicle["x"], vehicle["y"] = source.position
        vehicle["heading"], vehicle["speed"] = source.heading, source.speed
        update_coordinates(port.scenarios[0].road.lanes, vehicle)


@pytest.mark.parametrize("episode_count", [1, pytest.param(16, marks=pytest.mark.long)])
@pytest.mark.parametrize("env_id", ENV_IDS)
def test_episodes_match_reference_from_same_seed(env_id, episode_count):
    port = make_port(env_id, 1, seed=episode_count)
    env = gym.make(env_id, **RANGES) if env_id == DRIVING_SAFETY else make_highway(env_id)
    assert (port.observation_space, port.action_space) == (env.observation_space, env.action_space)
    rng, crash_outcomes, (obs,) = np.random.default_rng(0), set(), port.reset()
    for episode in range(episode_count):
        assert_observations_match(env_id, obs, env.reset(seed=None if episode else episode_count)[0])
        done = False
        while not done:
            action = int(rng.integers(env.action_space.n))
            (obs,), (reward,), (done,), (info,) = port.step(np.array([action]))
            expected_obs, expected_reward, terminated, truncated, expected_info = env.step(action)
            assert (done, info["crashed"]) == (terminated or truncated, expected_info["crashed"])
            assert info.get("TimeLimit.truncated", False) == (truncated and not terminated)
            assert (reward, info["speed"]) == pytest.approx((expected_reward, expected_info["speed"]), abs=1e-4)
            assert_observations_match(env_id, info.get("terminal_observation", obs), expected_obs)
            if env_id == "intersection-v0" and not done:
                copy_poses(env, port)
        crash_outcomes.add(info["crashed"])
    assert len(crash_outcomes) == min(episode_count, 2)


@settings(derandomize=True, deadline=None, max_examples=8)
@given(st.sampled_from(ENV_IDS), st.integers(0, 2**32))
def test_envs_in_a_batch_are_independent(env_id, seed):
    batch, single = make_port(env_id, 3, seed), make_port(env_id, 1, seed + 2)
    np.testing.assert_allclose(batch.reset()[2:], single.reset(), atol=1e-6)
    for actions in np.random.default_rng(seed).integers(batch.action_space.n, size=(30, 3)):
        for result, expected in zip(batch.step(actions)[:3], single.step(actions[2:])[:3], strict=True):
            np.testing.assert_allclose(result[2:], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("env_id", "env_kwargs", "expected"),
    [(DRIVING_SAFETY, RANGES, "numba"), ("merge-v0", {}, "numba"), ("merge-v0", {"config": {"scaling": 3}}, "stock")],
)
def test_zoo_selects_the_port_only_for_supported_settings(env_id, env_kwargs, expected):
    config, _ = resolve_config("qrdqn", env_id, "none", env_kwargs=env_kwargs, overrides={"n_envs": 1})
    assert make_training_envs(config).unwrapped.simulator == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: HighwayTaskVecEnv("merge-v1", 1), "Did you mean 'merge-v0'"),
        (lambda: DrivingVecEnv(1, lanes_count=[3, 33]), "up to 32 lanes; got 33"),
        (lambda: DrivingVecEnv(1).step(np.array([-1])), r"must be in Discrete\(5\)"),
        (lambda: DrivingVecEnv(1).step(np.array([1])), r"Call reset\(\)"),
    ],
)
def test_invalid_input_raises(call, message):
    with pytest.raises((ValueError, gym.error.ResetNeeded), match=message):
        call()
