"""The JSON files that the zoo stores. Each has a format version."""

import json
import platform
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from explore_wrappers.utils.serialization import atomic_write
from zoo.config.schema import Model, RunConfig, validate_model
from zoo.storage.migrations import migrate_record

FORMAT_VERSION = 2
CARD_FILE = "card.json"
MAX_BYTES = 10_000_000
PACKAGES = (
    *("explore-wrappers", "gymnasium", "stable-baselines3", "sb3-contrib", "torch", "numpy"),
    *("minigrid", "envpool", "ale-py", "highway-env", "vizdoom"),
)


@cache
def get_installed_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions


class Record(BaseModel):
    format_version: Literal[2] = 2

    def write(self, path: Path) -> None:
        with atomic_write(path) as temporary_path:
            temporary_path.write_text(json.dumps(self.model_dump(), indent=2) + "\n", encoding="utf-8")


class RunRecord(Record):
    """A run's settings and package versions."""

    config: RunConfig
    versions: dict[str, str]


class TrainingRecord(RunRecord):
    """config.json. `execution` has the path of each compilable method, as of the last checkpoint."""

    execution: dict[str, str] = {}


class Card(RunRecord):
    """card.json: the metadata of a stored agent."""

    deterministic: bool
    steps: int
    scores: dict[str, dict[str, Any]]
    weights: str = Field(pattern=r"^[\w-]+\.safetensors$")
    command: str | None = None  # command and protocol are set only by an export
    protocol: str | None = None


class Result(Record):
    """result.json: a run's final statistics. It is written last, and marks the run as finished."""

    steps: int
    seconds: float
    simulator: str
    first_reward_step: int | None
    distinct_states: int | None
    training_reward: float  # the sum of the extrinsic returns over all finished training episodes
    rooms: int | None  # distinct values of info["room"] in training; None if the env reports none
    validation: dict[str, Any]
    test: dict[str, Any]
    visits: list[tuple[float, float, int]]  # x, y and count


def read_record(model: type[Model], path: Path) -> Model:
    """Read and validate a record, migrating it from an older format version.

    Args:
        model: The record class.
        path: The JSON file.

    Raises:
        ValueError: If the file is too large, is invalid or has a newer format version.
    """
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes for a JSON record.")
    try:
        data = json.loads(path.read_bytes())
        if data["format_version"] == 1:
            data = migrate_record(data)
        version = data["format_version"]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"{path} is damaged ({error!r}). Restore it from a copy.") from error
    if version != FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, and this release reads up to version {FORMAT_VERSION}. "
            "Upgrade explore-wrappers."
        )
    return validate_model(model, data, str(path))
