"""Reads and writes hyperparameter files. Unquoted scalars go through the flags' value parser."""

from pathlib import Path
from typing import Any

import yaml

from zoo.config.json_values import decode_value
from zoo.config.literals import parse_value

MAX_BYTES = 500_000
MAX_DEPTH = 32
MAX_VALUES = 200_000  # with aliases expanded
PLAIN_TAG = "!plain"
TUPLE_TAG = "tag:yaml.org,2002:python/tuple"


class StrictLoader(yaml.SafeLoader):
    """Parses plain scalars with `parse_value`, rejects duplicate keys, and limits nesting and alias expansion."""

    def __init__(self, stream: Any) -> None:
        super().__init__(stream)
        self._depth = 0
        self._extents: dict[yaml.Node, tuple[int, int]] = {}  # each node's value count and depth
        self._keys: dict[yaml.Node, str] = {}  # the mapping key of each value node

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        # YAML 1.1 reads 0100 as 64, 1:30 as 90, and 1e-4 as a string.
        is_plain = kind is yaml.ScalarNode and implicit[0] and value != "<<"
        return PLAIN_TAG if is_plain else super().resolve(kind, value, implicit)

    def construct_plain(self, node: Any) -> Any:
        key = self._keys.get(node, "")
        try:
            return parse_value(self.construct_scalar(node), key)
        except ValueError as error:
            raise _make_yaml_error(f"{key}: {error}" if key else str(error), node.start_mark) from error

    def construct_tuple(self, node: Any) -> tuple[Any, ...]:
        return tuple(self.construct_sequence(node, deep=True))

    def compose_node(self, parent: Any, index: Any) -> Any:
        is_alias, mark = self.check_event(yaml.AliasEvent), self.peek_event().start_mark
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise _make_yaml_error(f"nested more than {MAX_DEPTH} levels deep", mark)
        node: Any = super().compose_node(parent, index)
        self._depth -= 1
        if not is_alias:
            self._check_extent(node)
            if isinstance(index, yaml.ScalarNode):
                self._keys[node] = index.value
            elif index is None and parent is not None and node.tag == PLAIN_TAG and not node.value.isdigit():
                node.tag = self.DEFAULT_SCALAR_TAG  # a key such as `on` is a name
        elif node not in self._extents:
            raise _make_yaml_error("an alias inside its own anchor is infinitely recursive", mark)
        return node

    def _check_extent(self, node: yaml.Node) -> None:
        children = [] if isinstance(node, yaml.ScalarNode) else node.value
        if isinstance(node, yaml.MappingNode):
            _check_duplicate_keys([key for key, _ in children])
            children = [child for pair in children for child in pair]
        size = 1 + sum(self._extents[child][0] for child in children)
        depth = 1 + max((self._extents[child][1] for child in children), default=0)
        if size > MAX_VALUES or depth > MAX_DEPTH:
            raise _make_yaml_error(f"aliases expand past {MAX_VALUES:,} values or {MAX_DEPTH} levels", node.start_mark)
        self._extents[node] = size, depth


StrictLoader.add_constructor(PLAIN_TAG, StrictLoader.construct_plain)
StrictLoader.add_constructor("tag:yaml.org,2002:int", StrictLoader.construct_plain)
StrictLoader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
StrictLoader.add_constructor(TUPLE_TAG, StrictLoader.construct_tuple)


class RoundTripDumper(yaml.SafeDumper):
    """Tags tuples, and quotes each string that `StrictLoader` would parse as another type."""

    def represent_string(self, text: str) -> yaml.Node:
        try:
            is_plain = parse_value(text) == text
        except ValueError:
            is_plain = False
        return self.represent_scalar(self.DEFAULT_SCALAR_TAG, text, style=None if is_plain else "'")


RoundTripDumper.add_representer(str, RoundTripDumper.represent_string)
RoundTripDumper.add_representer(tuple, lambda dumper, items: dumper.represent_sequence(TUPLE_TAG, items, True))


def format_yaml(data: Any) -> str:
    """Return YAML that `read_yaml` reads back as `data`, tuples and number-like strings included."""
    return yaml.dump(decode_value(data), Dumper=RoundTripDumper, sort_keys=False)


def read_yaml(path: Path) -> Any:
    """Return the data in a hyperparameter file. Raise ValueError if it is invalid or exceeds a limit."""
    if not path.is_file():
        raise FileNotFoundError(f"There is no hyperparameter file at {path}.")
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes. Split it into several files.")
    try:
        with path.open("rb") as file:
            return yaml.load(file, StrictLoader)
    except (yaml.YAMLError, ValueError) as error:
        has_nbsp = "\N{NO-BREAK SPACE}".encode() in path.read_bytes()
        hint = "\nThe file has no-break spaces (U+00A0). Replace them with spaces." if has_nbsp else ""
        raise ValueError(f"{path} is not valid as a hyperparameter file: {error}{hint}") from error


def _check_duplicate_keys(keys: list[yaml.Node]) -> None:
    lines: dict[str, int] = {}
    for key in keys:
        if isinstance(key, yaml.ScalarNode) and key.value != "<<":
            if key.value in lines:
                raise _make_yaml_error(
                    f"duplicate key {key.value!r}, first on line {lines[key.value]}; keep one", key.start_mark
                )
            lines[key.value] = key.start_mark.line + 1


def _make_yaml_error(problem: str, mark: Any) -> yaml.YAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=mark)
