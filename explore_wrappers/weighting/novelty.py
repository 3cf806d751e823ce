"""Statistics of a normalized, centered bonus."""

import math
from collections import defaultdict

from explore_wrappers.utils.serialization import Stateful

# A scale is the root mean square of a reward's sum under this decay, which is a typical agent's gamma times lambda.
TRACE_DECAY = 0.94
MIN_SCALE = 0.5  # bounds coef while the bonus barely varies
RECENT_MIN_RATE = 0.1  # per interval


class NoveltyStatistics(Stateful):
    """Tracks the size of a bonus and its recent minimum.

    Attributes:
        recent_min: The recent minimum, which is that of the most familiar states.
    """

    learned = ("step_count", "trace_power", "recent_min", "interval_min")

    def __init__(self) -> None:
        self.step_count = 0
        self.trace_power = self.recent_min = self.interval_min = 0.0
        self._traces: defaultdict[int, float] = defaultdict(float)

    def add_sample(self, env_id: int, novelty: float, done: bool) -> None:
        """Record the bonus of one transition."""
        trace = TRACE_DECAY * self._traces[env_id] + novelty
        self._traces[env_id] = 0.0 if done else trace
        self.step_count += 1
        self.trace_power += (trace * trace - self.trace_power) / self.step_count
        if novelty < self.interval_min:
            self.interval_min = novelty

    def close_interval(self) -> None:
        """Average the minimum since the last call into `recent_min`."""
        self.recent_min += RECENT_MIN_RATE * (self.interval_min - self.recent_min)
        self.interval_min = 0.0

    def get_scale(self) -> float:
        """Return the root mean square of the bonus's decayed sum, over the whole run."""
        return max(math.sqrt(self.trace_power), MIN_SCALE)
