import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from explore_wrappers.envs.driving.task import KINEMATICS_ROWS, DrivingTask
from explore_wrappers.envs.driving_stock import make_highway, merge_config

pytest.importorskip("highway_env")

ENV_ID = "explore/DrivingSafety-v0"
FASTER = 3


def test_features_match_hand_computed_values():
    table = np.zeros((1, KINEMATICS_ROWS, 5), np.float32)
    table[0, :4] = [[1, 500, 0, 30, 0], [1, -6, 5, -10, 2], [1, 25, 0, -8, 0], [1, 60, 0, -5, 0]]
    features = DrivingTask().compute_features(table / [1, 200, 12, 80, 80])[0]
    assert features[:8].tolist() == pytest.approx([1, 0, 0, 0, 0, 1, 1, 1])  # 30 m/s in the leftmost lane
    expected = np.zeros((5, 2, 6))
    expected[2, 0] = [95 / 120, 5 / 40, -0.8, 8 / 20, 0, 0]
    expected[2, 1] = [0.5, 0, -0.5, 5 / 55, 0, 0]
    expected[3, 0] = [114 / 120, 36 / 40, -1, 1, 0.5, 0.5]
    np.testing.assert_allclose(features[8:], expected.flatten(), atol=1e-6)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(arrays(np.float32, (2, KINEMATICS_ROWS, 5), elements=st.floats(-1, 1, width=32)), st.integers(1, 6))
def test_features_are_in_space_and_independent_across_envs(tables, lanes):
    task = DrivingTask(lanes_count=lanes)
    features = task.compute_features(tables)
    assert features[0] in task.make_spaces()[0]
    np.testing.assert_allclose(features[1], task.compute_features(tables[1:])[0], atol=1e-6)


def test_reward_matches_hand_computed_values():
    rewards = DrivingTask(crash_penalty=3).compute_reward(np.array([18, 25, 30, 30]), np.array([0, 0, 0, 1], bool))
    assert rewards.tolist() == [0, 0.05, 0.1, -3]


def test_dynamics_match_highway_fast_and_crash_is_penalized():
    safety, reference = gym.make(ENV_ID), gym.make("highway-fast-v0")
    safety.reset(seed=3), reference.reset(seed=3)
    crashed = False
    while not crashed:
        _, reward, crashed, truncated, info = safety.step(FASTER)
        *_, reference_info = reference.step(FASTER)
        assert info == {"speed": reference_info["speed"], "crashed": reference_info["crashed"]}
        assert not truncated
    assert info["crashed"]
    assert reward == -DrivingTask().crash_penalty


def test_each_episode_samples_its_traffic_from_the_ranges():
    env, samples = gym.make(ENV_ID, lanes_count=[1, 2], vehicles_density=[1.5, 2], vehicles_count=1), []
    for seed in range(12):
        obs, _ = env.reset(seed=seed)
        simulator = env.unwrapped.simulator.unwrapped
        samples.append((len(simulator.road.network.lanes_list()), simulator.config["vehicles_density"]))
        assert obs[3:8].sum() == samples[-1][0]  # the flags of the existing lanes
    lane_counts, densities = map(set, zip(*samples, strict=True))
    assert lane_counts == {1, 2}
    assert len(densities) == 12 and 1.5 <= min(densities) < max(densities) <= 2


def test_env_passes_check_env_and_keeps_settings_when_recreated():
    env = gym.make(ENV_ID, vehicles_count=2, duration=2)
    check_env(env.unwrapped, skip_render_check=True)
    for recreated in (gym.make(env.spec), copy.deepcopy(env)):
        recreated.reset(seed=0)
        assert len(recreated.unwrapped.simulator.unwrapped.road.vehicles) == 3
        assert [recreated.step(1)[2:4] for _ in range(2)] == [(False, False), (False, True)]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gym.make(ENV_ID, lane_count=2), "Did you mean 'lanes_count'"),
        (lambda: gym.make(ENV_ID, lanes_count=2.5), "lanes_count must be .* 2.5"),
        (lambda: gym.make(ENV_ID, crash_penalty=-1), "crash_penalty must be .* -1"),
        (lambda: gym.make(ENV_ID, vehicles_density=0), "vehicles_density must be .* 0"),
        (lambda: gym.make(ENV_ID, lanes_count=[4, 3]), r"low <= high; got \[4, 3\]"),
        (lambda: gym.make(ENV_ID, lanes_count=[2, 3, 4]), r"a number or \[low, high\]"),
        (lambda: gym.make(ENV_ID, vehicles_density=[0, 1]), "vehicles_density must be .* 0"),
        (lambda: gym.make(ENV_ID, duration=[1, 2]), "duration must be"),
        (lambda: gym.make(ENV_ID).reset(options={"config": {"duration": 3}}), "gym.make"),
        (lambda: gym.make(ENV_ID).unwrapped.step(5), "0 to 4"),
        (lambda: make_highway("merge-v0", {"colision_reward": 1}), "Did you mean 'collision_reward'"),
        (lambda: make_highway("merge-v0", {"observation": {"vehicle_count": 9}}), "'vehicles_count'"),
        (lambda: make_highway("merge-v0", {"action": "ContinuousAction"}), "must be a dict"),
    ],
)
def test_invalid_input_raises(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_nested_override_keeps_other_keys_and_updates_space():
    env = make_highway("intersection-v0", {"observation": {"vehicles_count": 3}})
    assert env.observation_space.shape == env.reset(seed=0)[0].shape == (3, 7)  # its own seven features
    assert merge_config({"a": {"type": "x", "n": 1}}, {"a": {"type": "y"}}) == {"a": {"type": "y"}}


@pytest.mark.parametrize("make", [lambda **kw: gym.make(ENV_ID, **kw), lambda **kw: make_highway("merge-v0", **kw)])
def test_render_is_not_blank_under_dummy_video_driver(make, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    with make(render_mode="rgb_array") as env:
        env.reset(seed=0)
        assert len(np.unique(env.render().reshape(-1, 3), axis=0)) > 3


def test_intersection_does_not_change_other_tasks(monkeypatch):
    from highway_env.vehicle.behavior import IDMVehicle

    def get_first_step_observation(env):
        env.reset(seed=0)
        return env.step(1)[0]

    highway, safety = (
        get_first_step_observation(gym.make("highway-fast-v0")),
        get_first_step_observation(gym.make(ENV_ID)),
    )
    intersection = get_first_step_observation(make_highway("intersection-v0"))
    assert (get_first_step_observation(gym.make("highway-fast-v0")) == highway).all()

    for name in ("DISTANCE_WANTED", "COMFORT_ACC_MAX", "COMFORT_ACC_MIN"):  # undo what the next line leaks
        monkeypatch.setattr(IDMVehicle, name, getattr(IDMVehicle, name))
    assert (get_first_step_observation(gym.make("intersection-v0")) == intersection).all()
    assert (get_first_step_observation(gym.make(ENV_ID)) == safety).all()
    assert (get_first_step_observation(make_highway("highway-fast-v0")) == highway).all()


def test_reward_weight_missing_from_default_config_is_accepted():
    rewards = []
    for weight in (0.0, 2.0):
        config = {"on_road_reward": weight, "normalize_reward": False, "vehicles_count": 1}
        with make_highway("highway-fast-v0", config) as env:
            env.reset(seed=0)
            rewards.append(env.step(1)[1])
    assert rewards[1] == pytest.approx(rewards[0] + 2)
    with pytest.raises(ValueError, match="on_raod_reward"):
        make_highway("highway-fast-v0", {"on_raod_reward": 1})
