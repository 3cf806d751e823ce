"""The behaviour that QRDQN, DLTV and BootstrappedDQN share."""

import numpy as np
import pytest
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import CheckpointCallback, EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.envs import BitFlippingEnv
from stable_baselines3.common.vec_env import VecNormalize

from explore_wrappers.sb3 import DLTV, QRDQN, BootstrappedDQN, QRDQNPolicy
from tests.doubles import CueEnv, GaussianArmsEnv
from tests.helpers import needs_gpu

pytestmark = pytest.mark.filterwarnings("error:.*n_steps")
parametrize_agents = pytest.mark.parametrize("agent", [QRDQN, DLTV, BootstrappedDQN])
POLICIES = {"vector": "MlpPolicy", "index": "MlpPolicy", "image": "CnnPolicy", "dict": "MultiInputPolicy"}
DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]


def make_small_model(agent, env, policy="MlpPolicy", **options):
    defaults = {"learning_rate": 2e-3, "batch_size": 16, "buffer_size": 500, "train_freq": 1, "seed": 0}
    network = {"n_quantiles": 4, "net_arch": [16]} | ({"n_heads": 3} if agent is BootstrappedDQN else {})
    return agent(policy, env, **defaults | {"policy_kwargs": network} | options)


@pytest.mark.long_unless({"kind": "vector"}, {"agent": BootstrappedDQN})
@parametrize_agents
@pytest.mark.parametrize("kind", POLICIES)
@pytest.mark.parametrize("device", DEVICES)
def test_learns_saves_and_loads(agent, kind, device, tmp_path):
    envs = make_vec_env(lambda: CueEnv(kind), 4)
    model = make_small_model(agent, envs, POLICIES[kind], gamma=0.1, n_steps=2, double_q=True, device=device)
    model.learn(400 if kind in ("image", "dict") else 1200).save(tmp_path / "agent")
    model.policy.save(tmp_path / "policy")
    loaded = agent.load(tmp_path / "agent", make_vec_env(lambda: CueEnv(kind), 2), device="cpu")
    for actor in (model, loaded, type(model.policy).load(tmp_path / "policy")):
        assert [actor.predict(CueEnv(kind).encode_cue(cue), deterministic=True)[0] for cue in (0, 1)] == [0, 1]
    assert (loaded.replay_buffer.n_steps, loaded.double_q) == (2, True)
    assert loaded.learn(104)._n_updates > model._n_updates


@parametrize_agents
def test_same_seed_gives_same_weights(agent):
    first, second, other = (
        make_small_model(agent, "CartPole-v1", seed=seed, device="cpu").learn(130) for seed in (1, 1, 2)
    )
    assert (first.policy.parameters_to_vector() == second.policy.parameters_to_vector()).all()
    assert (first.policy.parameters_to_vector() != other.policy.parameters_to_vector()).any()


@parametrize_agents
def test_supports_sb3_callbacks_logger_keys_and_replay_files(agent, tmp_path):
    train_envs, eval_envs = (VecNormalize(make_vec_env(CueEnv, 2)) for _ in range(2))
    evaluation = EvalCallback(eval_envs, eval_freq=30, best_model_save_path=str(tmp_path), verbose=0)
    checkpoint = CheckpointCallback(60, str(tmp_path), "run", save_replay_buffer=True)
    model = make_small_model(agent, train_envs, max_grad_norm=1.0).learn(
        126, [evaluation, checkpoint], log_interval=None
    )
    assert {"train/loss", "train/n_updates", "train/learning_rate"} <= model.logger.name_to_value.keys()
    assert (tmp_path / "best_model.zip").exists()
    loaded = agent.load(tmp_path / "run_120_steps", train_envs)
    loaded.load_replay_buffer(tmp_path / "run_replay_buffer_120_steps.pkl")
    assert loaded.learn(10, reset_num_timesteps=False).replay_buffer.size() == 59 + 5


@parametrize_agents
def test_learns_with_nonzero_discrete_start(agent):
    model = make_small_model(agent, GaussianArmsEnv([0, 3], [0, 0], start=-5), learning_rate=0.02).learn(250)
    assert model.predict(np.ones(1), deterministic=True)[0] == -4


@parametrize_agents
def test_supports_policy_subclass_and_her_buffer(agent):
    class CustomPolicy(agent.policy_aliases["MultiInputPolicy"]):
        pass

    options = {"mask_probability": 1} if agent is BootstrappedDQN else {}
    env = BitFlippingEnv(3, max_steps=3)
    model = make_small_model(agent, env, CustomPolicy, replay_buffer_class=HerReplayBuffer, **options).learn(110)
    assert type(model.policy) is CustomPolicy
    assert model._n_updates == 10


@pytest.mark.parametrize(
    ("agent", "options", "message"),
    [
        (QRDQN, {"kappa": -1}, "kappa"),
        (QRDQN, {"warmup_action_repeat": 0}, "warmup_action_repeat"),
        (QRDQN, {"n_steps": 0}, "n_steps"),
        (QRDQN, {"n_steps": 3, "replay_buffer_class": ReplayBuffer}, "does not compute n-step"),
        (QRDQN, {"policy_kwargs": {"n_quantiles": 0}}, "n_quantiles"),
        (DLTV, {"c": float("nan")}, "c must be"),
        (DLTV, {"variance": "uper"}, "Did you mean 'upper'"),
        (DLTV, {"risk_level": 0}, "risk_level"),
        (DLTV, {"risk_measure": "var"}, "risk_measure"),
        (DLTV, {"n_quantiles": 2}, "3 or more"),
        (DLTV, {"n_quantiles": 5, "policy_kwargs": {"n_quantiles": 7}}, "Keep one"),
        (DLTV, {"policy": QRDQNPolicy}, "Subclass explore_wrappers.sb3.DLTVPolicy"),
        (BootstrappedDQN, {"n_heads": 0}, "n_heads"),
        (BootstrappedDQN, {"mask_probability": 0}, "mask_probability"),
        (BootstrappedDQN, {"c": 1}, "n_quantiles"),
        (BootstrappedDQN, {"replay_buffer_class": ReplayBuffer}, "mask_probability=1"),
    ],
)
def test_invalid_settings_raise(agent, options, message):
    with pytest.raises(ValueError, match=message):
        agent(**{"policy": "MlpPolicy", "env": GaussianArmsEnv()} | options)


def test_warmup_holds_each_random_action():
    envs = make_vec_env(lambda: GaussianArmsEnv([0] * 9, [0] * 9, start=-4), 2)
    model = QRDQN("MlpPolicy", envs, warmup_action_repeat=3, learning_starts=120, buffer_size=120, seed=0).learn(120)
    blocks = model.replay_buffer.actions.reshape(20, 3, 2)
    assert (blocks == blocks[:, :1]).all()
    assert (blocks[1:] != blocks[:-1]).mean() > 0.7  # 8/9 for independent samples
    assert (blocks[..., 0] != blocks[..., 1]).mean() > 0.7


def test_predict_raises_for_reset_tuple():
    with pytest.raises(ValueError, match="obs alone"):
        QRDQN("MlpPolicy", GaussianArmsEnv()).predict(GaussianArmsEnv().reset())
