"""Atari envs, on the real emulator."""

import numpy as np
import pytest

from explore_wrappers import add_bonus
from explore_wrappers.envs.atari import make_atari, venture_cell
from explore_wrappers.sb3.vec_envs.atari import AtariPool
from zoo.builders.envs import make_evaluation_env, make_training_envs
from zoo.config.hyperparameters import resolve_config


@pytest.mark.parametrize("observe", ["pixels", "ram"])
def test_frame_skip_and_sticky_actions(observe):
    with make_atari("ALE/Freeway-v5", observe) as env:
        env.reset(seed=0)
        steps = [env.step(1) for _ in range(3)]
        assert [info["episode_frame_number"] for *_, info in steps] == [4, 8, 12]
        assert steps[0][0] in env.observation_space
        assert env.unwrapped.ale.getFloat("repeat_action_probability") == 0.25
        if observe == "ram":
            assert (steps[-1][0].ravel() == env.unwrapped.ale.getRAM()).all()


def test_atari_pool_matches_reference_over_full_game():
    reference = make_atari("ALE/Seaquest-v5", repeat_action_probability=0)
    pool = AtariPool("ALE/Seaquest-v5", 1, repeat_action_probability=0)
    assert (reference.reset(seed=0)[0] == pool.reset()[0]).all() and reference.action_space == pool.action_space
    rng, rewards, lives, done = np.random.default_rng(1), set(), set(), False
    while not done:
        action = rng.integers(18)
        obs, reward, done, _, info = reference.step(action)
        pool_obs, pool_rewards, dones, (pool_info,) = pool.step(np.array([action]))
        assert (reward, done) == (pool_rewards[0], dones[0])
        assert done or (obs == pool_obs[0]).all()
        rewards.add(reward), lives.add(info["lives"])
    assert 20 in rewards and len(lives) > 3 and not pool_info["TimeLimit.truncated"]
    assert (pool_info["terminal_observation"] != pool_obs[0]).any()


def test_atari_pool_has_sticky_actions_seeding_and_truncation():
    def collect_steps(seed):
        pool = AtariPool("ALE/Freeway-v5", 2, max_num_frames_per_episode=240)
        pool.seed(seed)
        pool.reset()
        return [pool.step(np.full(2, 1 + step // 2 % 2)) for step in range(60)]

    first, repeated = collect_steps(0), collect_steps(0)
    assert all((a[0] == b[0]).all() for a, b in zip(first, repeated, strict=True))
    assert any((obs[0] != obs[1]).any() for obs, *_ in first)
    assert [dones.all() for _, _, dones, _ in first] == [False] * 59 + [True]
    assert first[-1][3][0]["TimeLimit.truncated"]


@pytest.mark.parametrize(
    ("overrides", "simulator"), [({}, "ale-vector"), ({"fast": False}, "stock"), ({"atari": "ram"}, "stock")]
)
def test_zoo_clips_reward_before_bonus_and_logs_raw_score(overrides, simulator):
    config, _ = resolve_config("dltv", "ALE/Seaquest-v5", overrides=overrides)
    envs = make_training_envs(config)
    assert envs.unwrapped.simulator == simulator
    envs = add_bonus(envs, "counts", coef=0.01, normalize="none")
    envs.seed(0)
    envs.reset()
    rng, reward_count, info = np.random.default_rng(0), 0, {}
    while "episode" not in info:
        _, (reward,), _, (info,) = envs.step(rng.integers(18, size=1))
        assert info["extrinsic_reward"] in (0, 1) and 0 < reward - info["extrinsic_reward"] < 0.0101
        reward_count += info["extrinsic_reward"]
    assert info["episode"]["r"] == 20 * reward_count > 0
    assert make_evaluation_env(config).observation_space.shape[0] == 4


def test_montezuma_info_reports_room_and_position():
    with make_atari("ALE/MontezumaRevenge-v5", "ram") as env:
        env.reset(seed=0)
        info = env.step(0)[-1]
        assert (info["room"], info["position"]) == (1, (4, 0))
        env.unwrapped.ale.setRAM(3, 23)
        assert env.step(0)[-1]["position"] == (8, 3)


def test_conflicting_atari_options_raise():
    with pytest.raises(ValueError, match="protocol sets frameskip"):
        make_atari("ALE/Freeway-v5", frameskip=2)
    wrapper = {"env_wrapper": "stable_baselines3.common.atari_wrappers.AtariWrapper"}
    for env, overrides in (("ALE/Freeway-v5", wrapper), ("CartPole-v1", {"atari": "ram"})):
        with pytest.raises(ValueError, match="in place of an Atari wrapper"):
            make_training_envs(resolve_config("dltv", env, overrides=overrides)[0])


def test_venture_cell_depends_only_on_player_position():
    def collect_keys(action, steps):
        return [venture_cell(env.step(env.unwrapped.get_action_meanings().index(action))[0]) for _ in range(steps)]

    with make_atari("ALE/Venture-v5", "ram", repeat_action_probability=0) as env:
        env.reset(seed=0)
        (hall,) = set(collect_keys("NOOP", 50))
        assert collect_keys("UP", 12)[-1] != hall
        room_keys = [
            cell for cell in collect_keys("LEFT", 40) if cell[0] != hall[0]
        ]  # through a door, and across the room
        assert room_keys[-1][1] < room_keys[0][1] and room_keys[-1][2] == room_keys[0][2]
        collect_keys("UPFIRE", 1)
        assert len(set(collect_keys("NOOP", 6))) == 1  # while the arrow flies
