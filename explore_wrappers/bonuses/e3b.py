"""Exploration via elliptical episodic bonuses (Henaff et al. 2022)."""

from typing import Any

import numpy as np
import torch
from scipy.linalg.blas import dger
from torch import Tensor

from explore_wrappers.bonuses.base import ScoredBatch
from explore_wrappers.bonuses.common.dynamics import DynamicsBonus
from explore_wrappers.bonuses.common.memory import iterate_episode_starts
from explore_wrappers.transitions import Transitions
from explore_wrappers.utils.validation import check_number


def add_outer_product(inverse: np.ndarray, projection: np.ndarray, leverage: float) -> np.ndarray:
    """Return (C + phi phiᵀ)⁻¹ by the Sherman-Morrison formula.

    Args:
        inverse: C⁻¹, which is overwritten if it is in Fortran order.
        projection: C⁻¹ phi.
        leverage: phiᵀ C⁻¹ phi.
    """
    return dger(-1 / (1 + leverage), projection, projection, a=inverse, overwrite_a=True)


class E3B(DynamicsBonus):
    """phi(s')ᵀ C⁻¹ phi(s'), where C is `ridge` I plus the outer products of the episode's earlier features.

    As in the paper, a step is scored by the state that it reaches. The authors' code returns that value one step later.

    Args:
        ridge: The diagonal of C at the start of an episode.
        include_reset: Add the observation from `reset` to C, and score an episode's first step as 0, as the authors'
            code does. If False, that observation is omitted and the first step is scored.

    References:
        Henaff et al. 2022, "Exploration via Elliptical Episodic Bonuses".
    """

    learned = (*DynamicsBonus.learned, "include_reset")
    default_learning_rates = (1e-4, 1e-4)  # feature drift within an episode invalidates its covariance
    rescorable = False

    def __init__(self, *spaces: Any, ridge: float = 0.1, include_reset: bool = True, **options: Any) -> None:
        super().__init__(*spaces, **options)
        check_number("ridge", ridge, 1e-6)
        self.include_reset = include_reset
        self._initial_inverse = np.eye(self.features) / ridge
        self.inverses: dict[int, np.ndarray] = {}  # C⁻¹ by env

    def compute_output(self, phi: Tensor, actions: Tensor, next_phi: Tensor) -> Tensor:
        return torch.stack([phi, next_phi])

    def score_batch(self, batch: Transitions) -> ScoredBatch:
        forward_pass = self.run_networks(batch)
        features, next_features = forward_pass.output.astype(float)
        inverses = [
            self._make_first_inverse(features[row])
            if is_start or env_id not in self.inverses
            else self.inverses[env_id]
            for row, (env_id, is_start) in enumerate(iterate_episode_starts(batch))
        ]
        projections = np.array([inverse.dot(phi) for inverse, phi in zip(inverses, next_features, strict=True)])
        leverages = np.einsum("ij,ij->i", next_features, projections).clip(min=0)
        scores = leverages * ~batch.first if self.include_reset else leverages
        return ScoredBatch(batch, scores, forward_pass, (inverses, projections, leverages))

    def update_episodic_memory(self, scored: ScoredBatch) -> None:
        super().update_episodic_memory(scored)
        for env_id, *operands in zip(scored.batch.env_ids.tolist(), *scored.intermediates, strict=True):
            self.inverses[env_id] = add_outer_product(*operands)

    def _make_first_inverse(self, reset_phi: np.ndarray) -> np.ndarray:
        """Return a new C⁻¹ for the first step of an episode whose first observation has the features `reset_phi`."""
        inverse = self._initial_inverse.copy(order="F")
        if not self.include_reset:
            return inverse
        projection = inverse.dot(reset_phi)
        return add_outer_product(inverse, projection, reset_phi.dot(projection))
