"""The behaviour that is common to the Env, VectorEnv and VecEnv adapters."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

from explore_wrappers import CountBonus, add_bonus
from tests.doubles import RandomEnv, RecordingBonus, ScriptedEnv
from tests.helpers import ADAPTERS, attach_bonus, collect_intrinsic_rewards

pytestmark = pytest.mark.parametrize("adapter", ADAPTERS)


def test_only_transitions_within_an_episode_are_scored(adapter):
    lengths = [3] if adapter == "env" else [3, 1, 4]
    envs = attach_bonus(adapter, [partial(ScriptedEnv, length) for length in lengths], RecordingBonus)
    intrinsic_rewards = collect_intrinsic_rewards(adapter, envs, 9, act=lambda step: step % 3)
    for env, length in enumerate(lengths):
        states = [100 * (step // length) + step % length for step in range(9)]
        expected = [(env, state, step % 3, state + 1, state % 100 == 0) for step, state in enumerate(states)]
        assert [transition for transition in envs.bonus.method.seen if transition[0] == env][:9] == expected
        assert intrinsic_rewards[env].tolist() == [state + 1 for state in states]


def test_early_reset_starts_an_episode_and_keeps_learned_state(adapter):
    envs = attach_bonus(adapter, [ScriptedEnv], RecordingBonus)
    collect_intrinsic_rewards(adapter, envs, 2)
    collect_intrinsic_rewards(adapter, envs, 1)
    assert envs.bonus.method.seen == [(0, 0, 0, 1, True), (0, 1, 0, 2, False), (0, 100, 0, 101, True)]


def test_observations_modified_in_place_are_copied(adapter):
    class InPlaceEnv(ScriptedEnv):
        observation_space = gym.spaces.Box(0, 10_000, (), np.int64)
        shared = np.array(0)

        def reset(self, **kwargs):
            self.shared[()], info = super().reset(**kwargs)
            return self.shared, info

        def step(self, action):
            self.shared[()], *rest = super().step(action)
            return self.shared, *rest

    envs = attach_bonus(adapter, [InPlaceEnv], RecordingBonus)
    collect_intrinsic_rewards(adapter, envs, 2)
    assert [(state, next_state) for _, state, _, next_state, _ in envs.bonus.method.seen] == [(0, 1), (1, 2)]


def test_extrinsic_coef_does_not_scale_an_inner_bonus(adapter):
    inner = partial(CountBonus, coef=0.25, normalize="none", episodic=True)
    envs = attach_bonus(adapter, [lambda: inner(ScriptedEnv(2))], RecordingBonus, extrinsic_coef=0)
    assert collect_intrinsic_rewards(adapter, envs, 3).tolist() == [[1.25, 2.25, 101.25]]
    step = envs.step(0 if adapter == "env" else np.array([0]))
    assert np.ravel(step[1]).tolist() == [102.25]


def test_step_before_reset_raises(adapter):
    env = RandomEnv()
    env.reset()
    options = {"monitor": False} if adapter == "env" else {}
    with pytest.raises(gym.error.ResetNeeded, match="reset"):
        attach_bonus(adapter, [lambda: env], "hash", **options).step(0 if adapter == "env" else np.array([0]))


def test_sub_envs_share_one_bonus(adapter):
    if adapter == "env":
        with pytest.raises(TypeError, match=r"gym\.make"):
            add_bonus("CartPole-v1", "counts")
        return
    envs = attach_bonus(
        adapter,
        [partial(ScriptedEnv, 1), partial(ScriptedEnv, 1)],
        "counts",
        coef=1,
        normalize="none",
        form="inverse",
        key=lambda obs: 0,
    )
    assert collect_intrinsic_rewards(adapter, envs, 2).tolist() == [[1, 1 / 3], [1, 1 / 3]]
    if isinstance(adapter, AutoresetMode):
        with pytest.raises(TypeError, match="add_bonus"):
            CountBonus(envs)
