"""The policies of IntrinsicPPO and VPC: an encoder, an optional LSTM, and heads."""

from typing import Any

import numpy as np
import torch
from stable_baselines3.common.distributions import Distribution
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import (
    CombinedExtractor,
    FlattenExtractor,
    MlpExtractor,
    create_mlp,
)
from stable_baselines3.common.type_aliases import PyTorchObs
from torch import Tensor, nn

from explore_wrappers.features.inputs import Actions
from explore_wrappers.features.leaves import find_leaves
from explore_wrappers.features.spaces import get_action_offset
from explore_wrappers.nn.devices import has_bfloat16
from explore_wrappers.nn.dynamics_models import ForwardModel, InverseModel
from explore_wrappers.sb3.networks.lstm import unroll_lstm
from explore_wrappers.sb3.networks.observation_normalizer import ObservationNormalizer
from explore_wrappers.sb3.networks.torso import LAYOUT_AGNOSTIC_CNNS, run_torso
from explore_wrappers.sb3.policies.aliases import LstmMixin, MultiInputMixin, NatureCnnMixin, SmallCnnMixin
from explore_wrappers.utils.validation import check_number

LSTMState = Tensor | None  # the LSTM's hidden and cell state, (2, n, width); None without an LSTM, or before any step


class SequencePolicy(ActorCriticPolicy):
    """SB3's actor-critic policy, on one encoder and an optional LSTM that the actor and the critic share.

    Args:
        *args: Positional arguments of SB3's `ActorCriticPolicy`.
        torso_arch: Hidden layer widths after the features extractor. Together they form the encoder.
        lstm_hidden_size: The width of an LSTM after the encoder, or None for a feed-forward policy.
        bfloat16: Run the encoder in bfloat16. None enables it for `NatureCNN` and `SmallCNN`, on hardware with
            native support.
        normalize_observations: Standardize float observations with running statistics, which are saved with the
            weights.
        **kwargs: The other arguments of `ActorCriticPolicy`.
    """

    default_torso_arch: tuple[int, ...] = ()  # used with an extractor that only flattens

    def __init__(
        self,
        *args: Any,
        torso_arch: list[int] | None = None,
        lstm_hidden_size: int | None = None,
        bfloat16: bool | None = None,
        normalize_observations: bool = False,
        **kwargs: Any,
    ) -> None:
        self.lstm_hidden_size = lstm_hidden_size
        extractor = kwargs.get("features_extractor_class", FlattenExtractor)
        if torso_arch is None:
            torso_arch = list(self.default_torso_arch) if extractor in (FlattenExtractor, CombinedExtractor) else []
        self.torso_arch, self.use_bfloat16 = torso_arch, bfloat16
        if not kwargs.get("share_features_extractor", True):
            raise ValueError(f"{type(self).__name__} has one encoder. Remove share_features_extractor=False.")
        has_hidden_layers = torso_arch or lstm_hidden_size or extractor in LAYOUT_AGNOSTIC_CNNS
        if kwargs.get("net_arch") is None and has_hidden_layers:
            kwargs["net_arch"] = []
        super().__init__(*args, **kwargs)
        self.observation_normalizer = ObservationNormalizer(self.observation_space) if normalize_observations else None
        self._lstm_state: LSTMState = None  # these two pass `predict`'s arguments to `_predict`
        self._episode_starts: np.ndarray | bool = False

    def _build_mlp_extractor(self) -> None:
        self.torso = nn.Sequential(*create_mlp(self.features_dim, 0, self.torso_arch, self.activation_fn))
        if self.ortho_init:
            self.torso.apply(lambda layer: self.init_weights(layer, gain=2**0.5))
        self.encoding_width = width = [self.features_dim, *self.torso_arch][-1]
        self.lstm = None
        if self.lstm_hidden_size is not None:
            check_number("lstm_hidden_size", self.lstm_hidden_size, 1, integer=True)
            self.lstm = nn.LSTM(width, width := self.lstm_hidden_size)
        self.mlp_extractor = MlpExtractor(width, self.net_arch, self.activation_fn, self.device)

    def encode(self, obs: PyTorchObs) -> Tensor:
        """Return the encoder's features, (n, encoding_width), for the n observations in `obs`."""
        bfloat16 = self.use_bfloat16
        if bfloat16 is None:
            bfloat16 = type(self.features_extractor) in LAYOUT_AGNOSTIC_CNNS and has_bfloat16(
                self.value_net.weight.device
            )
        if self.observation_normalizer is not None:
            obs = self.observation_normalizer(obs)
        layers = [self.features_extractor, *self.torso]
        return run_torso(layers, obs, self.observation_space, self.normalize_images, bfloat16)

    def apply_lstm(self, features: Tensor, lstm_state: LSTMState, starts: Any) -> tuple[Tensor, LSTMState]:
        """Unroll the LSTM. A feed-forward policy returns `features` unchanged.

        Args:
            features: Time-major features, (steps * n, encoding_width).
            lstm_state: The initial state, (2, n, width), or None for zeros.
            starts: Whether each observation is the first of its episode, an array (steps, n). Only an LSTM reads it.

        Returns:
            The latent vectors, (steps * n, width), and the final state.
        """
        if self.lstm is None:
            return features, None
        steps, n = starts.shape
        lstm_state = features.new_zeros(2, n, self.lstm.hidden_size) if lstm_state is None else lstm_state
        outputs, lstm_state = unroll_lstm(self.lstm, features.view(steps, n, -1), lstm_state, starts)
        return outputs.flatten(0, 1), lstm_state

    def get_action_distribution(self, latent: Tensor) -> Distribution:
        """Return the action distribution for `latent` (n, width)."""
        return self._get_action_dist_from_latent(self.mlp_extractor.forward_actor(latent))

    def compute_values(self, latent: Tensor) -> Tensor:
        """Return the values of `latent` (n, width): (n,), or (n, heads) with several value heads."""
        return self.value_net(self.mlp_extractor.forward_critic(latent)).squeeze(-1)

    def add_action_offset(self, actions: np.ndarray) -> np.ndarray:
        """Convert zero-based action indices to the env's actions."""
        return np.asarray(actions + get_action_offset(self.action_space))

    # SB3's entry points, which take no LSTM state

    def extract_features(self, obs: PyTorchObs, features_extractor: Any = None) -> Tensor:
        if self.lstm is not None:
            raise ValueError("A recurrent policy requires its LSTM state. Use predict(obs, state, episode_start).")
        return self.encode(obs)

    def get_distribution(self, obs: PyTorchObs) -> Distribution:
        return self.get_action_distribution(self.extract_features(obs))

    def predict_values(self, obs: PyTorchObs) -> Tensor:
        return self.value_net(self.mlp_extractor.forward_critic(self.extract_features(obs)))

    def predict(
        self,
        observation: Any,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """Select actions as in sb3-contrib: `state` is the LSTM's (hidden, cell), each (1, n, width)."""
        self._lstm_state = None if state is None else torch.as_tensor(np.concatenate(state), device=self.device)
        self._episode_starts = False if episode_start is None else np.asarray(episode_start, bool)
        actions = self.add_action_offset(super().predict(observation, deterministic=deterministic)[0])
        return actions, None if self._lstm_state is None else tuple(self._lstm_state.unsqueeze(1).cpu().numpy())

    def _predict(self, observation: PyTorchObs, deterministic: bool = False) -> Tensor:
        features = self.encode(observation)
        latent, self._lstm_state = self.apply_lstm(
            features, self._lstm_state, np.broadcast_to(self._episode_starts, (1, len(features)))
        )
        return self.get_action_distribution(latent).get_actions(deterministic)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        parameters = {
            "torso_arch": self.torso_arch,
            "lstm_hidden_size": self.lstm_hidden_size,
            "bfloat16": self.use_bfloat16,
            "normalize_observations": self.observation_normalizer is not None,
        }
        return super()._get_constructor_parameters() | parameters


class IntrinsicPolicy(SequencePolicy):
    """IntrinsicPPO's `MlpPolicy`. `value_net` is the extrinsic value head, `intrinsic_value_net` the intrinsic one."""

    def _build_mlp_extractor(self) -> None:
        super()._build_mlp_extractor()
        self.intrinsic_value_net = nn.Linear(self.mlp_extractor.latent_dim_vf, 1)
        if self.ortho_init:
            self.init_weights(self.intrinsic_value_net)

    def compute_values(self, latent: Tensor) -> Tensor:
        hidden = self.mlp_extractor.forward_critic(latent)
        return torch.cat([self.value_net(hidden), self.intrinsic_value_net(hidden)], dim=1)


class VPCPolicy(SequencePolicy):
    """VPC's `MlpPolicy`, with ICM's inverse and forward models on the policy's encoder.

    Args:
        *args: Positional arguments of `SequencePolicy`.
        model_hidden: The hidden layer width of both models.
        paper_init: Initialize as the authors' code does: Glorot convolutions and LSTM, a forget bias of 1, and
            models whose first outputs are near 0. The size of the first intrinsic rewards depends on it.
        **kwargs: The other arguments of `SequencePolicy`.
    """

    default_torso_arch = (128, 64)

    def __init__(self, *args: Any, model_hidden: int = 256, paper_init: bool = False, **kwargs: Any) -> None:
        self.model_hidden = model_hidden
        super().__init__(*args, **{"activation_fn": nn.ELU, **kwargs})
        if paper_init:
            self._apply_paper_init()

    def _build_mlp_extractor(self) -> None:
        super()._build_mlp_extractor()
        self.actions = Actions(find_leaves(self.action_space))
        self.inverse_model = InverseModel(self.encoding_width, self.actions, self.model_hidden)
        self.forward_model = ForwardModel(self.encoding_width, self.actions, self.model_hidden)

    @torch.no_grad()
    def _apply_paper_init(self) -> None:
        for layer in self.features_extractor.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.xavier_uniform_(layer.weight)
                nn.init.zeros_(layer.bias)  # type: ignore[arg-type]
        for model in (self.inverse_model, self.forward_model):
            model.apply(lambda layer: self.init_weights(layer, gain=0.01))
        if self.lstm is not None:
            input_weight, hidden_weight, *biases = self.lstm.all_weights[0]
            bound = (6 / (self.lstm.input_size + 5 * self.lstm.hidden_size)) ** 0.5  # of the concatenated weights
            for weight in (input_weight, hidden_weight):
                weight.uniform_(-bound, bound)
            for bias in biases:
                bias.zero_()
            biases[0].chunk(4)[1].fill_(1)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {"model_hidden": self.model_hidden}


class IntrinsicCnnPolicy(NatureCnnMixin, IntrinsicPolicy):
    """IntrinsicPPO's `CnnPolicy`."""


class IntrinsicMultiInputPolicy(MultiInputMixin, IntrinsicPolicy):
    """IntrinsicPPO's `MultiInputPolicy`."""


class IntrinsicLstmPolicy(LstmMixin, IntrinsicPolicy):
    """IntrinsicPPO's `MlpLstmPolicy`."""


class IntrinsicCnnLstmPolicy(NatureCnnMixin, LstmMixin, IntrinsicPolicy):
    """IntrinsicPPO's `CnnLstmPolicy`."""


class IntrinsicMultiInputLstmPolicy(MultiInputMixin, LstmMixin, IntrinsicPolicy):
    """IntrinsicPPO's `MultiInputLstmPolicy`."""


class VPCCnnPolicy(SmallCnnMixin, VPCPolicy):
    """VPC's `CnnPolicy`, with ICM's CNN."""


class VPCMultiInputPolicy(MultiInputMixin, VPCPolicy):
    """VPC's `MultiInputPolicy`."""


class VPCLstmPolicy(LstmMixin, VPCPolicy):
    """VPC's `MlpLstmPolicy`."""


class VPCCnnLstmPolicy(SmallCnnMixin, LstmMixin, VPCPolicy):
    """VPC's `CnnLstmPolicy`: the paper's network."""


class VPCMultiInputLstmPolicy(MultiInputMixin, LstmMixin, VPCPolicy):
    """VPC's `MultiInputLstmPolicy`."""
