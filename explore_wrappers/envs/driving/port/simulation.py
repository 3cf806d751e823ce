"""The compiled entry points: vehicle placement, the ego vehicle's action, the frame loop and the observation."""

import math

import numpy as np

from explore_wrappers.envs.driving.port.behavior import (
    LANE_CHANGE_INTERVAL,
    IdmParameters,
    compute_gap,
    select_acceleration,
    update_target_lane,
)
from explore_wrappers.envs.driving.port.collisions import enforce_right_of_way, handle_collision
from explore_wrappers.envs.driving.port.kinematics import (
    CAR,
    EGO,
    OBSTACLE,
    VEHICLE_WIDTH,
    compute_slip_angle,
    follow_route,
    integrate_motion,
    update_coordinates,
)
from explore_wrappers.envs.driving.port.lanes import (
    clip,
    compute_heading,
    compute_position,
    is_lane_reachable,
    jit,
)
from explore_wrappers.envs.driving.task import CAR_LENGTH

SPEED_TIME_CONSTANT = 0.6  # s
PERCEPTION_DISTANCE, REAR_PERCEPTION_DISTANCE = 200.0, 10.0  # m
DEFAULT_SPEED_EXPONENT = 4.0


@jit
def initialize_vehicle(
    lanes: np.ndarray, vehicles: np.ndarray, index: int, kind: int, lane_index: int, longitudinal: float, speed: float
) -> None:
    """Overwrite `vehicles[index]` with a vehicle on the center line of a lane, without a route."""
    vehicle = vehicles[index]
    vehicle.kind, vehicle.length = kind, VEHICLE_WIDTH if kind == OBSTACLE else CAR_LENGTH
    vehicle.x, vehicle.y = compute_position(lanes[lane_index], longitudinal)
    vehicle.heading = compute_heading(lanes[lane_index], longitudinal)
    update_coordinates(lanes, vehicle)
    vehicle.target_lane, vehicle.route_index, vehicle.route_length = vehicle.lane, 0, 0
    vehicle.speed, vehicle.target_speed, vehicle.speed_exponent = speed, speed, DEFAULT_SPEED_EXPONENT
    vehicle.lane_change_timer = (vehicle.x + vehicle.y) * math.pi % LANE_CHANGE_INTERVAL
    vehicle.crashed = vehicle.has_impact = vehicle.is_yielding = False


@jit
def apply_action(
    lanes: np.ndarray, vehicles: np.ndarray, index: int, lane_offset: int, speed_offset: int, speeds: np.ndarray
) -> None:
    """Change the target lane or the target speed of the ego vehicle, `index`. `speeds` are equally spaced."""
    ego = vehicles[index]
    follow_route(lanes, ego)
    if speed_offset:
        last = len(speeds) - 1.0
        speed_index = clip(np.rint((ego.speed - speeds[0]) / (speeds[-1] - speeds[0]) * last), 0.0, last)
        ego.target_speed = speeds[int(clip(speed_index + speed_offset, 0.0, last))]
    lane, side = lanes[ego.target_lane], ego.target_lane + lane_offset
    if 0 <= lane.index_in_segment + lane_offset < lane.segment_size and is_lane_reachable(
        lanes[side], ego.longitudinal[side], ego.lateral[side]
    ):
        ego.target_lane = side


@jit
def simulate_second(
    lanes: np.ndarray,
    vehicles: np.ndarray,
    first_frame: int,
    frame_rate: int,
    idm: IdmParameters,
    cars_collide: bool,
    has_right_of_way: bool,
) -> None:
    """Advance `vehicles` by `frame_rate` frames. An obstacle must be the last of them."""
    time_step = 1 / frame_rate
    for frame in range(first_frame + 1, first_frame + frame_rate + 1):
        for index in range(len(vehicles)):
            vehicle = vehicles[index]
            if vehicle.kind == OBSTACLE or (vehicle.kind == CAR and vehicle.crashed):
                continue
            follow_route(lanes, vehicle)
            if vehicle.kind == EGO:
                vehicle.acceleration = (vehicle.target_speed - vehicle.speed) / SPEED_TIME_CONSTANT
            else:
                update_target_lane(lanes, vehicles, index, idm)
                vehicle.acceleration = select_acceleration(lanes, vehicles, index, idm)
            vehicle.slip_angle = compute_slip_angle(lanes[vehicle.target_lane], vehicle)
        if has_right_of_way and frame % (frame_rate // 2) == 0:
            enforce_right_of_way(lanes, vehicles)
        for index in range(len(vehicles)):
            if vehicles[index].kind != OBSTACLE:
                integrate_motion(vehicles[index], time_step)
                update_coordinates(lanes, vehicles[index])
        for first in range(len(vehicles)):
            for second in range(first + 1, len(vehicles)):
                if cars_collide or vehicles[first].kind == EGO or vehicles[second].kind == EGO:
                    handle_collision(vehicles[first], vehicles[second], time_step)


@jit
def write_kinematics(
    vehicles: np.ndarray, ego_index: int, is_absolute: bool, scales: np.ndarray, table: np.ndarray
) -> None:
    """Fill `table` with the ego vehicle and then the nearest vehicles.

    The columns are the first of presence, x, y, vx, vy, cos_h and sin_h, divided by `scales` and clipped to [-1, 1].
    Unless `is_absolute`, the other vehicles' position and velocity are relative to the ego vehicle's.
    """
    ego = vehicles[ego_index]
    distances = np.empty(len(vehicles))
    for index in range(len(vehicles)):
        other = vehicles[index]
        gap = compute_gap(ego, other)
        is_visible = math.hypot(other.x - ego.x, other.y - ego.y) < PERCEPTION_DISTANCE
        distances[index] = abs(gap) if is_visible and gap > -REAR_PERCEPTION_DISTANCE else math.inf
    index, origin = ego_index, (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    for row in range(len(table)):
        is_present, distances[index] = distances[index] < math.inf, math.inf
        vehicle = vehicles[index]
        vx, vy = vehicle.speed * vehicle.direction_x, vehicle.speed * vehicle.direction_y
        values = (1.0, vehicle.x, vehicle.y, vx, vy, vehicle.direction_x, vehicle.direction_y)
        for column in range(len(scales)):
            table[row, column] = clip((values[column] - origin[column]) / scales[column], -1.0, 1.0) * is_present
        if row == 0 and not is_absolute:
            origin = (0.0, ego.x, ego.y, vx, vy, 0.0, 0.0)
        for candidate in range(len(vehicles) - 1, -1, -1):  # in reverse, so that a tie selects the lower index
            if distances[candidate] <= distances[index]:
                index = candidate
