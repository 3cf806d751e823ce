"""Nested state in one versioned safetensors file: no pickle, written atomically, checked when read.

State is any nesting of dicts, lists, tuples, sets, bytes, JSON scalars, NumPy arrays and torch tensors.
"""

import copy
import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import xxhash
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from explore_wrappers.utils.migration import PickleMigration, rename_attributes

StrPath = str | os.PathLike[str]

TEMPORARY_PREFIX = ".partial-"
HEADER_KEY = "explore_wrappers"  # one key: safetensors writes several in random order, which is not reproducible


class Stateful(PickleMigration):
    """Saves and restores the attributes named in `learned`.

    Each is state as the module defines it, a NumPy generator, an object with `state_dict`, or a list of such objects.
    """

    learned: ClassVar[tuple[str, ...]]

    def state_dict(self) -> dict[str, Any]:
        return {name: capture_state(getattr(self, name)) for name in self.learned}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        state = rename_attributes(type(self), state)
        for name in self.learned:
            setattr(self, name, restore_state(getattr(self, name), state[name]))


def capture_state(value: Any) -> Any:
    """Return the state of `value`, which may share memory with it."""
    if hasattr(value, "state_dict"):
        return value.state_dict()
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    return [capture_state(item) for item in value] if isinstance(value, list) else value


def restore_state(value: Any, state: Any) -> Any:
    """Invert `capture_state`: return `value` with `state` loaded, in place where its type must be preserved."""
    if hasattr(value, "load_state_dict"):
        value.load_state_dict(state)
    elif isinstance(value, np.random.Generator):
        value.bit_generator.state = state
    elif isinstance(value, list) and value and hasattr(value[0], "load_state_dict"):
        value = [restore_state(*pair) for pair in zip(value, state, strict=True)]
    elif isinstance(value, dict):  # in place, to preserve a Counter or defaultdict
        items = copy.deepcopy(state)  # before clearing, as `state` may be `value` itself
        value.clear()
        value.update(items)
    else:
        value = copy.deepcopy(state)
    return value


@contextmanager
def atomic_write(path: StrPath) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` once the block has finished and the file is flushed to disk.

    Raises:
        OSError: If writing fails. An existing file at `path` is unchanged.
    """
    path = Path(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # A directory, since some writers create their own temporary files next to the target.
        with tempfile.TemporaryDirectory(prefix=TEMPORARY_PREFIX, dir=path.parent) as directory:
            temporary_path = Path(directory, path.name)
            temporary_path.touch()
            default_mode = temporary_path.stat().st_mode
            yield temporary_path
            temporary_path.chmod(default_mode)  # safetensors creates it with mode 0600
            with temporary_path.open("r+b") as file:
                os.fsync(file.fileno())
            temporary_path.replace(path)
    except (OSError, SafetensorError) as error:
        raise OSError(
            f"Could not write {path}: {error}. Any existing file is unchanged; "
            "check that the disk has room and the directory is writable."
        ) from error


def save_state(path: StrPath, state: Any, *, kind: str, version: int) -> None:
    """Write `state` to a file atomically.

    Args:
        path: The file to write.
        state: Nested state, as the module defines it.
        kind: The file type, such as "bonus" or "checkpoint".
        version: The format version of that type.
    """
    arrays: dict[str, np.ndarray] = {}
    tree = json.dumps(_encode(state, arrays))
    header = {"kind": kind, "version": version, "tree": tree, "checksum": _compute_checksum(tree, arrays)}
    with atomic_write(path) as temporary_path:
        save_file(arrays, temporary_path, metadata={HEADER_KEY: json.dumps(header)})


def load_state(path: StrPath, *, kind: str, version: int, migrations: Sequence[Callable[[Any], Any]] = ()) -> Any:
    """Return the state that `save_state` wrote, migrated to `version`.

    Args:
        path: The file to read.
        kind: The expected file type.
        version: The newest supported format version.
        migrations: Element i converts a state of version i + 1 to version i + 2.

    Raises:
        FileNotFoundError: If `path` is not a file.
        ValueError: If the file is corrupt, or has another type or a newer version.
    """
    if not Path(path).is_file():
        raise FileNotFoundError(f"There is no {kind} file at {path}.")
    corruption_message = f"{path} is damaged or is not a {kind} file ({{}}). Restore it from a copy, or save it again."
    try:
        with safe_open(path, framework="numpy") as file:
            header = json.loads((file.metadata() or {})[HEADER_KEY])
            stored_kind, stored_version = header["kind"], int(header["version"])
            if stored_kind == kind and 1 <= stored_version <= version:
                arrays = file.get_tensors()
                if _compute_checksum(header["tree"], arrays) != header["checksum"]:
                    raise ValueError("its checksum does not match")
                state = _decode(json.loads(header["tree"]), arrays)
                for migrate in migrations[stored_version - 1 :]:
                    state = migrate(state)
                return state
    except (SafetensorError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise ValueError(corruption_message.format(error)) from error
    if stored_kind != kind:
        raise ValueError(f"{path} is a {stored_kind} file; pass a {kind} file.")
    raise ValueError(
        f"{path} has {kind} format version {stored_version}, and this release reads up to version {version}. "
        "Upgrade explore-wrappers."
    )


def _compute_checksum(tree: str, arrays: Mapping[str, np.ndarray]) -> str:
    digest = xxhash.xxh3_64(tree.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype}{array.shape}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def _encode(value: Any, arrays: dict[str, np.ndarray], name: str = "") -> Any:
    """Return `value` as JSON data, and add its arrays to `arrays` under their paths."""
    torch = sys.modules.get("torch")  # without torch loaded, there are no tensors
    is_tensor = torch is not None and isinstance(value, torch.Tensor)
    if is_tensor or isinstance(value, np.ndarray):
        name = f"{name}#{len(arrays)}" if name in arrays else name
        arrays[name] = np.asarray(value.detach().cpu() if is_tensor else value, order="C")
        return {"tensor" if is_tensor else "array": name}
    if isinstance(value, Mapping):  # as pairs, because JSON's keys are only strings
        return {"dict": [[_encode(key, arrays), _encode(value[key], arrays, f"{name}/{key}")] for key in value]}
    if isinstance(value, list | tuple | set):
        items = [_encode(item, arrays, f"{name}/{index}") for index, item in enumerate(value)]
        return items if isinstance(value, list) else {"set" if isinstance(value, set) else "tuple": items}
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    return value.item() if isinstance(value, np.generic) else value


def _decode(node: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    match node:
        case {"array": name}:
            return arrays[name]
        case {"tensor": name}:
            import torch

            return torch.from_numpy(arrays[name])
        case {"dict": pairs}:
            return {_decode(key, arrays): _decode(item, arrays) for key, item in pairs}
        case {"tuple": items}:
            return tuple(_decode(item, arrays) for item in items)
        case {"set": items}:
            return {_decode(item, arrays) for item in items}
        case {"bytes": text}:
            return bytes.fromhex(text)
        case list():
            return [_decode(item, arrays) for item in node]
    return node
