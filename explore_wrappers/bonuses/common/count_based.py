"""The formulas and the episodic memory of count-based bonuses."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from explore_wrappers.bonuses.base import ScoredBatch, StandardBonus
from explore_wrappers.bonuses.common.count_tables import CountMinSketch, ExactTable
from explore_wrappers.bonuses.common.memory import EpisodeCounts
from explore_wrappers.transitions import Transitions
from explore_wrappers.utils.validation import check_choice

# Functions of the visit count N and the transition count t, both including the current transition.
FORMS: dict[str, Callable[[np.ndarray, int], np.ndarray]] = {
    "sqrt": lambda visits, _: visits**-0.5,
    "inverse": lambda visits, _: 1 / visits,
    "ucb": lambda visits, t: np.sqrt(2 * np.log(t) / visits),
}


class CountBasedBonus(StandardBonus):
    """The base class of count-based bonuses. A subclass sets `table` and implements `compute_keys`.

    Args:
        form: The function of the visit count N: "sqrt" for 1 / sqrt(N), "inverse" for 1 / N, or "ucb" for
            sqrt(2 ln t / N).
        episodic: Return 1 on the first visit in an episode, and 0 on later visits.
        lifelong: Count across episodes. With `episodic`, the first visit returns `form` instead of 1.
            None means `not episodic`.
        max_episode_states: The capacity of each env's episodic memory, which is cleared when it is exceeded.
    """

    learned: ClassVar[tuple[str, ...]] = ("table", "transitions")
    table: ExactTable | CountMinSketch

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        *,
        form: str = "sqrt",
        episodic: bool = False,
        lifelong: bool | None = None,
        max_episode_states: int = 100_000,
        **options: Any,
    ) -> None:
        super().__init__(observation_space, action_space, **options)
        check_choice("form", form, FORMS)
        self.form = form
        self.episodic = episodic
        self.lifelong = not episodic if lifelong is None else lifelong
        if not (self.episodic or self.lifelong):
            raise ValueError("At least one of episodic and lifelong must be True; got episodic=False, lifelong=False.")
        self.rescorable = self.supports_relabeling({"episodic": episodic})
        self.transitions = 0
        self.episodes = EpisodeCounts(max_episode_states)

    @classmethod
    def supports_relabeling(cls, options: Mapping[str, Any]) -> bool:
        return not options.get("episodic")

    @abstractmethod
    def compute_keys(self, batch: Transitions) -> list[int]:
        """Return the 64-bit count key of each transition."""

    def score_batch(self, batch: Transitions) -> ScoredBatch:
        keys = self.compute_keys(batch)
        scores = FORMS[self.form](self.table.get_counts(keys) + 1, self.transitions + 1) if self.lifelong else 1.0
        if self.episodic:
            scores = scores * (self.episodes.get_visit_counts(batch, keys) == 0)
        return ScoredBatch(batch, np.asarray(scores), keys)

    def update_episodic_memory(self, scored: ScoredBatch) -> None:
        if self.episodic:
            self.episodes.add(scored.batch, scored.encoding)

    def update_learned_state(self, scored: ScoredBatch) -> None:
        if self.lifelong:
            self.table.add(scored.encoding)
        self.transitions += len(scored.batch)
