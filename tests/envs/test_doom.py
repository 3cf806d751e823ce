"""Doom envs, on the real engine."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
import pytest

from explore_wrappers import add_bonus


@pytest.mark.parametrize(("name", "spawn"), [("Sparse", (240, -176, 0)), ("VerySparse", (544, -672, 180))])
def test_reset_uses_documented_spawn(name, spawn):
    with gym.make(f"explore/Doom{name}-v0") as env:
        for seed in (0, 1, 2, None, None, None):
            obs, info = env.reset(seed=seed)
            x, y, heading = info["pose"]
            assert (x, y) == spawn[:2] and abs((heading - spawn[2] + 180) % 360 - 180) < 0.01
            assert obs in env.observation_space and obs.shape == (1, 42, 42)
            for action in (1, 2, 1, 1):  # so that the agent has momentum at the next reset
                env.step(action)


def test_dense_spawn_is_seeded_and_independent_of_render_mode():
    with (
        gym.make("explore/DoomDense-v0") as env,
        gym.make("explore/DoomDense-v0", render_mode="rgb_array") as rendered_env,
    ):
        assert len({env.reset(seed=seed)[1]["position"] for seed in range(8)}) > 3
        assert env.reset(seed=3)[1] == rendered_env.reset(seed=3)[1]
        for action in (1, 2, 1, 3, 0):
            plain_step, rendered_step = env.step(action), rendered_env.step(action)
            assert (
                plain_step[1:] == rendered_step[1:] and np.abs(plain_step[0].astype(int) - rendered_step[0]).max() <= 1
            )
        frame = rendered_env.render()
        assert frame.shape == (240, 320, 3) and frame.std(axis=2).max() > 10


def test_actions_move_agent_and_timeout_truncates():
    with gym.make("explore/DoomSparse-v0") as env:
        env.reset(seed=0)
        assert env.step(0)[4]["pose"][:2] == (240, -176)
        assert 0 < env.step(2)[4]["pose"][2] < 20
        assert env.step(1)[4]["pose"][0] > 240
        steps = [env.step(3) for _ in range(522)]
    assert {step[1:4] for step in steps[:-1]} == {(0, False, False)} and steps[-1][1:4] == (0, False, True)
    assert steps[-1][0].mean() > 10 and (steps[-1][0] != steps[-2][0]).any() and not steps[-1][4]["is_success"]


def test_goal_has_reward_one_and_no_intrinsic_reward_spike():
    repeated = set()
    with add_bonus(gym.make("explore/DoomSparse-v0"), "rnd", coef=1, normalize="none", frozen=True) as env:
        for y in range(-250, -280, -6):  # so that the vest is reached on different tics of a step
            env.reset(seed=0)
            env.unwrapped._engine.game.send_game_command(f"warp 1040 {y}")  # in the vest's room, north of it
            steps = [env.step(0)]
            while not steps[-1][2]:
                steps.append(env.step(1 if abs(steps[-1][4]["pose"][2] - 270) < 8 else 3))
                assert len(steps) < 50
            *previous_steps, (last, _, _, truncated, info) = steps
            assert info["extrinsic_reward"] == 1 and info["is_success"] and not truncated and last.mean() > 10
            assert info["intrinsic_reward"] < 1.2 * max(step[4]["intrinsic_reward"] for step in previous_steps)
            repeated.add((last == previous_steps[-1][0]).all())
    assert repeated == {False, True}


PARENT_SCRIPT = """
import sys, gymnasium, explore_wrappers
env = gymnasium.make("explore/DoomDense-v0")
env.reset()
print(env.unwrapped._engine.game.get_instance_id(), flush=True)
sys.stdin.read()
"""


@pytest.mark.parametrize("exit_method", ["exit", "SIGTERM", "SIGKILL", "SIGKILL to the group"])
def test_parent_exit_leaves_no_files_or_processes(tmp_path, exit_method):
    working_directory, temporary_directory = tmp_path / "work", tmp_path / "scratch"
    working_directory.mkdir(), temporary_directory.mkdir()
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen(
        [sys.executable, "-c", PARENT_SCRIPT],
        cwd=working_directory,
        env=os.environ | {"TMPDIR": str(temporary_directory)},
        **options,
    ) as parent:
        instance_id = parent.stdout.readline().strip()
        children = psutil.Process(parent.pid).children(recursive=True)
        assert len(instance_id) == 10 and "vizdoom" in [child.name() for child in children]
        if exit_method != "exit":
            (os.killpg if "group" in exit_method else os.kill)(parent.pid, getattr(signal, exit_method.split()[0]))

    def find_leaked_resources():
        alive = [p for p in psutil.process_iter(["status"]) if p in children and p.info["status"] != "zombie"]
        return [
            *alive,
            *working_directory.iterdir(),
            *temporary_directory.iterdir(),
            *Path("/dev/shm").glob(f"*{instance_id}"),
        ]

    deadline = time.monotonic() + 20
    while find_leaked_resources() and time.monotonic() < deadline:
        time.sleep(0.1)
    assert not find_leaked_resources()


def test_action_repeat_matches_single_steps_and_keeps_episode_length():
    with gym.make("explore/DoomSparse-v0") as single, gym.make("explore/DoomSparse-v0", action_repeat=4) as repeated:
        single.reset(seed=0), repeated.reset(seed=0)
        for action in (1, 2, 1, 1, 3, 0):
            *_, (obs, _, _, _, info) = (single.step(action) for _ in range(4))
            repeated_obs, _, _, _, repeated_info = repeated.step(action)
            assert repeated_info["pose"] == info["pose"]
            np.testing.assert_array_equal(repeated_obs, obs)
        truncations = [repeated.step(0)[3] for _ in range(132 - 6)]  # 131 x 4 steps, and one more
        assert truncations == [False] * 125 + [True]


def test_max_episode_steps_can_lengthen_an_episode():
    with gym.make("explore/DoomSparse-v0", max_episode_steps=530) as env:
        env.reset(seed=0)
        assert [env.step(0)[3] for _ in range(530)] == [False] * 529 + [True]
