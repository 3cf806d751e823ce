"""Selects the faster kernels for any SB3 policy, through torch's public options."""

import torch
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.torch_layers import NatureCNN
from torch import Tensor


def accelerate_policy(policy: BasePolicy) -> None:
    """Give `policy` fused Adam and channels-last convolutions, in place."""
    for module in policy.modules():
        if type(module) is NatureCNN:  # a user's CNN may call `view`, which requires the contiguous layout
            module.register_forward_pre_hook(_to_channels_last)
        enable_fused_adam(getattr(module, "optimizer", None))


def enable_fused_adam(optimizer: torch.optim.Optimizer | None) -> None:
    """Set `fused=True` if `optimizer` is an Adam without state that specifies neither `fused` nor `foreach`."""
    if optimizer is not None and type(optimizer) in (torch.optim.Adam, torch.optim.AdamW) and not optimizer.state:
        for group in optimizer.param_groups:
            if group["fused"] is None and group["foreach"] is None:
                group["fused"] = True


def _to_channels_last(_: NatureCNN, inputs: tuple[Tensor]) -> Tensor:
    return inputs[0].contiguous(memory_format=torch.channels_last)
