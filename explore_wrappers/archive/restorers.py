"""The two ways to return an env to a waypoint: writing back a snapshot, and replaying actions from a seed."""

from typing import Any

import gymnasium as gym
import numpy as np
from xxhash import xxh3_64

from explore_wrappers.archive.codec import SCALAR_TYPES, UnsupportedValueError
from explore_wrappers.archive.snapshots import EnvCopier
from explore_wrappers.archive.trajectories import Waypoint
from explore_wrappers.transitions import map_arrays

MAX_SEED = 2**31


class RestoreError(ValueError):
    """The env cannot be returned to an earlier state."""


class CopyRestorer:
    """Restores snapshots. Its cost does not depend on the length of the trajectory.

    Args:
        env: The env to restore.
    """

    name = "copy"
    needs_seed = False

    def __init__(self, env: gym.Env) -> None:
        self.copier = EnvCopier(env)
        self._suspended_snapshot = b""

    def capture(self, obs: Any, info: dict[str, Any], include_rng: bool = False) -> bytes:
        """Return the `snapshot` of a waypoint at the current state, whose step returned `obs` and `info`."""
        numeric_info = {key: value for key, value in info.items() if _is_plain_value(value)}
        try:
            return self.copier.capture((obs, numeric_info), include_rng)
        except UnsupportedValueError as error:
            raise RestoreError(f'The env cannot be copied: {error}. Pass restore="replay".') from None

    def restore(self, waypoint: Waypoint, seed: int | None) -> tuple[Any, dict[str, Any]]:
        """Return to `waypoint`, and return its observation and info. Unless `seed` is None, reseed the generators."""
        try:
            return self.copier.restore(waypoint.snapshot, None if seed is None else np.random.default_rng(seed))
        except UnsupportedValueError as error:
            raise RestoreError(f"A stored state does not fit this env: {error}.") from None

    def suspend(self) -> None:
        """Store the state that the env carries between its own episodes, such as the index of a level."""
        self._suspended_snapshot = self._suspended_snapshot or self.capture(None, {})

    def resume(self) -> None:
        """Undo the restores since `suspend`, so that they do not influence the env's next reset."""
        if self._suspended_snapshot:
            self.copier.restore(self._suspended_snapshot)
            self._suspended_snapshot = b""


class ReplayRestorer:
    """Repeats a trajectory's seeded reset and its actions. A snapshot is only a hash of the observation.

    Args:
        env: The env to restore.
    """

    name = "replay"
    needs_seed = True

    def __init__(self, env: gym.Env) -> None:
        self._env = env

    def capture(self, obs: Any, info: dict[str, Any], include_rng: bool = False) -> bytes:
        """Return the `snapshot` of a waypoint whose observation is `obs`."""
        return hash_observation(obs)

    def restore(self, waypoint: Waypoint, seed: int | None) -> tuple[Any, dict[str, Any]]:
        """Return to `waypoint`, and return its observation and info. Unless `seed` is None, reseed the generator."""
        root, *path = waypoint.get_path()
        obs, info = self._env.reset(seed=root.seed)
        is_done = False
        for segment in path:
            self._reseed(segment.seed)
            for action in segment.get_actions():
                if not is_done:
                    obs, _, terminated, truncated, info = self._env.step(action)
                    is_done = terminated or truncated
        if is_done or hash_observation(obs) != waypoint.snapshot:
            raise RestoreError(
                f"Replaying {waypoint.step} actions from reset(seed={root.seed}) gave another result than before. "
                "Draw all random numbers from the env's np_random, and clear all its state in reset."
            )
        self._reseed(seed)
        return obs, info

    def suspend(self) -> None:
        """Do nothing: a replay is an episode like any other to the env."""

    def resume(self) -> None:
        """Do nothing."""

    def _reseed(self, seed: int | None) -> None:
        if seed is not None:  # in place, since a simulator may hold a reference to the generator
            bit_generator = self._env.unwrapped.np_random.bit_generator
            bit_generator.state = type(bit_generator)(seed).state


Restorer = CopyRestorer | ReplayRestorer


def hash_observation(obs: Any) -> bytes:
    """Return a digest of a nested observation."""
    digest = xxh3_64()

    def add_array(value: Any) -> None:
        array = np.asarray(value)
        digest.update(repr(value).encode() if array.dtype.hasobject else array.tobytes())

    map_arrays(add_array, obs)
    return digest.digest()


def _is_plain_value(value: Any) -> bool:
    return type(value) in SCALAR_TYPES or (isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject)
