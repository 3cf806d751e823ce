import enum
import json
import random
import sys
import threading
import zlib
from collections import OrderedDict, defaultdict, deque

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from explore_wrappers.archive.codec import Decoder, Encoder, UnsupportedValueError, decode_value, encode_value
from tests.archive.archive_envs import Item

SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.binary()
VALUES = st.recursive(
    SCALARS,
    lambda items: st.lists(items, max_size=4) | st.tuples(items, items) | st.dictionaries(SCALARS, items, max_size=3),
    max_leaves=8,
)


class Color(enum.IntEnum):
    RED = 1


def copy_value(value, rng=None):
    encoder = Encoder()
    decoder = Decoder(encoder.pack(encoder.encode(value)), (), encoder.module_names, rng)
    return decoder.decode(decoder.tree)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(VALUES)
def test_builtin_values_keep_their_values_and_types(value):
    assert repr(decode_value(encode_value(value))) == repr(value)


def test_other_supported_values_keep_their_values_and_types():
    values = [deque([1], 3), OrderedDict(b=1, a=2), {3}, frozenset([4]), np.float32(0.1), np.str_("a"), Color.RED]
    values += [np.arange(6, dtype=np.int16).reshape(2, 3).T, np.zeros((0, 2)), np.array(True), float("nan")]
    copies = copy_value(values)
    assert repr(copies) == repr(values)
    assert copies[7].flags.writeable


def test_shared_and_cyclic_references_are_preserved():
    item, array = Item("key"), np.zeros(2)
    item.owner = owner = [item, np.random.default_rng(0), array, {"item": item, "array": array}]
    owner_copy = copy_value(owner)
    assert owner_copy[0] is owner_copy[3]["item"] is not item
    assert owner_copy[2] is owner_copy[3]["array"] is not array
    assert owner_copy[0].owner is owner_copy


@pytest.mark.parametrize("make_generator", [np.random.default_rng, np.random.RandomState, random.Random])
def test_a_generator_is_copied_or_reseeded(make_generator):
    generator = make_generator(5)
    exact, reseeded = copy_value(generator), copy_value(generator, np.random.default_rng(0))
    assert exact.random() == generator.random() != reseeded.random()


@pytest.mark.parametrize("value", [threading.Lock(), defaultdict(int), np.array([None]), len, iter([]), object()])
def test_a_value_with_hidden_state_is_rejected(value):
    with pytest.raises(UnsupportedValueError):
        encode_value([value])


@pytest.mark.parametrize(
    ("module_name", "name", "allowed_modules"),
    [
        ("tests.archive.archive_envs", "Item", ()),
        ("this", "d", ("this",)),  # not imported
        ("subprocess", "Popen", ("subprocess",)),  # it has a finalizer
        ("tests.archive.archive_envs", "threading.Thread", ("tests.archive.archive_envs",)),  # defined elsewhere
    ],
)
def test_decoding_instantiates_only_plain_classes_of_allowed_modules(module_name, name, allowed_modules):
    blob = zlib.compress(json.dumps([[], ["object", module_name, name, [], []]]).encode() + b"\0")
    decoder = Decoder(blob, (), allowed_modules)
    with pytest.raises(UnsupportedValueError, match="is not a data class"):
        decoder.decode(decoder.tree)
    assert "this" not in sys.modules
