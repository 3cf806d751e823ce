"""Decides when a method runs as a recorded graph.

The decision depends on call counts alone, never on the clock or the cache, so that a seed repeats exactly.
"""

import os
import warnings
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any, ClassVar, Literal, TypeVar, cast

import numpy as np
from torch import Tensor

from explore_wrappers.nn.compilation.cpu_build import has_compiler
from explore_wrappers.nn.compilation.program import Program

CompileSetting = bool | Literal["auto"]
Method = TypeVar("Method", bound=Callable[..., Any])

MAX_RECORDINGS = 4  # for one signature, until two in a row are equal; the first creates the optimizer's state
MAX_BUILDS = 8  # for one method; more would mean that its state or its shapes keep changing
PLANNED_DELAY = 100  # eager calls after a build starts, which let the builds of several methods overlap


class Compilable:
    """Mixin for a class with `compilable` methods.

    Attributes:
        compile: False is eager. True compiles every method that can be recorded. "auto" compiles those that are
            called often enough on the CPU, and `TORCH_COMPILE_DISABLE=1` makes it eager.
        unguarded_attributes: The public scalars that may change without a new recording: the methods do not read
            them, or do so through `read_scalar`.
    """

    compile: CompileSetting = "auto"
    unguarded_attributes: ClassVar[tuple[str, ...]] = ()

    def get_execution_paths(self) -> dict[str, str]:
        """Return how each method that has been called now runs: "compiled", "CUDA graph" or "eager: <reason>"."""
        return {name.lstrip("_"): state.path for name, state in self._get_dispatchers().items() if state.call_count}

    def plan_calls(self, name: str, call_count: float, extra_delay: int = 0) -> None:
        """Announce that the method `name` will be called `call_count` more times.

        Args:
            name: A `compilable` method.
            call_count: The planned number of calls.
            extra_delay: Further eager calls between the start of its build and the wait for it.
        """
        dispatcher = self._get_dispatchers()[name]
        dispatcher.planned_calls, dispatcher.planned_delay = call_count, PLANNED_DELAY + extra_delay

    def _get_dispatchers(self) -> "_Dispatchers":
        if "_dispatchers" not in vars(self):
            self._dispatchers = _Dispatchers()
        return self._dispatchers


def check_compile_setting(value: Any) -> None:
    """Raise ValueError unless `value` is a `CompileSetting`."""
    if not (isinstance(value, bool) or value == "auto"):
        raise ValueError(f'compile must be "auto", True or False; got {value!r}.')


def compilable(min_calls: int) -> Callable[[Method], Method]:
    """Decorate a method of a `Compilable` whose arguments and result are tensors and constants, possibly nested.

    The method may update its owner's modules and optimizers. Any other side effect is lost once it is compiled.

    Args:
        min_calls: The number of calls, planned or past, for which "auto" compiles it.
    """

    def decorate(method: Method) -> Method:
        @wraps(method)
        def dispatch(owner: Compilable, *args: Any) -> Any:
            dispatchers = owner._get_dispatchers()
            if dispatchers.is_active:  # a nested call is part of the outer method
                return method(owner, *args)
            dispatchers.is_active = True
            try:
                return dispatchers[method.__name__].call(method, min_calls, owner, args)
            finally:
                dispatchers.is_active = False

        return cast(Method, dispatch)

    return decorate


@dataclass
class _Variant:
    """The progress of one signature from recording to building to running."""

    call_count: int = 0
    recording_count: int = 0
    program: Program | None = None
    has_run: bool = False  # set when its first build is loaded
    switch_call: int | None = None  # set when the build starts


class _Dispatcher:
    def __init__(self) -> None:
        self.call_count, self.planned_calls, self.planned_delay = 0, 0.0, 0
        self.path = "eager: too few calls"
        self._variants: defaultdict[tuple[Any, ...], _Variant] = defaultdict(_Variant)
        self._build_count = 0
        self._is_abandoned = False

    def call(self, method: Callable[..., Any], min_calls: int, owner: Compilable, args: tuple[Any, ...]) -> Any:
        self.call_count += 1
        if owner.compile is False:
            self.path = "eager: compile=False"
        if self._is_abandoned or owner.compile is False:
            return method(owner, *args)
        tensors: list[Tensor] = []
        signature: list[Any] = []
        if not _flatten(args, tensors, signature):
            self._abandon(owner, method, "an argument is a NumPy array, as with an LSTM")
            return method(owner, *args)
        variant = self._variants[tuple(signature)]
        variant.call_count += 1
        if variant.switch_call is not None:
            assert variant.program is not None
            if variant.program.guard.is_valid():
                is_ready = variant.call_count >= variant.switch_call and self._load(owner, method, variant.program)
                variant.has_run |= is_ready
                return variant.program.run(tensors) if is_ready else method(owner, *args)
            variant.program, variant.switch_call, variant.recording_count = None, None, 0
        delay = 0
        if owner.compile == "auto" and not variant.has_run:
            if self.planned_calls * variant.call_count / self.call_count >= min_calls:
                delay = self.planned_delay
            elif variant.call_count >= min_calls:
                delay = min_calls  # the run may end at any time, so it waits for the build only much later
            else:
                return method(owner, *args)
        return self._record(method, owner, args, variant, delay)

    def _record(self, method: Any, owner: Compilable, args: tuple[Any, ...], variant: _Variant, delay: int) -> Any:
        is_auto = owner.compile == "auto"
        if is_auto and os.environ.get("TORCH_COMPILE_DISABLE") == "1":
            self._abandon(owner, method, "TORCH_COMPILE_DISABLE=1")
            return method(owner, *args)
        previous, program = variant.program, Program(method, owner, args, owner.unguarded_attributes)
        variant.program = program
        variant.recording_count += 1
        obstacle = None if previous is None else program.obstacle  # a first call may initialize caches
        if program.is_cpu and not has_compiler():
            obstacle = "there is no C++ compiler"
        elif program.device.type not in ("cpu", "cuda"):
            obstacle = f"the device is {program.device}"
        elif is_auto and not program.is_cpu:
            obstacle = "CUDA graphs need compile=True"
        elif is_auto and program.has_convolutions():
            obstacle = "convolutions take most of its time"
        elif variant.recording_count > MAX_RECORDINGS or self._build_count >= MAX_BUILDS:
            obstacle = "its state or its shapes keep changing"
        if obstacle is not None:
            self._abandon(owner, method, obstacle)
        elif previous is not None and previous.is_repeated_by(program):
            self._build_count += 1
            variant.switch_call = variant.call_count + delay
            try:
                program.start_build()
            except (OSError, RuntimeError) as error:
                self._abandon(owner, method, "the build failed", error)
        return program.result

    def _load(self, owner: Compilable, method: Any, program: Program) -> bool:
        try:
            program.finish_build()
        except (AttributeError, OSError, RuntimeError) as error:
            self._abandon(owner, method, "the build failed", error)
            return False
        self.path = "compiled" if program.is_cpu else "CUDA graph"
        return True

    def _abandon(self, owner: Compilable, method: Any, reason: str, error: Exception | None = None) -> None:
        self._is_abandoned, self.path = True, f"eager: {reason}"
        self._variants.clear()
        if owner.compile is True or error is not None:
            details = "" if error is None else f"\n{error}"
            message = f"{type(owner).__name__}.{method.__name__} runs eagerly: {reason}. compile=False silences this."
            warnings.warn(message + details, stacklevel=2)


class _Dispatchers(defaultdict[str, _Dispatcher]):
    def __init__(self) -> None:
        super().__init__(_Dispatcher)
        self.is_active = False

    def __reduce__(self) -> tuple[Any, ...]:
        """Copy and pickle as empty: a graph refers to the original's tensors."""
        return _Dispatchers, ()


def _flatten(items: Any, tensors: list[Tensor], signature: list[Any]) -> bool:
    """Append the tensors in `items`, and all else that a graph depends on. Return False for an unsupported item."""
    for item in items:
        if isinstance(item, Tensor):
            tensors.append(item)
            signature += item.shape, item.stride(), item.dtype
        elif isinstance(item, (tuple, list, dict)):
            is_dict = isinstance(item, dict)
            signature.append(tuple(item) if is_dict else len(item))
            if not _flatten(item.values() if isinstance(item, dict) else item, tensors, signature):
                return False
        elif isinstance(item, np.ndarray):
            return False
        else:
            signature.append(item)
    return True
