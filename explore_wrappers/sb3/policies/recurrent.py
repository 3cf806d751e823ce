"""sb3-contrib's recurrent policies with a faster LSTM unroll, and the same parameter names."""

from typing import Any

import torch
from sb3_contrib.common.recurrent import policies
from torch import Tensor, nn

from explore_wrappers.sb3.networks.lstm import unroll_lstm


class FusedLstmMixin:
    """Uses `unroll_lstm`. The stock policy loops over single steps for any batch that contains an episode start."""

    @staticmethod
    def _process_sequence(
        features: Tensor, lstm_states: tuple[Tensor, Tensor], episode_starts: Tensor, lstm: nn.LSTM
    ) -> tuple[Tensor, Any]:
        if lstm.num_layers > 1:
            return policies.RecurrentActorCriticPolicy._process_sequence(features, lstm_states, episode_starts, lstm)
        n_sequences = lstm_states[0].shape[1]
        sequence = features.reshape(n_sequences, -1, lstm.input_size).transpose(0, 1)
        starts = episode_starts.reshape(n_sequences, -1).T
        outputs, lstm_state = unroll_lstm(lstm, sequence, torch.cat(lstm_states), (starts != 0).numpy(force=True))
        return outputs.transpose(0, 1).flatten(0, 1), (lstm_state[:1], lstm_state[1:])


class FusedLstmPolicy(FusedLstmMixin, policies.RecurrentActorCriticPolicy):
    """RecurrentPPO's `MlpLstmPolicy`."""


class FusedCnnLstmPolicy(FusedLstmMixin, policies.RecurrentActorCriticCnnPolicy):
    """RecurrentPPO's `CnnLstmPolicy`."""


class FusedMultiInputLstmPolicy(FusedLstmMixin, policies.RecurrentMultiInputActorCriticPolicy):
    """RecurrentPPO's `MultiInputLstmPolicy`."""


FUSED_LSTM_POLICIES: dict[type, type] = {
    policy.__bases__[1]: policy for policy in (FusedLstmPolicy, FusedCnnLstmPolicy, FusedMultiInputLstmPolicy)
}
