"""Records the episodes that a wrapper above the Monitor ends, which the Monitor does not report."""

from typing import Any

import gymnasium as gym
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecMonitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from explore_wrappers.wrappers.stack import iterate_layers
from explore_wrappers.wrappers.task_statistics import FROM_ARCHIVE_KEY


def find_monitor(env: gym.Env) -> Monitor:
    """Return the innermost Monitor, which records the simulator's extrinsic rewards."""
    return [layer for layer in iterate_layers(env) if isinstance(layer, Monitor)][-1]


class VecEpisodeStatistics(VecEnvWrapper):
    """Sets `info["episode"]` from the innermost monitor wherever a step is done and the simulator was reset.

    A step that is done without a reset, such as a lost life, does not end an episode. A monitor's reset replaces its
    reward container, so a reference that is taken before the step holds the finished episode.
    """

    def __init__(self, venv: VecEnv) -> None:
        super().__init__(venv)
        layers = list(iterate_layers(venv))
        self._simulators: Any = layers[-1] if hasattr(layers[-1], "mark_episodes") else None
        self._port_monitor: Any = None if self._simulators else [x for x in layers if isinstance(x, VecMonitor)][-1]

    def reset(self) -> VecEnvObs:
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        return self._step_simulators() if self._simulators else self._step_port()

    def _step_simulators(self) -> VecEnvStepReturn:
        self._simulators.mark_episodes()
        obs, rewards, dones, infos = self.venv.step_wait()
        for index in dones.nonzero()[0]:
            if not infos[index].get(FROM_ARCHIVE_KEY) and (statistics := self._simulators.get_marked_episode(index)):
                infos[index]["episode"] = infos[index].get("episode", {}) | statistics
        return obs, rewards, dones, infos

    def _step_port(self) -> VecEnvStepReturn:
        returns, lengths = self._port_monitor.episode_returns, self._port_monitor.episode_lengths
        obs, rewards, dones, infos = self.venv.step_wait()
        if returns is not self._port_monitor.episode_returns:
            for index in dones.nonzero()[0]:
                infos[index].setdefault("episode", {"r": float(returns[index]), "l": int(lengths[index])})
        return obs, rewards, dones, infos
