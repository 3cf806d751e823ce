"""Brings IntrinsicPPO's two reward streams to unit scale."""

import numpy as np

from explore_wrappers.sb3.losses.policy_gradient import compute_discounted_sums
from explore_wrappers.utils.serialization import Stateful
from explore_wrappers.weighting.reward_profile import estimate_step_reward

WINDOW = 20  # rollouts


class RewardScaler(Stateful):
    """Removes the constant extrinsic reward per step, then divides each stream by the size of its discounted sums.

    Attributes:
        step_reward: The constant, which is estimated from the first rollout.
        scales: Each stream's divisor, (2,). It is 0 while the stream has been 0.
    """

    learned = ("step_reward", "scales", "rollout_count")

    def __init__(self) -> None:
        self.step_reward, self.scales, self.rollout_count = 0.0, np.zeros(2), 0

    def normalize(
        self, rewards: np.ndarray, dones: np.ndarray, truncated: np.ndarray, gammas: np.ndarray, gae_lambda: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Update the scales with one rollout.

        Args:
            rewards: The extrinsic and the intrinsic rewards, (steps, envs, 2).
            dones: Whether each step ends an episode, (steps, envs).
            truncated: Whether it does so by a time limit.
            gammas: Each stream's discount factor, (2,).
            gae_lambda: With `gammas`, the decay of the sums.

        Returns:
            The normalized rewards, and each stream's previous scale over its new one.
        """
        if self.rollout_count == 0 and gammas[0] < 1:
            self.step_reward = estimate_step_reward(rewards[..., 0])
        self.rollout_count += 1
        rewards = rewards.astype(float)
        if self.step_reward:  # shaping by the constant potential step_reward / (1 - gamma), which keeps the optimum
            rewards[..., 0] -= self.step_reward * np.where(dones & ~truncated, 1 / (1 - gammas[0]), 1)
        sums = compute_discounted_sums(rewards, gammas * gae_lambda * ~dones[..., None])
        previous_scales, rate = self.scales, 1 / min(self.rollout_count, WINDOW)
        self.scales = np.sqrt((1 - rate) * previous_scales**2 + rate * np.square(sums).mean(axis=(0, 1)))
        divisors = np.where(self.scales > 0, self.scales, 1)
        return (rewards / divisors).astype(np.float32), (previous_scales / divisors).astype(np.float32)
