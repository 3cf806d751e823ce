"""Atari from pixels on a GPU: IntrinsicPPO with RND, and DLTV beside sb3-contrib's QR-DQN."""

import os
import time

import sb3_contrib
import torch
from speed.value_agents import make_breakout

from explore_wrappers.sb3 import DLTV
from zoo.builders.envs import apply_vec_wrappers, make_training_envs
from zoo.builders.model import make_training_model
from zoo.config.hyperparameters import resolve_config
from zoo.utils.tables import format_markdown_table

REPLAY = {"buffer_size": 20_000, "learning_starts": 200}


def measure_rate(model, warm_up_steps, steps):
    model.learn(warm_up_steps, log_interval=None)
    first_step, start = model.num_timesteps, time.perf_counter()
    model.learn(steps, reset_num_timesteps=False, log_interval=None)
    torch.cuda.synchronize()
    rate = (model.num_timesteps - first_step) / (time.perf_counter() - start)
    model.env.close()
    return f"{rate:,.0f}"


def build_entry(algo, bonus="none", **overrides):
    config, _ = resolve_config(algo, "ALE/Venture-v5", bonus, seed=0, overrides=overrides)
    envs = make_training_envs(config, threads=os.cpu_count())
    return make_training_model(config, apply_vec_wrappers(config, envs, training=True), "cuda")


def make_sections():
    rates = {
        "sb3-contrib's QR-DQN, one env of Breakout": measure_rate(
            sb3_contrib.QRDQN("CnnPolicy", make_breakout(), device="cuda", **REPLAY), 400, 2000
        ),
        "DLTV with `compile=True`, the same env": measure_rate(
            DLTV("CnnPolicy", make_breakout(), device="cuda", compile=True, **REPLAY), 600, 4000
        ),
        "The same with 16 envs of Venture, at the same replay ratio": measure_rate(
            build_entry("dltv", n_envs=16, train_freq=1, gradient_steps=4, compile=True, **REPLAY), 3200, 24_000
        ),
        "IntrinsicPPO's `atari` entry, on Venture": measure_rate(build_entry("intrinsic_ppo"), 2**15, 2**16),
        "The same with `rnd`": measure_rate(build_entry("intrinsic_ppo", "rnd"), 2**15, 2**16),
    }
    return [
        f"One run each on an {torch.cuda.get_device_name()} with torch {torch.__version__}, and {os.cpu_count()} cores "
        "for the emulators.",
        format_markdown_table(["Agent", "Env steps/s"], list(rates.items())),
    ]
