"""Hosts an object in a forked process, and calls its methods. Linux only."""

import ctypes
import gc
import math
import multiprocessing
import os
import pickle
import signal
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import torch

from zoo.utils.interrupts import STOP_SIGNALS

PR_SET_PDEATHSIG = 1  # from <linux/prctl.h>
POLL_SECONDS = 0.5
EXIT_TIMEOUT_SECONDS = 2


class WorkerError(ValueError):
    """A worker process exited, timed out, or could not return a value."""


class _RemoteTraceback(Exception):
    """The formatted traceback of an exception in a worker."""


class WorkerProcess:
    """A process that serves one request at a time. The kernel kills it when the thread that created it ends.

    Args:
        factory: Called in the worker on the first request. It returns the hosted object, which has a `close` method.
    """

    def __init__(self, factory: Callable[[], Any]) -> None:
        context = multiprocessing.get_context("fork")  # a new interpreter would take seconds to import torch
        self._connection, worker_connection = context.Pipe()
        self._process = context.Process(target=_serve_requests, args=(factory, worker_connection, os.getpid()))
        self._is_busy = False
        self._process.start()
        worker_connection.close()

    def send_request(self, method_name: str, /, *args: Any, **kwargs: Any) -> None:
        """Start a call of the hosted object's method, whose result `receive_result` returns."""
        message = pickle.dumps((method_name, args, kwargs), pickle.HIGHEST_PROTOCOL)
        self._is_busy = True
        with suppress(ConnectionError):  # `receive_result` reports the exit code
            self._connection.send_bytes(message)

    def receive_result(self, timeout_seconds: float = math.inf) -> Any:
        """Return the result of the pending request, or raise its exception or a `WorkerError`."""
        deadline = time.monotonic() + timeout_seconds
        try:
            while not self._connection.poll(POLL_SECONDS):
                if not self._process.is_alive():  # a child of the worker can hold the pipe open
                    raise EOFError
                if time.monotonic() > deadline:
                    raise WorkerError(f"an env worker process did not reply within {timeout_seconds:g} s")
            message = self._connection.recv_bytes()
        except (EOFError, OSError):
            self._process.join(EXIT_TIMEOUT_SECONDS)
            raise WorkerError(f"an env worker process died with exit code {self._process.exitcode}") from None
        self._is_busy = False
        result, failure = pickle.loads(message)
        if failure is not None:
            raise _restore_exception(*failure)
        return result

    def call_method(self, method_name: str, /, *args: Any, **kwargs: Any) -> Any:
        """Call a method of the hosted object, and return its result."""
        self.send_request(method_name, *args, **kwargs)
        return self.receive_result()

    def close(self) -> None:
        """Close the hosted object and end the process. A worker with a pending request is killed."""
        if self._connection.closed:
            return
        try:
            if not self._is_busy and self._process.is_alive():
                self.call_method("close")
                self._process.join(EXIT_TIMEOUT_SECONDS)
        finally:
            self._process.kill()
            self._process.join()
            self._connection.close()


def _serve_requests(factory: Callable[[], Any], connection: Connection, parent_pid: int) -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, int(signal.SIGKILL))  # also ends an env that holds the GIL
    if os.getppid() != parent_pid:
        return
    # A terminal or scheduler signals every process, and the parent needs the envs until it has saved a checkpoint.
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: None)  # the env's own subprocesses would inherit SIG_IGN
    gc.freeze()  # the inherited objects are the parent's to finalize
    torch.set_num_threads(1)  # an OpenMP thread pool does not survive a fork
    hosted, method_name = None, None
    while method_name != "close":
        message = connection.recv_bytes()
        try:
            method_name, args, kwargs = pickle.loads(message)
            if hosted is None and method_name != "close":
                hosted = factory()
            result = None if hosted is None else getattr(hosted, method_name)(*args, **kwargs)
            reply = _serialize_result(method_name, result)
        except Exception as error:
            reply = pickle.dumps((None, _describe_exception(error)))
        connection.send_bytes(reply)
    del hosted
    gc.collect()  # the process exits without finalizing its objects, which may hold buffered files


def _serialize_result(method_name: str, result: Any) -> bytes:
    try:
        return pickle.dumps((result, None), pickle.HIGHEST_PROTOCOL)
    except Exception as error:
        raise WorkerError(
            f"the result of {method_name} cannot be pickled for transfer from an env worker process ({error}). "
            "Pass --vec-env dummy."
        ) from error


def _describe_exception(error: Exception) -> tuple[Exception | None, str, str, str]:
    """Return a copy of `error` if pickling preserves it, and its class name, message and traceback."""
    copied_error = None
    with suppress(Exception):
        if str(restored := pickle.loads(pickle.dumps(error))) == str(error):
            copied_error = restored
    return copied_error, type(error).__name__, str(error), traceback.format_exc()


def _restore_exception(error: Exception | None, class_name: str, message: str, formatted_traceback: str) -> Exception:
    restored = type(class_name, (WorkerError,), {})(message) if error is None else error
    restored.__cause__ = _RemoteTraceback(f"\n{formatted_traceback}")
    return restored
