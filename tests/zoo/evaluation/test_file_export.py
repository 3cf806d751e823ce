"""The SB3 and ONNX exports return the agent's actions on raw observations."""

import copy
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import sb3_contrib
import stable_baselines3
import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import FlattenExtractor

from tests.zoo.evaluation.export_checks import assert_results_equal, check_onnx, check_zips, collect_steps
from zoo import load_agent
from zoo.agent import Agent
from zoo.builders.contrib_algorithms import get_mask_sizes
from zoo.builders.envs import make_training_envs
from zoo.builders.model import make_training_model
from zoo.config.hyperparameters import resolve_entry
from zoo.evaluation.file_export import check_output_name, export_file
from zoo.storage.pretrained import AGENTS_DIRECTORY, read_pretrained_cards

VECTOR = spaces.Box(50, 90, (3,), np.float32)
IMAGE = spaces.Box(0, 255, (36, 38, 3), np.uint8)
OBSERVATION_SPACES = {
    "vector": VECTOR,
    "float64": spaces.Box(1e9, 1e9 + 100, (3,), np.float64),
    "discrete": spaces.Discrete(9),
    "multi_discrete": spaces.MultiDiscrete([3, 4]),
    "image": IMAGE,
    "dict": spaces.Dict({"camera": IMAGE, "cell id": spaces.Discrete(4), "position": VECTOR}),
}
ACTION_SPACES = {
    "discrete": spaces.Discrete(4),
    "offset": spaces.Discrete(4, start=-2),
    "multi_discrete": spaces.MultiDiscrete([3, 4], start=[1, -1]),
    "multi_binary": spaces.MultiBinary(3),
    "box": spaces.Box(np.float32([-0.5, 0.2]), np.float32([0.4, 3])),
}
NORMALIZE = {"normalize": {"clip_obs": 1.2}}
NORMALIZE_POSITION = {"normalize": {"norm_obs_keys": ["position"]}}
RISK = {"risk_level": 0.3, "n_quantiles": 5, "prior_scale": 1.0, "c": 20}
EPSILON = {"exploration_initial_eps": 0.3, "exploration_final_eps": 0.3}
# name: (algo, observation space, action space, settings)
CASES = {
    "ppo_clipped": ("ppo", "vector", "box", NORMALIZE),
    "ppo_image": ("ppo", "image", "multi_binary", {}),
    "ppo_normalized_image": (
        "ppo",
        "image",
        "offset",
        NORMALIZE
        | {
            "policy": "CnnPolicy",
            "policy_kwargs": {
                "normalize_images": False,
                "features_extractor_class": "stable_baselines3.common.torch_layers.FlattenExtractor",
            },
        },
    ),
    "ppo_sde": ("ppo", "discrete", "box", {"use_sde": True, "policy_kwargs": {"squash_output": True}}),
    "a2c_dict": ("a2c", "dict", "multi_discrete", NORMALIZE_POSITION),
    "ppo_lstm": (
        "ppo_lstm",
        "vector",
        "box",
        NORMALIZE | {"policy_kwargs": {"lstm_hidden_size": 8, "n_lstm_layers": 2}},
    ),
    "maskable_ppo": ("maskable_ppo", "multi_discrete", "multi_discrete", {}),
    "intrinsic_ppo": ("intrinsic_ppo", "vector", "box", {"policy_kwargs": {"normalize_observations": True}}),
    "intrinsic_ppo_lstm": (
        "intrinsic_ppo",
        "dict",
        "discrete",
        NORMALIZE_POSITION
        | {"policy_kwargs": {"normalize_observations": True, "lstm_hidden_size": 8, "torso_arch": [8]}},
    ),
    "vpc_lstm": ("vpc", "image", "offset", {"policy": "CnnLstmPolicy", "policy_kwargs": {"lstm_hidden_size": 8}}),
    "dqn": ("dqn", "vector", "discrete", NORMALIZE | EPSILON | {"frame_stack": 2}),
    "dqn_image": ("dqn", "image", "discrete", EPSILON | {"normalize": {"norm_obs": False}}),
    "dqn_offset": ("dqn", "discrete", "offset", EPSILON),
    "dltv_risk": ("dltv", "vector", "offset", NORMALIZE | RISK),
    "bootstrapped_dqn": (
        "bootstrapped_dqn",
        "vector",
        "discrete",
        NORMALIZE
        | RISK
        | {
            "n_heads": 3,
            "shared_torso": False,
            "variance": "full",
            "explore_cautiously": False,
            "policy_kwargs": {"torso_arch": [8]},
        },
    ),
    "bootstrapped_dqn_ucb": ("bootstrapped_dqn", "discrete", "discrete", EPSILON | {"ucb": 2.0}),
    "sac": ("sac", "vector", "box", NORMALIZE),
    "td3": ("td3", "dict", "box", NORMALIZE_POSITION | {"policy_kwargs": {"net_arch": [8]}}),
    "tqc": ("tqc", "vector", "box", NORMALIZE | {"use_sde": True}),
    "float64": ("ppo", "float64", "box", NORMALIZE),
}
PRETRAINED = [directory.name for directory in read_pretrained_cards()]


class SampledEnv(gym.Env):
    """Returns random observations and masks, and rejects an action outside its space."""

    def __init__(self, observation_name, action_name):
        self.source_space = copy.deepcopy(OBSERVATION_SPACES[observation_name])
        self.observation_space = copy.deepcopy(self.source_space)
        self.action_space = copy.deepcopy(ACTION_SPACES[action_name])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.source_space.seed(int(self.np_random.integers(1000)))
        return self.source_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(np.asarray(action, self.action_space.dtype)[()])
        return self.source_space.sample(), self.np_random.normal(), self.np_random.random() < 0.1, False, {}

    def action_masks(self):
        sizes = get_mask_sizes(self.action_space)
        return np.concatenate([self.np_random.permutation(size) < 2 for size in sizes])


class LengthExtractor(FlattenExtractor):
    def forward(self, observations):
        return observations.reshape(len(observations), -1)


@pytest.fixture(autouse=True)
def register_env(monkeypatch):
    monkeypatch.setitem(gym.registry, "Sampled-v0", gym.envs.registration.EnvSpec("Sampled-v0", SampledEnv))


def train_agent(directory, algo, observation_name, action_name, settings):
    """Train for a few steps, and perturb the weights, so that the actions depend on the observations."""
    is_off_policy = "dqn" in algo or algo in ("dltv", "sac", "td3", "tqc")
    sizes = {"learning_starts": 12, "buffer_size": 32, "batch_size": 8} if is_off_policy else {"n_steps": 16}
    sizes |= {} if is_off_policy or algo == "a2c" else {"batch_size": 16, "n_epochs": 1}
    entry = sizes | settings | {"env_kwargs": {"observation_name": observation_name, "action_name": action_name}}
    config = resolve_entry(entry, "the test", algo=algo, env="Sampled-v0")
    model = make_training_model(config, make_training_envs(config), "cpu").learn(16)
    with torch.no_grad():
        for weight in model.policy.parameters():
            weight += torch.randn_like(weight) * (1 / weight[0].numel() ** 0.5 if weight.ndim == 2 else 0.01)
    Agent(config, model).save(directory, {})
    return load_agent(directory, trust_code=True)


def test_stock_sb3_returns_the_actions_of_two_representative_agents(tmp_path):
    agents = [train_agent(tmp_path / "agent", *CASES["ppo_clipped"]), load_agent(env="CartPole-v1", algo="dltv")]
    check_zips(agents, tmp_path, in_new_interpreter=False)


@pytest.mark.long
def test_stock_sb3_returns_the_actions_of_each_algorithm(tmp_path):
    # SB3 converts an observation to float32 before its policy can normalise it.
    agents = [train_agent(tmp_path / name, *case) for name, case in CASES.items() if name != "float64"]
    check_zips(agents, tmp_path, in_new_interpreter=True)


@pytest.mark.long
def test_stock_sb3_returns_the_actions_of_each_pretrained_agent(tmp_path):
    check_zips((load_agent(AGENTS_DIRECTORY / name) for name in PRETRAINED), tmp_path, in_new_interpreter=True)


@pytest.mark.long
@pytest.mark.parametrize("name", CASES)
def test_onnxruntime_returns_the_actions_of_each_algorithm(name, tmp_path):
    check_onnx(train_agent(tmp_path, *CASES[name]), tmp_path / "agent.onnx")


@pytest.mark.long
@pytest.mark.parametrize("name", PRETRAINED)
def test_onnxruntime_returns_the_actions_of_each_pretrained_agent(name, tmp_path):
    check_onnx(load_agent(AGENTS_DIRECTORY / name), tmp_path / "agent.onnx")
    assert [path.name for path in tmp_path.iterdir()] == ["agent.onnx"]
    assert b"site-packages" not in (tmp_path / "agent.onnx").read_bytes()


@pytest.mark.long
@pytest.mark.parametrize("name", ["a2c_dict", "intrinsic_ppo_lstm", "ppo_lstm"])
def test_export_after_accessing_the_full_model(name, tmp_path):
    expected_agent, agent = train_agent(tmp_path, *CASES[name]), load_agent(tmp_path, trust_code=True)
    assert agent.model.get_env() is not None
    (step,) = collect_steps(expected_agent, 1)
    assert_results_equal(*([model.predict(**step, deterministic=True)] for model in (agent.model, expected_agent)))
    check_zips([agent], tmp_path, in_new_interpreter=False)


@pytest.mark.long
def test_stock_sb3_trains_an_exported_zip_or_raises(tmp_path):
    for name, algo_class in [("intrinsic_ppo_lstm", sb3_contrib.RecurrentPPO), ("sac", stable_baselines3.SAC)]:
        agent = train_agent(tmp_path / name, *CASES[name])
        export_file(agent, tmp_path / "agent.zip")
        model = algo_class.load(tmp_path / "agent.zip", agent.make_env())
        weights = model.policy.parameters_to_vector()
        assert (model.learn(32).policy.parameters_to_vector() != weights).any()
    agent = train_agent(tmp_path / "ensemble", *CASES["bootstrapped_dqn_ucb"])
    export_file(agent, tmp_path / "agent.zip")
    with pytest.raises(ValueError, match="Stock SB3 cannot train a policy with a prior"):
        sb3_contrib.QRDQN.load(tmp_path / "agent.zip", agent.make_env()).learn(32)


@pytest.mark.long
def test_layer_that_fixes_the_batch_size_is_an_error_and_keeps_the_old_file(tmp_path):
    agent = train_agent(tmp_path, *CASES["ppo_clipped"])
    agent.actor.policy_kwargs["features_extractor_class"] = LengthExtractor
    (path := tmp_path / "agent.onnx").write_text("old")
    with pytest.raises(ValueError, match=r"x.shape\[0\], not len\(x\)"):
        export_file(agent, path)
    assert path.read_text() == "old"


def test_zip_with_bytecode_raises_on_another_python_version(tmp_path, monkeypatch):
    python_tags = [
        export_file(load_agent(AGENTS_DIRECTORY / name), tmp_path / f"{index}.zip")["python_tag"]
        for index, name in enumerate(["DeepSea-v0_ppo_counts", "MountainCarContinuous-v0_sac_hash"])
    ]
    assert python_tags == [None, sys.implementation.cache_tag]
    monkeypatch.setattr(sys.implementation, "cache_tag", "cpython-399")
    assert stable_baselines3.PPO.load(tmp_path / "0.zip").num_timesteps == 40960
    with pytest.raises(KeyError, match="which cpython-399 cannot run"):
        stable_baselines3.SAC.load(tmp_path / "1.zip")


def test_failed_zip_export_keeps_the_old_file(tmp_path):
    agent = load_agent(env="CartPole-v1", algo="qrdqn")
    agent.actor.policy_kwargs["optimizer_kwargs"] = {"betas": (0.9, 0.99), "eps": UnpicklableFloat(1e-5)}
    (path := tmp_path / "agent.zip").write_text("old")
    with pytest.raises(TypeError, match="cannot be pickled"):
        export_file(agent, path)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


class UnpicklableFloat(float):
    def __deepcopy__(self, memo):
        return self

    def __reduce_ex__(self, protocol):
        raise TypeError("cannot be pickled")


def test_exported_zip_loads_as_the_same_agent(explore):
    train_agent(Path("agent"), *CASES["vpc_lstm"][:1], "vector", "offset", NORMALIZE | {"frame_stack": 2})
    result = explore("export agent agent.zip --trust-code")
    assert result["loader"] == "stable_baselines3.PPO" and result["preprocessing"][0] == "frame_stack: 2"
    assert "action_space and the simulator's, Discrete(4, start=-2)" in result["preprocessing"][-1]
    expected, actual = (load_agent(path, trust_code=True) for path in ("agent", "agent.zip"))
    (step,) = collect_steps(expected, 1)
    assert actual.config == expected.config and (actual.predict(**step)[0] == expected.predict(**step)[0]).all()


def test_unsupported_output_name_is_an_error_before_loading(explore):
    assert "NAME.zip (SB3), NAME.onnx, or a directory" in explore("export missing agent.pt", status=1)
    assert "--control applies only" in explore("export missing agent.zip --control other", status=1)
    assert [check_output_name(Path(name)) for name in ("agent-v1.2", "agent", "a.ONNX")] == [False, False, True]
