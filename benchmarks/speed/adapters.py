"""Every bonus at its defaults, through each of the four adapters."""

from functools import partial

import gymnasium as gym
import numpy as np
from speed.measure import format_overhead, measure_matmul_seconds, run_isolated, time_interleaved
from speed.playback import ACTIONS, SPACES, EnvPlayback, VecEnvPlayback, VectorPlayback
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

from explore_wrappers import add_bonus
from explore_wrappers.bonuses import BONUSES
from explore_wrappers.sb3 import BonusReplayBuffer
from zoo.utils.tables import format_markdown_table

ROBOT = gym.spaces.Dict(camera=gym.spaces.Box(0, 255, (3, 64, 64), np.uint8), joints=gym.spaces.Box(-1, 1, (27,)))
INPUTS = {  # a space, and the transitions in a round
    "A 2-D vector": (SPACES["2-D vector"], 512),
    "A Dict of a 3x64x64 image and 27 numbers, which was not used in optimisation": (ROBOT, 128),
}
N_ENVS = 16
COUNT_CASES = [
    ("explore/DeepSea-v0", "counts", {}),
    ("explore/DeepSea-v0", "hash", {}),
    ("CartPole-v1", "counts", {"bins": 10}),
    ("CartPole-v1", "hash", {}),
    ("Taxi-v4", "counts", {"episodic": True}),
    ("Taxi-v4", "hash", {}),
    *((env_id, "auto", {"coef": "auto"}) for env_id in ("CartPole-v1", "LunarLander-v3", "Taxi-v4")),
]


def get_options(name):
    return {"bins": 10} if name == "counts" else {}


def make_env_job(name, playback):
    no_monitor = {} if isinstance(playback, VectorPlayback) else {"monitor": False}
    envs = add_bonus(playback, name, **get_options(name), **no_monitor)
    return lambda: playback.replay_steps(envs)


def make_replay_job(name, playback):
    space = playback.observation_space
    replay = BonusReplayBuffer(1024, space, ACTIONS, "cpu", N_ENVS, bonus=name, bonus_kwargs=get_options(name))

    def replay_steps():
        obs = playback.reset()
        for actions in playback.recorded_actions:
            next_obs, rewards, dones, infos = playback.step(actions)
            replay.add(obs, obs := next_obs, actions, rewards, dones, infos)
            replay.sample(N_ENVS)

    return replay_steps


def measure_cost(adapter, name, playback_class, space, n_envs, transitions, with_overhead=False):
    playback = playback_class(space, n_envs, max(transitions // n_envs, 2))
    job = adapter(name, playback)
    (elapsed,) = time_interleaved(job, repeats=1 if space is ROBOT else 3)
    return (
        f"{elapsed / playback.recorded_actions.size * 1e6:,.0f}",
        with_overhead and format_overhead(elapsed, measure_matmul_seconds(job)),
    )


def make_bonus_row(name, space, transitions):
    rescorable = add_bonus(EnvPlayback(space, 1, 0), name, **get_options(name)).bonus.method.rescorable
    measure_cost(
        make_env_job, name, VecEnvPlayback, space, 1, 2
    )  # loads its code, which the processes below then share
    (base_cost, _), base_memory = run_isolated(
        measure_cost, make_env_job, name, VecEnvPlayback, space, N_ENVS, transitions
    )
    (large_cost, _), large_memory = run_isolated(
        measure_cost, make_env_job, name, VecEnvPlayback, space, 10 * N_ENVS, transitions
    )
    return [
        name,
        measure_cost(make_env_job, name, EnvPlayback, space, 1, transitions)[0],
        measure_cost(make_env_job, name, VectorPlayback, space, N_ENVS, transitions)[0],
        base_cost,
        large_cost,
        measure_cost(make_replay_job, name, VecEnvPlayback, space, N_ENVS, transitions)[0]
        if rescorable
        else "episodic",
        measure_cost(make_env_job, name, VecEnvPlayback, space, N_ENVS, transitions, with_overhead=True)[1],
        f"{base_memory:,.0f}, {large_memory:,.0f}",
    ]


def measure_count_overhead():
    rows = []
    for env_id, name, options in COUNT_CASES:
        baseline = PPO("MlpPolicy", make_vec_env(env_id, 16), n_steps=64, seed=0)
        bonus_model = PPO(
            "MlpPolicy", add_bonus(make_vec_env(env_id, 16), name, **{"coef": 0} | options), n_steps=64, seed=0
        )
        jobs = (partial(model.learn, 1024, reset_num_timesteps=False) for model in (baseline, bonus_model))
        without, with_bonus = time_interleaved(*jobs, repeats=5)
        rows.append([env_id, name, f"{1024 / without:,.0f}", f"{with_bonus / without - 1:+.1%}"])
    return [
        "### What counting adds to PPO",
        "SB3's PPO at its defaults, except for rollouts of 64 steps in each of 16 envs. `coef=0`, so that both agents "
        "behave identically, except with `auto`, which has its adaptive weight. "
        "The median of five interleaved rollouts with their updates.",
        format_markdown_table(["Env", "Bonus", "Steps/s without", "Added time"], rows),
    ]


def make_sections():
    header = ["Bonus", "Env", "VectorEnv, 16", "VecEnv, 16", "VecEnv, 160", "Replay, 16", "Overhead", "MB: 16, 160"]
    names = [name for name in BONUSES if name not in ("sum", "product")]
    yield (
        "CPU microseconds to score and learn from one transition, at each bonus's defaults, by adapter and number of "
        "envs: the median of three rounds, or for images one, after one to warm up. The observations are random and "
        "the env's cost is negligible. Replay also stores each transition, and samples and scores one more. These "
        "runs are short, so they are eager. Overhead is that of a VecEnv of 16."
    )
    for label, (space, transitions) in INPUTS.items():
        yield f"### {label}"
        yield format_markdown_table(
            header, [run_isolated(make_bonus_row, name, space, transitions)[0] for name in names]
        )
    yield from measure_count_overhead()
