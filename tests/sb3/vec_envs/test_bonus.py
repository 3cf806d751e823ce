from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnvWrapper, VecFrameStack, VecNormalize

from explore_wrappers import add_bonus
from explore_wrappers.sb3 import VPC
from explore_wrappers.sb3.vec_envs.bonus import VecBonus
from tests.doubles import VECTOR_SPACE, RandomEnv, RecordingBonus, ScriptedEnv
from tests.helpers import collect_intrinsic_rewards

ORDERS = {
    "inside": lambda envs, **options: VecNormalize(add_bonus(envs, "hash", **options)),
    "outside": lambda envs, **options: add_bonus(VecNormalize(envs), "hash", **options),
}


@pytest.mark.parametrize("order", ORDERS)
def test_the_bonus_reaches_replay_on_either_side_of_vecnormalize(order):
    envs = ORDERS[order](DummyVecEnv([RandomEnv]), coef=10, normalize="none", episodic=True)
    model = DQN("MlpPolicy", envs, buffer_size=100).learn(4)
    assert model.replay_buffer.rewards[:4].ravel().tolist() == [10.5] * 4 and envs.bonus.transitions == 4


def test_vec_bonus_outside_vecnormalize_raises():
    with pytest.raises(ValueError, match=r"VecNormalize\(add_bonus"):
        VecBonus(VecNormalize(DummyVecEnv([RandomEnv])), "hash")


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("make_envs", [lambda: DummyVecEnv([RandomEnv]), lambda: make_vec_env(RandomEnv)])
@pytest.mark.parametrize("eval_has_bonus", [False, True])
def test_vecnormalize_and_evalcallback_score_no_bonus(order, make_envs, eval_has_bonus, tmp_path):
    envs = ORDERS[order](make_envs(), coef=100, normalize="none")
    eval_envs = (
        ORDERS[order](make_envs(), coef=100, normalize="none")
        if eval_has_bonus
        else VecNormalize(make_vec_env(RandomEnv))
    )
    callback = EvalCallback(eval_envs, eval_freq=10, n_eval_episodes=2, verbose=0)
    model = PPO("MlpPolicy", envs, n_steps=16, batch_size=16, n_epochs=1).learn(16, callback)
    assert callback.last_mean_reward == 2.5 and [episode["r"] for episode in model.ep_info_buffer] == [2.5] * 3
    assert eval_envs.obs_rms.count > 10
    envs.save(tmp_path / "statistics")
    assert evaluate_policy(model, add_bonus(make_envs(), "hash", coef=100, normalize="none"), 2) == (2.5, 0)


def test_frame_stack_zeroing_its_array_corrupts_no_transition():
    class ZeroBonus(RecordingBonus):
        def score(self, batch):
            return np.zeros(len(batch))

    def make_envs():
        return gym.wrappers.TransformObservation(
            ScriptedEnv(2), lambda obs: np.array([obs + 1]), gym.spaces.Box(0, 999)
        )

    envs = add_bonus(VecFrameStack(DummyVecEnv([make_envs]), 2), ZeroBonus)
    collect_intrinsic_rewards("vec_env", envs, 3)
    pairs = [(state, next_state) for _, state, _, next_state, _ in envs.bonus.method.seen]
    assert pairs == [([0, 1], [1, 2]), ([1, 2], [2, 3]), ([0, 101], [101, 102])]


def test_sb3_editing_rewards_in_place_changes_no_info():
    envs = add_bonus(DummyVecEnv([ScriptedEnv]), RecordingBonus)
    envs.reset()
    _, rewards, _, infos = envs.step(np.array([0]))
    rewards += 100
    assert (rewards.dtype, infos[0]["extrinsic_reward"], infos[0]["intrinsic_reward"]) == (np.float32, 1, 1)


def test_subprocess_envs_share_the_bonus_and_calls_pass_through():
    inner = SubprocVecEnv([partial(gym.make, "CartPole-v1")] * 2, start_method="fork")
    envs = add_bonus(inner, "counts", coef=1, normalize="none", form="inverse", key=lambda obs: 0)
    assert collect_intrinsic_rewards("vec_env", envs, 2).tolist() == [[1, 1 / 3]] * 2
    envs.seed(3)
    np.testing.assert_array_equal(envs.reset()[0], gym.make("CartPole-v1").reset(seed=3)[0])
    assert envs.unwrapped is inner and envs.get_attr("gravity") == [9.8, 9.8]
    envs.close()
    assert inner.closed


def test_loading_a_model_keeps_the_bonus_state(tmp_path):
    envs = add_bonus(DummyVecEnv([partial(RandomEnv, VECTOR_SPACE)]), "hash")
    PPO("MlpPolicy", envs, n_steps=8, batch_size=8, n_epochs=1, seed=0).learn(8).save(tmp_path / "model")
    PPO.load(tmp_path / "model", envs).learn(8)
    assert envs.bonus.method.table.cells.sum() == 4 * 16


class SampledImageEnv(gym.Env):
    def __init__(self):
        self.observation_space = gym.spaces.Dict(image=gym.spaces.Box(0, 255, (1, 16, 16), np.uint8))
        self.action_space, self.rng = gym.spaces.Discrete(2), np.random.default_rng(0)

    def reset(self, *, seed=None, options=None):
        return self.step(0)[0], {}

    def step(self, action):
        return {"image": self.rng.integers(256, size=(1, 16, 16), dtype=np.uint8)}, 0.0, False, False, {}


@pytest.mark.parametrize("name", ["rnd", "counts"])
def test_dict_image_is_read_as_bytes_on_either_side_of_vecnormalize(name):
    add = partial(add_bonus, name=name, coef=1, normalize="none")
    bonuses = []
    for wrap in (add, lambda envs: add(VecNormalize(envs)), lambda envs: VecNormalize(add(envs))):
        envs = wrap(DummyVecEnv([SampledImageEnv]))
        envs.seed(1)
        envs.reset()
        bonuses.append(envs.step(np.zeros(1, int))[3][0]["intrinsic_reward"])
    assert len(set(bonuses)) == 1


def test_a_second_bonus_over_a_frame_stack_reads_one_frame():
    stacked = VecFrameStack(DummyVecEnv([partial(RandomEnv, gym.spaces.Box(0, 255, (1, 16, 16), np.uint8))]), 4)
    assert add_bonus(add_bonus(stacked, "hash"), "rnd").bonus.method.inputs.shapes == [(16, 16, 1)]


class MinimalVecEnv(VecEnvWrapper):
    """As SuperSuit's: its `dones` are integers, and it has neither `has_attr` nor `metadata`."""

    def __init__(self, venv):
        super().__init__(venv)
        del self.metadata

    def has_attr(self, attr_name):
        raise AttributeError("has_attr")

    def getattr_recursive(self, name):
        raise AttributeError(name)

    def reset(self):
        return self.venv.reset()

    def step_wait(self):
        obs, rewards, dones, infos = self.venv.step_wait()
        return obs, rewards, dones.astype(np.uint8), infos


def test_a_vec_env_without_has_attr_trains():
    envs = add_bonus(MinimalVecEnv(DummyVecEnv([RandomEnv] * 2)), "ngu")
    model = VPC("MlpPolicy", envs, n_steps=8, batch_size=16, n_epochs=1).learn(16)
    assert [episode["r"] for episode in model.ep_info_buffer] == [2.5] * 2 and envs.bonus.transitions == 16


def test_vpc_disables_icm_inside_a_sum():
    envs = add_bonus(DummyVecEnv([RandomEnv]), "sum", parts={"hash": {}, "sum": {"parts": ["icm", "icm"]}})
    VPC("MlpPolicy", envs, n_steps=8, batch_size=8, n_epochs=1).learn(8)
    counts, inner_sum = envs.bonus.method.parts
    assert counts.transitions == 8 and [part.transitions for part in inner_sum.method.parts] == [0, 0]
    envs.step(np.zeros(1, int))
    assert [part.transitions for part in inner_sum.method.parts] == [1, 1]
