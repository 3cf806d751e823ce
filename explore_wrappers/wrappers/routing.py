"""Routes a bonus past the wrappers outside it, so that they behave as they would without it.

At each reset an adapter finds its outer wrappers on the call stack, and puts an `Outlet` on the outermost one's
`step`. While that runs, the adapter returns the extrinsic reward and accumulates the bonus, which the outlet then
adds. So statistics, reward clipping and frame skipping see no bonus, in any order of wrappers.

Two kinds of layer take the bonus as input, and so end a route: a vector env, whose sub-envs may be in other
processes, and VecNormalize, whose input is what off-policy agents store. If more wrappers lie outside such a layer,
a `Relay` on it separates the two rewards again, from `info`, and starts the next route.
"""

import math
import multiprocessing
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym

from explore_wrappers.utils.call_stack import get_first_argument, iterate_frames
from explore_wrappers.wrappers.interfaces import is_parallel_env
from explore_wrappers.wrappers.sb3_logging import connect_algorithm
from explore_wrappers.wrappers.stack import get_inner_layer
from explore_wrappers.wrappers.step_rewards import (
    StepResult,
    add_to_step,
    add_to_vector_step,
    replace_reward,
    split_vector_step,
)

RESET_METHODS = frozenset({"reset", "reset_wait"})
ENV_METHODS = RESET_METHODS | {"step", "step_wait"}
EVALUATION_PACKAGES = ("stable_baselines3.", "sb3_contrib.")


class Route:
    """Carries the bonus from one source, an adapter or a relay, to the outlet.

    Args:
        is_vector: Whether the source is a vector env.
        updates_info: Whether the outlet writes the two rewards to `info`.
        adjust: Given the outermost wrapper's result and the step's bonus, returns the bonus to add.
    """

    def __init__(
        self, is_vector: bool, updates_info: bool = True, adjust: Callable[[StepResult, Any], Any] | None = None
    ) -> None:
        self.add_bonus: Callable[..., StepResult] = add_to_vector_step if is_vector else add_to_step
        self.updates_info, self._adjust = updates_info, adjust
        self.is_open = False  # an outlet is waiting for this step's bonus
        self.has_outlet = False
        self.intrinsic: Any = 0.0
        self.extrinsic_coef: Any = 1.0
        self._was_evaluating = False

    def connect(self, source: Any) -> None:
        """Install the outlet and the next relay. `source` calls it in `reset`, after resetting the inner env."""
        self._was_evaluating = is_in_evaluate_policy()
        layers = find_outer_layers(source)
        end = next((index for index, layer in enumerate(layers) if _takes_bonus(layer)), len(layers))
        outermost = [source, *layers][end]
        # A bonus outside another shares that one's outlet, even if it is the outermost layer itself.
        if end or isinstance(_get_step_override(outermost), Outlet):
            self.has_outlet = True
            outlet = _override_step(outermost, Outlet)
            if self not in outlet.routes:
                outlet.routes.append(self)
        if layers[end + 1 :]:
            _connect_relay(layers[end])

    def is_evaluating(self) -> bool:
        """Return whether SB3's `evaluate_policy` is stepping the env. It must not sum or train the bonus."""
        self._was_evaluating = self._was_evaluating and is_in_evaluate_policy()
        return self._was_evaluating

    def send(self, source: Any, result: StepResult, intrinsic: Any, extrinsic_coef: Any) -> StepResult:
        """Return the result of `source.step`, given the result without the bonus."""
        if self.is_open:
            self.accumulate(intrinsic, extrinsic_coef)
            return replace_reward(self.add_bonus(result, intrinsic, extrinsic_coef), result[1])
        if self.has_outlet and _is_in_outer_reset(source):  # NoopResetEnv steps there, and discards the reward
            return result
        return self.add_bonus(result, self.adjust_bonus(result, intrinsic), extrinsic_coef)

    def adjust_bonus(self, result: StepResult, intrinsic: Any) -> Any:
        return intrinsic if self._adjust is None else self._adjust(result, intrinsic)

    def accumulate(self, intrinsic: Any, extrinsic_coef: Any) -> None:
        self.intrinsic = self.intrinsic + intrinsic
        self.extrinsic_coef = extrinsic_coef


class StepOverride:
    """Overrides the step method of one layer, as an instance attribute."""

    def __init__(self, layer: Any) -> None:
        self.layer = layer
        self.step = _get_step_override(layer) or partial(getattr(type(layer), _get_step_name(layer)), layer)


class Outlet(StepOverride):
    """Adds the bonuses that its routes accumulate during one step of the outermost wrapper."""

    def __init__(self, layer: Any) -> None:
        super().__init__(layer)
        self.routes: list[Route] = []

    def __call__(self, *args: Any, **kwargs: Any) -> StepResult:
        routes = [route for route in self.routes if not route.is_open]  # a layer further out may have been added
        for route in routes:
            route.is_open, route.intrinsic = True, 0.0
        try:
            result = self.step(*args, **kwargs)
        finally:
            for route in routes:
                route.is_open = False
        if not routes:
            return result
        intrinsic = sum(route.adjust_bonus(result, route.intrinsic) for route in routes)
        total = routes[0].add_bonus(result, intrinsic, math.prod(route.extrinsic_coef for route in routes))
        return total if routes[0].updates_info else replace_reward(result, total[1])


class Relay(StepOverride):
    """Separates the bonus from the rewards of a vector env or VecNormalize, and passes it to the next outlet."""

    def __init__(self, layer: Any) -> None:
        super().__init__(layer)
        self.route = Route(is_vector=True, updates_info=not _is_normalizer(layer))  # `info` stays unnormalised

    def __call__(self, *args: Any, **kwargs: Any) -> StepResult:
        result = self.step(*args, **kwargs)
        is_evaluating = self.route.is_evaluating()
        if not (self.route.is_open or is_evaluating):
            return result
        extrinsic_coef: Any
        extrinsic, intrinsic, extrinsic_coef = split_vector_step(result)
        if _is_normalizer(self.layer):
            extrinsic = self.layer.normalize_reward(extrinsic)
            intrinsic, extrinsic_coef = result[1].astype(float) - extrinsic, 1.0
        self.route.accumulate(*((0.0, 1.0) if is_evaluating else (intrinsic, extrinsic_coef)))
        return replace_reward(result, extrinsic)

    def __reduce__(self) -> tuple[Any, ...]:
        # VecNormalize.save pickles the layer, and its file must load without this package.
        return partial, (self.step,)


class _WorkerSignal(float):
    """A zero that, when a parent process unpickles it, connects the vector env that is receiving it."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _connect_receiving_env, ()


def get_worker_info() -> dict[str, float]:
    """Return the `info` entry that connects the vector env when it is in a parent process, off the call stack."""
    is_in_worker = multiprocessing.parent_process() is not None and find_calling_vector_env() is None
    return {"bonus_in_worker": _WorkerSignal()} if is_in_worker else {}


def _connect_receiving_env() -> float:
    if (vector_env := find_calling_vector_env()) is not None:
        _connect_relay(vector_env)
        connect_algorithm()
    return 0.0


def _connect_relay(layer: Any) -> None:
    _override_step(layer, Relay).route.connect(layer)


def _override_step(layer: Any, override_class: type[StepOverride]) -> Any:
    if not isinstance(override := _get_step_override(layer), override_class):
        setattr(layer, _get_step_name(layer), override := override_class(layer))
    return override


def _get_step_override(layer: Any) -> Any:
    return vars(layer).get(_get_step_name(layer))


def _get_step_name(layer: Any) -> str:
    return "step" if isinstance(layer, gym.Env | gym.vector.VectorEnv) or is_parallel_env(layer) else "step_wait"


def find_outer_layers(source: Any) -> list[Any]:
    """Return the wrappers and vector envs around `source` through which it is being called, innermost first."""
    layers = [source]
    for caller in map(get_first_argument, iterate_frames(ENV_METHODS)):
        if _is_directly_around(caller, layers[-1]):
            layers.append(caller)
    return layers[1:]


def _is_directly_around(outer: Any, inner: Any) -> bool:
    is_layer = hasattr(type(outer), "step_wait") or isinstance(outer, gym.Wrapper | gym.vector.VectorEnv)
    if not (is_layer or is_parallel_env(outer)):
        return False
    if (wrapped := get_inner_layer(outer)) is None:
        return inner in vars(outer).get("envs", ())
    return wrapped is inner and ("venv" not in vars(outer) or outer.num_envs == inner.num_envs)


def _takes_bonus(layer: Any) -> bool:
    return _is_normalizer(layer) or get_inner_layer(layer) is None


def _is_normalizer(layer: Any) -> bool:
    return hasattr(type(layer), "get_original_reward")  # SB3 may not be imported


def find_calling_vector_env() -> Any:
    callers = map(get_first_argument, iterate_frames(ENV_METHODS))
    return next((caller for caller in callers if "num_envs" in getattr(caller, "__dict__", ())), None)


def _is_in_outer_reset(source: Any) -> bool:
    layers = find_outer_layers(source)
    return any(get_first_argument(frame) is layer for frame in iterate_frames(RESET_METHODS) for layer in layers)


def is_in_evaluate_policy() -> bool:
    frames = iterate_frames({"evaluate_policy"})
    return any(frame.f_globals["__name__"].startswith(EVALUATION_PACKAGES) for frame in frames)
