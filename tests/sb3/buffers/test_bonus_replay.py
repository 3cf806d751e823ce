from itertools import pairwise

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3 import DQN, SAC, TD3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from explore_wrappers import add_bonus
from explore_wrappers.sb3 import DLTV, QRDQN, BonusReplayBuffer, BootstrappedDQN
from explore_wrappers.utils.serialization import load_state, save_state
from tests.doubles import CueEnv, RandomFrameEnv, SpyBonus

UNSCALED = {"coef": 1.0, "normalize": "none"}


def make_count_buffer(bonus_kwargs=UNSCALED, **options):
    return BonusReplayBuffer(
        100, spaces.Discrete(9), spaces.Discrete(2), "cpu", bonus="counts", bonus_kwargs=bonus_kwargs, **options
    )


def add_trajectory(buffer, *states, reward=0.0):
    for state, next_state in pairwise(states):
        buffer.add(np.array([state]), np.array([next_state]), np.zeros(1), [reward], [False], [{}])


def get_first_reward(buffer, normalizer=None):
    return buffer.gather(np.array([0]), np.array([0]), normalizer).rewards.item()


def make_buffer_kwargs(bonus, **options):
    return {"replay_buffer_class": BonusReplayBuffer, "replay_buffer_kwargs": {"bonus": bonus, "bonus_kwargs": options}}


def test_stored_transition_bonus_decreases_with_visits():
    buffer = make_count_buffer()
    for visits in range(1, 6):
        add_trajectory(buffer, 0, 1, reward=10)
        assert buffer.last_paid == pytest.approx(visits**-0.5)
        assert get_first_reward(buffer) == get_first_reward(buffer) == pytest.approx(10 + (visits + 1) ** -0.5)
    assert buffer.rewards[0] == 10


def test_rnd_bonus_decreases_with_training():
    buffer = BonusReplayBuffer(3000, spaces.Discrete(9), spaces.Discrete(2), "cpu", bonus="rnd", bonus_kwargs=UNSCALED)
    add_trajectory(buffer, 0, 1)
    initial_reward = get_first_reward(buffer)
    add_trajectory(buffer, *[1] * 2000)
    assert get_first_reward(buffer) < initial_reward / 5


def test_n_step_return_includes_the_bonus_of_every_step():
    buffer = make_count_buffer(UNSCALED | {"extrinsic_coef": 2.0}, n_steps=3, gamma=0.5)
    add_trajectory(buffer, 0, 1, 2, 2, 2, reward=1)  # one arrival at 1, three at 2
    assert get_first_reward(buffer) == pytest.approx((2 + 2**-0.5) + 0.5 * 2.5 + 0.25 * 2.5)


def test_vec_normalize_scales_only_the_extrinsic_reward():
    normalizer = VecNormalize(make_vec_env(CueEnv), norm_obs=False)
    normalizer.ret_rms.var = np.array(4.0)
    buffer = make_count_buffer()
    add_trajectory(buffer, 0, 1, reward=10)
    assert get_first_reward(buffer, normalizer) == pytest.approx(5 + 2**-0.5)


@pytest.mark.parametrize("agent", [SAC, TD3])
def test_bonus_receives_unscaled_actions(agent):
    env = add_bonus(gym.make("Pendulum-v1"), SpyBonus)  # torques up to 2
    model = agent(
        "MlpPolicy", env, buffer_size=50, learning_starts=20, batch_size=8, seed=0, **make_buffer_kwargs(SpyBonus)
    )
    in_replay = model.learn(24).replay_buffer.bonus.method
    for actual, expected in zip(in_replay.updates, env.bonus.method.updates, strict=True):
        np.testing.assert_allclose(actual.actions, expected.actions, atol=1e-6)
        np.testing.assert_array_equal(actual.next_obs, expected.next_obs)
    assert len(in_replay.scored) == 8


def test_intrinsic_reward_matches_the_env_adapter_on_stacked_images():
    envs = add_bonus(VecFrameStack(make_vec_env(lambda: RandomFrameEnv((42, 42, 1)), 2, seed=0), 4), "rnd", **UNSCALED)
    model = DQN("CnnPolicy", envs, buffer_size=100, **make_buffer_kwargs("rnd", **UNSCALED))
    intrinsic_rewards = []
    model.learn(24, lambda local, _: intrinsic_rewards.append([i["intrinsic_reward"] for i in local["infos"]]) or True)
    assert model.replay_buffer.last_paid == pytest.approx(intrinsic_rewards[-1], rel=1e-4)


@pytest.mark.parametrize("agent", [DQN, QRDQN, DLTV, BootstrappedDQN])
def test_bonus_changes_training_only_with_nonzero_coef(agent):
    def train_weights(**options):
        model = agent("MlpPolicy", CueEnv(), buffer_size=200, seed=0, device="cpu", **options)
        return model.learn(120).policy.parameters_to_vector()

    assert (train_weights(**make_buffer_kwargs("rnd", coef=0)) == train_weights()).all()
    assert (train_weights(**make_buffer_kwargs("rnd", coef=1)) != train_weights()).any()


def test_dict_observations_round_trip_through_sb3_replay_file(tmp_path):
    model = QRDQN("MultiInputPolicy", CueEnv("dict"), buffer_size=50, n_steps=2, **make_buffer_kwargs("counts")).learn(
        104
    )
    model.save_replay_buffer(tmp_path / "replay")
    before = get_first_reward(model.replay_buffer)
    model.load_replay_buffer(tmp_path / "replay")
    assert get_first_reward(model.replay_buffer) == before != round(before)


def test_state_dict_includes_the_bonus_state(tmp_path):
    buffer, restored = make_count_buffer(), make_count_buffer()
    add_trajectory(buffer, 0, 1, 1, 1)
    save_state(tmp_path / "replay", buffer.state_dict(), kind="replay", version=1)
    restored.load_state_dict(load_state(tmp_path / "replay", kind="replay", version=1))
    assert get_first_reward(restored) == 0.5


def test_episodic_bonus_and_her_options_raise():
    with pytest.raises(ValueError, match="add_bonus"):
        make_count_buffer({"episodic": True})
    with pytest.raises(ValueError, match="Use HerReplayBuffer"):
        make_count_buffer(n_sampled_goal=4)
