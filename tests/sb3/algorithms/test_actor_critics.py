"""PPO's parity with SB3, and the behaviour that IntrinsicPPO and VPC share."""

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3
import torch
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import VecFrameStack

from explore_wrappers.sb3 import PPO, VPC, IntrinsicPPO
from explore_wrappers.sb3.losses.policy_gradient import compute_clipped_surrogate, compute_gae
from tests.doubles import VECTOR_SPACE, DelayedRecallEnv, GaussianArmsEnv, RandomEnv
from tests.helpers import needs_gpu

AGENTS = [IntrinsicPPO, VPC]
TINY = {"n_steps": 12, "batch_size": 12, "n_epochs": 2, "seed": 0}
IMAGE = spaces.Box(0, 255, (36, 36, 3), np.uint8)
ACTIONS = [spaces.Discrete(3), spaces.Box(-2, 2, (2,)), spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(2)]


@pytest.mark.parametrize(
    ("env", "options"),
    [
        ("CartPole-v1", {"ent_coef": 0.01, "clip_range_vf": 0.1}),
        ("CartPole-v1", {"target_kl": 1e-4, "normalize_advantage": False}),
        ("Pendulum-v1", {"use_sde": True, "sde_sample_freq": 4}),
    ],
)
def test_ppo_matches_sb3(env, options):
    models = []
    for algo in (stable_baselines3.PPO, PPO):
        model = algo("MlpPolicy", make_vec_env(env, 2), n_steps=32, batch_size=16, n_epochs=3, seed=0, **options)
        model.set_logger(configure(None, []))
        models.append(model.learn(128, log_interval=None))
    reference, model = models
    torch.testing.assert_close(model.policy.state_dict(), reference.policy.state_dict(), atol=2e-5, rtol=0)
    assert model.logger.name_to_value == pytest.approx(reference.logger.name_to_value, rel=1e-3, abs=1e-5)


def test_fast_categorical_matches_torch():
    distribution = PPO("MlpPolicy", "CartPole-v1").policy.action_dist
    logits = torch.tensor([[0.0, 1.0, -torch.inf]])
    reference = torch.distributions.Categorical(logits=logits)
    distribution.proba_distribution(logits)
    torch.testing.assert_close(distribution.distribution.probs, reference.probs)
    torch.testing.assert_close(distribution.entropy(), reference.entropy())
    assert distribution.mode().tolist() == [1]


def test_clipped_surrogate_values():
    surrogate = compute_clipped_surrogate(torch.tensor([1.5, 1.5, 0.5, 0.5]), torch.tensor([2.0, -2, 2, -2]), 0.2)
    assert surrogate.tolist() == pytest.approx([2.4, -3, 1, -1.6])


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.integers(0, 2**31), st.integers(1, 9), st.floats(0, 1), st.floats(0, 1))
def test_gae_is_the_discounted_td_error_sum_within_an_episode(seed, steps, gamma, gae_lambda):
    rng = np.random.default_rng(seed)
    (rewards, values, next_values), dones = rng.normal(size=(3, steps)), rng.random(steps) < 0.3
    errors = rewards + gamma * next_values - values
    expected = [
        sum((gamma * gae_lambda) ** (k - t) * errors[k] for k in range(t, steps) if not dones[t:k].any())
        for t in range(steps)
    ]
    assert compute_gae(rewards, values, next_values, dones, gamma, gae_lambda) == pytest.approx(expected, abs=1e-4)


CASES = [("Mlp", VECTOR_SPACE, actions) for actions in ACTIONS] + [
    ("Mlp", spaces.Discrete(4), ACTIONS[0]),
    ("Cnn", IMAGE, ACTIONS[1]),
    ("MultiInput", spaces.Dict({"image": IMAGE, "vector": VECTOR_SPACE, "cell": spaces.Discrete(3)}), ACTIONS[0]),
]


@pytest.mark.parametrize("algo", AGENTS)
@pytest.mark.parametrize("lstm", ["", "Lstm"])
@pytest.mark.parametrize(("kind", "observations", "actions"), CASES)
def test_policy_trains_saves_and_predicts(algo, lstm, kind, observations, actions, tmp_path):
    envs = make_vec_env(lambda: RandomEnv(observations, actions), 2)
    model = algo(f"{kind}{lstm}Policy", envs, policy_kwargs={"lstm_hidden_size": 8} if lstm else None, **TINY)
    before = model.policy.parameters_to_vector()
    assert (model.learn(24).policy.parameters_to_vector() != before).mean() > 0.1
    model.save(tmp_path / "agent")
    loaded = algo.load(tmp_path / "agent", make_vec_env(lambda: RandomEnv(observations, actions), 1))
    obs = observations.sample()
    (actual, state), (expected, _) = model.predict(obs, deterministic=True), loaded.predict(obs, deterministic=True)
    assert np.array_equal(actual, expected) and actual.shape == actions.shape and (state is None) == (not lstm)
    assert loaded.learn(12, reset_num_timesteps=False).num_timesteps == 36


@pytest.mark.parametrize("algo", AGENTS)
@pytest.mark.parametrize(("policy", "length"), [("MlpPolicy", None), ("MlpLstmPolicy", 4), ("MlpLstmPolicy", None)])
def test_training_outputs_match_rollout_outputs(algo, policy, length):
    """Across episode starts and rollouts, and under VecFrameStack, which reuses its array."""
    envs = VecFrameStack(make_vec_env("CartPole-v1", 3, env_kwargs={"max_episode_steps": 9}), 2)
    model = algo(policy, envs, learning_rate=0, sequence_length=length, device="cpu", **TINY).learn(72)
    visited_rows = []
    for batch in model._iterate_minibatches():
        evaluation = model._evaluate_batch(batch)
        torch.testing.assert_close(evaluation.log_prob, batch.old_log_prob)
        torch.testing.assert_close(evaluation.values, batch.old_values)
        visited_rows += batch.rows.tolist()
    assert sorted(visited_rows) == list(range(36))


@pytest.mark.parametrize("algo", AGENTS)
def test_lstm_learns_delayed_recall(algo):
    options = {"n_steps": 12, "batch_size": 96, "n_epochs": 4, "learning_rate": 5e-3, "seed": 0}
    model = algo("MlpLstmPolicy", make_vec_env(DelayedRecallEnv, 16), policy_kwargs={"lstm_hidden_size": 16}, **options)
    assert evaluate_policy(model.learn(3000), make_vec_env(DelayedRecallEnv, 3, seed=9), 60)[0] == 1


class TargetActionEnv(gym.Env):
    """One-step episodes. The reward is minus half the distance between the action and the observation."""

    observation_space = action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.target = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.target, {}

    def step(self, action):
        return self.target, -abs(action - self.target).item() / 2, True, False, {}


@pytest.mark.long_unless({"algo": IntrinsicPPO})
@pytest.mark.parametrize("algo", AGENTS)
def test_learns_continuous_actions(algo):
    model = algo(
        "MlpPolicy", make_vec_env(TargetActionEnv, 16), n_steps=16, n_epochs=4, learning_rate=1e-3, seed=0
    ).learn(10_000)
    assert (
        evaluate_policy(model, make_vec_env(TargetActionEnv, 1, seed=9), 50)[0] > -0.1
    )  # the zero action scores -0.25


@pytest.mark.parametrize("algo", AGENTS)
def test_callbacks_and_logs_work_with_sde(algo):
    callback = EvalCallback(make_vec_env(TargetActionEnv), eval_freq=6, n_eval_episodes=1, verbose=0)
    model = algo(
        "MlpLstmPolicy", make_vec_env(TargetActionEnv), use_sde=True, policy_kwargs={"squash_output": True}, **TINY
    )
    model.learn(24, callback)
    assert callback.best_mean_reward > -1 and {"train/approx_kl", "train/std"} <= model.logger.name_to_value.keys()


@pytest.mark.parametrize("algo", AGENTS)
@pytest.mark.parametrize(
    ("policy", "options", "message"),
    [
        ("MlpPolicy", {"sequence_length": 5}, "must divide n_steps"),
        ("MlpPolicy", {"policy_kwargs": {"share_features_extractor": False}}, "one encoder"),
        (stable_baselines3.ppo.MlpPolicy, {}, "Subclass explore_wrappers.sb3"),
    ],
)
def test_invalid_arguments_raise(algo, policy, options, message):
    with pytest.raises(ValueError, match=message):
        algo(policy, "CartPole-v1", **TINY, **options)


def test_divergent_loss_raises():
    env = gym.wrappers.TransformReward(gym.make("CartPole-v1"), lambda _: 1e30)
    with pytest.raises(ValueError, match="huge observations and rewards"):
        PPO("MlpPolicy", env, **TINY).learn(12)


@needs_gpu
@pytest.mark.parametrize("algo", AGENTS)
def test_cuda_rollout_stores_uint8_frames_on_device(algo):
    model = algo("CnnLstmPolicy", RandomEnv(IMAGE), device="cuda", **TINY).learn(24)
    assert model.rollout_buffer.frames.is_cuda and model.rollout_buffer.frames.dtype == torch.uint8


@pytest.mark.parametrize("algo", AGENTS)
def test_bfloat16_features_approximate_float32(algo):
    pixels = torch.randint(256, (16, 3, 36, 36), dtype=torch.uint8)
    bfloat16_policy, float32_policy = (
        algo("CnnPolicy", RandomEnv(IMAGE), policy_kwargs={"bfloat16": enabled}, **TINY).policy
        for enabled in (True, False)
    )
    pixels = pixels.to(float32_policy.device)
    actual, expected = bfloat16_policy.encode(pixels), float32_policy.encode(pixels)
    assert actual.dtype == torch.float32 and 0 < (actual - expected).norm() < 0.02 * expected.norm()
    torch.testing.assert_close(expected, float32_policy.features_extractor(pixels / 255))


class BrightPatchEnv(gym.Env):
    """One-step episodes. The rewarded action is the half of a noisy image that has a bright patch."""

    observation_space, action_space = IMAGE, spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = self.np_random.integers(2)
        self.image = self.np_random.integers(100, size=IMAGE.shape, dtype=np.uint8)
        self.image[14:22, 5 + 18 * self.side : 13 + 18 * self.side] = 255
        return self.image, {}

    def step(self, action):
        return self.image, float(action == self.side), True, False, {}


@pytest.mark.long_unless({"algo": PPO}, {"algo": IntrinsicPPO})
@pytest.mark.parametrize("algo", [PPO, *AGENTS])
def test_learns_from_pixels(algo):
    model = algo("CnnPolicy", make_vec_env(BrightPatchEnv, 16), n_steps=8, n_epochs=3, seed=0).learn(1200)
    assert evaluate_policy(model, make_vec_env(BrightPatchEnv, 1, seed=9), 30)[0] == 1


@pytest.mark.parametrize("algo", AGENTS)
def test_learns_with_nonzero_discrete_start(algo):
    env = GaussianArmsEnv(means=(0, 1, 0), stds=(0, 0, 0), start=7)
    model = algo("MlpPolicy", env, learning_rate=0.01, **TINY).learn(240)
    assert model.predict(env.reset()[0], deterministic=True)[0] == 8


@pytest.mark.parametrize("algo", AGENTS)
def test_multi_discrete_start_applies_per_dimension(algo):
    env = RandomEnv(VECTOR_SPACE, spaces.MultiDiscrete([2, 3], start=[5, -9]))
    model = algo("MlpPolicy", env, **TINY).learn(12)
    actions = [*model.rollout_buffer.env_actions[:, 0], model.predict(env.reset()[0])[0]]
    assert all(action in env.action_space for action in actions)
