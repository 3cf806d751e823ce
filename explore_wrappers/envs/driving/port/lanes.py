"""A road network as an array of lane records, and the geometry of straight, sinusoidal and circular lanes."""

import math
from typing import Any

import numba
import numpy as np

from explore_wrappers.envs.driving.task import CAR_LENGTH, LANE_WIDTH

Record = Any  # one element of a structured array
MAX_LANE_COUNT = 32
LANE = np.dtype(
    [
        *((name, float) for name in ("x", "y", "length", "speed_limit")),  # x, y: the start, or the circle's center
        *((name, float) for name in ("heading", "direction_x", "direction_y", "amplitude", "pulsation", "phase")),
        *((name, float) for name in ("radius", "rotation")),  # rotation: 1 or -1 for a circular lane, otherwise 0
        *((name, int) for name in ("start_node", "end_node", "priority")),
        # A segment is the parallel lanes between two nodes. It is identified by the array index of its first lane.
        *((name, int) for name in ("segment", "index_in_segment", "segment_size")),
        ("forbidden", bool),
    ],
    align=True,
)

jit = numba.njit(cache=True, error_model="numpy")


def convert_network(network: Any) -> tuple[np.ndarray, list[tuple[str, str, int]]]:
    """Return the `LANE` records of a highway-env `RoadNetwork`, and highway-env's key for each."""
    keys = list(network.lanes_dict())
    if len(keys) > MAX_LANE_COUNT:
        raise ValueError(f"The port supports up to {MAX_LANE_COUNT} lanes; got {len(keys)}. Set fast: false.")
    nodes = sorted({node for key in keys for node in key[:2]})
    lanes = np.zeros(len(keys), LANE)
    for index, (start_node, end_node, index_in_segment) in enumerate(keys):
        segment_lanes = network.graph[start_node][end_node]
        source = segment_lanes[index_in_segment]
        values = vars(source) | {
            "start_node": nodes.index(start_node),
            "end_node": nodes.index(end_node),
            "segment": index - index_in_segment,
            "index_in_segment": index_in_segment,
            "segment_size": len(segment_lanes),
        }
        if hasattr(source, "radius"):
            values |= {"x": source.center[0], "y": source.center[1]}
            values |= {"rotation": source.direction, "phase": source.start_phase}
        else:
            values |= {"x": source.start[0], "y": source.start[1]}
            values |= {"direction_x": source.direction[0], "direction_y": source.direction[1]}
        lanes[index] = tuple(values.get(name, 0) for name in LANE.names or ())
    return lanes, keys


@jit
def clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@jit
def wrap_angle(angle: float) -> float:
    """Return the equivalent angle in [-pi, pi)."""
    return angle - 2 * math.pi * np.floor((angle + math.pi) / (2 * math.pi))


@jit
def compute_center_offset(lane: Record, longitudinal: float) -> float:
    """Return the lateral offset of a sinusoidal lane from its axis."""
    return lane.amplitude * math.sin(lane.pulsation * longitudinal + lane.phase) if lane.amplitude else 0.0


@jit
def compute_position(lane: Record, longitudinal: float) -> tuple[float, float]:
    """Return x and y of the lane's center line, `longitudinal` meters from its start."""
    if lane.rotation:
        angle = lane.rotation * longitudinal / lane.radius + lane.phase
        return lane.x + lane.radius * math.cos(angle), lane.y + lane.radius * math.sin(angle)
    offset = compute_center_offset(lane, longitudinal)
    return (
        lane.x + longitudinal * lane.direction_x - offset * lane.direction_y,
        lane.y + longitudinal * lane.direction_y + offset * lane.direction_x,
    )


@jit
def compute_heading(lane: Record, longitudinal: float) -> float:
    if lane.rotation:
        return lane.rotation * longitudinal / lane.radius + lane.phase + math.pi / 2 * lane.rotation
    if lane.amplitude:
        slope = lane.amplitude * lane.pulsation * math.cos(lane.pulsation * longitudinal + lane.phase)
        return lane.heading + math.atan(slope)
    return lane.heading


@jit
def compute_lane_coordinates(lane: Record, x: float, y: float) -> tuple[float, float]:
    """Return the longitudinal and lateral coordinates of a point."""
    dx, dy = x - lane.x, y - lane.y
    if lane.rotation:
        angle = wrap_angle(math.atan2(dy, dx) - lane.phase)
        return lane.rotation * angle * lane.radius, lane.rotation * (lane.radius - math.sqrt(dx * dx + dy * dy))
    longitudinal = dx * lane.direction_x + dy * lane.direction_y
    return longitudinal, dy * lane.direction_x - dx * lane.direction_y - compute_center_offset(lane, longitudinal)


@jit
def compute_lane_distance(lane: Record, longitudinal: float, lateral: float) -> float:
    """Return the L1 distance from a point, given in lane coordinates, to the center line."""
    return abs(lateral) + max(longitudinal - lane.length, 0.0) + max(-longitudinal, 0.0)


@jit
def is_on_lane(lane: Record, longitudinal: float, lateral: float, margin: float) -> bool:
    return abs(lateral) <= LANE_WIDTH / 2 + margin and -CAR_LENGTH <= longitudinal < lane.length + CAR_LENGTH


@jit
def is_lane_reachable(lane: Record, longitudinal: float, lateral: float) -> bool:
    return not lane.forbidden and abs(lateral) <= 2 * LANE_WIDTH and 0 <= longitudinal < lane.length + CAR_LENGTH
