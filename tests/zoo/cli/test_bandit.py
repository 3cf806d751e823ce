import json

import numpy as np
import pytest
from matplotlib.figure import Figure
from typer.testing import CliRunner

from explore_wrappers.bandits import BernoulliBandit, simulate
from zoo.cli import app
from zoo.reporting.bandits import plot_regret


@pytest.fixture(autouse=True)
def use_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_bandit_command(*arguments):
    return CliRunner().invoke(app, ["bandit", "--horizon", "40", "--runs", "6", *arguments])


def test_json_output_matches_simulate_and_writes_no_file(tmp_path):
    spec = "thompson:prior=(2,3),posterior=beta"
    result = run_bandit_command("--policy", "ucb1", spec, "--json")
    regrets = {
        "ucb1": simulate(BernoulliBandit(), "ucb1", 40, 6),
        spec: simulate(BernoulliBandit(), "thompson", 40, 6, prior=(2, 3)),
    }
    expected = {name: {"mean_regret": regret.mean_regret, "stderr": regret.stderr} for name, regret in regrets.items()}
    assert json.loads(result.stdout) == expected
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["Gaussian", "Skewed", "Linear", "Wheel"])
def test_every_env_has_default_policies(name):
    scores = json.loads(run_bandit_command("--env", f"explore/{name}Bandit-v0", "--json").stdout)
    assert len(scores) >= 2
    assert all(score["mean_regret"] > 0 for score in scores.values())


def test_default_output_is_a_table_and_a_plot(tmp_path):
    result = run_bandit_command("--env-kwargs", "means:[0.25,0.5]", "--log-time")
    assert "95% interval" in result.stdout
    assert "Lai-Robbins (asymptotic): 1.91 ln t" in result.stdout
    assert (tmp_path / "logs" / "bandit.png").read_bytes().startswith(b"\x89PNG")


def test_one_run_has_no_interval():
    assert json.loads(run_bandit_command("--runs", "1", "--json").stdout)["ucb1"]["stderr"] is None
    assert "(one run)" in run_bandit_command("--runs", "1").stdout


@pytest.mark.parametrize(("problem_seed", "n_lines"), [(None, 1), (0, 2)])
def test_lai_robbins_line_requires_fixed_arms(problem_seed, n_lines):
    axes = Figure().subplots()
    plot_regret(axes, {"_policy": simulate(BernoulliBandit(problem_seed=problem_seed), "ucb1", 20, 3)}, "")
    assert len(axes.lines) == len(axes.get_legend().get_texts()) == n_lines


def test_data_file_name_is_not_parsed_as_mathtext(tmp_path):
    name = "$x^{$ [data].npz"
    np.savez(name, features=[[1.0], [-1.0]], labels=["yes", "no"])
    result = run_bandit_command("--env", name, "--plot", "out/$a$.svg", "--json")
    assert json.loads(result.stdout)["linucb"]["mean_regret"] < 3
    assert name in (tmp_path / "out" / "$a$.svg").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--policy", "ucb1", "thomson"], "Did you mean 'thompson'"),
        (["--policy", "ucb1:c"], "key:value"),
        (["--policy", "ucb1:c=len('a')"], "c must be a number"),
        (["--policy", "ucb1:runs=3"], "set by the env or the simulation"),
        (["--policy", "ucb1:policy=3"], "Unknown UCB1 option"),
        (["--env-kwargs", "narms:3"], "narms"),
        (["--env", "missing.npz"], "missing.npz"),
        (["--env", "broken.npz"], "numpy.savez"),
        (["--env", "pickled.npz"], "numpy.savez"),
        (["--plot", "regret.txt"], ".png"),
        (["--horizon", "0"], "horizon"),
    ],
)
def test_invalid_input_prints_a_one_line_error(arguments, message, tmp_path):
    (tmp_path / "broken.npz").write_text("not a zip")
    np.savez("pickled.npz", features=[[1.0]], labels=np.array([{}]))
    result = run_bandit_command(*arguments)
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr
    assert result.stderr.count("\n") == 1
