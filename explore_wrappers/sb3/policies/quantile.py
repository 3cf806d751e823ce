"""The policies of QRDQN, DLTV and BootstrappedDQN: an online network, its target and an optional frozen prior."""

from typing import Any

import torch
from gymnasium import spaces
from sb3_contrib.qrdqn import policies as contrib
from stable_baselines3.common.torch_layers import create_mlp
from stable_baselines3.common.type_aliases import PyTorchObs, Schedule
from torch import Tensor

from explore_wrappers.nn.networks import initialize_truncated_normal
from explore_wrappers.sb3.losses.quantile import select_by_majority_vote
from explore_wrappers.sb3.networks.ensemble import BatchedHeads, EnsembleNetwork
from explore_wrappers.sb3.networks.quantile import FastQuantileNetwork, Torso
from explore_wrappers.sb3.networks.reward_scale import RewardScale
from explore_wrappers.sb3.policies.aliases import MultiInputMixin, NatureCnnMixin
from explore_wrappers.utils.validation import check_number


class QRDQNPolicy(contrib.QRDQNPolicy):
    """sb3-contrib's policy, with the same arguments and parameter names.

    Args:
        *args: Positional arguments of sb3-contrib's `QRDQNPolicy`.
        prior_scale: Add this multiple of a frozen random network to the online and the target network.
        bfloat16: Run all but the output layer (in an ensemble, the torso) in bfloat16.
        **kwargs: The other arguments of sb3-contrib's `QRDQNPolicy`.
    """

    def __init__(self, *args: Any, prior_scale: float = 0.0, bfloat16: bool = False, **kwargs: Any) -> None:
        check_number("prior_scale", prior_scale, 0)
        self.prior_scale, self.use_bfloat16 = prior_scale, bfloat16
        super().__init__(*args, **kwargs)

    def _build(self, lr_schedule: Schedule) -> None:
        check_number("n_quantiles", self.n_quantiles, 1, integer=True)
        if self.optimizer_class is torch.optim.Adam and "foreach" not in self.optimizer_kwargs:
            self.optimizer_kwargs = {"fused": True, **self.optimizer_kwargs}
        super()._build(lr_schedule)
        self.prior_net = None
        if self.prior_scale:
            self.prior_net = initialize_truncated_normal(self.make_quantile_net()).requires_grad_(False).eval()

    def make_quantile_net(self) -> Any:
        network = FastQuantileNetwork(**self._update_features_extractor(self.net_args))
        network.use_bfloat16 = self.use_bfloat16
        return network.to(self.device)

    def returns(self, obs: PyTorchObs, target: bool = False) -> Tensor:
        """Predict the return quantiles, including the prior.

        Args:
            obs: A batch of observations.
            target: Use the target network.

        Returns:
            Shape (heads, batch, actions, quantiles).
        """
        outputs = (self.quantile_net_target if target else self.quantile_net)(obs)
        if self.prior_net is not None:
            outputs = outputs.add(self.prior_net(obs), alpha=self.prior_scale)
        return self._reshape_quantiles(outputs)

    def _reshape_quantiles(self, outputs: Tensor) -> Tensor:
        return outputs.transpose(1, 2).unsqueeze(0)

    def _predict(self, obs: PyTorchObs, deterministic: bool = True) -> Tensor:
        return self.returns(obs).sum(dim=(0, -1)).argmax(dim=-1)

    def train(self, mode: bool = True) -> Any:
        """Set the mode as `nn.Module.train` does, but keep the target and the prior in evaluation mode."""
        self.set_training_mode(mode)
        return self

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {
            "prior_scale": self.prior_scale,
            "bfloat16": self.use_bfloat16,
        }


class DLTVPolicy(QRDQNPolicy):
    """DLTV's `MlpPolicy`. Its `env_steps` buffer is the t of the bonus decay, which is thus saved with the weights."""

    env_steps: Tensor

    def _build(self, lr_schedule: Schedule) -> None:
        super()._build(lr_schedule)
        self.register_buffer("env_steps", torch.tensor(0))


class BootstrappedPolicy(QRDQNPolicy):
    """BootstrappedDQN's `MlpPolicy`: `n_heads` value functions in one batched computation.

    Args:
        observation_space: The observation space.
        action_space: The action space.
        lr_schedule: The learning rate schedule.
        n_quantiles: 1 for heads that learn a mean, more for heads that learn a distribution.
        n_heads: The ensemble size.
        prior_scale: The weight of each head's frozen random prior.
        torso_arch: Hidden layer widths between the features extractor and the heads.
        shared_torso: False gives each head its own features extractor and torso.
        normalize_rewards: The networks' outputs are in units of `reward_scale`, which the algorithm updates.
        **kwargs: The other arguments of `QRDQNPolicy`. `net_arch` sets each head's hidden layers.
    """

    env_steps: Tensor

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Discrete,
        lr_schedule: Schedule,
        n_quantiles: int = 1,
        *,
        n_heads: int = 10,
        prior_scale: float = 3.0,
        torso_arch: list[int] | None = None,
        shared_torso: bool = True,
        normalize_rewards: bool = False,
        **kwargs: Any,
    ) -> None:
        check_number("n_heads", n_heads, 1, integer=True)
        self.n_heads, self.torso_arch, self.shared_torso = n_heads, list(torso_arch or []), shared_torso
        super().__init__(observation_space, action_space, lr_schedule, n_quantiles, prior_scale=prior_scale, **kwargs)
        self.register_buffer("env_steps", torch.tensor(0))  # the t of the bonus decay, for quantile heads
        self.reward_scale = RewardScale() if normalize_rewards else None

    def returns(self, obs: PyTorchObs, target: bool = False) -> Tensor:
        quantiles = self.predict_normalized_returns(obs, target)
        return quantiles if self.reward_scale is None else quantiles * self.reward_scale.value

    def predict_normalized_returns(self, obs: PyTorchObs, target: bool = False) -> Tensor:
        """Return the result of `returns` in units of `reward_scale`."""
        return super().returns(obs, target)

    def make_quantile_net(self) -> Any:
        torso = self._make_torso()
        n_features = [torso.extractor.features_dim, *self.torso_arch][-1]
        widths = [n_features, *self.net_arch, self.n_quantiles * int(self.action_space.n)]  # type: ignore[attr-defined]
        heads = BatchedHeads(self.n_heads, widths, self.activation_fn)
        return EnsembleNetwork(self._make_torso, torso, heads, self.shared_torso).to(self.device)

    def _make_torso(self) -> Torso:
        extractor = self.make_features_extractor()
        layers = create_mlp(extractor.features_dim, 0, self.torso_arch, self.activation_fn)
        torso = Torso(extractor, layers, self.observation_space, self.normalize_images, self.use_bfloat16)
        return initialize_truncated_normal(torso)

    def _reshape_quantiles(self, outputs: Tensor) -> Tensor:
        return outputs.unflatten(-1, (-1, self.n_quantiles))

    def _predict(self, obs: PyTorchObs, deterministic: bool = True) -> Tensor:
        return select_by_majority_vote(self.returns(obs).mean(dim=-1))

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {
            "n_heads": self.n_heads,
            "torso_arch": self.torso_arch,
            "shared_torso": self.shared_torso,
            "normalize_rewards": self.reward_scale is not None,
        }


class QRDQNCnnPolicy(NatureCnnMixin, QRDQNPolicy):
    """QRDQN's `CnnPolicy`."""


class QRDQNMultiInputPolicy(MultiInputMixin, QRDQNPolicy):
    """QRDQN's `MultiInputPolicy`."""


class DLTVCnnPolicy(NatureCnnMixin, DLTVPolicy):
    """DLTV's `CnnPolicy`."""


class DLTVMultiInputPolicy(MultiInputMixin, DLTVPolicy):
    """DLTV's `MultiInputPolicy`."""


class BootstrappedCnnPolicy(NatureCnnMixin, BootstrappedPolicy):
    """BootstrappedDQN's `CnnPolicy`."""


class BootstrappedMultiInputPolicy(MultiInputMixin, BootstrappedPolicy):
    """BootstrappedDQN's `MultiInputPolicy`."""
