"""Converts a configured value to the type of the parameter that receives it."""

import inspect
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, get_type_hints

from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import SchemaError

from explore_wrappers.utils.introspection import accepts_type, get_constructor_parameters
from zoo.config.literals import parse_value

Parameters = Mapping[str, inspect.Parameter]

EMPTY = inspect.Parameter.empty
ADAPTER_CONFIG = ConfigDict(arbitrary_types_allowed=True)


def get_parameters(target: Any) -> dict[str, inspect.Parameter]:
    """Return the named parameters of a class or function, with postponed annotations evaluated where possible."""
    if isinstance(target, type):
        parameters = get_constructor_parameters(target)
        functions = [vars(base).get("__init__") for base in target.__mro__[:-1]]
    else:
        signature = inspect.signature(target).parameters
        parameters = {key: p for key, p in signature.items() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
        functions = [target]
    for function in functions:
        with suppress(NameError, TypeError):  # such as a name that is imported only for type checkers
            for key, hint in get_type_hints(function).items():
                if key in parameters and isinstance(parameters[key].annotation, str):
                    parameters[key] = parameters[key].replace(annotation=hint)
    return parameters


def accepts_any_keyword(target: Any) -> bool:
    """Return whether the signature of a class or function has `**kwargs`."""
    return any(parameter.kind is parameter.VAR_KEYWORD for parameter in inspect.signature(target).parameters.values())


def convert_value(key: str, value: Any, annotation: Any) -> Any:
    """Return `value` as the type `annotation`, or raise ValueError."""
    if annotation in (EMPTY, Any) or isinstance(annotation, str):
        return value
    if isinstance(value, bool) and not accepts_type(annotation, bool):
        raise ValueError(f"{key} must not be a boolean (got {value}).{_format_hint(value, annotation)}")
    try:
        adapter = TypeAdapter(annotation, config=ADAPTER_CONFIG)
    except (PydanticUserError, SchemaError):  # an annotation that pydantic cannot check
        return value
    if isinstance(value, str):
        with suppress(ValidationError):
            return adapter.validate_python(value, strict=True)
        if (parsed := None if value.lower() == "none" else _parse_string(key, value)) != value:
            return convert_value(key, parsed, annotation)
    try:
        return adapter.validate_python(value)
    except ValidationError as error:
        message = f"{key}: {error.errors()[0]['msg']} (got {value!r}).{_format_hint(value, annotation)}"
        raise ValueError(message) from error


def convert_third_party_value(key: str, value: Any, annotation: Any = EMPTY, default: Any = EMPTY) -> Any:
    """Like `convert_value`, where `annotation` can be too narrow, or missing so that `default` gives the type."""
    if annotation in (EMPTY, Any) or isinstance(annotation, str):
        return _convert_like_default(key, value, default)
    if value is None and (default is None or annotation is str):  # FrozenLake's `map_name: str` takes None
        return None
    try:
        return convert_value(key, value, annotation | None if default is None else annotation)
    except ValueError as error:
        details = error.__cause__.errors() if isinstance(error.__cause__, ValidationError) else []
        if any(detail["type"] == "is_instance_of" for detail in details):  # such as a list for an ndarray
            return value
        if details and all(detail["type"] == "int_from_float" and detail["loc"] for detail in details):
            return _convert_like_default(key, value, default)  # FrozenLake's tuple[int, int, int] takes floats
        raise


def _convert_like_default(key: str, value: Any, default: Any) -> Any:
    match default:
        case bool():
            return convert_value(key, value, bool)
        case int() | float():
            number = convert_value(key, value, int | float | None)  # a default of 1 does not rule out 0.5
            return int(number) if isinstance(default, int) and isinstance(number, float) and number % 1 == 0 else number
        case str():
            return convert_value(key, value, str | None)
        case tuple() | list() if isinstance(value, tuple | list):
            return tuple(value) if isinstance(default, tuple) else value
        case Mapping() if isinstance(value, dict):
            return {
                name: _convert_like_default(f"{key}.{name}", item, default.get(name)) for name, item in value.items()
            }
    return value


def _parse_string(key: str, text: str) -> Any:
    try:
        return parse_value(text, key)
    except ValueError as error:
        raise ValueError(f"{key}: {error}") from error


def _format_hint(value: Any, annotation: Any) -> str:
    if annotation in (str, str | None):
        return " To pass a string, put the value in quotes."
    if annotation is bool:
        return " Write true or false."
    if accepts_type(annotation, float) and re.fullmatch(r"\(?-?\d+, ?\d+\)?", str(value)):
        return " The decimal separator is a dot."
    return ""
