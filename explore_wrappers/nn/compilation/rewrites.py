"""Equivalent forms of torch functions and operators, for those that cannot be recorded or that compile to slow code.

An operator's rewrite returns NotImplemented to keep the operator.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from explore_wrappers.nn.devices import describe_processor

ONEDNN_MIN_MULTIPLICATIONS = 2_000_000  # below this, oneDNN's overhead exceeds the gain


def prefers_onednn() -> bool:
    """Return whether the CPU is an AMD with AVX-512. MKL leaves those instructions unused, and takes twice as long."""
    is_available = hasattr(torch.ops.mkldnn, "_linear_pointwise")
    return is_available and "AuthenticAMD" in describe_processor() and "avx512f" in describe_processor()


def _encode_one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    if num_classes < 0:
        return torch.nn.functional.one_hot(tensor)
    return (tensor.unsqueeze(-1) == torch.arange(num_classes, device=tensor.device)).long()


def _sample_multinomial(input: Tensor, num_samples: int, *args: Any, **kwargs: Any) -> Tensor:
    if num_samples != 1 or "generator" in kwargs:
        return torch.multinomial(input, num_samples, *args, **kwargs)
    return (input / torch.empty_like(input).exponential_()).argmax(dim=-1, keepdim=True)  # torch's own method


def _sample_bernoulli(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    if args or kwargs or not input.is_cpu:
        return torch.bernoulli(input, *args, **kwargs)
    return (torch.empty_like(input).uniform_() < input).to(input.dtype)


def _apply_adam(
    parameters: list[Tensor],
    gradients: list[Tensor],
    means: list[Tensor],
    squares: list[Tensor],
    max_squares: list[Tensor],
    steps: list[Tensor],
    *,
    lr: Tensor,
    beta1: float,
    beta2: float,
    weight_decay: float,
    eps: float,
    amsgrad: bool,
    maximize: bool,
    **_: Any,
) -> Any:
    if amsgrad or maximize:
        return NotImplemented
    # One operator for all parameters, or each parameter's loop would evaluate the powers for every element.
    counts = torch.stack(steps).double()
    step_sizes, corrections = torch.stack([lr / (1 - beta1**counts), (1 - beta2**counts).rsqrt()]).float()
    for index, (parameter, gradient, mean, square) in enumerate(
        zip(parameters, gradients, means, squares, strict=True)
    ):
        gradient = gradient + weight_decay * parameter if weight_decay else gradient
        new_mean, new_square = (
            mean + (1 - beta1) * (gradient - mean),
            beta2 * square + (1 - beta2) * gradient * gradient,
        )
        parameter.sub_(step_sizes[index] * new_mean / (new_square.sqrt() * corrections[index] + eps))
        mean.copy_(new_mean)
        square.copy_(new_square)
    return None


def _apply_to_each(method: Callable[..., Tensor]) -> Callable[..., None]:
    def apply(tensors: list[Tensor], operand: Any) -> None:
        for tensor in tensors:
            method(tensor, operand)

    return apply


def _compute_norms(tensors: list[Tensor], order: float = 2) -> list[Tensor]:
    return [torch.linalg.vector_norm(tensor, order) for tensor in tensors]


def _compute_tanh(inputs: Tensor) -> Any:
    """Use the exponential, which is three times as fast. Near 0 it cancels, so use the series there."""
    if inputs.dtype != torch.float32:
        return NotImplemented
    square = inputs * inputs
    series = inputs * (1 + square * (-1 / 3 + square * (2 / 15 + square * (-17 / 315))))
    return torch.where(square < 0.04, series, 1 - 2 / ((2 * inputs).exp() + 1))


def _multiply_matrices(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Any:
    if left.dtype != torch.float32:
        return NotImplemented
    if left.shape[0] * right.numel() >= ONEDNN_MIN_MULTIPLICATIONS and prefers_onednn():
        return torch.ops.mkldnn._linear_pointwise.default(left, right.T, bias, "none", [], "")
    return NotImplemented if bias is None else left.mm(right) + bias  # the addition fuses with the activation


def _apply_affine(bias: Tensor, left: Tensor, right: Tensor, **scales: float) -> Any:
    return NotImplemented if scales or bias.ndim != 1 else _multiply_matrices(left, right, bias)


FUNCTION_REWRITES: dict[Any, Callable[..., Any]] = {
    torch.nn.functional.one_hot: _encode_one_hot,
    torch.multinomial: _sample_multinomial,
    torch.bernoulli: _sample_bernoulli,
}
CPU_OPERATOR_REWRITES: dict[str, Callable[..., Any]] = {
    "aten._fused_adam_.tensor_lr": _apply_adam,
    "aten._foreach_add_.Scalar": _apply_to_each(Tensor.add_),
    "aten._foreach_mul_.Tensor": _apply_to_each(Tensor.mul_),
    "aten._foreach_norm.Scalar": _compute_norms,
    "aten.tanh.default": _compute_tanh,
    "aten.mm.default": _multiply_matrices,
    "aten.addmm.default": _apply_affine,
}
