"""ICM's inverse and forward models, with their losses.

References:
    Pathak et al. (2017), "Curiosity-driven Exploration by Self-supervised Prediction".
"""

import torch
from torch import Tensor
from torch.nn import functional

from explore_wrappers.features.inputs import Actions
from explore_wrappers.nn.networks import MLP


def compute_inverse_loss(prediction: Tensor, actions: Tensor, groups: list[tuple[str, int]]) -> Tensor:
    """Compute cross-entropy for categorical and binary actions, and half the squared error for continuous ones.

    Args:
        prediction: Logits or predicted values, (n, width).
        actions: Encoded actions, (n, width).
        groups: The kind and width of each group of columns.

    Returns:
        The loss of each sample, (n,).
    """
    widths = [width for _, width in groups]
    terms = []
    for (kind, _), output, target in zip(groups, prediction.split(widths, 1), actions.split(widths, 1), strict=True):
        if kind == "category":
            terms.append(-target * output.log_softmax(dim=1))
        elif kind == "bits":
            terms.append(functional.binary_cross_entropy_with_logits(output, target, reduction="none"))
        else:
            terms.append(0.5 * (output - target).square())
    return torch.cat(terms, dim=1).sum(dim=1)


def compute_forward_error(predicted: Tensor, next_phi: Tensor) -> Tensor:
    """Return half the squared distance, (n,), between `predicted` and `next_phi`, both (n, features)."""
    return 0.5 * functional.mse_loss(predicted, next_phi, reduction="none").sum(dim=1)


class InverseModel(MLP):
    """Predicts the action from the features of a transition's two states.

    Args:
        features: The width of a state's features.
        actions: The action encoding.
        hidden: The width of the hidden layer.
    """

    def __init__(self, features: int, actions: Actions, hidden: int) -> None:
        super().__init__(2 * features, hidden, actions.width)
        self.groups = actions.groups

    def compute_error(self, phi: Tensor, actions: Tensor, next_phi: Tensor) -> Tensor:
        """Return `compute_inverse_loss`, (n,), for features `phi` and `next_phi` and encoded `actions` (n, width)."""
        return compute_inverse_loss(self.forward(torch.cat([phi, next_phi], dim=1)).float(), actions, self.groups)


class ForwardModel(MLP):
    """Predicts the next state's features from a state's features and the action.

    Args:
        features: The width of a state's features.
        actions: The action encoding.
        hidden: The width of the hidden layer.
    """

    def __init__(self, features: int, actions: Actions, hidden: int) -> None:
        super().__init__(features + actions.width, hidden, features)

    def predict(self, phi: Tensor, actions: Tensor) -> Tensor:
        """Return the next features, (n, features), for `phi` (n, features) and encoded `actions` (n, width)."""
        return self.forward(torch.cat([phi, actions.to(phi.dtype)], dim=1))

    def compute_error(self, phi: Tensor, actions: Tensor, next_phi: Tensor) -> Tensor:
        """Return the error, (n,), between `predict(phi, actions)` and `next_phi`."""
        return compute_forward_error(self.predict(phi, actions), next_phi)
