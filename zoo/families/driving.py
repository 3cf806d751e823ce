"""highway-env, and the `explore/DrivingSafety` task that is built on it."""

from functools import partial
from typing import Any

from gymnasium.envs.registration import EnvSpec

from explore_wrappers.envs.driving_stock import make_highway
from zoo.families.base import EnvFactory, EnvFamily, EnvSettings, NativePort, TrustedKwargs, Wrappers
from zoo.utils.module_names import get_package


class DrivingFamily(EnvFamily):
    """Validates the `config` kwarg of highway-env's tasks, and merges it recursively into their defaults."""

    def find_port(self, config: EnvSettings, thread_count: int) -> NativePort | None:
        from explore_wrappers.sb3.vec_envs.driving import HighwayPool
        from explore_wrappers.sb3.vec_envs.driving_port import SCENARIOS, DrivingVecEnv, HighwayTaskVecEnv

        if config.env_id == "highway-fast-v0" and not config.env_kwargs:
            return NativePort(partial(HighwayPool, config.n_envs), "envpool")
        if config.env_id in SCENARIOS and not config.env_kwargs:
            return NativePort(partial(HighwayTaskVecEnv, config.env_id, config.n_envs))
        if config.env_id == "explore/DrivingSafety-v0" and "max_episode_steps" not in config.env_kwargs:
            return NativePort(partial(DrivingVecEnv, config.n_envs, 0))
        return None

    def adapt_default_kwargs(self, defaults: dict[str, Any], spec: EnvSpec, creator: Any) -> dict[str, Any]:
        return defaults | {"config": creator.default_config()} if self._is_highway_task(spec) else defaults

    def adapt_factory(self, factory: EnvFactory, spec: EnvSpec, config: EnvSettings, wrappers: Wrappers) -> EnvFactory:
        return make_highway if self._is_highway_task(spec) else factory

    def _is_highway_task(self, spec: EnvSpec) -> bool:
        return isinstance(spec.entry_point, str) and get_package(spec.entry_point) == self.module


DRIVING = DrivingFamily(
    id_pattern=r"^(explore/DrivingSafety|highway|merge|roundabout|intersection|parking|racetrack|two-way|u-turn|exit)-",
    module="highway_env",
    extra="driving",
    trusted_kwargs=TrustedKwargs({"config"}),
    trusted_code={"highway_env.vehicle.behavior": "AggressiveVehicle DefensiveVehicle IDMVehicle LinearVehicle"},
)
