"""Exercises every direct dependency of an installed wheel. .ci/install-check runs it in a temporary directory.

Usage: check_install.py core SOURCE_DIRECTORY, or check_install.py extras.
"""

import json
import re
import runpy
import shlex
import signal
import subprocess
import sys
import time
from importlib.metadata import distribution
from pathlib import Path

import gymnasium as gym
import numpy as np
from sb3_contrib import RecurrentPPO
from typer.testing import CliRunner

from explore_wrappers import add_bonus
from explore_wrappers.bonuses import BONUSES
from explore_wrappers.sb3 import DLTV, BonusReplayBuffer
from zoo.cli import app

DEEP_SEA = "--env explore/DeepSea-v0"
FEW_EPISODES = "--eval-freq -1 --eval-episodes 1 --hyperparams test_episodes:2"
SHORT_PPO = f"-n 64 {FEW_EPISODES} n_envs:2 n_steps:16 batch_size:16 n_epochs:1"
TIMEOUT_SECONDS = 300


def run_command(command):
    result = CliRunner().invoke(app, ["--traceback", *shlex.split(command), "--json"], catch_exceptions=False)
    assert result.exit_code == 0, f"explore {command}\n{result.output}"
    return json.loads(result.stdout)


def check_files(source_directory):
    """Each file in a package directory, code or data, is installed, and the packages are imported from there."""
    installed = {file.as_posix() for file in distribution("explore-wrappers").files}
    for package in (file.parent for file in source_directory.glob("*/__init__.py") if file.parent.name != "tests"):
        expected = {file.relative_to(source_directory).as_posix() for file in package.rglob("*") if file.is_file()}
        assert expected <= installed, f"The wheel lacks {sorted(expected - installed)}."
        assert Path(__import__(package.name).__file__).is_relative_to(sys.prefix)


def check_readme_example(source_directory):
    """Shortened, since tests/test_docs.py checks that it learns."""
    readme = (source_directory / "README.md").read_text(encoding="utf-8")
    example = re.search(r"^```python\n(.*?)^```", readme, re.DOTALL | re.MULTILINE)[1]
    Path("example.py").write_text(example.replace("60_000", "2048"), encoding="utf-8")
    model = runpy.run_path("example.py")["model"]
    assert model.num_timesteps == 2048 and model.ep_info_buffer


def check_bonuses():
    """Each bonus scores and round-trips through a file; between them they use torch, numba, scipy and xxhash."""
    for name in BONUSES.keys() - {"sum", "product"}:
        env, restored = (add_bonus(gym.make("explore/DeepSea-v0"), name, seed=seed) for seed in range(2))
        env.reset(seed=0)
        for step in range(4):
            env.step(step % 2)
        env.bonus.save(name)
        restored.bonus.load(name)
        for copy in (env, restored):
            copy.reset(seed=0)
        expected, actual = (copy.step(1)[-1]["intrinsic_reward"] for copy in (env, restored))
        assert np.isfinite(expected) and actual == expected, f"{name} returned {actual}; expected {expected}."


def check_agents():
    replay = {"replay_buffer_class": BonusReplayBuffer, "replay_buffer_kwargs": {"bonus": "icm"}}
    off_policy = DLTV("MlpPolicy", "CartPole-v1", buffer_size=500, learning_starts=32, **replay)
    recurrent = RecurrentPPO("MlpLstmPolicy", add_bonus(gym.make("CartPole-v1"), "rnd"), n_steps=128, n_epochs=1)
    for model in (off_policy, recurrent):
        initial = model.policy.parameters_to_vector()
        model.learn(256).save("model.zip")
        loaded = type(model).load("model.zip").policy.parameters_to_vector()
        assert (loaded == model.policy.parameters_to_vector()).all() and (loaded != initial).any()


def check_interrupted_run():
    """Interrupts the console script after its first checkpoint, then resumes and evaluates the run."""
    flags = f"train --algo dqn --bonus rnd {DEEP_SEA} --seed 0 -n 4000 --save-freq 400 -f interrupted {FEW_EPISODES}"
    with subprocess.Popen([Path(sys.executable).with_name("explore"), *flags.split()]) as process:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while process.poll() is None and time.monotonic() < deadline:
            if any(Path("interrupted").glob("*/*/checkpoint/*.safetensors")):
                break
            time.sleep(0.01)
        process.terminate()
    assert process.returncode == 128 + signal.SIGTERM, f"explore {flags} exited with {process.returncode}."
    (run_directory,) = Path("interrupted").glob("*/*")
    result = run_command(f"train --resume {run_directory}")
    assert result["steps"] == 4000 and any(run_directory.glob("tensorboard/*"))
    assert run_command(f"eval {run_directory}/last --episodes 2")["mean_return"] == result["test"]["mean_return"]


def check_studies():
    run_command(f"compare {DEEP_SEA} --bonus none counts --seeds 2 --workers 1 -f comparison {SHORT_PPO}")
    assert any("counts" in file.read_text(encoding="utf-8") for file in Path("comparison").rglob("*.html"))
    run_command(f"tune {DEEP_SEA} --trials 2 --seeds 1 --workers 1 --search gamma:0.9..0.99 -f tuning {SHORT_PPO}")
    assert any(Path("tuning").rglob("result.json"))
    assert run_command("bandit --horizon 20 --runs 2 --plot regret.png") and Path("regret.png").stat().st_size
    assert run_command("watch --env explore/MazeB-v0 -o maze.gif") and Path("maze.gif").stat().st_size
    for arguments, expected in (("list", "counts"), ("train --help", "--resume")):  # rendered by rich and typer
        assert expected in CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def check_extras():
    """The dependencies that check_cards.py does not use: EnvPool, OpenCV and FFmpeg."""
    assert run_command(f"train --env MiniGrid-KeyCorridorS3R3-v0 --fast {SHORT_PPO}")["simulator"] == "envpool"
    run_command(f"train --env ALE/Pong-v5 {SHORT_PPO} eval_max_steps:4")
    assert run_command("watch --env CartPole-v1 --max-steps 4 -o cart.mp4") and Path("cart.mp4").stat().st_size


if __name__ == "__main__":
    if sys.argv[1] == "core":
        check_files(Path(sys.argv[2]))
        check_readme_example(Path(sys.argv[2]))
        check_bonuses()
        check_agents()
        check_interrupted_run()
        check_studies()
    else:
        check_extras()
