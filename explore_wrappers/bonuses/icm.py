"""The intrinsic curiosity module (Pathak et al. 2017)."""

from typing import Any

from torch import Tensor, nn

from explore_wrappers.bonuses.common.dynamics import DynamicsBonus
from explore_wrappers.nn.dynamics_models import ForwardModel
from explore_wrappers.utils.validation import check_number


class ICM(DynamicsBonus):
    """Half the squared error of a forward model, on features that are trained to predict the action.

    Unlike the paper, inputs are standardized, so that any Box works, and the bonus is centered.
    `coef=0.01, normalize="none"` gives the paper's reward.

    Args:
        forward_weight: The weight w of the forward loss in (1 - w) L_I + w L_F.

    References:
        Pathak et al. 2017, "Curiosity-driven Exploration by Self-supervised Prediction".
    """

    def __init__(self, *spaces: Any, forward_weight: float = 0.2, **options: Any) -> None:
        super().__init__(*spaces, **options)
        check_number("forward_weight", forward_weight, 0, 1)
        self.forward_weight = forward_weight

    def build_models(self, hidden: int) -> dict[str, nn.Module]:
        models = super().build_models(hidden)
        self.forward_model = ForwardModel(self.features, self.actions, hidden)
        return models | {"forward_model": self.forward_model}

    def compute_output(self, phi: Tensor, actions: Tensor, next_phi: Tensor) -> Tensor:
        return self.forward_model.compute_error(phi, actions, next_phi)

    def compute_model_loss(self, phi: Tensor, actions: Tensor, next_phi: Tensor) -> Tensor:
        inverse_loss = super().compute_model_loss(phi, actions, next_phi)
        forward_loss = self.forward_model.compute_error(phi, actions, next_phi).mean()
        return (1 - self.forward_weight) * inverse_loss + self.forward_weight * forward_loss
