"""The state that the sub-envs share: cells, the demonstration, and the choice of each episode's start."""

import math
from collections.abc import Mapping
from statistics import fmean
from typing import Any, Literal

import numpy as np

from explore_wrappers.archive.cell_table import CELL_OVERHEAD_BYTES, CellTable
from explore_wrappers.archive.curriculum import BackwardCurriculum
from explore_wrappers.archive.restorers import MAX_SEED
from explore_wrappers.archive.trajectories import (
    Trajectory,
    Waypoint,
    collect_waypoints,
    pack_waypoints,
    unpack_waypoints,
)
from explore_wrappers.utils.serialization import Stateful, StrPath, load_state, save_state
from explore_wrappers.utils.validation import check_number

EpisodeKind = Literal["real", "cell", "backward", "search"]

FILE_VERSION = 1
MIN_BYTES = 2**16
EVICTION_TARGET = 0.75  # of max_bytes, so that evictions are rare
BACKWARD_PROBABILITY = 0.9  # of an archive episode, while there is an unsolved demonstration
EPISODE_WINDOW = 100
STEP_KINDS = ("real", "cell", "backward", "search", "replay")
ARCHIVE_LOG_KEYS = (
    *(f"archive/{name}" for name in ("cells", "best_return", "best_length", "start_step", "solved")),
    *("archive/ep_rew_mean", "archive/ep_len_mean", *(f"archive/{kind}_steps" for kind in STEP_KINDS)),
)


class Archive(Stateful):
    """Stores trajectories, and decides where episodes start. It is the type of `env.archive`.

    Args:
        signature: The settings that determine cells and snapshots, which must be equal for a state to load.
        real_fraction: See `add_archive_reset`, as for the other arguments.
        episode_steps: The step limit of an episode from a cell.
        search_steps: The budget of the random search.
        target_return: The lowest return of a demonstration.
        match_rate: The rate at which the start moves back.
        max_bytes: The memory limit.
        seed: The seed of the generator.

    Attributes:
        cells: The `CellTable`.
        curriculum: The `BackwardCurriculum`.
        step_counts: The number of env steps in each kind of episode, and in replays.
        is_enabled: If False, every episode starts from the env's own reset, and nothing is recorded.
    """

    learned = ("rng", "is_seeded", "curriculum", "step_counts", "recent_episodes", "best_timeout_return")

    def __init__(
        self,
        signature: dict[str, Any],
        *,
        real_fraction: float,
        episode_steps: int,
        search_steps: int,
        target_return: float | None,
        match_rate: float,
        max_bytes: int,
        seed: int | None,
    ) -> None:
        check_number("real_fraction", real_fraction, 0, 1)
        check_number("episode_steps", episode_steps, 1, integer=True)
        check_number("search_steps", search_steps, 0, integer=True)
        check_number("target_return", 0 if target_return is None else target_return)
        check_number("match_rate", match_rate, 0.01, 0.9)
        check_number("max_bytes", max_bytes, MIN_BYTES, integer=True)
        check_number("seed", 0 if seed is None else seed, 0, integer=True)
        self.signature, self.episode_steps, self.search_steps = signature, episode_steps, search_steps
        self._real_fraction, self._target_return, self._max_bytes = real_fraction, target_return, max_bytes
        self.rng, self.is_seeded = np.random.default_rng(seed or 0), seed is not None
        self.cells, self.curriculum = CellTable(), BackwardCurriculum(match_rate)
        self.step_counts = dict.fromkeys(STEP_KINDS, 0)
        self.recent_episodes: dict[str, list[tuple[float, int]]] = {"real": [], "archive": []}  # returns and lengths
        self.best_timeout_return: float | None = None
        self.is_enabled = True
        self.running_waypoints: dict[int, Waypoint] = {}  # the last of each env's episode
        self._byte_count = 0  # an upper bound

    def set_default_seed(self, seed: int | None) -> None:
        """Seed the generator, unless it has been seeded or loaded."""
        if seed is not None and not self.is_seeded:
            self.rng, self.is_seeded = np.random.default_rng([seed, 1]), True  # not the env's own stream

    def draw_seed(self) -> int:
        """Return a seed for an env."""
        return int(self.rng.integers(MAX_SEED))

    @property
    def is_finished(self) -> bool:
        """Whether the policy matches a terminal demonstration from the env's own reset."""
        return self.curriculum.is_solved and self.curriculum.is_terminal

    def select_start(self) -> tuple[EpisodeKind, Waypoint | None, list[Any]]:
        """Return the next episode's kind, its waypoint (None if it is real), and the actions to repeat from there."""
        curriculum = self.curriculum
        if self.is_finished or not self.cells or self.rng.random() < self._compute_real_probability():
            return "real", None, []
        if curriculum.demonstration and not curriculum.is_solved and self.rng.random() < BACKWARD_PROBABILITY:
            waypoint, actions = curriculum.sample_start(self.rng)
            return "real" if waypoint is None else "backward", waypoint, actions
        return "cell", self.cells.sample(self.rng), []

    def is_success(self, total_reward: float, reward: float, reported_success: bool | None) -> bool:
        """Return whether a trajectory that ends with a positive reward or a termination can be a demonstration.

        Args:
            total_reward: The return since the env's own reset.
            reward: The extrinsic reward of the last step.
            reported_success: The env's own success flag, or None if it has none.
        """
        if self._target_return is not None:
            return total_reward >= self._target_return
        if reported_success is not None:
            return reported_success
        if reward > 0:
            return total_reward > 0
        return self.best_timeout_return is not None and total_reward > self.best_timeout_return

    def record_timeout(self, total_reward: float) -> None:
        """Note the return of an episode that the env truncated. A termination with a higher return is a success."""
        if self.best_timeout_return is None or total_reward > self.best_timeout_return:
            self.best_timeout_return = total_reward

    def record_episode(self, kind: EpisodeKind, first_step: int, end: tuple[float, int], has_matched: bool) -> None:
        """Count a finished episode of the agent. `end` is its return and step since the env's own reset."""
        recent = self.recent_episodes["real" if kind == "real" else "archive"]
        recent.append((end[0], end[1] - first_step))
        del recent[:-EPISODE_WINDOW]
        if kind == "real":
            self.curriculum.record_real_episode(has_matched)
        if kind != "cell":  # a real episode counts as one from step 0
            self.curriculum.record_backward_episode(first_step, has_matched)

    def register_waypoint(self, env_index: int, waypoint: Waypoint) -> None:
        """Count the memory of the newest waypoint of an env's episode, and evict if that exceeds `max_bytes`."""
        self.running_waypoints[env_index] = waypoint
        self._byte_count += waypoint.get_size() + CELL_OVERHEAD_BYTES
        if self._byte_count > self._max_bytes:
            self._evict()

    def measure_bytes(self) -> int:
        """Return the memory use of the cells and of all trajectories, including those of running episodes."""
        waypoints = collect_waypoints([*self._get_stored_ends(), *self.running_waypoints.values()])
        return sum(map(Waypoint.get_size, waypoints)) + self.cells.measure_bytes()

    def get_best_trajectory(self) -> Trajectory | None:
        """Return the demonstration, which was found with resets, or None before the first success."""
        if (end := self.curriculum.demonstration) is None:
            return None
        path = end.get_path()
        return Trajectory(end.total_reward, [action for item in path for action in item.get_actions()], path[0].seed)

    def get_log_values(self) -> dict[str, float]:
        """Return the statistics by log key. None of the returns is the score of a policy."""
        values: dict[str, float] = {f"{kind}_steps": count for kind, count in self.step_counts.items()}
        values["cells"] = len(self.cells)
        if episodes := self.recent_episodes["archive"]:
            values["ep_rew_mean"], values["ep_len_mean"] = map(fmean, zip(*episodes, strict=True))
        if (end := self.curriculum.demonstration) is not None:
            values |= {"best_return": end.total_reward, "best_length": end.step}
            values |= {"start_step": int(self.curriculum.start_step), "solved": int(self.curriculum.is_solved)}
        return {f"archive/{name}": value for name, value in values.items()}

    def state_dict(self) -> dict[str, Any]:
        """Return the state as plain data. It omits the running episodes."""
        # A copy, since the zoo's watchdog thread may call this during a search.
        demonstration, *cell_waypoints = ends = self._get_stored_ends()
        waypoints, cell_count = collect_waypoints(ends), len(cell_waypoints)
        indices: dict[Waypoint | None, int] = {waypoint: index for index, waypoint in enumerate(waypoints)}
        return super().state_dict() | {
            "signature": self.signature,
            "waypoints": pack_waypoints(waypoints),
            "cell_keys": np.array(list(self.cells.indices)[:cell_count], np.uint64),
            "cell_waypoints": np.array([indices[waypoint] for waypoint in cell_waypoints], np.int64),
            "visit_counts": np.resize(self.cells.visit_counts, cell_count),
            "cell_regions": np.resize(self.cells.get_regions(), cell_count),
            "evicted_cells": [self.cells.evicted_keys, self.cells.evicted_counts],
            "demonstration": indices.get(demonstration),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Restore a result of `state_dict`. Raises ValueError if it is from another env or has other cells."""
        for name, value in self.signature.items():
            if (stored_value := state["signature"].get(name)) != value:
                raise ValueError(
                    f"The stored archive has {name}={stored_value!r}, and this one has {name}={value!r}. "
                    "Build the env and call add_archive_reset as for the stored archive."
                )
        waypoints = unpack_waypoints(state["waypoints"])
        super().load_state_dict(state)
        self.is_seeded = True
        cell_waypoints = [waypoints[index] for index in state["cell_waypoints"].tolist()]
        self.cells.set_cells(state["cell_keys"].tolist(), cell_waypoints, state["visit_counts"], state["cell_regions"])
        self.cells.evicted_keys, self.cells.evicted_counts = state["evicted_cells"]
        self.curriculum.demonstration = None if state["demonstration"] is None else waypoints[state["demonstration"]]
        self._byte_count = self.measure_bytes()

    def save(self, path: StrPath) -> None:
        """Write the state to a safetensors file, atomically."""
        save_state(path, self.state_dict(), kind="archive", version=FILE_VERSION)

    def load(self, path: StrPath) -> None:
        """Read a file that `save` wrote. It runs no code from the file."""
        self.load_state_dict(load_state(path, kind="archive", version=FILE_VERSION))

    def _get_stored_ends(self) -> list[Waypoint | None]:
        return [self.curriculum.demonstration, *self.cells.waypoints]

    def _compute_real_probability(self) -> float:
        """Return the probability for each episode that gives real episodes `real_fraction` of the steps."""
        real_length, archive_length = (
            fmean([length for _, length in self.recent_episodes[name]] or [self.episode_steps])
            for name in ("real", "archive")
        )
        real_rate = self._real_fraction / real_length
        return real_rate / (real_rate + (1 - self._real_fraction) / archive_length)

    def _evict(self) -> None:
        """Free the snapshots between cells first, then the most visited cells, then the demonstration's snapshots."""
        while (byte_count := self.measure_bytes()) > EVICTION_TARGET * self._max_bytes:
            demonstration = collect_waypoints([self.curriculum.demonstration])
            in_use = {*self.cells.waypoints, *(demonstration if self.cells else ())}
            waypoints = collect_waypoints([*self._get_stored_ends(), *self.running_waypoints.values()])
            optional = [waypoint for waypoint in waypoints if waypoint.snapshot and waypoint not in in_use]
            has_large_snapshots = 4 * sum(len(waypoint.snapshot) for waypoint in optional) > byte_count
            if has_large_snapshots or (optional and not self.cells):
                for waypoint in optional[::2]:
                    waypoint.snapshot = b""
            elif self.cells:
                self.cells.evict_most_visited(math.ceil(len(self.cells) / 8))
            else:
                raise ValueError(
                    f"The actions of the best and the running trajectories need {byte_count:,} bytes, which is too "
                    f"many for max_bytes={self._max_bytes:,}. Increase it, or add a TimeLimit inside the wrapper."
                )
        self._byte_count = byte_count
