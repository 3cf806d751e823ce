import contextlib
import json
import os
import random
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest

from zoo import load_agent
from zoo.storage.run_directory import RunDirectory, find_runs, read_column

pytestmark = pytest.mark.long

EXPLORE = [sys.executable, "-m", "zoo"]


def wait_until(condition, timeout_seconds=120):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.001)


def test_run_resumes_after_twenty_kills_at_random_times(workdir):
    settings = "learning_rate:lin_1e-3 exploration_fraction:1 train_freq:16 gradient_steps:1 buffer_size:50000"
    command = "train --algo dqn --env CartPole-v1 --bonus rnd --seed 0 -n 40000"
    command += f" --save-freq 200 --eval-freq 400 --hyperparams {settings}"
    run, rng = RunDirectory(Path("logs/dqn/CartPole-v1_rnd_1")), random.Random(0)
    best, interrupted_write_count = -np.inf, 0

    def find_temporary_files():
        return set(run.checkpoint_file.parent.glob(".*"))

    def get_log_mtime():
        return run.progress_file.exists() and run.progress_file.stat().st_mtime_ns

    for kill_index in range(20):
        arguments = ["train", "--resume", run.path] if kill_index else command.split()
        before = get_log_mtime()
        process = subprocess.Popen([*EXPLORE, *arguments], stderr=subprocess.DEVNULL)
        wait_until(lambda before=before, process=process: get_log_mtime() != before or process.poll() is not None)
        time.sleep(rng.uniform(0, 0.4))
        if kill_index % 2:
            wait_until(find_temporary_files)
        assert process.poll() is None
        process.kill()
        process.wait()
        interrupted_write_count += bool(find_temporary_files())
        if best > -np.inf or (run.best / "card.json").exists():
            score = load_agent(run.best).card["scores"]["validation"]["mean_return"]
            assert score >= best
            best = score

    result = json.loads(subprocess.check_output([*EXPLORE, "train", "--resume", run.path, "--json"]))
    assert interrupted_write_count >= 3 and 40_000 <= result["steps"] < 40_100 and not find_temporary_files()
    steps, epsilons = map(np.array, read_column(run.progress_file, "rollout/exploration_rate"))
    _, rates = read_column(run.progress_file, "train/learning_rate")
    assert np.diff(steps).min() > 0 and np.diff(steps).max() < 300
    np.testing.assert_allclose(rates, 1e-3 * (1 - steps / 40_000), atol=2e-6)
    np.testing.assert_allclose(epsilons, 1 + (epsilons[-1] - 1) * steps / 40_000, atol=2e-3)
    _, evaluations = read_column(run.evaluations_file, "eval/mean_reward")
    assert load_agent(run.path).card["scores"]["validation"]["mean_return"] >= max(best, *evaluations) - 1e-4


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("tool", ["compare --seeds 2", "tune --seeds 1 --trials 2"])
def test_stopped_driver_leaves_checkpoints_and_no_process(workdir, tool, number):
    command = [
        *EXPLORE,
        *f"{tool} --env CartPole-v1 --conf-file tiny.yml -n 32000 --eval-freq -1 --workers 2 --json".split(),
    ]
    driver = subprocess.Popen(command, start_new_session=True)

    def has_group():
        with contextlib.suppress(ProcessLookupError):
            os.killpg(driver.pid, 0)
            return True

    def find_started_runs():
        return [run for run in find_runs([workdir]) if read_column(run.progress_file, "time/episodes")[0]]

    wait_until(lambda: len(find_started_runs()) == 2)
    driver.send_signal(number)
    assert driver.wait(60) in (128 + number, -number)
    wait_until(lambda: not has_group(), 30)
    assert all((run.last / "card.json").exists() and run.read_result() is None for run in find_started_runs())
    logs = [run.progress_file.read_text() for run in find_started_runs()]
    subprocess.check_output(command)
    for run, log in zip(find_started_runs(), logs, strict=True):
        assert run.read_result().steps >= 32_000 and run.progress_file.read_text().startswith(log)


@pytest.fixture
def ray_cluster(monkeypatch):
    """Two nodes of one core each, on loopback, in a directory without the user's files."""
    with tempfile.TemporaryDirectory() as home:
        # Without this file, Ray asks cloud metadata servers where it is, even with usage statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        settings = {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # keeps Ray on loopback, on Linux too
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
        }
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        from ray.cluster_utils import Cluster  # Ray reads those settings at import

        cluster = Cluster()
        with socket.create_server(("127.0.0.1", 0)) as server:
            client_port = server.getsockname()[1]
        cluster.client_address = f"ray://127.0.0.1:{client_port}"
        node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 200_000_000}
        try:
            with contextlib.chdir(home):
                cluster.add_node(include_dashboard=False, ray_client_server_port=client_port, **node)
                cluster.add_node(**node)
            yield cluster
        finally:
            cluster.shutdown()


def test_ray_client_trains_and_returns_the_run_directory(workdir, ray_cluster):
    command = f"compare --seeds 1 --env mine:Corridor-v0 --conf-file tiny.yml --json --ray {ray_cluster.client_address}"
    (run,) = json.loads(subprocess.check_output([*EXPLORE, *command.split()], timeout=300))["runs"]
    assert RunDirectory(Path(run["run"])).read_result().steps == 128


def test_ray_results_match_the_local_executor(workdir, ray_cluster):
    address = ray_cluster.address
    user_code_flags = "--env mine:Corridor-v0 --conf-file tiny.yml --json"

    def run_command(command):
        return json.loads(subprocess.check_output([*EXPLORE, *command.split()]))

    Path("triton.py").write_text(f"open({str(workdir / 'imported')!r}, 'w')\nraise ImportError")
    grid = f"compare --bonus none mine:PositionBonus --seeds 2 {user_code_flags}"
    remote, local = run_command(f"{grid} -f remote --ray {address}"), run_command(f"{grid} -f local")
    assert remote["results"] == local["results"] and not Path("imported").exists()
    for remote_run, local_run in zip(remote["runs"], local["runs"], strict=True):
        weights = [next(Path(entry["run"]).glob("last/w*")).read_bytes() for entry in (remote_run, local_run)]
        assert weights[0] == weights[1]
    assert run_command(f"tune --trials 2 --seeds 1 --ray {address} {user_code_flags}")["trials"] == 2


def test_ray_resumes_a_run_after_node_loss(workdir, ray_cluster):
    command = "compare --env mine:Corridor-v0 --conf-file tiny.yml --json --seeds 2 -n 8000 --save-freq 1000"
    command += f" --eval-freq -1 -f lost --ray {ray_cluster.address}"
    driver = subprocess.Popen([*EXPLORE, *command.split()], stdout=subprocess.PIPE)
    wait_until(
        lambda: sum(bool(read_column(log, "time/episodes")[0]) for log in Path().glob("lost/*/*/progress.csv")) == 2
    )
    ray_cluster.remove_node(*ray_cluster.worker_nodes, allow_graceful=False)
    assert json.loads(driver.communicate(timeout=300)[0])["results"][0]["seeds"] == 2
    for run in find_runs([Path("lost")]):
        assert (np.diff(read_column(run.progress_file, "time/episodes")[0]) > 0).all()
