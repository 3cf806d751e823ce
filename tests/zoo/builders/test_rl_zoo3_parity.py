"""Each entry of the installed rl-zoo3 builds the same model here as in its ExperimentManager."""

import argparse
import inspect
import warnings
from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest
import rl_zoo3.import_envs  # noqa: F401
import yaml
from gymnasium import spaces
from rl_zoo3.exp_manager import ExperimentManager
from stable_baselines3.common.vec_env import VecEnvWrapper, VecNormalize

from tests.zoo.config.test_hyperparameters import RL_ZOO, RL_ZOO_ALGOS
from zoo.builders.arguments import build_agent_kwargs
from zoo.builders.envs import apply_vec_wrappers, make_training_envs
from zoo.builders.model import make_training_model
from zoo.config.hyperparameters import read_entries, resolve_config

STUB_ENV_ID = "ParityStub-v0"
ENV_IDS = {"atari": "BreakoutNoFrameskip-v4", "default": "Pendulum-v1"}
INSTALLED_PREFIXES = ("Acrobot", "CartPole", "MountainCar", "Pendulum", "MiniGrid", "Breakout")
# Wrappers that rl-zoo3 cannot build either: a package that is not on PyPI, and a module that Gymnasium 1.0 removed.
UNAVAILABLE_WRAPPERS = ("ae.wrapper.", "gymnasium.wrappers.time_limit.")
# Layers that only add to `info`.
LOGGING_WRAPPERS = {"MiniGridInfo", "VecEpisodeStatistics"}
NORMALIZE_SETTINGS = ("norm_obs", "norm_reward", "clip_obs", "clip_reward", "gamma", "epsilon", "training")
# Compared through the objects that they build, or not part of an entry.
SKIPPED_PARAMETERS = {"policy", "env", "policy_kwargs", "verbose", "tensorboard_log", "_init_setup_model", "device"}
DEFAULT_SUITE = {
    ("ppo", "CartPole-v1"),
    ("ppo", "atari"),
    ("ppo", "MiniGrid-DoorKey-5x5-v0"),
    ("ppo", "HalfCheetah-v4"),
    ("ppo", "MountainCarContinuous-v0"),
    ("a2c", "atari"),
    ("a2c", "AntBulletEnv-v0"),
    ("dqn", "MountainCar-v0"),
    ("qrdqn", "CartPole-v1"),
    ("sac", "FetchReach-v1"),
    ("sac", "BipedalWalker-v3"),
    ("td3", "MountainCarContinuous-v0"),
    ("ppo_lstm", "CartPoleNoVel-v1"),
}
ENTRIES = [
    pytest.param(algo, name, marks=() if (algo, name) in DEFAULT_SUITE else pytest.mark.long)
    for algo in RL_ZOO_ALGOS
    for name in read_entries(RL_ZOO / f"{algo}.yml")
]


class StubEnv(gym.Env):
    """Has the kind of spaces of the simulator that `name` needs."""

    def __init__(self, name, has_images, **_kwargs):
        vector = spaces.Box(-1, 1, (6,), np.float32)
        self.observation_space = vector
        if has_images:
            self.observation_space = spaces.Box(0, 255, (96, 96, 3), np.uint8)
        elif name.startswith("Fetch"):
            self.observation_space = spaces.Dict(
                dict.fromkeys(("observation", "achieved_goal", "desired_goal"), vector)
            )
        is_discrete = name.startswith("LunarLander") and "Continuous" not in name
        self.action_space = spaces.Discrete(4) if is_discrete else spaces.Box(-1, 1, (3,), np.float32)

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return np.zeros(len(achieved_goal))


def describe_value(value):
    if isinstance(value, type):
        return value
    if callable(value) and not hasattr(value, "reset"):  # a schedule
        return [round(value(remaining), 12) for remaining in (1.0, 0.6, 0.0)]
    if hasattr(value, "reset"):  # action noise
        return type(value), {key: np.asarray(item).tolist() for key, item in vars(value).items() if key != "_dtype"}
    return value


def describe_wrappers(envs):
    layers = []
    while isinstance(envs, VecEnvWrapper):
        settings = {key: getattr(envs, key) for key in NORMALIZE_SETTINGS} if isinstance(envs, VecNormalize) else {}
        layers.append((type(envs).__name__, settings))
        envs = envs.venv
    # Deliberate: we stack frames before we normalise, so that a replay buffer stores stacked observations.
    layers.sort(key=lambda layer: layer[0] != "VecNormalize")
    env = envs.envs[0]
    while isinstance(env, gym.Wrapper):
        settings = {key: item for key, item in vars(env).items() if type(item) in (int, bool, tuple)}
        layers.append((type(env).__name__, env.observation_space, settings))
        env = env.env
    return [layer for layer in layers if layer[0] not in LOGGING_WRAPPERS]


def describe_policy(policy):
    optimizers = [policy.actor.optimizer, policy.critic.optimizer] if hasattr(policy, "actor") else [policy.optimizer]
    # By suffix, because we replace Tanh with a faster implementation of it.
    activations = [
        module for module in policy.modules() if type(module).__name__.endswith(policy.activation_fn.__name__)
    ]
    return {
        "shapes": [tuple(weight.shape) for weight in policy.parameters()],
        "activation": policy.activation_fn,
        "activation_count": len(activations),
        "optimizers": [
            (
                type(optimizer),
                {key: optimizer.defaults.get(key) for key in ("lr", "eps", "weight_decay", "betas", "alpha")},
            )
            for optimizer in optimizers
        ],
        "log_std": [weight.mean().item() for name, weight in policy.named_parameters() if name.endswith("log_std")],
        "settings": {key: getattr(policy, key, None) for key in ("ortho_init", "squash_output", "normalize_images")},
    }


def describe_model(model, reference_class):
    names = inspect.signature(reference_class).parameters.keys() - SKIPPED_PARAMETERS - {"rms_prop_eps", "use_rms_prop"}
    description = {
        name: describe_value(getattr(model, name)) for name in names - {"learning_rate", "stats_window_size"}
    }
    description |= {
        "learning_rate": describe_value(model.lr_schedule),
        "spaces": (model.observation_space, model.action_space, model.n_envs),
        "wrappers": describe_wrappers(model.get_env()),
        "policy": describe_policy(model.policy),
    }
    # Deliberate: our replay buffer holds the same transitions as SB3's in less memory.
    if "Compact" in getattr(description.get("replay_buffer_class"), "__name__", ""):
        description["replay_buffer_class"] = None
        description["replay_buffer_kwargs"] = {}
    elif getattr(description.get("replay_buffer_class"), "__name__", "") in ("ReplayBuffer", "DictReplayBuffer"):
        description["replay_buffer_class"] = None
    return description


def assert_same_model(algo, env_id, entry, tmp_path):
    (path := tmp_path / "entry.yml").write_text(yaml.safe_dump({env_id: entry}) if isinstance(entry, dict) else entry)
    manager = ExperimentManager(
        argparse.Namespace(), algo, env_id, str(tmp_path), eval_freq=-1, verbose=0, device="cpu", config=str(path)
    )
    expected_model, _ = manager.setup_experiment()
    config, _ = resolve_config(algo, env_id, conf_file=path, overrides={"fast": False})
    with closing(expected_model.env), closing(make_training_envs(config)) as simulators:
        model = make_training_model(config, apply_vec_wrappers(config, simulators, training=True), "cpu")
        assert config.n_timesteps == manager.n_timesteps
        actual, expected = (describe_model(built, type(expected_model)) for built in (model, expected_model))
        differences = {key: (actual[key], value) for key, value in expected.items() if actual[key] != value}
        assert not differences, str(differences)


@pytest.mark.parametrize(("algo", "name"), ENTRIES)
def test_entry_builds_the_same_model(algo, name, tmp_path, monkeypatch):
    path = RL_ZOO / f"{algo}.yml"
    entry = yaml.safe_load(path.read_text())[name]
    assert read_entries(path)[name].keys() == entry.keys()
    original, _ = resolve_config(algo, name, conf_file=path)
    (copied := tmp_path / "copy.yml").write_text(yaml.safe_dump({name: entry}))
    assert (
        resolve_config(algo, name, conf_file=copied)[0].compute_digest() == original.compute_digest()
    )  # both read the same values

    env_id = ENV_IDS.get(name, name)
    if env_id.startswith("MiniGrid") and env_id not in gym.registry:  # removed from minigrid
        env_id = "MiniGrid-Empty-5x5-v0"
    if "dqn" in algo and name == "default":
        env_id = "Acrobot-v1"
    if algo == "ppo_lstm" and entry["policy"] == "MlpPolicy":  # rl-zoo3 rejects its own entry; we add the Lstm
        entry["policy"] = "MlpLstmPolicy"
    has_images = entry["policy"].startswith("Cnn")
    if not env_id.startswith(INSTALLED_PREFIXES):
        env_id = STUB_ENV_ID
        spec = gym.envs.registration.EnvSpec(
            env_id, lambda **kwargs: StubEnv(name, has_images, **kwargs), max_episode_steps=50
        )
        monkeypatch.setitem(gym.registry, env_id, spec)
    if isinstance(wrappers := entry.get("env_wrapper"), list):
        entry["env_wrapper"] = [
            item for item in wrappers if not any(part in str(item) for part in UNAVAILABLE_WRAPPERS)
        ]
    entry.pop("callback", None)  # not part of the model
    # Smaller, to save time and memory.
    assert (original.n_envs, build_agent_kwargs(original).get("buffer_size")) == (
        entry.get("n_envs", 1),
        entry.get("buffer_size"),
    )
    entry["n_envs"] = min(original.n_envs, 2)
    if algo in ("dqn", "qrdqn", "sac", "td3"):
        entry["buffer_size"] = 200
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert_same_model(algo, env_id, entry, tmp_path)


@pytest.mark.parametrize(
    "lines",
    [
        "policy_kwargs: 'dict(net_arch=[dict(pi=[16], vf=[8])])'",
        "gamma: 0.9\n  normalize: {gamma: 0.5}",
        "normalize: {gamma: 0.5}",
        "normalize: true\n  frame_stack: 2",
    ],
)
def test_other_entry_forms_build_the_same_model(lines, tmp_path):
    assert_same_model(
        "ppo", "CartPole-v1", f"CartPole-v1:\n  policy: MlpPolicy\n  n_timesteps: 64\n  {lines}\n", tmp_path
    )
