"""`add_archive_reset`, and the functions that act on an env that has it."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import SyncVectorEnv

from explore_wrappers.archive.archive import Archive
from explore_wrappers.archive.cell_keys import CellKeys
from explore_wrappers.archive.snapshots import has_episode_state
from explore_wrappers.archive.verification import RESTORERS, select_restorers
from explore_wrappers.archive.wrapper import ArchiveReset
from explore_wrappers.utils.validation import check_choice, check_number
from explore_wrappers.wrappers.env import BonusWrapper
from explore_wrappers.wrappers.interfaces import is_instance, is_tensor_env
from explore_wrappers.wrappers.stack import detect_frame_stack, find_layer, iterate_layers


def add_archive_reset(
    env: Any,
    *,
    key: Callable[[Any], Any] | None = None,
    bins: int | Sequence[int] | None = None,
    keys: Sequence[Any] | None = None,
    restore: str = "auto",
    real_fraction: float = 0.2,
    episode_steps: int = 100,
    search_steps: int = 100_000,
    target_return: float | None = None,
    match_rate: float = 0.1,
    max_bytes: int = 2**29,
    seed: int | None = None,
) -> Any:
    """Start training episodes from rarely visited states, then from ever earlier states of the best trajectory.

    It steps the env to verify that a restore is faithful, so call `reset` afterwards.

    Args:
        env: A Gymnasium Env, or a `SyncVectorEnv` or `DummyVecEnv` under any wrappers, whose sub-envs share an archive.
        key: A function from one observation to its cell. It replaces `bins` and `keys`.
        bins: Cells per continuous dimension: one integer, or one per dimension. None gives about 4,096 cells.
        keys: The Dict keys or Tuple indices that define a cell. For a goal env, None selects `achieved_goal`.
        restore: "copy", "replay", or "auto" for whichever passes the verification.
        real_fraction: The fraction of the agent's steps that are in episodes from the env's own reset.
        episode_steps: The step limit of an episode from a cell, and of a backward episode without a new cell.
        search_steps: The limit on additional steps of random search, which run inside resets and which the agent
            does not see. The search ends early once a successful trajectory terminates its episode.
        target_return: The lowest return that counts as a success. None infers success from the rewards and `info`.
        match_rate: The start moves back while more than this fraction of the episodes from it match the best return.
        max_bytes: The memory limit of the archive.
        seed: The seed of the archive. None uses the seed of the env's first reset, or 0.

    Returns:
        The env, whose `archive` attribute is the `Archive`. A vector env, or an env with a bonus, is modified in place.

    Raises:
        TypeError: If `env` is not one of those types.
        ValueError: If an option is invalid, or the env cannot be restored.

    References:
        Ecoffet et al. 2021, "First return, then explore".

    >>> env = add_archive_reset(gym.make("explore/DeepSea-v0", size=20))
    >>> search_archive(env, 20_000)
    >>> round(env.archive.get_best_trajectory().total_reward, 2)
    0.99
    """
    check_choice("restore", restore, ["auto", *RESTORERS])
    sub_envs = _get_sub_envs(env)
    if any(find_layer(sub_env, ArchiveReset) for sub_env in sub_envs):
        raise ValueError("The env already has archive resets. Call add_archive_reset once.")
    # A bonus must see each restored observation as a reset, so the wrapper goes inside the innermost one.
    bonus_wrappers = [_find_innermost_bonus(sub_env) for sub_env in sub_envs]
    inner_envs = [bonus.env if bonus else sub_env for sub_env, bonus in zip(sub_envs, bonus_wrappers, strict=True)]
    first_env = inner_envs[0]
    cell_keys = CellKeys(first_env.observation_space, key, bins, keys, detect_frame_stack(first_env))
    signature = _describe_env(first_env) | {
        "key": None if key is None else getattr(key, "__name__", type(key).__name__),
        "bins": None if bins is None else np.ravel(bins).tolist(),
        "keys": None if keys is None else np.ravel(keys).tolist(),
    }
    options: dict[str, Any] = {"real_fraction": real_fraction, "episode_steps": episode_steps, "seed": seed}
    options |= {"search_steps": search_steps, "target_return": target_return}
    options |= {"match_rate": match_rate, "max_bytes": max_bytes}
    archive = Archive(signature, **options)
    options |= {"key": key, "bins": bins, "keys": keys, "restore": restore}
    wrappers = [ArchiveReset(item, archive, cell_keys, index, options) for index, item in enumerate(inner_envs)]
    try:
        restorers = select_restorers(inner_envs, restore)
    finally:
        for wrapper in wrappers:
            wrapper.is_restored = False
    signature["restore"] = restorers[0].name
    for index, (wrapper, restorer, bonus) in enumerate(zip(wrappers, restorers, bonus_wrappers, strict=True)):
        wrapper.restorer = restorer
        if bonus:
            bonus.env = wrapper
        else:
            sub_envs[index] = wrapper
    if isinstance(env, gym.Env):
        env = sub_envs[0]
    # SB3's vector wrappers forward attributes, and would report a second `archive` as ambiguous.
    vars(env if isinstance(env, gym.Env | gym.vector.VectorEnv) else env.unwrapped)["archive"] = archive
    return env


def search_archive(env: Any, steps: int) -> None:
    """Fill the archive of `env` without an agent: restore rarely visited cells, and take held random actions.

    Args:
        env: An env with archive resets. Call its `reset` afterwards.
        steps: The number of env steps. The last episode may exceed it.
    """
    check_number("steps", steps, 0, integer=True)
    _get_wrapper(env).search(steps)


@contextmanager
def disable_archive_resets(env: Any) -> Iterator[None]:
    """Within this context, each reset of `env` is the env's own, and its episode is not added to the archive."""
    archive = _get_wrapper(env).archive
    was_enabled, archive.is_enabled = archive.is_enabled, False
    try:
        yield
    finally:
        archive.is_enabled = was_enabled


def _get_wrapper(env: Any) -> ArchiveReset:
    if (wrapper := find_layer(_get_sub_envs(env)[0], ArchiveReset)) is None:
        raise ValueError("The env has no archive. Pass the result of add_archive_reset.")
    return wrapper


def _get_sub_envs(env: Any) -> list[gym.Env]:
    """Return a vector env's own list of sub-envs, or a new list of a single env."""
    if isinstance(env, gym.Env) and not (isinstance(env, gym.vector.VectorEnv) or is_tensor_env(env)):
        return [env]
    *_, base = iterate_layers(env) if hasattr(env, "__dict__") else [env]
    if isinstance(base, SyncVectorEnv) or is_instance(base, "stable_baselines3.common.vec_env", "DummyVecEnv"):
        return base.envs
    raise TypeError(
        f"add_archive_reset needs Gymnasium envs in this process, whose states it can read; got {type(base).__name__}. "
        'Use one env, a DummyVecEnv, or gym.make_vec(..., vectorization_mode="sync"). With worker processes, call it '
        "on each env in its factory, which gives each its own archive."
    )


def _describe_env(env: gym.Env) -> dict[str, Any]:
    """Return what must be equal for a stored state to be valid in `env`, as plain data."""
    kwargs = env.unwrapped.spec.kwargs if env.unwrapped.spec else {}
    kwargs = {name: value for name, value in sorted(kwargs.items()) if name != "render_mode"}
    return {
        "layers": [type(layer).__name__ for layer in iterate_layers(env) if has_episode_state(layer)],
        "env_kwargs": json.dumps(kwargs, skipkeys=True, default=lambda value: type(value).__name__),
    }


def _find_innermost_bonus(env: gym.Env) -> BonusWrapper | None:
    return next((layer for layer in reversed(list(iterate_layers(env))) if isinstance(layer, BonusWrapper)), None)
