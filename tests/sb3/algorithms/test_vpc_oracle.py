"""Compares VPC and torch's Adam with the hand-differentiated A3C of benchmarks/studies/a3c.py."""

from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import torch

pytestmark = pytest.mark.long
REPOSITORY = Path(__file__).parents[3]


@pytest.fixture
def make_learner(monkeypatch):
    monkeypatch.chdir(REPOSITORY)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # the studies set it on import, and this restores it
    monkeypatch.syspath_prepend(REPOSITORY / "benchmarks" / "studies")
    return lambda variant: import_module("paper_mazes").make_learner("A", variant, 0)[1:]


def compute_gradients(learner, rollout):
    """Return each weight's gradients in the policy's layout, with the worker first."""
    network = learner.network
    names = network.compute_gradients(learner.compute_loss(rollout))
    return {name: np.moveaxis(network.gradients[name], -1, min(2, network.weights[name].ndim)).copy() for name in names}


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-3 * np.abs(expected).max())


@pytest.mark.parametrize("variant", ["VPC", "PRED", "A3C"])
def test_paper_entry_has_the_gradient_of_a3c(make_learner, variant):
    model, learner = make_learner(variant)
    for name in ("bonus_coef", "inverse_coef", "forward_coef", "vpc_coef"):
        setattr(model, name, getattr(learner.variant, name))
    actions = []
    model.train = lambda: actions.extend(model.rollout_buffer.actions.reshape(model.n_steps, -1).numpy().astype(int))
    model.learn(2 * model.n_envs * model.n_steps)  # the second rollout starts from a nonzero LSTM state
    learner.sample_actions = lambda _: actions.pop(0)
    learner.collect_rollout()
    rollout = learner.collect_rollout()
    expected = compute_gradients(learner, rollout)

    for batch in model._iterate_minibatches():
        model.policy.zero_grad()
        model._compute_loss(batch)[0].backward()
        worker = rollout.actions.tolist().index(batch.actions.tolist())
        for name, parameter in model.policy.named_parameters():
            if name in expected:
                assert_close(parameter.grad.numpy(), expected[name][worker])
            else:
                assert parameter.grad is None or not parameter.grad.any()


def test_two_equal_encoders_share_the_gradient_of_one(make_learner):
    shared, separate = (make_learner(variant)[1] for variant in ("PRED", "ICM"))
    weights = separate.network.weights
    copies = {name: name.replace("model_encoder", "features_extractor") for name in weights if "model_encoder" in name}
    weights |= {name: weights[original] for name, original in copies.items()}
    expected, actual = (compute_gradients(learner, learner.collect_rollout()) for learner in (shared, separate))
    for name, original in copies.items():
        assert actual[name].any()
        assert_close(actual[name] + actual[original], expected[original])


def test_episode_end_masks_the_remaining_steps_and_resets_the_worker(make_learner):
    gradients = []
    for step_count in (20, 5):
        model, learner = make_learner("VPC")
        model.n_steps, learner.tables = step_count, learner.tables._replace(time_limit=5)
        rollout = learner.collect_rollout()
        gradients.append(compute_gradients(learner, rollout))
        assert (rollout.is_valid.sum(axis=1) == 5).all()
        assert not any(values.any() for values in (learner.cells, learner.lengths, *learner.lstm_state[:2]))
    for name, expected in gradients[1].items():
        assert_close(gradients[0][name], expected)


def test_updates_equal_clipping_and_adam_in_torch(make_learner):
    model, learner = make_learner("VPC")
    rng, parameter = np.random.default_rng(0), model.policy.lstm.weight_ih_l0
    initial = parameter.detach().numpy().copy()
    for _ in range(2):  # the norms range from 0.03 to 26, and `max_grad_norm` is 2
        gradients = np.float32(rng.normal(size=(16, parameter.numel())) * np.logspace(-4, -1, 16)[:, None])
        learner.apply_gradients({"lstm.weight_ih_l0": gradients})
        for gradient in gradients:
            parameter.grad = torch.tensor(gradient).view_as(parameter)
            torch.nn.utils.clip_grad_norm_(parameter, model.max_grad_norm)
            model.policy.optimizer.step()
    assert_close(learner.network.weights["lstm.weight_ih_l0"] - initial, parameter.detach().numpy() - initial)
