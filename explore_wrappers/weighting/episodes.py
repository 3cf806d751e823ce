"""Follows each env's episode, and finds its gains in the extrinsic reward alone."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from explore_wrappers.utils.serialization import Stateful
from explore_wrappers.weighting.reward_profile import RewardProfile

GAMMA = 0.99  # assumed, since a wrapper does not know the agent's
FIRST_EPISODE_COUNT = 16
MAX_RARE_TERMINATIONS = 2  # among the first episodes
# The first rewards and episodes are those of this many envs. Of thousands, they would be only the first step's
# rewards and the shortest episodes.
SAMPLED_ENV_COUNT = 16
MAX_EPISODE_STEPS = 5000  # a longer episode counts as several, so that an endless one is evaluated too


@dataclass(slots=True)
class Episode:
    """A running episode.

    Attributes:
        gain: Its largest gain, or 0.
        previous_gain: The same without the newest step, which may be a goal.
        is_over: Set at its last step.
        is_initial: Set then if it is one of the first `FIRST_EPISODE_COUNT` episodes.
    """

    total_reward: float = 0.0
    last_reward: float = 0.0
    length: int = 0
    gain: float = 0.0
    previous_gain: float = 0.0
    is_over: bool = False
    is_initial: bool = False


class EpisodeTracker(Stateful):
    """A gain is a reward above `profile.gain_threshold`, or reaching a goal."""

    learned = ("profile", "initial_episode_count", "first_terminations", "is_explored")

    def __init__(self) -> None:
        self.profile = RewardProfile()
        self.initial_episode_count = self.first_terminations = 0
        self.is_explored = False  # whether the search for new states has ended
        self.running: dict[int, Episode] = {}

    @property
    def terminates_often(self) -> bool:
        return self.first_terminations > MAX_RARE_TERMINATIONS

    def classify_termination(self, reward: float) -> Literal["goal", "failure", "ambiguous"]:
        """Classify a termination by its reward.

        Under a step cost, a goal and a death can both do no more than save the remaining costs. Such a termination
        is a goal if the first episodes rarely reached it, or if no state is left that could have a better reward.
        """
        if reward > self.profile.gain_threshold:
            return "goal"
        if not reward >= self.profile.step_reward < 0:
            return "failure"
        is_rare = self.initial_episode_count >= FIRST_EPISODE_COUNT and not self.terminates_often
        return "goal" if is_rare or self.is_explored else "ambiguous"

    def record_step(self, env_id: int, reward: float, terminated: bool, done: bool) -> Episode:
        """Add one step to the episode of `env_id`, and return that episode."""
        profile = self.profile
        episode = self.running.get(env_id) or self.running.setdefault(env_id, Episode(last_reward=reward))
        if env_id < SAMPLED_ENV_COUNT:
            profile.add_sample(env_id, reward, episode.last_reward, terminated)
        episode.total_reward += reward
        episode.last_reward = reward
        episode.length += 1
        episode.previous_gain = episode.gain
        gain = reward - profile.gain_threshold
        if terminated and self.classify_termination(reward) == "goal":
            gain = max(gain, -profile.step_reward / (1 - GAMMA))
        if gain > episode.gain:
            episode.gain = gain
        if done or episode.length >= MAX_EPISODE_STEPS:
            episode.is_over = True
            episode.is_initial = env_id < SAMPLED_ENV_COUNT and self.initial_episode_count < FIRST_EPISODE_COUNT
            self.first_terminations += terminated and episode.is_initial
            self.initial_episode_count += episode.is_initial
            del self.running[env_id]
        return episode

    def discard_episodes(self, reset_mask: np.ndarray | None) -> None:
        """Forget the running episodes of the envs in `reset_mask`, or of all."""
        self.running = (
            {} if reset_mask is None else {key: item for key, item in self.running.items() if not reset_mask[key]}
        )
