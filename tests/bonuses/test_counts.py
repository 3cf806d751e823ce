import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

from explore_wrappers.bonuses.common.count_tables import CountMinSketch, ExactTable
from tests.doubles import VECTOR_SPACE
from tests.helpers import make_batch, make_bonus

STATES = spaces.Discrete(10)


def compute_rewards(bonus, states, episode_starts=()):
    return [
        bonus.compute_reward(make_batch([state], first=step in episode_starts)).item()
        for step, state in enumerate(states)
    ]


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        ("sqrt", [1, 2**-0.5, 1, 3**-0.5]),
        ("inverse", [1, 1 / 2, 1, 1 / 3]),
        ("ucb", [0, 0.832555, 1.482304, 0.961351]),  # sqrt(2 ln t / N) at (t, N) = (1, 1), (2, 2), (3, 1), (4, 3)
    ],
)
@pytest.mark.parametrize("name", ["counts", "hash"])
def test_count_formulas_match_reference_values(name, form, expected):
    assert compute_rewards(
        make_bonus(name, STATES, coef=1, normalize="none", form=form), [4, 4, 7, 4]
    ) == pytest.approx(expected, abs=1e-6)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.lists(st.integers(0, 9), min_size=1, max_size=5), max_size=10))
def test_a_batch_is_scored_before_it_is_counted(batches):
    bonus, earlier = make_bonus("counts", STATES, coef=1, normalize="none"), Counter()
    for states in batches:
        assert bonus.compute_reward(make_batch(states)) == pytest.approx(
            [(earlier[state] + 1) ** -0.5 for state in states]
        )
        earlier.update(states)


@pytest.mark.parametrize("name", ["counts", "hash"])
def test_episodic_bonus_rewards_first_visits_scaled_by_the_lifelong_count(name):
    states, episode_starts = [1, 2, 1, 1, 1], (0, 3)
    assert compute_rewards(
        make_bonus(name, STATES, coef=1, normalize="none", episodic=True), states, episode_starts
    ) == [
        1,
        1,
        0,
        1,
        0,
    ]
    scaled = make_bonus(name, STATES, coef=1, normalize="none", episodic=True, lifelong=True)
    assert compute_rewards(scaled, states, episode_starts) == pytest.approx([1, 1, 0, 3**-0.5, 0])


def test_episodic_counts_are_per_env_and_update_while_frozen():
    bonus = make_bonus("counts", STATES, coef=1, normalize="none", episodic=True, frozen=True)
    bonus.compute_reward(make_batch([1, 2], first=True))
    assert bonus.compute_reward(make_batch([2, 2])).tolist() == [1, 0]
    assert bonus.compute_reward(make_batch([2, 2], first=[True, False])).tolist() == [1, 0]


def test_with_actions_counts_state_action_pairs():
    bonus = make_bonus("counts", STATES, coef=1, normalize="none", form="inverse", with_actions=True)
    steps = [(0, 0, 5), (0, 1, 5), (0, 0, 6)]
    assert [bonus.compute_reward(make_batch([after], [state], [action])).item() for state, action, after in steps] == [
        1,
        1,
        0.5,
    ]


def test_equal_key_function_results_hash_equally():
    values = [(1, 2), np.array([1, 2]), [1.0, np.int8(2)], (2, 1), "1, 2"]
    bonus = make_bonus("counts", STATES, coef=1, normalize="none", form="inverse", key=values.__getitem__)
    assert compute_rewards(bonus, range(5)) == pytest.approx([1, 1 / 2, 1 / 3, 1, 1])
    with pytest.raises(ValueError, match="no stable identity"):
        make_bonus("counts", STATES, key=lambda obs: object()).compute_reward(make_batch([0]))


def test_continuous_observations_need_bins():
    with pytest.raises(ValueError, match=r"bins=.*hash"):
        make_bonus("counts", VECTOR_SPACE)
    with pytest.raises(ValueError, match="each of the 3"):
        make_bonus("counts", VECTOR_SPACE, bins=[2, 2])


def test_bins_discretize_bounded_and_unbounded_dimensions():
    space = spaces.Box(np.array([0, -np.inf]), np.array([1, np.inf]), dtype=np.float64)
    bonus = make_bonus("counts", space, coef=1, normalize="none", form="inverse", bins=np.array([2, 4]))
    points = [(0.1, 0.1), (0.4, 0.9), (0.6, 0.1), (1.0, 0.1), (0.1, -0.1), (0.1, 100), (0.1, 1000), (0.1, 1010)]
    assert compute_rewards(bonus, points) == [1, 0.5, 1, 0.5, 1, 1, 1, 0.5]


def test_keys_are_the_same_in_another_process(tmp_path):
    script = (
        "import sys, gymnasium as gym, explore_wrappers as ew\n"
        "env = ew.CountBonus(gym.make('FrozenLake-v1'), coef=1, normalize='none', key=lambda obs: ('cell', 'any'))\n"
        "env.bonus.load(sys.argv[1]); env.reset(); print(env.step(0)[-1]['intrinsic_reward'])"
    )
    bonus = make_bonus("counts", STATES, normalize="none", key=lambda obs: ("cell", "any"))
    compute_rewards(bonus, [0, 0, 0])
    bonus.save(tmp_path / "bonus")
    assert float(subprocess.check_output([sys.executable, "-c", script, tmp_path / "bonus"])) == 0.5


def test_tables_stay_within_their_limits():
    table, bonus = ExactTable(100), make_bonus("counts", spaces.Discrete(999), episodic=True, max_episode_states=9)
    for key in range(1, 1000):
        table.add([0, key])
        bonus.compute_reward(make_batch([key]))
        assert len(table.counts) <= 100 and len(bonus.method.episodes.counts[0]) <= 10
    assert table.get_counts([0, 999, 1]).tolist() == [999, 1, 0]


def test_sketch_overestimates_when_small_and_is_exact_when_large():
    rng = np.random.default_rng(0)
    keys = rng.integers(2**64, size=500, dtype=np.uint64).tolist()
    counts = rng.integers(1, 5, size=500)
    small, large = CountMinSketch(1024), CountMinSketch(2**14)
    for sketch in (small, large):
        sketch.add([key for key, count in zip(keys, counts, strict=True) for _ in range(count)])
    assert (
        (small.get_counts(keys) >= counts).all()
        and (small.get_counts(keys) > counts).any()
        and (large.get_counts(keys) == counts).all()
    )
