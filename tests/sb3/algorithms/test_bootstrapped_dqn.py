import copy

import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3.common.callbacks import CallbackList, ConvertCallback, EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from stable_baselines3.common.vec_env import VecNormalize
from torch import nn

from explore_wrappers.envs.scaled_reward import ScaledReward
from explore_wrappers.sb3 import DLTV, BootstrappedDQN, BootstrappedPolicy, DLTVPolicy
from explore_wrappers.sb3.networks.ensemble import BatchedHeads, SeparateTorsos
from explore_wrappers.sb3.networks.reward_scale import RewardScale
from explore_wrappers.utils.introspection import get_constructor_parameters
from tests.doubles import CueEnv, GaussianArmsEnv, RandomFrameEnv, set_constant_quantiles

OBS = np.ones(1, np.float32)


@pytest.mark.parametrize("shared_input", [True, False])
def test_batched_heads_match_a_loop_over_members(shared_input):
    heads = BatchedHeads(3, [4, 5, 6, 2], nn.Tanh)
    for bias in heads.biases:
        nn.init.normal_(bias)
    inputs = torch.randn(7, 4) if shared_input else torch.randn(3, 7, 4)
    for k, output in enumerate(heads(inputs)):
        hidden = (inputs if shared_input else inputs[k]) @ heads.first_weight[:, k] + heads.biases[0][k]
        for weight, bias in zip(heads.weights, heads.biases[1:], strict=True):
            hidden = hidden.tanh() @ weight[k] + bias[k]
        torch.testing.assert_close(output, hidden)


def test_separate_torsos_match_member_outputs_and_gradients():
    members = [nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.Flatten()) for _ in range(3)]
    stacked_torsos, images = SeparateTorsos(copy.deepcopy(members)), torch.randn(4, 1, 5, 5)
    outputs, expected = stacked_torsos(images), torch.stack([member(images) for member in members])
    torch.testing.assert_close(outputs, expected)
    (outputs + expected).sin().sum().backward()
    gradients = torch.stack([member[0].weight.grad for member in members])
    torch.testing.assert_close(stacked_torsos.stacked[0].weight.grad, gradients, atol=1e-4, rtol=1e-4)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.sampled_from([0, 1, 2, 69, 70]), min_size=1, max_size=9), st.sampled_from([0, 0, 0.5, 1]))
def test_one_hot_lookup_matches_dense_outputs_and_gradients(indices, extra_entry):
    inputs = torch.eye(71, 70)[indices]  # index 70 is all zeros
    inputs[0, 5] = extra_entry
    heads, prior = BatchedHeads(3, [70, 5, 2], nn.Tanh), BatchedHeads(3, [70, 5, 2], nn.Tanh).requires_grad_(False)
    nn.init.normal_(heads.biases[0])
    outputs = heads(inputs), heads(inputs.expand(3, -1, -1))  # the second always uses the dense path
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(*(torch.autograd.grad(output.square().sum(), heads.parameters()) for output in outputs))
    prior(inputs)
    prior.load_state_dict(heads.state_dict())  # must invalidate the cached outputs
    torch.testing.assert_close(prior(inputs), outputs[1])


def test_initialization_matches_bsuite():
    heads = BatchedHeads(20, [400, 50, 2], nn.ReLU)
    for weight, fan_in in ((heads.first_weight, 400), (heads.weights[0], 50)):
        assert weight.abs().max() <= 2 / fan_in**0.5
        assert weight.std().item() == pytest.approx(0.8796 / fan_in**0.5, rel=0.05)  # a normal truncated at 2 std
    assert not any(bias.any() for bias in heads.biases)


def test_shared_torso_gradient_is_averaged_over_heads():
    network = BootstrappedDQN(
        "MlpPolicy", GaussianArmsEnv(), n_heads=4, policy_kwargs={"torso_arch": [8]}, device="cpu"
    ).quantile_net
    weight, obs = network.torso.layers[0].weight, torch.ones(2, 1)
    (scaled,) = torch.autograd.grad(network(obs).sum(), weight)
    (summed,) = torch.autograd.grad(network.heads(network.torso(obs)).sum(), weight)
    assert summed.any()
    torch.testing.assert_close(scaled, summed / 4)


def test_each_head_bootstraps_from_its_own_target_and_prior():
    model = BootstrappedDQN("MlpPolicy", GaussianArmsEnv(), n_heads=2, gamma=0.5, device="cpu", seed=0)
    set_constant_quantiles(model, [[[100], [0]], [[0], [200]]])
    obs = torch.ones(1, 1)
    prior = 3 * model.policy.prior_net(obs)[:, 0]
    targets = model._compute_targets(ReplayBufferSamples(obs, obs, obs, dones=0 * obs, rewards=obs))
    assert prior.abs().min() > 0
    torch.testing.assert_close(targets.flatten(), 1 + 0.5 * (torch.tensor([100, 200]) + prior.diag()))


def test_masked_transitions_do_not_update_a_head():
    model = BootstrappedDQN("MlpPolicy", GaussianArmsEnv(), n_heads=3, learning_starts=50, seed=0).learn(40)
    model.replay_buffer.masks[:] = [True, False, True]
    obs = torch.ones(1, 1, device=model.device)
    before = model.policy.returns(obs)
    model.train(3, 16)
    assert (model.policy.returns(obs) != before).flatten(1).any(dim=1).tolist() == [True, False, True]


def test_active_head_is_constant_within_an_episode():
    """Also during the warm-up, and with a stochastic evaluation in the middle of episodes."""
    model = BootstrappedDQN(
        "MlpPolicy",
        make_vec_env(RandomFrameEnv, 3),
        n_heads=4,
        prior_scale=0,
        gradient_steps=0,
        learning_starts=60,
        seed=0,
    )
    set_constant_quantiles(model, [[[1], [0]], [[0], [1]]] * 2)  # head k takes action k % 2
    steps = []

    def record_step(local, _):
        steps.append((model.active_heads.copy(), local["actions"], local["dones"]))
        return True

    evaluation = EvalCallback(Monitor(RandomFrameEnv()), eval_freq=7, n_eval_episodes=1, deterministic=False, verbose=0)
    with pytest.warns(UserWarning, match="same type"):
        model.learn(600, CallbackList([ConvertCallback(record_step), evaluation]))
    heads, actions, dones = map(np.array, zip(*steps, strict=True))
    changed = heads[1:] != heads[:-1]
    assert not changed[~dones[:-1]].any()
    assert changed[:19].any()
    assert changed[dones[:-1]].mean() == pytest.approx(3 / 4, abs=0.15)
    assert (actions[20:] == heads[20:] % 2).all()
    assert (heads[:, 0] != heads[:, 1]).any()


def test_predict_returns_active_heads_in_state():
    model = BootstrappedDQN("MlpPolicy", GaussianArmsEnv(), n_heads=2, prior_scale=0, seed=0)
    set_constant_quantiles(model, [[[1], [0]], [[0], [1]]])
    obs, starts = np.ones((100, 1)), np.arange(100) < 50
    first, state = model.predict(obs)
    second, _ = model.predict(obs, state, starts)
    assert 0.3 < first.mean() < 0.7
    assert (first == second)[~starts].all()
    assert (first != second)[starts].any()


@pytest.mark.parametrize(("ucb", "action"), [(0.3, 0), (0.4, 1)])
def test_ucb_action_selection(ucb, action):
    # Action 1 has mean 1 and s.d. sqrt(8), so it exceeds a constant 2 once ucb > 0.354.
    model = BootstrappedDQN("MlpPolicy", GaussianArmsEnv(), n_heads=3, prior_scale=0, ucb=ucb)
    set_constant_quantiles(model, [[[2], [-1]], [[2], [-1]], [[2], [5]]])
    assert model.predict(OBS)[0] == action
    assert model.predict(OBS, deterministic=True)[0] == 0


def test_quantile_heads_use_the_dltv_bonus():
    model = BootstrappedDQN("MlpPolicy", GaussianArmsEnv(), n_heads=2, n_quantiles=4, prior_scale=0, c=1, decay=False)
    constant, skewed = [2, 2, 2, 2], [4, 0, 0, 0]  # 2 against 1 + sqrt(2)
    set_constant_quantiles(model, [[constant, skewed], [skewed, constant]])
    assert model.predict(np.ones((2, 1)), state=(np.array([0, 1]),))[0].tolist() == [1, 0]


def test_accepts_all_dltv_arguments_without_inheriting_from_dltv():
    assert not issubclass(BootstrappedDQN, DLTV) and not issubclass(BootstrappedPolicy, DLTVPolicy)
    actual, expected = (get_constructor_parameters(algorithm) for algorithm in (BootstrappedDQN, DLTV))
    different_defaults = {name for name in expected if actual[name].default != expected[name].default}
    assert different_defaults == {"c", "learning_rate", "batch_size", "target_update_interval"}


@pytest.mark.parametrize(("risk_level", "action"), [(None, 1), (0.5, 0)])
def test_greedy_vote_uses_the_risk_measure(risk_level, action):
    options = {"n_heads": 2, "n_quantiles": 4, "prior_scale": 0, "risk_level": risk_level}
    model = BootstrappedDQN("MlpPolicy", GaussianArmsEnv(), **options)
    set_constant_quantiles(model, [[[1, 1, 1, 1], [0, 9, 9, 0]]] * 2)
    assert model.predict(OBS, deterministic=True)[0] == action


@pytest.mark.parametrize(("policy", "kind"), [("CnnPolicy", "image"), ("MultiInputPolicy", "dict")])
def test_separate_torsos_train_and_reload(policy, kind, tmp_path):
    model = BootstrappedDQN(
        policy, CueEnv(kind), n_heads=2, shared_torso=False, batch_size=4, buffer_size=50, learning_starts=8
    )
    first_convolution = next(model.quantile_net.torso.parameters())
    before = first_convolution.detach().clone()
    model.learn(16).save(tmp_path / "agent")
    assert (first_convolution != before).flatten(1).any(dim=1).tolist() == [True, True]
    torch.testing.assert_close(BootstrappedDQN.load(tmp_path / "agent").policy.state_dict(), model.policy.state_dict())


@pytest.mark.parametrize(
    ("rewards", "final_reward", "expected"),
    [
        ([0, 0], 0, 1),
        ([0.25, 0], 0, 0.25),
        ([2, -3], -100, 100),
        ([-0.25, -0.25], 0, 0.25),  # as in Acrobot
        ([-0.25, 0], 0, 1),  # as in DeepSea, before the goal is found
        ([-0.25, 0], 0.5, 0.5),
        ([-8, 0], 0, 8),
    ],
)
def test_reward_scale(rewards, final_reward, expected):
    scale = RewardScale()
    scale.update(np.float32(rewards), np.zeros(2, bool))
    scale.update(np.float32([final_reward]), np.ones(1, bool))
    assert scale.value == expected


def train_on_scaled_rewards(scale, **options):
    env = ScaledReward(gym.make("CartPole-v1"), scale)
    options |= {"n_heads": 2, "batch_size": 8, "learning_starts": 20, "target_update_interval": 8, "n_steps": 2}
    return BootstrappedDQN("MlpPolicy", env, buffer_size=100, seed=0, device="cpu", **options).learn(60)


@settings(derandomize=True, deadline=None, max_examples=4)
@given(st.integers(-20, 20), st.sampled_from([{}, {"n_quantiles": 4, "c": 1}]))
def test_training_is_invariant_to_the_reward_scale(exponent, options):
    scale, obs = 2.0**exponent, torch.ones(1, 4)  # a power of two adds no rounding error
    unscaled, scaled = (train_on_scaled_rewards(factor, **options) for factor in (1, scale))
    assert torch.equal(scaled.policy.returns(obs), scale * unscaled.policy.returns(obs))


@pytest.mark.long
@pytest.mark.parametrize("scale", [0.01, 100])
def test_learns_with_scaled_rewards(scale):
    envs = make_vec_env(lambda: ScaledReward(GaussianArmsEnv([0.5, 1], [0, 0]), scale), 4)
    model = BootstrappedDQN("MlpPolicy", envs, train_freq=1, buffer_size=600, seed=0, device="cpu").learn(600)
    values = model.policy.returns(torch.ones(1, 1)).mean(dim=0).flatten()
    assert values.tolist() == pytest.approx([0.5 * scale, scale], rel=0.05)


def test_normalize_rewards_false_learns_in_reward_units():
    expected, obs = train_on_scaled_rewards(1), torch.ones(1, 4)
    unscaled, scaled = (train_on_scaled_rewards(factor, normalize_rewards=False) for factor in (1, 128))
    assert torch.equal(unscaled.policy.returns(obs), expected.policy.returns(obs))
    assert not torch.allclose(scaled.policy.returns(obs), 128 * expected.policy.returns(obs))


def test_reward_scale_is_saved(tmp_path):
    train_on_scaled_rewards(100).save(tmp_path / "agent")
    assert BootstrappedDQN.load(tmp_path / "agent").policy.reward_scale.value == 100


def test_rewards_from_vec_normalize_are_not_scaled_again():
    envs = VecNormalize(make_vec_env("CartPole-v1"))  # its first rewards are clipped at 10
    assert BootstrappedDQN("MlpPolicy", envs, buffer_size=100).learn(8).policy.reward_scale.value == 1


def test_solves_deep_sea():
    envs = make_vec_env(lambda: gym.make("explore/DeepSea-v0", size=8, mapping_seed=3), 4)
    model = BootstrappedDQN(
        "MlpPolicy", envs, prior_scale=10, train_freq=1, target_update_interval=16, buffer_size=5000, seed=0
    ).learn(3200)
    assert np.mean(model.ep_success_buffer) > 0.5  # a random agent: 1 in 256


@pytest.mark.filterwarnings("ignore")
def test_tracing_disables_the_one_hot_lookup():
    heads, states = BatchedHeads(2, [70, 2], nn.ReLU), torch.eye(70)
    torch.testing.assert_close(torch.jit.trace(heads, states[:1])(states[1:2]), heads(states[1:2]))
