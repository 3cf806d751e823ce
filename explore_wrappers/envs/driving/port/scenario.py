"""The base class of the ported tasks."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from explore_wrappers.envs.driving.port.behavior import IdmParameters
from explore_wrappers.envs.driving.port.kinematics import CAR, EGO, VEHICLE
from explore_wrappers.envs.driving.port.lanes import Record, convert_network, is_on_lane
from explore_wrappers.envs.driving.port.simulation import (
    apply_action,
    initialize_vehicle,
    simulate_second,
    write_kinematics,
)

SPEED_EXPONENT_RANGE = 3.5, 4.5


class Road:
    """A highway-env `RoadNetwork` as lane records, with cached routes. Envs share it."""

    def __init__(self, network: Any) -> None:
        self.network = network
        self.lanes, self.keys = convert_network(network)
        self.indices = {key: index for index, key in enumerate(self.keys)}
        self.find_route = cache(self._find_route)

    def _find_route(self, lane_index: int, destination: str) -> list[int]:
        nodes = self.network.shortest_path(self.keys[lane_index][1], destination)
        return [lane_index, *(self.indices[start, end, 0] for start, end in pairwise(nodes))]


class Scenario(ABC):
    """One env of a task. A subclass draws from `rng` in highway-env's order, so that a seed gives the same episode.

    Args:
        road: The task's road.
        capacity: The maximum number of vehicles.
    """

    # The change of lane index and of speed index, for each action.
    action_offsets: ClassVar[Sequence[tuple[int, int]]] = (-1, 0), (0, 0), (1, 0), (0, 1), (0, -1)
    target_speeds = np.array([20.0, 25.0, 30.0])
    frame_rate = 15
    idm: IdmParameters = 10.0, 3.0, 5.0
    cars_collide = True
    has_right_of_way = False
    has_absolute_observations = False
    observation_scales: np.ndarray
    duration: float  # steps until truncation

    def __init__(self, road: Road, capacity: int) -> None:
        self.road, self.rng = road, np.random.default_rng()
        self._buffer = np.zeros(capacity, VEHICLE)
        self.vehicles = self._buffer[:0]
        self.ego_index = self.step_count = self._frame_count = 0

    @property
    def ego(self) -> Record:
        return self._buffer[self.ego_index]

    def reset(self, table: np.ndarray) -> None:
        """Start an episode, and write its first observation to `table`."""
        self.vehicles = self._buffer[:0]
        self.step_count = self._frame_count = 0
        self.create_vehicles()
        self._observe(table)

    def step(self, action: int, table: np.ndarray) -> tuple[float, bool]:
        """Write the next observation to `table`, and return the reward and whether the episode terminated."""
        apply_action(self.road.lanes, self.vehicles, self.ego_index, *self.action_offsets[action], self.target_speeds)
        self.simulate()
        self.step_count += 1
        self._observe(table)
        return self.evaluate_step(action)

    @abstractmethod
    def create_vehicles(self) -> None:
        """Add the initial vehicles."""

    @abstractmethod
    def evaluate_step(self, action: int) -> tuple[float, bool]:
        """Return the reward of the step that was just simulated, and whether the episode terminated."""

    def simulate(self) -> None:
        options = self.frame_rate, self.idm, self.cars_collide, self.has_right_of_way
        simulate_second(self.road.lanes, self.vehicles, self._frame_count, *options)
        self._frame_count += self.frame_rate

    def add_vehicle(self, lane_key: tuple[str, str, int], longitudinal: float, speed: float, kind: int = CAR) -> Record:
        """Append a vehicle, and return a view of its record."""
        index = len(self.vehicles)
        self.vehicles = self._buffer[: index + 1]
        initialize_vehicle(
            self.road.lanes, self.vehicles, index, kind, self.road.indices[lane_key], longitudinal, speed
        )
        if kind == EGO:
            self.ego_index = index
        return self.vehicles[index]

    def remove_cars(self, is_selected: np.ndarray) -> None:
        """Remove the selected vehicles, except the ego vehicle."""
        is_removed = is_selected & (self.vehicles["kind"] != EGO)
        if is_removed.any():
            remaining = self.vehicles[~is_removed]
            self.vehicles = self._buffer[: len(remaining)]
            self.vehicles[:] = remaining
            self.ego_index = int((remaining["kind"] == EGO).argmax())

    def set_destination(self, vehicle: Record, destination: str) -> None:
        route = self.road.find_route(int(vehicle["lane"]), destination)
        vehicle["route"][: len(route)], vehicle["route_length"] = route, len(route)

    def randomize_behavior(self, car: Record) -> None:
        car["speed_exponent"] = self.rng.uniform(*SPEED_EXPONENT_RANGE)

    def is_ego_on_road(self) -> bool:
        ego = self.ego
        return is_on_lane(
            self.road.lanes[ego["lane"]], ego["longitudinal"][ego["lane"]], ego["lateral"][ego["lane"]], 0.0
        )

    def _observe(self, table: np.ndarray) -> None:
        write_kinematics(self.vehicles, self.ego_index, self.has_absolute_observations, self.observation_scales, table)
