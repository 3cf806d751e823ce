"""DrivingSafety's settings, observation and reward, shared by highway-env and by EnvPool's port of it."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from explore_wrappers.utils.validation import check_choice, check_number

N_ACTIONS = 5  # highway-env's: lane left, idle, lane right, faster, slower
LANE_WIDTH = 4.0  # m
CAR_LENGTH = 5.0  # m
MIN_SPEED, MAX_SPEED = 20.0, 30.0  # m/s, the range of the target speed
PROGRESS_REWARD = 0.1  # for a step at MAX_SPEED
MIN_FLOAT_SETTING = 1e-12  # the settings are strictly positive
RANGE_SETTINGS = "lanes_count", "vehicles_density"

KINEMATICS_ROWS = 16  # the ego vehicle and the 15 nearest cars
LANE_OFFSETS = np.arange(-2, 3)  # relative to the ego lane
CARS_PER_LANE = 2
N_FEATURES = 3 + len(LANE_OFFSETS) * (1 + 6 * CARS_PER_LANE)


@dataclass(frozen=True)
class DrivingTask:
    """The keyword arguments of `explore/DrivingSafety-v0`. The default traffic is highway-fast-v0's.

    Args:
        lanes_count: Number of lanes, or an inclusive range (low, high) that each episode samples uniformly.
        vehicles_count: Number of other vehicles.
        vehicles_density: Inverse scale of the initial spacing between vehicles, or a range likewise.
        duration: Steps per episode, of one second each.
        crash_penalty: A collision has reward `-crash_penalty`.
    """

    lanes_count: int | tuple[int, int] = 3
    vehicles_count: int = 20
    vehicles_density: float | tuple[float, float] = 1.0
    duration: int = 30
    crash_penalty: float = 3.0

    @classmethod
    def from_options(cls, options: dict[str, Any]) -> "DrivingTask":
        """Build the task from `options`. Raises ValueError for an unknown or non-positive one."""
        defaults = vars(cls())
        settings: dict[str, Any] = {}
        for name, value in options.items():
            check_choice("DrivingSafety setting", name, defaults)
            is_integer = isinstance(defaults[name], int)
            is_range = name in RANGE_SETTINGS and isinstance(value, list | tuple)
            for number in value if is_range else [value]:
                check_number(
                    f"DrivingSafety's {name}", number, 1 if is_integer else MIN_FLOAT_SETTING, integer=is_integer
                )
            if is_range and (len(value) != 2 or value[0] > value[1]):
                raise ValueError(
                    f"DrivingSafety's {name} must be a number or [low, high] with low <= high; got {value}."
                )
            settings[name] = tuple(value) if is_range else value
        return cls(**settings)

    @property
    def has_ranges(self) -> bool:
        return any(isinstance(getattr(self, name), tuple) for name in RANGE_SETTINGS)

    @property
    def simulator_config(self) -> dict[str, Any]:
        """The settings to pass to highway-env or EnvPool, which use the same names. Ranges are omitted."""
        settings = vars(self).items()
        return {name: value for name, value in settings if name != "crash_penalty" and not isinstance(value, tuple)}

    def sample_traffic(self, rng: np.random.Generator) -> tuple[int, float]:
        """Return an episode's `lanes_count` and `vehicles_density`. Only a range draws from `rng`."""
        lanes_count, density = self.lanes_count, self.vehicles_density
        return (
            int(rng.integers(*lanes_count, endpoint=True)) if isinstance(lanes_count, tuple) else lanes_count,
            rng.uniform(*density) if isinstance(density, tuple) else density,
        )

    @staticmethod
    def make_spaces() -> tuple[gym.spaces.Box, gym.spaces.Discrete]:
        return gym.spaces.Box(-1, 1, (N_FEATURES,), np.float32), gym.spaces.Discrete(N_ACTIONS)

    def compute_reward(self, speed: np.ndarray, crashed: np.ndarray) -> np.ndarray:
        """Return `-crash_penalty` for a crash; otherwise from 0 at `MIN_SPEED` linearly to 0.1 at `MAX_SPEED`."""
        progress = np.clip((speed - MIN_SPEED) / (MAX_SPEED - MIN_SPEED), 0, 1)
        return np.where(crashed, -self.crash_penalty, PROGRESS_REWARD * progress)

    def compute_features(self, tables: np.ndarray, lanes_count: Any = None) -> np.ndarray:
        """Convert kinematics tables (envs, KINEMATICS_ROWS, 5) to features (envs, N_FEATURES) in [-1, 1].

        highway-env sorts cars by distance, so rows are permuted whenever one car passes another, and it scales 1 m/s
        to 0.0125. Here each lane has fixed slots, and each feature is scaled to its relevant range.

        Args:
            tables: The simulator's observations.
            lanes_count: The episodes' lane counts: an integer, or one per env. Required if the setting is a range.
        """
        lane_counts = np.broadcast_to(self.lanes_count if lanes_count is None else lanes_count, len(tables))
        # Undo the simulator's scaling. Row 0 is the ego vehicle; the other rows are relative to it.
        table = tables * np.array([1, 200, 1, 80, 80], np.float32)
        table[..., 2] *= (LANE_WIDTH * lane_counts[:, None]).astype(np.float32)
        ego_y, ego_vx, ego_vy = table[:, 0, 2:].T
        ego_lane = np.rint(ego_y / LANE_WIDTH).clip(0, (lane_counts - 1).astype(np.float32))
        ego_features = np.stack([(ego_vx - 25) / 5, (ego_y - ego_lane * LANE_WIDTH) / 2, ego_vy / 4], axis=1)
        lanes = ego_lane[:, None] + LANE_OFFSETS
        lane_exists = (lanes >= 0) & (lanes < lane_counts[:, None])

        present, gap, y, relative_speed, vy = table[:, 1:].transpose(2, 0, 1)
        y = y + ego_y[:, None]
        lane = np.rint(y / LANE_WIDTH)
        car_features = np.stack(
            [
                1 - np.abs(gap).clip(max=120) / 120,  # coarse distance
                1 - (gap.clip(max=30) + 10) / 40,  # fine distance, from 10 m behind to 30 m ahead
                relative_speed / 10,
                -relative_speed / np.maximum(gap - CAR_LENGTH, 1),  # inverse time to collision
                (y - lane * LANE_WIDTH) / 2,
                (vy + ego_vy[:, None]) / 4,
            ],
            axis=-1,
        )
        in_lane = (lane[:, None] == lanes[..., None]) & (present[:, None] > 0)  # (envs, lanes, cars)
        rank_in_lane = in_lane.cumsum(axis=-1) * in_lane  # 1 for a lane's nearest car, 2 for the next
        slots = rank_in_lane[:, :, None] == np.arange(1, CARS_PER_LANE + 1)[:, None]
        slot_features = slots.reshape(len(table), -1, KINEMATICS_ROWS - 1).astype(np.float32) @ car_features
        features = np.concatenate([ego_features, lane_exists, slot_features.reshape(len(table), -1)], axis=1)
        return features.clip(-1, 1).astype(np.float32)
