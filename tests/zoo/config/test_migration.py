"""A version 1 config builds what release 0.4.0 built from it."""

import copy
import json
from pathlib import Path

import pytest

from explore_wrappers.wrappers.stack import find_bonuses
from zoo.builders.arguments import build_agent_kwargs, build_normalize_kwargs
from zoo.builders.envs import apply_vec_wrappers, build_env_kwargs, make_env, make_training_envs
from zoo.builders.model import make_training_model
from zoo.config.migration import migrate_config
from zoo.config.schema import RunConfig
from zoo.storage.run_directory import RunDirectory

STORED = json.loads((Path(__file__).parents[2] / "fixtures/v1/runs/ppo_counts/config.json").read_text())["config"]
ATARI_WRAPPER = "stable_baselines3.common.atari_wrappers.AtariWrapper"


def migrate_fields(**fields):
    stored = {"algo": "ppo", "env": "CartPole-v1", "seed": 0} | fields
    original = copy.deepcopy(stored)
    config = RunConfig.model_validate(migrate_config(stored))
    assert stored == original
    return config


def test_an_unaffected_config_is_unchanged():
    config = STORED | {"bonus_kwargs": {"coef": 0.1}}
    assert migrate_config(config) == config


@pytest.mark.parametrize(
    ("fields", "expected_coef"),
    [
        ({"bonus": "rnd"}, 0.02),
        ({"bonus": "ngu"}, 0.005),
        ({"bonus": "rnd", "bonus_kwargs": {"coef": 0.3}}, 0.3),
        ({"env_wrapper": [{"explore_wrappers.RNDBonus": {}}]}, 0.02),
        ({"vec_env_wrapper": [{"explore_wrappers.add_bonus": {"name": "hash"}}]}, 0.02),
        ({"algo": "dqn", "agent_kwargs": {"replay_buffer_class": "explore_wrappers.sb3.BonusReplayBuffer"}}, 0.02),
    ],
)
def test_default_coef_stays_fixed(fields, expected_coef):
    config = migrate_fields(**fields)
    model = make_training_model(config, apply_vec_wrappers(config, make_training_envs(config), training=True), "cpu")
    (bonus,) = find_bonuses(model.env) or [model.replay_buffer.bonus]
    assert bonus.weighting is None and bonus.coef == expected_coef


@pytest.mark.parametrize("value", ["FALSE", "flase", [False], "false,map_name:8x8"])
def test_non_boolean_value_stays_truthy(value):
    env = make_env(migrate_fields(env="FrozenLake-v1", env_kwargs={"is_slippery": value}), training=True)
    assert len(env.unwrapped.P[0][0]) == 3


def test_a_value_outside_its_range_still_loads():
    assert build_agent_kwargs(migrate_fields(agent_kwargs={"gamma": 9.9})) == {"gamma": 9.9}


def test_a_gamma_inside_normalize_still_applies():
    config = migrate_fields(agent_kwargs={"gamma": 0.9}, normalize={"gamma": 0.5})
    assert (build_normalize_kwargs(config)["gamma"], build_agent_kwargs(config)["gamma"]) == (0.5, 0.9)


@pytest.mark.parametrize(
    ("env", "wrapper_kwargs", "env_kwargs", "expected"),
    [
        ("ALE/Pong-v5", {"frame_skip": 1}, {}, 1),
        ("ALE/Pong-v5", {}, {"frameskip": 2}, 1),
        ("ale_py:Pong-v4", {}, {}, (2, 5)),
    ],
)
def test_simulator_frame_skip_is_preserved(env, wrapper_kwargs, env_kwargs, expected):
    config = migrate_fields(env=env, env_wrapper=[{ATARI_WRAPPER: wrapper_kwargs}], env_kwargs=env_kwargs)
    assert build_env_kwargs(config) == {"frameskip": expected}


def test_unrecognized_id_keeps_its_simulator_and_evaluation_settings():
    settings = [
        (config.deterministic, config.fast, config.eval_max_steps)
        for config in (migrate_fields(env=env) for env in ("minigrid:MiniGrid-Empty-5x5-v0", "Pong-v4", "ALE/Pong-v5"))
    ]
    assert settings == [(True, False, None), (True, False, 10_000), (None, None, None)]


def test_a_numeric_mission_stays_dropped():
    config = migrate_fields(
        env="MiniGrid-Empty-5x5-v0", env_wrapper=[{"minigrid.wrappers.DictObservationSpaceWrapper": {}}]
    )
    assert make_env(config, training=True).observation_space.shape == (984,)


@pytest.mark.parametrize(
    ("fields", "is_reused"),
    [
        ({}, True),
        ({"env_kwargs": {"map_name": "8x8"}}, True),
        ({"env_kwargs": {"is_slippery": "false"}}, False),
        ({"normalize": {"gamma": 0.5}, "agent_kwargs": {"gamma": 0.9}}, False),
    ],
)
def test_a_study_reuses_a_version_1_run_only_if_its_settings_mean_the_same(fields, is_reused, tmp_path):
    config = RunConfig(algo="ppo", env="FrozenLake-v1", seed=0, **fields)
    (stored := RunDirectory.for_config(tmp_path, config)).path.mkdir(parents=True)
    record = {"format_version": 1, "config": config.model_dump(exclude_defaults=True), "versions": {}}
    stored.config_file.write_text(json.dumps(record))
    assert (RunDirectory.for_config(tmp_path, config).path == stored.path) == is_reused


def test_e3b_and_vime_keep_their_options():
    assert migrate_fields(bonus="e3b").bonus_kwargs["include_reset"] is False
    parts = migrate_fields(bonus="sum", bonus_kwargs={"parts": ["rnd", "vime"]}).bonus_kwargs["parts"]
    assert parts == {"rnd": {}, "vime": {"n_samples": 1, "kl_weight": None, "replay_size": 0}}
