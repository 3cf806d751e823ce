"""Every algorithm and every bonus through the zoo on a GPU."""

from pathlib import Path

import numpy as np
import pytest

from tests.helpers import BONUS_NAMES, COMBINATIONS, needs_gpu
from zoo import load_agent
from zoo.config.algorithms import ALGOS
from zoo.storage.run_directory import RunDirectory, read_column

pytestmark = needs_gpu
ON_POLICY = "n_steps:8 batch_size:8"
OFF_POLICY = "buffer_size:200 learning_starts:16 batch_size:8 train_freq:4 gradient_steps:1"
SETTINGS = dict.fromkeys(("ppo", "ppo_lstm", "intrinsic_ppo", "vpc"), ON_POLICY) | {"a2c": "n_steps:8"}
SHORT = "-n 96 --eval-episodes 1 --eval-freq -1 --hyperparams n_envs:2 test_episodes:1 eval_max_steps:5"
STOP_CALLBACK = "\"callback:{'mine.Signal':{'step':48,'number':15}}\""
CONTINUOUS_ALGOS = ("sac", "td3", "tqc")
DISCRETE_ALGOS = [algo for algo in ALGOS if algo not in (*CONTINUOUS_ALGOS, "maskable_ppo")]  # which needs masks
CASES = [(algo, "Pendulum-v1") for algo in CONTINUOUS_ALGOS]
CASES += [(algo, env) for env in ("CartPole-v1", "explore/MazeA-v0") for algo in DISCRETE_ALGOS]


def make_train_command(algo, env, bonus, device):
    Path("empty.yml").write_text("default: {}")
    flags = f"--algo {algo} --env {env} --bonus {bonus} --device {device} --conf-file empty.yml"
    return f"train {flags} {SHORT} {SETTINGS.get(algo, OFF_POLICY)}"


@pytest.mark.parametrize(("algo", "env"), CASES)
@pytest.mark.parametrize(("initial_device", "resume_device"), [("cuda", "cuda"), ("cuda", "cpu"), ("cpu", "cuda")])
def test_run_resumes_and_loads_on_either_device(explore, algo, env, initial_device, resume_device):
    explore(f"{make_train_command(algo, env, 'icm', initial_device)} {STOP_CALLBACK}", status=143)
    (run,) = Path("logs").glob("*/*")
    assert explore(f"train --resume {run} --device {resume_device} --trust-code")["steps"] == 96
    on_cpu, on_gpu = (load_agent(run / "last", device=device).model for device in ("cpu", "cuda"))
    assert on_gpu.policy.device.type == "cuda"
    np.testing.assert_array_equal(on_cpu.policy.parameters_to_vector(), on_gpu.policy.parameters_to_vector())


@pytest.mark.parametrize("bonus", [name for name in BONUS_NAMES if name not in COMBINATIONS])
@pytest.mark.parametrize("algo", ["intrinsic_ppo", "dltv"])
def test_each_bonus_is_finite_on_images(explore, workdir, algo, bonus):
    run = RunDirectory(workdir / explore(make_train_command(algo, "explore/MazeA-v0", bonus, "cuda"))["run"])
    bonus_means = read_column(run.progress_file, "explore/bonus_mean")[1]
    assert len(bonus_means) and np.isfinite(bonus_means).all()
