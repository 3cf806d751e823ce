"""Finds objects on the call stack.

Gymnasium and SB3 give an env no reference to its outer wrappers, and a replay buffer none to its algorithm.
"""

import inspect
from collections.abc import Container, Iterator
from types import FrameType
from typing import Any


def iterate_frames(function_names: Container[str]) -> Iterator[FrameType]:
    """Yield the stack frames of the functions in `function_names`, innermost first."""
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_code.co_name in function_names:
            yield frame
        frame = frame.f_back


def get_first_argument(frame: FrameType) -> Any:
    """Return the first positional argument of `frame` (`self` for a method), or None."""
    code = frame.f_code
    return frame.f_locals.get(code.co_varnames[0]) if code.co_argcount else None


def find_caller(method_name: str) -> Any:
    """Return `self` of the innermost active call of `method_name`, or None."""
    return next(map(get_first_argument, iterate_frames({method_name})), None)
