import copy
import subprocess
import sys

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

from explore_wrappers import Bonus, add_bonus
from explore_wrappers.bonuses import BONUSES
from explore_wrappers.bonuses.counts import Counts
from explore_wrappers.utils.serialization import load_state, save_state
from tests.doubles import RandomEnv, RecordingBonus
from tests.helpers import assert_same_state, make_batch, make_bonus, make_random_batch

NUMBERS = spaces.Discrete(100)


@pytest.mark.parametrize(
    ("coef", "expected"),
    [
        ({"start": 1, "end": 0.2, "steps": 8}, [1, 0.6, 0.2, 0.2]),
        ({"start": 2, "half_life": 4}, [2, 1, 0.5, 0.25]),
        (lambda transitions: transitions, [0, 4, 8, 12]),
    ],
)
def test_schedules_count_transitions(coef, expected):
    bonus = make_bonus(RecordingBonus, NUMBERS, coef=coef)
    assert [bonus.compute_reward(make_batch([1] * 4))[0] for _ in range(4)] == pytest.approx(expected)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.lists(st.integers(1, 99), min_size=3, max_size=3), min_size=1, max_size=8), st.booleans())
def test_normalizers_match_their_recursions(steps, first):
    by_return, by_rms = (make_bonus(RecordingBonus, NUMBERS, normalize=name) for name in ("return_std", "rms"))
    returns = [np.zeros(3)]
    for count, raw in enumerate(np.array(steps), 1):
        returns.append(0.99 * returns[-1] + raw)  # per env, and not reset between episodes
        assert by_return.compute_reward(make_batch(raw, first=first)) == pytest.approx(raw / np.std(returns))
        assert by_rms.compute_reward(make_batch(raw)) == pytest.approx(raw / np.sqrt(np.mean(np.square(steps[:count]))))


def test_mean_centered_normalizer_matches_reference_values():
    bonus = make_bonus(RecordingBonus, NUMBERS, normalize="centred")
    assert bonus.compute_reward(make_batch([2, 7])) == pytest.approx((np.array([2, 7]) - 9 / 3) / np.sqrt(53 / 2))
    assert bonus.compute_reward(make_batch([1])) == pytest.approx((1 - 10 / 4) / np.sqrt(54 / 3))


@pytest.mark.parametrize("n_envs", [1, 50, 5000])
def test_constant_bonus_decays_to_zero_when_centered(n_envs):
    bonus = make_bonus(RecordingBonus, NUMBERS, normalize="centred")
    for value in (9, 3):  # the moving average tracks the decrease
        rewards = [bonus.compute_reward(make_batch([value] * n_envs)) for _ in range(15_000 // n_envs)]
    assert np.abs(rewards[-1]).max() < 1e-3 and bonus.relabel_rewards(make_batch([4])) > 0.1


def test_the_median_normalizer_averages_the_last_ten_blocks():
    bonus = make_bonus(RecordingBonus, NUMBERS, normalize="median")
    assert bonus.compute_reward(make_batch([0, 1, 2, 9])).tolist() == [0, 0.5, 1, 4.5]
    for value in range(1, 13):
        rewards = bonus.compute_reward(make_batch([value] * 256))
    assert rewards[0] == 12 / np.mean(range(3, 13)) and bonus.relabel_rewards(make_batch([10**6])) == 100


def test_return_statistics_are_per_env_in_a_partial_batch():
    bonus = make_bonus(RecordingBonus, NUMBERS, normalize="return_std")
    bonus.compute_reward(make_batch([1, 10]))
    assert bonus.compute_reward(make_batch([2], env_ids=[1])) == pytest.approx(2 / np.std([0, 0, 1, 10, 9.9 + 2]))


@pytest.mark.parametrize(("normalize", "one_sample"), [("rms", 1), ("return_std", 2)])
def test_one_sample_and_constant_batches_are_finite(normalize, one_sample):
    assert make_bonus(RecordingBonus, NUMBERS, normalize=normalize).compute_reward(make_batch([7])) == pytest.approx(
        [one_sample]
    )
    assert make_bonus(RecordingBonus, NUMBERS, normalize=normalize).compute_reward(make_batch([0, 0])).tolist() == [
        0,
        0,
    ]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("rdn", {}, "Unknown bonus 'rdn'. Did you mean 'rnd'"),
        (dict, {}, "a name or a Bonus subclass"),
        ("rnd", {"learning_rat": 1}, "Did you mean 'learning_rate'"),
        ("rnd", {"normalize": "std"}, "Choose from: centred, median, none"),
        ("rnd", {"coef": float("nan")}, "coef must be a finite number"),
        ("rnd", {"coef": {"start": 1}}, "start, end and steps"),
        ("rnd", {"batch_size": 0}, "batch_size must be an integer >= 1"),
        ("rnd", {"update_proportion": 2}, "from 0 to 1"),
        ("icm", {"device": "cuda:99"}, "not available"),
        ("hash", {"episodic": "no"}, "True or False"),
        ("hash", {"form": "sqr"}, "Did you mean 'sqrt'"),
        ("hash", {"lifelong": False}, "At least one of episodic and lifelong"),
        ("hash", {"key": "position"}, "use keys="),
        ("rnd", {"encoder": lambda space: None}, "function without arguments"),
        ("hash", {"keys": ["a"]}, "Dict or Tuple"),
    ],
)
def test_invalid_arguments_raise(name, options, message):
    with pytest.raises(ValueError, match=message):
        add_bonus(RandomEnv(), name, **options)


def test_invalid_file_raises_and_preserves_state(tmp_path):
    bonus, rng, path = make_bonus("rnd", batch_size=4), np.random.default_rng(0), tmp_path / "bonus"
    bonus.compute_reward(make_random_batch(rng, 5))
    bonus.save(path)
    valid_bytes, state = path.read_bytes(), load_state(path, kind="bonus", version=2)
    bonus.compute_reward(make_random_batch(rng, 5))
    before = copy.deepcopy(bonus.state_dict())
    del state["normalizer"]  # so that loading fails half way
    corruptions = [
        ("damaged", lambda: path.write_bytes(valid_bytes[:-10])),
        ("damaged", lambda: path.write_bytes(b"")),
        ("checksum", lambda: path.write_bytes(valid_bytes[:-9] + bytes([valid_bytes[-9] ^ 1]) + valid_bytes[-8:])),
        ("bonus = ICM", lambda: make_bonus("icm").save(path)),
        ("saved with networks", lambda: make_bonus("rnd", hidden=7).save(path)),
        ("saved with inputs", lambda: make_bonus("rnd", NUMBERS).save(path)),
        ("version 3", lambda: save_state(path, {}, kind="bonus", version=3)),
        ("is a checkpoint file", lambda: save_state(path, {}, kind="checkpoint", version=1)),
        ("does not fit", lambda: save_state(path, state, kind="bonus", version=2)),
    ]
    for message, corrupt in corruptions:
        corrupt()
        with pytest.raises(ValueError, match=message):
            bonus.load(path)
        assert_same_state(bonus.state_dict(), before)


def test_custom_bonus_scores_and_state_are_validated(tmp_path):
    class InvalidBonus(Bonus):
        def score(self, batch):
            return self.result

        def update(self, batch):
            raise AssertionError

    bonus = make_bonus(InvalidBonus, NUMBERS)
    for bonus.method.result, message in [(1.0, r"shape \(1,\)"), ([np.nan], "Non-finite bonus")]:
        with pytest.raises(ValueError, match=message):
            bonus.compute_reward(make_batch([1]))
    with pytest.raises(ValueError, match="does not define `learned`"):
        bonus.save(tmp_path / "bonus")
    assert isinstance(make_bonus("tests.doubles:RecordingBonus", NUMBERS).method, RecordingBonus)


def test_importing_and_counting_load_neither_torch_nor_a_simulator():
    script = (
        "import sys, gymnasium as gym, explore_wrappers as ew\n"
        "for wrap in (ew.CountBonus, ew.HashBonus):\n"
        "    env = wrap(gym.make('explore/DeepSea-v0')); env.reset(); env.step(0)\n"
        "print({'torch', 'stable_baselines3', 'minigrid', 'envpool', 'ale_py', 'highway_env'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_combinations_are_registered_after_the_other_bonuses():
    assert list(BONUSES)[-3:] == ["disagreement", "sum", "product"]


def test_overridden_methods_of_a_built_in_bonus_are_called():
    class DoubledCounts(Counts):
        def score(self, batch):
            return 2 * super().score(batch)

        def update(self, batch):
            super().update(batch)
            super().update(batch)

    bonus = make_bonus(DoubledCounts, NUMBERS, coef=1, normalize="none", form="inverse")
    assert [bonus.compute_reward(make_batch([4])).item() for _ in range(2)] == pytest.approx([2, 2 / 3])
