"""Converts a bonus to an intrinsic reward: scores each batch, normalizes and weights the scores, then updates."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from types import MappingProxyType
from typing import Any, Literal

import numpy as np
from gymnasium import spaces

from explore_wrappers.bonuses import Bonus, find_bonus
from explore_wrappers.bonuses.base import ScoredBatch, StandardBonus, get_dispatch_class
from explore_wrappers.bonuses.common.option_signature import describe_options
from explore_wrappers.features.leaves import get_keys_without_goal
from explore_wrappers.normalizers import NORMALIZERS
from explore_wrappers.transitions import Transitions
from explore_wrappers.utils.introspection import accepts_type, get_constructor_parameters
from explore_wrappers.utils.moments import MomentAccumulator
from explore_wrappers.utils.serialization import Stateful, StrPath, capture_state, load_state, save_state
from explore_wrappers.utils.validation import check_choice, check_finite, check_number
from explore_wrappers.weighting.controller import AdaptiveWeighting, Outcome

FORMAT_VERSION = 2

Coef = float | Literal["auto"] | Mapping[str, float] | Callable[[int], float]


class IntrinsicReward(Stateful):
    """A bonus with its normalizer and coefficient. This is the type of `env.bonus`.

    Args:
        name: A registered bonus name, a `Bonus` subclass, or "module:Class".
        observation_space: The observation space of a single env.
        action_space: The action space of a single env.
        coef: The weight of the intrinsic reward: "auto" to adapt it to the extrinsic reward, a number,
            {"start", "end", "steps"} for a linear schedule, {"start", "half_life"} for exponential decay, or a
            function of the transition count. Schedules count transitions. None uses "auto" for a built-in bonus,
            or the bonus's `default_coef` for a custom one, for a sum, and if `normalize` is set.
        normalize: "centred", "none", "rms", "return_std" or "median". None uses the bonus's default.
        extrinsic_coef: The weight of the extrinsic reward. 0 gives pure exploration.
        total_steps: The length of the run in transitions, so that "auto" stops outweighing the task's costs before
            its end. None uses the length of SB3's active `learn` call, if this process has one, or else 200,000
            for each 16 envs.
        frozen: Score without learning. It can be set at any time.
        frame_stack: The number of frames in a stacked image, for bonuses that read only the newest.
        **options: The options of the bonus class.

    Raises:
        ValueError: If an option is unknown or invalid, or the bonus does not support a space.
    """

    learned = ("method", "normalizer", "transitions", "paid")
    # Rebuilds the method with other options. None once the method has state that a rebuild would discard.
    _build_method: Callable[..., Bonus] | None = None
    is_enabled = True
    weighting: AdaptiveWeighting | None = None  # None with a fixed or scheduled coef
    _total_steps: int | None = None
    _default_coef = StandardBonus.default_coef
    _default_seed: int | None = None  # None if the options set a seed
    _options: Mapping[str, Any] = MappingProxyType({})  # unknown in a replay file of format version 1
    # The raw bonuses and the intrinsic rewards since the last log row. They are not saved.
    recent_scores = cached_property(lambda _: MomentAccumulator())
    recent_rewards = cached_property(lambda _: MomentAccumulator())

    def __init__(
        self,
        name: str | type[Bonus],
        observation_space: spaces.Space,
        action_space: spaces.Space,
        *,
        coef: Coef | None = None,
        normalize: str | None = None,
        extrinsic_coef: float = 1.0,
        total_steps: int | None = None,
        frozen: bool = False,
        frame_stack: int = 1,
        **options: Any,
    ) -> None:
        method = find_bonus(name)
        parameters = get_bonus_options(method)
        for option, value in options.items():
            check_choice(f"option of {method.__name__}", option, parameters)
            if accepts_type(parameters[option].annotation, bool) and value not in (
                True,
                False,
                None,
                parameters[option].default,
            ):
                raise ValueError(f"{option} must be True or False, not {value!r}.")
            if option in ("key", "encoder") and not (value is None or callable(value)):
                raise ValueError(f"{option} must be callable, not {value!r}. To select Dict entries, use keys=.")
        if "frame_stack" in get_constructor_parameters(method):
            options["frame_stack"] = frame_stack
        if "seed" in parameters and options.get("seed") is None:
            options["seed"] = self._default_seed = 0
        if total_steps is not None:
            check_number("total_steps", total_steps, 1, integer=True)
        self._total_steps, self._default_coef = total_steps, method.default_coef
        if coef is None:
            coef = get_default_coef(method) if normalize is None else method.default_coef
        self.coef = coef
        self.normalize = method.default_normalize if normalize is None else normalize
        if self.weighting is not None and normalize is None and method.default_normalize == "none":
            self.normalize = "centred"  # the weighting assumes a bonus of mean 0
        check_choice("normalize", self.normalize, NORMALIZERS)
        check_number("extrinsic_coef", extrinsic_coef)
        self.extrinsic_coef = extrinsic_coef
        self.frozen = frozen
        self.transitions = 0
        self.paid = 0.0  # the total intrinsic reward of those transitions
        self.normalizer = NORMALIZERS[self.normalize]()
        self._build_method = partial(method, observation_space, action_space, **options)
        self.method = self._build_method()
        self._options = describe_options(self.method, options)

    def set_default_seed(self, seed: int | None) -> None:
        """Rebuild the method with `seed`, unless `seed=` was passed or the bonus has been stepped or loaded."""
        if self._build_method is not None and self._default_seed is not None and seed not in (None, self._default_seed):
            self._default_seed = seed
            self.method = self._build_method(seed=seed)

    @property
    def coef(self) -> float:
        """The current weight. It can be set to any value that the constructor accepts."""
        if self.weighting is not None:
            return self.weighting.coef
        schedule = self._schedule
        if isinstance(schedule, float):
            return schedule
        if callable(schedule):
            coef = schedule(self.transitions)
            check_number("The result of the coef function", coef)
            return float(coef)
        if "half_life" in schedule:
            return schedule["start"] * 0.5 ** (self.transitions / schedule["half_life"])
        return schedule["start"] + (schedule["end"] - schedule["start"]) * min(self.transitions / schedule["steps"], 1)

    @coef.setter
    def coef(self, schedule: Coef) -> None:
        if isinstance(schedule, str) and schedule == "auto":
            self.weighting = self.weighting or AdaptiveWeighting(self._default_coef, self._total_steps)
            return
        if isinstance(schedule, Mapping):
            if set(schedule) not in ({"start", "end", "steps"}, {"start", "half_life"}):
                raise ValueError(f"A coef schedule needs start, end and steps, or start and half_life; got {schedule}.")
            for key, value in schedule.items():
                check_number(f"coef's {key}", value, 1 if key in ("steps", "half_life") else -np.inf)
        elif not callable(schedule):
            check_number("coef", schedule)
            schedule = float(schedule)
        self._schedule: Any = schedule
        self.weighting = None

    def compute_reward(self, batch: Transitions) -> np.ndarray:
        """Return the intrinsic rewards of one env step, shape (n,), then learn from `batch` unless frozen."""
        self._build_method = None
        if not self.is_enabled:
            return np.zeros(len(batch))
        scored = self.score_batch(batch)
        self.update_episodic_memory(scored)
        return self.scale_reward(scored.scores) if self.frozen else self.update_learned_state(scored)

    def apply_weighting(self, intrinsic: np.ndarray, outcomes: Sequence[Outcome], env_ids: Sequence[int]) -> np.ndarray:
        """Update an adaptive `coef` after `compute_reward`, and return `intrinsic` with its corrections.

        Args:
            intrinsic: The step's intrinsic reward of each env.
            outcomes: The step's (extrinsic reward, terminated, done) of each env.
            env_ids: The envs that made a transition.
        """
        if self.weighting is None or self.frozen or not self.is_enabled:
            return intrinsic
        if self.extrinsic_coef != 1:
            outcomes = [(self.extrinsic_coef * reward, terminated, done) for reward, terminated, done in outcomes]
        if not math.isfinite(sum(outcome[0] for outcome in outcomes)):
            check_finite(np.array([outcome[0] for outcome in outcomes]), "reward")
        corrections = self.weighting.update(intrinsic.tolist(), outcomes, env_ids, self.method.has_new_state)
        self.paid += sum(corrections)
        return intrinsic + corrections

    def set_enabled(self, is_enabled: bool, method: type[Bonus] | None = None) -> None:
        """Enable or disable the bonus. A disabled bonus returns 0 and does not learn.

        Args:
            is_enabled: The new setting.
            method: If set, apply it only to bonuses of this class, including the terms of a sum.
        """
        if method in (None, type(self.method)):
            self.is_enabled = is_enabled
        for term in self.method.get_summed_bonuses():
            term.set_enabled(is_enabled, method)

    def relabel_rewards(self, batch: Transitions) -> np.ndarray:
        """Return the current intrinsic rewards of stored transitions, shape (n,), without modifying any state."""
        return self.scale_reward(self.score_batch(batch).scores)

    def score_batch(self, batch: Transitions) -> ScoredBatch:
        """Validate and score `batch`, without modifying any state.

        Raises:
            ValueError: If an input or a score is not finite, or the scores do not have shape (n,).
        """
        method = self.method
        method.validate_batch(batch)
        scored = get_dispatch_class(method).score_batch(method, batch)
        scores = scored.scores = np.asarray(scored.scores, float)
        if scores.shape != batch.env_ids.shape:
            raise ValueError(f"{type(method).__name__}.score must return shape ({len(batch)},), not {scores.shape}.")
        check_finite(scores, "bonus")
        return scored

    def scale_reward(self, scores: np.ndarray) -> np.ndarray:
        """Return raw `scores` normalized and multiplied by `coef`."""
        return self.normalizer.apply(scores, self.coef)

    def update_episodic_memory(self, scored: ScoredBatch) -> None:
        """Add the result of `score_batch` to the method's episodic memory."""
        get_dispatch_class(self.method).update_episodic_memory(self.method, scored)

    def update_learned_state(self, scored: ScoredBatch) -> np.ndarray:
        """Update the normalizer and the method. Returns the intrinsic rewards under the updated normalizer."""
        self.normalizer.update(scored.scores, scored.batch.env_ids)
        rewards = self.scale_reward(scored.scores)
        get_dispatch_class(self.method).update_learned_state(self.method, scored)
        if self.weighting is not None:
            self.weighting.episodes.profile.record_actions(scored.batch.env_ids, scored.batch.actions)
        self.transitions += len(rewards)
        self.paid += sum(values := rewards.tolist())
        self.recent_rewards.add_values(values)
        self.recent_scores.add_values(scored.scores.tolist())
        return rewards

    def save(self, path: StrPath) -> None:
        """Write all learned state to one file."""
        save_state(path, self.state_dict(), kind="bonus", version=FORMAT_VERSION)

    def load(self, path: StrPath) -> None:
        """Load the state that `save` wrote.

        Raises:
            ValueError: If the file is corrupt or was saved by a different bonus. The state is then unchanged.
        """
        state = load_state(path, kind="bonus", version=FORMAT_VERSION)
        previous_state, attributes = copy.deepcopy(self.state_dict()), dict(vars(self))
        try:
            self.load_state_dict(state)
        except (KeyError, IndexError, TypeError, ValueError, RuntimeError) as error:
            self.method = attributes["method"]
            self.load_state_dict(previous_state)
            vars(self).update(attributes)
            raise ValueError(f"{path} does not fit this bonus: {error}") from error

    def state_dict(self) -> dict[str, Any]:
        description = {"signature": self._get_signature(), "options": dict(self._options)}
        return super().state_dict() | description | {"weighting": capture_state(self.weighting)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._match_saved_goal_keys(state["signature"].get("inputs"))
        saved_options = state.get("options", {})  # format version 1 has none, also where a checkpoint nests it
        saved = state["signature"] | saved_options
        shared_options = {key: value for key, value in self._options.items() if key in saved_options}
        for key, value in (self._get_signature() | shared_options).items():
            if (saved_value := saved.get(key)) != value:
                raise ValueError(
                    f"it was saved with {key} = {saved_value}, and this one has {value}. "
                    "Build the bonus with the same name, options and spaces."
                )
        super().load_state_dict(state)
        if self.weighting is not None and state.get("weighting") is not None:  # else it was saved with a fixed coef
            self.weighting.load_state_dict(state["weighting"])
        self._build_method = None

    def _match_saved_goal_keys(self, saved_inputs: str | None) -> None:
        """Include a goal env's `desired_goal` if the saved state was learned with it, as in format version 1."""
        method, space = self.method, self.method.observation_space
        if self._build_method is None or method.keys is not None or saved_inputs == method.signature.get("inputs"):
            return
        if isinstance(space, spaces.Dict) and get_keys_without_goal(space):
            method_with_goal = self._build_method(keys=list(space))
            if method_with_goal.signature.get("inputs") == saved_inputs:
                self.method = method_with_goal

    def _get_signature(self) -> dict[str, Any]:
        return {"bonus": type(self.method).__name__, "normalize": self.normalize, **self.method.signature}


def get_default_coef(method: type[Bonus]) -> Coef:
    """Return "auto" for a built-in centered bonus, or else the class's `default_coef`."""
    is_built_in = method.__module__.startswith("explore_wrappers.")
    return "auto" if is_built_in and method.default_normalize == "centred" else method.default_coef


def get_bonus_options(method: type[Bonus]) -> dict[str, Any]:
    """Return the keyword parameters that `add_bonus` accepts for the bonus class `method`, by name."""
    parameters = get_constructor_parameters(IntrinsicReward) | get_constructor_parameters(method)
    return {key: value for key, value in parameters.items() if key not in ("name", "observation_space", "action_space")}
