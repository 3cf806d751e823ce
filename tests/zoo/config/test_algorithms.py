"""One entry in `ALGOS` adds an algorithm."""

import sys
from pathlib import Path

import pytest

from zoo import load_agent
from zoo.config.algorithms import ALGOS

ALGORITHM_CODE = """
from stable_baselines3 import A2C
from explore_wrappers.sb3.algorithms.state import StatefulAlgorithm

class Dummy(StatefulAlgorithm, A2C):
    def __init__(self, *args, dummy_coef: float = 0.5, **kwargs):
        super().__init__(*args, **kwargs)
        self.dummy_coef = dummy_coef
"""


@pytest.fixture(autouse=True)
def register_algorithm(workdir, monkeypatch):
    Path("dummy_algorithm.py").write_text(ALGORITHM_CODE)
    monkeypatch.setitem(ALGOS, "dummy", "dummy_algorithm:Dummy")
    yield
    sys.modules.pop("dummy_algorithm", None)


def test_algorithm_without_a_hyperparameter_file_trains_on_its_defaults(explore):
    result = explore("train --algo dummy --env CartPole-v1 -n 10 --eval-freq -1 --hyperparams test_episodes:1")
    assert "hyperparams/dummy.yml does not exist" in explore.stderr
    model = load_agent(result["run"]).model
    assert (result["steps"], type(model).__name__, model.dummy_coef) == (10, "Dummy", 0.5)


def test_algorithm_without_a_hyperparameter_file_is_listed(explore):
    assert [entry["env"] for entry in explore("list")["entries"] if entry["algo"] == "dummy"] == ["default"]


def test_missing_conf_file_is_an_error(explore):
    assert "no hyperparameter file" in explore("train --algo dummy --env CartPole-v1 -c dummy.yml", status=1)
