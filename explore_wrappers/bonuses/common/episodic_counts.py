"""The base class of neural bonuses that are scaled by an episodic visit count."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np

from explore_wrappers.bonuses.base import ScoredBatch, select_inputs
from explore_wrappers.bonuses.common.memory import EpisodeCounts
from explore_wrappers.bonuses.common.neural import NeuralBonus
from explore_wrappers.features.simhash import StateKeys
from explore_wrappers.transitions import Transitions


class EpisodicCountBonus(NeuralBonus):
    """Scales a neural bonus by a function of the next state's visit count in its episode.

    Discrete states are counted exactly, and continuous states by their SimHash code.

    Args:
        max_episode_states: The capacity of each env's episodic memory, which is cleared when it is exceeded.
    """

    learned: ClassVar[tuple[str, ...]] = (*NeuralBonus.learned, "state_keys")
    rescorable = False

    def __init__(self, *spaces: Any, max_episode_states: int = 100_000, **options: Any) -> None:
        super().__init__(*spaces, **options)
        self.state_keys = StateKeys(self.get_input_leaves(), self.rng)
        self.episodes = EpisodeCounts(max_episode_states)

    @abstractmethod
    def compute_visit_scale(self, visit_counts: np.ndarray) -> np.ndarray:
        """Return the multiplier of each score. `visit_counts` includes the current visit."""

    def score_batch(self, batch: Transitions) -> ScoredBatch:
        scored, keys = super().score_batch(batch), self.state_keys(select_inputs(batch))
        scale = self.compute_visit_scale(self.episodes.get_visit_counts(batch, keys) + 1)
        return ScoredBatch(batch, scored.scores * scale, scored.encoding, keys)

    def update_episodic_memory(self, scored: ScoredBatch) -> None:
        super().update_episodic_memory(scored)
        self.episodes.add(scored.batch, scored.intermediates)

    def update_learned_state(self, scored: ScoredBatch) -> None:
        super().update_learned_state(scored)
        self.state_keys.warm_up(select_inputs(scored.batch))
