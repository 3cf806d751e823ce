"""Rewarding impact-driven exploration (Raileanu and Rocktäschel 2020)."""

from typing import Any

import numpy as np
from torch import Tensor

from explore_wrappers.bonuses.common.episodic_counts import EpisodicCountBonus
from explore_wrappers.bonuses.icm import ICM


class RIDE(EpisodicCountBonus, ICM):
    """|phi(s') - phi(s)| / sqrt(the visit count of s' in this episode), on features that are trained as in ICM.

    Args:
        forward_weight: The weight w of the forward loss in (1 - w) L_I + w L_F. The default is the authors'. With
            ICM's 0.2, features change most when the agent turns, so it learns to spin.

    References:
        Raileanu and Rocktäschel 2020, "RIDE: Rewarding Impact-Driven Exploration for Procedurally-Generated
        Environments".
    """

    def __init__(self, *spaces: Any, forward_weight: float = 0.99, **options: Any) -> None:
        super().__init__(*spaces, forward_weight=forward_weight, **options)

    def compute_output(self, phi: Tensor, actions: Tensor, next_phi: Tensor) -> Tensor:
        return (next_phi.float() - phi.float()).norm(dim=1)

    def compute_visit_scale(self, visit_counts: np.ndarray) -> np.ndarray:
        return visit_counts**-0.5
