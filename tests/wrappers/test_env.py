import copy
import pickle
import pydoc
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3 import PPO
from stable_baselines3.common.env_checker import check_env as sb3_check_env
from stable_baselines3.common.env_util import is_wrapped, make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

from explore_wrappers import (
    CountBonus,
    ExemplarBonus,
    HashBonus,
    ICMBonus,
    PseudoCountBonus,
    RNDBonus,
    VIMEBonus,
    add_bonus,
)
from explore_wrappers.bonuses import BONUSES, find_bonus
from explore_wrappers.intrinsic import get_bonus_options
from explore_wrappers.wrappers.option_docs import format_options
from tests.doubles import RandomEnv, RecordingBonus, ScriptedEnv
from tests.helpers import collect_intrinsic_rewards

WRAPPERS = [CountBonus, HashBonus, RNDBonus, ICMBonus]


def test_sb3_logs_and_evaluates_the_extrinsic_return_by_default():
    env = RNDBonus(ScriptedEnv(21), coef=100, normalize="none")
    model = PPO("MlpPolicy", env, n_steps=64, n_epochs=1, policy_kwargs={"net_arch": []}).learn(64)
    assert [episode["r"] for episode in model.ep_info_buffer] == [21, 21, 21]
    assert evaluate_policy(model, env, 2) == (21, 0)


def test_a_monitor_is_added_only_on_request_and_once():
    assert isinstance(CountBonus(Monitor(ScriptedEnv()), monitor=True).env.env, ScriptedEnv)
    assert is_wrapped(CountBonus(ScriptedEnv(), monitor=True), Monitor)
    assert not is_wrapped(CountBonus(ScriptedEnv()), Monitor)


def test_works_as_wrapper_class():
    envs = make_vec_env(ScriptedEnv, 2, wrapper_class=CountBonus, wrapper_kwargs={"coef": 2, "normalize": "none"})
    envs.reset()
    assert envs.step(np.array([0, 0]))[1].tolist() == [3, 3]


def test_seeded_reset_keeps_learned_state():
    env = CountBonus(RandomEnv(gym.spaces.Discrete(9)), coef=1, normalize="none", form="inverse")
    intrinsic_rewards = []
    for _ in range(3):
        env.reset(seed=0)
        intrinsic_rewards.append(env.step(0)[-1]["intrinsic_reward"])
    assert intrinsic_rewards == [1, 1 / 2, 1 / 3]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("is_registered", [True, False])
def test_env_checkers_pass(wrapper, is_registered):
    env = gym.make("explore/DeepSea-v0")
    env = wrapper(env if is_registered else type(env.unwrapped)())
    check_env(env)
    sb3_check_env(env)
    assert env.spec.nondeterministic and not gym.spec("explore/DeepSea-v0").nondeterministic


@pytest.mark.parametrize("wrap", [*WRAPPERS, lambda env, **options: add_bonus(env, "rnd", **options)])
def test_spec_rebuilds_the_wrapper(wrap):
    env = gym.wrappers.TimeLimit(wrap(gym.make("explore/DeepSea-v0", size=4), coef=0.5, seed=3), 3)
    clones = gym.make(env.spec), gym.make(gym.envs.registration.EnvSpec.from_json(env.spec.to_json()))
    expected = collect_intrinsic_rewards("env", env, 8)
    for cloned_env in clones:
        np.testing.assert_array_equal(collect_intrinsic_rewards("env", cloned_env, 8), expected)


@pytest.mark.parametrize(
    ("wrapper", "variant", "method"),
    [
        (HashBonus, "autoencoder", "AutoencoderHash"),
        (PseudoCountBonus, None, "CTS"),
        (PseudoCountBonus, "pixelcnn", "PixelCNN"),
        (ExemplarBonus, None, "AmortisedExemplar"),
        (ExemplarBonus, "k", "KExemplar"),
        (VIMEBonus, None, "VIME"),
    ],
)
def test_named_wrappers_and_their_variants(wrapper, variant, method):
    env = gym.make(wrapper(gym.make("CartPole-v1"), variant=variant).spec)
    assert type(env.bonus.method).__name__ == method
    collect_intrinsic_rewards("env", env, 40)
    np.testing.assert_array_equal(
        collect_intrinsic_rewards("env", reseed_env(copy.deepcopy(env)), 40),
        collect_intrinsic_rewards("env", reseed_env(env), 40),
    )


def test_help_lists_options_defaults_and_references():
    text = pydoc.plaintext.document(RNDBonus)
    for expected in ("extra_layers=2: The number of", "coef='auto': The weight of", "keys=None:", "Burda et al. 2018"):
        assert expected in text
    assert 'Args with variant="pixelcnn":' in PseudoCountBonus.__doc__


@pytest.mark.parametrize("name", BONUSES)
def test_every_option_is_documented(name):
    method = find_bonus(name)
    assert [entry.split("=")[0].strip() for entry in format_options(method)] == list(get_bonus_options(method))


def reseed_env(env):
    env.reset(seed=0)
    return env


def test_spec_accepts_classes_and_functions():
    env = add_bonus(gym.make("FrozenLake-v1"), RecordingBonus, coef=lambda transitions: 2.0)
    assert gym.make(env.spec).bonus.coef == 2


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_copies_are_equal_and_independent(wrapper, clone):
    env = wrapper(gym.make("explore/DeepSea-v0", size=4), **({"batch_size": 4} if wrapper in WRAPPERS[2:] else {}))
    collect_intrinsic_rewards("env", env, 6)
    cloned_env = clone(env)
    np.testing.assert_array_equal(
        collect_intrinsic_rewards("env", cloned_env, 12), collect_intrinsic_rewards("env", env, 12)
    )


def test_statistics_hold_no_bonus_before_and_after_sb3_is_imported():
    script = """
import gymnasium as gym
from explore_wrappers import CountBonus

env = CountBonus(gym.make("MountainCar-v0"), bins=10, coef=100, normalize="none")
recorded = gym.wrappers.RecordEpisodeStatistics(env)
recorded.reset()
assert min(recorded.step(0)[1] for _ in range(200)) > 0
from stable_baselines3 import PPO
model = PPO("MlpPolicy", env, n_steps=256, n_epochs=1).learn(256)
print(*recorded.return_queue, *(episode["r"] for episode in model.ep_info_buffer))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["-200.0", "-200.0"]
