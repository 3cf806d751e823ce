"""A bonus uses its run's seed, and loads only state that was saved with compatible options."""

import copy
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3 import DQN, SAC
from stable_baselines3.common.env_util import make_vec_env

from explore_wrappers import Bonus, HashBonus, add_bonus
from explore_wrappers.sb3 import QRDQN, BonusReplayBuffer
from tests.doubles import RandomEnv
from tests.helpers import assert_same_state, make_bonus


def get_projection(bonus):
    return bonus.method.simhash.projection.tolist()


def get_expected_projection(seed):
    return get_projection(make_bonus("hash", seed=seed))


def test_each_sub_envs_bonus_takes_that_envs_seed():
    envs = make_vec_env(RandomEnv, 2, seed=5, wrapper_class=HashBonus)
    envs.reset()
    assert [get_projection(bonus) for bonus in envs.get_attr("bonus")] == [*map(get_expected_projection, (5, 6))]
    assert get_expected_projection(5) != get_expected_projection(6)


@pytest.mark.parametrize(("options", "expected_seed"), [({}, 7), ({"seed": 0}, 0)])
def test_a_shared_bonus_takes_the_runs_seed_unless_it_has_its_own(options, expected_seed):
    vec_env = add_bonus(make_vec_env(RandomEnv, 2), "hash", **options)
    DQN("MlpPolicy", vec_env, buffer_size=10, seed=7).learn(2)
    (vector_env := add_bonus(gym.vector.SyncVectorEnv([RandomEnv] * 2), "hash", **options)).reset(seed=7)
    replay = {
        "replay_buffer_class": BonusReplayBuffer,
        "replay_buffer_kwargs": {"bonus": "hash", "bonus_kwargs": options},
    }
    replay_buffer = DQN("MlpPolicy", RandomEnv(), buffer_size=10, seed=7, **replay).replay_buffer
    for owner in (vec_env, vector_env, replay_buffer):
        assert get_projection(owner.bonus) == get_expected_projection(expected_seed)


def test_a_seeded_reset_does_not_discard_a_loaded_bonus(tmp_path):
    make_bonus("hash", seed=3).save(tmp_path / "bonus")
    (env := HashBonus(RandomEnv())).bonus.load(tmp_path / "bonus")
    env.reset(seed=1)
    assert get_projection(env.bonus) == get_expected_projection(3)


def get_first(obs):
    return obs[0]


def get_second(obs):
    return obs[1]


@pytest.mark.parametrize(
    ("name", "saved", "other"),
    [
        ("rnd", {"normalize": "return_std"}, {}),
        ("counts", {"key": get_first}, {"key": get_second}),
        ("counts", {"key": lambda obs: obs[0]}, {"key": lambda obs: obs[1]}),
        ("counts", {"key": partial(np.round, decimals=1)}, {"key": partial(np.round, decimals=2)}),
        ("counts", {"key": get_first}, {"bins": 4}),
        ("hash", {"form": "inverse"}, {}),
        ("hash", {"episodic": True}, {}),
        ("hash", {"episodic": True, "lifelong": True}, {"episodic": True}),
        ("noveld", {"alpha": 0.1}, {}),
        ("exemplar", {"form": "sqrt"}, {}),
        ("sum", {"parts": {"hash": {"form": "ucb"}, "rnd": {}}}, {"parts": ["hash", "rnd"]}),
    ],
)
def test_a_file_saved_under_other_options_is_rejected(name, saved, other, tmp_path):
    make_bonus(name, **saved).save(path := tmp_path / "bonus")
    make_bonus(name, **saved).load(path)
    bonus = make_bonus(name, **other)
    coef = bonus.coef
    with pytest.raises(ValueError, match="saved with"):
        bonus.load(path)
    assert bonus.coef == coef


def test_training_options_and_explicit_defaults_may_differ(tmp_path):
    make_bonus("noveld").save(tmp_path / "bonus")
    bonus = make_bonus("noveld", learning_rate=0.1, batch_size=2, coef=5, alpha=0.5, features=128, seed=4)
    bonus.load(tmp_path / "bonus")
    assert_same_state(bonus.method.networks.state_dict(), make_bonus("noveld").method.networks.state_dict())


def make_replay_model(algorithm, bonus="rnd", **bonus_kwargs):
    env = RandomEnv(action_space=spaces.Box(-1, 1, (1,)) if algorithm is SAC else None)
    replay = {"bonus": bonus, "bonus_kwargs": bonus_kwargs}
    options = {"buffer_size": 50, "learning_starts": 99, "policy_kwargs": {"net_arch": []}}
    return algorithm("MlpPolicy", env, replay_buffer_class=BonusReplayBuffer, replay_buffer_kwargs=replay, **options)


@pytest.mark.parametrize("algorithm", [SAC, QRDQN])
def test_model_save_keeps_the_replay_bonus_and_its_schedule(algorithm, tmp_path):
    model = make_replay_model(algorithm, coef={"start": 1, "end": 0, "steps": 80}).learn(40)
    for _ in range(2):  # a loaded model saves it again
        expected = model.replay_buffer.bonus.state_dict()
        model.save(tmp_path / "model")
        model = algorithm.load(tmp_path / "model")
        assert model.replay_buffer.bonus.coef == 0.5
        assert_same_state(model.replay_buffer.bonus.state_dict(), expected)
    other_bonus = {"replay_buffer_kwargs": {"bonus": "hash"}}
    with pytest.raises(ValueError, match="replay_bonus_state=None"):
        algorithm.load(tmp_path / "model", **other_bonus)
    assert (
        algorithm.load(tmp_path / "model", replay_bonus_state=None, **other_bonus).replay_buffer.bonus.transitions == 0
    )


def test_a_copied_model_saves_its_own_bonus(tmp_path):
    copy.deepcopy(make_replay_model(DQN, "hash")).learn(8).save(tmp_path / "model")
    assert DQN.load(tmp_path / "model").replay_buffer.bonus.transitions == 8


def test_model_saves_without_an_unserializable_bonus(tmp_path):
    class UnsavedBonus(Bonus):
        def score(self, batch):
            return np.ones(len(batch))

        def update(self, batch):
            pass

    with pytest.warns(UserWarning, match="without its replay bonus"):
        make_replay_model(DQN, UnsavedBonus).learn(4).save(tmp_path / "model")
    assert DQN.load(tmp_path / "model").num_timesteps == 4
