"""Builds a config's envs. The order is: simulator, Monitor, wrappers, archive, bonus, frame stack, normalisation."""

import copy
import importlib.util
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec, load_env_creator
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack, VecMonitor, VecNormalize

from explore_wrappers.archive.factory import add_archive_reset
from explore_wrappers.features.spaces import get_action_offset
from explore_wrappers.sb3.algorithms.q_learning_base import QLearningAlgorithm
from zoo.builders.arguments import (
    build_archive_kwargs,
    build_component_kwargs,
    build_normalize_kwargs,
    is_bonus_wrapper,
    resolve_algo_class,
    resolve_components,
    wrap_config_errors,
)
from zoo.builders.episode_statistics import VecEpisodeStatistics
from zoo.builders.local_vec_env import LocalVecEnv
from zoo.builders.single_env import SingleEnvAdapter
from zoo.builders.subprocess_vec_env import SubprocessVecEnv
from zoo.builders.value_conversion import convert_value
from zoo.builders.vec_env_selection import select_worker_count
from zoo.config.env_families import find_family, get_env_modules, import_simulator
from zoo.config.imports import import_name
from zoo.config.ranges import UNIVERSAL_RANGES, validate_range
from zoo.config.schema import RunConfig
from zoo.families import FAMILIES
from zoo.families.base import EnvFactory, NativePort, Wrappers

NO_STEP_LIMIT = -1  # in gym.make, None selects the registered limit


def find_spec(config: RunConfig) -> EnvSpec:
    """Return the spec of `config.env`, after importing the modules that register it.

    Raises:
        ImportError: If a module or the family's simulator is not installed.
        ValueError: If the id is not registered.
    """
    for module in get_env_modules(config.env, config.gym_packages):
        import_name(module)
    if config.env_id not in gym.registry:
        import_simulator(config.env_id)
    try:
        return gym.spec(config.env_id)
    except gym.error.Error as error:
        raise ValueError(f"{error} For a custom env, pass --gym-packages MODULE or --env MODULE:Id.") from error


def build_env_kwargs(config: RunConfig) -> dict[str, Any]:
    """Return `config.env_kwargs`, validated against the env's constructor and converted to its types."""
    spec = find_spec(config)
    try:
        creator: Any = load_env_creator(spec.entry_point) if isinstance(spec.entry_point, str) else spec.entry_point
    except gym.error.DependencyNotInstalled as error:
        raise _make_dependency_error(spec, error) from error
    kwargs, defaults = dict(config.env_kwargs), spec.kwargs
    for family in FAMILIES.values():
        defaults = family.adapt_default_kwargs(defaults, spec, creator)
    with wrap_config_errors(config, f"env_kwargs of {spec.id}"):
        make_kwargs = {}
        if "max_episode_steps" in kwargs:  # a parameter of gym.make
            make_kwargs["max_episode_steps"] = _convert_step_limit(kwargs.pop("max_episode_steps"))
        return build_component_kwargs(creator, kwargs, config.check_values, defaults, UNIVERSAL_RANGES) | make_kwargs


def make_env(config: RunConfig, training: bool, render_mode: str | None = None) -> gym.Env:
    """Make one reference simulator with its Gymnasium wrappers.

    Args:
        config: The run's config.
        training: False omits the bonus wrappers, and selects the family's evaluation protocol.
        render_mode: Passed to `gym.make`, unless it is None.

    Returns:
        The env. A Monitor below the wrappers records the extrinsic return.
    """
    spec = find_spec(config)
    wrappers = [item for item in resolve_components(config, "env_wrapper") if training or not is_bonus_wrapper(item[0])]
    env = _make_simulator(config, spec, wrappers, render_mode)
    with wrap_config_errors(config, "monitor_kwargs"):
        env = Monitor(env, **_build_monitor_kwargs(config))
    with wrap_config_errors(config, "env_wrapper"):
        for family in FAMILIES.values():
            wrappers = family.adapt_wrappers(wrappers, env, config, training)
        for wrapper, kwargs in wrappers:
            env = wrapper(env, **kwargs)
    if not issubclass(resolve_algo_class(config), QLearningAlgorithm):
        env = _remove_action_offset(env)
    for family in FAMILIES.values():
        env = family.adapt_observations(env, config)
    return _flatten_nested_observations(env)


def make_evaluation_env(config: RunConfig, render_mode: str | None = None) -> gym.Env:
    """Make the reference simulator with all the agent's preprocessing except normalisation, and with no bonus."""
    env = make_env(config, training=False, render_mode=render_mode)
    if not (config.vec_env_wrapper or config.frame_stack):
        return env
    return SingleEnvAdapter(env, lambda envs: stack_frames(config, apply_vec_wrappers(config, envs, training=False)))


def check_same_spaces(config: RunConfig, other_env: gym.Env, description: str) -> None:
    """Raise ValueError unless the env of `config` has the spaces of `other_env`, which `description` names."""
    with make_evaluation_env(config) as env:
        for name in ("observation_space", "action_space"):
            if (space := getattr(env, name)) != (other_space := getattr(other_env, name)):
                raise ValueError(
                    f"{config.env} has the {name} {space}, and {description} has {other_space}. "
                    "One policy acts in both, so use an env, env_kwargs and wrappers that give the same spaces."
                )


def make_training_envs(config: RunConfig, threads: int = 1, vec_env: str = "dummy", core_count: int = 1) -> VecEnv:
    """Make `config.n_envs` training envs, on a native port if there is one and `config.fast` allows it.

    Args:
        config: The run's config.
        threads: The thread count, for a port or a family that can use several.
        vec_env: Whether reference simulators step in worker processes: "auto", "dummy" (never) or "subproc".
        core_count: The maximum number of worker processes.

    Returns:
        The envs, whose `simulator` attribute names the implementation.

    Raises:
        ValueError: If `config.fast` is true and no port supports the config.
    """
    if config.archive_reset is not None:
        return _make_archive_envs(config, vec_env)
    family = find_family(config.env)
    port = family.find_port(config, threads) if family and not config.env_wrapper else None
    if config.fast and port is None:
        raise ValueError(
            f"{config.source}: there is no tested native port of {config.env} with these wrappers and env_kwargs. "
            "Remove --fast."
        )
    if port is not None and (config.fast or (config.fast is None and _is_installed(port))):
        env_kwargs = build_env_kwargs(config)
        with wrap_config_errors(config):
            envs = VecMonitor(port.make(**env_kwargs), **_build_monitor_kwargs(config))
        return port.wrap(envs) if port.wrap else envs
    env_fn: Callable[[], gym.Env] = partial(make_env, config, training=True)
    if worker_count := select_worker_count(config, env_fn, vec_env, core_count):
        return SubprocessVecEnv(env_fn, config.n_envs, worker_count)
    return LocalVecEnv([env_fn] * config.n_envs, threads if family and family.steps_in_threads else 1)


def apply_vec_wrappers(config: RunConfig, envs: VecEnv, training: bool) -> VecEnv:
    """Return `envs` under `config.vec_env_wrapper`. Bonus wrappers are applied only if `training`."""
    for wrapper, kwargs in resolve_components(config, "vec_env_wrapper"):
        if training or not is_bonus_wrapper(wrapper):
            with wrap_config_errors(config, "vec_env_wrapper"):
                envs = wrapper(envs, **kwargs)
    return VecEpisodeStatistics(envs) if training and (config.env_wrapper or config.vec_env_wrapper) else envs


def stack_frames(config: RunConfig, envs: VecEnv) -> VecEnv:
    """Return `envs` under `VecFrameStack`, if `config.frame_stack` is set."""
    with wrap_config_errors(config, "frame_stack"):
        return VecFrameStack(envs, config.frame_stack) if config.frame_stack else envs


def apply_vec_normalize(config: RunConfig, envs: VecEnv) -> VecEnv:
    """Return `envs` under `VecNormalize`, if `config.normalize` is set."""
    if config.normalize is None:
        return envs
    kwargs = build_normalize_kwargs(config)
    with wrap_config_errors(config, "normalize"):
        return VecNormalize(envs, **kwargs)


def _make_archive_envs(config: RunConfig, vec_env: str) -> VecEnv:
    if config.fast or vec_env == "subproc":
        raise ValueError(
            f"{config.source}: archive_reset restores reference simulators in the training process. "
            f"Remove {'--fast' if config.fast else '--vec-env subproc'}."
        )
    options = build_archive_kwargs(config)
    with ExitStack() as stack:
        envs = LocalVecEnv([partial(make_env, config, training=True)] * config.n_envs)
        stack.callback(envs.close)
        with wrap_config_errors(config, "archive_reset"):
            add_archive_reset(envs, **options)
        stack.pop_all()
    return envs


def _convert_step_limit(value: Any) -> int:
    step_limit = convert_value("max_episode_steps", value, int | None)
    if step_limit in (None, NO_STEP_LIMIT):
        return NO_STEP_LIMIT
    validate_range("max_episode_steps", step_limit)
    return step_limit


def _make_simulator(config: RunConfig, spec: EnvSpec, wrappers: Wrappers, render_mode: str | None) -> gym.Env:
    factory: EnvFactory = gym.make
    for family in FAMILIES.values():
        factory = family.adapt_factory(factory, spec, config, wrappers)
    kwargs = build_env_kwargs(config) | ({"render_mode": render_mode} if render_mode else {})
    try:
        with wrap_config_errors(config, f"env_kwargs of {spec.id}"):
            env = factory(spec.id, **kwargs)
    except gym.error.DependencyNotInstalled as error:
        raise _make_dependency_error(spec, error) from error
    for family in FAMILIES.values():
        env = family.adapt_simulator(env)
    return env


def _make_dependency_error(spec: EnvSpec, error: Exception) -> ImportError:
    import_simulator(spec.id)  # raises an error that names the family's extra, if there is one
    return ImportError(f"{spec.id} needs a missing package: {error}")


def _is_installed(port: NativePort) -> bool:
    return port.required_module is None or importlib.util.find_spec(port.required_module) is not None


def _build_monitor_kwargs(config: RunConfig) -> dict[str, Any]:
    if "filename" in config.monitor_kwargs:
        raise ValueError("filename is not supported, because the run directory holds the logs. Remove it.")
    return build_component_kwargs(Monitor, config.monitor_kwargs, config.check_values)


def _remove_action_offset(env: gym.Env) -> gym.Env:
    """Number discrete actions from 0, since SB3's own algorithms ignore the space's `start`.

    PPO and its subclasses could add the offset themselves. But their checkpoints hold bonus state that is keyed on
    zero-based actions, and `Agent.predict` returns zero-based actions for them.
    """
    offset = get_action_offset(env.action_space)
    if not np.any(offset):
        return env
    zero_based_space: Any = copy.deepcopy(env.action_space)
    zero_based_space.start = 0 * offset
    return gym.wrappers.TransformAction(env, lambda action: action + offset, zero_based_space)


def _flatten_nested_observations(env: gym.Env) -> gym.Env:
    """SB3's policies accept neither Tuples nor nested Dicts."""
    space = env.observation_space
    is_nested = isinstance(space, spaces.Dict) and any(
        isinstance(subspace, spaces.Dict | spaces.Tuple) for subspace in space.values()
    )
    return gym.wrappers.FlattenObservation(env) if is_nested or isinstance(space, spaces.Tuple) else env
