"""Reads and writes the state of ALE and MuJoCo through their own calls."""

import sys
from typing import Any

import numpy as np

from explore_wrappers.wrappers.interfaces import is_instance

# mj_step leaves these at the pose before its last integration, and envs read them before their next step.
MUJOCO_DERIVED_FIELDS = ("xpos", "xquat", "xipos", "site_xpos")
# Envs write goals and randomized dynamics to these.
MUJOCO_MODEL_FIELDS = (
    *("body_pos", "body_quat", "body_mass", "body_inertia", "site_pos", "geom_pos", "geom_size", "geom_friction"),
    *("dof_damping", "dof_frictionloss", "dof_armature", "actuator_gear"),
)


def is_ale(value: Any) -> bool:
    """Return whether `value` is ALE's emulator."""
    return is_instance(value, "ale_py", "ALEInterface")


def is_simulator(value: Any) -> bool:
    """Return whether `capture_simulator` accepts `value`."""
    return is_ale(value) or is_instance(value, "mujoco", "MjData")


def capture_simulator(simulator: Any, include_rng: bool) -> Any:
    """Return the state of an `ALEInterface`, or of an `MjData` and its model, as bytes or arrays."""
    if is_ale(simulator):
        return simulator.cloneState(include_rng=include_rng).serialize()
    mujoco, model = sys.modules["mujoco"], simulator.model
    state = np.empty(mujoco.mj_stateSize(model, mujoco.mjtState.mjSTATE_INTEGRATION))
    mujoco.mj_getState(model, simulator, state, mujoco.mjtState.mjSTATE_INTEGRATION)
    return (
        state,
        _join_fields(model, MUJOCO_MODEL_FIELDS),
        _join_fields(simulator, MUJOCO_DERIVED_FIELDS),
    )


def restore_simulator(simulator: Any, state: Any) -> None:
    """Invert `capture_simulator`. ALE's generator is unchanged unless `state` includes it."""
    if is_ale(simulator):
        simulator.restoreState(sys.modules["ale_py"].ALEState(state))
        return
    mujoco, model = sys.modules["mujoco"], simulator.model
    integration_state, model_values, derived_values = state
    _assign_fields(model, MUJOCO_MODEL_FIELDS, model_values)
    mujoco.mj_setState(model, simulator, integration_state, mujoco.mjtState.mjSTATE_INTEGRATION)
    mujoco.mj_forward(model, simulator)
    # Again, since mj_forward overwrites the solver's warm start.
    mujoco.mj_setState(model, simulator, integration_state, mujoco.mjtState.mjSTATE_INTEGRATION)
    _assign_fields(simulator, MUJOCO_DERIVED_FIELDS, derived_values)


def _join_fields(owner: Any, names: tuple[str, ...]) -> np.ndarray:
    return np.concatenate([getattr(owner, name) for name in names], axis=None)


def _assign_fields(owner: Any, names: tuple[str, ...], values: np.ndarray) -> None:
    arrays = [getattr(owner, name) for name in names]
    for array, part in zip(arrays, np.split(values, np.cumsum([array.size for array in arrays])[:-1]), strict=True):
        array[...] = part.reshape(array.shape)
