"""Shortens the start-up and exit of a process that trains.

The imports create half a million objects that live until exit. Without `gc.freeze`, the garbage collector scans them
repeatedly: during the imports, and again in interpreter shutdown.
"""

import gc
import importlib
from collections.abc import Iterable

# torch imports its compiler when the first optimizer is created.
TRAINING_MODULES = ["zoo.training.train", "torch._dynamo"]


def finish_startup(modules: Iterable[str] = ()) -> None:
    """Import `modules`, freeze all objects, and enable the collector that `zoo.cli.main` disabled.

    It does nothing if the collector is enabled, as in a caller's own process. Call it before user code runs: a frozen
    reference cycle is never finalized, so a file that it holds would not be flushed at exit.
    """
    if not gc.isenabled():
        for module in modules:
            importlib.import_module(module)
        gc.freeze()
        gc.enable()
