import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from explore_wrappers import add_bonus
from explore_wrappers.sb3 import IntrinsicPPO
from explore_wrappers.sb3.losses.reward_scaler import RewardScaler
from explore_wrappers.sb3.networks.observation_normalizer import ObservationNormalizer
from tests.doubles import RecordingBonus, ScriptedEnv
from tests.helpers import assert_same_state

SETTINGS = {"n_steps": 5, "batch_size": 5, "learning_rate": 0, "gamma": 0.5, "intrinsic_gamma": 0.25, "gae_lambda": 1}


def collect_rollout(env, **options):
    """Collect one rollout with constant values: extrinsic 8, intrinsic 4."""
    model = IntrinsicPPO("MlpPolicy", env, **SETTINGS | options)
    with torch.no_grad():
        for head, value in ((model.policy.value_net, 8), (model.policy.intrinsic_value_net, 4)):
            head.weight.zero_(), head.bias.fill_(value)
    return model.learn(5).rollout_buffer


def test_two_head_advantages_and_returns():
    # Step 1 terminates, step 3 is truncated, and the rollout ends after step 4. Each extrinsic reward is 1.
    rollout = collect_rollout(add_bonus(ScriptedEnv(length=2), RecordingBonus))
    assert rollout.rewards[:, 0].tolist() == [[1, 1], [1, 2], [1, 101], [1, 102], [1, 201]]
    extrinsic = [1 + 0.5 * 1, 1, 1 + 0.5 * 5, 1 + 0.5 * 8, 1 + 0.5 * 8]
    intrinsic = [1 + 36.78125 / 4, 2 + 139.125 / 4, 101 + 152.5 / 4, 102 + 202 / 4, 201 + 4 / 4]
    assert rollout.returns[:, 0] == pytest.approx(np.transpose([extrinsic, intrinsic]))
    assert rollout.advantages[:, 0] == pytest.approx(2 * (np.array(extrinsic) - 8) + (np.array(intrinsic) - 4))


def test_episodic_intrinsic_advantages_with_gae_lambda():
    rollout = collect_rollout(
        add_bonus(ScriptedEnv(length=2), RecordingBonus), episodic_intrinsic=True, gae_lambda=0.5, extrinsic_weight=0
    )
    assert rollout.advantages[:, 0] == pytest.approx([-2 - 2 / 8, 2 - 4, 98 + 99 / 8, 102 + 1 - 4, 201 + 1 - 4])


def test_reward_is_extrinsic_without_a_bonus():
    assert collect_rollout(ScriptedEnv(length=2)).rewards[:, 0].tolist() == [[1, 0]] * 5


def test_vec_normalize_scales_both_rewards():
    envs = VecNormalize(
        add_bonus(make_vec_env(ScriptedEnv), RecordingBonus), norm_obs=False, training=False, clip_reward=1e3
    )
    envs.ret_rms.var = 16.0
    assert collect_rollout(envs).rewards[:2, 0] == pytest.approx(np.array([[1, 1], [1, 2]]) / 4)


def test_value_loss_sums_and_updates_both_heads():
    model = IntrinsicPPO("MlpPolicy", add_bonus(ScriptedEnv(), RecordingBonus), **SETTINGS).learn(5)
    batch = next(model._iterate_minibatches())
    loss, terms, _ = model._compute_loss(batch)
    errors = (batch.old_values - batch.returns).square().mean(dim=0)
    assert (loss - terms["policy_gradient_loss"]).item() == pytest.approx(0.5 * errors.sum().item(), rel=1e-5)
    heads = [model.policy.value_net.bias, model.policy.intrinsic_value_net.bias]
    assert all(gradient != 0 for gradient in torch.autograd.grad(loss, heads))


@pytest.mark.parametrize(("bonus", "solves"), [("rnd", True), (None, False)])
@pytest.mark.long_unless({"solves": True})
def test_solves_deep_sea_only_with_a_bonus(bonus, solves):
    envs = make_vec_env(lambda: gym.make("explore/DeepSea-v0", size=14), 16)
    envs = add_bonus(envs, bonus) if bonus else envs
    model = IntrinsicPPO("MlpPolicy", envs, n_steps=64, batch_size=256, learning_rate=1e-3, seed=0).learn(25_000)
    assert (np.mean(model.ep_success_buffer) > 0.8) == solves


def test_reward_scaler_by_hand():
    scaler, gammas = RewardScaler(), np.array([0.5, 0.5])
    rewards = np.array([[[-1, 3]], [[-1, 0]], [[-1, 4]]], np.float32)
    dones, truncated = np.array([[False], [True], [True]]), np.array([[False], [False], [True]])
    normalized, ratios = scaler.normalize(rewards, dones, truncated, gammas, gae_lambda=1)
    # Terminating saves 0.5 / (1 - 0.5) = 1. The sums are (0.5, 1, 0) and (3, 0, 4).
    scales = np.sqrt([1.25 / 3, 25 / 3])
    assert normalized[:, 0] == pytest.approx(np.array([[0, 3], [1, 0], [0, 4]]) / scales) and not ratios.any()
    _, ratios = scaler.normalize(rewards * [1, 7], dones, truncated, gammas, gae_lambda=1)
    assert ratios == pytest.approx([1, 1 / 5])


def test_normalized_rewards_keep_the_meaning_of_an_explicit_coef():
    def get_advantages(normalize_rewards):
        env = add_bonus(
            gym.wrappers.TransformReward(ScriptedEnv(), lambda _: env.unwrapped.t - 2), RecordingBonus, coef=0.1
        )
        model = IntrinsicPPO("MlpPolicy", env, **SETTINGS, normalize_rewards=normalize_rewards)
        for head in (model.policy.value_net, model.policy.intrinsic_value_net):
            torch.nn.init.zeros_(head.weight)
        advantages = model.learn(5).rollout_buffer.advantages
        return advantages / np.abs(advantages).max()

    assert get_advantages(True) == pytest.approx(get_advantages(False), abs=1e-6)


def test_values_in_reward_units_survive_a_change_of_scale():
    env = add_bonus(ScriptedEnv(length=2), RecordingBonus)  # the bonus grows in each episode
    model = IntrinsicPPO("MlpPolicy", env, **SETTINGS, normalize_rewards=True).learn(5)
    assert not model.policy.intrinsic_value_net.weight.any()
    torch.nn.init.ones_(model.policy.intrinsic_value_net.bias)
    previous_scale = model.reward_scaler.scales[1]
    scale = model.learn(5, reset_num_timesteps=False).reward_scaler.scales[1]
    assert scale > 2 * previous_scale
    assert model.policy.intrinsic_value_net.bias.item() * scale == pytest.approx(previous_scale)
    assert model.rollout_buffer.values[..., 1] * scale == pytest.approx(previous_scale)


@pytest.mark.parametrize(
    ("first_step", "step", "total", "expected"),
    [(0, 50_000, 100_000, 1), (50_000, 87_500, 100_000, 0.5), (0, 96_000, 100_000, 0), (100_000, 101_000, 101_000, 1)],
)
def test_adaptive_bonus_fades_at_the_end_of_a_run_but_not_of_a_short_call(first_step, step, total, expected):
    model = IntrinsicPPO("MlpPolicy", add_bonus(ScriptedEnv()), **SETTINGS).learn(5)
    model.planned_steps, model._bonus_scale = 100_000, 3.0
    model._num_timesteps_at_start, model.num_timesteps, model._total_timesteps = first_step, step, total
    assert model._get_bonus_weight() == pytest.approx(3 * expected)


class RareSuccessEnv(ScriptedEnv):
    """Only episode 31 has a reward. Episode 20 costs less than the others."""

    def step(self, action):
        obs, _, terminated, truncated, info = super().step(action)
        return obs, {31: 1, 20: 0}.get(self.episode, -(self.t % 2)), terminated, truncated, info


def test_self_imitation_clones_only_a_rare_success_across_rollouts():
    options = SETTINGS | {"learning_rate": 1e-2, "extrinsic_weight": 0, "vf_coef": 0, "n_epochs": 1}
    model = IntrinsicPPO("MlpPolicy", RareSuccessEnv(), **options, imitation_coef=1, seed=0).learn(90)
    assert model.best_episodes.sample(1)[2] == 0
    obs, actions, weight = model.learn(100, reset_num_timesteps=False).best_episodes.sample(50)
    assert weight == 1 and set(obs.flatten().tolist()) == {3100, 3101, 3102}
    assert model.policy.get_distribution(obs).log_prob(actions).exp().min() > 0.9


def test_trained_zip_without_the_setting_keeps_its_value_heads(tmp_path):
    model = IntrinsicPPO("MlpPolicy", ScriptedEnv(), **SETTINGS).learn(5)
    model.save(tmp_path / "model", exclude=["normalize_rewards", "reward_scaler"])
    loaded = IntrinsicPPO.load(tmp_path / "model", add_bonus(ScriptedEnv())).learn(5)
    assert torch.equal(loaded.policy.value_net.weight, model.policy.value_net.weight)


def test_loaded_weights_keep_their_value_heads():
    source, model = (IntrinsicPPO("MlpPolicy", add_bonus(ScriptedEnv()), **SETTINGS, seed=seed) for seed in (0, 1))
    model.set_parameters(source.get_parameters())
    assert model.learn(5).normalize_rewards
    assert_same_state(model.policy.state_dict(), source.policy.state_dict())


def test_lstm_policy_warns_and_trains_without_imitation():
    with pytest.warns(UserWarning, match="without self-imitation"):
        model = IntrinsicPPO("MlpLstmPolicy", ScriptedEnv(), **SETTINGS, imitation_coef=0.1)
    assert "train/imitation_loss" not in model.learn(5).logger.name_to_value


def test_observation_statistics_match_numpy_and_skip_integers():
    normalizer = ObservationNormalizer(gym.spaces.Dict(x=gym.spaces.Box(-9, 9, (2,)), mode=gym.spaces.Discrete(3)))
    values = torch.tensor([[1.0, 5], [2, 5], [6, 5], [-3, 5], [0, 5]])
    for rows in (values[:2], values[2:]):
        normalizer.update({"x": rows, "mode": None})
    result = normalizer({"x": values, "mode": "unchanged"})
    expected = (values[:, 0].numpy() - 1.2) / values[:, 0].numpy().std()
    assert result["x"].numpy() == pytest.approx(np.stack([expected, np.zeros(5)], axis=1), abs=1e-6)
    assert result["mode"] == "unchanged"


def test_zip_keeps_the_observation_and_reward_scales(tmp_path):
    envs = add_bonus(make_vec_env("MountainCar-v0", 2))
    model = IntrinsicPPO("MlpPolicy", envs, n_steps=32, n_epochs=1, policy_kwargs={"normalize_observations": True})
    model.learn(64).save(tmp_path / "model")
    loaded = IntrinsicPPO.load(tmp_path / "model", envs)
    assert loaded.normalize_rewards and loaded.reward_scaler.step_reward == -1
    assert loaded.policy.observation_normalizer.moments[0].mean[0].item() == pytest.approx(-0.5, abs=0.15)
    assert_same_state(loaded.reward_scaler.state_dict(), model.reward_scaler.state_dict())
