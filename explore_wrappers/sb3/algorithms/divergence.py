"""Detects numerical divergence, after which an agent would silently act at random or stop learning."""

import torch
from stable_baselines3.common.base_class import BaseAlgorithm

MAX_LOSS = 1e18  # above this, squared gradients overflow float32


def check_loss(model: BaseAlgorithm, loss: float) -> None:
    """Raise ValueError if `loss`, the loss of `model`, is NaN or its magnitude reaches `MAX_LOSS`."""
    if not abs(loss) < MAX_LOSS:
        raise _make_divergence_error(model, f"loss is {loss:.3g}")


@torch.no_grad()
def check_weights(model: BaseAlgorithm) -> None:
    """Raise ValueError if a policy parameter or an optimizer moment of `model` is not finite."""
    optimizers = (getattr(module, "optimizer", None) for module in model.policy.modules())
    states = (state for optimizer in filter(None, optimizers) for state in optimizer.state.values())
    moments = [value for state in states for value in state.values() if isinstance(value, torch.Tensor)]
    if not all(tensor.isfinite().all() for tensor in (*model.policy.parameters(), *moments)):
        raise _make_divergence_error(model, "weights or gradients are not finite")


def _make_divergence_error(model: BaseAlgorithm, symptom: str) -> ValueError:
    return ValueError(
        f"{type(model).__name__}'s {symptom} by step {model.num_timesteps:,}. Look for NaN or huge observations and "
        "rewards (VecCheckNan finds them, and a wrapper can clip or scale them), or lower the learning rate."
    )
