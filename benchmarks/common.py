"""Shared by the benchmarks: the thread limit, and result pages that name the machine."""

import os
import platform
import re
import sys
from importlib import metadata
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"  # before NumPy or torch loads

RESULTS_DIRECTORY = Path(__file__).parent / "results"
JAX_PYTHON = None  # an interpreter that has the peers which need JAX


def describe_machine(*packages):
    info = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", info.read_text()) if info.exists() else []
    versions = ", ".join(f"{package} {metadata.version(package)}" for package in packages)
    processor = names[0] if names else platform.machine()
    return f"{processor}, {os.cpu_count()} cores; Python {platform.python_version()}, {versions}."


def write_page(name, title, packages, *sections):
    command = (
        f"python benchmarks/{Path(sys.argv[0]).resolve().relative_to(RESULTS_DIRECTORY.parent.resolve()).as_posix()}"
    )
    text = "\n\n".join([f"# {title}", f"Written by `{command}` on {describe_machine(*packages)}", *sections]) + "\n"
    (RESULTS_DIRECTORY / f"{name}.md").write_text(text, encoding="utf-8")
    print(text)
