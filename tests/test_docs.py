"""The examples in the README, in docs/ and in docstrings run, and produce their documented results."""

import ast
import doctest
import importlib
import math
import os
import re
import runpy
import shlex
import subprocess
import sys
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import typer
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from typer.testing import CliRunner

import explore_wrappers
import zoo
from explore_wrappers import bandits, sb3
from explore_wrappers.bonuses import BONUSES, find_bonus
from explore_wrappers.intrinsic import get_bonus_options
from explore_wrappers.utils.introspection import get_constructor_parameters
from manual.notebook import NOTEBOOK_PATH, convert_to_notebook
from zoo.builders.model import check_config
from zoo.cli import COMMANDS, app
from zoo.config.algorithms import ALGOS
from zoo.config.hyperparameters import read_entries, resolve_config
from zoo.storage.pretrained import find_pretrained

ROOT = Path(__file__).parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
}
DOCTEST_MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for package in ("explore_wrappers", "zoo")
    for path in sorted((ROOT / package).rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]
BONUS_NAMES = sorted(BONUSES.keys() - {"auto", "sum", "product"})
AGENT_CLASSES = {
    "qrdqn": sb3.QRDQN,
    "dltv": sb3.DLTV,
    "bootstrapped_dqn": sb3.BootstrappedDQN,
    "intrinsic_ppo": sb3.IntrinsicPPO,
    "vpc": sb3.VPC,
}
METHOD_HEADINGS = [
    "Equations",
    "Usage",
    "Options",
    "Logged metrics",
    "Differences from the paper",
    "Results",
    "References",
]


def check_bonus_example(name, names, _):
    env = names["env"]
    env.reset(seed=0)
    return type(env.bonus.method) is find_bonus(name) and "intrinsic_reward" in env.step(env.action_space.sample())[-1]


def check_agent_example(name, names, limit):
    return type(names["model"]) is AGENT_CLASSES[name] and names["model"].num_timesteps >= min(640, limit)


POSTCONDITIONS = {  # checked after a page's Python has run, with each `learn` call limited to `limit` steps
    **{f"docs/methods/{name}.md": partial(check_bonus_example, name) for name in BONUS_NAMES},
    **{f"docs/methods/{name}.md": partial(check_agent_example, name) for name in AGENT_CLASSES},
    "docs/methods/bandits.md": lambda names, _: names["policy"].n_updates == 1,
    "docs/agents.md": lambda names, limit: names["model"].replay_buffer.bonus.transitions == min(1000, limit),
    "docs/archive_resets.md": lambda names, _: (
        len(names["envs"].archive.cells) > 1 and names["trajectory"].total_reward > 0.98
    ),
    "docs/auto.md": lambda names, _: names["model"].normalize_rewards and names["envs"].bonus.weighting is not None,
    "docs/bandit_service.md": lambda names, _: isinstance(bandits.load_policy("policy.safetensors"), bandits.LinUCB),
    "docs/bonuses.md": lambda names, _: names["env"].reset() and names["env"].step(0)[-1]["intrinsic_reward"] > 0,
    "docs/compilation.md": lambda names, _: set(names["model"].get_execution_paths()) == {"update", "act"},
    "docs/driving.md": lambda names, limit: names["model"].num_timesteps >= min(5000, limit),
    "docs/other_stacks.md": lambda names, _: names["env"].bonus["player_0"].transitions == 30,
    "docs/python_api.md": lambda names, _: (
        names["table"]["settings"].tolist() == ["", "bonus.coef=0.1", "bonus.coef=1"]
        and len(names["own_study"].results) == 2
    ),
    "docs/training.md": lambda names, _: names["run"].result.steps >= 4096 and names["tuned"].config.trained_steps > 0,
    "docs/zoo.md": lambda names, _: names["action"] in names["env"].action_space,
}
NOTEBOOK_POSTCONDITION = """
scores = {row["bonus"]: sum(row["scores"]) for row in comparison.results}
assert baseline.result.test["mean_return"] == scores["none"] == 0 and scores["auto"] >= 2, scores
assert len(evaluation.returns) == 20
"""
LONG_PAGES = {"docs/python_api.md", "docs/training.md"}  # their examples train whole runs, or need an optional extra


def get_code_blocks(page, language):
    fenced = re.findall(r"^```(\w*)\n(.*?)^```", PAGES[page], re.DOTALL | re.MULTILINE)
    return [text for kind, text in fenced if kind == language]


def run_examples(page, step_limit=math.inf):
    source = "\n".join(get_code_blocks(page, "python"))
    source = re.sub(r"(?<=\.learn\()[\d_]+", lambda steps: str(min(int(steps[0]), step_limit)), source)
    Path("examples.py").write_text(source, encoding="utf-8")
    return runpy.run_path("examples.py", run_name="__main__")


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.long  # .ci/check_install.py runs it for fewer steps
def test_readme_example_solves_deep_sea():
    model = run_examples("README.md")["model"]
    assert evaluate_policy(model, Monitor(gym.make("explore/DeepSea-v0", size=16)), 1)[0] == pytest.approx(0.99)
    assert np.mean([episode["r"] for episode in model.ep_info_buffer]) > 0.8


def list_example_cases():
    """The default suite shortens each `learn` call. The three excluded pages have their own tests."""
    for page in sorted(PAGES.keys() - {"README.md", "docs/export.md", "docs/tutorial.md"}):
        source = "".join(get_code_blocks(page, "python"))
        if source and page not in LONG_PAGES:
            yield page, 160
        if page in LONG_PAGES or ".learn(" in source:
            yield pytest.param(page, math.inf, marks=pytest.mark.long)


@pytest.mark.parametrize(("page", "step_limit"), list(list_example_cases()))
def test_python_examples_run(page, step_limit):
    assert POSTCONDITIONS[page](run_examples(page, step_limit), step_limit)


@pytest.mark.long
def test_onnx_example_returns_the_agents_action():
    path = find_pretrained(env="CartPole-v1")
    assert CliRunner().invoke(app, ["export", str(path), "agent.onnx"]).exit_code == 0
    names = run_examples("docs/export.md")
    assert names["action"].tolist() == [zoo.load_agent(path).predict(names["obs"], deterministic=True)[0]]


def test_notebook_matches_the_tutorial():
    expected = convert_to_notebook(PAGES["docs/tutorial.md"])
    assert NOTEBOOK_PATH.read_text(encoding="utf-8") == expected, "Run python manual/notebook.py."


@pytest.mark.long
def test_notebook_runs(monkeypatch):
    import nbclient
    import nbformat

    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)  # for `!explore`
    notebook = nbformat.read(NOTEBOOK_PATH, as_version=4)
    nbformat.validate(notebook)
    notebook.cells.append(nbformat.v4.new_code_cell(NOTEBOOK_POSTCONDITION))
    nbclient.execute(notebook, timeout=900)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any("never found" in output.get("text", "") for output in outputs)
    assert any("image/png" in output.get("data", ()) for output in outputs) and Path("key-room.png").exists()


@pytest.mark.long
def test_built_manual_is_complete_and_self_contained(tmp_path):
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "--site-dir", tmp_path], cwd=ROOT, check=True)
    site = {
        path.relative_to(tmp_path).as_posix(): path.read_text(encoding="utf-8") for path in tmp_path.rglob("*.html")
    }
    for path, text in site.items():
        assert not re.search(r'<(script|link|img|iframe)\b[^>]*(src|href)="(https?:)?//', text), path
        assert not re.search(r'class="arithmatex">(?!<math)|\$\$', text), path
    assert "<mfrac>" in site["methods/rnd.html"]
    assert (
        all(f'id="explore-{name}"' in site["cli.html"] for name in COMMANDS) and "--trained-agent" in site["cli.html"]
    )
    for module in (explore_wrappers, sb3, bandits, zoo):
        page = site[f"api/{module.__name__.rpartition('.')[2]}.html"]
        for name in set(module.__all__) - {"envs"}:
            assert f'id="{module.__name__}.{name}"' in page, name


@pytest.mark.parametrize("name", [*BONUS_NAMES, *AGENT_CLASSES, "bandits"])
def test_method_page_follows_the_template(name):
    assert re.findall(r"^## (.*)", PAGES[f"docs/methods/{name}.md"], re.MULTILINE) == METHOD_HEADINGS


@pytest.mark.parametrize("name", [*BONUS_NAMES, *AGENT_CLASSES])
def test_method_page_has_the_constructor_defaults(name):
    is_agent = name in AGENT_CLASSES
    parameters = get_constructor_parameters(AGENT_CLASSES[name]) if is_agent else get_bonus_options(find_bonus(name))
    rows = re.findall(r"^\| (`\w+`(?:, `\w+`)*) \|(.*?)\|", PAGES[f"docs/methods/{name}.md"], re.MULTILINE)
    assert rows
    for options, defaults in rows:
        for index, option in enumerate(re.findall(r"\w+", options)):
            expected = parameters[option].default
            if expected is not None:  # None selects a default that depends on the spaces or on another option
                assert ast.literal_eval(re.sub("[`,]", "", defaults.split(", ")[index]).strip()) == expected, option


@pytest.mark.parametrize("module", DOCTEST_MODULES)
def test_docstrings(module):
    failed, attempted = doctest.testmod(importlib.import_module(module))
    assert attempted and not failed


def test_every_command_parses():
    lines = (line for page in PAGES for block in get_code_blocks(page, "") for line in block.splitlines())
    commands = [shlex.split(line, comments=True) for line in lines if line.startswith("explore ") and "|" not in line]
    assert len(commands) > 20
    for _, name, *arguments in commands:
        typer.main.get_command(app).commands[name].make_context(name, arguments)


@pytest.mark.parametrize("text", [text for page in PAGES for text in get_code_blocks(page, "yaml")])
def test_hyperparameter_files(text):
    (path := Path("example.yml")).write_text(text, encoding="utf-8")
    for env, entry in read_entries(path).items():
        for bonus in entry.get("bonuses", ["none"]):
            check_config(resolve_config("ppo", env, bonus, conf_file=path)[0])


@pytest.mark.parametrize("page", PAGES)
def test_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", PAGES[page]):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings}, anchor


def test_the_reference_has_every_public_name():
    names = {*explore_wrappers.__all__, *sb3.__all__, *bandits.__all__, *zoo.__all__, *BONUSES, *ALGOS, *COMMANDS} - {
        "envs"
    }
    assert not names - set(re.findall(r"`(\w+)", PAGES["docs/reference.md"]))
