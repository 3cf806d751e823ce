"""The vehicle record, its route following and steering, and the kinematic bicycle model."""

import math

import numpy as np

from explore_wrappers.envs.driving.port.lanes import (
    MAX_LANE_COUNT,
    Record,
    clip,
    compute_heading,
    compute_lane_coordinates,
    compute_lane_distance,
    compute_position,
    jit,
    wrap_angle,
)
from explore_wrappers.envs.driving.task import CAR_LENGTH

EGO, CAR, OBSTACLE = range(3)
VEHICLE_WIDTH = 2.0  # m
MAX_ROUTE_LENGTH = 12
LATERAL_TIME_CONSTANT, HEADING_TIME_CONSTANT, PURSUIT_TIME = 0.6, 0.2, 0.1  # s
MAX_SLIP_ANGLE = math.atan(math.tan(math.pi / 3) / 2)  # at the maximum steering angle of 60 degrees
MAX_ABSOLUTE_SPEED = 40.0  # m/s
VEHICLE = np.dtype(
    [
        *((name, float) for name in ("x", "y", "heading", "direction_x", "direction_y", "speed", "length")),
        *((name, float) for name in ("target_speed", "acceleration", "slip_angle", "impact_x", "impact_y")),
        *((name, float) for name in ("speed_exponent", "lane_change_timer")),
        *((name, int) for name in ("kind", "lane", "target_lane", "route_index", "route_length")),
        ("route", int, MAX_ROUTE_LENGTH),  # the initial lane, then segments
        *((name, float, MAX_LANE_COUNT) for name in ("longitudinal", "lateral")),  # the coordinates in each lane
        *((name, bool) for name in ("crashed", "has_impact", "is_yielding")),
    ],
    align=True,
)


@jit
def clamp_away_from_zero(value: float) -> float:
    return value if abs(value) > 0.01 else (0.01 if value >= 0 else -0.01)


@jit
def update_coordinates(lanes: np.ndarray, vehicle: Record) -> None:
    """Recompute the fields that depend on the pose: the direction, the lane coordinates and the nearest lane."""
    vehicle.direction_x, vehicle.direction_y = math.cos(vehicle.heading), math.sin(vehicle.heading)
    min_distance = math.inf
    for index in range(len(lanes)):
        longitudinal, lateral = compute_lane_coordinates(lanes[index], vehicle.x, vehicle.y)
        vehicle.longitudinal[index], vehicle.lateral[index] = longitudinal, lateral
        distance = compute_lane_distance(lanes[index], longitudinal, lateral)
        if distance < min_distance:
            distance += abs(wrap_angle(vehicle.heading - compute_heading(lanes[index], longitudinal)))
            if distance < min_distance:
                min_distance, vehicle.lane = distance, index


@jit
def follow_route(lanes: np.ndarray, vehicle: Record) -> None:
    """At the end of the target lane, target the route's next segment, or without a route the nearest successor."""
    current = lanes[vehicle.target_lane]
    longitudinal = vehicle.longitudinal[vehicle.target_lane]
    if longitudinal <= current.length - CAR_LENGTH / 2:
        return
    if vehicle.route_index < vehicle.route_length:
        vehicle.route_index += lanes[vehicle.route[vehicle.route_index]].segment == current.segment
    planned = lanes[vehicle.route[vehicle.route_index]]
    has_plan = vehicle.route_index < vehicle.route_length and planned.start_node == current.end_node
    x, y = compute_position(current, longitudinal)
    min_distance = math.inf
    for index in range(len(lanes)):
        lane = lanes[index]
        if lane.start_node != current.end_node or (has_plan and lane.segment != planned.segment):
            continue
        if lane.segment_size == current.segment_size and lane.index_in_segment != current.index_in_segment:
            continue
        lane_longitudinal, lane_lateral = compute_lane_coordinates(lane, x, y)
        distance = compute_lane_distance(lane, lane_longitudinal, lane_lateral)
        if distance < min_distance:
            min_distance, vehicle.target_lane = distance, index


@jit
def compute_slip_angle(lane: Record, vehicle: Record) -> float:
    """Return the slip angle that steers `vehicle` to the center of `lane`, its target lane."""
    speed = clamp_away_from_zero(vehicle.speed)
    lane_heading = compute_heading(lane, vehicle.longitudinal[vehicle.target_lane] + vehicle.speed * PURSUIT_TIME)
    lateral_speed = -vehicle.lateral[vehicle.target_lane] / LATERAL_TIME_CONSTANT
    heading = lane_heading + clip(math.asin(clip(lateral_speed / speed, -1.0, 1.0)), -math.pi / 4, math.pi / 4)
    yaw_rate = wrap_angle(heading - vehicle.heading) / HEADING_TIME_CONSTANT
    return clip(math.asin(clip(CAR_LENGTH / 2 / speed * yaw_rate, -1.0, 1.0)), -MAX_SLIP_ANGLE, MAX_SLIP_ANGLE)


@jit
def integrate_motion(vehicle: Record, time_step: float) -> None:
    """Apply one Euler step. The caller must then call `update_coordinates`."""
    acceleration, slip_angle = (-vehicle.speed, 0.0) if vehicle.crashed else (vehicle.acceleration, vehicle.slip_angle)
    if vehicle.speed > MAX_ABSOLUTE_SPEED:
        acceleration = min(acceleration, MAX_ABSOLUTE_SPEED - vehicle.speed)
    elif vehicle.speed < -MAX_ABSOLUTE_SPEED:
        acceleration = max(acceleration, -MAX_ABSOLUTE_SPEED - vehicle.speed)
    vehicle.x += vehicle.speed * math.cos(vehicle.heading + slip_angle) * time_step
    vehicle.y += vehicle.speed * math.sin(vehicle.heading + slip_angle) * time_step
    if vehicle.has_impact:
        vehicle.x += vehicle.impact_x
        vehicle.y += vehicle.impact_y
        vehicle.crashed, vehicle.has_impact = True, False
    vehicle.heading += vehicle.speed * math.sin(slip_angle) / (CAR_LENGTH / 2) * time_step
    vehicle.speed += acceleration * time_step
    vehicle.lane_change_timer += time_step
