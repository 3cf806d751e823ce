"""The episodes with the highest extrinsic returns, for self-imitation."""

import numpy as np
import torch
from torch import Tensor

from explore_wrappers.nn.compilation.graph import list_tensors
from explore_wrappers.sb3.buffers.rollout import Rollout
from explore_wrappers.transitions import Batch, map_arrays
from explore_wrappers.utils.serialization import Stateful
from explore_wrappers.weighting.episodes import Episode, EpisodeTracker

CAPACITY = 16  # episodes
RECENT_EPISODE_COUNT = 100
MIN_RECENT_EPISODE_COUNT = 8
OUTLIER_STDS = 4.0
MAX_EPISODE_STEPS = 1000  # of a longer episode, only the end is kept
MAX_BYTES = 2**27  # of all running and stored episodes


class BestEpisodes(Stateful):
    """Stores the best successful episodes, and samples from those that are far better than the recent ones.

    Attributes:
        episodes: Each stored episode's return and its (observations, actions), best first.
        recent_returns: The returns of the last episodes.
    """

    learned = ("episodes", "recent_returns", "tracker")

    def __init__(self) -> None:
        self.episodes: list[tuple[float, Batch]] = []
        self.recent_returns: list[float] = []
        self.tracker = EpisodeTracker()
        self._history: Batch = None  # the (observations, actions) of the running episodes, (steps, envs, ...)
        self._examples: Batch = None
        self._has_outliers = False

    def add_rollout(self, rollout: Rollout) -> None:
        """Store the episodes that end in `rollout`, and select those to imitate."""
        step_count, env_count = rollout.dones.shape
        steps = rollout.get_observations(slice(rollout.dones.size)), rollout.actions
        step_bytes = sum(tensor[0].nbytes for tensor in list_tensors(steps))
        max_length = int(np.clip(MAX_BYTES // (step_bytes * (env_count + CAPACITY)), 1, MAX_EPISODE_STEPS))
        history = map_arrays(lambda tensor: tensor.unflatten(0, (step_count, env_count)), steps)
        self.tracker.discard_episodes(rollout.episode_starts[0])
        if self.tracker.running:
            history = map_arrays(lambda *parts: torch.cat(parts), self._history, history)
        offset = len(history[1]) - step_count
        columns = rollout.rewards[..., 0], rollout.dones & ~rollout.truncated, rollout.dones
        for index, outcome in enumerate(zip(*(column.ravel().tolist() for column in columns), strict=True)):
            step, env = divmod(index, env_count)
            if (episode := self.tracker.record_step(env, *outcome)).is_over:
                end = offset + step + 1
                self._add_episode(episode, history, (slice(end - min(episode.length, max_length), end), env))
        kept_length = min(max((episode.length for episode in self.tracker.running.values()), default=1), max_length)
        # Without an offset, `history` may be a view of the rollout, which the next one overwrites.
        self._history = map_arrays(
            lambda tensor: tensor[-kept_length:] if offset else tensor[-kept_length:].clone(), history
        )
        outliers = self._select_outliers()
        self._has_outliers = bool(outliers)
        device = rollout.actions.device
        self._examples = map_arrays(lambda *parts: torch.cat(parts).to(device), *outliers) if outliers else steps

    def sample(self, size: int) -> tuple[Batch, Tensor, Tensor]:
        """Return `size` observations and actions, and their weight.

        Without an episode to imitate, they are from the rollout with weight 0, so that one compiled graph serves both.
        """
        actions = self._examples[1]
        rows = torch.randint(len(actions), (size,), device=actions.device)
        obs, actions = map_arrays(lambda tensor: tensor.index_select(0, rows), self._examples)
        return obs, actions, torch.tensor(float(self._has_outliers), device=actions.device)

    def _add_episode(self, episode: Episode, history: Batch, index: tuple[slice, int]) -> None:
        episode_return = episode.total_reward
        self.recent_returns.append(episode_return)
        del self.recent_returns[:-RECENT_EPISODE_COUNT]
        if episode.gain and (len(self.episodes) < CAPACITY or episode_return > self.episodes[-1][0]):
            self.episodes.append((episode_return, map_arrays(lambda x: x[index].to("cpu", copy=True), history)))
            self.episodes.sort(key=lambda item: -item[0])
            del self.episodes[CAPACITY:]

    def _select_outliers(self) -> list[Batch]:
        if len(self.recent_returns) < MIN_RECENT_EPISODE_COUNT:
            return []
        threshold = np.median(self.recent_returns) + OUTLIER_STDS * np.std(self.recent_returns)
        return [steps for episode_return, steps in self.episodes if episode_return > threshold]
