"""NovelD (Zhang et al. 2021)."""

from typing import Any

import numpy as np
from torch import Tensor

from explore_wrappers.bonuses.common.episodic_counts import EpisodicCountBonus
from explore_wrappers.bonuses.common.neural import NetworkOutput
from explore_wrappers.bonuses.rnd import RND
from explore_wrappers.transitions import Transitions
from explore_wrappers.utils.validation import check_number


class NovelD(EpisodicCountBonus, RND):
    """max(n(s') - `alpha` n(s), 0) on the first visit to s' in an episode, where n is the L2 norm of RND's error.

    Args:
        alpha: The weight of the previous state's novelty.

    References:
        Zhang et al. 2021, "NovelD: A Simple yet Effective Exploration Criterion".
    """

    def __init__(self, *spaces: Any, alpha: float = 0.5, **options: Any) -> None:
        if options.get("with_actions"):
            raise ValueError("with_actions must be False for NovelD, which compares the novelty of two states.")
        super().__init__(*spaces, **options)
        check_number("alpha", alpha, 0)
        self.alpha = alpha

    def read_extra_inputs(self, batch: Transitions) -> tuple[Any, ...]:
        return (self.read_previous_state(batch),)

    def forward(self, input_tensors: list[Tensor], *extra_inputs: Any) -> NetworkOutput:
        encoding, next_encoding = self.encode_transition(extra_inputs[0], input_tensors, self._compute_novelty)
        (novelty, _), (next_novelty, target) = encoding.output, next_encoding.output
        return NetworkOutput(
            (next_novelty - self.alpha * novelty).clamp(min=0), (target, *input_tensors), next_encoding
        )

    def compute_visit_scale(self, visit_counts: np.ndarray) -> np.ndarray:
        return visit_counts == 1

    def _compute_novelty(self, *input_tensors: Tensor) -> tuple[Tensor, Tensor]:
        target = self.target.forward(*input_tensors).float()
        return self.compute_squared_errors(target, *input_tensors).sum(dim=1).sqrt(), target
