"""A run's CSV and TensorBoard logs. Resuming truncates them to the checkpoint's step."""

import csv
import os
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.logger import KVWriter, Logger, TensorBoardOutputFormat
from tensorboard.compat.proto.summary_pb2 import Summary
from torch.utils.tensorboard import SummaryWriter

from explore_wrappers.archive.archive import ARCHIVE_LOG_KEYS
from explore_wrappers.wrappers.task_statistics import ENDING_KEYS
from zoo.storage.run_directory import STEPS_COLUMN, RunDirectory

PROGRESS_COLUMNS = (
    STEPS_COLUMN,
    "time/time_elapsed",
    "time/episodes",
    "rollout/ep_rew_mean",
    "rollout/ep_len_mean",
    "rollout/success_rate",
    "explore/bonus_mean",
    "explore/distinct_states",
    "rollout/exploration_rate",
    "train/learning_rate",
    "train/loss",
    "explore/rooms",
    "explore/novelty_mean",
    "explore/bonus_std",
    "explore/bonus_coef",
    "explore/predictor_loss",
    "explore/extrinsic_mean",
    "explore/extrinsic_std",
    "explore/episode_length",
    "explore/max_episode_length",
    "explore/terminal_reward",
    *ENDING_KEYS.values(),
)
EVALUATION_COLUMNS = (STEPS_COLUMN, "eval/mean_reward", "eval/mean_ep_length", "eval/success_rate", "eval/episodes_cut")


class CsvLog(KVWriter):
    """An append-only CSV log with fixed columns.

    Args:
        path: The file, which is created if necessary.
        columns: The step column, then the logged keys. A dump is written only if it contains `columns[1]`.
        keep_bytes: The size to which an existing file is truncated.
    """

    def __init__(self, path: Path, columns: tuple[str, ...], keep_bytes: int) -> None:
        self.path = path
        path.touch()
        os.truncate(path, min(keep_bytes, self.get_size()))
        if not self.get_size():
            self._append_row(columns)
        with path.open(encoding="utf-8-sig", newline="") as file:
            self._columns = next(csv.reader(file))  # a resumed log keeps its original columns

    def get_size(self) -> int:
        return self.path.stat().st_size

    def write(self, key_values: dict[str, Any], key_excluded: dict[str, tuple[str, ...]], step: int = 0) -> None:
        if self._columns[1] in key_values:
            values = [key_values.get(column) for column in self._columns[1:]]
            self._append_row(
                [step, *(f"{value:.7g}" if isinstance(value, float | np.floating) else value for value in values)]
            )

    def close(self) -> None:
        pass

    def _append_row(self, row: Any) -> None:
        try:
            with self.path.open("a", newline="", encoding="utf-8") as file:
                csv.writer(file, lineterminator="\n").writerow(row)
        except OSError as error:
            raise OSError(
                f"Could not write {self.path}: {error}. Check that the disk has room and the file is writable, "
                "then resume the run."
            ) from error


class TensorBoardLog(TensorBoardOutputFormat):
    """A TensorBoard log in `directory` that discards the existing events after `from_step`."""

    def __init__(self, directory: Path, from_step: int) -> None:
        self.writer = SummaryWriter(str(directory), purge_step=from_step + 1)
        self._is_closed = False

    def write(self, key_values: dict[str, Any], key_excluded: dict[str, tuple[str, ...]], step: int = 0) -> None:
        """Write all scalars as one event. Each event costs a hand-off to the writer thread and a file append."""
        scalars = {
            key: value
            for key, value in key_values.items()
            if isinstance(value, Real) and "tensorboard" not in (key_excluded[key] or ())
        }
        if scalars and self.writer.file_writer is not None:
            values = [Summary.Value(tag=key, simple_value=float(scalars[key])) for key in sorted(scalars)]
            self.writer.file_writer.add_summary(Summary(value=values), step)
        others = {key: value for key, value in key_values.items() if key not in scalars}
        super().write(others, {key: key_excluded[key] for key in others}, step)


class RunLogger(Logger):
    """An SB3 logger that writes progress.csv, evaluations.csv and TensorBoard events.

    Args:
        run: The run directory.
        from_step: The step at which training starts or resumes.
        file_sizes: The result of `get_file_sizes` at that step.
        has_archive: Add the columns of archive resets.
    """

    def __init__(self, run: RunDirectory, from_step: int, file_sizes: list[int], has_archive: bool = False) -> None:
        self._csv_logs = [
            CsvLog(run.progress_file, PROGRESS_COLUMNS + ARCHIVE_LOG_KEYS * has_archive, file_sizes[0]),
            CsvLog(run.evaluations_file, EVALUATION_COLUMNS, file_sizes[1]),
        ]
        super().__init__(str(run.path), [*self._csv_logs, TensorBoardLog(run.path / "tensorboard", from_step)])

    def get_file_sizes(self) -> list[int]:
        """Return the sizes of the two CSV logs in bytes."""
        return [log.get_size() for log in self._csv_logs]
