"""The value agents beside sb3-contrib and bsuite."""

import copy
import json
import statistics
import subprocess
from functools import partial
from pathlib import Path

import ale_py
import common
import gymnasium as gym
import sb3_contrib
from speed.breakdown import VecStepTimer, measure_step_costs, train_steps
from speed.measure import format_overhead
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack

from explore_wrappers.sb3 import DLTV, QRDQN, BootstrappedDQN
from zoo.utils.tables import format_markdown_table

ROUNDS = 3
WARM_UP = 200  # steps
# From rl-baselines3-zoo's qrdqn.yml: its two entries with 25 quantiles.
WIDE = {"batch_size": 128, "policy_kwargs": {"net_arch": [256, 256], "n_quantiles": 25}}
MOUNTAIN_CAR = WIDE | {"learning_rate": 4e-3, "gamma": 0.98, "train_freq": 16, "gradient_steps": 8}
ACROBOT = WIDE | {"learning_rate": 6.3e-4, "train_freq": 4, "gradient_steps": -1}


def make_breakout():
    gym.register_envs(ale_py)
    return VecFrameStack(make_atari_env("BreakoutNoFrameskip-v4", seed=0), 4)


CASES = {  # policy, env, settings, steps in a round of sb3-contrib's, and in one of ours
    "Defaults, CartPole": ("MlpPolicy", partial(make_vec_env, "CartPole-v1"), {}, 240, 2400),
    "MountainCar, 25 quantiles": (
        "MlpPolicy",
        partial(make_vec_env, "MountainCar-v0"),
        MOUNTAIN_CAR | {"target_update_interval": 600},
        480,
        960,
    ),
    "Acrobot, 25 quantiles": (
        "MlpPolicy",
        partial(make_vec_env, "Acrobot-v1"),
        ACROBOT | {"target_update_interval": 250},
        240,
        480,
    ),
    "Atari (Breakout)": ("CnnPolicy", make_breakout, {}, 80, 160),
}
ENSEMBLE_ENVS = {
    "DeepSea 20": partial(make_vec_env, "explore/DeepSea-v0", env_kwargs={"size": 20}),
    "MountainCar": partial(make_vec_env, "MountainCar-v0"),
}


def make_warmed_up_model(agent, policy, envs, **settings):
    settings = {"buffer_size": 10_000, "learning_starts": WARM_UP, "seed": 0, "device": "cpu"} | copy.deepcopy(settings)
    return agent(policy, VecStepTimer(envs), **settings).learn(WARM_UP + 32)


def make_rate_row(name, policy, make_env, settings, peer_steps, steps_per_round):
    """Interleaving the candidates cancels load drift."""
    long_run = settings | {"compile": policy != "CnnPolicy"}  # what "auto" selects
    candidates = [
        (sb3_contrib.QRDQN, settings),
        (QRDQN, settings | {"compile": False}),
        (QRDQN, long_run),
        (DLTV, long_run),
    ]
    models = [make_warmed_up_model(agent, policy, make_env(), **options) for agent, options in candidates]
    rounds = [
        [train_steps(model, steps_per_round if index else peer_steps)[0] for index, model in enumerate(models)]
        for _ in range(ROUNDS)
    ]
    peer_rate, *rates = (statistics.median(rates) for rates in zip(*rounds, strict=True))
    overhead = format_overhead(1 / rates[1], *measure_step_costs(models[2], peer_steps))
    return [name, f"{peer_rate:,.0f}", *(f"{rate:,.0f} ({rate / peer_rate:.1f}x)" for rate in rates), overhead]


def measure_bootstrapped_update_rate(env):
    """bsuite's default agent: one update of all 20 members for each step."""
    ensemble = {"n_heads": 20, "prior_scale": 5, "mask_probability": 1, "policy_kwargs": {"net_arch": [50, 50]}}
    model = make_warmed_up_model(
        BootstrappedDQN, "MlpPolicy", env, train_freq=1, target_update_interval=4, compile=True, **ensemble
    )
    rate = statistics.median(train_steps(model, 400)[0] for _ in range(ROUNDS))
    return rate, format_overhead(1 / rate, *measure_step_costs(model, 100))


def make_bsuite_row(python, name):
    rate, overhead = measure_bootstrapped_update_rate(ENSEMBLE_ENVS[name]())
    if python is None:
        return [name, "not run", f"{rate:,.0f}", overhead]
    script = Path(__file__).with_name("bsuite_peer.py")
    output = subprocess.run([python, script, name], check=True, stdout=subprocess.PIPE, text=True).stdout
    peer_result = json.loads(output.splitlines()[-1])
    return [
        name,
        f"{peer_result['rate']:,.0f} ({peer_result['versions']})",
        f"{rate:,.0f} ({rate / peer_result['rate']:.1f}x)",
        overhead,
    ]


def measure_replay_bytes(agent, transitions=4000):
    """Return bytes per transition of a full buffer, under a random policy, which starts many frame stacks."""
    model = agent("CnnPolicy", make_breakout(), buffer_size=transitions, learning_starts=10**6, seed=0, device="cpu")
    if agent is QRDQN:
        return model.learn(transitions + 100).replay_buffer.nbytes / transitions
    return sum(getattr(value, "nbytes", 0) for value in vars(model.replay_buffer).values()) / transitions


def make_sections():
    rows = [make_rate_row(name, *case) for name, case in CASES.items()]
    memory = [f"{measure_replay_bytes(agent):,.0f}" for agent in (sb3_contrib.QRDQN, QRDQN)]
    return [
        f"Rates are per second of process CPU time, on one thread: the median of {ROUNDS} rounds of `learn`, "
        "after a warm-up. They include the env, acting and replay, with a buffer of 10,000 transitions.",
        "### Training, env steps/s",
        "The 25-quantile rows use rl-baselines3-zoo's networks, batch sizes and update ratios. "
        "The columns after the eager one are those of a long run: compiled, except on Atari. Overhead is QRDQN's.",
        format_markdown_table(["Settings", "sb3-contrib", "QRDQN, eager", "QRDQN", "DLTV", "Overhead"], rows),
        "### Bootstrapped DQN, updates/s",
        "bsuite's default agent: 20 networks of 50-50 with priors, batch 128, an update every step. "
        "DeepSea's one-hot states let BootstrappedDQN look up the priors and evaluate a repeated state once, "
        "eagerly. On MountainCar it is compiled (bsuite runs its own version of each env).",
        format_markdown_table(
            ["Env", "bsuite (JAX)", "BootstrappedDQN", "Overhead"],
            [make_bsuite_row(common.JAX_PYTHON, name) for name in ENSEMBLE_ENVS],
        ),
        "### Atari replay, bytes per transition",
        "Every array of a full buffer. Breakout under a random policy, where a lost life starts a new stack.",
        format_markdown_table(["sb3-contrib", "QRDQN"], [memory]),
    ]
