"""Without --trust-code, a stored agent or run uses only what is on the allowlist."""

import importlib.util
import json
import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import pytest

from tests.helpers import EXAMPLE_ENV_IDS
from zoo import load_agent
from zoo.config import allowlist
from zoo.config.algorithms import ALGOS
from zoo.config.hyperparameters import get_packaged_file, read_entries, resolve_config
from zoo.config.imports import import_name
from zoo.config.schema import RunConfig
from zoo.config.trust import check_trusted

RUN = Path(__file__).parents[2] / "fixtures" / "v1" / "runs" / "ppo_counts"
MARKER_CODE = "open('imported', 'w').close()"


def copy_run(record_name, change):
    path = Path(shutil.copytree(RUN, "run"), record_name)
    record = json.loads(path.read_text())
    path.write_text(json.dumps(record | {"config": record["config"] | change}))


@pytest.fixture(autouse=True)
def isolate_user_modules(workdir, monkeypatch):
    monkeypatch.setattr("zoo.config.working_directory.FINDER.named", set())
    names = ("marker", "off", "sibling", "lazy_env", "user_package")
    for name in names[:2]:
        Path(f"{name}.py").write_text(MARKER_CODE)
    yield
    for name in names:
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    "change",
    [
        {"env": "VizdoomBasic-v1", "env_kwargs": {"doom_config_path": "imported"}},
        {"env": "VizdoomBasic-v1", "env_kwargs": {"doom_config_path": 5}},
        {"env": "VizdoomBasic-v1", "env_kwargs": {"vizdoom_path": "./program"}},
        {"env": "Ant-v5", "env_kwargs": {"xml_file": "model.xml"}},
        {"env": "ALE/Pong-v5", "env_kwargs": {"game": "other"}},
        {"env": "highway-v0", "env_kwargs": {"config": {"other_vehicles_type": "marker.Vehicle"}}},
        {"env": "CartPoleNoVel-v1"},
        {"env": "Unregistered-v0"},
        {"env_wrapper": "off"},
        {"env_wrapper": "gymnasium.wrappers.jax_to_numpy.TimeLimit"},
        {"env_wrapper": {"explore_wrappers.CountBonus": {"key": "marker"}}},
        {"env_wrapper": {"explore_wrappers.BonusWrapper": {"name": "sum", "parts": ["marker:Bonus", "rnd"]}}},
        {"agent_kwargs": {"policy_kwargs": {"activation_fn": "off"}}},
        {"agent_kwargs": {"tensorboard_log": "imported"}},
        {"monitor_kwargs": {"filename": "imported"}},
    ],
    ids=str,
)
def test_a_card_outside_the_allowlist_is_rejected(change, monkeypatch):
    monkeypatch.setattr("zoo.agent.make_inference_model", lambda *_: pytest.fail("the env was made"))
    copy_run("best/card.json", change)
    modules = set(sys.modules)
    with pytest.raises(ValueError, match="--trust-code"):
        load_agent("run")
    assert not Path("imported").exists() and "rl_zoo3" not in set(sys.modules) - modules


@pytest.mark.parametrize(
    "change",
    [
        {"bonus": "marker"},
        {"bonus": "sum", "bonus_kwargs": {"parts": {"marker": {}, "rnd": {}}}},
        {"bonus_kwargs": {"key": "off"}},
        {"callback": "marker"},
        {"agent_kwargs": {"replay_buffer_kwargs": {"bonus": "marker"}}},
    ],
    ids=str,
)
def test_a_run_outside_the_allowlist_does_not_resume(change, explore):
    copy_run("config.json", change)
    assert "--trust-code" in explore("train --resume run", status=1) and not Path("imported").exists()


def test_custom_bonus_needs_trust_for_training_but_not_for_inference():
    copy_run("best/card.json", {"bonus": "marker:Bonus"})
    agent = load_agent("run")
    assert importlib.util.find_spec("marker") is None
    assert agent.predict(agent.make_env().reset()[0])[0] in (0, 1)
    with pytest.raises(ValueError, match="trust_code=True"):
        agent.model  # noqa: B018
    assert not Path("imported").exists()


def test_an_id_that_another_package_registered_is_rejected(monkeypatch):
    monkeypatch.setitem(gym.registry, "Plugin-v0", gym.envs.registration.EnvSpec("Plugin-v0", "marker:Env"))
    with pytest.raises(ValueError, match="the env Plugin-v0"):
        check_trusted(RunConfig(algo="ppo", env="Plugin-v0", seed=0), "It")


@pytest.mark.parametrize(
    "settings",
    [
        {"env": "minigrid:MiniGrid-Empty-5x5-v0", "gym_packages": ["explore_wrappers"]},
        {"env": "FrozenLake-v1", "env_kwargs": {"desc": ["SF", "HG"], "is_slippery": False}},
        {"env": "highway-v0", "env_kwargs": {"config": {"observation": {"type": "Kinematics", "features": ["x"]}}}},
        {"env": "VizdoomBasic-v1", "env_kwargs": {"frame_skip": 4}},
        # Not TimeLimit, which importing rl_zoo3 replaces with a class from another module.
        {"env_wrapper": ["gymnasium.wrappers.common.Autoreset", "explore_wrappers.wrappers.env:RNDBonus"]},
        {"agent_kwargs": {"ent_coef": "auto_0.1", "policy_kwargs": {"optimizer_class": "th.optim.AdamW"}}},
    ],
    ids=str,
)
def test_common_settings_need_no_trust(settings):
    check_trusted(RunConfig(**{"algo": "ppo", "env": "CartPole-v1", "seed": 0} | settings), "It")


@pytest.mark.parametrize("algo", ALGOS)
def test_packaged_entries_need_no_trust(algo):
    for name, entry in read_entries(get_packaged_file(algo)).items():
        env = (EXAMPLE_ENV_IDS | {"default": "CartPole-v1"}).get(name, name)
        for bonus in entry.get("bonuses", ["none"]):
            check_trusted(resolve_config(algo, env, bonus)[0], name)


def test_every_allowlisted_name_exists():
    for name, module in allowlist.CODE_MODULES.items():
        assert callable(getattr(importlib.import_module(module), name))


def test_only_user_modules_import_from_the_working_directory():
    Path("user_package.py").write_text(
        "import importlib.util, gymnasium, sibling\n"
        "gymnasium.register('Lazy-v0', 'lazy_env:CartPoleEnv')\n"
        "probed = gymnasium.envs.registration.load_env_creator\n"
    )
    Path("sibling.py").write_text("")
    Path("lazy_env.py").write_text("from gymnasium.envs.classic_control import CartPoleEnv")
    module = import_name("user_package")
    try:
        assert gym.make("Lazy-v0").observation_space.shape == (4,)
        with pytest.raises(ModuleNotFoundError):
            module.probed("marker:Env")
    finally:
        del gym.registry["Lazy-v0"]
    assert not Path("imported").exists() and str(Path.cwd()) not in sys.path


def test_an_allowlisted_package_that_is_missing_is_not_taken_from_the_working_directory(monkeypatch):
    monkeypatch.setattr(allowlist, "PACKAGES", {"marker"})
    with pytest.raises(ImportError, match="marker"):
        import_name("marker.Wrapper")
    assert not Path("imported").exists()


def test_a_module_inside_an_agents_directory_is_not_imported():
    directory = shutil.copytree(RUN / "best", "agent")
    for name in ("triton", "typer"):
        Path(directory, f"{name}.py").write_text(MARKER_CODE)
    subprocess.run([sys.executable, "-m", "zoo", "eval", ".", "--episodes", "1"], cwd=directory, check=True)
    assert not Path(directory, "imported").exists()
