"""Copies the state of an env and all its wrappers to bytes, and writes it back in place."""

import functools
import logging
import os
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from explore_wrappers.archive.codec import Decoder, Encoder, UnsupportedValueError
from explore_wrappers.archive.monitors import is_monitor
from explore_wrappers.archive.simulators import capture_simulator, is_simulator, restore_simulator
from explore_wrappers.wrappers.stack import iterate_layers

CONSTANT_TYPES = (
    *(gym.Env, gym.Space, EnvSpec, type, ModuleType, logging.Logger, os.PathLike),
    *(FunctionType, BuiltinFunctionType, MethodType, functools.partial, type(functools.cache(id)), np.ufunc),
)
# Renderers, MuJoCo's name tables, and the simulators' objects, whose state `capture_simulator` reads.
CONSTANT_MODULES = ("pygame", "ale_py", "mujoco", "gymnasium.envs.mujoco.mujoco_rendering", "gymnasium_robotics.utils")
IGNORED_ATTRIBUTES = frozenset(
    {"_saved_kwargs", "_ezpickle_args", "_ezpickle_kwargs", "_cached_spec", "spec", "metadata", "_metadata"}
    | {"_action_space", "_observation_space", "render_mode", "fullpath", "tmp_xml_file_path", "step"}
    | {"obs_buffer"}  # AtariPreprocessing's two full screens, which each step overwrites
)


class EnvCopier:
    """Takes snapshots of `env`: of its layers, of the envs that they hold, and of their simulators.

    Attributes:
        module_names: The modules whose classes a snapshot may instantiate: those of the layers, and those of the
            objects that this process has seen in them.
        simulators: The `ALEInterface` and `MjData` objects.
        node_count: The number of containers and objects in the last snapshot.
    """

    def __init__(self, env: gym.Env) -> None:
        self._layers = list(filter(has_episode_state, iterate_layers(env)))
        known_ids = set(map(id, iterate_layers(env)))
        for layer in self._layers:  # it grows by the nested envs, such as PointMaze's `point_env`
            for value in vars(layer).values():
                if isinstance(value, gym.Env) and id(value) not in known_ids:
                    known_ids.add(id(value))
                    self._layers.append(value)
        values = (value for layer in self._layers for value in vars(layer).values())
        self.simulators = list({id(value): value for value in values if is_simulator(value)}.values())
        self.module_names = {base.__module__ for layer in self._layers for base in type(layer).__mro__}
        self.node_count = 0

    def capture(self, result: Any = None, include_rng: bool = False) -> bytes:
        """Return a snapshot of the current state.

        Args:
            result: Data that `restore` returns, such as the current observation.
            include_rng: Include ALE's generator, which doubles its size. Python's and NumPy's are always included.

        Raises:
            UnsupportedValueError: If an attribute has state that cannot be copied.
        """
        encoder = Encoder(self._layers)
        attributes = [_encode_attributes(layer, encoder) for layer in self._layers]
        states = [capture_simulator(simulator, include_rng) for simulator in self.simulators]
        # The agent may write to the observation, so the restored one must not be an attribute of a layer.
        tree = [attributes, encoder.encode(states), encoder.encode(_copy_arrays(result))]
        self.module_names |= encoder.module_names
        self.node_count = encoder.node_count
        return encoder.pack(tree)

    def restore(self, snapshot: bytes, rng: np.random.Generator | None = None) -> Any:
        """Restore `snapshot`, and return its `result`. If `rng` is given, it reseeds the layers' generators."""
        decoder = Decoder(snapshot, self._layers, self.module_names, rng)
        attributes, states, result = decoder.tree
        attributes = [
            ({name: decoder.decode(node) for name, node in nodes.items()}, constant_names)
            for nodes, constant_names in attributes
        ]
        states, result = decoder.decode(states), decoder.decode(result)
        for layer, (values, constant_names) in zip(self._layers, attributes, strict=True):
            namespace = vars(layer)
            constants = {
                name: value for name, value in namespace.items() if name in constant_names or not _is_state(name, value)
            }
            namespace.clear()  # attributes that were created after the snapshot
            namespace.update({name: values[name] for name in values.keys() - IGNORED_ATTRIBUTES}, **constants)
        for simulator, state in zip(self.simulators, states, strict=True):
            restore_simulator(simulator, state)
        return result


def has_episode_state(layer: Any) -> bool:
    """Return whether snapshots include `layer`. The records of monitors and checkers must not be rolled back."""
    return not (is_monitor(layer) or isinstance(layer, gym.wrappers.PassiveEnvChecker))


def _encode_attributes(layer: Any, encoder: Encoder) -> tuple[dict[str, Any], list[str]]:
    """Return the encoded attributes by name, and the names of those that a restore leaves unchanged."""
    nodes, constant_names = {}, []
    for name, value in vars(layer).items():
        if _is_state(name, value):
            try:
                nodes[name] = encoder.encode(value)
            except (UnsupportedValueError, RecursionError) as error:
                raise UnsupportedValueError(f"in {type(layer).__name__}.{name}, {error}") from None
        elif name not in IGNORED_ATTRIBUTES:  # such as a window, which is None in an env that has not rendered
            constant_names.append(name)
    return nodes, constant_names


def _is_state(name: str, value: Any) -> bool:
    cls: Any = type(value)
    return name not in IGNORED_ATTRIBUTES and not _is_constant_class(cls)


@functools.cache
def _is_constant_class(cls: type) -> bool:
    return issubclass(cls, CONSTANT_TYPES) or getattr(cls, "__module__", "").startswith(CONSTANT_MODULES)


def _copy_arrays(value: Any) -> Any:
    if type(value) is dict:
        return {key: _copy_arrays(item) for key, item in value.items()}
    if type(value) is tuple:
        return tuple(map(_copy_arrays, value))
    return value.copy() if isinstance(value, np.ndarray) else value
