"""Times the toolkit against its peers, and writes docs/performance.md. About an hour on an idle machine.

    pip install mabwiser tqdm && pip install --no-deps obp rllte-core termcolor nvidia-ml-py
    python benchmarks/performance.py --jax-python /path/to/a/venv/bin/python

That interpreter needs sbx-rl, rl-zoo3, bsuite, dm-haiku and rlax. Without it, their columns say "not run".
The `cuda` part runs only if it is named.
"""

import common  # isort: split

import argparse
import re
from importlib import import_module

from speed.measure import run_isolated

PAGE = common.RESULTS_DIRECTORY.parents[1] / "docs" / "performance.md"
PARTS = {  # a module of speed/, and its heading
    "training": "`explore train` beside rl-baselines3-zoo and SBX",
    "agents": "Every agent",
    "value_agents": "The value agents beside sb3-contrib and bsuite",
    "adapters": "Every bonus through every adapter",
    "rlexplore": "Bonuses beside RLeXplore",
    "vec_envs": "Envs in worker processes",
    "tensor_envs": "Vector envs of tensors",
    "cuda": "Atari on a GPU",
    "commands": "Start-up and `compare`",
    "storage": "Checkpoints and loading",
    "bandits": "Bandits beside MABWiser",
}
PACKAGES = ("torch", "numpy", "stable-baselines3", "sb3-contrib", "rl-zoo3", "rllte-core", "mabwiser", "obp", "envpool")


def measure_part(part, jax_python):
    common.JAX_PYTHON = jax_python
    return "\n\n".join(import_module(f"speed.{part}").make_sections())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"Time only these, and keep the rest of the page: {', '.join(PARTS)}.")
    parser.add_argument("--jax-python")
    arguments = parser.parse_args()
    previous_page = PAGE.read_text(encoding="utf-8") if PAGE.exists() else ""
    sections = dict(re.findall(r"^## ([^\n]*)\n\n(.*?)\n*(?=^## |\Z)", previous_page, re.DOTALL | re.MULTILINE))
    for part in arguments.parts or [name for name in PARTS if name != "cuda"]:
        sections[PARTS[part]] = text = run_isolated(measure_part, part, arguments.jax_python)[0]
        print(text, flush=True)
        page = [
            "# Performance",
            f"Written by `python benchmarks/performance.py` on {common.describe_machine(*PACKAGES)} That script's "
            "docstring says how to install the peers. Everything runs on one thread of an idle CPU unless it says "
            "otherwise. Memory is the peak that a case adds to a process that has already imported torch. "
            "Overhead is the fraction of our time outside the simulator and torch's matrix multiplications and "
            "convolutions; those are timed by profiling the same work in eager mode, so a compiled row's overhead "
            "is an underestimate, and can read 0%.",
            *(f"## {heading}\n\n{sections[heading]}" for heading in PARTS.values() if heading in sections),
        ]
        PAGE.write_text("\n\n".join(page) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
