"""The wrapper of one env, whose `reset` may restore a state from the archive."""

import copy
import dataclasses
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, WrapperSpec

from explore_wrappers.archive.archive import Archive, EpisodeKind
from explore_wrappers.archive.cell_keys import CellKeys
from explore_wrappers.archive.monitors import filter_monitors, get_worker_info
from explore_wrappers.archive.recorder import EpisodeRecorder
from explore_wrappers.archive.restorers import Restorer
from explore_wrappers.archive.trajectories import Waypoint
from explore_wrappers.wrappers.routing import find_outer_layers, is_in_evaluate_policy
from explore_wrappers.wrappers.sb3_logging import connect_algorithm
from explore_wrappers.wrappers.stack import iterate_layers
from explore_wrappers.wrappers.task_statistics import FROM_ARCHIVE_KEY, get_success

ACTION_REPEAT_PROBABILITY = 0.92  # the random search holds an action for 12.5 steps on average
SEARCH_STEPS_PER_RESET = 2000  # so that training can log, checkpoint and stop during the search
BACKWARD_STEP_FACTOR = 2  # a backward episode may take this many times the demonstration's steps, plus `episode_steps`


class ArchiveReset(gym.Wrapper):
    """Starts some episodes from stored states. `add_archive_reset` creates it, and sets `restorer`.

    Args:
        env: The env to wrap.
        archive: The archive, which other envs may share.
        cell_keys: Computes the cells.
        env_index: The index of this env among those that share `archive`.
        options: The arguments of `add_archive_reset`, for the spec.

    Attributes:
        is_restored: Whether the current episode did not start from the env's own reset.
        restorer: Returns `env` to a waypoint.
    """

    restorer: Restorer

    def __init__(
        self, env: gym.Env, archive: Archive, cell_keys: CellKeys, env_index: int, options: dict[str, Any]
    ) -> None:
        super().__init__(env)
        self._options = options
        self.archive, self._cell_keys, self._env_index = archive, cell_keys, env_index
        self.is_restored = True  # until the first reset, so that monitors ignore the verification
        self._recorder: EpisodeRecorder | None = None
        self._last_step = 0
        self._search_actions = copy.deepcopy(env.action_space)
        filter_monitors(list(iterate_layers(env)), self)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Start an episode. With a `seed` or `options`, and in SB3's `evaluate_policy`, it is the env's own reset."""
        archive = self.archive
        filter_monitors(find_outer_layers(self), self)
        connect_algorithm()
        archive.set_default_seed(seed)
        # A replay could not repeat the options.
        is_recorded = archive.is_enabled and not is_in_evaluate_policy() and not (options and self.restorer.needs_seed)
        start: tuple[EpisodeKind, Waypoint | None, list[Any]] = "real", None, []
        if is_recorded and seed is None and not options:
            if archive.cells and not archive.curriculum.is_terminal:
                self.search(min(archive.search_steps - archive.step_counts["search"], SEARCH_STEPS_PER_RESET))
            start = archive.select_start()
        kind, waypoint, actions = start
        if waypoint is None:
            obs, info = self._start_real_episode(seed, options, is_recorded)
        else:
            obs, info = self._start_archive_episode(kind, waypoint, actions)
        return obs, info | {FROM_ARCHIVE_KEY: self.is_restored} | get_worker_info()

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        recorder = self._recorder
        if recorder is None:
            obs, reward, terminated, truncated, info = self.env.step(action)
            return obs, reward, terminated, truncated, info | {FROM_ARCHIVE_KEY: self.is_restored}
        obs, reward, terminated, truncated, info = self._step_and_record(recorder, action, recorder.kind)
        info = info | {FROM_ARCHIVE_KEY: self.is_restored}
        if terminated or truncated:
            self._recorder = None
            end = recorder.total_reward, recorder.step
            self.archive.record_episode(recorder.kind, recorder.first_step, end, recorder.has_matched)
            if self.is_restored:
                _label_archive_episode(info, recorder)
        return obs, reward, terminated, truncated, info

    def search(self, step_count: int) -> None:
        """Take at least `step_count` held random actions from rarely visited cells. The env then needs a reset."""
        archive = self.archive
        final_count = archive.step_counts["search"] + step_count
        while archive.step_counts["search"] < final_count:
            if not archive.cells:
                self._start_real_episode(archive.draw_seed(), None, is_recorded=True)
            self._start_archive_episode("search", archive.cells.sample(archive.rng), [])
            recorder, self._recorder = self._recorder, None
            assert recorder is not None
            self._search_actions.seed(archive.draw_seed())
            action, is_done = self._search_actions.sample(), False
            while not is_done:
                _, _, terminated, truncated, _ = self._step_and_record(recorder, copy.copy(action), "search")
                is_done = terminated or truncated
                if archive.rng.random() >= ACTION_REPEAT_PROBABILITY:
                    action = self._search_actions.sample()

    @property
    def spec(self) -> EnvSpec | None:  # type: ignore[override]
        """The env's spec, marked as nondeterministic, from which `gym.make` builds an env with an empty archive."""
        if (spec := self.env.spec) is None:
            return None
        wrapper = WrapperSpec(self.class_name(), "explore_wrappers:add_archive_reset", self._options)
        wrappers = (*spec.additional_wrappers, wrapper)
        return dataclasses.replace(spec, nondeterministic=True, additional_wrappers=wrappers)

    def _start_real_episode(self, seed: int | None, options: Any, is_recorded: bool) -> tuple[Any, dict[str, Any]]:
        self.restorer.resume()
        if seed is None and self.restorer.needs_seed and (is_recorded or self.is_restored):
            seed = self.archive.draw_seed()
        self.is_restored, self._recorder = False, None
        obs, info = self.env.reset(seed=seed, options=options)
        if is_recorded:
            self._start_recording("real", Waypoint(None, 0, 0.0, seed, b"", b""), None, obs, info)
        return obs, info

    def _start_archive_episode(
        self, kind: EpisodeKind, waypoint: Waypoint, actions: list[Any]
    ) -> tuple[Any, dict[str, Any]]:
        """Restore `waypoint`, and repeat `actions` from there."""
        archive = self.archive
        self.is_restored = True
        self.restorer.suspend()
        seed = archive.draw_seed()  # otherwise every episode from a waypoint would have the same noise
        obs, info = self.restorer.restore(waypoint, seed)
        archive.step_counts["replay"] += waypoint.step * self.restorer.needs_seed
        self._last_step = waypoint.step + archive.episode_steps
        if kind == "backward" and (end := archive.curriculum.demonstration) is not None:
            self._last_step += BACKWARD_STEP_FACTOR * (end.step - waypoint.step)
        recorder = self._start_recording(kind, waypoint, seed, obs, info)
        for action in actions:
            obs, _, terminated, truncated, info = self._step_and_record(recorder, action, "replay")
            if terminated or truncated:  # in a stochastic env
                return self._start_archive_episode(kind, waypoint, [])
        recorder.first_step = recorder.last_progress_step = recorder.step
        return obs, info

    def _start_recording(
        self, kind: EpisodeKind, start: Waypoint, seed: int | None, obs: Any, info: Any
    ) -> EpisodeRecorder:
        arguments = self.archive, self.restorer, self._cell_keys, self._env_index
        self._recorder = EpisodeRecorder(*arguments, kind, start, seed)
        self._recorder.record_start(obs, info)
        return self._recorder

    def _step_and_record(
        self, recorder: EpisodeRecorder, action: Any, step_kind: str
    ) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        self.archive.step_counts[step_kind] += 1
        recorder.record_action(action)
        obs, reward, terminated, truncated, info = self.env.step(action)
        recorder.record_step(obs, float(reward), terminated, truncated, info)
        if self.is_restored and not terminated:
            stall_limit = recorder.last_progress_step + self.archive.episode_steps
            truncated = truncated or recorder.step >= min(self._last_step, stall_limit)
        return obs, reward, terminated, truncated, info


def _label_archive_episode(info: dict[str, Any], recorder: EpisodeRecorder) -> None:
    """Add `archive_episode` to the last `info` of an episode, and move the success flag there."""
    first_step = recorder.first_step
    info["archive_episode"] = {"r": recorder.total_reward, "l": recorder.step - first_step, "start_step": first_step}
    if (success := get_success(info)) is not None:
        info["archive_episode"]["is_success"] = success
    if "is_success" in info:
        info["is_success"] = None  # SB3's rollout/success_rate skips None, and a Monitor may require the key
