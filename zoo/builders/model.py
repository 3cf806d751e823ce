"""Builds a config's SB3 algorithm: with its training envs and bonus, or for inference only."""

from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.noise import NormalActionNoise, OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecNormalize, VecTransposeImage

from explore_wrappers import add_bonus
from explore_wrappers.bonuses import find_bonus
from explore_wrappers.features.spaces import is_image
from explore_wrappers.nn.compilation.method import Compilable
from explore_wrappers.nn.devices import select_device
from explore_wrappers.nn.networks import NATURE_MIN_SIDE
from explore_wrappers.sb3.acceleration.policy import accelerate_policy
from explore_wrappers.sb3.policies.normalized import FrozenNormalizer, get_normalized_class
from explore_wrappers.sb3.policies.recurrent import FUSED_LSTM_POLICIES
from explore_wrappers.utils.introspection import get_constructor_parameters
from explore_wrappers.wrappers.her import store_intrinsic_rewards
from explore_wrappers.wrappers.stack import find_bonuses
from zoo.builders.arguments import (
    build_agent_kwargs,
    build_archive_kwargs,
    build_bonus_kwargs,
    build_normalize_kwargs,
    resolve_algo_class,
    resolve_components,
    resolve_policy_class,
    wrap_config_errors,
)
from zoo.builders.envs import apply_vec_normalize, build_env_kwargs, make_evaluation_env, stack_frames
from zoo.builders.replay_buffer import build_replay_kwargs
from zoo.config.imports import allow_user_code
from zoo.config.schema import COMPONENT_KEYS, NO_BONUS, RunConfig
from zoo.config.trust import iterate_named_code


def check_config(config: RunConfig) -> None:
    """Validate ids, names, keys, types and ranges without making an env. Raise ValueError or ImportError."""
    _allow_named_code(config)
    build_env_kwargs(config)
    build_agent_kwargs(config)
    build_normalize_kwargs(config)
    build_archive_kwargs(config)
    for key in COMPONENT_KEYS:
        resolve_components(config, key)
    if config.bonus != NO_BONUS:
        build_bonus_kwargs(config)


def make_training_model(
    config: RunConfig, envs: VecEnv, device: str, frozen_normalizer: VecNormalize | None = None
) -> BaseAlgorithm:
    """Make the algorithm with its bonus, frame stack and normalisation.

    Args:
        config: The run's config.
        envs: The training envs, under `config.vec_env_wrapper`.
        device: A torch device, or "auto".
        frozen_normalizer: If given, the policy normalises observations itself, with these fixed statistics.

    Returns:
        The untrained algorithm.
    """
    kwargs = build_agent_kwargs(config)
    if issubclass(resolve_algo_class(config), Compilable):
        kwargs["compile"] = config.compile
    bonus, options = (None, {}) if config.bonus == NO_BONUS else build_bonus_kwargs(config, device)
    is_in_replay = False
    if issubclass(resolve_algo_class(config), OffPolicyAlgorithm):
        with wrap_config_errors(config, f"bonuses.{config.bonus}"):
            is_relabeled = bonus and config.rescore and find_bonus(bonus).supports_relabeling(options)
        with wrap_config_errors(config):
            kwargs, is_in_replay = build_replay_kwargs(
                resolve_algo_class(config), kwargs, bonus if is_relabeled else None, options, config.frame_stack
            )
    if bonus is not None and not is_in_replay:
        with wrap_config_errors(config, f"bonuses.{config.bonus}"):
            envs = add_bonus(envs, bonus, **options)
    if config.noise_type:
        noise = NormalActionNoise if config.noise_type == "normal" else OrnsteinUhlenbeckActionNoise
        shape: Any = envs.action_space.shape
        kwargs["action_noise"] = noise(np.zeros(shape), np.full(shape, config.noise_std))
    model = _make_algorithm(config, stack_frames(config, envs), device, frozen_normalizer, seed=config.seed, **kwargs)
    if find_bonuses(model.env):  # allocate the arrays now, so that a checkpoint can restore them
        store_intrinsic_rewards(getattr(model, "replay_buffer", None))
    if not isinstance(model, Compilable):  # these optimise their policies themselves
        accelerate_policy(model.policy)
    return model


def make_inference_model(config: RunConfig, device: str) -> BaseAlgorithm:
    """Make the algorithm for inference only, on `device`: with minimal buffers, and without a bonus."""
    _allow_named_code(config.for_inference())  # the rest has not been checked for trust
    minimal_sizes = {"buffer_size": 2, "n_steps": 1, "optimize_memory_usage": False}
    if not issubclass(resolve_algo_class(config), OffPolicyAlgorithm):
        minimal_sizes = {"n_steps": 2, "batch_size": 2, "sequence_length": 1}
    parameters = get_constructor_parameters(resolve_algo_class(config))
    kwargs = build_agent_kwargs(config.for_inference()) | {
        key: minimal_sizes[key] for key in minimal_sizes if key in parameters
    }
    envs = DummyVecEnv([lambda: make_evaluation_env(config)])
    try:
        return _make_algorithm(config, envs, device, None, **kwargs)
    finally:
        envs.close()


def has_images(space: spaces.Space) -> bool:
    """Return whether `space` contains an image that is large enough for SB3's default CNN."""
    if isinstance(space, spaces.Dict):
        return any(map(has_images, space.values()))
    return is_image(space, NATURE_MIN_SIDE, as_in_sb3=True)


def freeze_normalizer(normalizer: VecNormalize) -> FrozenNormalizer:
    """Return the hook that applies the current observation statistics of `normalizer` inside a policy."""
    hook = FrozenNormalizer(normalizer)
    hook.output_space = BaseAlgorithm._wrap_env(normalizer).observation_space  # it transposes images that stay uint8
    return hook


def _allow_named_code(config: RunConfig) -> None:
    """Bonuses and simulators import some names themselves."""
    for name in iterate_named_code(config):
        allow_user_code(name)


def _transpose_images_inside(normalizer: VecNormalize) -> None:
    """SB3 would transpose them outside, but then store the normalizer's original observations in the replay buffer."""
    if isinstance(BaseAlgorithm._wrap_env(normalizer), VecTransposeImage):
        normalizer.venv = VecTransposeImage(normalizer.venv)
        normalizer.observation_space = normalizer.venv.observation_space


def _make_algorithm(
    config: RunConfig, envs: VecEnv, device: str, frozen_normalizer: VecNormalize | None, **kwargs: Any
) -> BaseAlgorithm:
    if frozen_normalizer is None:
        envs = apply_vec_normalize(config, envs)
    else:
        reward_only: dict[str, Any] = build_normalize_kwargs(config) | {"norm_obs": False}
        envs = VecNormalize(envs, **reward_only)
    if isinstance(envs, VecNormalize) and issubclass(resolve_algo_class(config), OffPolicyAlgorithm):
        _transpose_images_inside(envs)
    space = (frozen_normalizer or envs).observation_space
    default = (
        "MultiInputPolicy" if isinstance(space, spaces.Dict) else "CnnPolicy" if has_images(space) else "MlpPolicy"
    )
    policy, selected_device = resolve_policy_class(config, default), select_device(device, has_images(space))
    policy = FUSED_LSTM_POLICIES.get(policy, policy)
    if frozen_normalizer is not None:
        policy = get_normalized_class(policy)
        kwargs["policy_kwargs"] = {
            **kwargs.get("policy_kwargs", {}),
            "normalizer": freeze_normalizer(frozen_normalizer),
        }
    with wrap_config_errors(config, f"{config.algo} on {config.env}"):
        return resolve_algo_class(config)(policy, envs, device=selected_device, **kwargs)
