"""Collision detection between vehicles, and the prediction of conflicts at an intersection."""

import math

import numpy as np

from explore_wrappers.envs.driving.port.kinematics import EGO, OBSTACLE, VEHICLE_WIDTH
from explore_wrappers.envs.driving.port.lanes import Record, compute_heading, compute_position, jit
from explore_wrappers.envs.driving.task import CAR_LENGTH

Pose = tuple[float, float, float]  # x, y and heading
PREDICTION_STEP, PREDICTION_COUNT = 0.25, 11  # s, and the number of predicted poses
CONFLICT_HALF_LENGTH, CONFLICT_HALF_WIDTH = 0.75 * CAR_LENGTH, 0.45 * VEHICLE_WIDTH


@jit
def project_vehicle(vehicle: Record, axis_x: float, axis_y: float) -> tuple[float, float, float]:
    """Return the projections on an axis of the two ends of the vehicle's rectangle, and of its velocity."""
    center = vehicle.x * axis_x + vehicle.y * axis_y
    along = vehicle.direction_x * axis_x + vehicle.direction_y * axis_y
    across = vehicle.direction_x * axis_y - vehicle.direction_y * axis_x
    radius = (vehicle.length * abs(along) + VEHICLE_WIDTH * abs(across)) / 2
    return center - radius, center + radius, vehicle.speed * along


@jit
def handle_collision(first: Record, second: Record, time_step: float) -> None:
    """Apply the separating axis test. An overlap is a crash; one within `time_step` schedules an impact."""
    dx, dy = first.x - second.x, first.y - second.y
    diagonals = math.sqrt(first.length**2 + VEHICLE_WIDTH**2) + math.sqrt(second.length**2 + VEHICLE_WIDTH**2)
    if math.sqrt(dx * dx + dy * dy) > diagonals / 2 + first.speed * time_step:
        return
    overlaps, min_depth, impact_x, impact_y = True, math.inf, 0.0, 0.0
    for vehicle in (first, second):
        axis_x, axis_y = -vehicle.direction_x, -vehicle.direction_y
        for _ in range(4):
            low, high, velocity = project_vehicle(first, axis_x, axis_y)
            other_low, other_high, other_velocity = project_vehicle(second, axis_x, axis_y)
            overlaps = overlaps and other_low <= high and low <= other_high
            displacement = (velocity - other_velocity) * time_step
            low, high = low + min(displacement, 0.0), high + max(displacement, 0.0)
            depth = high - other_low if low < other_low else other_high - low
            if depth < 0:
                return
            if depth < min_depth:
                signed_depth = depth if dx * axis_x + dy * axis_y > 0 else -depth
                min_depth, impact_x, impact_y = depth, signed_depth * axis_x, signed_depth * axis_y
            axis_x, axis_y = axis_y, -axis_x
    fraction = 1.0 if second.kind == OBSTACLE else 0.5
    first.impact_x, first.impact_y, first.has_impact = fraction * impact_x, fraction * impact_y, True
    second.impact_x, second.impact_y, second.has_impact = -fraction * impact_x, -fraction * impact_y, True
    if overlaps:
        first.crashed = second.crashed = True


@jit
def predict_pose(lanes: np.ndarray, vehicle: Record, seconds: float) -> Pose:
    """Return the pose after `seconds` at constant speed along the route, whose segments must have one lane."""
    longitudinal = vehicle.longitudinal[vehicle.lane] + vehicle.speed * seconds
    lane = lanes[vehicle.lane]
    for route_index in range(vehicle.route_index, vehicle.route_length):
        lane = lanes[vehicle.route[route_index]]
        if longitudinal <= lane.length or route_index == vehicle.route_length - 1:
            break
        longitudinal -= lane.length
    x, y = compute_position(lane, longitudinal)
    return x, y, compute_heading(lane, longitudinal)


@jit
def has_point_inside(pose: np.ndarray, other_pose: np.ndarray) -> bool:
    """Return whether a corner, an edge midpoint or the center of one conflict rectangle is inside the other."""
    cos, sin = math.cos(pose[2]), math.sin(pose[2])
    other_cos, other_sin = math.cos(other_pose[2]), math.sin(other_pose[2])
    for along in (-CONFLICT_HALF_LENGTH, 0.0, CONFLICT_HALF_LENGTH):
        for across in (-CONFLICT_HALF_WIDTH, 0.0, CONFLICT_HALF_WIDTH):
            dx = pose[0] + cos * along - sin * across - other_pose[0]
            dy = pose[1] + sin * along + cos * across - other_pose[1]
            # highway-env rotates by the heading here, and not by its inverse.
            local_x, local_y = other_cos * dx - other_sin * dy, other_sin * dx + other_cos * dy
            if abs(local_x) <= CONFLICT_HALF_LENGTH and abs(local_y) <= CONFLICT_HALF_WIDTH:
                return True
    return False


@jit
def has_conflict(poses: np.ndarray, first: int, second: int) -> bool:
    for step in range(PREDICTION_COUNT):
        dx, dy = poses[first, step, 0] - poses[second, step, 0], poses[first, step, 1] - poses[second, step, 1]
        if dx * dx + dy * dy <= CAR_LENGTH**2:
            pose, other_pose = poses[first, step], poses[second, step]
            if has_point_inside(pose, other_pose) or has_point_inside(other_pose, pose):
                return True
    return False


@jit
def select_yielding_vehicle(lanes: np.ndarray, first: Record, second: Record) -> Record:
    """Return the vehicle on the lane with the lower priority, or with equal priorities the rear one."""
    if lanes[first.lane].priority != lanes[second.lane].priority:
        return first if lanes[first.lane].priority < lanes[second.lane].priority else second
    dx, dy = second.x - first.x, second.y - first.y
    is_first_behind = (
        dx * first.direction_x + dy * first.direction_y > -dx * second.direction_x - dy * second.direction_y
    )
    return first if is_first_behind else second


@jit
def enforce_right_of_way(lanes: np.ndarray, vehicles: np.ndarray) -> None:
    """Set `target_speed` to 0 for each car that must yield, and to the speed limit for each that no longer must."""
    poses = np.empty((len(vehicles), PREDICTION_COUNT, 3))
    for index in range(len(vehicles)):
        vehicle = vehicles[index]
        if vehicle.is_yielding:
            vehicle.target_speed, vehicle.is_yielding = lanes[vehicle.lane].speed_limit, False
        for step in range(PREDICTION_COUNT):
            x, y, heading = predict_pose(lanes, vehicle, (step + 1) * PREDICTION_STEP)
            poses[index, step, 0], poses[index, step, 1], poses[index, step, 2] = x, y, heading
    for first in range(len(vehicles)):
        for second in range(first + 1, len(vehicles)):
            if has_conflict(poses, first, second):
                vehicle = select_yielding_vehicle(lanes, vehicles[first], vehicles[second])
                if vehicle.kind != EGO:
                    vehicle.target_speed, vehicle.is_yielding = 0.0, True
