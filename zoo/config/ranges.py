"""The valid range of each numeric parameter, by the parameter's name."""

import math
import re
from typing import Any, NamedTuple


class Range(NamedTuple):
    """An interval that includes `high`, and `low` unless `excludes_low`. `is_integer` guides parsing only."""

    low: float
    high: float = math.inf
    excludes_low: bool = False
    is_integer: bool = False

    def contains(self, value: float) -> bool:
        return self.low <= value <= self.high and not (self.excludes_low and value == self.low)

    def describe(self) -> str:
        lower = f"greater than {self.low:,}" if self.excludes_low else f"at least {self.low:,}"
        return lower if self.high == math.inf else f"{lower} and at most {self.high:,}"


UNIT_INTERVAL = Range(0, 1)
NON_NEGATIVE = Range(0)
POSITIVE = Range(0, excludes_low=True)
POSITIVE_INTEGER = Range(1, is_integer=True)
NON_NEGATIVE_INTEGER = Range(0, is_integer=True)

# Each pattern must match an entire name. These names mean the same for every constructor.
UNIVERSAL_RANGES = {
    r"(\w+_)?probability": UNIT_INTERVAL,
    r"max_episode_steps|frame_?skip": POSITIVE_INTEGER,
}
# These do not apply to an env, whose `gamma` or `tau` can be a physical constant.
RANGES = UNIVERSAL_RANGES | {
    r"(intrinsic_|normalize_)?gamma|gae_lambda|tau|exploration_(initial|final)_eps": UNIT_INTERVAL,
    r"update_proportion|risk_level": UNIT_INTERVAL,
    r"learning_rate|weight_decay|(vf|vpc|inverse|forward)_coef|prior_scale|noise_std": NON_NEGATIVE,
    r"target_policy_noise|target_noise_clip": NON_NEGATIVE,
    r"(\w+_)?(coef|weight)": Range(-math.inf),
    r"clip_(range|range_vf|obs)|max_grad_norm|target_kl|rms_prop_eps|exploration_fraction": POSITIVE,
    r"n_(timesteps|envs|steps|epochs|quantiles|heads|critics|models|lstm_layers|sampled_goal)": POSITIVE_INTEGER,
    r"(batch|buffer|stats_window|lstm_hidden|screen)_size|net_arch|torso_arch|sequence_length": POSITIVE_INTEGER,
    r"train_freq|target_update_interval|policy_delay|frame_stack|max_(episode_)?states": POSITIVE_INTEGER,
    r"(eval|test)_episodes|eval_max_steps": POSITIVE_INTEGER,
    r"learning_starts|warmup|noop_max": NON_NEGATIVE_INTEGER,
    r"gradient_steps|sde_sample_freq|(eval|save)_freq": Range(-1, is_integer=True),
}


def find_range(key: str, ranges: dict[str, Range] = RANGES) -> Range | None:
    """Return the range of the first pattern in `ranges` that matches `key`, or None."""
    return next((valid_range for pattern, valid_range in ranges.items() if re.fullmatch(pattern, key)), None)


def validate_range(key: str, value: Any, ranges: dict[str, Range] = RANGES) -> None:
    """Raise ValueError if `value`, or a number inside it, is NaN or outside the range of `key`."""
    _validate_numbers(key, value, find_range(key, ranges))


def _validate_numbers(key: str, value: Any, valid_range: Range | None) -> None:
    if isinstance(value, list | tuple) or (isinstance(value, dict) and key == "net_arch"):
        for item in value.values() if isinstance(value, dict) else value:
            _validate_numbers(key, item, valid_range)
    elif isinstance(value, float) and math.isnan(value):
        raise ValueError(f"{key} must be a number; got nan.")
    elif isinstance(value, int | float) and valid_range and not valid_range.contains(value):
        raise ValueError(f"{key} must be {valid_range.describe()}; got {value!r}.")
