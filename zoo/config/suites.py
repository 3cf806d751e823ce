"""Benchmark suites: YAML files of tasks, each with an env, a step budget and the range of its returns."""

from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from explore_wrappers.utils.validation import check_choice, format_unknown_choice
from zoo.config.hyperparameters import resolve_config
from zoo.config.schema import Components, Integer, Kwargs, Real, RunConfig, validate_model
from zoo.config.yaml_loader import read_yaml

SOLVED_FRACTION = 0.8
ALL_TASKS = "all"  # the group that contains every task
SETTING_KEYS = {"n_timesteps", "env_kwargs", "env_wrapper", "atari", "frame_stack", "test_episodes", "eval_max_steps"}


class Task(BaseModel):
    """One task. Its keys in `SETTING_KEYS` mean what they do in a hyperparameter entry."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    env: str
    n_timesteps: Integer = Field(ge=1)
    min_return: Real
    max_return: Real
    solved_return: Real | None = None
    group: str = ALL_TASKS
    env_kwargs: Kwargs = {}
    env_wrapper: Components = []
    atari: str | None = None
    frame_stack: Integer | None = None
    test_episodes: Integer | None = None
    eval_max_steps: Integer | None = None

    @model_validator(mode="after")
    def _validate_range(self) -> Self:
        if self.min_return >= self.max_return:
            raise ValueError(f"max_return={self.max_return} must be above min_return={self.min_return}")
        return self

    def normalize_return(self, mean_return: float) -> float:
        """Return the score on a scale where `min_return` is 0 and `max_return` is 1."""
        return (mean_return - self.min_return) / (self.max_return - self.min_return)

    def is_solved(self, mean_return: float) -> bool:
        """Return whether a run reached `solved_return`, or by default a score of `SOLVED_FRACTION`."""
        default = self.min_return + SOLVED_FRACTION * (self.max_return - self.min_return)
        return mean_return >= (default if self.solved_return is None else self.solved_return)

    def resolve_config(self, algo: str, bonus: str, overrides: dict[str, Any], **arguments: Any) -> RunConfig:
        """Return the config of this task under the `default` entry. The arguments are those of `resolve_config`."""
        settings = {"eval_freq": -1} | self.model_dump(include=SETTING_KEYS, exclude_defaults=True) | overrides
        return resolve_config(algo, self.env, bonus, entry_name="default", overrides=settings, **arguments)[0]


def find_suite_file(name: str) -> Path:
    """Return the packaged suite of this name, or else the file at this path."""
    packaged = {path.stem: path for path in Path(str(resources.files("zoo")), "suites").glob("*.yml")}
    if name not in packaged and not Path(name).is_file():
        raise ValueError(f"{format_unknown_choice('suite', name, sorted(packaged))} Or pass the path of a YAML file.")
    return packaged.get(name, Path(name))


def read_suite(name: str, selection: Sequence[str] = ()) -> dict[str, Task]:
    """Return the tasks of a suite by name.

    Args:
        name: A packaged suite, or the path of a YAML file.
        selection: The names of the tasks and groups to keep. Empty keeps all.

    Raises:
        ValueError: If the file is missing or invalid, or a selected name is not in it.
    """
    entries = read_yaml(find_suite_file(name))
    if not (isinstance(entries, dict) and entries):
        raise ValueError(f"{name} must map task names to their settings, such as 'my_task:' with env: below it.")
    tasks = {str(key): validate_model(Task, entry, f"{name}, task {key}") for key, entry in entries.items()}
    for selected in selection:
        check_choice("task or group", selected, dict.fromkeys([*tasks, *(task.group for task in tasks.values())]))
    return {key: task for key, task in tasks.items() if not selection or key in selection or task.group in selection}
