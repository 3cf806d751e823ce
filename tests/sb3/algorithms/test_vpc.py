import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import A2C
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv, VecNormalize

from explore_wrappers import CountBonus, ICMBonus, add_bonus
from explore_wrappers.sb3 import VPC
from explore_wrappers.sb3.losses.policy_gradient import compute_consistency_error

NO_AUXILIARY_LOSSES = {
    **dict.fromkeys(("bonus_coef", "inverse_coef", "forward_coef", "vpc_coef"), 0),
    "policy_kwargs": {"torso_arch": [], "net_arch": [8], "activation_fn": torch.nn.Tanh},
}


class CounterEnv(gym.Env):
    """Observes 1, 2, 3 and terminates; then 5, 6, 7 and is truncated. The rewards are 0.5 and then 2."""

    observation_space, action_space = spaces.Box(0, 9, (1,)), spaces.Discrete(2)
    start = 5

    def reset(self, *, seed=None, options=None):
        self.x = self.start = 6 - self.start
        return np.float32([self.x]), {}

    def step(self, action):
        self.x += 1
        return np.float32([self.x]), 2.0 if self.x in (3, 7) else 0.5, self.x == 3, self.x == 7, {}


def train_with_fixed_weights(**options):
    """phi = x, V = phi / 10, the prediction is 2 phi, and both the policy and the inverse model are uniform."""
    settings = {"n_steps": 4, "batch_size": 4, "learning_rate": 0, "gamma": 0.5, "gae_lambda": 1}
    policy = {"torso_arch": [1], "model_hidden": 1}
    model = VPC("MlpPolicy", CounterEnv(), policy_kwargs=policy, normalize_advantage=False, **settings, **options)
    first, second = model.policy.forward_model.layers
    with torch.no_grad():
        for parameter in model.policy.parameters():
            parameter.zero_()
        model.policy.torso[0].weight[:], model.policy.value_net.weight[:] = 1, 0.1
        first.weight[0, 0], second.weight[:] = 1, 2
    return model.learn(4)


def test_loss_matches_manual_computation():
    model = train_with_fixed_weights(clip_task_reward=True)
    forward = np.array([(2 - 2) ** 2, (4 - 3) ** 2, (10 - 6) ** 2, (12 - 7) ** 2]) / 2  # against true last states
    rewards = np.array([0.5, 1, 0.5 + 5e-4 * 8, 1])  # with the bonus, clipped
    values = np.array([0.1, 0.2, 0.5, 0.6])
    returns = np.array([0.5 + 0.5 * 1, 1, 0.504 + 0.5 * 1.35, 1 + 0.5 * 0.7])  # only the timeout bootstraps
    # The terminal step is excluded, and the truncated one's reward holds no bootstrapped value.
    consistency = [(0.2 - (0.1 - 0.5) / 0.5) ** 2, 0, (1.0 - (0.5 - 0.504) / 0.5) ** 2, (1.2 - (0.6 - 1) / 0.5) ** 2]
    assert model.rollout_buffer.rewards.ravel() == pytest.approx(rewards)
    assert model.rollout_buffer.returns.ravel() == pytest.approx(returns)
    expected = (
        -(returns - values).mean()
        + 0.25 * np.square(returns - values).mean()
        - 0.01 * np.log(2)
        + 0.008 * np.log(2)
        + 0.002 * forward.mean()
        + 0.1 * np.mean(consistency)
    )
    assert model._compute_loss(next(model._iterate_minibatches()))[0].item() == pytest.approx(expected)
    pred = train_with_fixed_weights(vpc_coef=0, clip_task_reward=True)
    assert pred._compute_loss(next(pred._iterate_minibatches()))[0].item() == pytest.approx(
        expected - 0.1 * np.mean(consistency)
    )


def test_consistency_target_has_no_gradient():
    predicted, old = torch.tensor([3.0], requires_grad=True), torch.tensor([2.0], requires_grad=True)
    compute_consistency_error(predicted, old, torch.tensor([1.0]), torch.tensor([False]), 0.5).backward()
    assert predicted.grad.item() == 2 * (3 - 2) and old.grad is None


UPDATED_MODULES = {
    "policy_gradient_loss": {"torso", "lstm", "action_net"},
    "entropy_loss": {"torso", "lstm", "action_net"},
    "value_loss": {"torso", "lstm", "value_net"},
    "inverse_loss": {"torso", "inverse_model"},
    "forward_loss": {"torso", "forward_model"},
    "vpc_loss": {"torso", "lstm", "forward_model", "value_net"},
}


@pytest.mark.parametrize("policy", ["MlpPolicy", "MlpLstmPolicy"])
def test_each_loss_term_updates_the_expected_modules(policy):
    model = VPC(policy, "CartPole-v1", n_steps=32, batch_size=32, n_epochs=1, seed=0).learn(32)
    _, terms, _ = model._compute_loss(next(model._iterate_minibatches()))
    names, parameters = zip(*model.policy.named_parameters(), strict=True)
    assert terms.keys() == UPDATED_MODULES.keys()
    for term, value in terms.items():
        gradients = torch.autograd.grad(value, parameters, retain_graph=True, allow_unused=True)
        updated = {name.split(".")[0] for name, g in zip(names, gradients, strict=True) if g is not None and g.any()}
        assert updated == UPDATED_MODULES[term] - ({"lstm"} if policy == "MlpPolicy" else set()), term


@pytest.mark.parametrize(("policy", "shares_states"), [("MlpPolicy", False), ("MlpLstmPolicy", True)])
def test_minibatches_use_true_next_observations(policy, shares_states):
    envs = make_vec_env("CartPole-v1", 3, env_kwargs={"max_episode_steps": 11})
    model = VPC(policy, envs, n_steps=24, batch_size=24, learning_rate=0, seed=0).learn(72)
    rollout = model.rollout_buffer
    before, after = rollout.frames[:72], rollout.frames[rollout.next_rows]
    torch.testing.assert_close(after[:, 0], before[:, 0] + 0.02 * before[:, 1])  # CartPole's own Euler step
    for batch in model._iterate_minibatches():
        assert (len(batch.observations) < 2 * len(batch.rows)) == shares_states
        torch.testing.assert_close(batch.observations[batch.extras[0]], after[batch.rows])


def train_vpc(env, **options):
    return VPC("MlpPolicy", env, n_steps=16, batch_size=16, n_epochs=1, clip_reward=None, seed=0, **options).learn(32)


def make_cartpole():
    return gym.make("CartPole-v1")


def add_count_bonus(env):
    return CountBonus(env, bins=4)


@pytest.mark.parametrize(
    ("with_icm", "without_icm"),
    [
        (lambda: ICMBonus(make_cartpole()), make_cartpole),
        (lambda: add_count_bonus(ICMBonus(make_cartpole())), lambda: add_count_bonus(make_cartpole())),
        (
            lambda: add_bonus(VecNormalize(make_vec_env(make_cartpole, 2)), "icm"),
            lambda: VecNormalize(make_vec_env(make_cartpole, 2)),
        ),
        (lambda: SubprocVecEnv([lambda: ICMBonus(make_cartpole())]), make_cartpole),
    ],
)
def test_icm_wrapper_is_disabled_during_learn(with_icm, without_icm):
    model, reference = train_vpc(with_icm()), train_vpc(without_icm())
    assert np.array_equal(model.policy.parameters_to_vector(), reference.policy.parameters_to_vector())
    assert model.paid == reference.paid > 0
    assert model.env.step(np.zeros(model.n_envs, int))[3][0]["intrinsic_reward"] != 0  # enabled again
    model.env.close()


def test_zero_bonus_coef_keeps_the_icm_wrapper_enabled():
    env = ICMBonus(make_cartpole(), coef=1, normalize="none")
    model = train_vpc(env, bonus_coef=0)
    assert env.bonus.transitions == 32 and model.paid == 0 and (model.rollout_buffer.rewards > 1).all()


def test_normalized_bonus_values():
    rewards = train_with_fixed_weights(
        normalize_bonus="rms", bonus_coef=0.1, clip_reward=None
    ).rollout_buffer.rewards.ravel()
    scales = np.sqrt(np.cumsum([0, 0.25, 64, 156.25])[1:] / [2, 3, 4])
    assert rewards[1:] == pytest.approx([2, 0.5, 2] + 0.1 * np.array([0.5, 8, 12.5]) / scales)


def test_one_full_batch_epoch_matches_a2c():
    settings = {"n_steps": 20, "gae_lambda": 1, "vf_coef": 0.25, "ent_coef": 0.01, "learning_rate": 1e-4, "seed": 0}
    model = VPC(
        "MlpPolicy",
        make_cartpole(),
        batch_size=20,
        n_epochs=1,
        normalize_advantage=False,
        **settings,
        **NO_AUXILIARY_LOSSES,
    )
    reference = A2C("MlpPolicy", make_cartpole(), use_rms_prop=False, policy_kwargs={"net_arch": [8]}, **settings)
    model.policy.load_state_dict(reference.policy.state_dict(), strict=False)
    for algorithm in (model, reference):
        algorithm.set_random_seed(0)
        algorithm.learn(60)
    weights = reference.policy.state_dict()
    torch.testing.assert_close({name: model.policy.state_dict()[name] for name in weights}, weights, atol=1e-6, rtol=0)


def test_default_clipping_preserves_large_extrinsic_rewards():
    assert train_with_fixed_weights(bonus_coef=1).rollout_buffer.rewards.ravel().tolist() == [0.5, 2, 1, 2]


def test_paper_init_gives_first_rewards_of_the_authors_size():
    """An oracle of their encoder, with Glorot weights on a view padded to 44 x 44, gives 0.21 on average."""
    env = gym.make("explore/MazeA-v0", characters=True)
    policy_kwargs = {"normalize_images": False, "paper_init": True, "lstm_hidden_size": 4, "bfloat16": False}
    model = VPC("CnnLstmPolicy", env, n_steps=4, batch_size=4, learning_rate=0, policy_kwargs=policy_kwargs, seed=0)
    phi = model.policy.encode(torch.as_tensor(env.reset()[0][None]))
    assert model.policy.forward_model.predict(phi, torch.eye(4)[:1]).abs().max() < 0.01
    assert model.policy.lstm.bias_ih_l0.tolist() == [0] * 4 + [1] * 4 + [0] * 8
    assert 0.07 < model.learn(4).paid / 4 < 0.63
