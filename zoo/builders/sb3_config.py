"""Describes the attributes of an SB3 zip as the algorithm and the `agent_kwargs` of a config."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from sb3_contrib.qrdqn.policies import QRDQNPolicy
from sb3_contrib.tqc.policies import TQCPolicy
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.type_aliases import TrainFreq
from stable_baselines3.dqn.policies import DQNPolicy
from stable_baselines3.sac.policies import SACPolicy
from stable_baselines3.td3.policies import TD3Policy

from explore_wrappers.utils.introspection import get_constructor_parameters
from zoo.builders.arguments import RESERVED_AGENT_KWARGS
from zoo.config.algorithms import ALGOS, STOCK_ALGOS
from zoo.config.imports import import_name
from zoo.config.schema import BUFFER_KWARGS, Settings

# A zip does not name its algorithm. The first row whose policy class and attribute both match identifies it.
SIGNATURES = (
    ("bootstrapped_dqn", QRDQNPolicy, "mask_probability"),
    ("dltv", QRDQNPolicy, "variance"),
    ("intrinsic_ppo", ActorCriticPolicy, "intrinsic_gamma"),
    ("vpc", ActorCriticPolicy, "vpc_coef"),
    ("ppo_lstm", RecurrentActorCriticPolicy, "clip_range"),
    ("maskable_ppo", MaskableActorCriticPolicy, "clip_range"),
    ("ppo", ActorCriticPolicy, "target_kl"),  # TRPO too
    ("a2c", ActorCriticPolicy, "gamma"),
    ("qrdqn", QRDQNPolicy, "gamma"),
    ("dqn", DQNPolicy, "gamma"),
    ("tqc", TQCPolicy, "gamma"),
    ("sac", SACPolicy, "gamma"),
    ("td3", TD3Policy, "gamma"),  # DDPG too
)
EQUIVALENT_ALGOS = {"trpo": "ppo", "ddpg": "td3"}  # they have the same policy
SCHEDULE_KEYS = ("learning_rate", "clip_range", "clip_range_vf")


def identify_algo(attributes: Mapping[str, Any], expected_algo: str | None) -> str:
    """Return the key in `ALGOS` of the algorithm that saved `attributes`.

    Raises:
        ValueError: If the algorithm is not supported, or is not `expected_algo`.
    """
    policy_class = attributes["policy_class"]
    algo = next((name for name, base, key in SIGNATURES if issubclass(policy_class, base) and key in attributes), None)
    if algo is None:
        supported = ", ".join([*ALGOS, *EQUIVALENT_ALGOS])
        raise ValueError(f"the algorithm of {policy_class.__name__} is not supported. Supported: {supported}.")
    if expected_algo is not None and EQUIVALENT_ALGOS.get(expected_algo, expected_algo) != algo:
        raise ValueError(f"it holds a {algo} agent; got algo={expected_algo}. Omit --algo.")
    return algo


def describe_algorithm(algo: str, attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Return the config fields `policy` and `agent_kwargs` that rebuild the algorithm that saved `attributes`."""
    algo_class = import_name(ALGOS[algo])
    skipped = {*RESERVED_AGENT_KWARGS, *Settings.model_fields, "action_noise", *(BUFFER_KWARGS - {"buffer_size"})}
    if attributes.get("replay_buffer_class") is HerReplayBuffer:  # SB3 or the zoo chooses any other buffer
        skipped -= {"replay_buffer_class", "replay_buffer_kwargs"}
    kwargs = {
        key: _describe_schedule(value) if key in SCHEDULE_KEYS and callable(value) else describe_value(value)
        for key in get_constructor_parameters(algo_class)
        if key not in skipped and (value := attributes.get(key)) is not None
    }
    if algo == "bootstrapped_dqn":  # without the key, the saved policy has no reward scale
        kwargs["policy_kwargs"] = {"normalize_rewards": False} | describe_value(attributes.get("policy_kwargs") or {})
    policy_class = attributes["policy_class"]
    aliases = [
        *algo_class.policy_aliases.items(),
        *import_name(STOCK_ALGOS.get(algo, ALGOS[algo])).policy_aliases.items(),
    ]
    policy = next((alias for alias, target in aliases if target is policy_class), describe_value(policy_class))
    return {"policy": policy, "agent_kwargs": kwargs}


def describe_value(value: Any) -> Any:
    """Return `value` as plain data. A class or function becomes its import path, and any other object its repr."""
    if isinstance(value, TrainFreq):
        return value.frequency, value.unit.value
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return {key: describe_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (tuple if isinstance(value, tuple) else list)(map(describe_value, value))
    if value is None or isinstance(value, str | int | float):
        return value
    return f"{value.__module__}.{value.__qualname__}" if hasattr(value, "__qualname__") else repr(value)


def _describe_schedule(schedule: Any) -> float | str:
    """Return lin_START for a linear decay to 0, and the initial value for any other schedule."""
    start, middle, end = (float(schedule(progress_remaining)) for progress_remaining in (1.0, 0.5, 0.0))
    return f"lin_{start}" if start > 0 and math.isclose(middle, start / 2) and end == 0 else start
