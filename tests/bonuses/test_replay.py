"""The replay pool of VIME and the exemplars, and the options that a file of format version 1 restores."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces

from explore_wrappers.bonuses.common import memory
from explore_wrappers.bonuses.common.memory import ReplayPool
from tests.fixtures import write
from tests.helpers import assert_same_state, make_batch, make_bonus, make_random_batch

V1_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "v1"
V1_OPTIONS = {"e3b": {"include_reset": False}, "vime": {"n_samples": 1, "kl_weight": None, "replay_size": 0}}
POOLED_BONUSES = ["vime", "exemplar", "exemplar_k"]


def record_training_batches(method):
    """Return a list to which each gradient step appends the arguments of `compute_loss`."""
    training_batches, compute_loss = [], method.compute_loss

    def record(*training_batch):
        training_batches.append(training_batch)
        return compute_loss(*training_batch)

    method.compute_loss = record
    return training_batches


def test_pool_keeps_the_most_recent_rows():
    pool = ReplayPool()
    for rows in np.arange(12).reshape(4, 3):
        pool.add([rows, -rows], max_rows=5)
    values, negated = pool.sample(200, np.random.default_rng(0))
    assert set(values.tolist()) == {7, 8, 9, 10, 11} and (negated == -values).all()


def test_pool_is_bounded_in_bytes_and_saves_only_its_rows(monkeypatch):
    monkeypatch.setattr(memory, "MAX_POOL_BYTES", 1000)
    pool = ReplayPool()
    pool.add([np.zeros((3, 10)), np.zeros((3, 20), np.uint8)], max_rows=99)
    assert pool.capacity == 10 and [len(column) for column in pool.state_dict()["columns"]] == [3, 3]


def test_vime_replays_earlier_transitions_under_the_current_statistics():
    bonus = make_bonus("vime", spaces.Box(-100, 100, (1,)), batch_size=8)
    training_batches = record_training_batches(bonus.method)
    for state in (0.0, 2.0, 4.0):
        bonus.compute_reward(make_batch([[state + 1]] * 8, [[state]] * 8, [int(state) // 2] * 8))
    # Before the third update, the next states 1 and 3 have the mean 2 and the standard deviation 1.
    rows = {(*inputs.tolist(), target.item()) for inputs, target in zip(*training_batches[-1], strict=True)}
    assert rows == {(-2, 1, 0, 0, 1, -1), (0, 0, 1, 0, 1, 1), (2, 0, 0, 1, 1, 3)}


@pytest.mark.parametrize("name", POOLED_BONUSES)
@pytest.mark.parametrize(("update_proportion", "expected_sizes"), [(1, [4] * 6), (0.5, [2] * 6), (0, [])])
def test_replay_ratio_is_the_number_of_samples_per_transition(name, update_proportion, expected_sizes):
    bonus = make_bonus(name, batch_size=4, replay_size=6, replay_ratio=3, update_proportion=update_proportion)
    training_batches, rng = record_training_batches(bonus.method), np.random.default_rng(0)
    for _ in range(4):
        bonus.compute_reward(make_random_batch(rng, 2))
    assert [len(columns[0]) for columns in training_batches] == expected_sizes


def test_replay_ratio_without_a_pool_raises():
    with pytest.raises(ValueError, match=r"replay_ratio=32.*replay_size"):
        make_bonus("exemplar", replay_ratio=32)


@pytest.mark.parametrize("name", POOLED_BONUSES)
def test_bonus_with_a_full_pool_resumes_bit_identically(name, tmp_path):
    bonus, loaded = (make_bonus(name, batch_size=4, replay_size=7, replay_ratio=2, seed=seed) for seed in range(2))
    rng = np.random.default_rng(0)
    for _ in range(3):
        bonus.compute_reward(make_random_batch(rng))
    bonus.save(tmp_path / "bonus")
    loaded.load(tmp_path / "bonus")
    for step in [make_random_batch(rng, first=True) for _ in range(3)]:
        np.testing.assert_array_equal(loaded.compute_reward(step), bonus.compute_reward(step))
    assert_same_state(loaded.state_dict(), bonus.state_dict())


@pytest.mark.long
@pytest.mark.parametrize(("name", "options"), [("exemplar", {}), ("exemplar_k", {"k": 1})])
def test_exemplars_with_the_authors_passes_approach_the_true_probabilities(name, options):
    probabilities, rng, estimates = [0.5, 0.3, 0.15, 0.05], np.random.default_rng(0), []
    bonus = make_bonus(name, spaces.Discrete(4), batch_size=128, replay_size=4000, replay_ratio=32, **options)
    probe = make_batch(range(4), first=True)
    for _ in range(16):
        bonus.compute_reward(make_batch(rng.choice(4, 128, p=probabilities), first=True))
        estimates.append(bonus.method.compute_density(probe, bonus.method.run_networks(probe).output))
    assert np.mean(estimates[-8:], axis=0) == pytest.approx(probabilities, abs=0.04)


@pytest.mark.parametrize("name", V1_OPTIONS)
def test_version_1_file_sets_the_options_that_it_was_trained_with(name, tmp_path):
    bonus, reloaded = write.make_bonus(name), write.make_bonus(name)
    assert all(getattr(bonus.method, option) != value for option, value in V1_OPTIONS[name].items())
    bonus.load(V1_DIRECTORY / "bonuses" / f"{name}.bonus")
    bonus.save(tmp_path / "bonus")
    reloaded.load(tmp_path / "bonus")
    assert V1_OPTIONS[name].items() <= vars(reloaded.method).items()


def test_version_1_pickle_exchanges_state_with_a_new_bonus():
    stored = pickle.loads((V1_DIRECTORY / "sb3" / "dqn_vime.pkl").read_bytes()).bonus
    bonus, step = write.make_bonus("vime"), write.make_batch(write.SPACES["vector"], 0)
    expected = stored.relabel_rewards(step)
    bonus.load_state_dict(stored.state_dict())
    stored.load_state_dict(bonus.state_dict())
    assert V1_OPTIONS["vime"].items() <= vars(bonus.method).items()
    np.testing.assert_array_equal([bonus.relabel_rewards(step), stored.relabel_rewards(step)], [expected] * 2)
