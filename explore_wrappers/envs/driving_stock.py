"""Construction of highway-env tasks, with a validated, deep-merged config and headless rendering."""

import inspect
import re
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator

from explore_wrappers.utils.introspection import import_extra
from explore_wrappers.utils.validation import format_unknown_choice

# highway-env also reads settings that `default_config` lacks: with `config.get`, and a weight for each reward term.
OPTIONAL_SETTING_PATTERN = re.compile(r'config\.get\(\s*"(\w+)"|"(\w+_reward)":')


def make_highway(env_id: str, config: Mapping[str, Any] | None = None, **make_kwargs: Any) -> gym.Env:
    """Make a highway-env task.

    Args:
        env_id: A highway-env id.
        config: Overrides of the task's default config, applied with `merge_config`.
        **make_kwargs: Passed to `gym.make`.

    Raises:
        ValueError: If `config` has an unknown key, which highway-env would ignore.
    """
    import_extra("highway_env", "driving")
    entry_point = gym.spec(env_id).entry_point
    env_class: Any = load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point
    # The config goes to the constructor, because `configure` updates the spaces only at the next reset.
    defaults, overrides = env_class.default_config(), config or {}
    if unknown_keys := overrides.keys() - defaults.keys():
        defaults |= dict.fromkeys(unknown_keys & _find_optional_settings(env_class))
    merged = merge_config(defaults, overrides)
    if merged.get("other_vehicles_type") == "highway_env.vehicle.behavior.IDMVehicle":
        is_intersection = any(base.__name__ == "IntersectionEnv" for base in env_class.__mro__)
        vehicle_class_name = "IntersectionCar" if is_intersection else "Car"
        merged["other_vehicles_type"] = f"explore_wrappers.envs.driving.vehicles.{vehicle_class_name}"
    env = gym.make(env_id, config=merged, **make_kwargs)
    for component_name in ("observation", "action"):
        _validate_component_options(
            component_name, getattr(env.unwrapped, f"{component_name}_type"), (config or {}).get(component_name, {})
        )
    return RealFrames(env)


def merge_config(defaults: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return `defaults` updated with `overrides`. A nested dict keeps its other keys, unless its `type` changes."""
    merged = dict(defaults)
    for key, value in overrides.items():
        if key not in defaults:
            raise ValueError(format_unknown_choice("highway-env setting", key, defaults))
        default = defaults[key]
        if isinstance(default, Mapping):
            if not isinstance(value, Mapping):
                raise ValueError(f"highway-env's {key} must be a dict, such as {default}; got {value!r}.")
            if value.get("type", default.get("type")) == default.get("type"):
                value = {**default, **value}
        merged[key] = value
    return merged


def _find_optional_settings(env_class: type) -> set[str]:
    sources = [inspect.getsource(base) for base in env_class.__mro__ if base.__module__.startswith("highway_env")]
    return {match[1] or match[2] for source in sources for match in OPTIONAL_SETTING_PATTERN.finditer(source)}


def _validate_component_options(component_name: str, component: object, options: Mapping[str, Any]) -> None:
    """Check keys against the signatures, because observation and action classes ignore unknown keywords."""
    parameter_names = {
        parameter.name
        for cls in type(component).__mro__
        for parameter in inspect.signature(cls.__init__).parameters.values()  # type: ignore[misc]
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }
    valid_keys = (parameter_names | {"type"}) - {"self", "env"}
    for key in options:
        if key not in valid_keys:
            raise ValueError(format_unknown_choice(f"highway-env {component_name} setting", key, valid_keys))


class RealFrames(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Renders under SDL_VIDEODRIVER=dummy, where highway-env disables its viewer and returns black frames."""

    def __init__(self, env: gym.Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        super().__init__(env)

    def render(self) -> Any:
        frame = self.env.render()
        viewer = self.env.unwrapped.viewer  # type: ignore[attr-defined]
        if viewer is None or viewer.enabled:
            return frame
        viewer.enabled = True
        return self.env.render()
