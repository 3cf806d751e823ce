"""`explore train --vec-env`: equal results, errors, signals and the lifetime of workers."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from explore_wrappers.utils.serialization import load_state
from zoo.storage.run_directory import find_runs

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="env workers need Linux")

USER_CODE = '''
import ctypes, os
import gymnasium as gym
from stable_baselines3.common.callbacks import BaseCallback


class Scaled(gym.RewardWrapper):
    scale = 1

    def reward(self, reward):
        return self.scale * reward

    def set_scale(self, scale):
        self.scale = scale


class Curriculum(BaseCallback):
    def _on_step(self):
        self.training_env.env_method("set_scale", self.training_env.get_attr("scale", 2)[0] + 0.01)
        return True


class Blocking(gym.Wrapper):
    """At step 21, creates the file "reached", and if `should_block` deadlocks with the GIL held."""

    def __init__(self, env, should_block):
        super().__init__(env)
        self.should_block, self.step_count = should_block, 0

    def step(self, action):
        self.step_count += 1
        if self.step_count == 21:
            open("reached", "w").close()
            libc, mutex = ctypes.PyDLL(None), ctypes.create_string_buffer(64)
            while self.should_block:
                libc.pthread_mutex_lock(mutex)
        return super().step(action)
'''
WRAPPER_AND_CALLBACK = "n_envs:3 batch_size:48 env_wrapper:user_code.Scaled callback:user_code.Curriculum"


@pytest.fixture(autouse=True)
def user_code(workdir):
    Path("user_code.py").write_text(USER_CODE)
    yield
    sys.modules.pop("user_code", None)


def get_outcome(result):
    (weights,) = Path(result["run"], "last").glob("*.safetensors")
    timings = {"run": None, "seconds": None, "steps_per_second": None}
    return result | timings, weights.read_bytes()


@pytest.mark.parametrize(
    "flags",
    [
        f"--env mine:Corridor-v0 --bonus counts -c tiny.yml --hyperparams {WRAPPER_AND_CALLBACK}",
        "--algo dqn --env CartPole-v1 -n 300 --eval-freq -1 --hyperparams n_envs:3 learning_starts:30 "
        "train_freq:10 gradient_steps:1 test_episodes:2 normalize:true frame_stack:2",
    ],
    ids=["ppo", "dqn"],
)
def test_result_is_the_same_in_workers(explore, flags):
    local, remote = (explore(f"train {flags} --vec-env {mode}") for mode in ("dummy", "subproc"))
    assert get_outcome(remote) == get_outcome(local)
    assert len({run.read_config().compute_digest() for run in find_runs([Path("logs")])}) == 1


def test_stopped_run_resumes_with_the_same_result_in_either_mode(explore):
    callback = "\"callback:{'mine.Signal':{'step':64,'number':15}}\""
    outcomes = []
    for first_mode, second_mode in [("dummy", "subproc"), ("subproc", "dummy")]:
        Path("signalled").unlink(missing_ok=True)
        error = explore(f"train --env CartPole-v1 -c tiny.yml --vec-env {first_mode} --hyperparams {callback}", 143)
        resume_command = error.partition("To resume: explore ")[2]
        outcomes.append(get_outcome(explore(f"{resume_command} --trust-code --vec-env {second_mode}")))
    assert outcomes[0] == outcomes[1]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--env mine:Raises-v0", "raised RuntimeError: <b>simulator error</b>"),
        ("--env mine:Dies-v0", "died with exit code 7"),
        ("--env mine:Corridor-v0 --hyperparams env_wrapper:explore_wrappers.CountBonus", "cannot checkpoint a bonus"),
    ],
)
def test_worker_error_is_reported(explore, flags, message):
    assert message in explore(f"train -c tiny.yml --vec-env subproc {flags}", status=1)


@pytest.mark.long
@pytest.mark.parametrize(
    ("number", "should_block"),
    [(signal.SIGKILL, True), (signal.SIGTERM, True), (signal.SIGTERM, False), (signal.SIGINT, False)],
)
def test_no_worker_outlives_a_signalled_run(number, should_block):
    wrapper = f"env_wrapper:{{'user_code.Blocking':{{'should_block':{should_block}}}}}"
    arguments = f"train --env CartPole-v1 -c tiny.yml -n 1e7 --eval-freq -1 --vec-env subproc --hyperparams {wrapper}"
    command = [sys.executable, "-m", "zoo", *arguments.split()]
    driver = psutil.Popen(command, start_new_session=True, stderr=subprocess.PIPE, text=True)
    while driver.poll() is None and not Path("reached").exists():
        time.sleep(0.05)
    children = driver.children(recursive=True)
    try:
        (os.kill if number == signal.SIGKILL else os.killpg)(driver.pid, number)
        error = driver.communicate(timeout=60)[1]  # returns once every process has closed stderr
        assert len(children) >= 2  # the heartbeat monitor and the workers
        assert all(process.status() == psutil.STATUS_ZOMBIE for process in psutil.wait_procs(children, 2)[1])
    finally:
        for process in filter(psutil.Process.is_running, [driver, *children]):
            process.kill()
    if number != signal.SIGKILL:
        assert driver.returncode == 128 + number and "Traceback" not in error
        (run,) = find_runs([Path("logs")])
        assert load_state(run.checkpoint_file, kind="checkpoint", version=2)["callback"]["last_checkpoint_step"] >= 40
