import csv
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import imageio.v2 as imageio
import numpy as np
import pytest
import yaml

from zoo.config.hyperparameters import resolve_config
from zoo.experiments.search_spaces import get_default_space
from zoo.reporting.plots import group_runs, plot_learning_curves, plot_visit_maps
from zoo.storage.run_directory import RunDirectory, find_runs
from zoo.utils import stats

USER_CODE_FLAGS = "--gym-packages mine --conf-file tiny.yml"


def run_in_subprocess(command, status=0):
    """Use a subprocess, because the fork server would outlive the test's working directory."""
    process = subprocess.run([sys.executable, "-m", "zoo", *command.split(), "--json"], capture_output=True, text=True)
    assert process.returncode == status, process.stderr
    return json.loads(process.stdout) if process.stdout else process.stderr


def test_estimates_match_hand_computed_values():
    assert stats.estimate_interquartile_mean([100, 1, 2, 3, 4, 5, 6, -100]).value == 3.5
    assert stats.estimate_probability_of_improvement([1, 2, 3], [2, 0]).value == pytest.approx(4.5 / 6)
    assert stats.estimate_mean([1, 2, 3]) == pytest.approx((2, 2 - 4.302653 / 3**0.5, 2 + 4.302653 / 3**0.5))
    assert stats.estimate_proportion(0, 10) == pytest.approx((0, 0, 1.959964**2 / (10 + 1.959964**2)))
    assert stats.estimate_interquartile_mean([3.0]) == (3.0, None, None) and stats.estimate_interquartile_mean(
        [0, 0]
    ) == (0, 0, 0)
    assert stats.estimate_interquartile_mean([0, 1]) == (0.5, 0, 1)


def test_compare_reports_failures_skips_finished_runs_and_resumes_unfinished_runs(workdir):
    grid = "compare --env Corridor-v0 Raises-v0 Dies-v0 --bonus none mine:PositionBonus --seeds 2 -f out"
    grid += f" {USER_CODE_FLAGS}"
    first = run_in_subprocess(grid, status=1)
    assert [(row["seeds"], row["failed"]) for row in first["results"]] == [(2, 0)] * 2 + [(0, 2)] * 4
    assert first["results"][0]["beats_control"] is None and 0 <= first["results"][1]["beats_control"] <= 1
    page = Path("out/report.html").read_text()
    assert "&lt;b&gt;simulator error" in page and "exit code 7" in page and "Visited states" in page
    assert not re.search(r'(src|href)="(?!data:)', page)
    assert "0 (2 failed)" in Path("out/results.md").read_text()
    assert [row["iqm"] for row in csv.DictReader(Path("out/results.csv").read_text().splitlines())][2:] == [""] * 4

    unfinished_run = Path(first["runs"][0]["run"])
    log = (unfinished_run / "progress.csv").read_text()
    (unfinished_run / "result.json").unlink()
    repeated = run_in_subprocess(grid.replace("Raises-v0 Dies-v0", ""))
    assert [run["skipped"] for run in repeated["runs"]] == [False, True, True, True]
    assert (unfinished_run / "progress.csv").read_text() == log and repeated["results"][:2] == first["results"][:2]


def test_invalid_config_fails_before_any_run_starts(workdir):
    assert "Did you mean 'gamma'" in run_in_subprocess("compare --env CartPole-v1 --hyperparams gama:1", status=1)
    assert not Path("logs").exists()


@pytest.mark.long_unless({"executor": "in_process"})
@pytest.mark.parametrize("executor", ["in_process", "local"])
def test_tune_resumes_prunes_and_writes_an_entry_that_reproduces_the_best_trial(explore, request, executor):
    run_tune = run_in_subprocess
    if executor == "in_process":
        request.getfixturevalue("in_process_executor")
        run_tune = explore
    search = "--search learning_rate:1e-4..1e-1 bonus.coef:0.01..1.0 policy_kwargs.net_arch:[[4],[8,8]]"
    tune = f"tune --env CartPole-v1 --bonus hash --seeds 2 --conf-file tiny.yml {search}"
    assert run_tune(f"{tune} --trials 2")["trials"] == 2
    best = run_tune(f"{tune} --trials 12 --workers 1")
    assert best["trials"] == 12 and best["pruned"] > 0
    assert len(find_runs([Path("logs")])) == 2 * 12 - best["pruned"]
    entry = yaml.safe_load(Path(best["conf_file"]).read_text())["CartPole-v1"]
    assert entry["bonuses"] == {"hash": {"coef": best["values"]["bonus.coef"]}}
    repeat = explore(f"train --env CartPole-v1 --bonus hash --conf-file {best['conf_file']} --seed {best['seeds'][0]}")
    assert repeat["validation"]["mean_return"] == best["scores"][0]
    original = RunDirectory.for_config(Path(best["conf_file"]).parent, RunDirectory(Path(repeat["run"])).read_config())
    assert next(original.last.glob("w*")).read_bytes() == next(Path(repeat["run"]).glob("last/w*")).read_bytes()


@pytest.mark.long
def test_tune_with_user_code_and_the_default_space(workdir):
    best = run_in_subprocess(
        f"tune --env Corridor-v0 --bonus mine:PositionBonus --trials 1 --seeds 1 "
        f"--hyperparams gamma:0.5 {USER_CODE_FLAGS}"
    )
    assert {"learning_rate", "bonus.coef"} <= best["values"].keys() and "gamma" not in best["values"]


def test_algorithm_without_a_search_space_gets_the_generic_one():
    config = resolve_config("ppo", "CartPole-v1", "rnd")[0].model_copy(update={"algo": "unlisted"})
    assert {"gamma", "learning_rate", "bonus.coef"} <= get_default_space(config).keys()


def make_fake_run(name, seed, returns, env="Env-v0", **overrides):
    run = RunDirectory(Path("runs", name))
    with run.lock_for_training(resolve_config("ppo", env, seed=seed, overrides=overrides)[0]):
        rows = "".join(f"{10 * (step + 1)},1,{value}\n" for step, value in enumerate(returns))
        run.progress_file.write_text(f"time/total_timesteps,time/time_elapsed,rollout/ep_rew_mean\n{rows}99,")
    return run


def plot_returns(runs):
    axes = plot_learning_curves(group_runs(runs), ["return"]).axes[0]
    return axes, [text.get_text() for text in axes.get_legend().get_texts()]


def test_runs_of_unequal_length_are_not_padded(workdir):
    axes, legend = plot_returns(
        [make_fake_run("a", 0, [4, 4]), make_fake_run("b", 1, ["", 6, 6, 6]), make_fake_run("c", 2, [])]
    )
    _, any_seed_line, all_seeds_line = axes.lines
    assert legend == ["ppo (2 seeds, 1 to the end)"] and any_seed_line.get_ydata().tolist() == [4, 5, 6, 6]
    np.testing.assert_equal(all_seeds_line.get_ydata(), [np.nan, 5, np.nan, np.nan])


def test_different_settings_are_not_pooled_and_a_duplicate_seed_counts_once(workdir):
    runs = [make_fake_run("a", 0, [1]), make_fake_run("b", 0, [1, 2]), make_fake_run("c", 1, [], gamma=0.5)]
    axes, legend = plot_returns(runs)
    assert sorted(legend) == ["ppo (1 seed)", "ppo, gamma=0.5 (no data)"]
    assert not any(collection.get_paths() for collection in axes.collections)  # one seed has no band


@pytest.mark.parametrize(("suffix", "magic_bytes"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")])
def test_plot_formats_with_a_missing_run_and_special_characters(explore, suffix, magic_bytes):
    make_fake_run("a", 0, [1, 2], env="$\\oops{$-v0")
    assert explore(f"plot runs absent -o out.{suffix} --metric return eval")["files"] == [f"out.{suffix}"]
    assert "no runs in absent" in explore.stderr and Path(f"out.{suffix}").read_bytes().startswith(magic_bytes)
    assert "no runs" in explore("plot absent", status=1) and ".png" in explore("plot runs -o out.txt", status=1)


def test_visit_maps_and_recordings(explore, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    run = explore("train --env explore/DeepSea-v0 --env-kwargs size:4 --conf-file tiny.yml")["run"]
    shutil.move(run, run := "a $run & [more]")
    assert explore(f"plot '{run}'")["files"] == ["curves.png", "curves-visits.png"]
    visits = plot_visit_maps(group_runs([RunDirectory(Path(run))])).subfigs[0].axes[0].images[0].get_array()
    assert visits.sum(axis=1).tolist() == [32] * 4
    assert explore(f"watch '{run}'")["output"] == "agent.gif" and explore(f"watch '{run}' -o 'a b.mp4'")
    for file in ("agent.gif", "a b.mp4"):
        frames = imageio.mimread(file)
        assert len(frames) >= 3 and frames[0].max() > 200 and not np.array_equal(frames[0], frames[1])
