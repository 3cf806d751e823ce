"""Real builds: the cache, concurrent workers, failures, and the zoo's runs."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load
from torch import nn

from explore_wrappers.nn.compilation import cpu_build, rewrites
from explore_wrappers.nn.compilation.method import Compilable, compilable
from explore_wrappers.nn.optimization import apply_gradient_step

TRAIN_COMMAND = [
    *(sys.executable, "-m", "zoo", "train", "--algo", "ppo", "--env", "CartPole-v1", "--seed", "0", "--json"),
    *("-n", "512", "--eval-freq", "-1", "--eval-episodes", "1"),
    *("--hyperparams", "n_envs:2", "n_steps:32", "batch_size:32", "n_epochs:2", "test_episodes:1"),
]


class Learner(Compilable):
    def __init__(self, compile, width=2):
        torch.manual_seed(0)
        self.compile, self.network = compile, nn.Sequential(nn.Linear(width, width), nn.Linear(width, width))
        self.optimizer = torch.optim.Adam(self.network.parameters(), eps=1e-3, fused=True)
        for inputs in torch.randn(6, width, width):
            self.update(inputs)

    @compilable(1)
    def update(self, inputs):
        apply_gradient_step(self.optimizer, self.network(inputs).square().mean())


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch home"))
    return cpu_build.get_cache_directory()


def train_concurrently(tmp_path, *flags):
    """Return the config.json and the weights file's content of one run for each of `flags`."""
    commands = [[*TRAIN_COMMAND, flag, "-f", str(tmp_path / "logs")] for flag in flags]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for command in commands]
    runs = [Path(json.loads(process.communicate()[0])["run"]) for process in processes]
    return [
        (json.loads((run / "config.json").read_text()), next(run.glob("last/weights*")).read_bytes()) for run in runs
    ]


@pytest.mark.long
def test_seed_repeats_with_a_cold_a_shared_and_a_warm_cache(tmp_path, cache_directory):
    (record, weights), (_, concurrent_weights) = train_concurrently(tmp_path, "--compile", "--compile")
    assert record["config"]["compile"] is True
    assert record["execution"] == {"PPO.act": "compiled", "PPO.update": "compiled"}
    builds = {path: path.stat().st_mtime_ns for path in cache_directory.iterdir()}
    assert sorted(path.suffix for path in builds if path.suffix != ".lock") == [".so", ".so"]

    (_, warm_weights), (eager_record, eager_weights) = train_concurrently(tmp_path, "--compile", "--no-compile")
    assert {path: path.stat().st_mtime_ns for path in cache_directory.iterdir()} == builds
    assert weights == concurrent_weights == warm_weights
    assert set(eager_record["execution"].values()) == {"eager: compile=False"}
    torch.testing.assert_close(load(weights), load(eager_weights), rtol=0, atol=1e-5)


@pytest.mark.parametrize("fault", ["cache", pytest.param("compiler", marks=pytest.mark.long)])
def test_failed_build_warns_and_trains_eagerly(fault, cache_directory, monkeypatch):
    if fault == "cache":
        cache_directory.parent.write_text("not a directory")
    else:
        monkeypatch.setenv("CXX", "false")
    with pytest.warns(UserWarning, match="the build failed"):
        learner = Learner(True)
    assert learner.get_execution_paths() == {"update": "eager: the build failed"}
    torch.testing.assert_close(learner.network.state_dict(), Learner(False).network.state_dict())


@pytest.mark.parametrize("uses_onednn", [False, pytest.param(True, marks=pytest.mark.long)])
def test_build_matches_eager(uses_onednn, cache_directory, monkeypatch):
    monkeypatch.setattr(rewrites, "prefers_onednn", lambda: uses_onednn)
    learner = Learner(True, width=128)
    assert sys.float_info.min / 2 > 0, "the caller's denormal numbers are restored"
    assert learner.get_execution_paths() == {"update": "compiled"}
    torch.testing.assert_close(learner.network.state_dict(), Learner(False, width=128).network.state_dict())
