"""Parity of DQN, SAC, PPO and the gradient step with SB3 and torch."""

import copy

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import configure
from torch import nn

from explore_wrappers.nn.optimization import apply_gradient_step
from explore_wrappers.sb3 import DQN, PPO, SAC, BonusReplayBuffer
from explore_wrappers.sb3.policies.recurrent import FusedLstmPolicy


def make_filled_model(algo, env, **options):
    """Return a model whose replay data does not depend on the algorithm."""
    model = algo("MlpPolicy", env, seed=0, batch_size=16, buffer_size=100, **options)
    model.set_logger(configure(None, []))
    for step in range(60):
        model.observation_space.seed(step)
        obs, next_obs = (np.tanh(model.observation_space.sample())[None] for _ in range(2))
        action = np.array([model.action_space.sample()])
        model.replay_buffer.add(obs, next_obs, action, np.array([step % 5 - 2.0]), np.array([step % 7 == 0]), [{}])
    return model


@pytest.mark.parametrize(
    ("name", "env", "options"),
    [
        ("DQN", "CartPole-v1", {}),
        ("DQN", "CartPole-v1", {"n_steps": 3, "max_grad_norm": 0.05, "learning_rate": 1e-3}),
        ("SAC", "Pendulum-v1", {}),
        ("SAC", "Pendulum-v1", {"ent_coef": 0.1, "use_sde": True, "n_steps": 2, "target_update_interval": 2}),
        ("SAC", "Pendulum-v1", {"policy_kwargs": {"n_critics": 3, "share_features_extractor": True}, "tau": 0.3}),
    ],
)
def test_updates_match_sb3(name, env, options):
    models = []
    for algo in (getattr(stable_baselines3, name), {"DQN": DQN, "SAC": SAC}[name]):
        models.append(make_filled_model(algo, env, **copy.deepcopy(options)))
        before = copy.deepcopy(models[-1].policy.state_dict())
        models[-1].train(gradient_steps=1, batch_size=16)
        logs = dict(models[-1].logger.name_to_value)
        assert len(models) == 1 or logs == pytest.approx(models[0].first_logs, rel=1e-4, abs=1e-6)
        models[-1].first_logs = logs
        models[-1].train(gradient_steps=5, batch_size=16)
    expected, actual = (model.policy.state_dict() for model in models)
    torch.testing.assert_close(actual, expected, atol=2e-5, rtol=0)
    assert max((actual[key] - before[key]).abs().max() for key in actual) > 4e-4


@pytest.mark.parametrize(("algo", "env"), [(DQN, "CartPole-v1"), (SAC, "Pendulum-v1")])
def test_zip_round_trips_through_sb3(algo, env, tmp_path):
    model = algo("MlpPolicy", env, learning_starts=10, batch_size=8, seed=0).learn(20)
    obs = np.stack([np.tanh(model.observation_space.sample()) for _ in range(20)])
    model.save(tmp_path / "original")
    getattr(stable_baselines3, algo.__name__).load(tmp_path / "original").save(tmp_path / "resaved")
    reloaded = algo.load(tmp_path / "resaved", make_vec_env(env))
    np.testing.assert_array_equal(*(agent.predict(obs, deterministic=True)[0] for agent in (model, reloaded)))
    before = copy.deepcopy(reloaded.policy.state_dict())
    after = reloaded.learn(20).policy.state_dict()
    assert all((after[key] != before[key]).any() for key in after if "target" not in key or algo is SAC)


def test_dqn_samples_epsilon_per_env():
    model = DQN("MlpPolicy", "CartPole-v1", seed=0)
    model.exploration_rate = 0.5
    obs = np.zeros((2000, 4), np.float32)
    explored = model.predict(obs)[0] != model.predict(obs, deterministic=True)[0]
    assert explored.mean() == pytest.approx(0.25, abs=0.04)


@pytest.mark.parametrize(
    "options", [{"fused": True}, {"fused": True, "weight_decay": 0.1, "betas": (0.5, 0.9)}, {"amsgrad": True}, {}]
)
def test_gradient_step_matches_torch(options):
    torch.manual_seed(0)
    actual = nn.ModuleList([nn.Linear(3, 2), nn.Linear(3, 2)])
    expected = copy.deepcopy(actual)
    actual_adam, expected_adam = (
        torch.optim.Adam(network.parameters(), 0.1, **options) for network in (actual, expected)
    )
    for step, inputs in enumerate(torch.randn(6, 4, 3)):
        layer_index = step % 3 == 2  # the second layer gets a gradient only every third step
        apply_gradient_step(actual_adam, actual[layer_index](inputs).square().sum(), max_norm=0.5)
        expected_adam.zero_grad()
        expected[layer_index](inputs).square().sum().backward()
        nn.utils.clip_grad_norm_(expected.parameters(), 0.5)
        expected_adam.step()
    torch.testing.assert_close(actual.state_dict(), expected.state_dict())
    torch.testing.assert_close(actual_adam.state_dict()["state"], expected_adam.state_dict()["state"])


def test_gradient_step_calls_optimizer_hooks():
    layer, calls = nn.Linear(1, 1), []
    optimizer = torch.optim.Adam(layer.parameters(), fused=True)
    optimizer.register_step_post_hook(lambda *_: calls.append(1))
    for _ in range(3):
        apply_gradient_step(optimizer, layer(torch.ones(1)))
    assert len(calls) == 3


def test_policy_with_dropout_switches_modes():
    policy = PPO("MlpPolicy", "CartPole-v1", policy_kwargs={"activation_fn": nn.Dropout}).policy
    for mode in (False, True):
        policy.set_training_mode(mode)
        assert policy.mlp_extractor.policy_net[1].training is mode


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("algo", [DQN, PPO, SAC])
def test_huge_reward_raises_divergence_error(algo):
    env = gym.wrappers.TransformReward(gym.make("Pendulum-v1" if algo is SAC else "CartPole-v1"), lambda _: 1e30)
    with pytest.raises(ValueError, match="Look for NaN or huge observations and rewards"):
        algo("MlpPolicy", env, batch_size=8, **{"n_steps": 16} if algo is PPO else {"learning_starts": 4}).learn(16)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(("algo", "env"), [(DQN, "CartPole-v1"), (SAC, "Pendulum-v1")])
def test_n_steps_is_passed_to_the_bonus_buffer(algo, env):
    buffer = algo("MlpPolicy", env, n_steps=3, gamma=0.5, replay_buffer_class=BonusReplayBuffer).replay_buffer
    assert (buffer.n_steps, buffer.gamma) == (3, 0.5)


def test_fused_lstm_training_matches_sb3_contrib():
    weights = []
    for policy in ("MlpLstmPolicy", FusedLstmPolicy):
        options = {"n_steps": 32, "batch_size": 32, "n_epochs": 2, "policy_kwargs": {"lstm_hidden_size": 8}}
        model = RecurrentPPO(policy, make_vec_env("CartPole-v1", 2), seed=0, **options)
        weights.append(model.learn(128).policy.state_dict())
    torch.testing.assert_close(*weights, atol=2e-5, rtol=0)


def test_sac_training_matches_sb3_for_the_same_seed():
    options = {"learning_starts": 20, "batch_size": 16, "policy_kwargs": {"net_arch": [16]}, "seed": 0}
    expected, actual = (
        algo("MlpPolicy", "Pendulum-v1", learning_rate=1e-3, **copy.deepcopy(options)).learn(220).policy.state_dict()
        for algo in (stable_baselines3.SAC, SAC)
    )
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)


class OffsetActionEnv(gym.Env):
    """Rewards the lowest action."""

    observation_space = gym.spaces.Discrete(1)

    def __init__(self, action_space):
        self.action_space, self.actions = action_space, []

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        self.actions += np.ravel(action).tolist()
        return 0, -float(np.sum(action)), True, False, {}


@pytest.mark.parametrize("space", [gym.spaces.Discrete(3, start=-1), gym.spaces.MultiDiscrete([3, 3], start=[-1, -1])])
def test_ppo_applies_discrete_start(space, tmp_path):
    env = OffsetActionEnv(space)
    PPO("MlpPolicy", env, 0.01, n_steps=64, seed=0).learn(128).save(tmp_path / "model")
    assert set(env.actions) == {-1, 0, 1}
    assert (PPO.load(tmp_path / "model").predict(0, deterministic=True)[0] == -1).all()


def test_zip_trained_without_offset_keeps_raw_indices(tmp_path):
    env = OffsetActionEnv(gym.spaces.Discrete(3, start=-1))
    (stock := stable_baselines3.PPO("MlpPolicy", env, n_steps=64, n_epochs=1).learn(64)).save(tmp_path / "model")
    assert PPO.load(tmp_path / "model").predict(0, deterministic=True) == stock.predict(0, deterministic=True)
