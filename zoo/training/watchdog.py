"""Enforces a stop signal while the main thread is blocked in an env, where it cannot reach a checkpoint."""

import math
import os
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NoReturn

from zoo.utils.interrupts import STOP_SIGNALS

ENV_TIMEOUT_SECONDS = 5  # of one env call, counted from the stop signal at the earliest
HEARTBEAT_TIMEOUT_SECONDS = 10
POLL_SECONDS = 0.2
MONITOR_SCRIPT = Path(__file__).with_name("heartbeat_monitor.py")


class Watchdog:
    """`with watchdog:` marks an env call, during which the learner's state is consistent.

    If one times out after a stop signal, a thread calls `on_timeout`, prints the message that it
    returns, and exits the process. An env that holds the GIL blocks that thread too, so a second process kills this
    one when the thread's heartbeats stop.
    """

    def __init__(self) -> None:
        self.on_timeout: Callable[[], str] | None = None
        self._call_start = math.inf
        self._lock = threading.Lock()
        self._monitor: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> None:
        self._call_start = time.monotonic()

    def __exit__(self, *exception: object) -> None:
        with self._lock:  # an env that returns late must not change the state that is being saved
            self._call_start = math.inf

    @contextmanager
    def watch_signals(self) -> Iterator[None]:
        """Monitor stop signals through the wakeup fd, which the C handler writes even if the main thread is blocked."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        with ExitStack() as stack:
            sender, receiver = map(stack.enter_context, socket.socketpair())
            sender.setblocking(False)
            if sys.platform != "win32":  # where a socket cannot be a standard stream
                arguments = [os.getpid(), HEARTBEAT_TIMEOUT_SECONDS, *map(int, STOP_SIGNALS)]
                command = [sys.executable, "-I", "-S", str(MONITOR_SCRIPT), *map(str, arguments)]
                stream = receiver.fileno()
                self._monitor = subprocess.Popen(command, stdin=stream, stdout=stream, start_new_session=True)
                stack.callback(self._stop_monitor)
                receiver = sender  # the monitor echoes each stop signal
            stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(sender.fileno()))
            finished = threading.Event()
            thread = threading.Thread(target=self._poll_for_timeout, args=(sender, receiver, finished), daemon=True)
            thread.start()
            stack.callback(thread.join)
            stack.callback(finished.set)
            yield

    def _poll_for_timeout(self, sender: socket.socket, receiver: socket.socket, finished: threading.Event) -> None:
        signal_number, signal_time = 0, math.inf
        while not finished.wait(POLL_SECONDS):
            if signal_number:
                sender.send(b"\0")
                with self._lock:
                    if time.monotonic() - max(signal_time, self._call_start) > ENV_TIMEOUT_SECONDS:
                        self._exit_process(signal_number)
            elif select.select([receiver], [], [], 0)[0]:
                signal_number = next((number for number in receiver.recv(4096) if number in STOP_SIGNALS), 0)
                signal_time = time.monotonic()

    def _exit_process(self, signal_number: int) -> NoReturn:
        try:
            self._stop_monitor()  # no heartbeat is sent while the checkpoint is written
            print(f"The env did not return within {ENV_TIMEOUT_SECONDS} s of the stop signal.", file=sys.stderr)
            if self.on_timeout is not None:
                print(self.on_timeout(), file=sys.stderr)
        except Exception as error:
            print(f"Error: {error}", file=sys.stderr)
        finally:
            os._exit(128 + signal_number)

    def _stop_monitor(self) -> None:
        if self._monitor is not None:
            self._monitor.kill()
            self._monitor.wait()
