"""Episodes of a driving policy on highway-env and on its numba port, from the same test seeds."""

import numpy as np

from zoo.evaluation.driving import DrivingEpisode, run_driving_episode
from zoo.utils.seeding import TEST_SEED

SLOWER = 4  # the action index in highway-fast and DrivingSafety


def make_constant_policy(action):
    return lambda observations: np.full(len(observations), action)


def make_greedy_policy(agent):
    return lambda observations: agent.predict(observations, deterministic=True)[0]


def run_port_episodes(policy, envs, first_seed=TEST_SEED):
    """Run one episode in each env of a `ScenarioVecEnv`. `policy` maps a batch of observations to actions."""
    episodes = [DrivingEpisode(seed) for seed in envs.seed(first_seed)]
    observations, is_active = envs.reset(), np.ones(envs.num_envs, bool)
    while is_active.any():
        actions = policy(observations)
        observations, rewards, dones, infos = envs.step(actions)
        for index in np.flatnonzero(is_active):  # the observation enters only the trajectory hash
            episodes[index].record_step(0, actions[index], rewards[index], 0, infos[index])
        is_active &= ~dones
    return episodes


def run_reference_episodes(policy, env, indices):
    """Run the test episodes with these indices on highway-env."""
    return [run_driving_episode(env, lambda obs: policy(obs[None])[0], TEST_SEED + index) for index in indices]


def get_returns(episodes):
    return [round(episode.extrinsic_return, 3) for episode in episodes]


def count_equal_returns(returns, other_returns):
    return int(np.isclose(returns, other_returns, rtol=0, atol=0.002).sum())
