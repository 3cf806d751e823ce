"""Maps the module paths, class names and attribute names in files of format version 1 to the current ones.

SB3's zips and replay files are pickles, so they store all three. State files store attribute names.
"""

import importlib
import sys
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

PACKAGE = "explore_wrappers"

MOVED_MODULES = {
    "bonuses.counting": "bonuses.common.count_based",
    "bonuses.dynamics": "bonuses.common.dynamics",
    "bonuses.memories": "bonuses.common.memory",
    "bonuses.neural": "bonuses.common.neural",
    "bonuses.tables": "bonuses.common.count_tables",
    "envs.driving_traffic": "envs.driving.vehicles",
    "features.keys": "features.state_keys",
    "features.medians": "utils.running_median",
    "features.networks": "nn.networks",
    "features.symbols": "features.quantization",
    "sb3.actor_policies": "sb3.policies.actor_critic",
    "sb3.bonus_replay": "sb3.buffers.bonus_replay",
    "sb3.driving_pool": "sb3.vec_envs.driving",
    "sb3.fourier": "sb3.networks.fourier",
    "sb3.observation_stores": "sb3.buffers.observation_storage",
    "sb3.replay": "sb3.buffers.replay",
    "sb3.torso": "sb3.networks.torso",
    "sb3.value_policies": "sb3.policies.quantile",
}
# Classes that were renamed, or that did not move with their module. A module that kept its path, and holds one of
# them, needs `__getattr__ = partial(resolve_class, __name__)`.
MOVED_CLASSES = {
    "bonuses.dynamics.ForwardModel": "nn.dynamics_models.ForwardModel",
    "bonuses.dynamics.InverseModel": "nn.dynamics_models.InverseModel",
    "bonuses.neural.Evaluation": "bonuses.common.neural.ForwardPass",
    "normalizers.Centred": "normalizers.MeanCenteredNormalizer",
}
# Stored name -> current name, or None for a removed attribute. Keyed by the current name of a class in this package;
# an entry also applies to its subclasses.
RENAMED_ATTRIBUTES: dict[str, dict[str, str | None]] = {
    "AutoencoderHash": {"coder": "frozen_autoencoder", "learner": "online_autoencoder"},
    "Bonus": {"_prepared": None},
    "Combination": {"_raws": None},
    "EpisodicCountBonus": {"visits": "state_keys"},
    "Exemplar": {"past": "reservoir", "centre": "running_median", "_surprise": None},
    "NeuralBonus": {"_latest": None},
    "RE3": {"past": "reservoir"},
    "Standardizer": {"_affine": None},
    "FrameStore": {"jumps": "discontinuous_stacks"},
}
# Options that format version 1 lacks, with the values that select its behavior. Keyed as `RENAMED_ATTRIBUTES` is.
ADDED_OPTIONS: dict[str, dict[str, Any]] = {
    "E3B": {"include_reset": False},
    "ReplayBonus": {"replay_size": 0, "replay_ratio": 1},
    "VIME": {"n_samples": 1, "kl_weight": None},
}


def resolve_class(module_name: str, name: str) -> Any:
    """Return the object that format version 1 stores as `module_name.name`, or raise AttributeError."""
    module = module_name.removeprefix(f"{PACKAGE}.")
    path = MOVED_CLASSES.get(f"{module}.{name}")
    if path is None and module in MOVED_MODULES and not name.startswith("__"):
        path = f"{MOVED_MODULES[module]}.{name}"
    if path is None:
        raise AttributeError(f"module {module_name!r} has no attribute {name!r}")
    module, _, name = path.rpartition(".")
    return getattr(importlib.import_module(f"{PACKAGE}.{module}"), name)


def rename_attributes(cls: type, state: Mapping[str, Any]) -> dict[str, Any]:
    """Return the stored attributes of an instance of `cls` under their current names, without the removed ones."""
    new_names = _merge_entries(RENAMED_ATTRIBUTES, cls)
    return {new_name: value for name, value in state.items() if (new_name := new_names.get(name, name)) is not None}


def get_version_1_options(cls: type) -> dict[str, Any]:
    """Return the options with which `cls` behaves as it did in format version 1."""
    return _merge_entries(ADDED_OPTIONS, cls)


def _merge_entries(table: Mapping[str, Mapping[str, Any]], cls: type) -> dict[str, Any]:
    """Merge the entries of `cls` and its bases, except a user's classes, which may have a name in `table`."""
    bases = [base for base in cls.__mro__ if base.__module__.startswith(f"{PACKAGE}.")]
    return {key: value for base in bases for key, value in table.get(base.__name__, {}).items()}


class PickleMigration:
    """A base class that applies `RENAMED_ATTRIBUTES` when an instance is unpickled."""

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        vars(self).update(rename_attributes(type(self), state))


class MovedModuleImporter:
    """Imports each old path in `MOVED_MODULES` as a module that forwards to the new one."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        package, _, module = name.partition(".")
        return ModuleSpec(name, self) if package == PACKAGE and module in MOVED_MODULES else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = lambda name: resolve_class(module.__name__, name)


def install_module_aliases() -> None:
    """Make the old paths in `MOVED_MODULES` importable."""
    sys.meta_path.append(MovedModuleImporter())
