"""Test doubles: small envs with known solutions, and bonuses that record their inputs."""

import copy

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces

from explore_wrappers import Bonus

VECTOR_SPACE = spaces.Box(-1, 1, (3,), np.float32)


class ScriptedEnv(gym.Env):
    """Episode e observes 100 e + 0, 1, ... `length`, with reward 1 per step. Odd episodes end by truncation."""

    observation_space = spaces.Discrete(10_000)
    action_space = spaces.Discrete(3)

    def __init__(self, length=3):
        self.length, self.episode = length, -1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode, self.t = (self.episode + 1) % 100, 0
        return 100 * self.episode, {}

    def step(self, action):
        self.t += 1
        done = self.t == self.length
        return 100 * self.episode + self.t, 1, done and self.episode % 2 == 0, done and self.episode % 2 == 1, {}


class RandomEnv(gym.Env):
    """Seeded samples of any space, in episodes of five steps."""

    def __init__(self, observation_space=VECTOR_SPACE, action_space=None):
        self.observation_space = copy.deepcopy(observation_space)
        self.action_space = copy.deepcopy(spaces.Discrete(3) if action_space is None else action_space)
        self.observation_space.seed(0)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.observation_space.seed(seed)
        self.t = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        self.t += 1
        return self.observation_space.sample(), 0.5, self.t == 5, False, {}


class RandomFrameEnv(gym.Env):
    """Random frames, in episodes of random length that end by termination or truncation."""

    action_space = spaces.Discrete(2)

    def __init__(self, shape=(6, 6, 1), done_probability=0.2):
        self.observation_space = spaces.Box(0, 255, shape, np.uint8)
        self.done_probability = done_probability

    def sample_frame(self):
        return self.np_random.integers(256, size=self.observation_space.shape, dtype=np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.sample_frame(), {}

    def step(self, action):
        done, is_timeout = self.np_random.random(2) < (self.done_probability, 0.5)
        return self.sample_frame(), self.np_random.normal(), done and not is_timeout, done and is_timeout, {}


class GaussianArmsEnv(gym.Env):
    """One-step episodes: the reward of arm i is normal, with mean `means[i]` and standard deviation `stds[i]`."""

    observation_space = spaces.Box(0, 1, (1,), np.float32)

    def __init__(self, means=(0.0, 0.0), stds=(1.0, 1.0), start=0):
        self.means, self.stds = means, stds
        self.action_space = spaces.Discrete(len(means), start=start)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.ones(1, np.float32), {}

    def step(self, action):
        assert action in self.action_space
        arm = action - self.action_space.start
        return np.ones(1, np.float32), self.np_random.normal(self.means[arm], self.stds[arm]), True, False, {}


class CueEnv(gym.Env):
    """Five-step episodes. Each observation encodes the action with reward 1, as a vector, image, Dict or index."""

    action_space = spaces.Discrete(2)

    def __init__(self, kind="vector"):
        self.kind = kind
        image = spaces.Box(0, 255, (36, 36, 1), np.uint8)
        self.observation_space = {
            "vector": spaces.Box(0, 1, (2,), np.float32),
            "index": spaces.Discrete(2),
            "image": image,
            "dict": spaces.Dict(cue=spaces.Discrete(2), image=image),
        }[kind]

    def encode_cue(self, cue):
        image = np.zeros((36, 36, 1), np.uint8)
        image[18 * cue : 18 * cue + 18] = 255
        vector = np.eye(2, dtype=np.float32)[cue]
        return {"vector": vector, "index": cue, "image": image, "dict": {"cue": cue, "image": image}}[self.kind]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count, self.cue = 0, int(self.np_random.integers(2))
        return self.encode_cue(self.cue), {}

    def step(self, action):
        reward = float(action == self.cue)
        self.step_count, self.cue = self.step_count + 1, int(self.np_random.integers(2))
        return self.encode_cue(self.cue), reward, self.step_count == 5, False, {}


class DelayedRecallEnv(gym.Env):
    """The first observation encodes a bit; the third action has reward 1 if it equals that bit."""

    observation_space, action_space = spaces.Box(-1, 1, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bit, self.t = self.np_random.integers(2), 0
        return np.float32([2 * self.bit - 1]), {}

    def step(self, action):
        self.t += 1
        return np.float32([0]), float(self.t == 3 and action == self.bit), self.t == 3, False, {}


class RecordingBonus(Bonus):
    """Returns the next observation as the score, and records every transition passed to `update`."""

    default_coef = 1.0
    learned = ("seen",)

    def __init__(self, *spaces, **options):
        super().__init__(*spaces, **options)
        self.seen = []

    def score(self, batch):
        return batch.next_obs.astype(float)

    def update(self, batch):
        columns = batch.env_ids, batch.obs, batch.actions, batch.next_obs, batch.first
        self.seen += zip(*(column.tolist() for column in columns), strict=True)


class SpyBonus(Bonus):
    """Returns zero scores for any space, and keeps the last scored batch and every updated batch."""

    learned = ()

    def score(self, batch):
        self.scored = batch
        return np.zeros(len(batch))

    def update(self, batch):
        self.updates = [*getattr(self, "updates", []), batch]


def set_constant_quantiles(model, quantiles):
    """Make the online and target networks output `quantiles`, (heads, A, N) or (A, N), for every observation."""
    quantiles = torch.tensor(quantiles, dtype=torch.float32)
    for network in (model.quantile_net, model.quantile_net_target):
        with torch.no_grad():
            for parameter in network.parameters():
                parameter.zero_()
            if quantiles.ndim == 3:
                network.heads.biases[-1].copy_(quantiles.flatten(1).unsqueeze(1))
            else:
                network.quantile_net[-1].bias.copy_(quantiles.T.flatten())
