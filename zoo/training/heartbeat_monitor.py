"""A script for `zoo.training.watchdog`: `heartbeat_monitor.py PARENT_PID TIMEOUT_SECONDS STOP_SIGNAL...`.

Standard input carries one byte per signal that the parent receives. The first stop signal is echoed to standard output.
After it, the parent is killed unless it sends a byte every `TIMEOUT_SECONDS`.
"""

import os
import select
import signal
import sys
from contextlib import suppress


def monitor_parent(parent_pid: int, timeout_seconds: int, *stop_signals: int) -> None:
    """Wait for one of `stop_signals`, then kill `parent_pid` if no heartbeat arrives for `timeout_seconds`."""
    for signal_number in stop_signals:  # a scheduler signals every process of a job
        signal.signal(signal_number, signal.SIG_IGN)
    while (received := os.read(0, 1)) and received[0] not in stop_signals:
        pass
    os.write(1, received)
    while select.select([0], [], [], timeout_seconds)[0]:
        if not os.read(0, 4096):
            return
    if os.getppid() == parent_pid:
        os.kill(parent_pid, signal.SIGKILL)
        print(
            f"Killed process {parent_pid}: native code held the GIL for {timeout_seconds} s after the stop signal. "
            "The run resumes from its last checkpoint.",
            file=sys.stderr,
        )


if __name__ == "__main__":
    with suppress(ConnectionError):  # the parent has exited
        monitor_parent(*map(int, sys.argv[1:]))
