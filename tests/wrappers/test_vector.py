from functools import partial

import ale_py  # noqa: F401
import envpool
import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from explore_wrappers import add_bonus
from tests.doubles import RecordingBonus, ScriptedEnv
from tests.helpers import collect_intrinsic_rewards


class BatchRecordingBonus(RecordingBonus):
    def score(self, batch):
        return np.ones(len(batch))

    def update(self, batch):
        self.seen.append(batch)


@pytest.fixture(autouse=True)
def reset_shared_metadata(monkeypatch):
    monkeypatch.setattr(gym.vector.VectorEnv, "metadata", {})


def test_infos_are_floats_with_masks_and_nothing_is_aliased():
    envs = add_bonus(SyncVectorEnv([ScriptedEnv] * 2, copy=False), RecordingBonus, coef=0.5)
    obs, _ = envs.reset()
    for expected in (0.5, 1.0):
        obs[:] = 77
        obs, rewards, _, _, info = envs.step(np.array([0, 0]))
        rewards[:] = -1
        assert info["intrinsic_reward"].tolist() == [expected] * 2 and info["extrinsic_reward"].dtype == float
        for key in ("_intrinsic_reward", "_extrinsic_reward"):
            assert info[key].all()
            info[key][:] = False
    assert [state for _, state, *_ in envs.bonus.method.seen] == [0, 0, 1, 1]
    info_list = gym.wrappers.vector.DictInfoToList(envs).step(np.array([0, 0]))[-1]
    assert info_list == [{"extrinsic_reward": 1.0, "intrinsic_reward": 1.5}] * 2


def test_subprocess_envs_share_the_outer_bonus():
    envs = add_bonus(
        AsyncVectorEnv([partial(ScriptedEnv, 1)] * 2),
        "counts",
        coef=1,
        normalize="none",
        form="inverse",
        key=lambda obs: 0,
    )
    assert collect_intrinsic_rewards(AutoresetMode.NEXT_STEP, envs, 2).tolist() == [[1, 1 / 3]] * 2
    envs.close()


def test_ale_dense_final_observations_and_shared_metadata():
    def make_atari(mode):
        options = {"autoreset_mode": mode, "max_num_frames_per_episode": 8, "noop_max": 0, "use_fire_reset": False}
        return gym.make_vec("ALE/Pong-v5", 1, num_threads=1, **options)

    same_step = make_atari(AutoresetMode.SAME_STEP)
    make_atari(AutoresetMode.NEXT_STEP).close()  # overwrites the mode in the first one's metadata
    assert same_step.metadata["autoreset_mode"] == AutoresetMode.NEXT_STEP
    envs = add_bonus(same_step, BatchRecordingBonus)
    envs.reset(seed=0)
    for _ in range(20):
        obs, _, _, truncated, info = envs.step(np.array([0]))
        if truncated[0]:
            break
    last_batch = envs.bonus.method.seen[-1]
    assert (
        truncated[0]
        and np.array_equal(last_batch.next_obs, info["final_obs"])
        and not np.array_equal(last_batch.next_obs, obs)
    )
    assert envs.step(np.array([0]))[-1]["intrinsic_reward"] == 1
    assert add_bonus(same_step, "rnd").bonus.method.inputs.shapes == [(84, 84, 1)]
    envs.close()


def test_envpool_minigrid_episodic_counts():
    pool = envpool.make("MiniGrid-Empty-5x5-v0", env_type="gymnasium", num_envs=2, max_episode_steps=5)
    envs = add_bonus(pool, "counts", coef=1, normalize="none", episodic=True)
    assert collect_intrinsic_rewards(AutoresetMode.NEXT_STEP, envs, 7).tolist() == [[1, 1, 1, 1, 0, 1, 1]] * 2
