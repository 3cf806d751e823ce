"""Converts the zoo's version 1 files to version 2."""

from typing import Any

from explore_wrappers.envs.atari import ROOM_POSITIONS
from zoo.config.migration import migrate_config

# Version 1 key -> version 2 key
CALLBACK_KEYS = {
    "tracker": "statistics",
    "seconds": "training_seconds",
    "reported_at": "last_log_step",
    "evaluated_at": "last_evaluation_step",
    "saved_at": "last_checkpoint_step",
    "paid": "logged_intrinsic_reward",
}
STATISTICS_KEYS = {
    "steps": "step_count",
    "episodes": "episode_count",
    "finished": "recent_episodes",
    "states": "state_counter",
}
STATE_COUNTER_KEYS = {"halvings": "sampling_level"}


def migrate_record(record: dict[str, Any]) -> dict[str, Any]:
    """Convert the JSON of a config.json, card.json or result.json."""
    migrated = record | {"format_version": 2}
    if "config" in record:
        migrated["config"] = migrate_config(record["config"])
    if "scores" in record:
        migrated["scores"] = {name: _migrate_scores(scores) for name, scores in record["scores"].items()}
    return migrated | {name: _migrate_scores(record[name]) for name in ("validation", "test") if name in record}


def migrate_checkpoint(state: dict[str, Any], env_id: str = "") -> dict[str, Any]:
    """Convert the state in a checkpoint file of a run on `env_id`."""
    callback = _rename_keys(state["supervisor"], CALLBACK_KEYS)
    statistics = _rename_keys(callback["statistics"], STATISTICS_KEYS)
    visit_counts = statistics["visits"]
    # Version 1 stored the visited rooms only as positions.
    room_positions = ROOM_POSITIONS if "MontezumaRevenge" in env_id else []
    callback["statistics"] = statistics | {
        "state_counter": _rename_keys(statistics["state_counter"], STATE_COUNTER_KEYS),
        "visits": {"counts": visit_counts, "cell_size": [0.0, 0.0]},
        "rooms": {str(room) for room, position in enumerate(room_positions) if position in visit_counts},
    }
    return {"learner": migrate_learner_state(state["learner"]), "callback": callback}


def migrate_learner_state(state: dict[str, Any]) -> dict[str, Any]:
    """Convert the learner's state. Version 1 stores VPC's `bonus_normalizer` among the generators."""
    generators, progress = dict(state["generators"]), dict(state["progress"])
    if "bonus_normalizer" in generators:
        progress["bonus_normalizer"] = generators.pop("bonus_normalizer")
    return state | {"generators": generators, "progress": progress}


def _rename_keys(state: dict[str, Any], new_keys: dict[str, str]) -> dict[str, Any]:
    return {new_keys.get(key, key): value for key, value in state.items()}


def _migrate_scores(scores: dict[str, Any]) -> dict[str, Any]:
    """Version 1 did not compare trajectories, so the number of distinct ones is unknown."""
    return {"distinct_episodes": None} | scores if "episodes" in scores else scores
