"""The equations of ETD and DEIR, against hand-worked values and oracles that cache nothing."""

import math

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

from explore_wrappers.bonuses import deir, etd
from explore_wrappers.bonuses.common import episodic_distance
from tests.helpers import make_batch, make_bonus, make_random_batch

NAMES = ["etd", "deir"]


def compute_minimum(kernel, memory_rows, query_row):
    ring_buffers, pairs = np.float32([memory_rows]), np.float32([[query_row, query_row]])
    return kernel(ring_buffers, np.array([0]), np.array([len(memory_rows)]), pairs).item()


def test_quasimetric_matches_hand_worked_values():
    x, y = [3.0, 1.0, 0.0, 0.0], [1.0, 2.0, 3.0, 4.0]  # |b_x - b_y| = 5, and a_x - a_y = (2, -1)
    distances = etd.compute_quasimetric(torch.tensor([x, y]), torch.tensor([x, y, [9.0, 9.0, 0.0, 0.0]]))
    np.testing.assert_allclose(distances, [[0, 7, 0], [6, 0, 5]], atol=2e-4)
    assert compute_minimum(etd.compute_min_quasimetric, [x], y) == 7
    assert compute_minimum(etd.compute_min_quasimetric, [y], x) == 6


@settings(max_examples=20, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**32), row_count=st.integers(1, 9))
def test_quasimetric_obeys_the_triangle_inequality_and_agrees_with_the_kernel(seed, row_count):
    rows = torch.from_numpy(np.random.default_rng(seed).standard_normal((row_count + 1, 6), np.float32))
    distances = etd.compute_quasimetric(rows, rows)
    assert (distances[:, None] <= distances[:, :, None] + distances + 1e-5).all()
    minimum = compute_minimum(etd.compute_min_quasimetric, rows[:-1].numpy(), rows[-1].numpy())
    assert minimum == pytest.approx(distances[:-1, -1].min().item(), rel=1e-5)


def test_symmetric_infonce_matches_a_hand_worked_value():
    logits = torch.tensor([[3.0, 1.0], [2.0, 4.0]]).log()  # the rows give 3/4 and 4/6, the columns 3/5 and 4/5
    expected = -math.log(3 / 4 * 4 / 6 * 3 / 5 * 4 / 5) / 4
    assert etd.compute_symmetric_infonce(logits).item() == pytest.approx(expected)


def test_future_rows_are_geometric_and_stay_in_their_episode():
    env_ids, starts = np.array([0, 1, 0, 1, 0, 1, 0]), np.array([0, 0, 0, 1, 0, 0, 1], bool)
    uniforms = (np.arange(21) + 0.5) / 21
    samples = np.array([etd.sample_future_rows(env_ids, starts, 0.5, np.full(7, uniform)) for uniform in uniforms])
    frequencies = [dict(zip(*np.unique(column, return_counts=True), strict=True)) for column in samples.T]
    assert frequencies == [{0: 12, 2: 6, 4: 3}, {1: 21}, {2: 14, 4: 7}, {3: 14, 5: 7}, {4: 21}, {5: 21}, {6: 21}]


def test_distance_ratio_matches_hand_worked_values():
    memory_rows = [[3, 0, 0, 2], [3, 4, 6, 8], [1, 1, 0, 0]]  # 9 / 2, 25 / 10 and 2 / 1e-6 from the origin
    assert compute_minimum(deir.compute_min_distance_ratio, memory_rows, [0, 0, 0, 0]) == pytest.approx(2.5)
    assert compute_minimum(deir.compute_min_distance_ratio, memory_rows[2:], [0, 0, 0, 0]) == pytest.approx(2e6)


@pytest.mark.parametrize(("is_valid", "negative_loss"), [([1.0, 0.0], math.log(4)), ([0.0, 0.0], 0)])
def test_discriminator_loss_matches_hand_worked_values(is_valid, negative_loss):
    logits = torch.tensor([3.0, 1.0]).log()  # probabilities 3/4 and 1/2
    expected = (-math.log(3 / 4 * 1 / 2) / 2 + negative_loss) / 2
    assert deir.compute_discriminator_loss(logits, logits, torch.tensor(is_valid)).item() == pytest.approx(expected)


def test_negative_queue_keeps_the_newest_states_that_score_above_the_mean():
    method = make_bonus("deir", max_states=3).method
    method.add_negatives([np.array([[1], [2]])], np.array([0.0, 9.0]))
    assert method.negatives[0].ravel().tolist() == [1, 2]
    method.add_negatives([np.array([[3], [4], [5], [6]])], np.array([5.0, 1.0, 3.0, 2.0]))
    assert method.negatives[0].ravel().tolist() == [2, 3, 5]


def test_a_negative_that_equals_the_true_state_is_drawn_again_once():
    method = make_bonus("deir").method
    method.add_negatives([np.array([[0, 1], [0, 2]])], np.zeros(2))
    rows, is_valid = method.sample_negatives([np.tile([0, 1], (4000, 1))])
    assert np.array_equal(rows == 1, is_valid) and is_valid.mean() == pytest.approx(0.75, abs=0.03)


@torch.no_grad()
def compute_expected_score(name, method, episode, capacity):
    """Embed the whole episode again, and score its last state."""
    (states,) = method.standardize([np.array(episode)])
    if name == "etd":
        embeddings = method.embed_states(states)
        return etd.compute_quasimetric(embeddings[:-1], embeddings[-1:])[-capacity:].min().item()
    features, hidden_states = method.encoder(states), [torch.zeros(method.features)]
    for row in features[:-1]:
        hidden_states.append(method.gru(row, hidden_states[-1]))
    hidden_distances = (torch.stack(hidden_states[:-1]) - hidden_states[-1]).norm(dim=1)
    return ((features[:-1] - features[-1]).norm(dim=1) ** 2 / (hidden_distances + 1e-6))[-capacity:].min().item()


@pytest.mark.parametrize("capacity", [3, 100])
@pytest.mark.parametrize("name", NAMES)
def test_cached_scores_match_the_whole_episode_embedded_again(name, capacity):
    bonus, rng = make_bonus(name, coef=1, normalize="none", max_episode_states=capacity), np.random.default_rng(0)
    episodes = {}
    for _ in range(25):
        env_ids = rng.permutation(3)[: rng.integers(1, 4)]
        starts = [env_id not in episodes or rng.random() < 0.15 for env_id in env_ids]
        for env_id, is_start, states in zip(env_ids, starts, rng.uniform(-1, 1, (3, 2, 3)).astype("f"), strict=False):
            episodes[env_id] = [*(states[:1] if is_start else episodes[env_id]), states[1]]
        obs, next_obs = ([episodes[env_id][index] for env_id in env_ids] for index in (-2, -1))
        expected = [compute_expected_score(name, bonus.method, episodes[env_id], capacity) for env_id in env_ids]
        scores = bonus.compute_reward(make_batch(np.array(next_obs), obs, first=starts, env_ids=env_ids))
        assert scores == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("name", NAMES)
def test_a_return_to_the_first_observation_scores_zero(name):
    bonus = make_bonus(name, spaces.Discrete(2), coef=1, normalize="none")
    assert bonus.compute_reward(make_batch([1], [0], first=True)) > 0
    assert bonus.compute_reward(make_batch([0], [1])) == 0


@pytest.mark.parametrize("name", NAMES)
def test_rollout_is_bounded_by_steps_and_by_transitions(name, monkeypatch):
    monkeypatch.setattr(episodic_distance, "MAX_ROLLOUT_SIZE", 10)
    bonus = make_bonus(name, rollout_steps=3, n_epochs=2, batch_size=4)
    method, rng, sizes = bonus.method, np.random.default_rng(0), []
    for env_count in (1, 1, 1, 5, 5):
        bonus.compute_reward(make_random_batch(rng, env_count))
        sizes.append(sum(len(step[0]) for step in method.rollout))
    assert sizes == [1, 2, 0, 5, 0]
    assert next(iter(method.optimizer.state.values()))["step"] == 2 + 5  # ceil(2 * 3 / 4) and 2 * 10 / 4


@pytest.mark.parametrize("name", NAMES)
def test_bfloat16_trains_and_scores(name):
    bonus, rng = make_bonus(name, precision="bfloat16", rollout_steps=2, batch_size=4), np.random.default_rng(0)
    rewards = [bonus.compute_reward(make_random_batch(rng)) for _ in range(4)]
    assert np.isfinite(rewards).all() and np.any(rewards) and bonus.method.compute_predictor_loss() > 0


def train_on_corridor(name, step_count):
    """Train on random walks along 12 cells, whose one-hots do not show which cells are neighbors."""
    bonus, rng = make_bonus(name, spaces.Discrete(12), spaces.Discrete(2), rollout_steps=64), np.random.default_rng(0)
    for step in range(step_count):
        if step % 8 == 0:
            cells = rng.integers(12, size=64)
        actions = rng.integers(2, size=64)
        previous_cells, cells = cells, (cells + 2 * actions - 1).clip(0, 11)
        bonus.compute_reward(make_batch(cells, previous_cells, actions, first=step % 8 == 0))
    return bonus.method


@pytest.mark.long
def test_etd_learns_distances_that_grow_with_the_number_of_steps():
    method, cells = train_on_corridor("etd", 192), np.arange(12)
    embeddings = method.embed_states(*method.standardize([np.eye(12, dtype=np.float32)]))
    distances, step_counts = etd.compute_quasimetric(embeddings, embeddings).detach(), abs(cells[:, None] - cells)
    assert np.corrcoef(distances[step_counts > 0], step_counts[step_counts > 0])[0, 1] > 0.85


@pytest.mark.long
def test_deir_learns_to_tell_the_true_next_state():
    assert train_on_corridor("deir", 512).compute_predictor_loss() < 0.25  # chance is ln 2
