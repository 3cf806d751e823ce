"""Self-supervised exploration via disagreement (Pathak et al. 2019)."""

from typing import Any

import torch
from torch import Tensor, nn

from explore_wrappers.bonuses.common.dynamics import DynamicsBonus
from explore_wrappers.nn.networks import batched_layers, batched_mlp
from explore_wrappers.utils.validation import check_number


class Disagreement(DynamicsBonus):
    """The variance of an ensemble of forward models on frozen random features, averaged over the features.

    Args:
        n_models: The ensemble size.

    References:
        Pathak et al. 2019, "Self-Supervised Exploration via Disagreement".
    """

    trains_encoder = False

    def __init__(self, *spaces: Any, n_models: int = 5, **options: Any) -> None:
        check_number("n_models", n_models, 2, 100, integer=True)
        self.n_models = n_models
        super().__init__(*spaces, **options)

    def build_models(self, hidden: int) -> dict[str, nn.Module]:
        models = batched_layers(self.n_models, self.features + self.actions.width, hidden, self.features)
        self._layers = [(models[0], models[1]), (models[2], models[3])]
        return {"models": models}

    def predict(self, phi: Tensor, actions: Tensor) -> Tensor:
        """Return each model's predicted next features, shape (n_models, n, features)."""
        inputs = torch.cat([phi, actions.to(phi.dtype)], dim=1)
        return batched_mlp(inputs.expand(self.n_models, -1, -1), self._layers).float()

    def compute_output(self, phi: Tensor, actions: Tensor, next_phi: Tensor) -> Tensor:
        predictions = self.predict(phi, actions)
        return (predictions - predictions.mean(dim=0)).square().mean(dim=(0, 2))

    def compute_model_loss(self, phi: Tensor, actions: Tensor, next_phi: Tensor) -> Tensor:
        return (self.predict(phi, actions) - next_phi).square().mean()
