"""Encoders selected by input shape, batched MLPs, and weight initialization."""

import copy
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from explore_wrappers.utils.validation import check_choice, check_number

Shape = tuple[int, ...]
UserEncoder = nn.Module | Callable[[], nn.Module]
ModuleT = TypeVar("ModuleT", bound=nn.Module)

NATURE_MIN_SIDE = 36
WEIGHTED_LAYERS = (nn.Linear, nn.Conv2d)


class MLP(nn.Module):
    """Linear layers with ReLUs between them.

    Args:
        *widths: The input width, the hidden widths and the output width.
    """

    def __init__(self, *widths: int) -> None:
        super().__init__()
        for width in widths:
            check_number("layer width", width, 1, integer=True)
        layers = [nn.Linear(*pair) for pair in pairwise(widths)]
        self.layers = nn.ModuleList(layers)
        # For a single sample, the overhead of a module call exceeds the computation.
        self._weights = [(layer.weight, layer.bias) for layer in layers]

    def forward(self, x: Tensor) -> Tensor:
        for weight, bias in self._weights[:-1]:
            x = linear(x, weight, bias).relu_()
        return linear(x, *self._weights[-1])


class CNN(nn.Sequential):
    """A convolutional encoder for channels-last images.

    Args:
        kind: "nature" is DQN's network with RND's leaky ReLUs. "small" is ICM's, and is also used for an image
            with a side below `NATURE_MIN_SIDE`.
        shape: The image shape, (height, width, channels).
    """

    def __init__(self, kind: str, shape: Shape) -> None:
        height, width, channels = shape
        layers: list[nn.Module] = []
        if kind == "nature" and min(height, width) >= NATURE_MIN_SIDE:
            for layer in ((channels, 32, 8, 4), (32, 64, 4, 2), (64, 64, 3, 1)):
                layers += [nn.Conv2d(*layer), nn.LeakyReLU(0.2, inplace=True)]
        else:
            for in_channels in (channels, 32, 32, 32):
                layers += [nn.Conv2d(in_channels, 32, 3, stride=2, padding=1), nn.ELU(inplace=True)]
        super().__init__(*layers)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: Tensor) -> Tensor:
        """Map `images` (n, height, width, channels) to (n, features), without copying the input or output."""
        return super().forward(images.permute(0, 3, 1, 2)).permute(0, 2, 3, 1).flatten(1)


class Encoder(nn.Module):
    """A CNN for each image and a hidden layer for the vector, concatenated before an optional linear layer.

    Args:
        shapes: The shape of each input: (height, width, channels) for an image, (width,) for the vector.
        cnn: The `CNN` architecture, "nature" or "small".
        hidden: The width of the vector's hidden layer.
        features: The output width, or None to omit the output layer.
    """

    def __init__(self, shapes: Sequence[Shape], cnn: str, hidden: int, features: int | None) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            CNN(cnn, shape) if len(shape) == 3 else nn.Sequential(MLP(*shape, hidden), nn.ReLU()) for shape in shapes
        )
        self.head: nn.Module = nn.Identity()
        if features is not None:
            self.head = MLP(compute_output_width(self, shapes), features)

    def forward(self, *inputs: Tensor) -> Tensor:
        outputs = [branch(tensor) for branch, tensor in zip(self.branches, inputs, strict=True)]
        return self.head(outputs[0] if len(outputs) == 1 else torch.cat(outputs, dim=1))


class CustomEncoder(nn.Module):
    """Wraps a user's encoder, which receives each image as (n, channels, height, width), then the vector (n, width).

    Args:
        encoder: A module, which is copied, or a function without arguments that returns one.

    Raises:
        ValueError: If `encoder` is neither.
    """

    def __init__(self, encoder: UserEncoder) -> None:
        super().__init__()
        requirement = "encoder must be a torch module, or a function without arguments that returns one"
        try:
            self.module = copy.deepcopy(encoder) if isinstance(encoder, nn.Module) else encoder()
        except TypeError as error:
            raise ValueError(f"{requirement}: {error}") from error
        if not isinstance(self.module, nn.Module):
            raise ValueError(f"{requirement}; got {encoder!r}.")

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.module(*(tensor.permute(0, 3, 1, 2) if tensor.ndim == 4 else tensor for tensor in inputs)).flatten(
            1
        )


def make_encoder(
    shapes: Sequence[Shape], custom: UserEncoder | None, cnn: str, hidden: int, features: int | None
) -> nn.Module:
    """Build an encoder that maps one tensor per input to (n, features).

    Args:
        shapes: The shape of each input: (height, width, channels) for an image, (width,) for the vector.
        custom: A user's encoder, or None for the default.
        cnn: The `CNN` architecture, "nature" or "small".
        hidden: The width of the vector's hidden layer.
        features: The output width, or None to omit the output layer.
    """
    check_choice("cnn", cnn, ("nature", "small"))
    if custom is not None:
        return CustomEncoder(custom).cpu().eval()
    if features is not None and len(shapes) == 1 and len(shapes[0]) == 1:
        return MLP(*shapes[0], hidden, features)
    return Encoder(shapes, cnn, hidden, features)


def make_random_encoder(
    shapes: Sequence[Shape], custom: UserEncoder | None, cnn: str, hidden: int, features: int | None
) -> nn.Module:
    """Call `make_encoder` with these arguments, and apply `initialize_weights` unless `custom` is given."""
    encoder = make_encoder(shapes, custom, cnn, hidden, features)
    return encoder.apply(initialize_weights) if custom is None else encoder


def compute_output_width(encoder: nn.Module, shapes: Sequence[Shape]) -> int:
    """Return the output width of `encoder` for inputs of `shapes`, which exclude the batch axis.

    Raises:
        ValueError: If `encoder` fails on those inputs.
    """
    try:
        with torch.no_grad():
            return encoder(*(torch.zeros(2, *shape) for shape in shapes)).shape[1]
    except (RuntimeError, TypeError) as error:
        expected = [("n", *shape[2:], *shape[:2]) for shape in shapes]
        raise ValueError(f"The encoder must take float tensors of shapes {expected}, but: {error}") from error


def initialize_weights(module: nn.Module) -> None:
    """Reset `module` to He-normal weights and random biases, so that a frozen network separates its inputs."""
    if hasattr(module, "reset_parameters"):
        module.reset_parameters()  # type: ignore[operator]
    if isinstance(module, WEIGHTED_LAYERS):
        nn.init.kaiming_normal_(module.weight)


def fill_truncated_normal(weight: Tensor, fan_in: int) -> None:
    """Fill `weight` from a normal distribution of standard deviation 1 / sqrt(`fan_in`), truncated at ±2 std."""
    std = fan_in**-0.5
    nn.init.trunc_normal_(weight, std=std, a=-2 * std, b=2 * std)


def initialize_truncated_normal(network: ModuleT) -> ModuleT:
    """Give the layers of `network` bsuite's truncated normal weights and zero biases, and return it.

    PyTorch's default initialization shrinks the signal at each layer, which gives weak priors.
    """
    for layer in network.modules():
        if isinstance(layer, WEIGHTED_LAYERS):
            fill_truncated_normal(layer.weight, layer.weight[0].numel())
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
    return network


def batched_mlp(
    x: Tensor, layers: Iterable[tuple[Tensor, Tensor]], activation: Callable[[Tensor], Tensor] = torch.relu
) -> Tensor:
    """Evaluate K MLPs with one batched matrix multiplication per layer.

    Args:
        x: Inputs, (K, n, in).
        layers: Each layer's weight (K, in, out) and bias (K, 1 or n, out).
        activation: Applied between layers.

    Returns:
        Outputs, (K, n, out).
    """
    for index, (weight, bias) in enumerate(layers):
        x = torch.baddbmm(bias, activation(x) if index else x, weight)
    return x


def batched_layers(count: int, *widths: int) -> nn.ParameterList:
    """Create alternating weights and biases for `batched_mlp`, initialized as in `nn.Linear`.

    Args:
        count: The number of MLPs.
        *widths: The input width, the hidden widths and the output width.
    """
    shapes = [(count, rows, out, inputs) for inputs, out in pairwise(widths) for rows in (inputs, 1)]
    return nn.ParameterList((2 * torch.rand(shape) - 1) / fan_in**0.5 for *shape, fan_in in shapes)


def flatten_parts(inputs: Sequence[Tensor]) -> Tensor:
    """Flatten each tensor in `inputs`, (n, ...), and concatenate them to (n, width)."""
    return torch.cat([tensor.flatten(1) for tensor in inputs], dim=1)
