"""Envs of negligible cost that replay distinct random observations, for timing wrappers."""

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv

from explore_wrappers.features.batching import get_sample
from explore_wrappers.transitions import map_arrays

SPACES = {"2-D vector": gym.spaces.Box(-1, 1, (2,)), "4x84x84 frames": gym.spaces.Box(0, 255, (4, 84, 84), np.uint8)}
ACTIONS = gym.spaces.Discrete(4)


class Recording:
    def record(self, space, n_envs, steps):
        def sample_frames(box):
            shape = (steps + 1, n_envs, *box.shape)
            return rng.integers(256, size=shape, dtype=np.uint8) if box.dtype == np.uint8 else rng.random(shape, "f")

        rng = np.random.default_rng(0)
        self.frames = map_arrays(sample_frames, dict(space) if isinstance(space, gym.spaces.Dict) else space)
        self.recorded_actions = rng.integers(ACTIONS.n, size=(steps, n_envs))
        self.t = 0

    def seek(self, t):
        self.t = t
        return get_sample(self.frames, t)

    def replay_steps(self, envs):
        """Step `envs`, which wraps this env, through the recording."""
        envs.reset()
        for actions in self.recorded_actions:
            envs.step(actions)


class EnvPlayback(gym.Env, Recording):
    def __init__(self, space, n_envs, steps):
        self.observation_space, self.action_space = space, ACTIONS
        self.record(space, n_envs, steps)
        self.frames, self.recorded_actions = map_arrays(lambda array: array[:, 0], (self.frames, self.recorded_actions))

    def reset(self, *, seed=None, options=None):
        return self.seek(0), {}

    def step(self, action):
        return self.seek(self.t + 1), 0.0, False, False, {}


class VectorPlayback(gym.vector.VectorEnv, Recording):
    def __init__(self, space, n_envs, steps):
        self.single_observation_space, self.single_action_space, self.num_envs = space, ACTIONS, n_envs
        self.record(space, n_envs, steps)
        self._step_result = np.zeros(n_envs), np.zeros(n_envs, bool), np.zeros(n_envs, bool), {}

    def reset(self, *, seed=None, options=None):
        return self.seek(0), {}

    def step(self, actions):
        return self.seek(self.t + 1), *self._step_result


class VecEnvPlayback(DummyVecEnv, Recording):
    """The SB3 variant."""

    def __init__(self, space, n_envs, steps):
        super().__init__([lambda: EnvPlayback(space, 1, 0)] * n_envs)
        self.record(space, n_envs, steps)

    def reset(self):
        return self.seek(0)

    def step_wait(self):
        return self.seek(self.t + 1), self.buf_rews, self.buf_dones, self.buf_infos
