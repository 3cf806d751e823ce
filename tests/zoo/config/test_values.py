"""Flags and hyperparameter files give the same values, of the type and in the range that the parameter needs."""

import json
from pathlib import Path

import gymnasium as gym
import optuna
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from zoo import load_agent
from zoo.builders.arguments import build_agent_kwargs, build_bonus_kwargs, resolve_components
from zoo.builders.envs import build_env_kwargs, make_env
from zoo.builders.model import check_config
from zoo.config.hyperparameters import resolve_config
from zoo.config.literals import parse_integer, parse_pairs
from zoo.config.schema import RunConfig
from zoo.config.yaml_loader import format_yaml, read_yaml
from zoo.experiments.search_spaces import (
    apply_values,
    get_first_values,
    iterate_test_points,
    parse_bounds,
    suggest_values,
)
from zoo.storage.records import RunRecord, read_record


class UnannotatedEnv(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)

    def __init__(self, noisy=True, size=3, scale=1, name="a", shape=(1, 1), gamma=1.0, goal=None, **kwargs):
        assert goal is None or isinstance(goal, tuple)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, 1.0, True, False, {}


@pytest.fixture
def unannotated_id(monkeypatch):
    spec = gym.envs.registration.EnvSpec("Unannotated-v0", UnannotatedEnv, kwargs={"registered": True})
    monkeypatch.setitem(gym.registry, spec.id, spec)
    return spec.id


def resolve_flags(env, env_kwargs="", hyperparams="", bonus="none", bonus_kwargs="", algo="ppo"):
    flags = {"env_kwargs": env_kwargs, "overrides": hyperparams, "bonus_kwargs": bonus_kwargs}
    return resolve_config(
        algo, env, bonus, **{key: parse_pairs("--flag", text.split()) for key, text in flags.items()}
    )[0]


def read_text_as_yaml(tmp_path, text):
    (path := tmp_path / "values.yml").write_text(text, encoding="utf-8")
    return read_yaml(path)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *((word, False) for word in ("FALSE", "False", "no", "off")),
        *((word, True) for word in ("true", "Yes", "ON")),
        *((word, None) for word in ("None", "null", "~")),
        *((word, word) for word in ("none", "8x8", "1:30", "2020-10-15", "nn.ReLU", "on.Wrapper", "lin_3e-4")),
        *((word, 100_000) for word in ("100_000", "100,000", "100 000")),
        ("0100", 100),
        ("1e-4", 0.0001),
        ("1/4", 0.25),
        ("'off'", "off"),
        ("(1, 2)", (1, 2)),
        ("dict(shape=(1, 2), flag=FALSE)", {"shape": (1, 2), "flag": False}),
    ],
)
def test_a_flag_and_yaml_give_the_same_value(tmp_path, text, expected):
    assert repr(parse_pairs("--flag", [f"key:{text}"])) == repr({"key": expected})
    assert repr(read_text_as_yaml(tmp_path, f"key: {text}")) == repr({"key": expected})


@pytest.mark.parametrize(
    ("key", "text", "message"),
    [
        ("n_steps", "100.000", "Write 100000 or 100"),
        ("size", "1.000.000", "Write 1000000"),
        ("gamma", "1,000", r"Write 1000 or 1\.000"),
        ("net_arch", "128,256", r"\[128,256\] for a list"),
    ],
)
def test_an_ambiguous_separator_is_an_error(tmp_path, key, text, message):
    with pytest.raises(ValueError, match=f"--flag {key}: .*{message}"):
        parse_pairs("--flag", [f"{key}:{text}"])
    with pytest.raises(ValueError, match=f"(?s){key}: .*{message}.*line 2"):
        read_text_as_yaml(tmp_path, f"other: 1\n{key}: {text}")


def test_commas_separate_pairs_outside_brackets_and_quotes():
    words = ["is_slippery:false,map_name:8x8", "a:false,", "b:dict(x=1,y=2),c='p,q:r'", "gamma:1.000"]
    expected = {"is_slippery": False, "map_name": "8x8", "a": False, "b": {"x": 1, "y": 2}, "c": "p,q:r", "gamma": 1.0}
    assert parse_pairs("--flag", words) == expected


@pytest.mark.parametrize("text", ["100000", "1e5", "100_000", "100,000", "0100000"])
def test_parse_integer_accepts_each_notation(text):
    assert repr(parse_integer(text)) == "100000"


def test_integer_flags_use_the_shared_parser(explore):
    assert "Write 100000 or 100" in explore("train --env CartPole-v1 -n 100.000", status=2)
    assert "not a valid integer" in explore("train --env CartPole-v1 -n 1.5", status=2)
    assert "at least 1" in explore("train --env CartPole-v1 --eval-episodes 0", status=2)
    command = "bandit --policy ucb1 --runs 2 --env-kwargs n_arms:{} --horizon {}"
    assert explore(command.format("1e1", "1,000")) == explore(command.format("10", "1000"))


def test_bandit_options_get_their_parameters_types(explore):
    command = "bandit --env explore/LinearBandit-v0 --runs 2 --horizon 20 --policy linucb:intercept={}"
    results = [list(explore(command.format(word)).values()) for word in ("false", "OFF", "\"'no'\"", "true")]
    assert results[0] == results[1] == results[2] != results[3]


@pytest.mark.parametrize("text", ["FALSE", "no", "off", "false,", "'false'", "0"])
def test_false_spellings_disable_is_slippery(text):
    env = make_env(resolve_flags("FrozenLake-v1", f"is_slippery:{text}"), training=True)
    assert len(env.unwrapped.P[0][0]) == 1


def test_values_outside_a_narrow_annotation_are_accepted():
    config = resolve_flags("FrozenLake-v1", "map_name:None reward_schedule:[1,-1,-0.01]")
    assert build_env_kwargs(config) == {"map_name": None, "reward_schedule": (1, -1, -0.01)}


@pytest.mark.parametrize(("text", "expected"), [("None", None), ("none", None), ("-1", None), ("1e1", 10)])
def test_max_episode_steps_sets_or_removes_the_limit(text, expected):
    env = make_env(resolve_flags("CartPole-v1", f"max_episode_steps:{text}"), training=True)
    assert env.spec.max_episode_steps == expected


def test_a_default_gives_the_type_of_an_unannotated_parameter(unannotated_id):
    config = resolve_flags(unannotated_id, "noisy:'no' size:1e1 scale:0.5 shape:[2,3] gamma:9.9 registered:'off'")
    expected = {"noisy": False, "size": 10, "scale": 0.5, "shape": (2, 3), "gamma": 9.9, "registered": False}
    assert repr(build_env_kwargs(config)) == repr(expected)
    for pair in ("noisy:flase", "size:big", "name:off", "registered:maybe"):
        with pytest.raises(ValueError, match=f"{pair.partition(':')[0]}.*check_values: false"):
            build_env_kwargs(resolve_flags(unannotated_id, pair))
    assert build_env_kwargs(resolve_flags(unannotated_id, "size:big", "check_values:false")) == {"size": "big"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"env_kwargs": "is_slippery:flase"}, "is_slippery.*'flase'.*Write true or false"),
        ({"env_kwargs": "max_episode_steps:0"}, "max_episode_steps must be at least 1"),
        ({"env_kwargs": "max_episode_steps:2.5"}, "max_episode_steps: .*valid integer"),
        ({"hyperparams": "gamma:9.9"}, "gamma must be at least 0 and at most 1; got 9.9"),
        ({"hyperparams": "gamma:0,99"}, "decimal separator is a dot"),
        ({"hyperparams": "gae_lambda:95"}, "gae_lambda must be"),
        ({"hyperparams": "ent_coef:nan"}, "ent_coef must be a number"),
        ({"hyperparams": "learning_rate:lin_-1e-3"}, "learning_rate must be at least 0"),
        ({"hyperparams": "n_epochs:0"}, "n_epochs must be at least 1"),
        ({"hyperparams": "n_steps:'100.000'"}, "ambiguous"),
        ({"hyperparams": "noise_std:true"}, "noise_std: must be a number"),
        ({"hyperparams": "policy_kwargs:dict(net_arch=dict(pi=[0],vf=[8]))"}, "net_arch must be at least 1"),
        ({"hyperparams": "policy_kwargs:dict(optimizer_kwargs=dict(amsgrad='flase'))"}, "amsgrad"),
        ({"hyperparams": "normalize:dict(clip_obs=-1)"}, "clip_obs must be greater than 0"),
        ({"hyperparams": "env_wrapper:{'gymnasium.wrappers.NormalizeReward':{'gamma':2}}"}, "gamma must be"),
        ({"hyperparams": "env_wrapper:{'explore_wrappers.CountBonus':{'episodic':'flase'}}"}, "episodic"),
        ({"hyperparams": "tau:2", "algo": "dqn"}, "tau must be"),
        ({"hyperparams": "mask_probability:50", "algo": "bootstrapped_dqn"}, "mask_probability must be"),
        ({"bonus": "rnd", "bonus_kwargs": "learning_rate:-1"}, "learning_rate must be"),
        ({"bonus": "sum", "bonus_kwargs": "parts:dict(rnd=None,counts=dict(episodic='flase'))"}, "episodic"),
    ],
)
def test_a_wrong_type_or_range_is_an_error(flags, message):
    with pytest.raises(ValueError, match=message):
        check_config(config := resolve_flags("FrozenLake-v1", **flags))
        build_env_kwargs(config)


def test_quoted_values_are_converted_at_any_depth():
    wrapper = "env_wrapper:{'explore_wrappers.add_bonus':{'name':'counts','episodic':'no'}}"
    parts = "parts:dict(rnd=None,counts=dict(episodic='no'))"
    config = resolve_flags(
        "highway-fast-v0", "config:dict(offroad_terminal='no')", f"{wrapper} n_steps:'1e2'", "sum", parts
    )
    assert resolve_components(config, "env_wrapper")[0][1] == {"name": "counts", "episodic": False}
    assert build_bonus_kwargs(config)[1]["parts"]["counts"] == {"episodic": False}
    assert build_env_kwargs(config) == {"config": {"offroad_terminal": False}}
    assert build_agent_kwargs(config)["n_steps"] == 100


def test_a_tuple_stays_a_tuple_in_every_stored_file(explore, unannotated_id):
    flags = f"--env {unannotated_id} -c tiny.yml -n 32 --env-kwargs goal:(1,2) costs:{{1:(2,)}}"
    expected = {"goal": (1, 2), "costs": {1: (2,)}}
    run = Path(explore(f"train {flags}")["run"])
    assert read_record(RunRecord, run / "config.json").config.env_kwargs == expected
    config = load_agent(run, trust_code=True).config
    assert config.env_kwargs == expected
    Path("entry.yml").write_text(format_yaml({unannotated_id: config.to_entry()}))
    assert resolve_config("ppo", unannotated_id, conf_file="entry.yml")[0].env_kwargs == expected
    explore(f"export {run} exported --episodes 1 --trust-code")
    assert resolve_config("ppo", unannotated_id, conf_file="exported/hyperparams.yml")[0].env_kwargs == expected


SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
STRINGS = st.sampled_from(["no", "1e5", "None", "(1, 2)", "(1", "100.000", "0100", ""])
VALUES = st.recursive(
    SCALARS | STRINGS,
    lambda inner: st.lists(inner, max_size=2) | st.tuples(inner, inner) | st.dictionaries(STRINGS, inner, max_size=2),
    max_leaves=4,
)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(VALUES)
def test_values_round_trip_through_json_and_yaml(tmp_path_factory, value):
    config = RunConfig(algo="ppo", env="Any-v0", seed=0, env_kwargs={"key": value})
    assert RunConfig.model_validate(json.loads(json.dumps(config.model_dump()))).env_kwargs == {"key": value}
    assert read_text_as_yaml(tmp_path_factory.getbasetemp(), format_yaml({"key": value})) == {"key": value}


def test_search_ranges_follow_the_parameters_type():
    assert repr(parse_bounds("gamma", "0..1")) == "(0.0, 1.0)"
    assert repr(parse_bounds("buffer_size", "1e3..100,000")) == "(1000, 100000)"
    for spec in ("0.9..9.9", [0.9, 9.9]):
        with pytest.raises(ValueError, match="--search gamma must be"):
            get_first_values({"gamma": spec})
    assert {"use_sde": "flase"} in iterate_test_points({"use_sde": [True, "flase"]})


def test_searched_tuple_round_trips_through_json():
    space = parse_pairs("--search", ["env_kwargs.goal:[(1,2)]"])
    values = json.loads(json.dumps(suggest_values(optuna.create_study().ask(), space)))
    assert apply_values(resolve_flags("CartPole-v1"), values).env_kwargs == {"goal": (1, 2)}


def test_an_added_field_changes_the_digest_only_when_it_is_set():
    class ExtendedConfig(RunConfig):
        added_option: int = 3

    fields = {"algo": "dqn", "env": "CartPole-v1", "seed": 0, "agent_kwargs": {"train_freq": (1, "episode")}}
    assert (
        RunConfig(**fields).compute_digest() == ExtendedConfig(**fields).compute_digest() == "164edc6544"
    )  # release 0.4.0's
    assert ExtendedConfig(**fields, added_option=4).compute_digest() != RunConfig(**fields).compute_digest()
