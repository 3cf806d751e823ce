"""The CPU cores available to this process."""

import os
import time
from pathlib import Path
from typing import Literal

VecEnvMode = Literal["auto", "dummy", "subproc"]  # whether envs step in worker processes on other cores
CPU_TIMES_FILE = Path("/proc/stat")
IDLE_SAMPLE_SECONDS = 0.1


def count_available_cores() -> int:
    """Return the size of the CPU affinity mask, which Slurm or taskset can restrict."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def count_idle_cores() -> int:
    """Sleep for `IDLE_SAMPLE_SECONDS`, and return how many of the available cores were idle meanwhile. Linux only."""
    idle_before, total_before = _read_cpu_ticks()
    time.sleep(IDLE_SAMPLE_SECONDS)
    idle_after, total_after = _read_cpu_ticks()
    if total_after == total_before:  # some sandboxes report no CPU times
        return count_available_cores()
    return round(count_available_cores() * (idle_after - idle_before) / (total_after - total_before))


def _read_cpu_ticks() -> tuple[int, int]:
    """Return the idle and total clock ticks of the available cores."""
    names = {f"cpu{core}" for core in os.sched_getaffinity(0)}
    rows = [line.split() for line in CPU_TIMES_FILE.read_text(encoding="ascii").splitlines()]
    # The columns are user, nice, system, idle, iowait, irq, softirq and steal.
    ticks = [list(map(int, row[1:9])) for row in rows if row and row[0] in names]
    return sum(row[3] + row[4] for row in ticks), sum(map(sum, ticks))
