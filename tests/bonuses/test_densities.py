"""Pseudo-counts, exemplars and the learned hash, compared with reference implementations."""

import copy
import itertools

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize

from explore_wrappers.bonuses.autoencoder_hash import compute_binary_penalty
from explore_wrappers.bonuses.cts import compute_log_density, compute_pseudo_count
from explore_wrappers.bonuses.exemplar import compute_implied_density
from explore_wrappers.bonuses.k_exemplar import RIDGE, fit_heads
from explore_wrappers.bonuses.pixelcnn import convert_gain_to_bonus
from explore_wrappers.features.leaves import find_leaves
from explore_wrappers.features.quantization import Symbols
from tests.helpers import make_batch, make_bonus

UNSCALED = {"coef": 1, "normalize": "none"}
DIGITS = spaces.MultiDiscrete([8, 8, 8])
PROBABILITIES = np.array([0.5, 0.3, 0.15, 0.05])


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.integers(1, 1000), st.integers(1, 1000))
def test_the_empirical_distribution_gives_the_true_count(count, others):
    total = count + others
    assert compute_pseudo_count(np.log([count / total]), np.log([(count + 1) / (total + 1)])) == pytest.approx(
        count, rel=1e-6
    )


def test_zero_prediction_gain_gives_zero_bonus():
    assert compute_pseudo_count(np.array([-1.0, -1.0]), np.array([-1.0, -2.0])).tolist() == [np.inf] * 2
    assert convert_gain_to_bonus(np.array([-1.0, 20 * np.log(5), 1e9]), update_count=4) == pytest.approx([0, 2, 10])


def test_cts_matches_reference_values():
    bonus = make_bonus("pseudo_counts", spaces.Discrete(8), **UNSCALED)
    for count in range(3):  # one symbol, so every context agrees on (count + 1/8) / (total + 1)
        assert bonus.compute_reward(make_batch([5])) == pytest.approx((count + 1 / 8 + 0.01) ** -0.5)


def get_cts_log_densities(cts, states):
    return compute_log_density(cts.trees, cts._contexts, cts.symbols.read((np.array(states),)), cts.transitions, False)


def test_cts_is_a_density_that_learns_contexts_and_predicts_its_own_update():
    bonus, rng = make_bonus("pseudo_counts", DIGITS, **UNSCALED), np.random.default_rng(0)
    for first in rng.integers(8, size=300):
        bonus.compute_reward(make_batch([[first, 7 - first, first]]))
    cts = bonus.method
    assert np.exp(get_cts_log_densities(cts, list(itertools.product(range(8), repeat=3)))[0]).sum() == pytest.approx(1)
    likely, unlikely = np.exp(get_cts_log_densities(cts, [[2, 5, 2], [2, 4, 2]])[0])
    assert 0.08 < likely < 0.17 and unlikely < 0.002
    predicted = get_cts_log_densities(cts, [[1, 2, 3]])[1]
    bonus.compute_reward(make_batch([[1, 2, 3]]))
    assert get_cts_log_densities(cts, [[1, 2, 3]])[0] == pytest.approx(predicted, rel=1e-5)


def test_cts_shortens_its_contexts_to_fit_its_memory():
    frames = spaces.Box(0, 255, (84, 84), np.uint8)
    assert make_bonus("pseudo_counts", frames).method._contexts.shape == (42 * 42, 4)
    assert 5e5 < make_bonus("pseudo_counts", frames, max_megabytes=5).method.trees.nbytes <= 5e6


def test_symbols_quantize_each_leaf_and_have_causal_contexts():
    space = spaces.Tuple(
        [spaces.Box(0, 255, (16, 16), np.uint8), spaces.Discrete(500, start=1), spaces.Box(0, 1, (1,))]
    )
    symbols = Symbols(find_leaves(space), image_size=42, frame_stack=1, bins=4)
    (row,) = symbols.read((np.arange(256, dtype=np.uint8).reshape(1, 16, 16), np.array([0o325 + 1]), np.array([[0.6]])))
    assert row[[0, 31, 32, 255]].tolist() == [0, 0, 1, 7] and row[256:].tolist() == [3, 2, 5, 2, 0]
    assert symbols.contexts[17, :4].tolist() == [16, 1, 0, 2] and symbols.contexts[257, :2].tolist() == [256, 260]
    assert ((symbols.contexts < np.arange(260)[:, None]) | (symbols.contexts == 260)).all()


def test_pixelcnn_is_a_density_and_its_gain_is_that_of_a_real_rmsprop_step():
    bonus = make_bonus("pseudo_counts_pixelcnn", DIGITS, **UNSCALED)
    model = bonus.method

    def log_density(states, weights):
        rows = torch.from_numpy(model.symbols.read((np.array(states),)))
        return model._compute_log_density(
            rows, model._encode_contexts(rows), [w.expand(len(rows), -1, -1) for w in weights]
        )

    all_states = list(itertools.product(range(8), repeat=3))
    assert log_density(all_states, model._weights).exp().sum().item() == pytest.approx(1, rel=1e-5)
    weights = copy.deepcopy(model._weights)
    before = log_density([[1, 2, 3]], weights)
    before.backward()
    with torch.no_grad():
        stepped = [w + 1e-3 * w.grad / (0.05 * w.grad**2 + 1e-4).sqrt() for w in weights]
    gain = (log_density([[1, 2, 3]], stepped) - before).item()
    assert bonus.relabel_rewards(make_batch([[1, 2, 3], [4, 4, 4]]))[0] == pytest.approx(
        np.expm1(0.1 * gain) ** 0.5, rel=1e-3
    )


def test_implied_density_matches_reference_values():
    assert compute_implied_density(np.array([0.8, 1.0]), np.array([5, 1])) == pytest.approx([0.05, 1e-5], rel=1e-4)


def compute_density(method, batch):
    return method.compute_density(batch, method.run_networks(batch).output)


@pytest.mark.parametrize(("name", "options"), [("exemplar", {}), ("exemplar_k", {"k": 1})])
def test_exemplars_approach_the_true_probabilities(name, options):
    rounds = 300 if name == "exemplar" else 80
    bonus, rng = make_bonus(name, spaces.Discrete(4), batch_size=256, **UNSCALED, **options), np.random.default_rng(0)
    estimates = []
    for _ in range(rounds):
        bonus.compute_reward(make_batch(rng.choice(4, 256, p=PROBABILITIES), first=True))
        estimates.append(compute_density(bonus.method, make_batch(range(4), first=True)))
    density = np.mean(estimates[-50:], axis=0)
    assert density == pytest.approx(PROBABILITIES, abs=0.04)  # noisy latents smooth the amortised one a little
    negative_log_density = -np.log(estimates[-1])
    assert bonus.relabel_rewards(make_batch(range(4), first=True)) == pytest.approx(
        negative_log_density - bonus.method.running_median.value
    )
    assert negative_log_density[0] - 0.2 < bonus.method.running_median.value < negative_log_density[1] + 0.2
    bonus.method.form = "sqrt"
    assert bonus.relabel_rewards(make_batch(range(4), first=True)) == pytest.approx(
        ((256 * rounds + 1) * estimates[-1]) ** -0.5
    )


def test_k_exemplar_density_accounts_for_group_size_and_resets_per_episode():
    bonus, rng = make_bonus("exemplar_k", spaces.Discrete(4), k=2, batch_size=32), np.random.default_rng(0)
    for _ in range(100):
        bonus.compute_reward(make_batch(rng.choice(4, 32, p=PROBABILITIES), first=True))
    bonus.method.n_negatives = 4096
    bonus.compute_reward(make_batch(rng.choice(4, 32, p=PROBABILITIES), first=True))
    bonus.compute_reward(make_batch([3, 2], first=True))
    assert compute_density(bonus.method, make_batch([2, 2])) == pytest.approx(
        [0.15, 0.075], rel=0.25
    )  # twice in a group halves it
    assert compute_density(bonus.method, make_batch([2, 2], first=True)) == pytest.approx([0.15, 0.15], rel=0.25)


def test_heads_equal_scipys_logistic_regression():
    rng = np.random.default_rng(0)
    group, negatives = rng.normal(0.5, 1, (3, 2)), rng.normal(size=(30, 2))

    def loss(head):
        return (
            np.logaddexp(0, -group @ head).mean() + np.logaddexp(0, negatives @ head).mean() + RIDGE * head @ head / 2
        )

    head = fit_heads(torch.tensor(group[None]).float(), torch.full((1, 3), 1 / 3), torch.tensor(negatives).float())
    assert head[0].numpy() == pytest.approx(minimize(loss, np.zeros(2)).x, abs=1e-3)


def test_the_autoencoder_learns_binary_codes_that_change_only_at_refits():
    assert compute_binary_penalty(torch.tensor([[0.0, 0.9, 0.2, 0.5]])).item() == pytest.approx(10 / 4 * 0.3)
    bonus = make_bonus("hash_autoencoder", spaces.Discrete(32), first_refit=3200)
    states, codes = make_batch(range(32)), []
    for _ in range(399):
        codes.append(bonus.method.compute_keys(states))
        bonus.compute_reward(states)
    assert [step for step in range(1, 399) if codes[step] != codes[step - 1]] == [100, 200]
    autoencoder = bonus.method.online_autoencoder
    bits = autoencoder.norm.eval()(
        autoencoder.encoder(autoencoder.run_networks(states).training_batch[0].clone())
    ).sigmoid()
    assert len(set(codes[-1])) == 32 and (bits - bits.round()).abs().mean() < 0.15


def test_binary_values_are_packed_three_per_symbol():
    symbols = Symbols(find_leaves(spaces.MultiBinary(4)), image_size=42, frame_stack=1, bins=4)
    assert symbols.read(np.array([[1, 1, 0, 1]])).tolist() == [[6, 4, 0]]


def test_pixelcnn_loss_has_the_gradient_of_the_negative_log_density():
    model, states = make_bonus("pseudo_counts_pixelcnn", DIGITS).method, make_batch([[1, 2, 3], [4, 4, 4]])
    rows = torch.from_numpy(model.symbols.read((states.next_obs,)))
    exact = -model._compute_log_density(
        rows, model._encode_contexts(rows), [w.expand(2, -1, -1) for w in model._weights]
    )
    loss = model.compute_loss(*(column.clone() for column in model.run_networks(states).training_batch))
    torch.testing.assert_close(*(torch.autograd.grad(value, model._weights) for value in (loss, exact.mean())))
