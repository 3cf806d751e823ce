"""Scores, tables and plots state what was measured."""

import csv
import json
import os
import shutil
import tracemalloc
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from zoo import load_agent
from zoo.evaluation.episodes import run_episodes, summarize_episodes
from zoo.reporting.plots import group_runs, plot_learning_curves, plot_visit_maps
from zoo.storage.run_directory import RunDirectory, find_runs, read_column

FIXTURES = Path(__file__).parents[2] / "fixtures" / "v1"
PROBE = "--env Probe-v0 --conf-file tiny.yml -n 32"


class ProbeEnv(gym.Env):
    """Returns a reward of 1 at step `length`, where the episode terminates. Actions have no effect."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(self, length=3, is_random=False, success_key="is_success", info_bytes=0, render_mode=None):
        self.length, self.is_random, self.success_key, self.info_bytes = length, is_random, success_key, info_bytes
        self.render_mode = render_mode
        self.observation_space, self.action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count = 0
        return np.float32([self.np_random.random() * self.is_random]), {}

    def step(self, action):
        self.step_count += 1
        terminated = self.step_count == self.length
        info = {self.success_key: terminated, "position": self.np_random.random(2), "log": bytearray(self.info_bytes)}
        return np.zeros(1, np.float32), float(terminated), terminated, False, info

    def render(self):
        return np.zeros((2, 2, 3), np.uint8)


@pytest.fixture(autouse=True)
def register_probe_env(monkeypatch, in_process_executor):
    monkeypatch.setitem(gym.registry, "Probe-v0", gym.envs.registration.EnvSpec("Probe-v0", ProbeEnv))
    monkeypatch.setattr("zoo.agent.check_trusted", lambda *arguments: None)


@pytest.fixture
def get_text(explore, capsys):
    """Runs a command without --json, and returns its standard output."""
    from zoo.cli import app

    def run(command):
        assert not app(command.split(), standalone_mode=False)
        return capsys.readouterr().out

    return run


def test_truncation_is_shown_by_train_eval_watch_export_and_plot(get_text, monkeypatch):
    monkeypatch.setattr("zoo.evaluation.episodes.DEFAULT_MAX_STEPS", 2)
    assert "3 of them truncated by eval_max_steps" in get_text(f"train {PROBE} --seed 0")
    (run,) = find_runs([Path("logs")])
    assert read_column(run.evaluations_file, "eval/episodes_cut")[1] == [2]
    assert "4 of them truncated by eval_max_steps" in get_text(f"eval {run.path} --episodes 4")
    assert "1 of them truncated by --max-steps" in get_text(f"watch {run.path} -o a.gif --max-steps 1")
    agent_line, baseline_line = get_text(f"export {run.path} exported --episodes 5").splitlines()
    assert "5 of them truncated" in agent_line and "5 of them truncated" in baseline_line
    legend = plot_learning_curves(group_runs([run]), ["eval"]).axes[0].get_legend()
    assert "with truncated episodes" in legend.get_texts()[0].get_text()


def test_truncation_is_shown_in_every_format_of_a_comparison(explore):
    (row,) = explore(f"compare {PROBE} --seeds 2 -f out --hyperparams eval_max_steps:2")["results"]
    assert (row["iqm"], row["episodes_cut"], row["episodes"]) == (0, 6, 6)
    for name in ("results.md", "report.html"):
        text = Path("out", name).read_text()
        assert "(6 of 6 episodes truncated)" in text and "eval_max_steps:N" in text
    assert next(csv.DictReader(Path("out/results.csv").read_text().splitlines()))["episodes_cut"] == "6"


@pytest.mark.parametrize(("objective", "expected_count"), [("final", 2), ("mean", 4)])
def test_truncation_is_shown_by_tune(explore, get_text, objective, expected_count):
    command = f"tune {PROBE} -n 128 --seeds 1 --trials 1 --objective {objective} --hyperparams eval_max_steps:2"
    best, message = explore(command), f"{expected_count} episodes truncated"
    assert best["episodes_cut"] == expected_count and message in explore.stderr
    assert message in Path(best["conf_file"]).read_text() and message in get_text(command)


def test_identical_trajectories_are_one_episode_and_equal_returns_are_not(explore, get_text):
    identical, distinct = (explore(f"train {PROBE} --env-kwargs is_random:{value}") for value in ("false", "true"))
    keys = ("episodes", "distinct_episodes", "return_interval")
    assert [identical["test"][key] for key in keys] == [3, 1, None] and identical["test"]["success_interval"] is None
    assert [distinct["test"][key] for key in keys] == [3, 3, [1, 1]] and distinct["test"]["success_interval"][0] < 0.5
    text = get_text(f"eval {identical['run']} --episodes 50")
    assert "1 distinct episode" in text and "[" not in text
    assert explore(f"eval {identical['run']} --episodes 50 --stochastic")["distinct_episodes"] == 2**3


def test_evaluation_memory_does_not_grow_with_the_size_of_info(explore):
    agent = load_agent(explore(f"train {PROBE} --env-kwargs info_bytes:100000")["run"])
    tracemalloc.start()
    try:
        scores = summarize_episodes(run_episodes(agent, 100, 0))
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert scores["mean_return"] == 1 and peak_bytes < 5e6


def test_success_is_read_from_either_key(explore):
    result = explore(f"train {PROBE} --env-kwargs success_key:success")
    assert result["test"]["success_rate"] == 1
    assert read_column(Path(result["run"], "progress.csv"), "rollout/success_rate")[1][-1] == 1


@pytest.mark.parametrize("coefficient", [0, -1, 1])
def test_first_reward_does_not_depend_on_extrinsic_coef(explore, coefficient):
    wrapper = f"\"env_wrapper:{{'explore_wrappers.HashBonus':{{'extrinsic_coef':{coefficient}}}}}\""
    assert explore(f"train {PROBE} --hyperparams {wrapper}")["first_reward_step"] == 3 * 2


def test_visit_map_of_the_unit_square_has_bins_from_the_observed_range(explore):
    run = RunDirectory(Path(explore(f"train {PROBE}")["run"]))
    image = plot_visit_maps(group_runs([run])).subfigs[0].axes[0].images[0]
    assert image.get_array().sum() == 32 and np.count_nonzero(image.get_array()) > 25
    np.testing.assert_allclose(image.get_extent(), [0, 1, 0, 1], atol=0.2)


def test_visit_counts_keep_every_visit_in_bounded_memory():
    from zoo.training.visit_counts import MAX_CELL_COUNT, VisitCounts

    visits, positions = VisitCounts(), np.random.default_rng(0).random((100_000, 2)) * [1e-3, 500]
    for batch in np.split(positions, 10):
        visits.add_positions([*batch, (np.nan, 0)])
    assert 64**2 < len(visits.counts) <= MAX_CELL_COUNT and visits.counts.total() == len(positions)
    np.testing.assert_allclose(np.ptp(list(visits.counts), axis=0), [1e-3, 500], rtol=0.02)


def test_eval_with_a_directory_never_scores_a_pretrained_agent(explore):
    Path("logs").mkdir()
    for directory in ("logs", "absent"):
        assert f"No run under {directory}" in explore(f"eval --env CartPole-v1 -f {directory} --episodes 1", status=1)
    assert explore("eval --env gymnasium:CartPole-v1 --episodes 1") and "pretrained" in explore.stderr


def test_runs_are_found_by_either_spelling_and_past_a_damaged_config(explore):
    run = explore("train --env CartPole-v1 --conf-file tiny.yml -n 32")["run"]
    Path(shutil.copytree(run, "logs/ppo/damaged"), "config.json").write_text("{")
    os.utime("logs/ppo/damaged/progress.csv")
    for env in ("CartPole-v1", "gymnasium:CartPole-v1"):
        assert explore(f"eval --env {env} --episodes 1")["agent"] == run
        assert "Skipping logs/ppo/damaged" in explore.stderr
    assert explore("plot logs")["files"] == ["curves.png"]


def test_second_comparison_reports_all_runs_labelled_by_what_differs(explore):
    command = f"compare {PROBE} --seeds 1 -f out"
    explore(f"{command} --bonus none hash")
    explore(f"{command} --bonus hash -n 64")
    rows = explore(f"{command} --seed 1")["results"]
    assert [(row["bonus"], row["settings"], row["seeds"], row["control_seeds"]) for row in rows[:1]] == [
        ("none", "n_timesteps=32", 2, None)
    ]
    assert {(row["bonus"], row["settings"], row["control_seeds"]) for row in rows[1:]} == {
        ("hash", "n_timesteps=32", 2),
        ("hash", "n_timesteps=64", None),  # no run without the bonus has this budget
    }
    assert all(
        "n_timesteps=64" in Path("out", name).read_text() for name in ("results.md", "results.csv", "report.html")
    )


def test_comparison_does_not_restart_a_run_whose_checkpoint_is_missing(explore):
    command = f"compare {PROBE} --seeds 1 -f out"
    run = RunDirectory(Path(explore(command)["runs"][0]["run"]))
    run.result_file.unlink()
    shutil.rmtree(run.checkpoint_file.parent)
    log = run.progress_file.read_bytes()
    assert "state.safetensors is missing" in explore(command, status=1)
    assert run.progress_file.read_bytes() == log
    (row,) = explore(f"{command} --seed 1")["results"]
    assert (row["seeds"], row["failed"], row["unfinished"]) == (1, 1, 0)


def test_tune_omits_fixed_hyperparameters_from_the_default_space(explore):
    values = explore(f"tune {PROBE} --bonus hash --seeds 1 --trials 1 --hyperparams gamma:0.5")["values"]
    assert {"learning_rate", "bonus.coef"} <= values.keys() and "gamma" not in values


def test_tied_trials_have_no_best_one(explore, get_text):
    command = f"tune {PROBE} --seeds 1 --search learning_rate:1e-4..1e-2"
    assert explore(f"{command} --trials 1")["conf_file"]
    result = explore(f"{command} --trials 2")
    assert (result["conf_file"], result["values"], result["tied"]) == (None, None, 2)
    assert "No best trial" in get_text(f"{command} --trials 2") and not list(Path().rglob("best.yml"))


def test_tune_needs_no_symbolic_link(explore, monkeypatch):
    def deny_symlink(*arguments):
        raise PermissionError("A required privilege is not held by the client")

    monkeypatch.setattr(os, "symlink", deny_symlink)
    assert explore(f"tune {PROBE} --seeds 1 --trials 1")["score"] == 1


def test_version_1_records_are_migrated(monkeypatch):
    monkeypatch.setattr("zoo.storage.migrations.migrate_config", lambda config: config | {"seed": 77})
    run = find_runs([FIXTURES / "compare"])[0]
    assert json.loads(run.result_file.read_text())["format_version"] == 1
    assert run.read_config().seed == 77
    assert run.read_result().format_version == 2 and run.read_result().test["distinct_episodes"] is None
