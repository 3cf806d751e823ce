"""Statistics of finished episodes: how often they succeed, and whether their returns are rising."""

import numpy as np

from explore_wrappers.utils.serialization import Stateful
from explore_wrappers.weighting.episodes import FIRST_EPISODE_COUNT, Episode

SUCCESS_WINDOW = 32  # episodes
PEAK_RETENTION = 0.8  # of the peak success rate; a strong bonus would steer a policy that has regressed further away
MIN_WINDOW_STEPS, MIN_WINDOW_EPISODES = 4096, 8
Z_THRESHOLD = 2.0
RISE_FACTOR, STALL_FACTOR = 0.5, 1.2
MAX_STALL_MULTIPLIER = 4.0
PLATEAU_START, PLATEAU_END = 2, 6  # the values of stall_count between which the plateau level rises from 0 to 1
TRIVIAL_GAIN_RATIO = 1.5
MAX_EARLY_GAIN_INTERVAL = 1500  # steps per episode with a gain, in the first window
REPEAT_TOLERANCE = 1e-3  # of the episode's gain


class ProgressTracker(Stateful):
    """Compares consecutive windows of episodes.

    Attributes:
        stall_multiplier: From 1 to `MAX_STALL_MULTIPLIER`. It falls after a window whose mean return is
            significantly above the reference window's, and rises after any other.
        stall_count: It is halved after such a window, and incremented after any other, up to `PLATEAU_END`.
        trivial_gain: A gain up to this is no success, since an untrained policy gets it too. It is 0 unless most of
            the first episodes had about the same gain before their last step.
        has_early_gains: Whether episodes with a gain before their last step were frequent in the first window.
        repeat_count: The number of consecutive successes with the return of the episode before.
    """

    learned = (
        *("episode_count", "success_rate", "peak_success_rate", "last_return", "repeat_count"),
        *("stall_multiplier", "stall_count", "window_returns", "window_steps", "reference"),
        *("first_gains", "trivial_gain", "early_gain_count", "has_early_gains"),
    )

    def __init__(self) -> None:
        self.episode_count = self.repeat_count = self.window_steps = self.stall_count = 0
        self.success_rate = self.peak_success_rate = self.last_return = self.trivial_gain = 0.0
        self.first_gains: list[float] = []
        self.early_gain_count, self.has_early_gains = 0, False
        self.stall_multiplier = 1.0
        self.window_returns: list[float] = []
        self.reference: tuple[float, float] | None = None  # a mean return and its squared standard error

    def add_episode(self, episode: Episode, step_factor: float = 1.0) -> None:
        """Record a finished episode. `step_factor` multiplies a window's minimum number of steps."""
        self.episode_count += 1
        self.success_rate += (self.is_success(episode) - self.success_rate) / min(self.episode_count, SUCCESS_WINDOW)
        if episode.is_initial:
            self._record_first_gain(episode.previous_gain)
        if self.reference is None:
            self.early_gain_count += episode.previous_gain > 0
        if self.episode_count >= SUCCESS_WINDOW:
            self.peak_success_rate = max(self.peak_success_rate, self.success_rate)
        is_repeat = abs(episode.total_reward - self.last_return) < REPEAT_TOLERANCE * episode.gain
        self.repeat_count, self.last_return = is_repeat * (self.repeat_count + 1), episode.total_reward
        self.window_returns.append(episode.total_reward)
        self.window_steps += episode.length
        if self.window_steps >= step_factor * MIN_WINDOW_STEPS and len(self.window_returns) >= MIN_WINDOW_EPISODES:
            if self.reference is None:
                self.has_early_gains = self.window_steps <= MAX_EARLY_GAIN_INTERVAL * self.early_gain_count
            self._close_window()

    def is_success(self, episode: Episode) -> bool:
        return episode.gain > self.trivial_gain

    def estimate_success_rate(self, running_successes: int) -> float:
        """Return the recent success rate, counting the running episodes that have succeeded already."""
        finished = min(self.episode_count, SUCCESS_WINDOW)
        rate = (self.success_rate * finished + running_successes) / max(finished + running_successes, 1)
        return max(rate, PEAK_RETENTION * self.peak_success_rate)

    def get_plateau_level(self) -> float:
        """Return 0 while the return rises, and up to 1 once it has not risen for several windows."""
        return max(self.stall_count - PLATEAU_START, 0) / (PLATEAU_END - PLATEAU_START)

    def _record_first_gain(self, gain: float) -> None:
        self.first_gains.append(gain)
        if len(self.first_gains) == FIRST_EPISODE_COUNT:
            lower, upper = np.quantile(self.first_gains, [0.25, 0.75], method="nearest").tolist()
            if 0 < upper <= TRIVIAL_GAIN_RATIO * lower:
                self.trivial_gain = TRIVIAL_GAIN_RATIO * upper
                self.success_rate = self.peak_success_rate = 0.0

    def _close_window(self) -> None:
        returns = np.array(self.window_returns)
        mean, squared_error = float(returns.mean()), float(returns.var(ddof=1)) / len(returns)
        self.window_returns, self.window_steps = [], 0
        if self.reference is not None:
            reference_mean, reference_error = self.reference
            has_risen = mean - reference_mean > Z_THRESHOLD * (squared_error + reference_error) ** 0.5
            self.stall_multiplier = min(
                max(self.stall_multiplier * (RISE_FACTOR if has_risen else STALL_FACTOR), 1.0), MAX_STALL_MULTIPLIER
            )
            self.stall_count = self.stall_count // 2 if has_risen else min(self.stall_count + 1, PLATEAU_END)
            if not has_risen and mean >= reference_mean:
                return  # the reference is kept, so that a slow rise accumulates
        self.reference = mean, squared_error
