"""The entry point of the `explore` command."""

import gc
import os
import signal
import sys
from typing import Any

from zoo.utils.interrupts import INTERRUPTED_EXIT_CODE, handle_ctrl_c


def main() -> None:
    signal.signal(signal.SIGINT, handle_ctrl_c)
    gc.disable()  # until `finish_startup`
    # Native code and child processes write to file descriptor 1. Redirect it, so that stdout has only the result.
    sys.stdout = os.fdopen(os.dup(1), "w", buffering=1, encoding=sys.stdout.encoding)
    os.dup2(2, 1)
    try:
        from zoo.cli.application import app

        app(prog_name="explore")
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED_EXIT_CODE)


def __getattr__(name: str) -> Any:
    if name not in ("app", "COMMANDS"):
        raise AttributeError(f"module 'zoo.cli' has no attribute {name!r}")
    from zoo.cli import application  # lazily, so that `main` handles Ctrl-C during this import

    return getattr(application, name)
