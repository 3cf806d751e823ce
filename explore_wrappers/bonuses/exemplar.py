"""Exploration with exemplar models (EX2, Fu et al. 2017): novelty is discriminability from earlier states."""

import copy
from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor, nn
from torch.nn.functional import softplus

from explore_wrappers.bonuses.base import ScoredBatch
from explore_wrappers.bonuses.common.memory import Reservoir
from explore_wrappers.bonuses.common.neural import NetworkOutput
from explore_wrappers.bonuses.common.replay import ReplayBonus
from explore_wrappers.features.inputs import Inputs
from explore_wrappers.nn.compilation.recorder import compute_outside_graph
from explore_wrappers.nn.networks import MLP, UserEncoder, compute_output_width, make_random_encoder
from explore_wrappers.transitions import Transitions
from explore_wrappers.utils.running_median import RecentMedians
from explore_wrappers.utils.validation import check_choice, check_number

PROBABILITY_CLIP = 1e-5
SCORING_SAMPLES = 16
NEGATIVE_COUNT = 32


def compute_implied_density(discriminator: np.ndarray, group_size: np.ndarray | int = 1) -> np.ndarray:
    """Return p = (1 - D) / (K D), where D is the optimal discriminator's output on one of K exemplars."""
    discriminator = discriminator.clip(PROBABILITY_CLIP, 1 - PROBABILITY_CLIP)
    return (1 - discriminator) / (group_size * discriminator)


class Exemplar(ReplayBonus):
    """The base class of exemplar bonuses. A subclass estimates the density p of the next state.

    The authors' code fits the networks to a rollout, in about 32 passes, before it scores that rollout. A wrapper
    returns each reward at once, so the networks train on a state after it is scored. `replay_size=4000` with
    `replay_ratio=32` gives the authors' passes; the default is one pass, since each multiplies the training time.

    Args:
        form: "neglog" for -ln p minus its running median, or "sqrt" for 1 / sqrt(n p) after n transitions.
        max_states: The size of the uniform sample of earlier states that negatives are drawn from.
        replay_size: The number of recent states that exemplars are sampled from. 0 trains on each state once.
        replay_ratio: The mean number of passes over each state. Above 1, it needs a `replay_size`.
        image_size: The maximum image side. Larger sides are downsampled.
        frame_stack: The number of frames in a stacked image. Only the newest is read.
    """

    learned: ClassVar[tuple[str, ...]] = (*ReplayBonus.learned, "reservoir", "running_median")

    def __init__(
        self,
        *spaces: Any,
        form: str = "neglog",
        max_states: int = 10_000,
        replay_size: int = 0,
        replay_ratio: int = 1,
        image_size: int = 42,
        frame_stack: int = 1,
        **options: Any,
    ) -> None:
        super().__init__(*spaces, replay_size=replay_size, replay_ratio=replay_ratio, **options)
        check_choice("form", form, ("neglog", "sqrt"))
        self.form = form
        self.reservoir = Reservoir(max_states)
        self.running_median = RecentMedians()
        self.inputs = Inputs(self.get_input_leaves(), image_size, frame_stack=frame_stack)

    @abstractmethod
    def compute_density(self, batch: Transitions, output: np.ndarray) -> np.ndarray:
        """Return the estimated density of each next state, shape (n,), from the output of `forward`."""

    def score_batch(self, batch: Transitions) -> ScoredBatch:
        forward_pass = self.run_networks(batch)
        density = self.compute_density(batch, forward_pass.output)
        negative_log_density = -np.log(density)
        if self.form == "sqrt":
            scores = ((self.transitions + 1) * density) ** -0.5
        else:
            scores = negative_log_density - self.running_median.value
        return ScoredBatch(batch, scores, forward_pass, negative_log_density)

    def update_learned_state(self, scored: ScoredBatch) -> None:
        self.running_median.add(scored.intermediates)
        self.reservoir.add(scored.encoding.input_arrays, self.rng)
        super().update_learned_state(scored)

    def read_pool_columns(self, scored: ScoredBatch) -> list[np.ndarray]:
        return scored.encoding.input_arrays

    def make_training_batch(self, columns: list[np.ndarray]) -> list[Tensor]:
        return self.standardize(columns)

    def sample_negatives(self, count: int) -> list[Tensor]:
        """Return the standardized input tensors of `count` states from the reservoir."""
        return compute_outside_graph(lambda: self.standardize(self.reservoir.sample(count, self.rng)))


class AmortisedExemplar(Exemplar):
    """A classifier on the Gaussian latents of two encoders discriminates (x, x) from (x, earlier state).

    Unlike the authors' code, the classifier also receives the latents' squared difference, which speeds up training,
    and scoring averages its logit over fixed noise samples, where theirs uses the latents' means.

    Args:
        encoder: A torch module, or a function that returns one, to use instead of the default encoder.
        features: The width of the latents.
        hidden: The width of the hidden layers.
        kl_weight: The weight of the latents' KL divergence from the prior.
        cnn: The image encoder: "small" or "nature".

    References:
        Fu et al. 2017, "EX2: Exploration with Exemplar Models for Deep Reinforcement Learning".
    """

    default_coef = 0.005

    def __init__(
        self,
        *spaces: Any,
        encoder: UserEncoder | None = None,
        features: int = 16,
        hidden: int = 128,
        kl_weight: float = 0.001,
        cnn: str = "small",
        **options: Any,
    ) -> None:
        super().__init__(*spaces, **options)
        check_number("kl_weight", kl_weight, 0)
        self.kl_weight = kl_weight
        with self.build_networks(self.inputs) as networks:
            body = make_random_encoder(self.inputs.shapes, encoder, cnn, hidden, 2 * features)
            head = (
                nn.Identity() if encoder is None else MLP(compute_output_width(body, self.inputs.shapes), 2 * features)
            )
            networks["exemplar"] = nn.ModuleList([body, head])
            # With different initial weights, an unseen state would not match itself, and would get a high density.
            networks["query"] = copy.deepcopy(networks["exemplar"])
            self.classifier = networks["classifier"] = MLP(3 * features, hidden, 1)
            noise = torch.randn(2, SCORING_SAMPLES // 2, 1, features)  # antithetic, so that its mean is exactly 0
            networks["noise"] = nn.ParameterList([*torch.cat([noise, -noise], dim=1)]).requires_grad_(False)
            self._noises = list(networks["noise"].parameters())

    def forward(self, input_tensors: list[Tensor], *extra_inputs: Any) -> NetworkOutput:
        latents = self._encode_latent("exemplar", input_tensors), self._encode_latent("query", input_tensors)
        samples = (mean + std * noise for (mean, std), noise in zip(latents, self._noises, strict=True))
        return NetworkOutput(self._compute_logit(*samples).mean(dim=0), tuple(input_tensors))

    def compute_density(self, batch: Transitions, output: np.ndarray) -> np.ndarray:
        return compute_implied_density(expit(output.astype(float)))

    def compute_loss(self, *training_batch: Tensor) -> Tensor:
        queries = [torch.cat(pair) for pair in zip(training_batch, self.sample_negatives(NEGATIVE_COUNT), strict=True)]
        (exemplar, exemplar_kl), (query, query_kl) = (
            self._sample_latent("exemplar", training_batch),
            self._sample_latent("query", queries),
        )
        positive_logits = self._compute_logit(exemplar, query[:-NEGATIVE_COUNT])
        # The density is learned from negatives that equal the exemplar, so pair it with every negative.
        negative_logits = self._compute_logit(
            *torch.broadcast_tensors(exemplar[:, None], query[None, -NEGATIVE_COUNT:])
        )
        cross_entropy = (softplus(-positive_logits).mean() + softplus(negative_logits).mean()) / 2
        return cross_entropy + self.kl_weight * (exemplar_kl + query_kl)

    def _encode_latent(self, encoder_name: str, input_tensors: Any) -> tuple[Tensor, ...]:
        """Return the latent's mean and standard deviation."""
        body, head = self.networks[encoder_name].children()
        mean, std_logit = head(body(*input_tensors)).float().chunk(2, dim=1)
        return mean, std_logit.sigmoid() + 1e-4  # exceeding the prior's 1 destabilizes training

    def _sample_latent(self, encoder_name: str, input_tensors: Any) -> tuple[Tensor, Tensor]:
        mean, std = self._encode_latent(encoder_name, input_tensors)
        kl = ((mean.square() + std.square() - 1) / 2 - std.log()).sum(dim=1).mean()
        return mean + std * self.sample_noise(*mean.shape), kl

    def _compute_logit(self, exemplar: Tensor, query: Tensor) -> Tensor:
        pairs = torch.cat([exemplar, query, (exemplar - query).square()], dim=-1)
        return self.classifier.forward(pairs).float()[..., 0]
