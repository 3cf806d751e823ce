"""One entry in `FAMILIES` adds an env family."""

import sys
from contextlib import closing
from functools import partial
from pathlib import Path

import gymnasium as gym
import pytest
from stable_baselines3.common.env_util import make_vec_env

from zoo import load_agent
from zoo.builders.envs import find_spec, make_evaluation_env, make_training_envs
from zoo.config.env_families import get_evaluation_step_limit
from zoo.config.hyperparameters import resolve_config
from zoo.families import FAMILIES
from zoo.families.base import EnvFamily, NativePort

ENV_ID = "Pole-v0"
SIMULATOR_CODE = f"import gymnasium\ngymnasium.register({ENV_ID!r}, 'gymnasium.envs.classic_control:CartPoleEnv')"


class PoleFamily(EnvFamily):
    def find_port(self, config, thread_count):
        return NativePort(partial(make_vec_env, "Acrobot-v1", config.n_envs), required_module="missing_port")

    def adapt_wrappers(self, wrappers, env, config, training):
        if training or not self.matches_id(config.env_id):
            return wrappers
        return [*wrappers, (gym.wrappers.TimeLimit, {"max_episode_steps": 3})]


@pytest.fixture(autouse=True)
def register_family(workdir, monkeypatch):
    Path("pole_simulator.py").write_text(SIMULATOR_CODE)
    monkeypatch.syspath_prepend(workdir)
    family = PoleFamily(id_pattern="^Pole-", module="pole_simulator", deterministic=False, evaluation_step_limit=7)
    monkeypatch.setitem(FAMILIES, "pole", family)
    yield
    sys.modules.pop("pole_simulator", None)
    gym.registry.pop(ENV_ID, None)


def test_family_sets_the_entry_and_the_evaluation_defaults(explore):
    Path("entry.yml").write_text("pole: {n_timesteps: 8, n_steps: 8, batch_size: 8, eval_freq: -1, test_episodes: 1}")
    agent = load_agent(explore(f"train --env {ENV_ID} --conf-file entry.yml")["run"])
    assert (agent.config.n_timesteps, agent.deterministic, get_evaluation_step_limit(ENV_ID)) == (8, False, 7)


@pytest.mark.parametrize(("env", "is_truncated"), [(ENV_ID, True), ("CartPole-v1", False)])
def test_family_adapts_the_evaluation_wrappers(env, is_truncated):
    with make_evaluation_env(resolve_config("ppo", env)[0]) as evaluation_env:
        evaluation_env.reset(seed=0)
        assert [evaluation_env.step(0)[3] for _ in range(3)] == [False, False, is_truncated]


@pytest.mark.filterwarnings("ignore:The environment is already wrapped")
@pytest.mark.parametrize(("fast", "observation_shape"), [(True, (6,)), (None, (4,)), (False, (4,))])
def test_port_with_a_missing_module_is_used_only_with_fast(fast, observation_shape):
    with closing(make_training_envs(resolve_config("ppo", ENV_ID, overrides={"fast": fast})[0])) as envs:
        assert envs.observation_space.shape == observation_shape


def test_missing_simulator_error_has_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "pole_simulator", None)
    with pytest.raises(ImportError, match="pip install pole_simulator"):
        find_spec(resolve_config("ppo", ENV_ID)[0])
