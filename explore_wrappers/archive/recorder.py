"""Adds the steps of one episode to an archive."""

import copy
from typing import Any

import numpy as np

from explore_wrappers.archive.archive import Archive, EpisodeKind
from explore_wrappers.archive.cell_keys import CellKeys
from explore_wrappers.archive.codec import encode_value
from explore_wrappers.archive.restorers import Restorer
from explore_wrappers.archive.trajectories import Waypoint
from explore_wrappers.wrappers.task_statistics import get_success

WAYPOINT_INTERVAL = 10  # steps
MAX_TRAJECTORY_STEPS = 100_000  # later steps are not stored, so that an endless episode has bounded memory


class EpisodeRecorder:
    """Follows an episode from the waypoint `start`.

    Args:
        archive: The archive to update.
        restorer: Takes the snapshots.
        cell_keys: Computes the cells.
        env_index: The index of the env among those that share `archive`.
        kind: How the episode started.
        start: The first waypoint.
        seed: The seed that the env's generator received at `start`, if any.

    Attributes:
        step: The number of steps since the env's own reset.
        first_step: The step of the agent's first action.
        last_progress_step: The last step with a positive reward, or with a cell that was new in this episode.
        total_reward: The return since the env's own reset.
        has_matched: Whether the trajectory has matched the demonstration.
    """

    def __init__(
        self,
        archive: Archive,
        restorer: Restorer,
        cell_keys: CellKeys,
        env_index: int,
        kind: EpisodeKind,
        start: Waypoint,
        seed: int | None,
    ) -> None:
        self._archive, self._restorer, self._cell_keys, self._env_index = archive, restorer, cell_keys, env_index
        self.kind, self.start = kind, start
        self.first_step = self.last_progress_step = start.step
        self.step, self.total_reward, self.has_matched = start.step, start.total_reward, False
        self._waypoint, self._seed = start, seed
        self._actions: list[Any] = []
        self._visited_keys: set[int] = set()
        archive.running_waypoints[env_index] = start

    def record_start(self, obs: Any, info: dict[str, Any]) -> None:
        """Count the first cell. After the env's own reset, it may be a new one."""
        key = self._cell_keys(obs)
        if self.kind == "real":
            if self._archive.cells.accepts(key, self.total_reward, self.step):
                self.start.snapshot = self._restorer.capture(obs, info)
                self._archive.cells.store(key, self.start, self._cell_keys.compute_region(obs))
            self._archive.register_waypoint(self._env_index, self.start)
        self._count_visit(key)

    def record_action(self, action: Any) -> None:
        """Store an action before its step, in which the env may modify it."""
        if self.step < MAX_TRAJECTORY_STEPS:
            self._actions.append(action.copy() if isinstance(action, np.ndarray) else copy.deepcopy(action))

    def record_step(self, obs: Any, reward: float, terminated: bool, truncated: bool, info: dict[str, Any]) -> None:
        """Update the cells and the demonstration with the result of the last action."""
        archive, curriculum = self._archive, self._archive.curriculum
        self.step += 1
        self.total_reward += reward
        if reward > 0:
            self.last_progress_step = self.step
        if self.step > MAX_TRAJECTORY_STEPS:
            return
        if truncated and not terminated:
            archive.record_timeout(self.total_reward)
        is_success = (reward > 0 or terminated) and archive.is_success(self.total_reward, reward, get_success(info))
        is_demonstration = is_success and curriculum.accepts(self.total_reward, self.step)
        key = None if terminated or truncated else self._cell_keys(obs)  # no episode can start from a final state
        is_best_in_cell = key is not None and archive.cells.accepts(key, self.total_reward, self.step)
        if is_demonstration or is_best_in_cell or len(self._actions) >= WAYPOINT_INTERVAL:
            snapshot = b"" if key is None else self._restorer.capture(obs, info)
            actions = encode_value(self._actions)
            self._waypoint = Waypoint(self._waypoint, self.step, self.total_reward, self._seed, actions, snapshot)
            self._actions, self._seed = [], None
            if key is not None and is_best_in_cell:
                archive.cells.store(key, self._waypoint, self._cell_keys.compute_region(obs))
            if is_demonstration:
                curriculum.set_demonstration(self._waypoint, bool(terminated))
            archive.register_waypoint(self._env_index, self._waypoint)
        if is_success:
            self.has_matched = curriculum.is_match(self.total_reward)
        if key is not None:
            self._count_visit(key)

    def _count_visit(self, key: int) -> None:
        if key not in self._visited_keys:
            self._visited_keys.add(key)
            self.last_progress_step = self.step
            self._archive.cells.count_visit(key)
