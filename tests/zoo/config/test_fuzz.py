"""Corrupted input is either accepted, or raises an error that the command line reports in one line."""

import json
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from explore_wrappers.utils.serialization import load_state
from zoo import load_agent
from zoo.builders.model import check_config
from zoo.config.hyperparameters import resolve_config
from zoo.config.literals import parse_literal

RUN = Path(__file__).parents[2] / "fixtures" / "v1" / "runs" / "ppo_counts"
USER_ERRORS = (ValueError, OSError, ImportError)
MIN_ACCEPTED = 5  # distinct inputs; a reader that rejects everything must not pass
FUZZ = settings(max_examples=300, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
TOKENS = [
    "dict(",
    "[",
    "]",
    "(",
    ")",
    "{",
    "}",
    ",",
    ":",
    "=",
    "*",
    "**",
    "/",
    "-",
    "0",
    "9" * 30,
    "1e999",
    "a.b",
    "'x'",
]
INSERTIONS = [b"", b"\n", b"  ", b"\xff", b"\0", b"!!", b"? ", *map(str.encode, TOKENS)]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 3) | st.floats(-2, 3) | st.sampled_from(["", "x", "lin_1", "nn.ReLU"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["", "x", "net_arch"]), inner),
    max_leaves=3,
)
ENTRY = b"""default: &base
  n_timesteps: 1e3
  learning_rate: lin_1e-3
  policy_kwargs: "dict(net_arch=[8] * 2, activation_fn=nn.ReLU)"
  origin: tuned
CartPole-v1:
  <<: *base
  env_wrapper: [{gymnasium.wrappers.TimeLimit: {max_episode_steps: 9}}]
  bonuses: {rnd: {coef: 0.1}}
"""


@st.composite
def corrupt_bytes(draw, data, insertions):
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(data)))
        data = data[:start] + draw(insertions) + data[start + draw(st.integers(0, 6)) :]
    return data


@FUZZ
@given(st.lists(st.sampled_from(TOKENS), max_size=9).map("".join) | st.text(max_size=9))
def test_literal_is_parsed_or_rejected(text):
    try:
        value = parse_literal(text)
    except ValueError as error:
        assert "cannot read" in str(error)
    else:
        assert isinstance(value, int | float | str | list | tuple | dict | None)


def test_corrupted_hyperparameter_file_is_read_or_rejected(tmp_path):
    accepted = set()

    @FUZZ
    @given(corrupt_bytes(ENTRY, st.sampled_from(INSERTIONS)))
    def check_file(data):
        (path := tmp_path / "entry.yml").write_bytes(data)
        try:
            config, _ = resolve_config("ppo", "CartPole-v1", "rnd", conf_file=path)
            check_config(config)
        except USER_ERRORS:
            assert data != ENTRY
        else:
            accepted.add(data)
            assert config.n_timesteps >= 1

    check_file()
    assert len(accepted) >= MIN_ACCEPTED


def iterate_keys(value):
    for key, item in value.items() if isinstance(value, dict) else ():
        yield value, key
        yield from iterate_keys(item)


def test_corrupted_card_is_loaded_or_rejected(tmp_path):
    accepted = set()

    @FUZZ
    @given(st.integers(0, 200), JSON)
    def check_card(index, value):
        directory = Path(shutil.copytree(RUN / "best", tmp_path / "agent", dirs_exist_ok=True))
        card = json.loads((directory / "card.json").read_text())
        parent, key = (keys := list(iterate_keys(card)))[index % len(keys)]
        parent[key] = value
        (directory / "card.json").write_text(json.dumps(card))
        try:
            agent = load_agent(directory)
            action, _ = agent.predict(agent.make_env().reset()[0])
        except USER_ERRORS:
            return
        accepted.add(key)
        assert action in (0, 1)

    check_card()
    assert len(accepted) >= MIN_ACCEPTED


CHECKPOINT = (RUN / "checkpoint" / "state.safetensors").read_bytes()


@FUZZ
@given(st.integers(0, len(CHECKPOINT) - 1), st.integers(1, 255), st.booleans())
def test_corrupted_or_truncated_checkpoint_is_rejected(tmp_path, index, bit_mask, truncate):
    changed = CHECKPOINT[:index] + bytes([CHECKPOINT[index] ^ bit_mask]) + CHECKPOINT[index + 1 :]
    (path := tmp_path / "state").write_bytes(CHECKPOINT[:index] if truncate else changed)
    if truncate or CHECKPOINT[index] != ord(" "):  # whitespace in the JSON header is insignificant
        with pytest.raises(ValueError, match=r"damaged|version|pass a checkpoint"):
            load_state(path, kind="checkpoint", version=1)
