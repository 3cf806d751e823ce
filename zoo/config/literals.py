"""The value parser that flags and hyperparameter files share. It never evaluates its input."""

import ast
import math
import operator
import re
from collections.abc import Iterable, Iterator
from typing import Any

from zoo.config.ranges import find_range

MAX_LENGTH = 10_000
MAX_REPEAT = 100
# In lower case. "none" is absent because it is the name of a bonus and of a normaliser.
KEYWORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False, "null": None}
YAML_SYMBOLS = {"": None, "~": None, ".inf": math.inf, "+.inf": math.inf, "-.inf": -math.inf, ".nan": math.nan}
ARITHMETIC = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}

DECIMAL_INTEGER = re.compile(r"[-+]?\d+(_\d+)*")
GROUPED_INTEGER = re.compile(r"[-+]?[1-9]\d{0,2}([,'\s])\d{3}(\1\d{3})*")
DOT_GROUPED_INTEGER = re.compile(r"[-+]?[1-9]\d{0,2}(\.000|(\.\d{3}){2,})")
DATE_OR_LABEL = re.compile(r"\d+(-\d+)+|\d+/\d+/\d+")
PAIR_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|[][(){}]|,\s*(?=[A-Za-z_][\w.]*[:=]|$)""")


def parse_value(text: str, key: str = "") -> Any:
    """Parse a flag's value or an unquoted YAML scalar. Text that is not a literal is a string.

    The range of `key`, if it has one, decides whether a separator groups thousands.

    >>> [parse_value(text) for text in ("OFF", "0100", "100,000", "(1, 2)", "8x8")]
    [False, 100, 100000, (1, 2), '8x8']
    """
    text = text.strip().replace("\N{MINUS SIGN}", "-")
    if text.lower() in YAML_SYMBOLS:
        return YAML_SYMBOLS[text.lower()]
    if DECIMAL_INTEGER.fullmatch(text):
        return int(text)
    valid_range = find_range(key)
    digits = re.sub(r"[^-\d]", "", text)
    if DOT_GROUPED_INTEGER.fullmatch(text) and (valid_range is None or valid_range.is_integer):
        raise ValueError(f"{text} is ambiguous: a dot can group thousands. Write {digits} or {text.partition('.')[0]}.")
    if GROUPED_INTEGER.fullmatch(text):
        if valid_range is not None and not valid_range.is_integer:
            raise ValueError(f"{text} is ambiguous. Write {digits} or {text.replace(',', '.')}.")
        is_count = valid_range is not None and not key.endswith("_arch")
        if not is_count and re.fullmatch(r"[-+]?\d+(,[1-9]\d\d)+", text):
            raise ValueError(f"{text} is ambiguous. Write {digits} for a number or [{text}] for a list.")
        return int(digits)
    if DATE_OR_LABEL.fullmatch(text):
        return text
    try:
        value = parse_literal(text)
    except ValueError:
        if text.startswith(("dict(", "[", "{", "(")):
            raise
        return text
    return text if isinstance(value, str) and text[0] not in "'\"" else value


def parse_integer(text: str) -> int:
    """Parse an integer such as 1e5, 100_000 or 100,000."""
    value = parse_value(text, "n_timesteps")  # any key whose range is of integers
    if isinstance(value, bool) or not isinstance(value, int | float) or value % 1 != 0:
        raise ValueError(f"{text!r} is not a valid integer. Write one such as 100000, 100_000 or 1e5.")
    return int(value)


def parse_literal(text: str) -> Any:
    """Parse JSON-like Python data. A name such as nn.ReLU stays a string, to be imported later.

    >>> parse_literal("dict(net_arch=[64] * 2, activation_fn=nn.ReLU)")
    {'net_arch': [64, 64], 'activation_fn': 'nn.ReLU'}
    """
    if len(text) > MAX_LENGTH:
        raise ValueError(f"a value of {len(text):,} characters exceeds the limit of {MAX_LENGTH:,}")
    try:
        return _convert_node(ast.parse(text.strip().replace("\N{NO-BREAK SPACE}", " "), mode="eval").body)
    except (SyntaxError, ValueError, TypeError, ArithmeticError, RecursionError, MemoryError) as error:
        raise ValueError(
            f"cannot read {text[:200]!r} ({error}); use numbers, strings, names, lists, tuples and dict(key=value)"
        ) from error


def parse_pairs(flag: str, pairs: Iterable[str] | None) -> dict[str, Any]:
    """Parse `key:value` or `key=value` pairs from the command line, separated by spaces or commas."""
    parsed = {}
    for pair in (pair for argument in pairs or () for pair in _split_pairs(argument)):
        index = min((pair.index(separator) for separator in ":=" if separator in pair), default=0)
        key, text = pair[:index].strip(), pair[index + 1 :].strip()
        if not key or not text:
            raise ValueError(f"{flag} takes key:value pairs, such as size:16; got {pair!r}.")
        try:
            parsed[key] = parse_value(text, key.rpartition(".")[2])
        except ValueError as error:
            raise ValueError(f"{flag} {key}: {error}") from error
    return parsed


def _split_pairs(argument: str) -> Iterator[str]:
    """Split at each comma outside brackets and quotes that precedes a key or ends `argument`."""
    start = depth = 0
    for token in PAIR_TOKEN.finditer(argument):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if depth == 0 and token[0].startswith(","):
            yield argument[start : token.start()]
            start = token.end()
    if start < len(argument):
        yield argument[start:]


def _convert_node(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(value=None | int() | float() | str() as value):
            return value
        case ast.List(elts=items):
            return [_convert_node(item) for item in items]
        case ast.Tuple(elts=items):
            return tuple(_convert_node(item) for item in items)
        case ast.Dict(keys=keys, values=values):
            return _convert_mapping(
                [key.id if isinstance(key, ast.Name) else _convert_node(key) for key in keys], values
            )
        case ast.Call(func=ast.Name(id="dict"), args=[], keywords=keywords) if all(item.arg for item in keywords):
            return _convert_mapping([item.arg for item in keywords], [item.value for item in keywords])
        case ast.Name(id=name):
            return KEYWORDS.get(name.lower(), name)
        case ast.Attribute(value=ast.Name() | ast.Attribute() as owner, attr=name):
            return f"{owner.id if isinstance(owner, ast.Name) else _convert_node(owner)}.{name}"
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_convert_number(operand)
        case ast.UnaryOp(op=ast.UAdd(), operand=operand):
            return _convert_number(operand)
        case ast.BinOp(left=ast.List(elts=items), op=ast.Mult(), right=right) if _convert_number(right) <= MAX_REPEAT:
            return [_convert_number(item) for item in items] * _convert_number(right)
        case ast.BinOp(left=ast.Tuple(elts=items), op=ast.Mult(), right=right) if _convert_number(right) <= MAX_REPEAT:
            return tuple(_convert_number(item) for item in items) * _convert_number(right)
        case ast.BinOp(left=left, op=op, right=right) if type(op) in ARITHMETIC:
            return ARITHMETIC[type(op)](_convert_number(left), _convert_number(right))
    raise ValueError(f"{ast.unparse(node) if node else '**'} is not a literal")


def _convert_number(node: ast.expr) -> Any:
    value = _convert_node(node)
    if not isinstance(value, int | float):
        raise ValueError(f"{value!r} is not a number")
    return value


def _convert_mapping(keys: list[Any], values: list[ast.expr]) -> dict[Any, Any]:
    if len(set(keys)) < len(keys):
        raise ValueError(f"a key is repeated among {keys}")
    return {key: _convert_node(value) for key, value in zip(keys, values, strict=True)}
