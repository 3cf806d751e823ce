"""K networks in one batched computation: batched heads, on a shared torso or on K torsos."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from stable_baselines3.common.type_aliases import PyTorchObs
from torch import Tensor, nn
from torch.func import functional_call, stack_module_state

from explore_wrappers.nn.networks import batched_mlp, fill_truncated_normal

ONE_HOT_MIN_WIDTH = 64  # for narrower inputs, the matrix multiplication is faster


def find_one_hot_indices(inputs: Tensor) -> np.ndarray | None:
    """Return the index of the 1 in each row of `inputs` (n, width), or `width` for a row of zeros.

    Returns None unless `inputs` are one-hot CPU rows of at least `ONE_HOT_MIN_WIDTH` columns, without gradients.
    """
    if inputs.ndim != 2 or inputs.shape[1] < ONE_HOT_MIN_WIDTH or inputs.requires_grad or not inputs.is_cpu:
        return None
    if torch.jit.is_tracing() or torch.compiler.is_compiling():  # an exported graph must be valid for any input
        return None
    row_count, width = inputs.shape
    entries = inputs.reshape(-1).numpy()
    is_nonzero = entries != 0  # NumPy searches several times faster than torch
    if np.count_nonzero(is_nonzero) > row_count:
        return None
    (nonzero_indices,) = is_nonzero.nonzero()
    rows, columns = np.divmod(nonzero_indices, width)
    if (entries[nonzero_indices] != 1).any() or (rows[1:] == rows[:-1]).any():
        return None
    indices = np.full(row_count, width)
    indices[rows] = columns
    return indices


class BatchedHeads(nn.Module):
    """K independent MLPs that map (batch, in) or (K, batch, in) to (K, batch, out).

    Args:
        n_heads: K.
        widths: The input width, the hidden widths and the output width.
        activation_fn: The activation between layers.
    """

    def __init__(self, n_heads: int, widths: list[int], activation_fn: type[nn.Module]) -> None:
        super().__init__()
        self.activation = activation_fn()
        # The first layer is laid out (in, K, out), so that a shared input needs one matrix multiplication.
        self.first_weight = nn.Parameter(torch.empty(widths[0], n_heads, widths[1]))
        self.weights = nn.ParameterList(torch.empty(n_heads, *shape) for shape in pairwise(widths[1:]))
        self.biases = nn.ParameterList(torch.zeros(n_heads, 1, width) for width in widths[1:])
        for weight, fan_in in zip([self.first_weight, *self.weights], widths, strict=False):
            fill_truncated_normal(weight, fan_in)
        self._table = self._table_weights = torch.empty(0)
        self._has_dense_inputs = False  # once set, no input is searched, so that calls can be recorded

    def forward(self, features: Tensor) -> Tensor:
        weight = self.first_weight
        if features.ndim == 3:
            return self._apply_remaining_layers(features @ weight.transpose(0, 1))
        indices = None if self._has_dense_inputs else find_one_hot_indices(features)
        if indices is None:
            self._has_dense_inputs = True
            return self._apply_remaining_layers(
                (features @ weight.flatten(1)).unflatten(1, weight.shape[1:]).transpose(0, 1)
            )
        if weight.requires_grad:  # states repeat within a batch, so evaluate each once
            distinct, indices = np.unique(indices, return_inverse=True)
            table = self._forward_one_hots(distinct)
        else:  # a prior is constant, so cache its output for every state
            if not torch.equal(weight[0], self._table_weights):  # other weights have been loaded
                self._table, self._table_weights = self._forward_one_hots(np.arange(len(weight) + 1)), weight[0].clone()
            table = self._table
        return table.index_select(1, torch.from_numpy(indices))

    def _forward_one_hots(self, indices: np.ndarray) -> Tensor:
        """Return the outputs for ascending one-hot `indices`, for which the first layer is a row lookup."""
        is_nonzero = indices < len(self.first_weight)
        rows = self.first_weight.index_select(0, torch.from_numpy(indices[is_nonzero]))
        if not is_nonzero[-1]:
            rows = torch.cat([rows, rows.new_zeros(1, *rows.shape[1:])])
        return self._apply_remaining_layers(rows.transpose(0, 1))

    def _apply_remaining_layers(self, first_product: Tensor) -> Tensor:
        first_bias, *biases = self.biases.parameters(recurse=False)
        hidden = first_product + first_bias
        if not biases:
            return hidden
        layers = zip(self.weights.parameters(recurse=False), biases, strict=True)
        return batched_mlp(self.activation(hidden), layers, self.activation)


class SeparateTorsos(nn.Module):
    """K independent torsos, vectorized over their stacked parameters. The output is (K, batch, features).

    Args:
        torsos: K modules of the same architecture.
    """

    def __init__(self, torsos: list[nn.Module]) -> None:
        super().__init__()
        parameters, buffers = stack_module_state(torsos)
        # The first torso holds all members' parameters under its own names; `forward` passes it one slice.
        self.stacked = torsos[0]
        for name, tensor in {**parameters, **buffers}.items():
            owner, _, attribute = name.rpartition(".")
            stacked = nn.Parameter(tensor) if name in parameters else tensor
            setattr(self.stacked.get_submodule(owner), attribute, stacked)

    def forward(self, obs: PyTorchObs) -> Tensor:
        def forward_member(state: dict[str, Tensor]) -> Tensor:
            return functional_call(self.stacked, state, (obs,))

        state = dict(self.stacked.named_parameters()) | dict(self.stacked.named_buffers())
        return torch.vmap(forward_member, randomness="different")(state)


class EnsembleNetwork(nn.Module):
    """Maps observations to (K, batch, outputs).

    Args:
        make_torso: Creates each additional torso, if they are not shared.
        torso: The first torso.
        heads: The K heads.
        shared: Use `torso` for all heads, and divide its gradient by K.
    """

    def __init__(
        self, make_torso: Callable[[], nn.Module], torso: nn.Module, heads: BatchedHeads, shared: bool
    ) -> None:
        super().__init__()
        self.n_heads = heads.first_weight.shape[1]
        self.shared = shared or next(torso.parameters(), None) is None
        if not self.shared:
            torso = SeparateTorsos([torso, *(make_torso() for _ in range(self.n_heads - 1))])
        self.torso, self.heads = torso, heads

    def forward(self, obs: PyTorchObs) -> Tensor:
        features = self.torso(obs)
        if self.shared and features.requires_grad:  # average the K heads' gradients
            features.register_hook(lambda gradient: gradient / self.n_heads)
        return self.heads(features)

    def set_training_mode(self, mode: bool) -> None:
        self.train(mode)
