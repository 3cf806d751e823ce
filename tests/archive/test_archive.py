"""Cells, the backward curriculum, the memory limit and stored archives."""

from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from explore_wrappers import add_archive_reset, search_archive
from explore_wrappers.archive.cell_keys import CellKeys, compute_area_weights
from explore_wrappers.archive.cell_table import CellTable
from explore_wrappers.archive.curriculum import BackwardCurriculum
from explore_wrappers.archive.trajectories import Waypoint
from tests.archive.archive_envs import Chain, LockedChain
from tests.helpers import assert_same_state


def make_waypoint(step, total_reward=0.0, parent=None):
    return Waypoint(parent, step, total_reward, None, b"", b"snapshot")


def make_trajectory(length, total_reward=1.0, parent=None):
    for step in range(0 if parent is None else parent.step + 10, length, 10):
        parent = make_waypoint(step, parent=parent)
    return make_waypoint(length, total_reward, parent)


def test_a_cell_keeps_the_higher_return_then_the_shorter_trajectory():
    table = CellTable()
    table.store(7, make_waypoint(10, 1.0), 0)
    table.count_visit(7)
    assert [table.accepts(7, *end) for end in [(2.0, 99), (1.0, 9), (1.0, 10), (0.0, 1)]] == [True, True, False, False]
    table.store(7, make_waypoint(9, 1.0), 0)
    assert table.visit_counts.tolist() == [1]
    table.store(7, make_waypoint(99, 2.0), 0)
    assert table.visit_counts.tolist() == [0]


def test_cells_are_drawn_by_the_inverse_root_of_their_count():
    table, rng = CellTable(), np.random.default_rng(0)
    table.set_cells([0, 1, 2], [make_waypoint(step) for step in range(3)], np.array([0, 3, 15]), np.zeros(3, np.uint64))
    counts = Counter(table.sample(rng).step for _ in range(3500))
    assert [counts[step] / 3500 for step in range(3)] == pytest.approx([4 / 7, 2 / 7, 1 / 7], abs=0.02)
    table.evict_most_visited(1)
    assert table.indices == {0: 0, 1: 1}


def test_a_region_is_drawn_by_its_total_count_and_not_by_its_cell_count():
    table, rng = CellTable(), np.random.default_rng(0)
    for key, (region, count) in enumerate([(2**64 - 1, 0), (5, 3), (2**64 - 1, 15), (9, 99)]):
        table.store(key, make_waypoint(key), region)
        table.visit_counts[key] = count
    table.evict_most_visited(1)
    assert table.get_regions().tolist() == [2**64 - 1, 5, 2**64 - 1]
    counts = Counter(table.sample(rng).step for _ in range(3000))
    # The regions have the weights 1/4 and 1/2, and the cells of the first 1 and 1/4.
    assert [counts[step] / 3000 for step in range(3)] == pytest.approx([4 / 15, 10 / 15, 1 / 15], abs=0.02)


def test_regions_follow_the_scenery_and_survive_a_load(tmp_path):
    def draw_room(position):
        image = np.full((40, 40, 1), 8 + 100 * (position // 8), np.uint8)
        image[:2, position % 8 * 5 :][:, :2] = 255
        return image

    def make_rooms():
        space = spaces.Box(0, 255, (40, 40, 1), np.uint8)
        return add_archive_reset(
            gym.wrappers.TransformObservation(gym.make("FrozenLake-v1", desc=["S" + "F" * 15]), draw_room, space)
        )

    env, loaded_env = make_rooms(), make_rooms()
    search_archive(env, 2000)
    env.archive.save(tmp_path / "archive")
    loaded_env.archive.load(tmp_path / "archive")
    regions = env.archive.cells.get_regions().tolist()
    assert sorted(Counter(regions).values()) == [8, 8]
    assert loaded_env.archive.cells.get_regions().tolist() == regions


def test_area_weights_are_the_overlaps():
    np.testing.assert_allclose(compute_area_weights(3, 2), [[2 / 3, 1 / 3, 0], [0, 1 / 3, 2 / 3]], rtol=1e-6)


def test_an_image_cell_is_the_newest_grey_frame_at_11_by_8_and_12_levels():
    get_key = CellKeys(spaces.Box(0, 255, (2, 80, 110), np.uint8), None, None, None, frame_stack=2)

    def get_changed_key(index, value):
        frames = np.zeros((2, 80, 110), np.uint8)
        frames[index] = value
        return get_key(frames)

    black = get_changed_key(0, 0)
    assert get_changed_key(0, 255) == get_changed_key(np.s_[1, :10, :10], 21) == black
    assert get_changed_key(np.s_[1, :10, :10], 22) == get_changed_key(np.s_[1, :5, :10], 44) != black
    assert get_changed_key(np.s_[1, :10, :10], 33) != get_changed_key(np.s_[1, :10, 10:20], 33)


def test_a_goal_envs_cell_is_its_achieved_goal():
    names = ("observation", "achieved_goal", "desired_goal")
    get_key = CellKeys(spaces.Dict({name: spaces.Box(0, 64, (2,)) for name in names}), None, None, None, 1)
    origin = dict.fromkeys(names, np.zeros(2))
    assert get_key(dict.fromkeys(names, np.full(2, 9.0)) | {"achieved_goal": np.full(2, 0.9)}) == get_key(origin)
    assert get_key(origin | {"achieved_goal": np.full(2, 1.1)}) != get_key(origin)


def test_a_match_moves_the_start_back_and_a_failure_moves_it_forward():
    curriculum = BackwardCurriculum(0.2)
    curriculum.set_demonstration(make_trajectory(500), is_terminal=True)
    assert curriculum.start_step == 490
    curriculum.record_backward_episode(494, True)  # the shift is 10 steps
    assert curriculum.start_step == 484
    curriculum.start_step = 100  # the shift is a tenth of 400 steps
    curriculum.record_backward_episode(150, True)
    curriculum.record_backward_episode(99, False)
    assert curriculum.start_step == 100
    curriculum.record_backward_episode(120, False)
    assert curriculum.start_step == 100 + 20 * 0.2 / 0.8


def test_backward_episodes_start_between_waypoints_and_end_when_they_stall():
    env = add_archive_reset(Chain(length=200, max_steps=400), real_fraction=0.0, episode_steps=3, search_steps=0)
    env.reset()
    while not env.step(1)[2]:
        pass
    starts = []
    for _ in range(40):
        env.archive.curriculum.start_step = 100
        for waypoint in env.archive.curriculum.demonstration.get_path()[1:]:
            if waypoint.step % 10:
                waypoint.snapshot = b""
        env.archive.cells.set_cells([0], env.archive.cells.waypoints[:1], np.zeros(1, int), np.zeros(1, np.uint64))
        if (start := env.reset()[0]) > 0:
            starts.append(start)
            *_, (_, _, _, truncated, info) = (env.step(action) for action in (1, 0, 1, 0))
            assert truncated
            assert info["archive_episode"] == {"r": 0, "l": 4, "start_step": start, "is_success": False}
    assert set(starts) == set(range(100, 110))


def test_only_a_clearly_higher_return_restarts_the_curriculum():
    curriculum, trajectory = BackwardCurriculum(0.1), make_trajectory(200)
    curriculum.set_demonstration(trajectory, True)
    curriculum.start_step = 100
    curriculum.set_demonstration(make_trajectory(160, parent=trajectory.get_path()[12]), True)
    assert curriculum.start_step == 100
    curriculum.set_demonstration(make_trajectory(80, 1.05), True)
    assert curriculum.start_step == 50
    curriculum.set_demonstration(make_trajectory(300, 2.0), True)
    assert curriculum.start_step == 290


@pytest.mark.parametrize("env_class", [Chain, LockedChain])
def test_starts_go_from_cells_to_the_demonstration_to_the_real_start(env_class):
    env = add_archive_reset(env_class(), real_fraction=0.0, episode_steps=4, search_steps=0)
    starts = []
    while not env.archive.is_finished and len(starts) < 400:
        starts.append(env.reset()[0])
        while not any(env.step(1)[2:4]) and (len(starts) > 1 or env.unwrapped.position < 2):
            pass
    assert max(starts) >= 26
    assert env.archive.get_best_trajectory()[:2] == (1.0, [1] * 30)
    assert env.archive.is_finished
    assert not any(env.reset()[1]["from_archive"] for _ in range(10))


def test_real_episodes_get_their_fraction_of_the_steps():
    env = add_archive_reset(Chain(), real_fraction=0.25, episode_steps=5, search_steps=0)
    for _ in range(600):
        env.reset()
        while not any(env.step(0)[2:4]):
            pass
    counts = env.archive.step_counts
    assert counts["real"] / (counts["real"] + counts["cell"]) == pytest.approx(0.25, abs=0.07)


def test_a_termination_is_a_success_if_it_beats_every_timeout():
    archive = add_archive_reset(Chain()).archive
    assert not archive.is_success(-150, -1, None)
    archive.record_timeout(-200)
    assert archive.is_success(-150, -1, None)
    assert not archive.is_success(-200, -1, None)
    assert not archive.is_success(-150, -1, reported_success=False)
    archive = add_archive_reset(Chain(), target_return=5).archive
    assert [archive.is_success(total, 1, True) for total in (4, 5)] == [False, True]


def test_search_steps_run_inside_resets_until_their_budget_is_used():
    env = add_archive_reset(Chain(length=99), search_steps=2500)
    counts = [(env.reset(), env.archive.step_counts["search"])[1] for _ in range(4)]
    assert counts[0] == 0
    assert 2000 <= counts[1] < 2100
    assert 2500 <= counts[2] == counts[3] < 2600


def test_the_search_ends_at_a_terminal_success():
    env = add_archive_reset(Chain())
    for _ in range(4):
        env.reset()
    assert env.archive.get_best_trajectory().total_reward == 1
    assert env.archive.step_counts["search"] < 2100


def test_seed_determines_a_search_without_a_reset():
    envs = [add_archive_reset(gym.make("MountainCar-v0"), seed=0) for _ in range(2)]
    for env in envs:
        search_archive(env, 200)
    assert envs[0].archive.cells.indices == envs[1].archive.cells.indices


def test_evicted_cell_keeps_its_count_across_a_save(tmp_path):
    env, loaded_env = add_archive_reset(Chain(), seed=1), add_archive_reset(Chain(), seed=1)
    search_archive(env, 300)
    cells = env.archive.cells
    index = cells.visit_counts.argmax()
    key, waypoint, count = list(cells.indices)[index], cells.waypoints[index], cells.visit_counts[index]
    cells.evict_most_visited(1)
    env.archive.save(tmp_path / "archive")
    loaded_env.archive.load(tmp_path / "archive")
    cells = loaded_env.archive.cells
    assert key not in cells.indices
    cells.store(key, waypoint, 0)
    cells.store(key ^ 1, waypoint, 0)
    assert count > 0 and cells.visit_counts[-2:].tolist() == [count, 0]


@pytest.mark.long
def test_memory_stays_below_max_bytes_and_the_search_still_succeeds():
    success_count = 0
    for seed in range(5):
        env = add_archive_reset(gym.make("MountainCar-v0"), bins=24, max_bytes=300_000, seed=seed)
        for _ in range(25):
            search_archive(env, 300)
            assert env.archive.measure_bytes() <= 300_000
            assert all(waypoint.snapshot for waypoint in env.archive.cells.waypoints)
        assert len(env.archive.cells.evicted_keys) > 0
        success_count += env.archive.get_best_trajectory() is not None
    assert success_count >= 4


@pytest.mark.parametrize("env_class", [Chain, LockedChain])
def test_a_loaded_archive_continues_as_the_saved_one(env_class, tmp_path):
    env, loaded_env = add_archive_reset(env_class(), seed=1), add_archive_reset(env_class(), seed=2)
    search_archive(env, 600)
    env.archive.save(tmp_path / "archive")
    loaded_env.archive.load(tmp_path / "archive")
    assert loaded_env.archive.get_best_trajectory() == env.archive.get_best_trajectory() is not None
    for item in (env, loaded_env):
        search_archive(item, 200)
    assert_same_state(env.archive.state_dict(), loaded_env.archive.state_dict())


@pytest.mark.parametrize(
    ("size", "options", "name"),
    [(5, {}, "env_kwargs"), (4, {"bins": 3}, "bins"), (4, {"restore": "replay"}, "restore")],
)
def test_loading_into_another_env_or_other_cells_raises(size, options, name):
    state = add_archive_reset(gym.make("explore/DeepSea-v0", size=4)).archive.state_dict()
    with pytest.raises(ValueError, match=f"The stored archive has {name}="):
        add_archive_reset(gym.make("explore/DeepSea-v0", size=size), **options).archive.load_state_dict(state)


@pytest.mark.parametrize(
    "options",
    [{"real_fraction": 2}, {"episode_steps": 0}, {"max_bytes": 9}, {"restore": "clone"}, {"key": "x"}, {"seed": -1}],
)
def test_an_invalid_option_raises_and_names_itself(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        add_archive_reset(Chain(), **options)
