"""An LSTM unroll across episode boundaries, with one fused call per segment without an episode start."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn


def unroll_lstm(lstm: nn.LSTM, sequence: Tensor, lstm_state: Tensor, starts: np.ndarray) -> tuple[Tensor, Tensor]:
    """Unroll a one-layer LSTM, zeroing its state at episode starts.

    Args:
        lstm: The LSTM.
        sequence: Inputs, (steps, n, in).
        lstm_state: The initial hidden and cell state, (2, n, width).
        starts: Whether each input is the first of its episode, (steps, n).

    Returns:
        The outputs, (steps, n, width), and the final state, (2, n, width).
    """
    outputs = []
    for begin, end in pairwise([0, *(np.flatnonzero(starts[1:].any(axis=1)) + 1), len(starts)]):
        if starts[begin].any():
            lstm_state = lstm_state * torch.as_tensor(~starts[begin, :, None], device=lstm_state.device)
        if end - begin == 1:  # nn.LSTM's overhead exceeds the cost of one step
            lstm_state = torch.stack(torch.lstm_cell(sequence[begin], lstm_state.unbind(), *lstm.all_weights[0]))
            outputs.append(lstm_state[:1])
        else:
            output, (hidden, cell) = lstm(sequence[begin:end], (lstm_state[:1], lstm_state[1:]))
            lstm_state = torch.cat([hidden, cell])
            outputs.append(output)
    return torch.cat(outputs), lstm_state
