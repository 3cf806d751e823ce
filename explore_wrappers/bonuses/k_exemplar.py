"""EX2's K-exemplar model (Fu et al. 2017)."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import linear, pad, softplus

from explore_wrappers.bonuses.base import ScoredBatch
from explore_wrappers.bonuses.common.memory import EpisodeFeatures
from explore_wrappers.bonuses.common.neural import NetworkOutput
from explore_wrappers.bonuses.exemplar import Exemplar, compute_implied_density
from explore_wrappers.nn.networks import UserEncoder, compute_output_width, make_random_encoder
from explore_wrappers.transitions import Transitions
from explore_wrappers.utils.validation import check_number

NEWTON_STEPS = 6
RIDGE = 1e-3


@torch.no_grad()
def fit_heads(groups: Tensor, weights: Tensor, negatives: Tensor) -> Tensor:
    """Fit a class-balanced logistic regression of each group against `negatives`, with Newton's method.

    Args:
        groups: The features of each group's members, shape (n, K, width).
        weights: The members' weights, shape (n, K). They sum to 1 per group, and are 0 for padding.
        negatives: The features of the negatives, shape (m, width).

    Returns:
        The regression weights, shape (n, width).
    """
    n, _, width = groups.shape
    negative_products = (negatives.T[:, None] * negatives.T[None] / len(negatives)).flatten(0, 1)
    ridge = RIDGE * torch.eye(width, device=negatives.device)
    heads = groups.new_zeros(n, width)
    for _ in range(NEWTON_STEPS):
        group_outputs, negative_outputs = (
            (groups * heads[:, None]).sum(dim=2).sigmoid(),
            (heads @ negatives.T).sigmoid(),
        )
        gradient = negative_outputs @ negatives / len(negatives) - (
            (weights * (1 - group_outputs))[..., None] * groups
        ).sum(dim=1)
        group_hessian = groups.mT @ ((weights * group_outputs * (1 - group_outputs))[..., None] * groups)
        negative_hessian = linear(negative_outputs * (1 - negative_outputs), negative_products).view(n, width, width)
        # `solve` checks for errors on the host, which a CUDA graph cannot capture. The matrix is never singular.
        heads -= torch.linalg.solve_ex(group_hessian + negative_hessian + ridge, gradient + RIDGE * heads)[0]
    return heads


class KExemplar(Exemplar):
    """Shared hidden layers, with a linear head for the group of the next state and the `k` - 1 states before it.

    As in the paper, a head is fitted to its group before the state is scored, but by Newton's method and at each step.
    The shared layers train after scoring, on groups of size 1.

    Args:
        k: The group size.
        n_negatives: The number of earlier states that each head is fitted against.
        encoder: A torch module, or a function that returns one, to use instead of the default encoder.
        features: The output width of the shared layers.
        hidden: The width of the hidden layers.
        cnn: The image encoder: "small" or "nature".

    References:
        Fu et al. 2017, "EX2: Exploration with Exemplar Models for Deep Reinforcement Learning".
    """

    learned = (*Exemplar.learned, "negatives")
    rescorable = False

    def __init__(
        self,
        *spaces: Any,
        k: int = 5,
        n_negatives: int = 256,
        encoder: UserEncoder | None = None,
        features: int = 16,
        hidden: int = 128,
        cnn: str = "small",
        **options: Any,
    ) -> None:
        super().__init__(*spaces, **options)
        check_number("k", k, 1, 1000, integer=True)
        check_number("n_negatives", n_negatives, 1, integer=True)
        self.k, self.n_negatives = k, n_negatives
        with self.build_networks(self.inputs) as networks:
            self.encoder = networks["encoder"] = make_random_encoder(self.inputs.shapes, encoder, cnn, hidden, features)
            width = compute_output_width(self.encoder, self.inputs.shapes) + 1
        self.recent_features = EpisodeFeatures(max(k - 1, 1), width)
        self.negatives = np.eye(1, width, width - 1, np.float32)  # only the bias, until the first update

    def forward(self, input_tensors: list[Tensor], *extra_inputs: Any) -> NetworkOutput:
        return NetworkOutput(self._compute_features(input_tensors), tuple(input_tensors))

    def compute_density(self, batch: Transitions, output: np.ndarray) -> np.ndarray:
        sizes = 1 + np.minimum(self.recent_features.get_sizes(batch), self.k - 1)
        preceding = self.recent_features.get_features(batch.env_ids)[:, : self.k - 1]
        groups = np.concatenate([output[:, None], preceding], axis=1)
        weights = ((np.arange(self.k) < sizes[:, None]) / sizes[:, None]).astype(np.float32)
        heads = fit_heads(*map(torch.from_numpy, (groups, weights, self.negatives)))
        return compute_implied_density((heads * torch.from_numpy(output)).sum(dim=1).double().sigmoid().numpy(), sizes)

    def update_episodic_memory(self, scored: ScoredBatch) -> None:
        self.recent_features.add(scored.batch.env_ids, scored.batch.first, scored.encoding.output)

    def compute_loss(self, *training_batch: Tensor) -> Tensor:
        exemplars, negatives = (
            self._compute_features(training_batch),
            self._compute_features(self.sample_negatives(len(training_batch[0]))),
        )
        with torch.autocast(negatives.device.type, enabled=False):
            # The loss has zero gradient with respect to optimal heads, so they need no graph.
            heads = fit_heads(exemplars[:, None], torch.ones_like(exemplars[:, :1]), negatives)
            return softplus(-(heads * exemplars).sum(dim=1)).mean() + softplus(heads @ negatives.T).mean()

    def refresh_derived_state(self) -> None:
        self.negatives = self._compute_features(self.sample_negatives(self.n_negatives)).numpy(force=True)

    def _compute_features(self, input_tensors: Any) -> Tensor:
        return pad(self.encoder.forward(*input_tensors).float().tanh(), (0, 1), value=1.0)
