"""Inspects a stack of wrappers around an Env, a VectorEnv or an SB3 VecEnv, without importing SB3."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import gymnasium as gym
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv, VectorWrapper

from explore_wrappers.bonuses import Bonus, find_bonus
from explore_wrappers.envs.atari import get_native_frame_stack
from explore_wrappers.intrinsic import IntrinsicReward
from explore_wrappers.wrappers.interfaces import is_instance, is_parallel_env, is_tensor_env


def get_inner_layer(layer: Any) -> Any:
    """Return the env that `layer` wraps, or None. SB3's own search would stop at a `VecBonus`."""
    if isinstance(layer, gym.Wrapper | VectorWrapper):
        return layer.env
    inner = vars(layer).get("env")  # PettingZoo's wrappers, and Isaac Lab's for RL libraries
    return inner if is_parallel_env(layer) or is_tensor_env(inner) else vars(layer).get("venv")


def iterate_layers(env: Any) -> Iterator[Any]:
    """Yield `env` and the layers inside it, down to the simulator or the vector env that holds the sub-envs."""
    while env is not None:
        yield env
        env = get_inner_layer(env)


def find_layer(env: Any, layer_class: type) -> Any:
    """Return the outermost layer of this class, or None."""
    return next((layer for layer in iterate_layers(env) if isinstance(layer, layer_class)), None)


def find_bonuses(env: Any) -> list[IntrinsicReward]:
    """Return the bonuses in the stack and in its in-process sub-envs, outermost first."""
    layers, bonuses = [env], []
    for layer in layers:
        if isinstance(bonus := vars(layer).get("bonus"), IntrinsicReward):
            bonuses.append(bonus)
        inner = get_inner_layer(layer)
        layers += vars(layer).get("envs", []) if inner is None else [inner]
    return bonuses


def find_archive(env: Any) -> Any:
    """Return the archive of `add_archive_reset` in the stack or in its first in-process sub-env, or None."""
    *_, base = layers = list(iterate_layers(env))
    layers += iterate_layers(next(iter(vars(base).get("envs", ())), None))
    archives = (vars(layer).get("archive") for layer in layers)
    # The archive's package imports this one.
    return next((item for item in archives if is_instance(item, "explore_wrappers.archive.archive", "Archive")), None)


def detect_frame_stack(env: Any) -> int:
    """Return how many frames Gymnasium's, SB3's or ALE's stacking puts into an observation."""
    for layer in iterate_layers(env):
        if hasattr(stacked_obs := vars(layer).get("stacked_obs"), "n_stack"):  # Gymnasium's is an array
            return stacked_obs.n_stack
    if sizes := call_sub_envs(layer, "get_wrapper_attr", "stack_size", if_present="stack_size"):
        return sizes[0]
    if isinstance(env, gym.Env) and env.has_wrapper_attr("stack_size"):
        return env.get_wrapper_attr("stack_size")
    return get_native_frame_stack(layer)


@contextmanager
def disable_bonuses(env: Any, name: str | type[Bonus] | None = None) -> Iterator[None]:
    """Within this context, the bonuses on `env` return 0 and learn nothing, in subprocesses too.

    Args:
        env: A Gymnasium Env or VectorEnv, or an SB3 VecEnv, with any wrappers.
        name: Disable only this bonus, also where it is a term of a sum. By default, all are disabled.

    >>> from explore_wrappers import CountBonus
    >>> env = CountBonus(gym.make("FrozenLake-v1"))
    >>> _ = env.reset()
    >>> with disable_bonuses(env):
    ...     env.step(0)[-1]["intrinsic_reward"]
    0.0
    """
    method = None if name is None else find_bonus(name)
    set_bonuses_enabled(env, False, method)
    try:
        yield
    finally:
        set_bonuses_enabled(env, True, method)


def set_bonuses_enabled(env: Any, is_enabled: bool, method: type[Bonus] | None) -> None:
    """Call `IntrinsicReward.set_enabled` on each bonus in the stack and in its sub-envs."""
    for layer in iterate_layers(env):
        if hasattr(bonus := vars(layer).get("bonus"), "set_enabled"):  # a PettingZoo env's holds several
            bonus.set_enabled(is_enabled, method)
    call_sub_envs(layer, "set_bonuses_enabled", is_enabled, method, if_present="set_bonuses_enabled")


def call_sub_envs(env: Any, method_name: str, *args: Any, if_present: str) -> list[Any]:
    """Call a method of each sub-env of a vector env, provided that they have the attribute `if_present`."""
    if isinstance(env, SyncVectorEnv | AsyncVectorEnv):
        return list(env.call(method_name, *args)) if all(env.call("has_wrapper_attr", if_present)) else []
    is_present = False
    if not isinstance(env, gym.Env | VectorEnv):
        with suppress(AttributeError):  # SuperSuit's has no `has_attr`
            is_present = env.has_attr(if_present)
    return env.env_method(method_name, *args) if is_present else []
