"""Validates a config's arguments against the constructors that receive them, and imports the code that they name."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from gymnasium.wrappers import NormalizeObservation
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecNormalize

from explore_wrappers import BonusWrapper, add_bonus
from explore_wrappers.archive.factory import add_archive_reset
from explore_wrappers.bonuses import BONUSES, find_bonus
from explore_wrappers.intrinsic import get_bonus_options
from explore_wrappers.sb3.vec_envs.bonus import VecBonus
from explore_wrappers.utils.introspection import get_constructor_parameters
from explore_wrappers.utils.validation import check_choice, format_unknown_choice
from zoo.builders.value_conversion import (
    EMPTY,
    Parameters,
    accepts_any_keyword,
    convert_third_party_value,
    convert_value,
    get_parameters,
)
from zoo.config.algorithms import ALGOS
from zoo.config.imports import BONUS_CODE_OPTIONS, import_name, import_names, is_import_path
from zoo.config.ranges import RANGES, Range, validate_range
from zoo.config.schema import RunConfig, Settings

RESERVED_AGENT_KWARGS = {"policy", "env", "seed", "device", "verbose", "tensorboard_log", "_init_setup_model"}


@contextmanager
def wrap_config_errors(config: RunConfig, key: str = "") -> Iterator[None]:
    """Re-raise a constructor's error as a ValueError that names `config.source` and `key`."""
    try:
        yield
    except (ValueError, TypeError, AssertionError, MemoryError) as error:
        raise ValueError(f"{config.source}: {key}{': ' if key else ''}{error}") from error


def validate_kwargs(
    kwargs: Mapping[str, Any], parameters: Parameters, other_valid_keys: Iterable[str] = (), check_values: bool = True
) -> dict[str, Any]:
    """Return `kwargs` converted to the annotated types of `parameters`.

    Args:
        kwargs: The configured arguments. They are not modified.
        parameters: The constructor's parameters by name.
        other_valid_keys: Further names to suggest for an unknown key.
        check_values: Whether to also check ranges, and nested arguments such as `optimizer_kwargs`.

    Raises:
        ValueError: If a key is unknown, or a value has the wrong type or range.
    """
    converted = {}
    for key, value in copy.deepcopy(dict(kwargs)).items():
        if key not in parameters:
            raise ValueError(format_unknown_choice("key", key, [*parameters, *other_valid_keys]))
        converted[key] = convert_value(key, value, parameters[key].annotation)
    if not check_values:
        return converted
    for key, value in converted.items():
        validate_range(key, value)
        class_key = key.removesuffix("_kwargs") + "_class"
        if isinstance(value, dict) and class_key in parameters:  # such as optimizer_kwargs
            target = converted.get(class_key) or parameters[class_key].default
            converted[key] = _convert_kwargs(value, get_parameters(target) if isinstance(target, type) else {})
    return converted


def build_component_kwargs(
    component: Any,
    kwargs: Mapping[str, Any],
    check_values: bool = True,
    defaults: Mapping[str, Any] | None = None,
    ranges: dict[str, Range] = RANGES,
) -> dict[str, Any]:
    """Return the validated and converted arguments of an env, wrapper or callback.

    Args:
        component: The class or function that receives the arguments.
        kwargs: The configured arguments. They are not modified.
        check_values: False checks only the keys, and converts only lists to tuples and floats to integers.
        defaults: Replace the signature's defaults. A default gives the type of a parameter without an annotation.
        ranges: The valid ranges, by parameter name pattern.
    """
    parameters = get_parameters(component)
    if not accepts_any_keyword(component):
        for key in kwargs:
            check_choice("key", key, parameters)
    converted = copy.deepcopy(dict(kwargs))
    if not check_values:
        for key, value in kwargs.items():
            if key in parameters and isinstance(value, list | float):  # YAML has no tuples, and 1e3 is a float
                with suppress(ValueError):
                    converted[key] = convert_value(key, value, parameters[key].annotation)
        return converted
    if is_bonus_wrapper(component) and (name := _get_bonus_name(component, kwargs)) in BONUSES:
        wrapper_kwargs = {
            key: converted.pop(key)
            for key in kwargs
            if key in parameters and key not in get_bonus_options(find_bonus(name))
        }
        return _convert_kwargs(wrapper_kwargs, parameters) | _convert_bonus_options(name, converted)
    try:
        return _convert_kwargs(converted, parameters, defaults, ranges)
    except ValueError as error:
        raise ValueError(f"{error} If the constructor accepts this value, set check_values: false.") from error


def is_bonus_wrapper(wrapper: Any) -> bool:
    """Return whether a wrapper class or function adds an intrinsic reward."""
    return wrapper is add_bonus or (isinstance(wrapper, type) and issubclass(wrapper, BonusWrapper | VecBonus))


def resolve_algo_class(config: RunConfig) -> type[BaseAlgorithm]:
    """Import the class that `ALGOS` registers for `config.algo`."""
    return import_name(ALGOS[config.algo])


def resolve_policy_class(config: RunConfig, default: str = "MlpPolicy") -> Any:
    """Return the class of `config.policy`, or else of the alias `default` or its LSTM variant."""
    name = config.policy or default
    if is_import_path(name):
        return import_name(name)
    aliases = resolve_algo_class(config).policy_aliases
    if name not in aliases and (recurrent := name.replace("Policy", "LstmPolicy")) in aliases:
        name = recurrent
    with wrap_config_errors(config):
        check_choice("policy", name, aliases)
    return aliases[name]


def build_agent_kwargs(config: RunConfig) -> dict[str, Any]:
    """Return the validated arguments of the algorithm, with classes imported and schedules built."""
    parameters = get_constructor_parameters(resolve_algo_class(config))
    parameters = {key: parameter for key, parameter in parameters.items() if key not in RESERVED_AGENT_KWARGS}
    kwargs = import_names(config.agent_kwargs)
    policy = resolve_policy_class(config)
    with wrap_config_errors(config):
        for key, value in kwargs.items():
            if (start := _parse_linear_schedule(key, value)) is not None:
                if config.check_values:
                    validate_range(key, start)
                kwargs[key] = LinearSchedule(start, 0.0, 1.0)
        kwargs = validate_kwargs(kwargs, parameters, [*Settings.model_fields, "bonuses"], config.check_values)
    if policy_kwargs := kwargs.get("policy_kwargs"):
        match policy_kwargs.get("net_arch"):
            case [dict() as layers]:  # the form of SB3 before 1.8, which it still accepts
                policy_kwargs["net_arch"] = layers
        with wrap_config_errors(config, "policy_kwargs"):
            kwargs["policy_kwargs"] = validate_kwargs(
                policy_kwargs, get_constructor_parameters(policy), (), config.check_values
            )
    return kwargs


def build_bonus_kwargs(config: RunConfig, device: str = "auto") -> tuple[Any, dict[str, Any]]:
    """Return the bonus, as a name or class, and its validated options, with `device` and the run's seed and compile."""
    bonus = config.bonus if config.bonus in BONUSES else import_name(config.bonus)
    options = import_names(config.bonus_kwargs, BONUS_CODE_OPTIONS)
    with wrap_config_errors(config, f"bonuses.{config.bonus}"):
        if (start := _parse_linear_schedule("coef", options.get("coef"))) is not None:
            options["coef"] = {"start": start, "end": 0.0, "steps": config.n_timesteps}
        parameters = get_bonus_options(find_bonus(bonus))
        settings = {"seed": config.seed, "device": device, "compile": config.compile, "total_steps": config.n_timesteps}
        defaults = {key: value for key, value in settings.items() if key in parameters}
        return bonus, defaults | _convert_bonus_options(bonus, options, config.check_values)


def build_archive_kwargs(config: RunConfig) -> dict[str, Any]:
    """Return the validated options of `add_archive_reset`, with the run's seed."""
    parameters = {key: value for key, value in get_parameters(add_archive_reset).items() if key != "env"}
    options = import_names(config.archive_reset or {}, ("key",))
    with wrap_config_errors(config, "archive_reset"):
        return {"seed": config.seed} | validate_kwargs(options, parameters, (), config.check_values)


def build_normalize_kwargs(config: RunConfig) -> dict[str, Any]:
    """Return the validated arguments of `VecNormalize`."""
    # As in rl-baselines3-zoo, the entry's gamma replaces one inside `normalize`.
    gamma = config.agent_kwargs.get("gamma") if config.normalize_gamma is None else config.normalize_gamma
    kwargs = (config.normalize or {}) | ({} if gamma is None else {"gamma": gamma})
    with wrap_config_errors(config, "normalize"):
        return validate_kwargs(kwargs, get_constructor_parameters(VecNormalize), (), config.check_values)


def resolve_components(config: RunConfig, key: str) -> list[tuple[Any, dict[str, Any]]]:
    """Return the class and the validated arguments of each item under `key`, one of `COMPONENT_KEYS`."""
    components = []
    for item in getattr(config, key):
        for name, kwargs in item.items():
            component = import_name(name)
            code_keys = BONUS_CODE_OPTIONS if is_bonus_wrapper(component) else ()
            with wrap_config_errors(config, f"{key} {name}"):
                if component in (VecNormalize, NormalizeObservation):
                    raise ValueError(
                        "its statistics would not be stored with the agent. Write normalize: true instead."
                    )
                if component is add_archive_reset:
                    raise ValueError("evaluation would start from the archive too. Write archive_reset: true instead.")
                imported = import_names(kwargs, code_keys)
                components.append((component, build_component_kwargs(component, imported, config.check_values)))
    return components


def _parse_linear_schedule(key: str, value: Any) -> float | None:
    """Return the initial value of a schedule such as lin_3e-4, or None for any other value."""
    if not (isinstance(value, str) and value.startswith("lin_")):
        return None
    try:
        return float(value.removeprefix("lin_"))
    except ValueError:
        raise ValueError(f"{key}: a schedule is lin_ and a number, such as lin_3e-4; got {value!r}.") from None


def _convert_kwargs(
    kwargs: Mapping[str, Any],
    parameters: Parameters,
    defaults: Mapping[str, Any] | None = None,
    ranges: dict[str, Range] = RANGES,
) -> dict[str, Any]:
    defaults = {key: parameter.default for key, parameter in parameters.items()} | dict(defaults or {})
    converted = {}
    for key, value in kwargs.items():
        annotation = parameters[key].annotation if key in parameters else EMPTY
        if isinstance(default := defaults.get(key, EMPTY), Mapping):  # it has a type for each of its keys
            value = convert_third_party_value(key, value, default=default)
        converted[key] = convert_third_party_value(key, value, annotation, default)
        validate_range(key, converted[key], ranges)
    return converted


def _get_bonus_name(wrapper: Any, kwargs: Mapping[str, Any]) -> str:
    name = str(getattr(wrapper, "bonus_name", kwargs.get("name")))
    return f"{name}_{kwargs['variant']}" if kwargs.get("variant") else name


def _convert_bonus_options(bonus: Any, options: Mapping[str, Any], check_values: bool = True) -> dict[str, Any]:
    converted = validate_kwargs(options, get_bonus_options(find_bonus(bonus)), (), check_values)
    if check_values and isinstance(parts := converted.get("parts"), dict):  # of a sum or product
        converted["parts"] = {name: _convert_bonus_options(name, kwargs or {}) for name, kwargs in parts.items()}
    if check_values and converted.get("rnd_options"):
        converted["rnd_options"] = _convert_bonus_options("rnd", converted["rnd_options"])
    return converted
