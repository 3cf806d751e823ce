"""Envs in worker processes behave as they do in this process."""

import multiprocessing
import os
import signal
import sys
import threading
from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest

from zoo.builders.local_vec_env import LocalVecEnv
from zoo.builders.subprocess_vec_env import SubprocessVecEnv
from zoo.builders.worker_process import WorkerError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="env workers need Linux")


class TwoArgumentError(Exception):
    def __init__(self, part, code):
        super().__init__(f"{part} failed with code {code}")


class SampleEnv(gym.Env):
    """Returns float64 for a float32 space, and episodes of random length."""

    def __init__(self):
        self.observation_space = gym.spaces.Dict(x=gym.spaces.Box(0, 9, (2,)), cell=gym.spaces.Discrete(3))
        self.action_space = gym.spaces.Discrete(3)
        self.fault, self.scale, self.lock = None, 1, threading.Lock()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return {"x": self.np_random.random(2), "cell": 0}, {"draw": self.np_random.random(), "options": options}

    def step(self, action):
        if self.fault == "exit":
            os._exit(7)
        if self.fault in ("key", "custom"):
            raise KeyError("missing") if self.fault == "key" else TwoArgumentError("engine", 3)
        info = {"action": action} | ({"lock": self.lock} if self.fault == "lock" else {})
        reward = np.random.random() if self.fault == "global" else 0.1 * action  # noqa: NPY002
        terminated, truncated = self.np_random.random(2) < 0.2
        return {"x": self.np_random.random(2), "cell": action}, reward, terminated, truncated, info

    def multiply(self, value, offset=0):
        return self.scale * value + offset


@pytest.fixture
def envs():
    with closing(SubprocessVecEnv(SampleEnv, 5, 2)) as subprocess_envs:
        subprocess_envs.seed(3)
        subprocess_envs.reset()
        yield subprocess_envs
    assert not multiprocessing.active_children()


def step_with_zeros(envs):
    return envs.step(np.zeros(envs.num_envs, int))


def test_steps_equal_those_of_local_envs(envs):
    results = []
    for vec_env in (envs, LocalVecEnv([SampleEnv] * 5)):
        vec_env.seed(7)
        vec_env.set_options([{"level": index} for index in range(5)])
        steps = [vec_env.reset(), list(vec_env.reset_infos)]
        for actions in np.random.default_rng(0).integers(3, size=(30, 5)):
            steps.append((*vec_env.step(actions), list(vec_env.reset_infos)))
        results.append(steps)
    np.testing.assert_equal(*results)
    obs, rewards, dones, *_ = results[0][-1]
    assert (obs["x"].dtype, rewards.dtype, dones.dtype) == (np.float32, np.float32, bool)


def test_attributes_and_methods_reach_the_selected_envs(envs):
    envs.set_attr("scale", 10, indices=[1, 4])
    assert envs.get_attr("scale") == [1, 10, 1, 1, 10]
    assert envs.env_method("multiply", 2, offset=1, indices=[4, 0]) == [21, 3]
    assert envs.has_attr("lock") and not envs.has_attr("missing")
    assert envs.env_is_wrapped(gym.wrappers.TimeLimit, 3) == [False]
    with pytest.raises(AttributeError, match="missing"):
        envs.get_attr("missing")
    with pytest.raises(WorkerError, match=r"get_attr cannot be pickled.*--vec-env dummy"):
        envs.get_attr("lock")


@pytest.mark.parametrize(
    ("fault", "class_name", "message"),
    [
        ("key", "KeyError", "'missing'"),
        ("custom", "TwoArgumentError", "engine failed with code 3"),
        ("exit", "WorkerError", "an env worker process died with exit code 7"),
    ],
)
def test_env_error_keeps_its_class_name_and_message(envs, fault, class_name, message):
    envs.set_attr("fault", fault, indices=0)
    with pytest.raises(Exception, match=message) as caught:
        step_with_zeros(envs)
    assert caught.typename == class_name
    assert fault == "exit" or "in step" in str(caught.value.__cause__)
    assert envs.get_attr("scale", 4) == [1]  # the other worker's reply to the step was consumed


def test_unpicklable_info_value_arrives_as_its_repr(envs):
    envs.set_attr("fault", "lock")
    info = step_with_zeros(envs)[3][0]
    assert info["action"] == 0 and "lock object" in info["lock"]


def test_global_generators_are_seeded_for_each_worker_with_a_warning(envs):
    def collect_rewards():
        envs.seed(0)
        envs.reset()
        return np.array([step_with_zeros(envs)[1] for _ in range(10)])

    envs.set_attr("fault", "global")
    with pytest.warns(UserWarning, match="global random generator"):
        rewards = collect_rewards()
    assert len(np.unique(rewards)) == rewards.size
    np.testing.assert_array_equal(collect_rewards(), rewards)


def test_workers_end_when_their_parent_is_killed():
    def make_envs_and_die():
        SubprocessVecEnv(SampleEnv, 2, 2)
        os.kill(os.getpid(), signal.SIGKILL)

    receiver, sender = multiprocessing.Pipe(duplex=False)
    parent = multiprocessing.get_context("fork").Process(target=make_envs_and_die)
    parent.start()
    sender.close()
    assert receiver.poll(30)  # the end of the stream: the parent and its workers each held a copy of `sender`
    parent.join()
    assert parent.exitcode == -signal.SIGKILL


def test_constructor_error_leaves_no_worker():
    with pytest.raises(gym.error.NameNotFound):
        SubprocessVecEnv(lambda: gym.make("Missing-v0"), 2, 2)
    assert not multiprocessing.active_children()
