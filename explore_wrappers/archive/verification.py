"""Selects the restore method, by checking that a restored env repeats what the original did."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from explore_wrappers.archive.codec import encode_value
from explore_wrappers.archive.restorers import (
    MAX_SEED,
    CopyRestorer,
    ReplayRestorer,
    RestoreError,
    Restorer,
    hash_observation,
)
from explore_wrappers.archive.simulators import is_ale
from explore_wrappers.archive.snapshots import has_episode_state
from explore_wrappers.archive.trajectories import Waypoint
from explore_wrappers.wrappers.interfaces import is_instance
from explore_wrappers.wrappers.stack import iterate_layers

RESTORERS: dict[str, type[Restorer]] = {"copy": CopyRestorer, "replay": ReplayRestorer}
TRIAL_COUNT = 3
TRIAL_STEPS = 60
# Beyond these, as with a transition table or a data set, a replay is faster than a snapshot.
MAX_COPIED_NODES, MAX_COPIED_BYTES = 500, 2**17
# ALE's state omits the action that a sticky frame repeats. After this many steps of one action, it is that action.
STICKY_FLUSH_STEPS = 12
INCOMPATIBLE_WRAPPERS = (  # they carry state across episodes, or reset the env themselves
    ("gymnasium.wrappers", ("Autoreset", "NormalizeObservation", "NormalizeReward", "RecordVideo")),
    ("stable_baselines3.common.atari_wrappers", ("EpisodicLifeEnv",)),
)


class Trial(NamedTuple):
    """A waypoint, and the actions after it with the outcome of each."""

    waypoint: Waypoint
    actions: list[Any]
    outcomes: list[tuple[Any, ...]]


def select_restorers(envs: Sequence[gym.Env], method: str) -> list[Restorer]:
    """Return a verified restorer for each env. It steps the envs, so they need a reset afterwards.

    Args:
        envs: The envs that share an archive.
        method: "copy", "replay", or "auto" for the first of them that is faithful.

    Raises:
        RestoreError: If no method restores the states of `envs[0]` in every env.
    """
    _reject_incompatible_wrappers(envs[0])
    if len({tuple(map(type, filter(has_episode_state, iterate_layers(env)))) for env in envs}) > 1:
        raise RestoreError("The sub-envs have different wrappers or classes, so they cannot share an archive.")
    final_seeds = [int(env.np_random.integers(MAX_SEED)) for env in envs]
    failures = []
    try:
        for name in _order_methods(envs[0]) if method == "auto" else [method]:
            restorers = [RESTORERS[name](env) for env in envs]
            try:
                _verify_restorers(envs, restorers)
            except RestoreError as error:
                failures.append(f"- {name}: {str(error).partition('. ')[0]}.")
            else:
                return restorers
    finally:
        for env, seed in zip(envs, final_seeds, strict=True):  # the trials' fixed seeds must not determine later resets
            env.reset(seed=seed)
    raise RestoreError(
        "\n".join([f"{type(envs[0].unwrapped).__name__} cannot be restored to an earlier state.", *failures])
        + "\nArchive resets need an env whose state is in its attributes, ALE or MuJoCo, or one that reset(seed=) and "
        "its actions determine. Draw random numbers from self.np_random, and give all sub-envs the same arguments."
    )


def _reject_incompatible_wrappers(env: gym.Env) -> None:
    for layer in iterate_layers(env):
        for module_name, names in INCOMPATIBLE_WRAPPERS:
            if any(is_instance(layer, module_name, name) for name in names):
                hint = " For AtariWrapper, pass terminal_on_life_loss=False." if "atari" in module_name else ""
                raise RestoreError(
                    f"{type(layer).__name__} keeps state across episodes, which a restore would corrupt. "
                    f"Remove it, or apply it outside add_archive_reset on a single env.{hint}"
                )


def _order_methods(env: gym.Env) -> list[str]:
    restorer = CopyRestorer(env)
    try:
        snapshot = restorer.capture(*env.reset(seed=0))
    except RestoreError:
        return ["copy", "replay"]  # the trial reports the cause
    is_large = restorer.copier.node_count > MAX_COPIED_NODES or len(snapshot) > MAX_COPIED_BYTES
    return ["replay", "copy"] if is_large and not restorer.copier.simulators else ["copy", "replay"]


def _verify_restorers(envs: Sequence[gym.Env], restorers: Sequence[Restorer]) -> None:
    action_space = copy.deepcopy(envs[0].action_space)
    action_space.seed(0)
    has_ale = isinstance(restorers[0], CopyRestorer) and any(map(is_ale, restorers[0].copier.simulators))
    flush_actions = [action_space.sample()] * (STICKY_FLUSH_STEPS * has_ale)
    trials = [_record_trial(envs[0], restorers[0], action_space, seed, flush_actions) for seed in range(TRIAL_COUNT)]
    for index, (env, restorer) in enumerate(zip(envs, restorers, strict=True)):
        for trial in trials if index == 0 else trials[:1]:
            obs, info = env.reset()
            restorer.capture(obs, info)  # it registers the modules of this env's classes
            _run_actions(env, [action_space.sample() for _ in range(5)] + flush_actions)
            restorer.suspend()
            restorer.restore(trial.waypoint, None)
            outcomes = _run_actions(env, trial.actions)
            restorer.resume()
            if outcomes != trial.outcomes:
                raise RestoreError(f"After a restore in env {index}, the same actions gave other results than before")


def _record_trial(env: gym.Env, restorer: Restorer, action_space: gym.Space, seed: int, flush_actions: list) -> Trial:
    """Run an episode of random actions, and take a waypoint in its first half."""
    actions = [action for _ in range(TRIAL_STEPS // 3) for action in [action_space.sample()] * 3]
    env.reset(seed=seed)
    prefix_length = len(_run_actions(env, actions)) // 2
    prefix = actions[:prefix_length] + flush_actions
    obs, info = env.reset(seed=seed)
    for action in prefix:
        obs, _, terminated, truncated, info = env.step(copy.copy(action))
        if terminated or truncated:  # only if the seed does not determine the episode
            prefix, (obs, info) = [], env.reset(seed=seed)
            break
    root = Waypoint(None, 0, 0.0, seed, b"", b"")
    waypoint = Waypoint(root, len(prefix), 0.0, None, encode_value(prefix), restorer.capture(obs, info, True))
    return Trial(waypoint, actions[prefix_length:], _run_actions(env, actions[prefix_length:]))


def _run_actions(env: gym.Env, actions: list[Any]) -> list[tuple[Any, ...]]:
    """Return a comparable outcome of each action, until the episode ends."""
    outcomes = []
    for action in actions:
        obs, reward, terminated, truncated, _ = env.step(copy.copy(action))
        outcomes.append((hash_observation(obs), np.float64(reward).tobytes(), bool(terminated), bool(truncated)))
        if terminated or truncated:
            break
    return outcomes
