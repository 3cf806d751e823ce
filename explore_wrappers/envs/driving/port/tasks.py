"""The initial traffic, rewards and termination of each ported task, at highway-env's default config."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from explore_wrappers.envs.driving.port.kinematics import EGO, OBSTACLE
from explore_wrappers.envs.driving.port.lanes import compute_position
from explore_wrappers.envs.driving.port.scenario import Road, Scenario
from explore_wrappers.envs.driving.task import CAR_LENGTH, LANE_WIDTH, DrivingTask
from explore_wrappers.utils.introspection import import_extra

LANE_CHANGE_ACTIONS = 0, 2


@cache
def make_straight_road(lanes_count: int) -> Road:
    network_class = import_extra("highway_env", "driving").road.road.RoadNetwork
    return Road(network_class.straight_road_network(lanes_count, speed_limit=30))


class Highway(Scenario):
    """The traffic of `explore/DrivingSafety-v0`. Its reward is 0, because `DrivingTask` computes that in batches."""

    frame_rate = 5
    cars_collide = False

    def __init__(self, task: DrivingTask) -> None:
        super().__init__(make_straight_road(int(np.max(task.lanes_count))), task.vehicles_count + 1)
        self.task, self.duration = task, task.duration

    def create_vehicles(self) -> None:
        lanes_count, density = self.task.sample_traffic(self.rng)
        self.road = make_straight_road(lanes_count)
        self.observation_scales = np.array([1, 200, LANE_WIDTH * lanes_count, 80, 80])
        spacing_scale = math.exp(-lanes_count / 8)
        lane_key, spacing = self.road.keys[self.rng.integers(lanes_count)], 1.5 * (12 + 25) * spacing_scale
        position = 3 * spacing + spacing * self.rng.uniform(0.9, 1.1)
        self.add_vehicle(lane_key, position, 25.0, EGO)
        for _ in range(self.task.vehicles_count):
            lane_key, speed = self.road.keys[self.rng.integers(lanes_count)], self.rng.uniform(21, 24)
            position += (12 + speed) / density * spacing_scale * self.rng.uniform(0.9, 1.1)
            self.randomize_behavior(self.add_vehicle(lane_key, position, speed))

    def evaluate_step(self, action: int) -> tuple[float, bool]:
        return 0.0, self.ego["crashed"]


class Merge(Scenario):
    """`merge-v0`."""

    observation_scales = np.array([1.0, 200, 2 * LANE_WIDTH, 80, 80])
    duration = math.inf
    ramp_key = "b", "c", 2

    def __init__(self, road: Road) -> None:
        super().__init__(road, capacity=6)

    def create_vehicles(self) -> None:
        self.add_vehicle(("a", "b", 1), 30.0, 30.0, EGO)
        for position, speed in (90, 29), (70, 31), (5, 31.5):
            lane_key = "a", "b", int(self.rng.integers(2))
            self.add_vehicle(lane_key, position + self.rng.uniform(-5, 5), speed + self.rng.uniform(-1, 1))
        self.add_vehicle(("j", "k", 0), 110.0, 20.0)["target_speed"] = 30
        self.add_vehicle(self.ramp_key, 80.0, 0.0, OBSTACLE)

    def evaluate_step(self, action: int) -> tuple[float, bool]:
        ego, cars = self.ego, self.vehicles[:-1]
        is_merging = cars["lane"] == self.road.indices[self.ramp_key]
        merging_delay = (1 - cars["speed"][is_merging] / cars["target_speed"][is_merging]).sum()
        reward = 0.1 * self.road.keys[ego["lane"]][2] + 0.2 * (ego["speed"] - 20) / 10
        reward -= bool(ego["crashed"]) + 0.05 * (action in LANE_CHANGE_ACTIONS) + 0.5 * merging_delay
        return (reward + 1.5) / 1.8, ego["crashed"] or ego["x"] > 370


class Roundabout(Scenario):
    """`roundabout-v0`."""

    target_speeds = np.array([0.0, 8.0, 16.0])
    has_absolute_observations = True
    observation_scales = np.array([1.0, 100, 100, 15, 15])
    duration = 11
    destinations = "exr", "sxr", "nxr"
    cars = (("we", "sx", 1), 5), (("we", "sx", 0), 20), (("we", "sx", 0), -20), (("eer", "ees", 0), 50)

    def __init__(self, road: Road) -> None:
        super().__init__(road, capacity=5)

    def create_vehicles(self) -> None:
        self.set_destination(self.add_vehicle(("ser", "ses", 0), 125.0, 8.0, EGO), "nxs")
        for lane_key, position in self.cars:
            car = self.add_vehicle(lane_key, self.rng.normal(position, 2), self.rng.normal(16, 2))
            self.set_destination(car, self.destinations[self.rng.integers(3)])
            self.randomize_behavior(car)

    def evaluate_step(self, action: int) -> tuple[float, bool]:
        ego = self.ego
        reward = 0.2 * ego["target_speed"] / 16 - bool(ego["crashed"]) - 0.05 * (action in LANE_CHANGE_ACTIONS)
        return (reward + 1) / 1.2 * self.is_ego_on_road(), ego["crashed"]


class Intersection(Scenario):
    """`intersection-v0`."""

    action_offsets = (0, -1), (0, 0), (0, 1)
    target_speeds = np.array([0.0, 4.5, 9.0])
    idm = 7.0, 6.0, 3.0
    has_right_of_way = has_absolute_observations = True
    observation_scales = np.array([1.0, 100, 100, 20, 20, 1, 1])
    duration = 13

    def __init__(self, road: Road) -> None:
        super().__init__(road, capacity=11 + self.duration)
        self._is_exit_lane = np.array([start.startswith("il") for start, _, _ in road.keys])

    def create_vehicles(self) -> None:
        for position in np.linspace(0, 80, 10)[:-1]:
            self._spawn_car(position)
        for _ in range(3):
            self.simulate()
        self._spawn_car(60, probability=1, position_std=0.1, speed_std=0, goes_straight=True)
        ego = self.add_vehicle(("o0", "ir0", 0), 60 + 5 * self.rng.normal(1), 10.0, EGO)
        ego["target_speed"] = self.target_speeds[-1]
        self.set_destination(ego, "o1")
        self.remove_cars(self._compute_distances(ego["x"], ego["y"]) < 20)

    def step(self, action: int, table: np.ndarray) -> tuple[float, bool]:
        result = super().step(action, table)
        lane_indices = self.vehicles["lane"]
        positions = self.vehicles["longitudinal"][np.arange(len(lane_indices)), lane_indices]
        is_near_end = positions >= self.road.lanes["length"][lane_indices] - 4 * CAR_LENGTH
        self.remove_cars(self._is_exit_lane[lane_indices] & is_near_end)
        self._spawn_car(0)
        return result

    def evaluate_step(self, action: int) -> tuple[float, bool]:
        ego = self.ego
        has_arrived = self._is_exit_lane[ego["lane"]] and ego["longitudinal"][ego["lane"]] >= 25
        reward = 1.0 if has_arrived else min(max((ego["speed"] - 7) / 2, 0), 1) - 5 * bool(ego["crashed"])
        return reward * self.is_ego_on_road(), ego["crashed"] or has_arrived

    def _spawn_car(
        self,
        position: float,
        probability: float = 0.6,
        position_std: float = 1,
        speed_std: float = 1,
        goes_straight: bool = False,
    ) -> None:
        if self.rng.uniform() > probability:
            return
        origin, destination = self.rng.choice(4, size=2, replace=False)
        lane_key = f"o{origin}", f"ir{origin}", 0
        position, speed = self.rng.normal(position + 5, position_std), self.rng.normal(8, speed_std)
        x, y = compute_position(self.road.lanes[self.road.indices[lane_key]], position)
        if not (self._compute_distances(x, y) < 15).any():
            car = self.add_vehicle(lane_key, position, speed)
            self.set_destination(car, f"o{(origin + 2) % 4 if goes_straight else destination}")
            self.randomize_behavior(car)

    def _compute_distances(self, x: float, y: float) -> np.ndarray:
        return np.hypot(self.vehicles["x"] - x, self.vehicles["y"] - y)


SCENARIOS: dict[str, Callable[[Road], Scenario]] = {
    "merge-v0": Merge,
    "roundabout-v0": Roundabout,
    "intersection-v0": Intersection,
}
