"""QR-DQN, the base class of DLTV and bootstrapped DQN."""

from typing import Any, ClassVar, Self

import sb3_contrib
import torch
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback, PyTorchObs
from torch import Tensor

from explore_wrappers.sb3.algorithms.q_learning_base import QLearningAlgorithm
from explore_wrappers.sb3.buffers.n_step import N_STEP_BUFFERS
from explore_wrappers.sb3.buffers.replay import CompactReplayBuffer
from explore_wrappers.sb3.losses.quantile import compute_quantile_gradient, compute_quantile_loss
from explore_wrappers.sb3.policies.quantile import QRDQNCnnPolicy, QRDQNMultiInputPolicy, QRDQNPolicy
from explore_wrappers.utils.validation import check_number


def merge_policy_kwargs(kwargs: dict[str, Any], **options: Any) -> dict[str, Any]:
    """Return an algorithm's `kwargs`, with those `options` that are not None added to its `policy_kwargs`.

    Raises:
        ValueError: If `policy_kwargs` has a different value for one of `options`.
    """
    policy_kwargs = dict(kwargs.get("policy_kwargs") or {})
    for name, value in options.items():
        if value is not None and policy_kwargs.setdefault(name, value) != value:
            raise ValueError(f"{name}={value} conflicts with policy_kwargs[{name!r}]={policy_kwargs[name]}. Keep one.")
    return kwargs | {"policy_kwargs": policy_kwargs}


class QRDQN(QLearningAlgorithm, sb3_contrib.QRDQN):
    """A faster drop-in for sb3-contrib's QRDQN, with the same arguments, loss and weights.

    Unlike it, this samples epsilon-greedy per env, preserves `optimizer_kwargs`, and stores each frame of a stacked
    observation once.

    Args:
        policy: A policy alias, or a subclass of `QRDQNPolicy`.
        env: The env, or its id.
        *args: Positional arguments of sb3-contrib's QRDQN.
        double_q: Select the next action with the online network, and evaluate it with the target network.
        kappa: The Huber threshold. 0 is pure quantile regression; larger values shrink the learned variance.
        warmup_action_repeat: The number of steps for which each random action before `learning_starts` is held.
        policy_kwargs: The policy's arguments.
        _init_setup_model: Build the networks now. `load` passes False.
        **kwargs: The other arguments of sb3-contrib's QRDQN.

    References:
        Dabney et al. (2018), "Distributional Reinforcement Learning with Quantile Regression".
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": QRDQNPolicy,
        "CnnPolicy": QRDQNCnnPolicy,
        "MultiInputPolicy": QRDQNMultiInputPolicy,
    }
    policy: QRDQNPolicy

    def __init__(
        self,
        policy: str | type[QRDQNPolicy],
        env: GymEnv | str,
        *args: Any,
        double_q: bool = False,
        kappa: float = 1.0,
        warmup_action_repeat: int = 1,
        policy_kwargs: dict[str, Any] | None = None,
        _init_setup_model: bool = True,
        **kwargs: Any,
    ) -> None:
        self.double_q, self.kappa, self.warmup_action_repeat = double_q, kappa, warmup_action_repeat
        user_kwargs = policy_kwargs or {}
        # sb3-contrib mutates `policy_kwargs`, and overwrites its `optimizer_kwargs`.
        super().__init__(policy, env, *args, policy_kwargs=dict(user_kwargs), _init_setup_model=False, **kwargs)
        if "optimizer_class" not in user_kwargs:
            optimizer_kwargs = user_kwargs.get("optimizer_kwargs") or {}
            self.policy_kwargs["optimizer_kwargs"] = self._get_adam_defaults() | optimizer_kwargs
        if _init_setup_model:
            self._setup_model()

    def _get_adam_defaults(self) -> dict[str, Any]:
        return {"eps": 0.01 / self.batch_size}

    def _validate_settings(self) -> None:
        """Called after construction and after `load`, which may override any setting."""
        check_number("kappa", self.kappa, 0)
        check_number("warmup_action_repeat", self.warmup_action_repeat, 1, integer=True)
        check_number("n_steps", self.n_steps, 1, integer=True)
        # An agent saved by sb3-contrib stores that library's policy class, which has the same parameter names.
        for alias, stock_policy in sb3_contrib.QRDQN.policy_aliases.items():
            if self.policy_class is stock_policy:
                self.policy_class = self.policy_aliases[alias]
        base_class = self.policy_aliases["MlpPolicy"]
        if not issubclass(self.policy_class, base_class):
            raise ValueError(
                f"{type(self).__name__} cannot use policy={self.policy_class.__name__}. "
                f"Subclass explore_wrappers.sb3.{base_class.__name__}, or one of its Cnn and MultiInput forms."
            )

    def _setup_model(self) -> None:
        self._validate_settings()
        self.replay_buffer_class = self.replay_buffer_class or CompactReplayBuffer
        if self.n_steps > 1 and not issubclass(self.replay_buffer_class, N_STEP_BUFFERS):
            raise ValueError(
                f"replay_buffer_class={self.replay_buffer_class.__name__} does not compute n-step returns; "
                f"got n_steps={self.n_steps}. "
                "Use n_steps=1, or a subclass of explore_wrappers.sb3.CompactReplayBuffer."
            )
        super()._setup_model()

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int = 4,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        name = tb_log_name or type(self).__name__
        return super().learn(total_timesteps, callback, log_interval, name, reset_num_timesteps, progress_bar)

    def action_scores(self, returns: Tensor) -> tuple[Tensor, Tensor]:
        """Compute each action's value and exploration bonus.

        Args:
            returns: Return quantiles, (..., actions, quantiles).

        Returns:
            The values and the bonuses, each (..., actions).
        """
        values = returns.mean(dim=-1)
        return values, torch.zeros_like(values)

    def _predict_quantiles(self, obs: PyTorchObs, target: bool = False) -> Tensor:
        return self.policy.returns(obs, target)

    def _compute_losses(self, estimates: Tensor, targets: Tensor) -> Tensor:
        return compute_quantile_loss(estimates, targets, self.kappa)

    def _compute_gradients(self, estimates: Tensor, targets: Tensor) -> Tensor:
        return compute_quantile_gradient(estimates, targets, self.kappa)
