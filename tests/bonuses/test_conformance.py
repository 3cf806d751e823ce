"""Properties that every bonus must have."""

import copy
import inspect
import random
import re
from functools import partial

import gymnasium as gym
import minigrid  # noqa: F401
import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3 import DQN, PPO, SAC

from explore_wrappers import add_bonus
from explore_wrappers.bonuses import find_bonus
from explore_wrappers.intrinsic import get_bonus_options
from explore_wrappers.normalizers import NORMALIZERS
from explore_wrappers.sb3 import BonusReplayBuffer
from tests.bonuses.snapshots import take_snapshot
from tests.doubles import VECTOR_SPACE, RandomEnv
from tests.helpers import (
    ADAPTERS,
    BONUS_NAMES,
    COMBINATIONS,
    assert_same_state,
    attach_bonus,
    collect_intrinsic_rewards,
    get_fast_options,
    make_batch,
    make_bonus,
    make_random_batch,
    needs_gpu,
)

pytestmark = pytest.mark.parametrize("name", BONUS_NAMES)


def make_image_space(*shape):
    return spaces.Box(0, 255, shape, np.uint8)


OBSERVATIONS = {
    "scalar": spaces.Box(-1, 1, (), np.float32),
    "vector": VECTOR_SPACE,
    "unbounded float64": spaces.Box(-np.inf, np.inf, (2,), np.float64),
    "float16 matrix": spaces.Box(-1, 1, (5, 5), np.float16),
    "int rank 5": spaces.Box(-3, 3, (2, 1, 2, 1, 2), np.int16),
    "bool": spaces.Box(0, 1, (4,), np.bool_),
    "ram": make_image_space(128),
    "grey": make_image_space(20, 30),
    "hwc": make_image_space(96, 40, 3),
    "chw": make_image_space(3, 40, 96),
    "tiny image": make_image_space(7, 7, 3),
    "float image": spaces.Box(0, 1, (1, 17, 50), np.float32),
    "grey stack": make_image_space(4, 36, 36),
    "colour stack": make_image_space(2, 16, 20, 3),
    "discrete": spaces.Discrete(5),
    "discrete from -2": spaces.Discrete(5, start=-2),
    "multi discrete": spaces.MultiDiscrete([2, 5]),
    "multi discrete matrix": spaces.MultiDiscrete([[2, 3], [4, 5]]),
    "multi binary": spaces.MultiBinary([2, 3]),
    "tuple": spaces.Tuple([spaces.Discrete(3), VECTOR_SPACE]),
    "dict": spaces.Dict(image=make_image_space(36, 36, 1), state=VECTOR_SPACE, mode=spaces.Discrete(2)),
    "nested": spaces.Dict(inner=spaces.Tuple([spaces.Dict(x=VECTOR_SPACE), spaces.MultiBinary(2)])),
}
ACTIONS = {
    "discrete from 1": spaces.Discrete(3, start=1),
    "box": spaces.Box(-2, 5, (8,), np.float32),
    "box matrix": spaces.Box(-1, 1, (2, 2), np.float32),
    "multi discrete": spaces.MultiDiscrete([2, 4]),
    "multi binary": spaces.MultiBinary(3),
}
UNSUPPORTED_BY_SB3 = {"scalar", "discrete from -2", "multi discrete matrix", "tuple", "nested"}
CASES = [(key, "discrete") for key in OBSERVATIONS] + [("vector", key) for key in ACTIONS]


def assert_adapters_agree(name, make, adapters):
    action_space = make().action_space
    action_space.seed(0)
    actions = [action_space.sample() for _ in range(12)]
    rewards = [
        collect_intrinsic_rewards(
            adapter, attach_bonus(adapter, [make], name, **get_fast_options(name)), 12, actions.__getitem__
        )
        for adapter in adapters
    ]
    assert np.isfinite(rewards).all() and np.any(rewards)
    for other in rewards[1:]:
        np.testing.assert_array_equal(other, rewards[0])


@pytest.mark.parametrize(("observation", "action"), CASES)
def test_bonuses_are_finite_and_nonzero_for_every_space(name, observation, action):
    assert_adapters_agree(name, partial(RandomEnv, OBSERVATIONS[observation], ACTIONS.get(action)), ["env"])


@pytest.mark.long_unless({"name": "icm"}, {"observation": "tuple"})
@pytest.mark.parametrize(("observation", "action"), CASES)
def test_adapters_agree_for_every_space(name, observation, action):
    adapters = [adapter for adapter in ADAPTERS if (adapter, observation) != ("vec_env", "nested")]
    assert_adapters_agree(name, partial(RandomEnv, OBSERVATIONS[observation], ACTIONS.get(action)), adapters)


def test_adapters_agree_on_raw_minigrid_observations(name):
    def make():
        env = gym.make("MiniGrid-DoorKey-5x5-v0", max_steps=5)
        env.reset(seed=0)
        return env

    assert_adapters_agree(name, make, [adapter for adapter in ADAPTERS if adapter != "vec_env"])


@pytest.mark.long_unless({"name": "icm"}, {"observation": "vector", "action": "discrete"})
@pytest.mark.parametrize(("observation", "action"), [case for case in CASES if case[0] not in UNSUPPORTED_BY_SB3])
def test_sb3_buffers_store_the_intrinsic_reward(name, observation, action):
    space = OBSERVATIONS[observation]
    policy = "MultiInputPolicy" if isinstance(space, spaces.Dict) else "MlpPolicy"
    small = {"policy_kwargs": {"net_arch": [4]}, "batch_size": 4, "seed": 0}
    replay = {"buffer_size": 20, "learning_starts": 6, **small}
    algorithms = [(PPO, ACTIONS.get(action), {"n_steps": 8, "n_epochs": 1, **small})]
    if action == "discrete":
        algorithms += [(DQN, None, replay), (SAC, ACTIONS["box"], replay)]
    elif action == "discrete from 1":  # SB3 counts actions from 0
        algorithms[0] = (PPO, None, algorithms[0][2])
    for algo, action_space, kwargs in algorithms:
        env = add_bonus(RandomEnv(space, action_space), name, coef=1.0, **get_fast_options(name))
        model = algo(policy, env, **kwargs).learn(8)
        stored = model.rollout_buffer if algo is PPO else model.replay_buffer
        assert stored.rewards[:8].sum() == pytest.approx(8 * 0.5 + env.bonus.paid, rel=1e-5)
        assert env.bonus.paid != 0 and model.ep_info_buffer[0]["r"] == 2.5


@pytest.mark.long_unless({"name": "rnd"}, {"adapter": "vec_env", "algo": PPO})
@pytest.mark.parametrize("adapter", ["env", "vec_env"])
@pytest.mark.parametrize("algo", [PPO, DQN])
def test_coef_zero_trains_bit_identically(name, adapter, algo):
    def train_policy(has_bonus):
        make = partial(gym.make, "CartPole-v1")
        env = attach_bonus(adapter, [make] * 2, name, coef=0, **get_fast_options(name))
        kwargs = {"n_steps": 32, "n_epochs": 1, "batch_size": 32} if algo is PPO else {"learning_starts": 20}
        baseline_env = env.venv if adapter == "vec_env" else env.env
        return algo("MlpPolicy", env if has_bonus else baseline_env, seed=1, **kwargs).learn(96).policy.state_dict()

    assert_same_state(train_policy(True), train_policy(False))


def test_replay_relabels_rewards_or_rejects_an_episodic_bonus(name):
    kwargs = {"bonus": name, "bonus_kwargs": get_fast_options(name)}
    build = partial(DQN, "MlpPolicy", RandomEnv(), replay_buffer_class=BonusReplayBuffer, replay_buffer_kwargs=kwargs)
    if name in ("auto", "e3b", "ngu", "ride", "noveld", "exemplar_k", "etd", "deir", "feature_counts"):
        with pytest.raises(ValueError, match="rest of its episode"):
            build(buffer_size=20)
        return
    replay = build(buffer_size=20, learning_starts=8, batch_size=4, seed=0).learn(12).replay_buffer
    obs, actions, next_obs, _, rewards = (column.numpy(force=True) for column in replay.sample(6)[:5])
    current_rewards = replay.bonus.relabel_rewards(make_batch(next_obs, obs, actions[:, 0]))
    assert replay.bonus.transitions == 12 and rewards.ravel() == pytest.approx(0.5 + current_rewards, rel=1e-4)


def test_external_random_generators_do_not_advance(name):
    inner = RandomEnv()
    inner.reset(seed=0)

    def get_generator_states():
        env_states = inner.np_random.bit_generator.state, inner.action_space.np_random.bit_generator.state
        return copy.deepcopy([random.getstate(), np.random.get_state(), torch.get_rng_state(), env_states])  # noqa: NPY002

    before = get_generator_states()
    collect_intrinsic_rewards("env", add_bonus(inner, name, **get_fast_options(name)), 10)
    assert_same_state(get_generator_states(), before)


def make_trained_bonus(name, seed=0, batches=5, **options):
    bonus, rng = make_bonus(name, seed=seed, **get_fast_options(name) | options), np.random.default_rng(0)
    for _ in range(batches):
        bonus.compute_reward(make_random_batch(rng))
    return bonus, rng


def test_relabeling_and_frozen_steps_do_not_change_the_learned_state(name):
    bonus, rng = make_trained_bonus(name)
    before, probe = copy.deepcopy(bonus.state_dict()), make_random_batch(rng, first=True)
    scores = bonus.relabel_rewards(probe)
    bonus.frozen = True
    for _ in range(5):
        bonus.compute_reward(make_random_batch(rng))
    np.testing.assert_array_equal(bonus.compute_reward(probe), scores)
    assert_same_state(bonus.state_dict(), before)


@pytest.mark.parametrize("batches", [0, 1, 5])
def test_loaded_bonus_resumes_bit_identically(name, batches, tmp_path):
    bonus, rng = make_trained_bonus(name, batches=batches)
    bonus.save(tmp_path / "bonus")
    loaded, _ = make_trained_bonus(name, seed=1, batches=2)
    loaded.load(tmp_path / "bonus")
    for index in range(6):
        step = make_random_batch(rng, first=index == 0)  # files do not store episodic memory
        np.testing.assert_array_equal(loaded.compute_reward(step), bonus.compute_reward(step))


def test_loaded_bonus_resumes_bit_identically_on_images(name, tmp_path):
    """Files store arrays contiguously, while convolution weights are channels-last."""
    frames = np.random.default_rng(0).integers(256, size=(9, 4, 4, 36, 36), dtype=np.uint8)
    steps = [make_batch(frames[index + 1], frames[index], first=index % 4 == 0) for index in range(8)]
    bonus, loaded = (
        make_bonus(name, OBSERVATIONS["grey stack"], device="cpu", **get_fast_options(name)) for _ in range(2)
    )
    for step in steps[:4]:
        bonus.compute_reward(step)
    bonus.save(tmp_path / "bonus")
    loaded.load(tmp_path / "bonus")
    for step in steps[4:]:
        np.testing.assert_array_equal(loaded.compute_reward(step), bonus.compute_reward(step))
    assert_same_state(loaded.method.state_dict(), bonus.method.state_dict())


@settings(max_examples=5, deadline=None, derandomize=True)
@given(order=st.permutations(range(6)))
def test_rewards_are_invariant_to_env_order(name, order):
    bonus, rng = make_trained_bonus(name)
    step = make_random_batch(rng, 6)
    shuffled = copy.deepcopy(bonus).compute_reward(step.select(np.array(order)))
    np.testing.assert_allclose(shuffled, bonus.compute_reward(step)[order], rtol=1e-3, atol=1e-6)


def test_unseen_states_score_above_familiar_ones(name):
    rng = np.random.default_rng(0)
    bonus = make_bonus(name, **get_fast_options(name) if name in ("counts", *COMBINATIONS) else {})
    familiar = rng.uniform(-1, 0, (8, 3)).astype(np.float32)
    step = make_batch(familiar[::-1], familiar, np.arange(8) % 3)
    for index in range(600):
        bonus.compute_reward(make_batch(step.next_obs, step.obs, step.actions, first=index % 10 == 0))
    unseen = make_batch(-familiar, -familiar[::-1] if name == "disagreement" else familiar, np.arange(8) % 3)
    assert np.median(bonus.relabel_rewards(unseen)) > 2 * abs(np.median(bonus.relabel_rewards(step)))


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.long_unless({"name": "rnd"}, {"name": "icm"}, {"normalize": None})
@pytest.mark.parametrize("normalize", [None, *NORMALIZERS])  # None selects the default
@pytest.mark.parametrize("values", [[0.0], [1e30], [1e-30, -1e-30], [0.0, 0.0, 0.0, 0.0, 0.0, 3e38, -3e38]])
def test_extreme_and_constant_observations_stay_finite(name, normalize, values):
    bonus = make_bonus(name, spaces.Box(-np.inf, np.inf, (3,)), normalize=normalize, **get_fast_options(name))
    rewards = [
        bonus.compute_reward(make_batch(np.full((1, 3), value, np.float32), first=True)) for value in (values * 14)[:14]
    ]
    assert np.isfinite(rewards).all() and np.abs(rewards).max() < 1e3


@pytest.mark.parametrize("invalid_value", [np.nan, np.inf, -np.inf])
def test_non_finite_observation_raises_and_preserves_state(name, invalid_value):
    bonus, rng = make_trained_bonus(name)
    before, step = copy.deepcopy(bonus.state_dict()), make_random_batch(rng)
    step.next_obs[1, 2] = invalid_value
    with pytest.raises(ValueError, match=r"Non-finite observation.*index \[2\] in row 1"):
        bonus.compute_reward(step)
    assert_same_state(bonus.state_dict(), before)


@pytest.mark.parametrize(
    "space", [spaces.Text(5), spaces.Sequence(VECTOR_SPACE), spaces.Dict(a=VECTOR_SPACE, b=spaces.Text(3))]
)
def test_unsupported_space_raises(name, space):
    with pytest.raises(ValueError, match=r"Unsupported space (Text|Sequence).*keys="):
        make_bonus(name, space, **get_fast_options(name))


def test_keys_select_dict_entries(name):
    space = spaces.Dict(position=spaces.Discrete(4), noise=VECTOR_SPACE, text=spaces.Text(3))
    bonus = make_bonus(name, space, keys=["position"], **get_fast_options(name))
    noise = np.array([[0, 0, 0], [1, np.nan, 1]], np.float32)
    scores = bonus.compute_reward(make_batch({"position": [2, 2], "noise": noise}))
    assert scores[0] == pytest.approx(scores[1])
    with pytest.raises(ValueError, match="Did you mean 'position'"):
        make_bonus(name, space, keys=["positon"], **get_fast_options(name))


@pytest.mark.long_unless({"name": "rnd"}, {"size": (10, 12)})
@pytest.mark.parametrize("size", [(7, 7), (10, 12), (50, 90)])
def test_both_image_layouts_give_the_same_bonus(name, size):
    images = np.random.default_rng(0).integers(256, size=(3, 2, *size, 3), dtype=np.uint8)
    last = make_bonus(name, make_image_space(*size, 3), **get_fast_options(name))
    first = make_bonus(name, make_image_space(3, *size), **get_fast_options(name))
    for frames in [*images, images[0]]:
        np.testing.assert_array_equal(
            last.compute_reward(make_batch(frames)), first.compute_reward(make_batch(frames.transpose(0, 3, 1, 2)))
        )


@needs_gpu
@pytest.mark.parametrize("kind", ["vector", "grey stack", "dict"])
@pytest.mark.parametrize(("source", "target"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_cuda_agrees_with_the_cpu(name, kind, source, target, tmp_path):
    def run_bonus(device, seed, steps, bonus_file=None):
        # In float32, since the two devices round bfloat16 differently.
        exact = {"precision": "float32"} if "precision" in get_bonus_options(find_bonus(name)) else {}
        env = add_bonus(RandomEnv(OBSERVATIONS[kind]), name, device=device, seed=seed, **get_fast_options(name) | exact)
        if bonus_file:
            env.bonus.load(bonus_file)
        return env.bonus, collect_intrinsic_rewards("env", env, steps)

    run_bonus(source, 0, 10)[0].save(tmp_path / "bonus")
    expected, actual = (run_bonus(device, 1, 10, tmp_path / "bonus")[1] for device in (source, target))
    np.testing.assert_allclose(actual, expected, rtol=0.05, atol=0.02 * np.abs(expected).max())


@pytest.mark.parametrize("step_count", [0, 1, 3])  # before any step, between gradient steps, and after one
def test_scoring_modifies_no_attribute_at_any_depth(name, step_count):
    episodic = {"episodic": True, "lifelong": True} if "episodic" in get_bonus_options(find_bonus(name)) else {}
    bonus, rng = make_trained_bonus(name, batches=step_count, **episodic)
    probe = make_random_batch(rng, 5)  # two of its envs are new
    before = take_snapshot(bonus)
    scores = bonus.method.score(probe)
    bonus.relabel_rewards(probe)
    after = take_snapshot(bonus)
    assert [path for path in before | after if before.get(path) != after.get(path)] == []
    assert isinstance(scores, np.ndarray) and scores.shape == (5,)


def test_scoring_another_batch_before_the_update_has_no_effect(name):
    bonus, rng = make_trained_bonus(name)
    interleaved = copy.deepcopy(bonus)
    for _ in range(3):
        scored = interleaved.score_batch(batch := make_random_batch(rng))
        interleaved.score_batch(make_random_batch(rng, 5))
        interleaved.update_episodic_memory(scored)
        np.testing.assert_array_equal(interleaved.update_learned_state(scored), bonus.compute_reward(batch))
    assert_same_state(interleaved.state_dict(), bonus.state_dict())


def test_each_class_documents_the_options_that_it_declares(name):
    for cls in find_bonus(name).__mro__[:-1]:
        if "__init__" in vars(cls):
            parameters = inspect.signature(cls.__init__).parameters.values()
            options = {parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY}
            assert options <= set(re.findall(r"^    (\w+): ", inspect.getdoc(cls), re.MULTILINE)), cls
