"""The gradient step of every agent and bonus, in a form that can be recorded."""

from functools import partial

import torch
from torch import Tensor
from torch.optim import Optimizer

from explore_wrappers.nn.compilation.recorder import read_scalar


def apply_gradient_step(
    optimizer: Optimizer, output: Tensor, gradient: Tensor | None = None, max_norm: float | None = None
) -> None:
    """Call `compute_gradients` and `apply_gradients`."""
    apply_gradients(optimizer, compute_gradients(optimizer, output, gradient), max_norm)


def compute_gradients(optimizer: Optimizer, output: Tensor, gradient: Tensor | None = None) -> list[Tensor | None]:
    """Differentiate `output` with respect to the parameters of `optimizer`, and no others.

    Args:
        optimizer: An optimizer whose parameters are on one device.
        output: The tensor to differentiate.
        gradient: The gradient of the loss with respect to `output`, or None if `output` is the loss.

    Returns:
        Each parameter's gradient, in its memory layout, or None if it is frozen or unused.
    """
    parameters = _list_parameters(optimizer)
    for parameter in parameters:
        parameter.grad = None
    output.backward(gradient, inputs=[parameter for parameter in parameters if parameter.requires_grad])
    return [parameter.grad for parameter in parameters]


def apply_gradients(optimizer: Optimizer, gradients: list[Tensor | None], max_norm: float | None = None) -> None:
    """Clip the result of `compute_gradients` to the joint norm `max_norm`, unless it is None, and step."""
    parameters = _list_parameters(optimizer)
    for parameter, gradient in zip(parameters, gradients, strict=True):
        parameter.grad = gradient
    if max_norm is not None:
        torch.nn.utils.clip_grad_norm_(parameters, max_norm)
    learning_rates = [group["lr"] for group in optimizer.param_groups]
    try:
        for group in optimizer.param_groups:
            group["lr"] = read_scalar(partial(group.get, "lr"))
        optimizer.step()
    finally:
        for group, learning_rate in zip(optimizer.param_groups, learning_rates, strict=True):
            group["lr"] = learning_rate


def match_optimizer_layouts(optimizer: Optimizer) -> None:
    """Give the loaded moments in `optimizer` the memory layout of their parameters.

    Fused Adam pairs elements by memory offset, and state files do not store layouts.
    """
    for weight, state in optimizer.state.items():
        for key in state.keys() & {"exp_avg", "exp_avg_sq", "max_exp_avg_sq"}:
            state[key] = torch.empty_like(weight).copy_(state[key])


def _list_parameters(optimizer: Optimizer) -> list[Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]
