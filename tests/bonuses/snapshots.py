"""Deep snapshots of an object graph, to detect any modification."""

from collections.abc import Mapping

import numpy as np
import torch
from xxhash import xxh3_64_intdigest

CACHES = ("_dispatchers", "_device_standardizers")  # call counts and uploads, which no result depends on


def take_snapshot(root):
    """Return a comparable description of everything that `root` refers to, by attribute path."""
    snapshot, visited, pending = {}, {}, [("root", root)]
    while pending:
        path, value = pending.pop()
        if isinstance(value, str | bytes | int | float | np.generic | None):
            snapshot[path] = repr(value)
        elif isinstance(value, np.random.Generator):
            snapshot[path] = id(value), value.bit_generator.state
        elif isinstance(value, np.ndarray | torch.Tensor):
            array = np.ascontiguousarray(value if isinstance(value, np.ndarray) else value.numpy(force=True))
            snapshot[path] = id(value), array.shape, xxh3_64_intdigest(array), getattr(value, "grad", None) is None
        else:
            snapshot[path] = id(value)  # detects an attribute that is rebound to an equal value
            if id(value) not in visited and not isinstance(value, type):
                pending += [(f"{path}/{key}", child) for key, child in _get_children(value)]
        visited[id(value)] = value
    return snapshot


def _get_children(value):
    if isinstance(value, Mapping):
        return [(id(key) if isinstance(key, torch.Tensor) else key, child) for key, child in value.items()]
    if isinstance(value, list | tuple | set):
        return enumerate(value)
    slots = [(name, getattr(value, name, None)) for name in getattr(value, "__slots__", ())]
    attributes = getattr(value, "__dict__", {}).items()
    return [*slots, *(item for item in attributes if item[0] not in CACHES)]
