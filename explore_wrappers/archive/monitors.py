"""Keeps episodes that start from the archive out of the records of SB3's and Gymnasium's episode monitors."""

import multiprocessing
from typing import Any

import gymnasium as gym
import numpy as np

from explore_wrappers.wrappers.interfaces import is_instance
from explore_wrappers.wrappers.routing import StepOverride, find_calling_vector_env, find_outer_layers
from explore_wrappers.wrappers.task_statistics import FROM_ARCHIVE_KEY


class MonitorBypass:
    """The `step` of a single env's monitor. It skips the monitor while `wrapper.is_restored`."""

    def __init__(self, monitor: Any, wrapper: Any) -> None:
        self._monitor, self.wrapper = monitor, wrapper

    def __call__(self, action: Any) -> Any:
        if self.wrapper.is_restored:
            return self._monitor.env.step(action)
        return type(self._monitor).step(self._monitor, action)


class VecMonitorFilter(StepOverride):
    """Removes the records that SB3's `VecMonitor` makes of archive episodes."""

    def __call__(self) -> Any:
        monitor = self.layer
        writer, monitor.results_writer = monitor.results_writer, None
        try:
            *_, dones, infos = result = self.step()
        finally:
            monitor.results_writer = writer
        for index in dones.nonzero()[0]:
            if infos[index].get(FROM_ARCHIVE_KEY):
                del infos[index]["episode"]
                monitor.episode_count -= 1
            elif writer:
                writer.write_row(infos[index]["episode"])
        return result


class VectorStatisticsFilter(StepOverride):
    """Removes the records that Gymnasium's vector `RecordEpisodeStatistics` makes of archive episodes."""

    def __call__(self, actions: Any) -> Any:
        monitor = self.layer
        queues = {"r": monitor.return_queue, "l": monitor.length_queue, "t": monitor.time_queue}
        previous_queues = {name: list(queue) for name, queue in queues.items()}
        *_, info = result = self.step(actions)
        key = monitor._stats_key
        if key not in info:
            return result
        dones = info[f"_{key}"]
        is_real = dones & ~np.asarray(info.get("final_info", info).get(FROM_ARCHIVE_KEY, False))
        monitor.episode_count -= dones.sum() - is_real.sum()
        for name, queue in queues.items():
            queue.clear()
            queue.extend([*previous_queues[name], *info[key][name][is_real]])
        info[f"_{key}"], info[key] = is_real, {name: values * is_real for name, values in info[key].items()}
        if not is_real.any():
            del info[key], info[f"_{key}"]
        return result


class _WorkerSignal(float):
    """A zero that, when a parent process unpickles it, filters the monitors around the vector env that receives it."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _filter_receiving_monitors, ()


def is_monitor(layer: Any) -> bool:
    """Return whether `layer` records the episodes of a single env."""
    is_sb3_monitor = is_instance(layer, "stable_baselines3.common.monitor", "Monitor")
    return is_sb3_monitor or isinstance(layer, gym.wrappers.RecordEpisodeStatistics)


def filter_monitors(layers: list[Any], wrapper: Any) -> None:
    """Make each monitor in `layers` ignore the episodes that `wrapper` restores. Repeated calls have no effect."""
    for layer in layers:
        if (step_filter := vars(layer).get("archive_filter")) is not None:
            step_filter.wrapper = wrapper  # it differs after a failed verification
        elif is_monitor(layer):
            holder = layer
            while isinstance(vars(holder).get("step"), StepOverride):  # a bonus's outlet must still run
                holder = holder.step
            holder.step = layer.archive_filter = MonitorBypass(layer, wrapper)
            layer.allow_early_resets = True  # it does not see the end of an archive episode
        elif is_instance(layer, "stable_baselines3.common.vec_env", "VecMonitor"):
            layer.step_wait = layer.archive_filter = VecMonitorFilter(layer)
        elif isinstance(layer, gym.wrappers.vector.RecordEpisodeStatistics):
            vars(layer).update(dict.fromkeys(("step", "archive_filter"), VectorStatisticsFilter(layer)))


def get_worker_info() -> dict[str, float]:
    """Return the `info` entry that filters the monitors of a vector env in the parent process."""
    is_in_worker = multiprocessing.parent_process() is not None and find_calling_vector_env() is None
    return {"archive_in_worker": _WorkerSignal()} if is_in_worker else {}


def _filter_receiving_monitors() -> float:
    if (vector_env := find_calling_vector_env()) is not None:
        filter_monitors(find_outer_layers(vector_env), None)
    return 0.0
