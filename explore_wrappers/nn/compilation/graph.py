"""A recorded sequence of ATen operators, as plain data that can be hashed and sent to another process."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import torch
from torch import Tensor


class Variable(str):
    """The name of a tensor in a graph."""


class Node(NamedTuple):
    """One call of `torch.ops.<operator>`. `outputs` names the tensors in its result."""

    operator: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    outputs: list[Variable]


class Graph(NamedTuple):
    """A function of tensors, which may modify its inputs. `inputs` has the shape, strides and dtype of each."""

    inputs: dict[Variable, tuple[tuple[int, ...], tuple[int, ...], torch.dtype]]
    nodes: list[Node]
    outputs: list[Variable]

    def run(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        """Call each operator in turn, and return the outputs."""
        tensors = dict(zip(self.inputs, inputs, strict=True))
        for node in self.nodes:
            args, kwargs = map_leaves(tensors.__getitem__, (node.args, node.kwargs), Variable)
            result = reduce(getattr, node.operator.split("."), torch.ops)(*args, **kwargs)  # type: ignore[operator]
            tensors.update(zip(node.outputs, list_tensors(result), strict=True))
        return tuple(tensors[name] for name in self.outputs)


Runner = Callable[[list[Tensor]], Sequence[Tensor]]  # computes `Graph.run`


def map_leaves(function: Callable[[Any], Any], tree: Any, leaf_type: Any) -> Any:
    """Apply `function` to each `leaf_type` in nested tuples, lists and dicts. torch's pytree is five times slower."""
    if isinstance(tree, leaf_type):
        return function(tree)
    if isinstance(tree, dict):
        return {key: map_leaves(function, value, leaf_type) for key, value in tree.items()}
    if isinstance(tree, (tuple, list)):
        return getattr(tree, "_make", type(tree))([map_leaves(function, item, leaf_type) for item in tree])
    return tree


def list_tensors(tree: Any) -> list[Tensor]:
    """Return the tensors in nested tuples, lists and dicts."""
    tensors: list[Tensor] = []
    map_leaves(tensors.append, tree, Tensor)
    return tensors
