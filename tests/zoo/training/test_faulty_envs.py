"""Edge-case and faulty envs produce a correct result or a clear error, and leave a resumable run."""

import json
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
import pytest

from explore_wrappers.utils.serialization import load_state
from zoo import load_agent
from zoo.storage.run_directory import RunDirectory, find_runs, read_column

FAULTY_ENV_MODULE = '''
import os
import gymnasium as gym
import numpy as np


class FaultyEnv(gym.Env):
    """Returns a reward of 1 per step. `fault` occurs after step `after`, unless the file "fault_disabled" exists."""

    def __init__(self, fault=None, after=0, length=5, continuous=False, first_action=0):
        self.fault, self.after, self.length, self.total_steps = fault, after, length, 0
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (3,))
        self.action_space = gym.spaces.Box(-1, 1, (1,)) if continuous else gym.spaces.Discrete(2, start=first_action)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode_step = 0
        return np.ones(3, np.float32), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.episode_step, self.total_steps = self.episode_step + 1, self.total_steps + 1
        fault = None if self.total_steps <= self.after or os.path.exists("fault_disabled") else self.fault
        if fault == "raise":
            raise KeyError("simulator error")
        if fault == "exit":
            os._exit(7)
        obs = np.full(3, {"huge_observation": 1e30, "nan": np.nan}.get(fault, 1), np.float32)
        reward = 1e30 if fault == "huge_reward" else 1.0
        return obs, reward, self.episode_step == self.length, False, {}


gym.register("Faulty-v0", FaultyEnv, disable_env_checker=True)
'''
ON_POLICY = "n_envs:1 n_steps:20 batch_size:20 n_epochs:1"
OFF_POLICY = "learning_starts:10 batch_size:8 buffer_size:500 train_freq:1 policy_kwargs:dict(net_arch=[8])"
SETTINGS = {
    **dict.fromkeys(("ppo", "ppo_lstm", "intrinsic_ppo", "vpc"), ON_POLICY),
    **dict.fromkeys(("dqn", "qrdqn", "dltv", "bootstrapped_dqn", "sac", "td3"), OFF_POLICY),
    "a2c": "n_envs:1",
}


@pytest.fixture
def make_flags(workdir):
    Path("faulty_env.py").write_text(FAULTY_ENV_MODULE)

    def format_flags(algo, env_kwargs, steps=240):
        return (
            f"--algo {algo} --env faulty_env:Faulty-v0 -n {steps} --eval-freq -1 --eval-episodes 1 "
            f"--env-kwargs continuous:{algo in ('sac', 'td3')} {env_kwargs} "
            f"--hyperparams test_episodes:2 {SETTINGS[algo]}"
        )

    yield format_flags
    sys.modules.pop("faulty_env", None)
    gym.registry.pop("Faulty-v0", None)


def find_only_run():
    (run,) = find_runs([Path("logs")])
    return run


@pytest.mark.parametrize("algo", SETTINGS)
def test_constant_observations_in_one_step_episodes(explore, make_flags, algo):
    result = explore(f"train --bonus {'none' if algo == 'vpc' else 'rnd'} {make_flags(algo, 'length:1', 40)}")
    assert (result["test"]["mean_return"], result["training_reward"], result["distinct_states"]) == (1, 40, 1)
    steps, bonuses = read_column(RunDirectory(Path(result["run"])).progress_file, "explore/bonus_mean")
    assert steps == list(range(1, 41)) and np.isfinite(bonuses).all()


@pytest.mark.parametrize("algo", ["ppo", "a2c", "vpc", "dqn", "bootstrapped_dqn"])
def test_discrete_actions_with_a_start_offset(explore, make_flags, algo):
    assert explore(f"train {make_flags(algo, 'first_action:7', 40)}")["test"]["mean_return"] == 5


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("nan", "returned an observation of magnitude nan"),
        ("huge_observation", "returned an observation of magnitude 1e+30"),
        ("huge_reward", "returned a reward of magnitude 1e+30"),
        ("raise", "raised KeyError: 'simulator error'"),
    ],
)
@pytest.mark.parametrize("algo", ["ppo", "vpc", "dltv", "sac"])
def test_env_fault_stops_the_run_with_a_valid_checkpoint(explore, make_flags, algo, fault, message):
    error = explore(f"train {make_flags(algo, f'fault:{fault} after:54', 64)}", status=1)
    assert message in error and "checkpoint at step 54" in error
    Path("fault_disabled").touch()
    result = explore(error.partition("To resume: explore ")[2] + " --trust-code")
    assert result["steps"] >= 64 and result["test"]["mean_return"] == 5
    assert all(
        weight.isfinite().all() for weight in load_agent(result["run"], trust_code=True).model.policy.parameters()
    )


@pytest.mark.parametrize("algo", ["ppo", "a2c", "dqn", "sac", "td3"])
def test_diverged_model_is_stopped_and_not_saved(explore, make_flags, algo):
    error = explore(f"train {make_flags(algo, '')} learning_rate:1e30", status=1)
    assert "or lower the learning rate" in error
    learner = load_state(find_only_run().checkpoint_file, kind="checkpoint", version=2)["learner"]
    assert learner["counters"]["num_timesteps"] == 0 and not find_only_run().best.exists()


@pytest.mark.long
def test_crashed_worker_leaves_no_process_and_its_run_resumes(make_flags):
    command = [
        sys.executable,
        "-m",
        "zoo",
        *f"compare --seeds 1 --save-freq 40 {make_flags('ppo', 'fault:exit after:90')}".split(),
    ]
    driver = psutil.Popen(command, stderr=subprocess.PIPE, text=True)
    descendants = set()
    while driver.poll() is None:
        descendants.update(driver.children(recursive=True))
        psutil.wait_procs([driver], timeout=0.1)
    assert "died with exit code 7" in driver.communicate()[1]
    assert descendants and not [p for p in psutil.wait_procs(descendants, 20)[1] if p.status() != psutil.STATUS_ZOMBIE]
    log = find_only_run().progress_file.read_text().splitlines()[:81]
    Path("fault_disabled").touch()
    assert json.loads(subprocess.check_output([*command, "--json"]))["results"][0]["scores"] == [5]
    assert find_only_run().progress_file.read_text().splitlines()[:81] == log
