# ruff: noqa: NPY002

import pickle

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3 import DQN
from stable_baselines3.common.buffers import NStepReplayBuffer
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack, VecTransposeImage

from explore_wrappers.sb3 import QRDQN, CompactReplayBuffer
from explore_wrappers.sb3.buffers import device_frames
from explore_wrappers.utils.serialization import load_state, save_state
from tests.doubles import CueEnv, RandomFrameEnv
from tests.helpers import needs_gpu

OBSERVATION_SPACE, ACTION_SPACE = spaces.Box(0, 1000, (1,)), spaces.Discrete(2)


def make_stacked_envs(padding, depth, n_envs):
    if padding == "zeros":
        return VecTransposeImage(VecFrameStack(make_vec_env(lambda: RandomFrameEnv((14, 14, 3)), n_envs), depth))
    if padding == "repeat":
        return make_vec_env(lambda: gym.wrappers.FrameStackObservation(RandomFrameEnv((6, 6)), depth), n_envs)
    return make_vec_env(lambda: RandomFrameEnv((depth, 6, 6)), n_envs)  # not a stack at all


def fill_buffers(envs, buffers, steps):
    obs = envs.reset()
    for _ in range(steps):
        actions = np.random.randint(2, size=envs.num_envs)
        new_obs, rewards, dones, infos = envs.step(actions)
        next_obs = np.stack([info.get("terminal_observation", o) for o, info in zip(new_obs, infos, strict=True)])
        for buffer in buffers:
            buffer.add(obs, next_obs, actions, rewards, dones, infos)
        obs = new_obs


def assert_same_samples(buffer, reference):
    batches = []
    for source in (buffer, reference):
        np.random.seed(0)
        batches.append(source.sample(300))
    for actual, expected in zip(*batches, strict=True):
        if actual is not None:
            torch.testing.assert_close(actual, expected)


def add_steps(buffer, positions, **info):
    """Add a transition from x to x + 1, with reward x, for each x in `positions`."""
    for x in positions:
        done = bool(info) and x == positions[-1]
        buffer.add(np.array([[x]]), np.array([[x + 1]]), np.zeros(1), [x], [done], [info if done else {}])


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    padding=st.sampled_from(["zeros", "repeat", "none"]),
    depth=st.integers(1, 4),
    n_envs=st.integers(1, 3),
    rows=st.integers(1, 30),
    steps=st.integers(1, 70),
    n_steps=st.integers(1, 4),
)
def test_samples_match_sb3_n_step_buffer(padding, depth, n_envs, rows, steps, n_steps):
    envs = make_stacked_envs(padding, depth, n_envs)
    envs.seed(steps)
    layout = (rows * n_envs, envs.observation_space, ACTION_SPACE, "cpu", n_envs)
    actual = CompactReplayBuffer(*layout, n_steps=n_steps, gamma=0.9, frame_stack=depth)
    expected = NStepReplayBuffer(*layout, n_steps=n_steps, gamma=0.9)
    fill_buffers(envs, [actual, expected], steps)
    assert_same_samples(actual, expected)


@pytest.mark.parametrize(("policy", "kind"), [("MlpPolicy", "index"), ("MultiInputPolicy", "dict")])
def test_stock_dqn_training_matches_its_default_buffer(policy, kind):
    def train_weights(buffer_class):
        envs = make_vec_env(lambda: CueEnv(kind), 2)
        model = DQN(policy, envs, buffer_size=40, replay_buffer_class=buffer_class, seed=0, device="cpu")
        return model.learn(140).policy.parameters_to_vector()

    assert (train_weights(CompactReplayBuffer) == train_weights(None)).all()


@pytest.mark.parametrize("timeout", [False, True])
def test_n_step_return_values(timeout):
    buffer = CompactReplayBuffer(10, OBSERVATION_SPACE, ACTION_SPACE, "cpu", n_steps=3, gamma=0.5)
    add_steps(buffer, [1, 2, 3, 4], **{"TimeLimit.truncated": timeout})
    add_steps(buffer, [100])
    batch = buffer.gather(np.array([0, 2, 4]), np.zeros(3, int))
    assert batch.rewards.flatten().tolist() == [1 + 1 + 0.75, 3 + 2, 100]
    assert batch.next_observations.flatten().tolist() == [4, 5, 101]
    assert batch.discounts.flatten().tolist() == [0.125, 0.25, 0.5]
    assert batch.dones.flatten().tolist() == [0, not timeout, 0]


def test_n_step_return_stops_at_an_unreported_reset():
    buffer = CompactReplayBuffer(10, OBSERVATION_SPACE, ACTION_SPACE, "cpu", n_steps=3, gamma=1.0)
    add_steps(buffer, [1, 2, 50, 51])
    batch = buffer.gather(np.array([0]), np.array([0]))
    assert (batch.rewards, batch.next_observations, batch.dones) == (3, 3, 0)


def test_sampled_masks_match_their_transitions():
    buffer = CompactReplayBuffer(60, OBSERVATION_SPACE, ACTION_SPACE, "cpu", n_envs=3, n_steps=2, gamma=0.9)
    buffer.enable_masks(16, 0.25)
    np.random.seed(0)
    stored_masks = []
    for step in range(30):
        ids = 3 * step + np.arange(3)[:, None]
        buffer.add(ids, ids + 3, np.zeros(3), np.zeros(3), np.zeros(3), [{}] * 3)
        stored_masks.extend(buffer.masks[buffer.pos - 1].copy())
    batch, masks = buffer.sample_with_masks(500)
    assert (masks.numpy() == np.array(stored_masks)[batch.observations.long().flatten()]).all()
    assert np.mean(stored_masks) == pytest.approx(0.25, abs=0.04)


@pytest.mark.parametrize("frame_stack", [None, 4])
@pytest.mark.parametrize("steps", [9, 45])
def test_state_round_trips_and_accepts_new_transitions(frame_stack, steps, tmp_path):
    envs = make_stacked_envs("zeros", 4, 2)
    envs.seed(0)
    original, restored = (
        CompactReplayBuffer(
            40, envs.observation_space, ACTION_SPACE, "cpu", 2, n_steps=3, gamma=0.9, frame_stack=frame_stack
        )
        for _ in range(2)
    )
    fill_buffers(envs, [original], steps)
    assert len(original.state_dict()["columns"]["rewards"]) == min(steps, 20)
    save_state(tmp_path / "replay", original.state_dict(), kind="replay", version=1)
    restored.load_state_dict(load_state(tmp_path / "replay", kind="replay", version=1))
    assert restored.dones[restored.pos - 1].all()
    assert_same_samples(restored, original)
    fill_buffers(envs, [original, restored], 6)
    assert_same_samples(restored, original)


def test_reset_empties_the_buffer():
    envs = make_stacked_envs("repeat", 4, 1)
    used, fresh = (CompactReplayBuffer(20, envs.observation_space, ACTION_SPACE, "cpu") for _ in range(2))
    fill_buffers(make_stacked_envs("none", 4, 1), [used], 30)
    used.reset()
    fill_buffers(envs, [used, fresh], 15)
    assert_same_samples(used, fresh)


def test_atari_uses_under_8_kb_per_transition_by_default():
    gym.register_envs(pytest.importorskip("ale_py"))
    envs = VecFrameStack(make_atari_env("BreakoutNoFrameskip-v4", seed=0), 4)  # a life lasts about 35 steps
    buffer = QRDQN("CnnPolicy", envs, buffer_size=500, learning_starts=1000, seed=0).learn(700).replay_buffer
    assert buffer.dones.sum() > 5
    assert buffer.nbytes / 500 < 8000


def test_invalid_use_raises():
    with pytest.raises(ValueError, match="add gamma"):
        CompactReplayBuffer(10, OBSERVATION_SPACE, ACTION_SPACE, n_steps=3)
    with pytest.raises(ValueError, match="not a stack of 3"):
        CompactReplayBuffer(10, spaces.Box(0, 255, (4, 8, 8), np.uint8), ACTION_SPACE, frame_stack=3)
    with pytest.raises(ValueError, match="empty"):
        CompactReplayBuffer(10, OBSERVATION_SPACE, ACTION_SPACE).sample(1)
    with pytest.raises(ValueError, match=r"has 10 rows.*has 20 rows"):
        CompactReplayBuffer(20, OBSERVATION_SPACE, ACTION_SPACE).load_state_dict(
            CompactReplayBuffer(10, OBSERVATION_SPACE, ACTION_SPACE).state_dict()
        )


@pytest.mark.parametrize("padding", ["zeros", "repeat", "none"])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_frames_on_the_device_give_the_same_samples(padding, device, monkeypatch):
    if device == "cpu":
        monkeypatch.setattr(device_frames, "get_free_accelerator_bytes", lambda _: 2**30)
    envs = make_stacked_envs(padding, 3, n_envs=2)
    layout = (40, envs.observation_space, ACTION_SPACE, device, 2)
    actual, expected = (CompactReplayBuffer(*layout, n_steps=2, gamma=0.9, frame_stack=depth) for depth in (3, None))
    for steps in (1, 5, 19, 3, 60):  # the ring wraps between two samples, and then more than once
        fill_buffers(envs, [actual, expected], steps)
        assert_same_samples(actual, expected)
    frames = actual.stores.frames.copy()
    actual.stores.frames[:] = 0
    assert_same_samples(actual, expected)
    actual.stores.frames[:] = frames
    assert_same_samples(pickle.loads(pickle.dumps(actual)), expected)
    for buffer in (actual, expected):
        buffer.reset()
    fill_buffers(envs, [actual, expected], 90)
    assert_same_samples(actual, expected)
