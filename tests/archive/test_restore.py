"""A restored env behaves as a new one does that has taken the trajectory's actions."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from stable_baselines3.common.atari_wrappers import AtariWrapper
from stable_baselines3.common.vec_env import DummyVecEnv

from explore_wrappers import add_archive_reset, search_archive
from explore_wrappers.envs.atari import make_atari
from tests.archive.archive_envs import Chain, ClosureChain, LockedChain, LockedNoisyChain, NoisyChain, UnseededChain


def make_simulator(env_id, module=None):
    if module:
        pytest.importorskip(module)
    if env_id.startswith("ALE/"):
        return gym.wrappers.FrameStackObservation(make_atari(env_id, repeat_action_probability=0.0), 4)
    env = gym.make(env_id, max_episode_steps=70)
    return env if env_id.startswith("MiniGrid") else gym.wrappers.FrameStackObservation(env, 2)  # it rejects text


@pytest.mark.long_unless({"env_id": "MountainCar-v0"}, {"env_id": "Taxi-v4"})
@pytest.mark.parametrize(
    ("env_id", "module", "expected_method"),
    [
        ("MountainCar-v0", None, "copy"),
        ("Taxi-v4", None, "replay"),
        ("MiniGrid-KeyCorridorS3R3-v0", "minigrid", "copy"),
        ("BipedalWalker-v3", "Box2D", "replay"),
        ("Ant-v5", "mujoco", "copy"),
        ("PointMaze_Large-v3", "gymnasium_robotics", "copy"),
        ("ALE/MontezumaRevenge-v5", "ale_py", "copy"),
    ],
)
def test_a_restored_episode_equals_a_replay_in_a_new_env(env_id, module, expected_method):
    env, reference = add_archive_reset(make_simulator(env_id, module), key=repr_observation), make_simulator(env_id)
    assert env.archive.signature["restore"] == expected_method
    env.reset(seed=7)
    search_archive(env, 150)
    waypoint = env.archive.cells.waypoints[-1]
    env.reset(seed=8)  # another goal or layout
    obs, _ = env.restorer.restore(waypoint, 0)
    expected_obs, _ = reference.reset(seed=7)
    for action in (action for item in waypoint.get_path() for action in item.get_actions()):
        expected_obs = reference.step(action)[0]
    assert waypoint.step > 0
    assert data_equivalence(obs, expected_obs, exact=True)
    reference.action_space.seed(0)
    for _ in range(70):  # to the time limit
        action = reference.action_space.sample()
        result = env.env.step(action)[:4]
        assert data_equivalence(result, reference.step(action)[:4], exact=True)
        if result[2] or result[3]:
            break


def repr_observation(obs):
    return {name: np.asarray(value).tobytes() for name, value in (obs if isinstance(obs, dict) else {0: obs}).items()}


@pytest.mark.long
def test_sticky_actions_pass_the_verification_and_differ_between_restores():
    pytest.importorskip("ale_py")
    env = add_archive_reset(make_atari("ALE/MontezumaRevenge-v5", observe="ram"))
    assert env.archive.signature["restore"] == "copy"
    env.reset(seed=0)
    endings = set()
    for _ in range(4):
        env.restorer.restore(env.archive.cells.waypoints[0], 0)
        endings.add(b"".join(env.env.step(3 + step % 2)[0].tobytes() for step in range(20)))
    assert len(endings) > 1


@pytest.mark.parametrize(
    ("env_class", "expected"), [(Chain, "copy"), (LockedChain, "replay"), (ClosureChain, "replay")]
)
def test_auto_selects_a_faithful_method(env_class, expected):
    assert add_archive_reset(env_class()).archive.signature["restore"] == expected


@pytest.mark.parametrize(
    ("make_env", "restore", "message"),
    [
        (UnseededChain, "auto", r"(?s)UnseededChain cannot be restored.*copy: After.*replay: .*np_random"),
        (LockedChain, "copy", r"LockedChain\.lock, a lock cannot be copied"),
        (ClosureChain, "copy", "the same actions gave other results"),
        (lambda: gym.wrappers.Autoreset(Chain()), "auto", "Autoreset keeps state across episodes"),
        (lambda: gym.wrappers.NormalizeReward(Chain()), "auto", "NormalizeReward keeps state"),
        (lambda: DummyVecEnv([LockedChain, lambda: LockedChain(max_steps=9)]), "auto", "cannot be restored"),
        (lambda: DummyVecEnv([Chain, lambda: gym.wrappers.TimeLimit(Chain(), 5)]), "auto", "different wrappers"),
    ],
)
def test_an_env_that_cannot_be_restored_raises(make_env, restore, message):
    with pytest.raises(ValueError, match=message):
        add_archive_reset(make_env(), restore=restore)


@pytest.mark.long
def test_episodic_life_raises():
    pytest.importorskip("ale_py")
    with pytest.raises(ValueError, match="terminal_on_life_loss=False"):
        add_archive_reset(AtariWrapper(gym.make("ALE/Pong-v5", frameskip=1)))


def test_a_replay_that_diverges_later_raises():
    env = add_archive_reset(LockedChain())
    search_archive(env, 200)
    env.unwrapped.max_steps = 2
    with pytest.raises(ValueError, match="gave another result than before"):
        search_archive(env, 200)


@pytest.mark.parametrize("env_class", [NoisyChain, LockedNoisyChain])
def test_episodes_from_one_waypoint_have_different_noise_and_remain_restorable(env_class):
    env = add_archive_reset(env_class())
    search_archive(env, 300)
    waypoint = max(env.archive.cells.waypoints, key=lambda item: item.step)
    rewards = []
    for seed in (1, 2, 1):
        assert env.restorer.restore(waypoint, seed)[0] > 0
        rewards.append(env.env.step(0)[1])
    assert rewards[0] == rewards[2] != rewards[1]


def test_restores_do_not_influence_the_envs_own_resets():
    env = add_archive_reset(NoisyChain(max_steps=5), real_fraction=0.5, search_steps=0)
    reset_counts, draws = [], []
    for _ in range(60):
        if not (info := env.reset()[1])["from_archive"]:
            reset_counts.append(info["reset_count"])
            draws.append(env.unwrapped.np_random.random())
        while not any(env.step(0)[2:4]):
            pass
    assert 10 < len(draws) == len(set(draws)) < 50
    assert set(np.diff(reset_counts)) == {1}


def test_a_restore_keeps_an_attribute_that_was_constant_in_the_source_env():
    envs = add_archive_reset(DummyVecEnv([Chain, Chain]))
    source, target = envs.envs
    source.unwrapped.viewer, target.unwrapped.viewer = print, None
    source.reset(seed=0)
    target.restorer.restore(envs.archive.cells.waypoints[0], 0)
    assert target.unwrapped.viewer is None


def test_the_verification_does_not_fix_the_seed_of_an_unseeded_env():
    first, second = (add_archive_reset(gym.make("MountainCar-v0")).reset()[0] for _ in range(2))
    assert first[0] != second[0]
