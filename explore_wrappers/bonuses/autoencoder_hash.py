"""Counts of SimHash codes of an autoencoder's bits (Tang et al. 2017)."""

import copy
import math
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from explore_wrappers.bonuses.base import ScoredBatch
from explore_wrappers.bonuses.common.count_based import CountBasedBonus
from explore_wrappers.bonuses.common.count_tables import CountMinSketch
from explore_wrappers.bonuses.common.neural import NetworkOutput, NeuralBonus
from explore_wrappers.features.inputs import Inputs
from explore_wrappers.features.simhash import SimHash
from explore_wrappers.nn.compilation.method import CompileSetting
from explore_wrappers.nn.compilation.recorder import compute_outside_graph
from explore_wrappers.nn.networks import MLP, UserEncoder, compute_output_width, flatten_parts, make_encoder
from explore_wrappers.transitions import Transitions
from explore_wrappers.utils.validation import check_number

NOISE_AMPLITUDE = 0.3
BINARY_WEIGHT = 10.0


def compute_binary_penalty(bits: Tensor) -> Tensor:
    """Return (10 / K) times the sum of min(b², (1 - b)²): (n, K) -> (n,)."""
    return BINARY_WEIGHT * torch.minimum(bits, 1 - bits).square().mean(dim=1)


class Autoencoder(NeuralBonus):
    """The autoencoder of `AutoencoderHash`. Its `score` is the binarized bottleneck as ±1, shape (n, features)."""

    def __init__(
        self, *spaces: Any, encoder: UserEncoder | None, features: int, hidden: int, inputs: Inputs, **options: Any
    ) -> None:
        super().__init__(*spaces, **options)
        with self.build_networks(inputs) as networks:
            self.encoder = networks["encoder"] = make_encoder(inputs.shapes, encoder, "small", hidden, features)
            self.features = compute_output_width(self.encoder, inputs.shapes)
            # Without the paper's batch normalization, the penalty collapses all states to one code.
            self.norm = networks["norm"] = nn.BatchNorm1d(self.features)
            nn.init.constant_(self.norm.weight, 4.0)
            self.decoder = networks["decoder"] = MLP(self.features, hidden, sum(map(math.prod, inputs.shapes)))

    def forward(self, input_tensors: list[Tensor], *extra_inputs: Any) -> NetworkOutput:
        norm, features = self.norm, self.encoder.forward(*input_tensors).float()
        # The functional form uses the running statistics without changing the module's mode.
        logits = nn.functional.batch_norm(features, norm.running_mean, norm.running_var, norm.weight, norm.bias)
        return NetworkOutput(logits.sign(), tuple(input_tensors))

    def compute_loss(self, *training_batch: Tensor) -> Tensor:
        bits = self.norm.train(len(training_batch[0]) > 1)(self.encoder.forward(*training_batch).float()).sigmoid()
        (noise,) = compute_outside_graph(partial(self._sample_uniform_noise, bits.shape))
        reconstruction_loss = 0.5 * (self.decoder.forward(bits + noise) - flatten_parts(training_batch)).square().sum(
            dim=1
        )
        return (reconstruction_loss + compute_binary_penalty(bits)).mean()

    def _sample_uniform_noise(self, shape: torch.Size) -> list[Tensor]:
        return [self.to_tensor(self.rng.uniform(-NOISE_AMPLITUDE, NOISE_AMPLITUDE, shape).astype(np.float32))]


class AutoencoderHash(CountBasedBonus):
    """1 / sqrt(N), where N is the visit count of the SimHash code of the next state's binarized bottleneck.

    The autoencoder trains continuously. Codes come from a frozen copy whose rare refreshes change them.

    Args:
        bits: The SimHash code length.
        first_refit: The transition count at the first refresh. Later refreshes occur whenever the count has doubled.
        sketch_width: The number of cells in each of the count-min sketch's four rows.
        encoder: A torch module, or a function that returns one, to use instead of the default encoder.
        features: The width of the bottleneck.
        hidden: The width of the hidden layers.
        image_size: The maximum image side. Larger sides are downsampled.
        frame_stack: The number of frames in a stacked image. Only the newest is read.
        learning_rate: Adam's learning rate. None uses 1e-3, or 1e-4 for images.
        batch_size: Transitions per gradient step. None starts at 32, or 128 for images, and doubles up to 256.
        compile: Run the networks as compiled code, or as CUDA graphs. "auto" compiles a long CPU run.

    References:
        Tang et al. 2017, "#Exploration: A Study of Count-Based Exploration for Deep Reinforcement Learning".
    """

    learned = (*CountBasedBonus.learned, "online_autoencoder", "frozen_autoencoder", "simhash", "next_refit")
    default_coef = 0.005

    def __init__(
        self,
        *spaces: Any,
        bits: int = 32,
        first_refit: int = 2000,
        sketch_width: int = 2**20,
        encoder: UserEncoder | None = None,
        features: int = 64,
        hidden: int = 128,
        image_size: int = 42,
        frame_stack: int = 1,
        learning_rate: float | None = None,
        batch_size: int | None = None,
        compile: CompileSetting = "auto",
        **options: Any,
    ) -> None:
        super().__init__(*spaces, **options)
        check_number("first_refit", first_refit, 1, integer=True)
        self.online_autoencoder = Autoencoder(
            *spaces,
            encoder=encoder,
            features=features,
            hidden=hidden,
            inputs=Inputs(self.get_input_leaves(), image_size, frame_stack=frame_stack),
            learning_rate=learning_rate,
            batch_size=batch_size,
            compile=compile,
            keys=self.keys,
            device=self.device,
            seed=int(self.rng.integers(2**63)),
        )
        self.frozen_autoencoder = copy.deepcopy(self.online_autoencoder)
        self.next_refit = first_refit
        self.simhash = SimHash(
            np.zeros(self.online_autoencoder.features), np.ones(self.online_autoencoder.features), bits, 0, self.rng
        )
        self.table = CountMinSketch(sketch_width)
        self.signature |= self.online_autoencoder.signature | {"bits": bits, "sketch_width": sketch_width}

    def compute_keys(self, batch: Transitions) -> list[int]:
        return self.simhash(self.frozen_autoencoder.score(batch))

    def compute_predictor_loss(self) -> float | None:
        return self.online_autoencoder.compute_predictor_loss()

    def update_learned_state(self, scored: ScoredBatch) -> None:
        super().update_learned_state(scored)
        self.online_autoencoder.update(scored.batch)
        if self.transitions >= self.next_refit:
            self.frozen_autoencoder.load_state_dict(copy.deepcopy(self.online_autoencoder.state_dict()))
            self.next_refit = 2 * self.transitions
