"""`VPCPolicy`'s network on a table of observations, with one gradient for each worker from one backward pass.

A worker's weight gradient is the product of its rows of a layer's inputs and of the gradient of the layer's outputs.
The encoder and the LSTM are differentiated in NumPy, which is twice as fast as autograd at these sizes.
"""

from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

import numba
import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch.nn.functional import elu_, linear

ENCODER, MODEL_ENCODER = "features_extractor", "model_encoder"  # only ICM uses the second
CONVOLUTIONS = ("cnn.0", "cnn.2", "cnn.4", "cnn.6")
GATE_SCALES = np.float32([0.5, 0.5, 1, 0.5])[:, None]  # sigmoid(x) = tanh(x / 2) / 2 + 1 / 2


class LstmStep(NamedTuple):
    hidden: np.ndarray
    cell: np.ndarray
    gates: np.ndarray = None  # (workers, 4, size), after their activation
    squashed_cell: np.ndarray = None


class AttachBackward(torch.autograd.Function):
    """Return `outputs`, a function of `inputs` whose backward pass is the NumPy function `backpropagate`."""

    @staticmethod
    def forward(context, inputs, outputs, backpropagate):
        context.backpropagate = backpropagate
        return torch.from_numpy(outputs)

    @staticmethod
    def backward(context, gradient):
        return torch.from_numpy(context.backpropagate(gradient.numpy())), None, None


class WorkerNetwork:
    """The first axis of every input is the worker. Change `weights` only after `compute_gradients`."""

    def __init__(self, weights, observations, worker_count):
        # A kernel is channels-last, as its patches are.
        self.weights = {name: _move_channels(weight.detach().numpy(), 1, -1).copy() for name, weight in weights.items()}
        self.gradients = {name: np.zeros((worker_count, *w.shape), np.float32) for name, w in self.weights.items()}
        self.pixels, self.patches, self.cell_outputs = _find_distinct_patches(observations)
        self.clear_records()

    def clear_records(self):
        self.factors, self.feature_calls, self.activations = defaultdict(list), defaultdict(list), {}

    def get_policy_weights(self):
        return {name: torch.from_numpy(_move_channels(weight, -1, 1)) for name, weight in self.weights.items()}

    def apply_linear(self, name, inputs):
        outputs = linear(inputs, *(torch.from_numpy(self.weights[f"{name}.{kind}"]) for kind in ("weight", "bias")))
        values = inputs.detach().numpy()
        outputs.register_hook(lambda gradient: self.factors[name, ""].append((gradient.numpy(), values)))
        return outputs

    def apply_mlp(self, name, *inputs):
        hidden = self.apply_linear(f"{name}.layers.0", torch.cat(inputs, -1)).relu()
        return self.apply_linear(f"{name}.layers.1", hidden)

    def project_lstm_inputs(self, features):
        bias = self.weights["lstm.bias_ih_l0"] + self.weights["lstm.bias_hh_l0"]
        return _multiply(features, self.weights["lstm.weight_ih_l0"].T) + bias

    def step_lstm(self, previous, projected):
        gates = (previous.hidden @ self.weights["lstm.weight_hh_l0"].T + projected).reshape(len(projected), 4, -1)
        gates = np.tanh(gates * GATE_SCALES) * GATE_SCALES + (1 - GATE_SCALES)
        cell = gates[:, 1] * previous.cell + gates[:, 0] * gates[:, 2]
        squashed_cell = np.tanh(cell)
        return LstmStep(gates[:, 3] * squashed_cell, cell, gates, squashed_cell)

    def get_lstm_outputs(self, features, steps):
        """Return the outputs for `features` as a differentiable tensor. `steps[0]` is the initial state."""
        hiddens = np.stack([step.hidden for step in steps], axis=1)

        def backpropagate(output_gradients):
            gate_gradients = np.empty((features.shape[1], *steps[-1].gates.shape), np.float32)
            hidden_gradient, cell_gradient = np.zeros((2, *steps[0].cell.shape), np.float32)
            for index in reversed(range(len(gate_gradients))):
                hidden_gradient += output_gradients[:, index]
                inputs = steps[index].cell, steps[index + 1].gates, steps[index + 1].squashed_cell
                _backpropagate_gates(gate_gradients[index], cell_gradient, hidden_gradient, *inputs)
                hidden_gradient = gate_gradients[index].reshape(len(hiddens), -1) @ self.weights["lstm.weight_hh_l0"]
            gradients = gate_gradients.reshape(len(gate_gradients), len(hiddens), -1)
            self.factors["lstm", "_ih_l0"].append((gradients.swapaxes(0, 1), features.detach().numpy()))
            self.factors["lstm", "_hh_l0"].append((gradients.swapaxes(0, 1), hiddens[:, :-1]))
            return _multiply(gradients, self.weights["lstm.weight_ih_l0"]).swapaxes(0, 1)

        return AttachBackward.apply(features, hiddens[:, 1:], backpropagate)

    def encode_table(self, name):
        """Return the features of every cell. The encoder runs once per round."""
        if name not in self.activations:
            outputs, self.activations[name] = self.pixels, []
            for layer, patches in zip(CONVOLUTIONS, self.patches, strict=True):
                inputs = np.vstack([outputs, np.zeros_like(outputs[0])]).take(patches, axis=0).reshape(len(patches), -1)
                kernel, bias = self.weights[f"{name}.{layer}.weight"], self.weights[f"{name}.{layer}.bias"]
                outputs = elu_(torch.from_numpy(inputs @ kernel.reshape(len(kernel), -1).T + bias)).numpy()
                self.activations[name].append((inputs, outputs))
        return self.activations[name][-1][1][self.cell_outputs].reshape(len(self.cell_outputs), -1)

    def encode(self, name, cells):
        features = torch.from_numpy(self.encode_table(name)[cells]).requires_grad_()
        self.feature_calls[name].append((cells, features))
        return features

    def compute_gradients(self, loss):
        """Return the gradients of the weights that `loss` used, as arrays of shape (workers, parameters)."""
        loss.backward()
        for (name, suffix), pairs in self.factors.items():
            outputs, inputs = pairs[0] if len(pairs) == 1 else map(np.hstack, zip(*pairs, strict=True))
            np.matmul(outputs.mT, inputs, out=self.gradients[f"{name}.weight{suffix}"])
            outputs.sum(axis=1, out=self.gradients[f"{name}.bias{suffix}"])
        for name, calls in self.feature_calls.items():
            cells, features = zip(*calls, strict=True)
            self._backpropagate_encoder(name, np.hstack(cells), np.hstack([tensor.grad.numpy() for tensor in features]))
        used_layers = (*self.feature_calls, *(name for name, _ in self.factors))
        self.clear_records()
        return {name: g.reshape(len(g), -1) for name, g in self.gradients.items() if name.startswith(used_layers)}

    def _backpropagate_encoder(self, name, cells, gradients):
        """In each layer, sum each worker's gradients by patch, and backpropagate the sums."""
        workers, indices = np.arange(len(cells)), self.cell_outputs[cells].reshape(len(cells), -1)
        for depth in reversed(range(len(CONVOLUTIONS))):
            layer, (inputs, outputs) = f"{name}.{CONVOLUTIONS[depth]}", self.activations[name][depth]
            kernel = self.weights[f"{layer}.weight"].reshape(outputs.shape[1], -1)
            gradients = gradients.reshape(*indices.shape, len(kernel))
            workers, indices, gradients = _sum_by_patch(workers, indices, gradients, len(outputs))
            gradients *= (np.minimum(outputs, 0) + 1)[indices]  # the derivative of ELU
            for worker, (start, end) in enumerate(pairwise(workers.searchsorted(range(len(cells) + 1)))):
                kernel_gradient = self.gradients[f"{layer}.weight"][worker].reshape(kernel.shape)
                np.matmul(gradients[start:end].T, inputs[indices[start:end]], out=kernel_gradient)
                gradients[start:end].sum(axis=0, out=self.gradients[f"{layer}.bias"][worker])
            indices, gradients = self.patches[depth][indices], gradients @ kernel


def _move_channels(weight, source, destination):
    return np.moveaxis(weight, source, destination) if weight.ndim > 1 else weight


def _multiply(inputs, matrix):
    """Return `inputs @ matrix` by one matrix product, where NumPy would make one for each leading index."""
    return (inputs.reshape(-1, len(matrix)) @ matrix).reshape(*inputs.shape[:-1], -1)


def _find_distinct_patches(observations):
    """Return the distinct pixels, each convolution's distinct patches, and each observation's last patches.

    A 3 x 3 patch is nine indices into the previous layer's distinct patches, where -1 is the padding. A maze repeats
    most of them.
    """
    rows, shape, layers = observations.reshape(-1, observations.shape[-1]), observations.shape[:-1], []
    pixels, indices = np.unique(rows, axis=0, return_inverse=True)
    for _ in CONVOLUTIONS:
        padded = np.pad(indices.reshape(shape), ((0, 0), (1, 1), (1, 1)), constant_values=-1)
        windows = sliding_window_view(padded, (3, 3), axis=(1, 2))[:, ::2, ::2]
        (patches, indices), shape = np.unique(windows.reshape(-1, 9), axis=0, return_inverse=True), windows.shape[:3]
        layers.append(patches)
    return pixels, layers, indices.reshape(len(observations), -1)


@numba.njit
def _sum_by_patch(workers, indices, gradients, patch_count):
    """Return each distinct pair of a worker and a patch index, and its gradients' sum. `workers` must be sorted."""
    pair_count, pair_indices = 0, np.full((workers[-1] + 1, patch_count), -1)
    pairs, sums = np.empty((2, indices.size), np.intp), np.empty((indices.size, gradients.shape[2]), np.float32)
    for row, column in np.ndindex(indices.shape):
        worker, index = workers[row], indices[row, column]
        if index < 0:
            continue
        if pair_indices[worker, index] < 0:
            pair_indices[worker, index], pairs[0, pair_count], pairs[1, pair_count] = pair_count, worker, index
            sums[pair_count] = 0
            pair_count += 1
        pair = np.uint64(pair_indices[worker, index])
        for channel in range(sums.shape[1]):
            sums[pair, channel] += gradients[row, column, channel]
    return pairs[0, :pair_count], pairs[1, :pair_count], sums[:pair_count]


@numba.njit(fastmath=True)
def _backpropagate_gates(out, cell_gradient, hidden_gradient, previous_cell, gates, squashed_cell):
    """Write the gradient of the gates' inputs to `out`, and replace `cell_gradient` by that of `previous_cell`."""
    one = np.float32(1)
    for worker in range(len(gates)):
        for unit in range(gates.shape[2]):
            input_gate, forget_gate = gates[worker, 0, unit], gates[worker, 1, unit]
            candidate, output_gate = gates[worker, 2, unit], gates[worker, 3, unit]
            squashed, hidden = squashed_cell[worker, unit], hidden_gradient[worker, unit]
            cell = cell_gradient[worker, unit] + hidden * output_gate * (one - squashed * squashed)
            out[worker, 0, unit] = cell * candidate * input_gate * (one - input_gate)
            out[worker, 1, unit] = cell * previous_cell[worker, unit] * forget_gate * (one - forget_gate)
            out[worker, 2, unit] = cell * input_gate * (one - candidate * candidate)
            out[worker, 3, unit] = hidden * squashed * output_gate * (one - output_gate)
            cell_gradient[worker, unit] = cell * forget_gate
