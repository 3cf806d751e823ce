"""Neural-linear policies: the linear policies on a network's last hidden layer."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from explore_wrappers.bandits.arms import Arm
from explore_wrappers.bandits.inference.ridge import compute_mean_and_scale, fit_ridge
from explore_wrappers.bandits.policies.base import Policy
from explore_wrappers.bandits.policies.linear import LinearPolicy, LinearThompson, LinUCB
from explore_wrappers.bandits.validation import Array, validate_allocation, validate_float, validate_integer

BATCH_SIZE = 64
REMOVED_ARM = -1  # in `past_arms`


def compute_hidden_features(layers: list[tuple[Any, Any]], inputs: Any) -> Any:
    """Apply each run's ReLU network, except its last layer, to NumPy arrays or torch tensors."""
    for weight, bias in layers[:-1]:
        inputs = (inputs @ weight + bias).clip(min=0)
    return inputs


@dataclass(eq=False, kw_only=True)
class NeuralLinearPolicy(LinearPolicy):
    """Base class of the linear policies on learned features. Each run has its own network.

    The regressions are updated online, and refitted to the stored pulls whenever the network is trained.

    Args:
        n_arms, arms, discount, runs, seed: See `Policy`.
        n_features, alpha, ridge, intercept: See `LinearPolicy`.
        width: Units in each of the two hidden layers.
        train_every: Pulls between training phases.
        train_steps: Adam steps per training phase.
        learning_rate: Adam's learning rate.
        memory: Number of most recent pulls to store and train on.

    References:
        Riquelme et al. (2018), "Deep Bayesian Bandits Showdown".
    """

    intercept: bool = True
    width: int = 32
    train_every: int = 100
    train_steps: int = 50
    learning_rate: float = 0.01
    memory: int = 10_000

    state_names = ("layers", "input_mean", "input_scale", "past_contexts", "past_arms", "past_rewards")

    def __post_init__(self) -> None:
        for name in ("width", "train_every", "train_steps", "memory"):
            validate_integer(name, getattr(self, name))
        self.learning_rate = validate_float("learning_rate", self.learning_rate, (0.0, 1.0))
        super().__post_init__()
        runs = len(self.run_indices)
        validate_allocation("The memory", runs, self.memory, max(self.n_features, self.width))
        sizes = (self.n_features, self.width, self.width, self.n_arms)
        self.layers = [self._initialize_layer(*pair) for pair in itertools.pairwise(sizes)]
        self.input_mean = np.zeros((runs, 1, self.n_features))
        self.input_scale = np.ones((runs, 1, self.n_features))
        self.past_contexts = np.zeros((runs, self.memory, self.n_features))
        self.past_arms = np.zeros((runs, self.memory), dtype=np.int64)
        self.past_rewards = np.zeros((runs, self.memory))

    def _initialize_layer(self, n_in: int, n_out: int) -> tuple[Array, Array]:
        shape = validate_allocation("The networks", len(self.run_indices), n_in + 1, n_out)
        values = self.rng.standard_normal(shape, dtype=np.float32) / n_in**0.5
        return values[:, 1:].copy(), values[:, :1].copy()

    def get_regressor_count(self) -> int:
        return self.width

    def compute_regressors(self, contexts: Array) -> Array:
        return super().compute_regressors(
            compute_hidden_features(self.layers, self._standardize_contexts(contexts)).astype(np.float64)
        )

    def _standardize_contexts(self, contexts: Array) -> Array:
        standardized = (contexts - self.input_mean) / self.input_scale
        return standardized.clip(-1e3, 1e3).astype(np.float32)  # a near-constant column has a tiny scale

    def learn(self, arms: Array, rewards: Array, contexts: Array) -> None:
        slot = self.n_updates % self.memory
        self.past_contexts[:, slot] = contexts
        self.past_arms[:, slot] = arms
        self.past_rewards[:, slot] = rewards
        super().learn(arms, rewards, contexts)
        if self.n_updates % self.train_every == 0:
            filled = np.s_[:, : self.n_updates]
            history = self.past_contexts[filled], self.past_arms[filled], self.past_rewards[filled]
            self._train_networks(*history)
            self._refit_regressions(*history)

    learn_aggregates = Policy.learn_aggregates  # the next refit would discard them

    def _replace_arms(self, arms: list[Arm], kept_indices: Array, **options: Any) -> None:
        new_indices = np.full(self.n_arms + 1, REMOVED_ARM)  # the extra entry maps REMOVED_ARM to itself
        new_indices[kept_indices] = np.arange(len(kept_indices))
        super()._replace_arms(arms, kept_indices, **options)
        self.past_arms = new_indices[self.past_arms]

    def _train_networks(self, contexts: Array, arms: Array, rewards: Array) -> None:
        import torch

        self.input_mean, self.input_scale = compute_mean_and_scale(contexts)
        reward_mean, reward_scale = compute_mean_and_scale(rewards)
        targets = ((rewards - reward_mean) / reward_scale).astype(np.float32)
        # The caller may be acting under no_grad. The tensors share memory with self.layers.
        with torch.inference_mode(False), torch.enable_grad():
            layers: Any = [[torch.from_numpy(part).requires_grad_() for part in layer] for layer in self.layers]
            optimizer = torch.optim.Adam(itertools.chain(*layers), lr=self.learning_rate, fused=True)
            head_weight, head_bias = layers[-1]
            for _ in range(self.train_steps):
                batch = self.run_indices[:, None], self.rng.integers(arms.shape[1], size=(len(arms), BATCH_SIZE))
                features = compute_hidden_features(
                    layers, torch.from_numpy(self._standardize_contexts(contexts[batch]))
                )
                pulled_arms = torch.from_numpy(arms[batch])[..., None]
                predictions = (features @ head_weight + head_bias).gather(2, pulled_arms.clip(min=0))[..., 0]
                errors = (predictions - torch.from_numpy(targets[batch])) * (pulled_arms[..., 0] != REMOVED_ARM)
                loss = errors.square().mean(dim=1).sum()
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()

    def _refit_regressions(self, contexts: Array, arms: Array, rewards: Array) -> None:
        ages = (self.n_updates - 1 - np.arange(arms.shape[1])) % self.memory
        root_weights = self.discount ** (ages / 2)
        regressors, rewards = self.compute_regressors(contexts) * root_weights[:, None], rewards * root_weights
        for run, arm in np.ndindex(self.shape):
            arm_mask = arms[run] == arm
            fit = fit_ridge(regressors[run, arm_mask], rewards[run, arm_mask], self.ridge)
            self.theta[run, arm], self.factor[run, arm] = fit
        self._variance_bounds = None


@dataclass(eq=False)
class NeuralLinUCB(NeuralLinearPolicy, LinUCB):
    """LinUCB on learned features. See `NeuralLinearPolicy` for the arguments and the reference."""


@dataclass(eq=False)
class NeuralLinearThompson(NeuralLinearPolicy, LinearThompson):
    """Linear Thompson sampling on learned features. See `NeuralLinearPolicy` for the arguments and the reference."""
