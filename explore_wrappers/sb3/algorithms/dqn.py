"""SB3's DQN on the training loop of `QLearningAlgorithm`."""

import stable_baselines3
from stable_baselines3.common.type_aliases import PyTorchObs
from torch import Tensor
from torch.nn.functional import smooth_l1_loss

from explore_wrappers.sb3.acceleration.policy import accelerate_policy
from explore_wrappers.sb3.algorithms.q_learning_base import QLearningAlgorithm


class DQN(QLearningAlgorithm, stable_baselines3.DQN):
    """A drop-in for SB3's DQN, with the same arguments, loss and weights. Epsilon-greedy is sampled per env.

    References:
        Mnih et al. (2015), "Human-level Control through Deep Reinforcement Learning".
    """

    def _setup_model(self) -> None:
        super()._setup_model()
        accelerate_policy(self.policy)

    def _predict_quantiles(self, obs: PyTorchObs, target: bool = False) -> Tensor:
        return (self.q_net_target if target else self.q_net)(obs)[None, ..., None]

    def _compute_losses(self, estimates: Tensor, targets: Tensor) -> Tensor:
        return smooth_l1_loss(estimates, targets, reduction="none").squeeze(-1)

    def _compute_gradients(self, estimates: Tensor, targets: Tensor) -> Tensor:
        return (estimates - targets).clamp_(-1, 1)
