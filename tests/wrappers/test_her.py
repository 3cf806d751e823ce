"""A bonus on a goal env, with SB3's HerReplayBuffer."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3 import DQN, HerReplayBuffer
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.envs import BitFlippingEnv
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

from explore_wrappers import Bonus, IntrinsicReward, Transitions, add_bonus
from explore_wrappers.utils.serialization import save_state

GOAL_SPACE = spaces.Dict({key: spaces.Discrete(4) for key in ("observation", "achieved_goal", "desired_goal")})


class ActionBonus(Bonus):
    """Identifies each sample's own transition: 10 for action 0, 20 for action 1, and so on."""

    default_coef = 10.0
    learned = ()

    def score(self, batch):
        return batch.actions + 1.0

    def update(self, batch):
        pass


def make_env():
    return BitFlippingEnv(3, max_steps=3)


def make_bonus_env():
    return add_bonus(make_env(), ActionBonus)


STACKS = {
    "env": (1, make_bonus_env),
    "vec_env": (1, lambda: add_bonus(DummyVecEnv([make_env] * 2), ActionBonus)),
    "subprocess": (1, lambda: SubprocVecEnv([make_bonus_env], start_method="fork")),
    "stacked": (2, lambda: add_bonus(DummyVecEnv([make_bonus_env]), ActionBonus)),
}


@pytest.mark.parametrize("stack", STACKS)
@pytest.mark.parametrize("copy_info_dict", [False, True])
def test_relabelled_samples_keep_the_bonus(stack, copy_info_dict, tmp_path):
    bonus_count, make_stack = STACKS[stack]
    replay = {"replay_buffer_class": HerReplayBuffer, "replay_buffer_kwargs": {"copy_info_dict": copy_info_dict}}
    model = DQN("MultiInputPolicy", make_stack(), buffer_size=50, learning_starts=99, seed=0, **replay).learn(30)
    model.save_replay_buffer(tmp_path / "replay")
    model.load_replay_buffer(tmp_path / "replay", truncate_last_traj=False)
    samples = model.replay_buffer.sample(100)
    goals = samples.next_observations
    extrinsic = -(goals["achieved_goal"] != goals["desired_goal"]).any(dim=1, keepdim=True).float()
    assert (
        samples.rewards.equal(extrinsic + bonus_count * 10 * (samples.actions + 1)) and extrinsic.unique().numel() == 2
    )
    model.get_env().close()


def test_compute_reward_matches_step_and_exists_only_on_goal_envs():
    check_env(add_bonus(make_env(), ActionBonus, extrinsic_coef=0.5), warn=False)
    assert not add_bonus(gym.make("CartPole-v1"), "hash").has_wrapper_attr("compute_reward")


def make_goal_batch(desired_goal):
    obs = {"observation": np.array([1]), "achieved_goal": np.array([1]), "desired_goal": np.array([desired_goal])}
    return Transitions(obs, np.array([0]), obs, np.array([True]), np.array([0]))


def make_counts(**options):
    return IntrinsicReward(
        "counts", GOAL_SPACE, spaces.Discrete(2), coef=1, normalize="none", form="inverse", **options
    )


@pytest.mark.parametrize(("options", "expected"), [({}, [1, 1 / 2]), ({"keys": list(GOAL_SPACE)}, [1, 1])])
def test_a_new_desired_goal_is_not_novel_unless_it_is_among_the_keys(options, expected):
    bonus = make_counts(**options)
    assert [bonus.compute_reward(make_goal_batch(goal)).item() for goal in (0, 1)] == expected


def test_version_1_file_with_goal_key_keeps_counting_the_goal(tmp_path):
    (saved := make_counts(keys=list(GOAL_SPACE))).compute_reward(make_goal_batch(0))
    state = {key: value for key, value in saved.state_dict().items() if key != "options"}
    save_state(tmp_path / "bonus", state, kind="bonus", version=1)
    (bonus := make_counts()).load(tmp_path / "bonus")
    assert [bonus.compute_reward(make_goal_batch(goal)).item() for goal in (0, 1)] == [1 / 2, 1]
    bonus.save(tmp_path / "bonus")
    (reloaded := make_counts()).load(tmp_path / "bonus")
    assert reloaded.compute_reward(make_goal_batch(0)) == 1 / 3
