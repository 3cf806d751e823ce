"""The policy of the other cars: the Intelligent Driver Model (IDM) for speed, and MOBIL for lane changes."""

import math

import numpy as np

from explore_wrappers.envs.driving.port.kinematics import OBSTACLE, clamp_away_from_zero
from explore_wrappers.envs.driving.port.lanes import Record, clip, is_lane_reachable, is_on_lane, jit

IdmParameters = tuple[float, float, float]  # jam distance (m), comfortable acceleration and deceleration (m/s^2)
NO_VEHICLE = -1
TIME_HEADWAY = 1.5  # s
MAX_ACCELERATION = 6.0  # m/s^2
MIN_ACCELERATION_GAIN, MAX_IMPOSED_DECELERATION = 0.2, 2.0  # m/s^2, MOBIL's thresholds
LANE_CHANGE_INTERVAL = 1.0  # s


@jit
def find_neighbors(lanes: np.ndarray, vehicles: np.ndarray, index: int, lane_index: int) -> tuple[int, int]:
    """Return the indices of the leader and the follower of vehicle `index` in a lane, each possibly `NO_VEHICLE`."""
    origin = vehicles[index].longitudinal[lane_index]
    leader, follower, leader_position, follower_position = NO_VEHICLE, NO_VEHICLE, math.inf, -math.inf
    for other in range(len(vehicles)):
        position = vehicles[other].longitudinal[lane_index]
        if other != index and is_on_lane(lanes[lane_index], position, vehicles[other].lateral[lane_index], 1.0):
            if origin <= position <= leader_position:
                leader, leader_position = other, position
            elif follower_position < position < origin:
                follower, follower_position = other, position
    return leader, follower


@jit
def compute_gap(vehicle: Record, other: Record) -> float:
    """Return the signed distance between the centers, along the lane of `vehicle`."""
    return other.longitudinal[vehicle.lane] - vehicle.longitudinal[vehicle.lane]


@jit
def compute_desired_gap(vehicle: Record, leader: Record, idm: IdmParameters) -> float:
    jam_distance, acceleration, deceleration = idm
    alignment = vehicle.direction_x * leader.direction_x + vehicle.direction_y * leader.direction_y
    closing_speed = vehicle.speed - leader.speed * alignment
    return jam_distance + vehicle.speed * (TIME_HEADWAY + closing_speed / (2 * math.sqrt(acceleration * deceleration)))


@jit
def compute_idm_acceleration(
    lanes: np.ndarray, vehicles: np.ndarray, index: int, leader: int, speed_exponent: float, idm: IdmParameters
) -> float:
    """Return the acceleration of vehicle `index` behind vehicle `leader`. Either may be `NO_VEHICLE`."""
    vehicle = vehicles[index]
    if index == NO_VEHICLE or vehicle.kind == OBSTACLE:
        return 0.0
    target_speed = clamp_away_from_zero(clip(vehicle.target_speed, 0.0, lanes[vehicle.lane].speed_limit))
    fraction = 1 - (max(vehicle.speed, 0.0) / target_speed) ** speed_exponent
    if leader != NO_VEHICLE:
        gap = clamp_away_from_zero(compute_gap(vehicle, vehicles[leader]))
        fraction -= (compute_desired_gap(vehicle, vehicles[leader], idm) / gap) ** 2
    return idm[1] * fraction


@jit
def compute_acceleration_in_lane(
    lanes: np.ndarray, vehicles: np.ndarray, index: int, lane_index: int, idm: IdmParameters
) -> float:
    leader, _ = find_neighbors(lanes, vehicles, index, lane_index)
    return compute_idm_acceleration(lanes, vehicles, index, leader, vehicles[index].speed_exponent, idm)


@jit
def select_acceleration(lanes: np.ndarray, vehicles: np.ndarray, index: int, idm: IdmParameters) -> float:
    """Return the lower of the accelerations in the current lane and in the target lane."""
    car = vehicles[index]
    acceleration = compute_acceleration_in_lane(lanes, vehicles, index, car.lane, idm)
    if car.target_lane != car.lane:
        acceleration = min(acceleration, compute_acceleration_in_lane(lanes, vehicles, index, car.target_lane, idm))
    return clip(acceleration, -MAX_ACCELERATION, MAX_ACCELERATION)


@jit
def accepts_lane_change(
    lanes: np.ndarray, vehicles: np.ndarray, index: int, lane_index: int, idm: IdmParameters
) -> bool:
    """Evaluate MOBIL's safety and incentive criteria, with a politeness of 0."""
    car = vehicles[index]
    leader, follower = find_neighbors(lanes, vehicles, index, lane_index)
    if compute_idm_acceleration(lanes, vehicles, follower, index, car.speed_exponent, idm) < -MAX_IMPOSED_DECELERATION:
        return False
    acceleration = compute_idm_acceleration(lanes, vehicles, index, leader, car.speed_exponent, idm)
    if car.route_length and car.route_index == 0:  # a route specifies the lane only in its first segment
        target = lanes[car.target_lane].index_in_segment
        direction = np.sign(lanes[lane_index].index_in_segment - target)
        is_toward_route = direction == np.sign(lanes[car.route[0]].index_in_segment - target)
        return is_toward_route and acceleration >= -MAX_IMPOSED_DECELERATION
    return acceleration - compute_acceleration_in_lane(lanes, vehicles, index, car.lane, idm) >= MIN_ACCELERATION_GAIN


@jit
def update_target_lane(lanes: np.ndarray, vehicles: np.ndarray, index: int, idm: IdmParameters) -> None:
    """Start a lane change, or abort one if another vehicle is entering the same gap."""
    car = vehicles[index]
    lane = lanes[car.lane]
    if car.lane != car.target_lane:
        if lane.segment == lanes[car.target_lane].segment:
            for other_index in range(len(vehicles)):
                other = vehicles[other_index]
                is_entering = other.lane != other.target_lane == car.target_lane
                if is_entering and 0 < compute_gap(car, other) < compute_desired_gap(car, other, idm):
                    car.target_lane = car.lane
                    break
    elif car.lane_change_timer > LANE_CHANGE_INTERVAL:
        car.lane_change_timer = 0.0
        for offset in (-1, 1):  # if both lanes are accepted, the right one is selected
            side = car.lane + offset
            if (
                0 <= lane.index_in_segment + offset < lane.segment_size
                and abs(car.speed) >= 1
                and is_lane_reachable(lanes[side], car.longitudinal[side], car.lateral[side])
                and accepts_lane_change(lanes, vehicles, index, side, idm)
            ):
                car.target_lane = side
