"""Turns SIGTERM and Ctrl-C into a request to stop at a safe point."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
INTERRUPTED_EXIT_CODE = 128 + signal.SIGINT


class Stopped(Exception):
    """A run was stopped by a signal, and can be resumed. `exit_code` is 128 plus `signal_number`."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.exit_code = 128 + signal_number


def handle_ctrl_c(number: int, frame: FrameType | None) -> None:
    """Exit at once during an import, where extension modules turn KeyboardInterrupt into other errors or an abort."""
    while frame is not None:
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            os._exit(INTERRUPTED_EXIT_CODE)
        frame = frame.f_back
    raise KeyboardInterrupt


@contextmanager
def capture_stop_signals(on_request: Callable[[], None] = lambda: None) -> Iterator[list[int]]:
    """Record SIGINT and SIGTERM instead of exiting. A second SIGINT raises KeyboardInterrupt.

    Args:
        on_request: Called by the signal handler.

    Yields:
        The list to which signal numbers are appended. Outside the main thread it stays empty.
    """
    received: list[int] = []

    def handle_signal(number: int, frame: Any) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)
        on_request()

    signals = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
    previous_handlers = {number: signal.signal(number, handle_signal) for number in signals}
    try:
        yield received
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
