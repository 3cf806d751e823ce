import gymnasium as gym
import pytest

from explore_wrappers.envs.driving_stock import make_highway
from zoo.evaluation.driving import (
    DrivingEpisode,
    describe_driving_report,
    find_slower_action,
    make_driving_report,
    run_driving_episode,
    summarize_driving_episodes,
)
from zoo.evaluation.model_card import format_model_card
from zoo.storage.pretrained import AGENTS_DIRECTORY
from zoo.storage.records import Card, read_record

pytest.importorskip("highway_env")


def make_episode(*speeds, crash=False):
    episode = DrivingEpisode(seed=0)
    for index, speed in enumerate(speeds):
        episode.record_step(0, 0, 0.0, speed, {"speed": speed, "crashed": crash and index == len(speeds) - 1})
    return episode


def test_summary_matches_hand_computed_values():
    report = summarize_driving_episodes([make_episode(20, 30, 30), make_episode(20, crash=True)], step_seconds=0.5)
    assert (report["crash_rate"], report["mean_speed"], report["mean_distance"]) == (0.5, 25, 25)
    assert report["crash_rate_interval"] == pytest.approx([0.0945, 0.9055], abs=1e-4)  # Wilson's, for 1 of 2


def test_identical_episodes_have_no_crash_rate_interval():
    report = summarize_driving_episodes([make_episode(20, 30)] * 50) | {"always_slow": None}
    assert report["crash_rate_interval"] is None and "1 distinct episode" in describe_driving_report(report)


def test_always_decelerating_agent_equals_the_baseline():
    def make_env():
        return gym.make("explore/DrivingSafety-v0", duration=3)

    episodes = [run_driving_episode(make_env(), lambda _: 4, seed) for seed in (5, 6)]
    report = make_driving_report(episodes, make_env)
    assert "always slow" in describe_driving_report(report)
    assert report.pop("always_slow") == report
    assert report["mean_speed"] == pytest.approx(20, abs=0.5)


def test_slower_action_depends_on_the_task():
    assert find_slower_action(make_highway("intersection-v0")) == 0
    assert find_slower_action(make_highway("merge-v0")) == 4
    assert find_slower_action(make_highway("highway-fast-v0", {"action": {"type": "ContinuousAction"}})) is None


def test_env_kwargs_apply_to_the_port_and_the_reference_simulator(explore):
    flags = "--env-kwargs duration:2 vehicles_count:3 --eval-episodes 1 --hyperparams test_episodes:1"
    run = explore(f"train --algo dltv --env explore/DrivingSafety-v0 -n 2100 {flags}")["run"]
    scores = explore(f"eval {run} --episodes 3")
    assert scores["mean_length"] <= 2
    assert scores["crash_rate_interval"][0] <= scores["crash_rate"] < scores["crash_rate_interval"][1]
    assert scores["always_slow"]["mean_distance"] == pytest.approx(41, abs=1)


@pytest.mark.parametrize(
    ("env_id", "env_kwargs"),
    [
        ("explore/DrivingSafety-v0", "lanes_count:5 vehicles_density:2.5 duration:1"),
        ("highway-fast-v0", "\"config:{'lanes_count':5,'vehicles_density':2.5,'duration':1}\""),
    ],
)
def test_eval_env_kwargs_change_a_pretrained_drivers_traffic(env_id, env_kwargs, explore, monkeypatch):
    from highway_env.envs.highway_env import HighwayEnv

    original_step, traffic = HighwayEnv.step, []

    def record_traffic(simulator, action):
        positions = [vehicle.position[0] for vehicle in simulator.road.vehicles]
        traffic.append((len(simulator.road.network.lanes_list()), (positions[-1] - positions[0]) / 20))
        return original_step(simulator, action)

    monkeypatch.setattr(HighwayEnv, "step", record_traffic)
    explore(f"eval --env {env_id} --episodes 1 --env-kwargs {env_kwargs}")
    # The agent's step, then the baseline's. The mean spacing is (12 + 22.5) / 2.5 * exp(-5 / 8) = 7.39 m.
    assert traffic == [(5, pytest.approx(7.39, abs=0.4))] * 2


@pytest.mark.long
@pytest.mark.parametrize(
    ("algo", "env"),
    [
        ("dqn", "highway-fast-v0"),
        ("qrdqn", "merge-v0"),
        ("dltv", "roundabout-v0"),
        ("bootstrapped_dqn", "intersection-v0"),
    ],
)
def test_highway_env_tasks_train_and_report(algo, env, explore):
    flags = "-n 30 --eval-episodes 1 --hyperparams test_episodes:1 learning_starts:10"
    run = explore(f"train --algo {algo} --env {env} {flags}")["run"]
    scores = explore(f"eval {run} --episodes 1")
    assert scores["mean_distance"] > 0
    assert scores["always_slow"]["episodes"] == 1


def test_pretrained_drivers_card_reports_three_traffic_levels():
    card = read_record(Card, AGENTS_DIRECTORY / "DrivingSafety-v0_dltv" / "card.json")
    assert len(card.scores["traffic"]) == 3
    text = format_model_card(card, needs_trust=False, uses_action_masks=False)
    for level, report in card.scores["traffic"].items():
        for name, row in (("Agent", report), ("Always slow", report["always_slow"])):
            assert f"| {level} | {name} | {row['crashes']} of {row['episodes']} |" in text
        assert report["mean_speed"] > report["always_slow"]["mean_speed"]
