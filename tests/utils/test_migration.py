import importlib
import pickle
import pkgutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import explore_wrappers.sb3
from explore_wrappers.bonuses import BONUSES, find_bonus
from explore_wrappers.features.leaves import GridCodes
from explore_wrappers.utils.migration import (
    MOVED_CLASSES,
    MOVED_MODULES,
    PACKAGE,
    RENAMED_ATTRIBUTES,
    PickleMigration,
    rename_attributes,
)
from tests.bonuses.snapshots import take_snapshot

REPLAY_FILES = Path(__file__).parents[1] / "fixtures" / "v1" / "sb3"


@pytest.mark.parametrize(("old_path", "new_path"), MOVED_MODULES.items())
def test_moved_module_forwards_its_classes(old_path, new_path):
    old, new = (importlib.import_module(f"{PACKAGE}.{path}") for path in (old_path, new_path))
    names = [name for name, value in vars(new).items() if isinstance(value, type)]
    assert names and all(getattr(old, name) is getattr(new, name) for name in names)


@pytest.mark.parametrize(("old_path", "new_path"), MOVED_CLASSES.items())
def test_moved_class_unpickles_from_its_old_path(old_path, new_path):
    module, _, name = old_path.rpartition(".")
    assert pickle.loads(f"c{PACKAGE}.{module}\n{name}\n.".encode()) is pkgutil.resolve_name(f"{PACKAGE}.{new_path}")


def iterate_subclasses(cls):
    for subclass in cls.__subclasses__():
        yield subclass
        yield from iterate_subclasses(subclass)


@pytest.mark.parametrize("class_name", RENAMED_ATTRIBUTES)
def test_renamed_attributes_belong_to_a_class_that_migrates_them(class_name):
    for name in BONUSES:
        find_bonus(name)
    for name in explore_wrappers.sb3.__all__:
        getattr(explore_wrappers.sb3, name)
    classes = {cls for cls in iterate_subclasses(PickleMigration) if cls.__module__.startswith(PACKAGE)}
    (cls,) = (cls for cls in classes if cls.__name__ == class_name)
    new_names = RENAMED_ATTRIBUTES[class_name]
    assigned_names = {
        name for base in cls.__mro__[:-1] if "__init__" in vars(base) for name in base.__init__.__code__.co_names
    }
    assert rename_attributes(cls, dict.fromkeys(new_names)).keys() == set(new_names.values()) - {None} <= assigned_names


def test_user_class_with_a_name_from_the_table_is_not_migrated():
    class Exemplar(PickleMigration):
        pass

    assert rename_attributes(Exemplar, {"past": 1}) == {"past": 1}


@pytest.mark.parametrize("name", ["icm", "exemplar", "product"])
def test_old_replay_file_drops_removed_attributes(name):
    bonus = pickle.loads((REPLAY_FILES / f"dqn_{name}.pkl").read_bytes()).bonus
    removed = {old for names in RENAMED_ATTRIBUTES.values() for old, new in names.items() if new is None}
    assert not removed & {path.rpartition("/")[2] for path in take_snapshot(bonus)}


def test_grid_leaf_with_stored_lookup_tables_encodes_identically():
    leaf = GridCodes(gym.spaces.Box(0, 255, (2, 2, 3), np.uint8), (), (4, 3, 2))
    state = {name: value for name, value in vars(leaf).items() if name not in ("_sizes", "_offsets")}
    (stored := GridCodes.__new__(GridCodes)).__setstate__(state | {"_tables": [np.zeros((256, n)) for n in (4, 3, 2)]})
    codes = np.arange(12, dtype=np.uint8).reshape(1, 2, 2, 3) % 4
    np.testing.assert_array_equal(stored.encode(codes), leaf.encode(codes))


def test_documented_driving_pool_path_imports():
    from explore_wrappers.sb3.driving_pool import DrivingPool

    assert DrivingPool.__module__ == "explore_wrappers.sb3.vec_envs.driving"
