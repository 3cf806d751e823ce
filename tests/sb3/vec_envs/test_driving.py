"""Parity of EnvPool's port with highway-env."""

import gymnasium as gym
import numpy as np
import pytest
from scipy.stats import ks_2samp

from explore_wrappers.envs.driving_stock import make_highway
from explore_wrappers.sb3.vec_envs.driving import DrivingPool, HighwayPool
from zoo.evaluation.driving import run_driving_episode

pytest.importorskip("envpool")
pytest.importorskip("highway_env")

DENSE_TRAFFIC = {"lanes_count": 4, "vehicles_count": 12, "vehicles_density": 1.5, "duration": 6, "crash_penalty": 7}


def copy_vehicle_states(pool, env):
    """Copy the port's vehicle states into highway-env, because one seed gives the two different initial states."""
    road = getattr(env.unwrapped, "simulator", env).unwrapped.road
    # The one known difference: a car that would gain in either next lane goes left in the port, right in highway-env.
    side_lanes = road.network.side_lanes
    road.network.side_lanes = lambda lane: side_lanes(lane)[::-1]
    for car, ported in zip(road.vehicles, pool.pool.debug_states([0])[0].vehicles, strict=True):
        car.position = np.array([ported.x, ported.y])
        car.speed, car.target_speed = ported.speed, ported.target_speed
        car.timer, car.DELTA = ported.timer, ported.idm_delta
        car.on_state_update()
        car.target_lane_index = car.lane_index


@pytest.mark.parametrize("episode_count", [4, pytest.param(15, marks=pytest.mark.long)])
@pytest.mark.parametrize("settings", [{}, DENSE_TRAFFIC, None], ids=["DrivingSafety", "denser", "highway-fast"])
def test_episode_matches_reference_from_same_initial_state(settings, episode_count):
    if settings is None:
        pool, env = HighwayPool(1, seed=0), make_highway("highway-fast-v0")
    else:
        pool, env = DrivingPool(1, seed=0, **settings), gym.make("explore/DrivingSafety-v0", **settings)
    assert (pool.observation_space, pool.action_space) == (env.observation_space, env.action_space)
    rng, crash_outcomes = np.random.default_rng(0), set()
    pool.reset()
    for episode in range(episode_count):
        env.reset(seed=episode)
        copy_vehicle_states(pool, env)
        done = False
        while not done:
            action = 4 if episode == 0 else rng.integers(5)
            (obs,), (reward,), (done,), (info,) = pool.step(np.array([action]))
            reference_obs, reference_reward, crashed, truncated, reference_info = env.step(action)
            assert (done, info["crashed"]) == (crashed or truncated, reference_info["crashed"])
            assert info.get("TimeLimit.truncated", False) == (truncated and not crashed)
            assert (reward, info["speed"]) == pytest.approx((reference_reward, reference_info["speed"]), abs=1e-3)
            np.testing.assert_allclose(info.get("terminal_observation", obs), reference_obs, atol=1e-3)
        crash_outcomes.add(crashed)
    assert crash_outcomes == {True, False}


def test_initial_state_distribution_matches_reference():
    env = gym.make("explore/DrivingSafety-v0")
    reference = np.stack([env.reset(seed=seed)[0] for seed in range(200)])
    ported = DrivingPool(1000, seed=0).reset()
    assert ks_2samp(reference.round(4), ported.round(4)).pvalue.min() > 0.01 / reference.shape[1]


@pytest.mark.long
def test_random_policy_episode_lengths_match_reference():
    rng, env, pool = np.random.default_rng(0), gym.make("explore/DrivingSafety-v0"), DrivingPool(2000, seed=0)
    reference = [len(run_driving_episode(env, lambda _: rng.integers(5), seed)) for seed in range(150)]
    pool.reset()
    ported = 1 + np.argmax([pool.step(rng.integers(5, size=2000))[2] for _ in range(30)], axis=0)
    assert ks_2samp(reference, ported).pvalue > 0.01


def test_unknown_setting_raises():
    with pytest.raises(ValueError, match="Did you mean 'duration'"):
        DrivingPool(1, duraton=3)


def test_range_setting_raises():
    with pytest.raises(ValueError, match="Use DrivingVecEnv"):
        DrivingPool(1, lanes_count=[3, 4])


def test_crash_on_last_step_is_not_truncation():
    pool = DrivingPool(200, duration=1, vehicles_density=3)
    pool.reset()
    infos = pool.step(np.full(200, 3))[3]
    assert {(info["crashed"], info["TimeLimit.truncated"]) for info in infos} == {(True, False), (False, True)}
