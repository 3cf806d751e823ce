"""Builds a graph with AOTInductor in a subprocess, into a cache that all processes share."""

import logging
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch
import xxhash
from filelock import FileLock
from torch import Tensor

from explore_wrappers.nn.compilation.graph import Graph, Runner
from explore_wrappers.nn.devices import describe_processor
from explore_wrappers.utils.serialization import atomic_write

INDUCTOR_OPTIONS = {
    "cpp.vec_isa_ok": True,  # do not compile a test program for each instruction set
    "cpp.threads": 1,  # one build serves any thread count; matrix multiplications still use all threads
    "aot_inductor.precompile_headers": False,
    "aot_inductor.enable_line_tables": False,
    "aot_inductor.compile_wrapper_opt_level": "O0",
    "size_asserts": False,
    "pattern_matcher": False,  # it would copy each bias into the product, where the activation can add it
    "compile_threads": 1,
}
_logger = logging.getLogger(__name__)


def get_cache_directory() -> Path:
    """Return the directory of the builds, which is in `$TORCH_HOME`."""
    return Path(torch.hub.get_dir()).with_name("explore_wrappers")


def has_compiler() -> bool:
    """Return whether the C++ compiler that Inductor uses is installed."""
    default = {"linux": "g++", "darwin": "clang++"}.get(sys.platform)
    return default is not None and shutil.which(os.environ.get("CXX", default)) is not None


class CpuBuild:
    """Starts to build `graph`, unless the cache has it."""

    def __init__(self, graph: Graph) -> None:
        key = repr((graph, INDUCTOR_OPTIONS, torch.__version__, describe_processor()))
        self._library = get_cache_directory() / f"{xxhash.xxh3_128_hexdigest(key.encode())}.so"
        self._process: subprocess.Popen[bytes] | None = None
        if self._library.exists():
            return
        self._library.parent.mkdir(parents=True, exist_ok=True)
        self._log = tempfile.TemporaryFile()  # noqa: SIM115  (`wait` closes it)
        with tempfile.TemporaryFile() as request:
            pickle.dump((graph, self._library), request)
            request.seek(0)
            command = [sys.executable, "-P", "-m", __name__]  # -P: a user's files must not shadow modules
            environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[3]), *sys.path[1:]])}
            self._process = subprocess.Popen(  # in its own session, so that Ctrl-C reaches only the trainer
                command, stdin=request, stdout=self._log, stderr=self._log, env=environment, start_new_session=True
            )
        weakref.finalize(self, self._process.terminate)

    def wait(self) -> Runner:
        """Wait for the build, and load it.

        Raises:
            RuntimeError: If the build failed.
        """
        if self._process is not None:
            if self._process.poll() is None:
                _logger.warning("Compiling, which takes about 25 s for each new network. compile=False skips it.")
            with self._log:
                if self._process.wait():
                    self._log.seek(0)
                    raise RuntimeError(self._log.read().decode(errors="replace")[-2000:])
        try:
            # `aoti_load_package` would import Inductor, and parse the argument structure at every call.
            runner = torch._C._aoti.AOTIModelContainerRunnerCpu(str(self._library), 1)
        except RuntimeError:
            self._library.unlink(missing_ok=True)  # the next run rebuilds a damaged file
            raise
        return partial(_run_without_denormals, runner.run)


def _run_without_denormals(run: Runner, inputs: list[Tensor]) -> Sequence[Tensor]:
    """The moments of a dead unit decay to denormal numbers, which slow an update by a fifth or more."""
    was_flushing = sys.float_info.min / 2 == 0
    torch.set_flush_denormal(True)
    try:
        return run(inputs)
    finally:
        torch.set_flush_denormal(was_flushing)


def build_library(graph: Graph, library: Path) -> None:
    """Compile `graph` to the shared library `library`, unless another process has done so."""
    # Inductor does not quote paths, so it builds outside the cache, whose path may have spaces.
    with FileLock(library.with_suffix(".lock")), tempfile.TemporaryDirectory() as directory:
        if library.exists():
            return
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = directory
        from torch._inductor import aot_compile, config
        from torch.fx.experimental.proxy_tensor import make_fx

        if any(node.operator.startswith("mkldnn.") for node in graph.nodes):
            _register_onednn_lowering()
        inputs = tuple(
            torch.empty_strided(shape, strides, dtype=dtype) for shape, strides, dtype in graph.inputs.values()
        )
        module = make_fx(lambda *tensors: graph.run(*tensors), tracing_mode="fake")(*inputs)
        supported = config.get_config_copy()
        options = {name: value for name, value in INDUCTOR_OPTIONS.items() if name in supported}
        output = Path(str(aot_compile(module, inputs, options=options)))
        # The JSON file describes any operators that have no C interface. The library marks a complete build.
        for source in filter(Path.exists, (output.with_suffix(".json"), output)):
            with atomic_write(library.with_suffix(source.suffix)) as temporary_path:
                shutil.copyfile(source, temporary_path)


def _register_onednn_lowering() -> None:
    """Call oneDNN's linear operator directly. Inductor's own lowering requires constant weights."""
    from torch._inductor import ir, lowering, mkldnn_ir

    lowering.register_lowering(torch.ops.mkldnn._linear_pointwise.default)(
        lambda *args: ir.TensorBox.create(mkldnn_ir.LinearUnary.create(*args))
    )


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # removes the temporary directory
    build_library(*pickle.load(sys.stdin.buffer))
