import numpy as np
import pytest
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.type_aliases import ReplayBufferSamples

from explore_wrappers.sb3 import DLTV, BootstrappedDQN
from tests.doubles import GaussianArmsEnv, set_constant_quantiles

OBS = np.ones(1, np.float32)
# Unsorted, as a network's are. Means 2, 1, 0; upper stds 0, sqrt(2), 0; full stds 0, sqrt(3), sqrt(27).
RETURNS = [[2, 2, 2, 2], [4, 0, 0, 0], [3, -9, 3, 3]]


def make_constant_agent(env_steps=100, **options):
    model = DLTV("MlpPolicy", GaussianArmsEnv([0] * 3, [0] * 3), n_quantiles=4, **options)
    set_constant_quantiles(model, RETURNS)
    model.policy.env_steps.fill_(env_steps)
    return model


@pytest.mark.parametrize(
    ("options", "action"),
    [
        # sqrt(ln 100 / 100) = 0.2146, so action 1 wins once c > (2 - 1) / (0.2146 sqrt 2) = 3.295.
        ({"c": 3.28}, 0),
        ({"c": 3.31}, 1),
        ({"c": 3.31, "env_steps": 110}, 0),
        ({"c": 1, "decay": False, "env_steps": 10**6}, 1),
        ({"c": 3.31, "variance": "full"}, 2),  # includes the lower tail: 3.69 against 2.23 and 2
    ],
)
def test_bonus_action_selection(options, action):
    model = make_constant_agent(**options).learn(0)
    assert model.predict(OBS)[0] == action
    assert model._sample_action(0)[0] == [action]
    assert model.predict(OBS, deterministic=True)[0] == 0


@pytest.mark.parametrize(
    ("options", "action"),
    [
        ({}, 2),
        ({"risk_level": 0.5, "risk_measure": "quantile"}, 1),
        ({"risk_level": 0.5}, 0),
    ],
)
def test_risk_sensitive_action_selection(options, action):
    model = make_constant_agent(c=0, **options)
    set_constant_quantiles(model, [[1, 1, 1, 1], [2, -4, 2, 2], [0, 9, 9, 0]])
    assert model.predict(OBS, deterministic=True)[0] == model.predict(OBS)[0] == action
    model.explore_cautiously = False
    assert (model.predict(OBS, deterministic=True)[0], model.predict(OBS)[0]) == (action, 2)


@pytest.mark.parametrize("algorithm", [DLTV, BootstrappedDQN])
@pytest.mark.parametrize(
    ("options", "action"),
    [
        ({"c": 3.31}, 0),
        ({"c": 3.28, "target_bonus": True}, 0),
        ({"c": 3.31, "target_bonus": True}, 1),
        ({"c": 3.31, "target_bonus": True, "double_q": True, "risk_level": 0.25}, 1),
    ],
)
def test_target_bonus_selects_the_action_without_changing_its_quantiles(algorithm, options, action):
    env = GaussianArmsEnv([0] * 3, [0] * 3)
    is_ensemble = algorithm is BootstrappedDQN
    options = options | ({"n_heads": 1} if is_ensemble else {})
    model = algorithm("MlpPolicy", env, n_quantiles=4, prior_scale=0, gamma=0.5, device="cpu", **options)
    set_constant_quantiles(model, [RETURNS] if is_ensemble else RETURNS)
    model.policy.env_steps.fill_(100)
    ones = torch.ones(1, 1)
    targets = model._compute_targets(ReplayBufferSamples(ones, ones, ones, dones=0 * ones, rewards=ones))
    assert targets.flatten().tolist() == [1 + 0.5 * quantile for quantile in RETURNS[action]]


def measure_noisy_arm_fractions(seed, **options):
    model = DLTV(
        "MlpPolicy",
        make_vec_env(lambda: GaussianArmsEnv([1, 0], [0.1, 3]), 16),
        0.05,
        learning_starts=160,
        batch_size=128,
        train_freq=1,
        c=20,
        kappa=0,
        n_quantiles=16,
        policy_kwargs={"net_arch": []},
        seed=seed,
        **options,
    ).learn(12_000)
    choices = model.replay_buffer.actions[: model.replay_buffer.pos]
    return choices[10:110].mean(), choices[-100:].mean()


@pytest.mark.long_unless({"seed": 0})
@pytest.mark.parametrize("seed", range(3))
def test_noisy_suboptimal_arm_is_abandoned_only_with_decay(seed):
    assert measure_noisy_arm_fractions(seed, decay=False)[1] > 0.95
    early, late = measure_noisy_arm_fractions(seed)
    assert early > 0.3
    assert late < 0.05


def test_env_steps_counts_all_envs_and_is_saved_with_the_weights(tmp_path):
    model = DLTV("MlpPolicy", make_vec_env(GaussianArmsEnv, 4), n_quantiles=4).learn(48)
    model.save(tmp_path / "agent")
    resumed = DLTV.load(tmp_path / "agent", make_vec_env(GaussianArmsEnv, 4)).learn(48)
    rebuilt = DLTV("MlpPolicy", GaussianArmsEnv(), n_quantiles=4)
    rebuilt.policy.load_state_dict(resumed.policy.state_dict())
    assert rebuilt.bonus_weight == pytest.approx(50 * np.sqrt(np.log(96) / 96))
    assert resumed.exploration_rate == 0


def test_prior_is_frozen_and_added_to_online_and_target_networks():
    model = DLTV("MlpPolicy", GaussianArmsEnv(), n_quantiles=4, prior_scale=2.0, learning_starts=0, device="cpu")
    obs = torch.ones(1, 1)
    prior = model.policy.prior_net(obs)
    set_constant_quantiles(model.learn(40), [[0] * 4] * 2)
    for target in (False, True):
        torch.testing.assert_close(model.policy.returns(obs, target)[0], 2 * prior.transpose(1, 2))
    assert prior.std() > 0.05
