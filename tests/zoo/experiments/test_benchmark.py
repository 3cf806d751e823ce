import csv
from pathlib import Path

import numpy as np
import pytest

from zoo.builders.envs import make_evaluation_env
from zoo.config.suites import Task, read_suite
from zoo.experiments.benchmark import TaskResults, summarize_groups
from zoo.utils import stats

SUITE = """
"=sea <b>": &sea
  group: sparse
  env: explore/DeepSea-v0
  env_kwargs: {size: 2}
  n_timesteps: 64
  min_return: -1
  max_return: 1
same runs: {<<: *sea, group: other, solved_return: -1}
"""


def make_task(**fields):
    return Task(**{"env": "CartPole-v1", "n_timesteps": 1, "min_return": 100, "max_return": 200} | fields)


def test_summary_by_hand():
    results = [
        TaskResults("a", make_task(group="x"), "ppo", "auto", [180, 179, None, 300]),
        TaskResults("b", make_task(group="y", solved_return=110), "ppo", "auto", [110, 120, 130, 50]),
    ]
    rows = summarize_groups(results)
    assert [(row["group"], row["solved"], row["failed"]) for row in rows] == [("x", 2, 1), ("y", 3, 0), ("all", 5, 1)]
    assert [row["iqm"] for row in rows] == pytest.approx([0.795, 0.15, (0.1 + 0.2 + 0.3 + 0.79) / 4])


def test_bootstrap_resamples_within_each_task():
    assert stats.estimate_stratified_interquartile_mean([[0, 0], [1, 1]]) == (0.5, 0.5, 0.5)
    profile = stats.compute_performance_profile([[0, 0], [0.5, 1]], np.array([0.25, 1]))
    assert profile == ([0.5, 0.25], [0.5, 0], [0.5, 0.5])


def test_benchmark_reports_and_resumes(explore, in_process_executor):
    Path("my suite.yml").write_text(SUITE)
    Path("tiny.yml").write_text(Path("tiny.yml").read_text() + "explore/DeepSea-v0: {invalid_key: 1}\n")
    command = "benchmark --suite 'my suite.yml' --bonus none auto --seeds 2 -c tiny.yml -f out"
    output = explore(command)
    assert len(output["runs"]) == 4 and [row["group"] for row in output["groups"][::2]] == ["sparse", "other", "all"]
    first, _, second, _ = output["tasks"]
    assert first["returns"] == second["returns"] and second["solved"] == 2
    assert first["iqm"] == pytest.approx((np.mean(first["returns"]) + 1) / 2)
    page = Path("out/report.html").read_text()
    assert "=sea &lt;b&gt;" in page and "Performance profiles" in page
    assert next(csv.DictReader(Path("out/results.csv").read_text().splitlines()))["task"] == "'=sea <b>"
    repeated = explore(f"{command} --task other")
    assert all(run["skipped"] for run in repeated["runs"]) and repeated["tasks"] == output["tasks"][2:]


def test_failed_run_scores_zero(explore, in_process_executor):
    Path("suite.yml").write_text("a: {env: 'mine:Raises-v0', n_timesteps: 64, min_return: -1, max_return: 1}")
    assert "simulator error" in explore("benchmark --suite suite.yml --seeds 1 -c tiny.yml -f out", status=1)
    assert "0 of 1 (1 failed)" in Path("out/results.md").read_text()


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("", "", "must map task names"),
        ("a:", "", "task a"),
        (SUITE.replace("max_return: 1", "max_return: -1"), "", "must be above min_return"),
        (SUITE.replace("env_kwargs", "env_kwarg"), "", "Did you mean 'env_kwargs'"),
        (SUITE.replace("  n_timesteps: 64\n", ""), "", "n_timesteps: Field required"),
        (SUITE, "--task spars", "Did you mean 'sparse'"),
        (SUITE, "--suite tset", "Did you mean 'test'"),
    ],
)
def test_invalid_suite_is_reported(text, flags, message, explore):
    Path("suite.yml").write_text(text)
    assert message in explore(f"benchmark --suite suite.yml {flags}", status=1)


@pytest.mark.long  # needs the `benchmark` extra
@pytest.mark.parametrize("suite", ["development", "test"])
def test_every_packaged_task_steps(suite):
    for task in read_suite(suite).values():
        env = make_evaluation_env(task.resolve_config("ppo", "none", {}))
        env.reset(seed=0)
        assert np.isfinite(env.step(env.action_space.sample())[1])


def test_packaged_suites_share_no_env():
    development, test = ({task.env for task in read_suite(name).values()} for name in ("development", "test"))
    assert len(test) >= 12 and not development & test
