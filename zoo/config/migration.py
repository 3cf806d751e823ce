"""Converts the config of a version 1 record, so that it builds the env and the agent that it was trained with."""

import copy
import re
from collections.abc import Iterator
from typing import Any

from explore_wrappers.bonuses import BONUSES
from zoo.config.env_families import get_env_modules, strip_module
from zoo.config.json_values import encode_value
from zoo.config.literals import parse_value
from zoo.config.ranges import validate_range
from zoo.config.schema import COMPONENT_KEYS, RunConfig
from zoo.families import FAMILIES

V1_ATARI_WRAPPER = re.compile(r"\b(AtariWrapper|AtariPreprocessing)$")
V1_MAX_EVALUATION_STEPS = 10_000
V1_BONUS_OPTIONS: dict[str, dict[str, Any]] = {
    "e3b": {"include_reset": False},
    "vime": {"n_samples": 1, "kl_weight": None, "replay_size": 0},
}
UNQUALIFIED_ATARI_FRAME_SKIP = (2, 5)
NAMED_BONUS_WRAPPER = re.compile(r"explore_wrappers\b.*\b(Count|Hash|PseudoCount|Exemplar|VIME|RND|ICM)Bonus$")
TEXT_MISSION_WRAPPER = re.compile(
    r"(explore_wrappers|gymnasium|stable_baselines3|minigrid)\b(?!.*DictObservationSpace)"
)


def migrate_config(config: dict[str, Any]) -> dict[str, Any]:
    """Return the current form of `config`, the JSON of a version 1 `RunConfig`. `config` is not modified."""
    migrated = copy.deepcopy(config)
    try:
        for migrate in (
            *(_keep_unchecked_values, _keep_family, _keep_frame_skip, _keep_gamma, _keep_minigrid_view),
            *(_keep_fixed_coefs, _keep_reward_units),
        ):
            migrated |= migrate(migrated)
    except (AttributeError, KeyError, TypeError):
        return config  # malformed: validation reports the field
    return migrated


def has_changed_semantics(migrated: RunConfig, requested: RunConfig) -> bool:
    """Return whether version 1 built the run of `migrated` differently from what `requested`, the same text, builds."""
    if migrated.get_outcome_settings() != requested.get_outcome_settings():
        return True
    return (
        requested.check_values and not migrated.check_values and any(map(_is_quoted_value, _iterate_values(requested)))
    )


def _iterate_values(config: RunConfig) -> Iterator[Any]:
    """Yield the values of the arguments that version 1 did not convert."""
    for field in ("env_kwargs", *COMPONENT_KEYS):
        yield from (value for _, value in _iterate_leaves(getattr(config, field)))


def _is_quoted_value(value: Any) -> bool:
    try:
        return isinstance(value, str) and not isinstance(parse_value(value), str)
    except ValueError:
        return True


def _keep_reward_units(config: dict[str, Any]) -> dict[str, Any]:
    """In version 1, BootstrappedDQN did not normalize rewards."""
    if config.get("algo") != "bootstrapped_dqn":
        return {}
    return {"agent_kwargs": config.get("agent_kwargs", {}) | {"normalize_rewards": False}}


def _keep_unchecked_values(config: dict[str, Any]) -> dict[str, Any]:
    """Version 1 checked no ranges, and passed the arguments of envs, wrappers and callbacks as they were written."""
    components = [item for field in COMPONENT_KEYS for item in config.get(field, ())]
    all_kwargs = [config.get("env_kwargs", {}), config.get("monitor_kwargs", {})]
    all_kwargs += [kwargs for component in components for kwargs in component.values()]
    if any(not isinstance(value, int | float) or value % 1 for kwargs in all_kwargs for value in kwargs.values()):
        return {"check_values": False}
    for field in ("env_kwargs", "env_wrapper", "vec_env_wrapper", "agent_kwargs", "bonus_kwargs", "normalize"):
        for key, value in _iterate_leaves(config.get(field, {})):
            try:
                validate_range(key, value)
            except ValueError:
                return {"check_values": False}
            if _is_quoted_value(value):
                return {"check_values": False}
    return {}


def _keep_family(config: dict[str, Any]) -> dict[str, Any]:
    """Version 1 recognised neither the family of most prefixed ids, nor that of Pong-v4."""
    env, changes = config["env"], dict[str, Any]()
    unrecognized = [name for name in FAMILIES if _has_family(strip_module(env), name) and not _has_family(env, name)]
    unrecognized += ["atari"] if _is_unqualified_atari(config) else []
    if set(unrecognized) & {"minigrid", "atari", "doom"}:
        changes["deterministic"] = True
    if set(unrecognized) & {"minigrid", "atari", "driving"}:
        changes["fast"] = False
    if "atari" in unrecognized and "max_episode_steps" not in config.get("env_kwargs", {}):
        changes["eval_max_steps"] = V1_MAX_EVALUATION_STEPS
    return {key: value for key, value in changes.items() if config.get(key) is None}


def _keep_frame_skip(config: dict[str, Any]) -> dict[str, Any]:
    """Under an Atari wrapper, version 1 set `frameskip` to 1 for each id that it recognised, and for no other."""
    env_kwargs = config.get("env_kwargs", {})
    skips = [kwargs.get("frame_skip") for name, kwargs in _iterate_wrappers(config) if V1_ATARI_WRAPPER.search(name)]
    if skips and _is_unqualified_atari(config):
        return {"env_kwargs": {"frameskip": encode_value(UNQUALIFIED_ATARI_FRAME_SKIP)} | env_kwargs}
    if skips and _has_family(strip_module(config["env"]), "atari") and (1 in skips or "frameskip" in env_kwargs):
        return {"env_kwargs": env_kwargs | {"frameskip": 1}}
    return {}


def _keep_gamma(config: dict[str, Any]) -> dict[str, Any]:
    """In version 1, a gamma inside `normalize` replaced the agent's."""
    gamma = (config.get("normalize") or {}).get("gamma")
    is_different = gamma is not None and config.get("agent_kwargs", {}).get("gamma", gamma) != gamma
    return {"normalize_gamma": gamma} if is_different else {}


def _keep_minigrid_view(config: dict[str, Any]) -> dict[str, Any]:
    """Version 1 dropped a numeric mission, which only a wrapper or a custom env can produce."""
    env = config["env"]
    has_wrapper = any(not TEXT_MISSION_WRAPPER.match(name) for name, _ in _iterate_wrappers(config))
    has_module = bool(_get_modules(config) - {"minigrid"})
    is_minigrid = re.search("minigrid|babyai", env, re.IGNORECASE)
    return {"minigrid_extras": False} if is_minigrid and (has_wrapper or has_module) else {}


def _keep_fixed_coefs(config: dict[str, Any]) -> dict[str, Any]:
    """Version 1 had no adaptive coef. Naming the default normalizer selects each bonus's fixed default instead."""
    bonuses = [(config.get("bonus"), config.setdefault("bonus_kwargs", {}))]
    for field in ("env_wrapper", "vec_env_wrapper"):
        for name, kwargs in (pair for item in config.get(field, ()) for pair in item.items()):
            is_ours = name.startswith("explore_wrappers")
            if match := NAMED_BONUS_WRAPPER.match(name):
                bonuses.append(("vime" if match[1] == "VIME" else "counts", kwargs))
            else:
                bonuses.append((is_ours and kwargs.get("name"), kwargs))
    if "BonusReplayBuffer" in str(config.get("agent_kwargs", {}).get("replay_buffer_class")):
        replay_kwargs = config["agent_kwargs"].setdefault("replay_buffer_kwargs", {})
        bonuses.append((replay_kwargs.get("bonus", "rnd"), replay_kwargs.setdefault("bonus_kwargs", {})))
    for name, options in bonuses:
        _keep_bonus_options(name, options)
        if name in BONUSES.keys() - {"sum"} and options.get("coef") is None and options.get("normalize") is None:
            options["normalize"] = "centred"
    return {}


def _keep_bonus_options(name: Any, options: dict[str, Any]) -> None:
    """Add to `options` those that select version 1's e3b or vime, also in the parts of a sum or product."""
    options |= V1_BONUS_OPTIONS.get(name, {}) | options
    parts = options.get("parts") or ()
    if V1_BONUS_OPTIONS.keys() & set(parts):
        options["parts"] = {part: dict((parts[part] if isinstance(parts, dict) else None) or {}) for part in parts}
        for part, part_options in options["parts"].items():
            _keep_bonus_options(part, part_options)


def _has_family(env: str, name: str) -> bool:
    return re.search(FAMILIES[name].id_pattern, env) is not None


def _is_unqualified_atari(config: dict[str, Any]) -> bool:
    return FAMILIES["atari"].is_ambiguous_id(strip_module(config["env"])) and _get_modules(config) <= {"ale_py"}


def _get_modules(config: dict[str, Any]) -> set[str]:
    return set(get_env_modules(config["env"], config.get("gym_packages", ())))


def _iterate_wrappers(config: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    for item in config.get("env_wrapper", ()):
        yield from item.items()


def _iterate_leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for inner_key, item in value.items():
            yield from _iterate_leaves(item, inner_key)
    elif isinstance(value, list):
        for item in value:
            yield from _iterate_leaves(item, key)
    else:
        yield key, value
