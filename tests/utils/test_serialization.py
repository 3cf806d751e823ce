from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from explore_wrappers.utils.serialization import Stateful, atomic_write, load_state, save_state

KEYS = st.integers() | st.text() | st.binary() | st.tuples(st.integers(), st.integers())
LEAVES = KEYS | st.none() | st.booleans() | st.floats() | st.sets(st.integers())
ARRAYS = arrays.arrays(
    st.sampled_from(["?", "u1", "i8", "u8", "f4", "f8"]), arrays.array_shapes(min_dims=0, min_side=0)
)
STATES = st.recursive(LEAVES | ARRAYS, lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(KEYS, inner))


@settings(max_examples=100, deadline=None, derandomize=True)
@given(STATES)
def test_state_round_trips(tmp_path_factory, state):
    path = tmp_path_factory.getbasetemp() / "state"
    save_state(path, state, kind="test", version=1)
    np.testing.assert_equal(load_state(path, kind="test", version=1), state)


def test_tensors_and_views_round_trip_to_the_same_bytes(tmp_path):
    state = {"tensor": torch.arange(6.0).reshape(2, 3).T, "view": np.arange(10)[::2]}
    for name in "ab":
        save_state(tmp_path / name, state, kind="test", version=1)
    loaded = load_state(tmp_path / "a", kind="test", version=1)
    assert torch.equal(loaded["tensor"], state["tensor"]) and loaded["view"].tolist() == [0, 2, 4, 6, 8]
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_files_have_default_permissions(tmp_path):
    save_state(tmp_path / "state", [np.ones(1)], kind="test", version=1)
    (tmp_path / "plain").touch()
    assert (tmp_path / "state").stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_a_failed_write_keeps_the_old_file(tmp_path):
    (path := tmp_path / "file").write_text("old")
    with pytest.raises(OSError, match="disk has room"), atomic_write(path) as temporary_path:
        temporary_path.write_text("half")
        raise OSError(28, "No space left on device")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(("stored_version", "expected"), [(1, "abc"), (2, "ac"), (3, "a")])
def test_an_older_file_passes_through_each_later_migration(stored_version, expected, tmp_path):
    save_state(tmp_path / "file", "a", kind="test", version=stored_version)
    migrations = [lambda state: state + "b", lambda state: state + "c"]
    assert load_state(tmp_path / "file", kind="test", version=3, migrations=migrations) == expected


@pytest.mark.parametrize("container", [dict, Counter])
def test_loading_an_objects_own_state_leaves_its_dict_unchanged(container):
    class Table(Stateful):
        learned = ("counts",)

    table = Table()
    table.counts = container({"a": 2})
    table.load_state_dict(table.state_dict())
    assert table.counts == {"a": 2} and type(table.counts) is container
