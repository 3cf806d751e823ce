"""The backward algorithm: episodes start ever earlier on a demonstration, as the policy learns to match its return."""

from itertools import islice
from typing import Any

import numpy as np

from explore_wrappers.archive.trajectories import Waypoint
from explore_wrappers.utils.serialization import Stateful

OUTCOME_WINDOW = 20  # episodes
RETURN_TOLERANCE = 0.1  # of the magnitude of the demonstration's return
MIN_SHIFT_STEPS = 10
SHIFT_FRACTION = 0.1  # of the distance from the start to the end
REAL_START_FRACTION = 0.05  # of the demonstration; an earlier start is replaced by the env's own reset
SOLVED_RATE, UNSOLVED_RATE = 0.9, 0.5


class BackwardCurriculum(Stateful):
    """Holds the demonstration, which is the best successful trajectory, and the earliest start on it.

    Args:
        match_rate: The start moves back while more than this fraction of the episodes from it match, else forward.

    Attributes:
        demonstration: The last waypoint of the demonstration, or None before the first success.
        is_terminal: Whether the demonstration ends with the termination of its episode.
        start_step: The step of the demonstration at which the earliest episodes start.
        is_solved: Whether the policy matches the demonstration from the env's own reset.

    References:
        Salimans and Chen 2018, "Learning Montezuma's Revenge from a Single Demonstration".
    """

    learned = ("is_terminal", "start_step", "is_solved", "real_outcomes")

    def __init__(self, match_rate: float) -> None:
        self._match_rate = match_rate
        self.demonstration: Waypoint | None = None
        self.is_terminal = self.is_solved = False
        self.start_step = 0.0
        self.real_outcomes: list[bool] = []

    def accepts(self, total_reward: float, step: int) -> bool:
        """Return whether a successful trajectory is better than the demonstration."""
        return self.demonstration is None or not self.demonstration.is_better(total_reward, step)

    def set_demonstration(self, end: Waypoint, is_terminal: bool) -> None:
        """Replace the demonstration. The start is at its end again only if the old one does not match it."""
        previous, self.demonstration, self.is_terminal = self.demonstration, end, is_terminal
        if previous is None or not self.is_match(previous.total_reward):
            self.start_step = max(end.step - MIN_SHIFT_STEPS, 0)
            self.is_solved, self.real_outcomes = False, []
            return
        previous_path = set(previous.get_path())
        branch_step = max((item.step for item in end.get_path() if item in previous_path), default=-1)
        if branch_step < self.start_step:  # the start is not on the new trajectory, so keep its relative position
            self.start_step = self.start_step * end.step / previous.step

    def is_match(self, total_reward: float) -> bool:
        """Return whether the return of a successful trajectory is within the tolerance of the demonstration's."""
        if self.demonstration is None:
            return False
        target = self.demonstration.total_reward
        return total_reward >= target - RETURN_TOLERANCE * abs(target)

    def sample_start(self, rng: np.random.Generator) -> tuple[Waypoint | None, list[Any]]:
        """Draw a step up to one shift after `start_step`.

        Returns:
            The last restorable waypoint up to that step, and the actions that lead from it to the step. The waypoint
            is None for the env's own reset.
        """
        assert self.demonstration is not None
        step = min(int(self.start_step + rng.random() * self._compute_shift()), self.demonstration.step - 1)
        path = self.demonstration.get_path()
        index = max((index for index, item in enumerate(path) if item.step <= step and item.snapshot), default=None)
        if index is None or step < np.clip(REAL_START_FRACTION * self.demonstration.step, 1, MIN_SHIFT_STEPS):
            return None, []
        actions = (action for item in path[index + 1 :] for action in item.get_actions())
        return path[index], list(islice(actions, step - path[index].step))

    def record_backward_episode(self, first_step: int, has_matched: bool) -> None:
        """Move the start after an episode from `first_step`. The moves cancel at a rate of about `match_rate`."""
        if self.demonstration is None:
            return
        shift = self._compute_shift()
        if has_matched:
            self.start_step = max(min(self.start_step, first_step - shift), 0)
        elif first_step >= int(self.start_step):  # otherwise the start has moved forward since
            forward_shift = shift / 2 * self._match_rate / (1 - self._match_rate)
            self.start_step = min(self.start_step + forward_shift, self.demonstration.step - 1)

    def record_real_episode(self, has_matched: bool) -> None:
        """Count an episode that started from the env's own reset."""
        self.real_outcomes = [*self.real_outcomes, has_matched][-OUTCOME_WINDOW:]
        threshold = UNSOLVED_RATE if self.is_solved else SOLVED_RATE
        self.is_solved = sum(self.real_outcomes) >= threshold * OUTCOME_WINDOW

    def _compute_shift(self) -> int:
        assert self.demonstration is not None
        return max(MIN_SHIFT_STEPS, int(SHIFT_FRACTION * (self.demonstration.step - self.start_step)))
