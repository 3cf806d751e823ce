"""The tree of trajectories. Those with a common prefix share its waypoints."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from explore_wrappers.archive.codec import decode_value

WAYPOINT_OVERHEAD_BYTES = 250  # of the Python objects
NO_VALUE = -1


@dataclass(slots=True, eq=False, repr=False)
class Waypoint:
    """A state on a trajectory.

    Attributes:
        parent: The previous waypoint, or None at the env's own reset.
        step: The number of steps since that reset.
        total_reward: The extrinsic return since that reset.
        seed: The seed of that reset if there is no `parent`, or else of the env's generator at `parent`, if it was set.
        actions: The encoded actions since `parent`.
        snapshot: What the restorer needs to return here. It is empty if that is not possible.
    """

    parent: "Waypoint | None"
    step: int
    total_reward: float
    seed: int | None
    actions: bytes
    snapshot: bytes

    def get_path(self) -> list["Waypoint"]:
        """Return the waypoints from the env's own reset to this one."""
        return collect_waypoints([self])

    def get_actions(self) -> list[Any]:
        """Return the actions since `parent`."""
        return decode_value(self.actions) if self.actions else []

    def get_size(self) -> int:
        """Return the memory use in bytes."""
        return WAYPOINT_OVERHEAD_BYTES + len(self.actions) + len(self.snapshot)

    def is_better(self, total_reward: float, step: int) -> bool:
        """Return whether this trajectory has a higher return than the given one, or the same and is no longer."""
        return (self.total_reward, -self.step) >= (total_reward, -step)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Waypoint":
        return self  # a copy would recurse through every parent


class Trajectory(NamedTuple):
    """A trajectory that was found with resets. Its return is not the score of a policy.

    Attributes:
        total_reward: The extrinsic return.
        actions: The actions from the env's own reset. They reproduce the trajectory only in a deterministic env.
        seed: The seed of that reset, or None if it had none.
    """

    total_reward: float
    actions: list[Any]
    seed: int | None


def collect_waypoints(ends: Iterable[Waypoint | None]) -> list[Waypoint]:
    """Return `ends` and all their ancestors once each, with every parent before its children."""
    waypoints: dict[Waypoint, None] = {}
    for waypoint in ends:
        branch = []
        while waypoint is not None and waypoint not in waypoints:
            branch.append(waypoint)
            waypoint = waypoint.parent
        waypoints.update(dict.fromkeys(reversed(branch)))
    return list(waypoints)


def pack_waypoints(waypoints: list[Waypoint]) -> dict[str, np.ndarray]:
    """Return a result of `collect_waypoints` as flat arrays."""
    indices: dict[Waypoint | None, int] = {None: NO_VALUE} | {item: index for index, item in enumerate(waypoints)}
    rows = [
        (
            indices[item.parent],
            item.step,
            NO_VALUE if item.seed is None else item.seed,
            len(item.actions),
            len(item.snapshot),
        )
        for item in waypoints
    ]
    return {
        "rows": np.array(rows, np.int64).reshape(-1, 5),
        "returns": np.array([item.total_reward for item in waypoints], float),
        "data": np.frombuffer(b"".join(part for item in waypoints for part in (item.actions, item.snapshot)), np.uint8),
    }


def unpack_waypoints(arrays: dict[str, np.ndarray]) -> list[Waypoint]:
    """Invert `pack_waypoints`."""
    waypoints: list[Waypoint] = []
    parts = _split_bytes(arrays["data"], arrays["rows"][:, 3:].ravel().tolist())
    for (parent, step, seed, _, _), total in zip(arrays["rows"].tolist(), arrays["returns"].tolist(), strict=True):
        parent, seed = None if parent == NO_VALUE else waypoints[parent], None if seed == NO_VALUE else seed
        waypoints.append(Waypoint(parent, step, total, seed, next(parts), next(parts)))
    return waypoints


def _split_bytes(data: np.ndarray, sizes: list[int]) -> Iterator[bytes]:
    offset = 0
    for size in sizes:
        yield data[offset : offset + size].tobytes()
        offset += size
