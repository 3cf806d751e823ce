"""State entropy maximization with random encoders (Seo et al. 2021)."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from explore_wrappers.bonuses.base import ScoredBatch
from explore_wrappers.bonuses.common.memory import Reservoir
from explore_wrappers.bonuses.common.neural import NetworkOutput, NeuralBonus
from explore_wrappers.features.inputs import Inputs
from explore_wrappers.features.simhash import WARMUP_STEPS
from explore_wrappers.nn.networks import UserEncoder, make_random_encoder
from explore_wrappers.transitions import Transitions
from explore_wrappers.utils.validation import check_number


class RE3(NeuralBonus):
    """ln(1 + the distance to the `k`-th nearest earlier state), under a frozen random encoder.

    The paper stores every state; this stores a uniform sample. The sample is cleared once, when the input statistics
    are frozen, so that the stored features do not drift.

    Args:
        k: The rank of the neighbor.
        max_states: The size of the sample.
        warmup: The number of transitions to fit the input statistics to. None uses 1,000 steps of each env.
        encoder: A torch module, or a function that returns one, to use instead of the default encoder.
        features: The width of the features.
        hidden: The width of the hidden layers.
        cnn: The image encoder: "small" or "nature".
        image_size: The maximum image side. Larger sides are downsampled.

    References:
        Seo et al. 2021, "State Entropy Maximization with Random Encoders for Efficient Exploration".
    """

    learned = (*NeuralBonus.learned, "reservoir")
    _counts_steps = False

    def __init__(
        self,
        *spaces: Any,
        k: int = 3,
        max_states: int = 4096,
        warmup: int | None = None,
        encoder: UserEncoder | None = None,
        features: int = 50,
        hidden: int = 128,
        cnn: str = "small",
        image_size: int = 42,
        **options: Any,
    ) -> None:
        super().__init__(*spaces, **options)
        check_number("k", k, 1, integer=True)
        self.k, self.warmup = k, WARMUP_STEPS if warmup is None else warmup
        check_number("warmup", self.warmup, 0, integer=True)
        self._counts_steps = warmup is None
        self.reservoir = Reservoir(max_states)
        inputs = Inputs(self.get_input_leaves(), image_size)
        with self.build_networks(inputs) as networks:
            self.encoder = networks["encoder"] = make_random_encoder(inputs.shapes, encoder, cnn, hidden, features)
            self.encoder.requires_grad_(False)

    def forward(self, input_tensors: list[Tensor], *extra_inputs: Any) -> NetworkOutput:
        return NetworkOutput(self.encoder.forward(*input_tensors), ())

    def score_batch(self, batch: Transitions) -> ScoredBatch:
        forward_pass = self.run_networks(batch)
        differences = features = forward_pass.output
        if self.reservoir.added:
            stored, squared_norms = self.reservoir.get_columns()
            # One matrix multiplication ranks the neighbors. It is imprecise for small distances, so recompute the k-th.
            ranks = torch.addmm(*map(torch.from_numpy, (squared_norms, features, stored.T)), alpha=-2)
            neighbors = ranks.topk(min(self.k, len(stored)), largest=False).indices[:, -1].numpy()
            differences = features - stored[neighbors]
        return ScoredBatch(batch, np.log1p(np.linalg.norm(differences, axis=1)), forward_pass)

    def update_learned_state(self, scored: ScoredBatch) -> None:
        features = scored.encoding.output
        self.reservoir.add([features, np.einsum("ij,ij->i", features, features)], self.rng)
        if self._counts_steps:
            self.warmup = max(self.warmup, WARMUP_STEPS * len(features))
        fitted_count = self.standardizers[0].count
        super().update_learned_state(scored)
        if self.transitions >= self.warmup and self.standardizers[0].count != fitted_count:  # the final refit
            self.reservoir.clear()
