"""The learner's part of a checkpoint: the state of the algorithm, of its env wrappers and of the global generators."""

from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm

from explore_wrappers.sb3.algorithms.state import as_stateful
from explore_wrappers.utils.serialization import capture_state, restore_state
from explore_wrappers.wrappers.stack import find_archive, find_bonuses
from zoo.storage.inference_state import get_normalizer_statistics, set_normalizer_statistics
from zoo.utils.seeding import get_global_rng_state, set_global_rng_state


def get_learner_state(model: BaseAlgorithm) -> dict[str, Any]:
    """Return everything that `model` needs to resume training, as plain data that may share memory with it."""
    return as_stateful(model).get_state() | {
        "statistics": get_normalizer_statistics(model),
        "bonuses": capture_state(find_bonuses(model.env)),
        "archive": capture_state(find_archive(model.env)),
        "global_generators": get_global_rng_state(),
    }


def set_learner_state(model: BaseAlgorithm, state: dict[str, Any]) -> None:
    """Restore `state`, a result of `get_learner_state`, into a `model` with the same settings."""
    as_stateful(model).set_state(state)
    set_normalizer_statistics(model, state["statistics"])
    restore_state(find_bonuses(model.env), state["bonuses"])
    restore_state(find_archive(model.env), state.get("archive"))
    set_global_rng_state(state["global_generators"])


def get_total_intrinsic_reward(model: BaseAlgorithm) -> float:
    """Return the sum of all intrinsic rewards so far, from the envs of `model`, its replay buffer and itself."""
    return sum(bonus.paid for bonus in find_bonuses(model.env)) + as_stateful(model).get_total_intrinsic_reward()
