"""Compiled and eager training agree to rounding, for every algorithm and every neural bonus."""

import copy
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import stable_baselines3
import torch
from gymnasium import spaces
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import configure
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.utils import LinearSchedule
from torch import nn

from explore_wrappers import add_bonus, sb3
from explore_wrappers.bonuses import find_bonus
from explore_wrappers.intrinsic import get_bonus_options
from tests.doubles import VECTOR_SPACE, RandomEnv
from tests.helpers import BONUS_NAMES, COMBINATIONS, collect_intrinsic_rewards, get_fast_options

pytestmark = pytest.mark.filterwarnings("error:.*runs eagerly", "ignore:You are trying to run")


class CustomExtractor(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, 8)
        self.layers = nn.Sequential(
            nn.Linear(*space.shape, 8, bias=False), nn.BatchNorm1d(8), nn.GELU(), nn.Dropout(0.2)
        )

    def forward(self, obs):
        return self.layers(obs)


IMAGE_SPACE = spaces.Box(0, 255, (1, 36, 36), np.uint8)
DICT_SPACE = spaces.Dict(state=VECTOR_SPACE, mode=spaces.Discrete(3))
BOX_ACTIONS = spaces.Box(-1, 1, (2,))
LEARNING_RATE = LinearSchedule(2e-3, 2e-4, 1)
ON_POLICY = {"n_steps": 8, "batch_size": 8, "n_epochs": 2, "clip_range": LinearSchedule(0.2, 0.01, 1)}
OFF_POLICY = {"learning_starts": 16, "batch_size": 8, "train_freq": 2, "gradient_steps": 2, "buffer_size": 200}
VALUE = OFF_POLICY | {"target_update_interval": 16, "exploration_fraction": 0.3}
CASES = {  # the algorithm, its options, and the env's spaces
    "ppo": ("PPO", ON_POLICY | {"ent_coef": 0.01, "clip_range_vf": 0.1}, ()),
    "ppo with target_kl": ("PPO", ON_POLICY | {"target_kl": 1e-3}, (DICT_SPACE, BOX_ACTIONS)),
    "ppo on images": ("PPO", ON_POLICY | {"learning_rate": 1e-5}, (IMAGE_SPACE, spaces.MultiDiscrete([2, 3]))),
    "intrinsic_ppo": ("IntrinsicPPO", ON_POLICY, ()),
    "intrinsic_ppo with imitation": (
        "IntrinsicPPO",
        ON_POLICY
        | {"normalize_rewards": True, "imitation_coef": 0.1, "policy_kwargs": {"normalize_observations": True}},
        (),
    ),
    "vpc": ("VPC", ON_POLICY, ()),
    "dqn": ("DQN", VALUE | {"policy_kwargs": {"features_extractor_class": CustomExtractor}}, ()),
    "qrdqn": ("QRDQN", VALUE | {"double_q": True, "n_steps": 3, "policy_kwargs": {"n_quantiles": 5}}, ()),
    "dltv": ("DLTV", VALUE | {"n_quantiles": 5, "prior_scale": 1.0, "risk_level": 0.5}, ()),
    "bootstrapped_dqn": ("BootstrappedDQN", VALUE | {"n_heads": 3, "policy_kwargs": {"torso_arch": [64]}}, ()),
    "sac": ("SAC", OFF_POLICY | {"policy_kwargs": {"net_arch": [16]}}, (VECTOR_SPACE, BOX_ACTIONS)),
}
NEURAL_BONUSES = [
    name for name in BONUS_NAMES if name not in COMBINATIONS and "compile" in get_bonus_options(find_bonus(name))
]


def train_agent(case, device, library=sb3, **overrides):
    algorithm, options, env_spaces = CASES[case]
    envs = make_vec_env(lambda: RandomEnv(*env_spaces), 2, seed=0)
    space = envs.observation_space
    policy = {IMAGE_SPACE.shape: "CnnPolicy", None: "MultiInputPolicy"}.get(space.shape, "MlpPolicy")
    options = {"learning_rate": LEARNING_RATE} | copy.deepcopy(options) | overrides
    envs = add_bonus(envs, "hash", coef=1) if algorithm in ("PPO", "IntrinsicPPO") else envs
    model = getattr(library, algorithm)(policy, envs, seed=0, device=device, **options)
    model.set_logger(configure(None, []))
    initial_weights = copy.deepcopy(model.policy.state_dict())
    return model.learn(96, log_interval=None), initial_weights


def assert_compiled(owner, device):
    paths = owner.get_execution_paths()
    assert paths and set(paths.values()) == {"CUDA graph" if device == "cuda" else "compiled"}, paths


def assert_same_training(actual, expected, initial_weights):
    """The weights differ by at most 1% of how far training has moved them."""
    weights, expected_weights = actual.state_dict(), expected.state_dict()
    for name, weight in weights.items():
        change = (expected_weights[name] - initial_weights[name]).double().norm()
        assert (weight - expected_weights[name]).double().norm() <= 0.01 * change + 1e-6, name


@pytest.mark.parametrize("case", CASES)
def test_algorithm_matches_eager(case, device):
    (compiled, initial_weights), (eager, _) = (train_agent(case, device, compile=value) for value in (True, False))
    assert_compiled(compiled, device)
    assert_same_training(compiled.policy, eager.policy, initial_weights)
    assert compiled.logger.name_to_value == pytest.approx(eager.logger.name_to_value, rel=1e-3, abs=1e-5, nan_ok=True)
    gradients = ([weight.grad for weight in model.policy.parameters()] for model in (compiled, eager))
    torch.testing.assert_close(*gradients, rtol=1e-2, atol=1e-3)


@pytest.mark.parametrize("case", ["ppo", "ppo with target_kl", "sac"])
def test_compiled_algorithm_matches_sb3(case, device):
    compiled, initial_weights = train_agent(case, device, compile=True)
    assert_compiled(compiled, device)
    assert_same_training(compiled.policy, train_agent(case, device, stable_baselines3)[0].policy, initial_weights)


@pytest.mark.parametrize(
    ("name", "space"),
    [*((name, VECTOR_SPACE) for name in NEURAL_BONUSES), ("rnd", IMAGE_SPACE)],
    ids=[*NEURAL_BONUSES, "rnd on images"],
)
def test_bonus_matches_eager(name, space, device):
    rewards, methods = [], []
    for value in (True, False):
        options = get_fast_options(name) | {"batch_size": 4, "normalize": "none", "coef": 1}
        envs = make_vec_env(lambda: RandomEnv(space), 4, seed=0)
        envs = add_bonus(envs, name, compile=value, device=device, seed=0, **options)
        methods.append(getattr(envs.bonus.method, "online_autoencoder", envs.bonus.method))
        methods[-1].optimizer.param_groups[0]["eps"] = 1e-3  # or Adam would amplify gradients that are rounding error
        initial_weights = copy.deepcopy(methods[-1].networks.state_dict())
        rewards.append(collect_intrinsic_rewards("vec_env", envs, 16, act=lambda step: step % 3))
    assert_compiled(methods[0], device)
    np.testing.assert_allclose(*rewards, rtol=2e-3, atol=2e-3 * np.abs(rewards[1]).mean())
    assert_same_training(methods[0].networks, methods[1].networks, initial_weights)


@pytest.mark.usefixtures("interpreter")
def test_subclass_that_reads_a_counter_matches_eager():
    class CountingDLTV(sb3.DLTV):
        def action_scores(self, returns):
            values, bonuses = super().action_scores(returns)
            return values, bonuses + 1e6 * (torch.arange(3) == self.num_timesteps // 20 % 3)

    library = SimpleNamespace(DLTV=CountingDLTV)
    with pytest.warns(UserWarning, match="keep changing"):
        compiled, eager = (train_agent("dltv", "cpu", library, compile=value)[0] for value in (True, False))
    np.testing.assert_array_equal(compiled.replay_buffer.actions, eager.replay_buffer.actions)


@pytest.mark.usefixtures("interpreter")
@pytest.mark.parametrize("case", ["ppo", "vpc", "qrdqn", "sac"])
def test_callback_changes_save_and_load_match_eager(case, tmp_path):
    def change_settings(local_variables, _):
        model = local_variables["self"]
        if model.num_timesteps == 140:
            model.gamma, model.max_grad_norm = 0.5, 0.01
        if isinstance(model, sb3.PPO):
            model.ent_coef = model.num_timesteps / 100
        return True

    models = []
    for value in (True, False):
        model, initial_weights = train_agent(case, "cpu", compile=value)
        model.save(tmp_path / "agent")
        model.set_parameters(tmp_path / "agent")
        model.learn(80, change_settings, reset_num_timesteps=False).save(tmp_path / "agent")
        models.append(type(model).load(tmp_path / "agent", model.env, "cpu").learn(48))
    assert_compiled(models[0], "cpu")
    assert_same_training(models[0].policy, models[1].policy, initial_weights)


@pytest.mark.usefixtures("interpreter")
@pytest.mark.parametrize(("total_timesteps", "path"), [(7_000, "eager: too few calls"), (120_000, "compiled")])
def test_auto_compiles_only_a_long_run(total_timesteps, path, monkeypatch):
    monkeypatch.delenv("TORCH_COMPILE_DISABLE")
    model = sb3.PPO("MlpPolicy", RandomEnv(), n_steps=16, batch_size=4, n_epochs=4, device="cpu")
    model.learn(total_timesteps, lambda *_: model.num_timesteps < 150)
    assert model.get_execution_paths() == {"update": path, "act": path}


def test_invalid_setting_raises():
    for make in (partial(sb3.DQN, "MlpPolicy", RandomEnv()), partial(add_bonus, RandomEnv(), "rnd")):
        with pytest.raises(ValueError, match=r"compile must be .*'yes'"):
            make(compile="yes")
