"""The settings that determine a run, as plain data. Validation imports none of the code that they name."""

import json
from typing import Annotated, Any, Literal, TypeVar

import xxhash
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    PlainSerializer,
    ValidationError,
    field_validator,
)

from explore_wrappers.utils.validation import check_choice, format_unknown_choice
from zoo.config.algorithms import ALGOS
from zoo.config.env_families import strip_module
from zoo.config.json_values import decode_value, encode_value, replace_tuples
from zoo.config.literals import parse_integer, parse_literal

NO_BONUS = "none"
COMPONENT_KEYS = ("env_wrapper", "vec_env_wrapper", "callback")
BUFFER_KWARGS = frozenset(
    {"buffer_size", "replay_buffer_class", "replay_buffer_kwargs", "rollout_buffer_class", "rollout_buffer_kwargs"}
)
# A digest always covers these fields, and any other only where it differs from its default. Do not extend this set:
# the directory names of finished studies contain digests.
V1_DIGEST_FIELDS = frozenset(
    {"algo", "env", "seed", "bonus", "bonus_kwargs", "agent_kwargs", "gym_packages"}
    | {"n_timesteps", "n_envs", "policy", "env_kwargs", "atari", "env_wrapper", "vec_env_wrapper", "callback"}
    | {"monitor_kwargs", "normalize", "frame_stack", "noise_type", "noise_std", "rescore", "fast", "deterministic"}
    | {"eval_freq", "eval_episodes", "test_episodes", "eval_max_steps"}
)

Model = TypeVar("Model", bound=BaseModel)


def _parse_text(value: Any) -> Any:
    return parse_literal(value) if isinstance(value, str) else value


def _parse_mapping(value: Any) -> Any:
    return {} if value is None else _parse_text(value)


def _parse_bool_or_mapping(value: Any) -> Any:
    value = _parse_text(value)
    return ({} if value else None) if isinstance(value, bool) else value


def _parse_components(value: Any) -> Any:
    """Convert a name, {name: kwargs} or a list of those to a list of {name: kwargs}."""
    items = value if isinstance(value, list | tuple) else [] if value is None else [value]
    if any(isinstance(item, dict) and len(item) != 1 for item in items):
        raise ValueError("each item must be a name, or one name with its arguments indented below it")
    return [{item: {}} if isinstance(item, str) else item for item in items]


def _reject_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


def _parse_integer(value: Any) -> Any:
    return parse_integer(value) if isinstance(value, str) else _reject_bool(value)


# JSON data, and tuples. `model_dump` returns the encoded form, which validation accepts too.
Value = Annotated[JsonValue, BeforeValidator(encode_value), AfterValidator(decode_value), PlainSerializer(encode_value)]
Kwargs = Annotated[dict[str, Value], BeforeValidator(_parse_mapping)]
Components = Annotated[list[dict[str, Kwargs]], BeforeValidator(_parse_components)]
Integer = Annotated[int, BeforeValidator(_parse_integer)]
Real = Annotated[float, BeforeValidator(_reject_bool)]


class Settings(BaseModel):
    """The keys of a hyperparameter entry that the zoo reads. All others go to the algorithm."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    n_timesteps: Integer = Field(100_000, ge=1)
    n_envs: Integer = Field(1, ge=1, le=4096)
    policy: str | None = None
    env_kwargs: Kwargs = {}
    atari: Literal["pixels", "ram"] | None = None
    env_wrapper: Components = []
    vec_env_wrapper: Components = []
    callback: Components = []
    monitor_kwargs: Kwargs = {}
    normalize: Annotated[dict[str, Value] | None, BeforeValidator(_parse_bool_or_mapping)] = None
    archive_reset: Annotated[dict[str, Value] | None, BeforeValidator(_parse_bool_or_mapping)] = None
    normalize_gamma: Real | None = None
    frame_stack: Integer | None = Field(None, ge=1, le=1000)
    noise_type: Literal["normal", "ornstein-uhlenbeck"] | None = None
    noise_std: Real = Field(0.1, ge=0)
    rescore: bool = True
    fast: bool | None = None
    compile: bool | Literal["auto"] = "auto"
    deterministic: bool | None = None
    eval_freq: Integer | None = None
    eval_episodes: Integer = Field(10, ge=1)
    test_episodes: Integer = Field(20, ge=1)
    eval_max_steps: Integer | None = Field(None, ge=1)
    n_eval_envs: Integer | None = Field(None, ge=1, le=4096)
    eval_env_kwargs: Annotated[dict[str, Value] | None, BeforeValidator(_parse_text)] = None
    save_freq: Integer | None = None
    log_interval: Integer | None = None
    minigrid_extras: bool = True
    check_values: bool = True


class RunConfig(Settings):
    """An entry's settings, with the algorithm, env, bonus and seed of one run."""

    algo: str
    env: str
    seed: Integer = Field(ge=0, lt=2**32)
    bonus: str = NO_BONUS
    bonus_kwargs: Kwargs = {}
    agent_kwargs: Kwargs = {}
    gym_packages: list[str] = []
    trained_steps: Integer | None = Field(None, ge=0)  # of the agent that the run fine-tunes
    source: str = "the defaults"  # the file and entry, for error messages

    @field_validator("algo")
    @classmethod
    def _validate_algo(cls, algo: str) -> str:
        check_choice("algorithm", algo, ALGOS)
        return algo

    @field_validator("agent_kwargs")
    @classmethod
    def _parse_nested_kwargs(cls, kwargs: dict[str, Any]) -> dict[str, Any]:
        for key in (key for key in kwargs if key.endswith("_kwargs")):
            try:
                kwargs[key] = _parse_mapping(kwargs[key])
            except ValueError as error:
                raise ValueError(f"{key}: {error}") from error
        return kwargs

    @property
    def env_id(self) -> str:
        """The registered id: `env` without its `module:` prefix."""
        return strip_module(self.env)

    def get_outcome_settings(self) -> dict[str, Any]:
        """Return the settings that can change a result."""
        added_defaults = {
            name
            for name, field in type(self).model_fields.items()
            if name not in V1_DIGEST_FIELDS and getattr(self, name) == field.get_default(call_default_factory=True)
        }
        settings = self.model_dump(exclude={"source", "save_freq", "log_interval", "check_values", *added_defaults})
        return replace_tuples(decode_value(settings))  # version 1 stored each tuple as a list

    def compute_digest(self) -> str:
        """Return a hash of the outcome settings, which names the run's directory in a study."""
        return compute_short_digest(self.get_outcome_settings())

    def for_inference(self) -> "RunConfig":
        """Return a copy without the bonus, archive, callbacks and buffers, so that loading an agent imports none."""
        agent_kwargs = {key: value for key, value in self.agent_kwargs.items() if key not in BUFFER_KWARGS}
        dropped = {"bonus": NO_BONUS, "bonus_kwargs": {}, "callback": [], "agent_kwargs": agent_kwargs}
        return self.model_copy(update=dropped | {"eval_env_kwargs": None, "archive_reset": None})

    def for_validation(self) -> "RunConfig":
        """Return a copy for the evaluations during training, in which `eval_env_kwargs` replaces `env_kwargs`."""
        env_kwargs = self.env_kwargs if self.eval_env_kwargs is None else self.eval_env_kwargs
        return self.model_copy(update={"env_kwargs": env_kwargs, "eval_env_kwargs": None})

    def to_entry(self) -> dict[str, Any]:
        """Return this config as a hyperparameter entry of JSON data, for `format_yaml`."""
        data = self.model_dump(exclude_defaults=True)
        entry = {key: value for key, value in data.items() if key in Settings.model_fields}
        entry = {"n_timesteps": self.n_timesteps} | entry | data.get("agent_kwargs", {})
        return entry if self.bonus == NO_BONUS else entry | {"bonuses": {self.bonus: data.get("bonus_kwargs", {})}}


def compute_short_digest(data: Any) -> str:
    """Return a hash of JSON data, as 10 hexadecimal digits."""
    return xxhash.xxh3_64_hexdigest(json.dumps(data, sort_keys=True).encode())[:10]


def validate_model(model: type[Model], data: Any, source: str) -> Model:
    """Return `data` as an instance of `model`, or raise a ValueError that names `source`, the key and the value."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        detail = error.errors()[0]
        key = ".".join(str(part) for part in detail["loc"] if part != "agent_kwargs")
        message = detail["msg"].removeprefix("Value error, ")
        if detail["type"] == "extra_forbidden":
            message = format_unknown_choice("key", detail["loc"][-1], model.model_fields)
        elif not isinstance(detail["input"], dict | list):
            message += f" (got {repr(detail['input'])[:80]})"
        raise ValueError(f"{source}: {key}{': ' if key else ''}{message}") from error
