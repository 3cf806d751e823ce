"""Measurement of CPU time, memory and matrix multiplication time."""

import multiprocessing
import os
import resource
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import psutil
import torch
import torch._dynamo  # every optimiser imports it, so keep it out of the measurements

MATMUL_OPERATORS = (
    "mm",
    "mv",
    "linear_pointwise",
    "convolution",
    "convolution_backward",
    "rnn_layer",
    "rnn_layer_backward",
)


def measure_cpu_seconds(job):
    start = time.process_time()
    job()
    return time.process_time() - start


def time_interleaved(*jobs, repeats=3):
    """Return each job's median CPU seconds, after one warm-up round. Interleaving cancels load drift."""
    _, *rounds = ([measure_cpu_seconds(job) for job in jobs] for _ in range(1 + repeats))
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def measure_matmul_seconds(job):
    """Return the time that `job` spends in torch's matrix multiplications and convolutions."""
    with torch.profiler.profile() as profile:
        job()
    return (
        sum(event.self_cpu_time_total for event in profile.key_averages() if event.key.endswith(MATMUL_OPERATORS)) / 1e6
    )


def format_overhead(seconds, matmul_seconds, simulator_seconds=0.0):
    """Format the fraction of `seconds` outside matrix multiplications and the simulator."""
    return f"{max(1 - (matmul_seconds + simulator_seconds) / seconds, 0):.0%}"


def run_isolated(function, *arguments):
    """Call `function` in a forked process. Return its result and the peak megabytes that it added."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(_call_and_measure_memory, function, arguments).result()


def _call_and_measure_memory(function, arguments):
    before = psutil.Process().memory_info().rss
    return function(*arguments), (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - before) / 1e6


def run_command(command, arguments, directory=None, **variables):
    """Return a command's wall seconds and output. It runs in a temporary directory, with no thread limit."""
    env = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"} | variables
    with tempfile.TemporaryDirectory() as temporary_directory:
        start = time.perf_counter()
        process = subprocess.run(
            [*command, *arguments.split()],
            cwd=directory or temporary_directory,
            env=env,
            capture_output=True,
            check=True,
        )
        return time.perf_counter() - start, process.stdout.decode()
