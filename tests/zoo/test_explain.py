from pathlib import Path

import numpy as np
import pytest

from explore_wrappers.sb3 import DLTV, BootstrappedDQN
from tests.doubles import GaussianArmsEnv, set_constant_quantiles
from zoo.explain import draw, weigh

OBS = np.ones(1, np.float32)
SMALL = "--env explore/DeepSea-v0 -n 16 --eval-episodes 1 --hyperparams test_episodes:1"


def test_bonus_changes_the_exploration_action_but_not_the_greedy_one():
    model = DLTV("MlpPolicy", GaussianArmsEnv(), n_quantiles=4, c=1, decay=False)
    set_constant_quantiles(model, [[2, 2, 2, 2], [4, 0, 0, 0]])
    decision = weigh(model, OBS, {0: r"$\sure$", 1: "risky"})
    assert decision.to_dict()["actions"][1] == {
        "name": "risky",
        "value": 1,
        "bonus": pytest.approx(2**0.5),
        "exploring_share": 1,
    }
    assert decision.greedy_action == 0

    figure = draw(decision, r"$\not maths$")
    figure.draw_without_rendering()  # invalid mathtext in labels is not parsed
    distributions, scores = figure.axes
    assert sorted(distributions.collections[1].get_positions()) == [0, 0, 0, 4]
    assert [(bar.get_x(), bar.get_width()) for bar in scores.patches] == [(2, 0), (1, pytest.approx(2**0.5))]


@pytest.mark.parametrize(("ucb", "expected_probabilities"), [(0, [2 / 3, 1 / 3]), (1, [0, 1])])
def test_ensemble_decision_includes_each_head(ucb, expected_probabilities):
    model = BootstrappedDQN("MlpPolicy", GaussianArmsEnv(), n_heads=3, prior_scale=0, ucb=ucb)
    set_constant_quantiles(model, [[[2], [-1]], [[2], [-1]], [[2], [5]]])
    decision = weigh(model, OBS)
    assert decision.returns.tolist() == [[2, 2, 2], [-1, -1, 5]]
    assert decision.exploration_probabilities.tolist() == expected_probabilities


def test_explain_command_selects_a_step_and_writes_a_figure(explore):
    run = explore(f"train --algo dltv {SMALL}")["run"]
    result = explore(f"explain {run} --step 3 -o why.png")
    assert (result["step"], len(result["actions"])) == (3, 2)
    assert Path("why.png").read_bytes().startswith(b"\x89PNG")
    values = [[action["value"] for action in explore(f"explain {run} {step}")["actions"]] for step in ("", "--step 0")]
    assert np.ptp(values[0]) >= np.ptp(values[1])
    assert "from 0 to 9" in explore(f"explain {run} --step 10", status=1)
    assert ".png, .svg or .pdf" in explore(f"explain {run} -o why.txt", status=1)


def test_agent_without_a_return_distribution_is_an_error(explore):
    run = explore(f"train --algo dqn {SMALL}")["run"]
    assert "no return distribution" in explore(f"explain {run}", status=1)
