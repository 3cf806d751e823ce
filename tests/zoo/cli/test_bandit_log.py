import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from explore_wrappers.bandits import LinUCB, Thompson, evaluate_offline
from zoo.cli import app

ARMS = ["007", "=1+1", "$x^{$ é", "NA"]


@pytest.fixture(autouse=True)
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"arm": rng.choice(ARMS, 400), "x": rng.normal(size=400), "propensity": 0.25})
    frame["reward"] = (rng.random(400) < np.where((frame["arm"] == "007") == (frame["x"] > 0), 0.8, 0.2)).astype(int)
    frame.to_csv("log.csv", index=False)
    return frame


def run_command(*arguments, path="log.csv"):
    return CliRunner().invoke(app, ["bandit", *(["--log", path] if path else []), *arguments])


def test_json_matches_evaluate_offline_on_the_rows_after_training(log, tmp_path):
    saved, trained = Thompson(arms=ARMS), LinUCB(arms=ARMS, n_features=1, alpha=0.5, intercept=True)
    saved.update("007", 1)
    saved.save("live.safetensors")
    trained.update(log["arm"][:100], log["reward"][:100], log[["x"]][:100])
    log.rename(columns={"arm": "Item ID"}).to_parquet("log.parquet")
    options = ["--arm-column", "item_id", "--context-columns", "x", "--train-fraction", "0.25", "--json"]
    result = run_command("--policy", "linucb:alpha=0.5", "live.safetensors", "arm:007", *options, path="log.parquet")
    summary = json.loads(result.stdout)
    for label, policy in {"linucb:alpha=0.5": trained, "file:live.safetensors": saved, "arm:007": {"007": 1}}.items():
        expected = evaluate_offline(log[100:], policy, context_columns=["x"]).estimates
        assert summary[label]["estimates"] == {name: pytest.approx(value._asdict()) for name, value in expected.items()}
    assert summary["logged"]["estimates"]["mean"]["value"] == pytest.approx(log["reward"][100:].mean())
    assert not (tmp_path / "logs").exists()


def test_arm_names_stay_text_in_the_table_the_csv_and_the_plot(log):
    result = run_command("--csv", "out/estimates.csv", "--plot", "out/plot.svg")
    table = pd.read_csv("out/estimates.csv").set_index(["policy", "estimator"])
    for arm in ARMS:
        assert f"arm:{arm}" in result.stdout and f"arm:{arm}" in Path("out/plot.svg").read_text(encoding="utf-8")
        assert table["value"][f"arm:{arm}", "replay"] == pytest.approx(log["reward"][log["arm"] == arm].mean())


def test_default_candidate_without_overlap_gets_no_number(log):
    log.assign(propensity=np.where(log["arm"] == "007", 0.25, 1)).to_csv("log.csv", index=False)
    summary = json.loads(run_command("--json").stdout)
    assert "estimates" in summary["arm:007"] and list(summary["arm:NA"]) == ["error"]
    assert "Skipped arm:NA: No overlap" in run_command().stdout


@pytest.mark.parametrize(
    ("arguments", "path", "message"),
    [
        (["--policy", "uniform", "arm:7"], "log.csv", "arm:7: No overlap"),
        ([], "deterministic.csv", "No overlap"),
        (["--policy", "linucb"], "log.csv", "--context-columns"),
        (["--policy", "thomson"], "log.csv", "Did you mean 'thompson'"),
        (["--policy", "ucb1:seed=1"], "log.csv", "--seed"),
        (["--policy", "ucb1", "--train-fraction", "50"], "log.csv", "--train-fraction"),
        (["--policy", "missing.safetensors"], "log.csv", "no bandit policy file"),
        (["--csv", "./log.csv"], "log.csv", "overwrite the log"),
        (["--runs", "5"], "log.csv", "--runs applies to simulations"),
        (["--csv", "out.csv"], None, "--csv needs --log"),
        ([], "missing.csv", "no log file"),
    ],
)
def test_invalid_input_prints_one_error_line(arguments, path, message, log):
    log.assign(propensity=1).to_csv("deterministic.csv", index=False)
    result = run_command(*arguments, path=path)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert message in result.stderr
