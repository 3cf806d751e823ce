"""Agents, replay buffers and vector envs for Stable-Baselines3."""

from explore_wrappers.sb3.algorithms.bootstrapped_dqn import BootstrappedDQN
from explore_wrappers.sb3.algorithms.dltv import DLTV
from explore_wrappers.sb3.algorithms.dqn import DQN
from explore_wrappers.sb3.algorithms.intrinsic_ppo import IntrinsicPPO
from explore_wrappers.sb3.algorithms.ppo import PPO
from explore_wrappers.sb3.algorithms.qrdqn import QRDQN
from explore_wrappers.sb3.algorithms.sac import SAC
from explore_wrappers.sb3.algorithms.vpc import VPC
from explore_wrappers.sb3.buffers.bonus_replay import BonusReplayBuffer
from explore_wrappers.sb3.buffers.replay import CompactReplayBuffer
from explore_wrappers.sb3.networks.fourier import FourierFeatures
from explore_wrappers.sb3.networks.grid_cnn import GridCNN
from explore_wrappers.sb3.networks.minigrid_cnn import MiniGridCNN
from explore_wrappers.sb3.networks.torso import SmallCNN
from explore_wrappers.sb3.networks.vehicle_set import VehicleSetExtractor
from explore_wrappers.sb3.policies.actor_critic import (
    IntrinsicCnnLstmPolicy,
    IntrinsicCnnPolicy,
    IntrinsicLstmPolicy,
    IntrinsicMultiInputLstmPolicy,
    IntrinsicMultiInputPolicy,
    IntrinsicPolicy,
    VPCCnnLstmPolicy,
    VPCCnnPolicy,
    VPCLstmPolicy,
    VPCMultiInputLstmPolicy,
    VPCMultiInputPolicy,
    VPCPolicy,
)
from explore_wrappers.sb3.policies.quantile import (
    BootstrappedCnnPolicy,
    BootstrappedMultiInputPolicy,
    BootstrappedPolicy,
    DLTVCnnPolicy,
    DLTVMultiInputPolicy,
    DLTVPolicy,
    QRDQNCnnPolicy,
    QRDQNMultiInputPolicy,
    QRDQNPolicy,
)

__all__ = [
    "DLTV",
    "DQN",
    "PPO",
    "QRDQN",
    "SAC",
    "VPC",
    "BonusReplayBuffer",
    "BootstrappedCnnPolicy",
    "BootstrappedDQN",
    "BootstrappedMultiInputPolicy",
    "BootstrappedPolicy",
    "CompactReplayBuffer",
    "DLTVCnnPolicy",
    "DLTVMultiInputPolicy",
    "DLTVPolicy",
    "FourierFeatures",
    "GridCNN",
    "IntrinsicCnnLstmPolicy",
    "IntrinsicCnnPolicy",
    "IntrinsicLstmPolicy",
    "IntrinsicMultiInputLstmPolicy",
    "IntrinsicMultiInputPolicy",
    "IntrinsicPPO",
    "IntrinsicPolicy",
    "MiniGridCNN",
    "QRDQNCnnPolicy",
    "QRDQNMultiInputPolicy",
    "QRDQNPolicy",
    "SmallCNN",
    "VPCCnnLstmPolicy",
    "VPCCnnPolicy",
    "VPCLstmPolicy",
    "VPCMultiInputLstmPolicy",
    "VPCMultiInputPolicy",
    "VPCPolicy",
    "VehicleSetExtractor",
]
