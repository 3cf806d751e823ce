"""Encodes the values that JSON would change, tuples and dicts with non-string keys, as tagged objects."""

from typing import Any

TUPLE_KEY = "__tuple__"
ITEMS_KEY = "__items__"


def encode_value(value: Any) -> Any:
    """Return `value` as JSON data that `decode_value` restores.

    >>> encode_value({"shape": (3, 4)})
    {'shape': {'__tuple__': [3, 4]}}
    """
    if isinstance(value, tuple):
        return {TUPLE_KEY: encode_value(list(value))}
    if isinstance(value, list):
        return [encode_value(item) for item in value]
    if not isinstance(value, dict):
        return value
    if all(isinstance(key, str) for key in value):
        return {key: encode_value(item) for key, item in value.items()}
    return {ITEMS_KEY: [encode_value(list(pair)) for pair in value.items()]}


def decode_value(value: Any) -> Any:
    """Invert `encode_value`. Raise ValueError for a malformed tagged object."""
    if isinstance(value, list):
        return [decode_value(item) for item in value]
    if not isinstance(value, dict):
        return value
    try:
        if value.keys() == {TUPLE_KEY}:
            return tuple(decode_value(value[TUPLE_KEY]))
        if value.keys() == {ITEMS_KEY}:
            return dict(decode_value(value[ITEMS_KEY]))
    except TypeError as error:
        raise ValueError(f"invalid encoded value {value!r}: {error}") from error
    return {key: decode_value(item) for key, item in value.items()}


def replace_tuples(value: Any) -> Any:
    """Return `value` with each tuple as a list."""
    if isinstance(value, list | tuple):
        return [replace_tuples(item) for item in value]
    return {key: replace_tuples(item) for key, item in value.items()} if isinstance(value, dict) else value
