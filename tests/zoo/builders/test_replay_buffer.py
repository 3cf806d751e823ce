import gymnasium as gym
import pytest
from stable_baselines3 import DQN, SAC, TD3, HerReplayBuffer
from stable_baselines3.common.buffers import ReplayBuffer

from explore_wrappers.sb3 import QRDQN, BonusReplayBuffer, CompactReplayBuffer
from explore_wrappers.wrappers.stack import find_bonuses
from zoo.builders.envs import make_training_envs
from zoo.builders.model import make_training_model
from zoo.builders.replay_buffer import build_replay_kwargs
from zoo.config.hyperparameters import resolve_config


@pytest.mark.parametrize(
    ("bonus", "options", "buffer_class"),
    [
        ("none", {}, CompactReplayBuffer),
        ("rnd", {"coef": 2}, BonusReplayBuffer),
        ("hash", {"episodic": True}, CompactReplayBuffer),
        ("sum", {"coef": 2, "parts": ["hash", "rnd"]}, BonusReplayBuffer),
        ("product", {"parts": {"hash": {"episodic": True}, "rnd": {}}}, CompactReplayBuffer),
    ],
)
def test_buffer_owns_only_a_rescorable_bonus(bonus, options, buffer_class):
    config, _ = resolve_config("dqn", "CartPole-v1", bonus, bonus_kwargs=options)
    model = make_training_model(config, make_training_envs(config), "cpu")
    assert type(model.replay_buffer) is buffer_class
    assert len(find_bonuses(model.env)) == (bonus != "none" and buffer_class is CompactReplayBuffer)
    assert buffer_class is CompactReplayBuffer or model.replay_buffer.bonus.coef == 2


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    ("algo", "env"), [(DQN, "CartPole-v1"), (QRDQN, "CartPole-v1"), (SAC, "Pendulum-v1"), (TD3, "Pendulum-v1")]
)
@pytest.mark.parametrize("discount", [{}, {"gamma": 0.5}])
def test_n_steps_is_passed_to_the_buffer(algo, env, discount):
    agent_kwargs = {"buffer_size": 10, "n_steps": 3} | discount
    model = algo("MlpPolicy", gym.make(env), **build_replay_kwargs(algo, agent_kwargs, "rnd", {}, None)[0])
    assert (model.replay_buffer.n_steps, model.replay_buffer.gamma) == (3, model.gamma)
    assert agent_kwargs == {"buffer_size": 10, "n_steps": 3} | discount


def test_frame_stack_is_passed_to_the_buffer():
    assert build_replay_kwargs(DQN, {}, None, {}, 3)[0]["replay_buffer_kwargs"] == {"frame_stack": 3}


def test_custom_buffer_class_is_kept_and_does_not_own_the_bonus():
    stock, her = {"replay_buffer_class": ReplayBuffer}, {"replay_buffer_class": HerReplayBuffer}
    assert build_replay_kwargs(SAC, stock, "rnd", {}, None) == (stock, False)
    assert build_replay_kwargs(SAC, her, None, {}, None) == (her, False)
    assert build_replay_kwargs(SAC, her, "rnd", {}, None) == (her, False)
