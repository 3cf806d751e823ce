"""Encodes Python state as compressed JSON and array data. Decoding imports nothing and calls no constructor."""

import enum
import json
import random
import sys
import zlib
from collections import OrderedDict, deque
from collections.abc import Container, Sequence
from typing import Any

import numpy as np

SCALAR_TYPES = frozenset({type(None), bool, int, float, str})
IMMUTABLE_COLLECTIONS = {"tuple": tuple, "frozenset": frozenset}
MUTABLE_COLLECTIONS = {"list": list, "set": set}
MAPPINGS = {"dict": dict, "OrderedDict": OrderedDict}
TAGS: dict[type, str] = {cls: tag for tag, cls in (IMMUTABLE_COLLECTIONS | MUTABLE_COLLECTIONS | MAPPINGS).items()}
BIT_GENERATORS = {name: getattr(np.random, name) for name in ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")}
CUSTOM_STATE_METHODS = ("__new__", "__reduce__", "__reduce_ex__", "__getstate__", "__del__")


class UnsupportedValueError(TypeError):
    """A value has state that the codec cannot read."""


class Encoder:
    """Encodes values for one blob. Objects that are shared among the values remain shared when they are decoded.

    Args:
        references: Objects to store as their index in this sequence.

    Attributes:
        module_names: The modules that define the classes of the encoded objects.
    """

    def __init__(self, references: Sequence[Any] = ()) -> None:
        self.module_names: set[str] = set()
        self._indices = {id(value): index for index, value in enumerate(references)}
        self._visited = list(references)  # keeps each object alive, so that its id is not reused
        self._buffers: list[bytes] = []
        self.node_count = 0

    def encode(self, value: Any) -> Any:
        """Return `value` as JSON data: a scalar, or a list that starts with a tag."""
        cls = type(value)
        if cls in SCALAR_TYPES:
            return value
        self.node_count += 1
        if (index := self._indices.get(id(value))) is not None:
            return ["reference", index]
        if cls is tuple or cls is frozenset:
            return [TAGS[cls], self._encode_items(value)]
        if isinstance(value, np.generic):
            return ["scalar", *self._encode_array(np.asarray(value))]
        if cls is bytes:
            return ["bytes", *self._encode_array(np.frombuffer(value, np.uint8))]
        if isinstance(value, enum.Enum):
            return ["enum", *self._encode_class(cls), value.name]
        self._indices[id(value)] = len(self._visited)
        self._visited.append(value)
        return self._encode_mutable(value)

    def pack(self, tree: Any) -> bytes:
        """Return the blob of `tree`, which holds the results of `encode` in the order of the calls."""
        header = json.dumps([[len(buffer) for buffer in self._buffers], tree], separators=(",", ":"))
        return zlib.compress(b"".join([header.encode(), b"\0", *self._buffers]), 1)

    def _encode_mutable(self, value: Any) -> list[Any]:
        cls = type(value)
        if cls is np.ndarray:
            return ["array", *self._encode_array(value)]
        if cls is list or cls is set:
            return [TAGS[cls], self._encode_items(value)]
        if cls is dict or cls is OrderedDict:
            return [TAGS[cls], self._encode_items(value), self._encode_items(value.values())]
        if cls is deque:
            return ["deque", self._encode_items(value), value.maxlen]
        if cls is np.random.Generator:
            return ["Generator", self.encode(value.bit_generator.state)]
        if cls is np.random.RandomState:
            return ["RandomState", self.encode(value.get_state())]
        if cls is random.Random:
            return ["Random", self.encode(value.getstate())]
        if not is_plain_class(cls):
            raise UnsupportedValueError(f"a {cls.__name__} cannot be copied")
        return ["object", *self._encode_class(cls), list(vars(value)), self._encode_items(vars(value).values())]

    def _encode_items(self, items: Any) -> list[Any]:
        return [item if type(item) in SCALAR_TYPES else self.encode(item) for item in items]

    def _encode_array(self, array: np.ndarray) -> list[Any]:
        if array.dtype.kind not in "biufcSU":
            raise UnsupportedValueError(f"an array of dtype {array.dtype} cannot be copied")
        self._buffers.append(array.tobytes())
        return [array.dtype.str, array.shape, len(self._buffers) - 1]

    def _encode_class(self, cls: type) -> list[str]:
        if _get_class(cls.__module__, cls.__qualname__) is not cls:
            raise UnsupportedValueError(f"the local class {cls.__qualname__} cannot be found by its name")
        self.module_names.add(cls.__module__)
        return [cls.__module__, cls.__qualname__]


class Decoder:
    """Inverts an `Encoder`.

    Args:
        blob: The result of `Encoder.pack`.
        references: The counterparts of the encoder's `references`.
        module_names: The only modules whose classes may be instantiated.
        rng: If given, it seeds each random generator, in place of the stored state.

    Attributes:
        tree: The argument of `Encoder.pack`.
    """

    def __init__(
        self,
        blob: bytes,
        references: Sequence[Any] = (),
        module_names: Container[str] = (),
        rng: np.random.Generator | None = None,
    ) -> None:
        header, _, self._data = zlib.decompress(blob).partition(b"\0")
        sizes, self.tree = json.loads(header)
        self._offsets = [0, *np.cumsum(sizes).tolist()]
        self._visited, self._module_names, self._rng = list(references), module_names, rng

    def decode(self, node: Any) -> Any:
        """Return the value of a result of `Encoder.encode`. Calls must be in the order of the encoder's."""
        if type(node) is not list:
            return node
        tag, *fields = node
        if tag == "reference":
            return self._visited[fields[0]]
        if tag in IMMUTABLE_COLLECTIONS:
            return IMMUTABLE_COLLECTIONS[tag](self._decode_items(fields[0]))
        if tag == "scalar":
            return self._decode_array(*fields)[()]
        if tag == "bytes":
            return self._decode_array(*fields).tobytes()
        if tag == "enum":
            return self._find_class(*fields[:2])[fields[2]]
        return (
            self._decode_generator(tag, *fields)
            if "Random" in tag or tag == "Generator"
            else self._decode_mutable(tag, fields)
        )

    def _decode_mutable(self, tag: str, fields: list[Any]) -> Any:
        # Each object is registered before its contents are decoded, since they may refer to it.
        value: Any
        if tag == "array":
            self._visited.append(value := self._decode_array(*fields))
        elif tag == "object":
            self._visited.append(value := object.__new__(self._find_class(*fields[:2])))
            vars(value).update(zip(fields[2], self._decode_items(fields[3]), strict=True))
        elif tag in MAPPINGS:
            self._visited.append(value := MAPPINGS[tag]())
            value.update(zip(self._decode_items(fields[0]), self._decode_items(fields[1]), strict=True))
        else:
            self._visited.append(value := deque(maxlen=fields[1]) if tag == "deque" else MUTABLE_COLLECTIONS[tag]())
            (value.update if tag == "set" else value.extend)(self._decode_items(fields[0]))
        return value

    def _decode_generator(self, tag: str, state_node: Any) -> Any:
        index = len(self._visited)
        self._visited.append(None)
        state = self.decode(state_node)
        seed = 0 if self._rng is None else int(self._rng.integers(2**32))
        generator: Any
        if tag == "Generator":
            generator = np.random.Generator(BIT_GENERATORS[state["bit_generator"]](seed))
            if self._rng is None:
                generator.bit_generator.state = state
        else:
            generator = random.Random(seed) if tag == "Random" else np.random.RandomState(seed)
            if self._rng is None:
                (generator.setstate if tag == "Random" else generator.set_state)(state)
        self._visited[index] = generator
        return generator

    def _decode_items(self, nodes: list[Any]) -> list[Any]:
        return [self.decode(node) if type(node) is list else node for node in nodes]

    def _decode_array(self, dtype: str, shape: list[int], index: int) -> np.ndarray:
        data = bytearray(self._data[self._offsets[index] : self._offsets[index + 1]])
        return np.frombuffer(data, dtype).reshape(shape)

    def _find_class(self, module_name: str, name: str) -> Any:
        cls = _get_class(module_name, name) if module_name in self._module_names else None
        if not (
            isinstance(cls, type)
            and cls.__module__ == module_name
            and (issubclass(cls, enum.Enum) or is_plain_class(cls))
        ):
            raise UnsupportedValueError(f"{module_name}.{name} is not a data class of this env's modules")
        return cls


def is_plain_class(cls: type) -> bool:
    """Return whether the `__dict__` of an instance of `cls` is all its state, and its deletion runs no code."""
    if cls.__dictoffset__ == 0:
        return False
    namespaces = [vars(base) for base in cls.__mro__[:-1]]
    return not any(
        namespace.get("__slots__") or not namespace.keys().isdisjoint(CUSTOM_STATE_METHODS) for namespace in namespaces
    )


def encode_value(value: Any) -> bytes:
    """Return the blob of one value that has no objects of other classes."""
    encoder = Encoder()
    return encoder.pack(encoder.encode(value))


def decode_value(blob: bytes) -> Any:
    """Invert `encode_value`."""
    decoder = Decoder(blob)
    return decoder.decode(decoder.tree)


def _get_class(module_name: str, qualified_name: str) -> Any:
    """Look a name up in an imported module. `getattr` could run a module's lazy import."""
    value = sys.modules.get(module_name)
    for name in qualified_name.split("."):
        value = getattr(value, "__dict__", {}).get(name)
    return value
