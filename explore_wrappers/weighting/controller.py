"""Sets an adaptive bonus's coefficient, and corrects the bonus where it would mislead an agent."""

import math
from collections.abc import Sequence

import numpy as np

from explore_wrappers.utils.call_stack import find_caller
from explore_wrappers.utils.serialization import Stateful
from explore_wrappers.weighting.budget import get_training_progress
from explore_wrappers.weighting.episodes import GAMMA, SAMPLED_ENV_COUNT, Episode, EpisodeTracker
from explore_wrappers.weighting.novelty import TRACE_DECAY, NoveltyStatistics
from explore_wrappers.weighting.progress import SUCCESS_WINDOW, ProgressTracker

DEFAULT_SCALE = 0.2  # while every reward has been 0
ACTION_COST_FACTOR = 32.0
STATE_COST_FACTOR = 0.05
STEP_COST_FACTOR = 0.5
STEP_COST_FACTOR_WITH_TERMINATIONS = 8.0  # outweighs the costs that a termination saves
MIN_GAIN_FACTOR, MAX_GAIN_FACTOR = 0.05, 0.25
EARLY_GAIN_FACTOR = 0.01  # of the largest gain
MIN_SUCCESS_FACTOR = 0.004
PLATEAU_FACTOR = 0.05  # of the largest gain
MIN_EXPLORATION_STEPS = 4096  # without a new state, before a termination under a step cost can count as a goal
FADE_START, FADE_END = 0.4, 0.7  # the fractions of training between which the bonus stops outweighing costs
MIN_FADE = 1e-4  # coef stays positive, so that an agent can divide the intrinsic reward by it
DEFAULT_TOTAL_STEPS = 200_000
UPDATE_INTERVAL = 128  # transitions
PENALTY_WEIGHTS = {"goal": 0.0, "ambiguous": 0.3, "failure": 1.0}
DITHER_REPEATS, DITHER_FACTOR = 8, 0.03

Outcome = tuple[float, bool, bool]  # one step's extrinsic reward, terminated and done


class AdaptiveWeighting(Stateful):
    """Scales a centered bonus to the extrinsic reward. docs/auto.md gives the formula and the reasons.

    Args:
        initial_coef: The coefficient of the first step.
        total_steps: The number of transitions in the run. None uses the active `learn` call of an SB3 algorithm,
            or else `DEFAULT_TOTAL_STEPS` for each 16 envs.

    Attributes:
        coef: The weight of the normalized bonus.
        lost_steps: The mean discounted number of steps by which a termination without a goal shortens an episode.
        dither_std: The standard deviation of the last dither, or 0 before the first.
    """

    learned = (
        *("coef", "episodes", "progress", "novelty", "rng"),
        *("max_gain", "max_length", "termination_count", "lost_steps", "last_discovery_step", "dither_std"),
    )

    def __init__(self, initial_coef: float, total_steps: int | None = None) -> None:
        self.coef, self.total_steps = initial_coef, total_steps
        self.episodes, self.progress, self.novelty = EpisodeTracker(), ProgressTracker(), NoveltyStatistics()
        self.rng = np.random.default_rng(0)
        self.max_length = self.termination_count = self.last_discovery_step = 0
        self.max_gain = self.lost_steps = self.dither_std = 0.0
        self._step_factor = 1.0  # multiplies the durations in transitions, since more envs make more per update

    def update(
        self,
        intrinsic: Sequence[float],
        outcomes: Sequence[Outcome],
        env_ids: Sequence[int],
        has_new_state: bool = True,
    ) -> list[float]:
        """Learn from one step.

        Args:
            intrinsic: Each env's intrinsic reward under the current `coef`.
            outcomes: Each env's outcome.
            env_ids: The envs that made a transition.
            has_new_state: False if the bonus had seen all of this step's states before.

        Returns:
            What to add to each env's intrinsic reward: a termination's penalty, and the dither.
        """
        corrections = [0.0] * len(outcomes)
        self._step_factor = max(len(outcomes) / SAMPLED_ENV_COUNT, 1)
        for env_id in env_ids:  # faster than NumPy at these sizes
            reward, terminated, done = outcomes[env_id]
            self.novelty.add_sample(env_id, intrinsic[env_id] / self.coef, done)
            episode = self.episodes.record_step(env_id, reward, terminated, done)
            if episode.gain > self.max_gain:
                self.max_gain = episode.gain
            if episode.is_over:
                self._record_episode(episode, terminated)
                corrections[env_id] = -self.get_termination_penalty(reward) if terminated else 0.0
        if self.progress.repeat_count >= DITHER_REPEATS:
            # With equal returns, PPO's advantage normalization amplifies the critic's error until the policy collapses.
            self.dither_std = DITHER_FACTOR * self.max_gain
            noise = self.rng.normal(0, self.dither_std, len(env_ids))
            for env_id, value in zip(env_ids, noise.tolist(), strict=True):
                corrections[env_id] += value
        step_count = self.novelty.step_count
        if has_new_state:
            self.last_discovery_step = step_count
        elif step_count > 2 * self.last_discovery_step + self._step_factor * MIN_EXPLORATION_STEPS:
            self.episodes.is_explored = True
        if step_count < UPDATE_INTERVAL or step_count % UPDATE_INTERVAL < len(env_ids):
            self._update_coef()
        return corrections

    def get_reward_scale(self) -> float:
        """Return the divisor that brings the corrected intrinsic reward to about unit size."""
        return max(self.coef, self.dither_std)

    def get_termination_penalty(self, reward: float) -> float:
        """Return what the lost steps would have cost in the most familiar states, or 0 if `reward` marks a goal."""
        weight = PENALTY_WEIGHTS[self.episodes.classify_termination(reward)]
        return -weight * self.coef * self.novelty.recent_min * self.lost_steps

    def _record_episode(self, episode: Episode, terminated: bool) -> None:
        self.progress.add_episode(episode, self._step_factor)
        self.max_length = max(self.max_length, episode.length)
        if terminated and self.episodes.classify_termination(episode.last_reward) != "goal":
            self.termination_count += 1
            lost_steps = (1 - GAMMA ** (self.max_length - episode.length)) / (1 - GAMMA)
            self.lost_steps += (lost_steps - self.lost_steps) / min(self.termination_count, SUCCESS_WINDOW)

    def _update_coef(self) -> None:
        self.novelty.close_interval()
        progress, fade = self.progress, self._compute_fade()
        scale = self._compute_cost_scale() * fade
        if self.max_gain > progress.trivial_gain:
            scale = min(max(scale, MIN_GAIN_FACTOR * self.max_gain), MAX_GAIN_FACTOR * self.max_gain)
        elif self.max_gain:  # the trivial gains may be the whole task
            scale = max(scale, MIN_GAIN_FACTOR * self.max_gain * fade)
        running_successes = sum(map(progress.is_success, self.episodes.running.values()))
        success_rate = progress.estimate_success_rate(running_successes)
        scale = (scale or DEFAULT_SCALE) * progress.stall_multiplier
        # On a plateau, a larger gain may lie beyond the known ones, so the search resumes.
        plateau_scale = PLATEAU_FACTOR * self.max_gain * fade * progress.get_plateau_level()
        if progress.has_early_gains and not progress.trivial_gain:
            # The untrained policy finds the reward. A stall is then slow learning, which a large bonus prolongs.
            scale, plateau_scale = EARLY_GAIN_FACTOR * self.max_gain, plateau_scale * success_rate
        scale *= max((1 - success_rate) ** 2, MIN_SUCCESS_FACTOR)
        self.coef = max(scale, plateau_scale) / self.novelty.get_scale()

    def _compute_cost_scale(self) -> float:
        """Return the scale that outweighs the running costs, which would otherwise teach the agent to do nothing."""
        profile = self.episodes.profile
        if profile.step_reward > 0 and self.lost_steps:  # an agent must act to keep a survival reward
            return 0.0
        action_scale = ACTION_COST_FACTOR * profile.action_cost / math.sqrt(1 - TRACE_DECAY**2)
        step_scale = max(-profile.step_reward, 0) / (1 - TRACE_DECAY)
        if profile.state_cost:  # the task is dense, so the bonus stays far below its guidance
            action_scale = STATE_COST_FACTOR * profile.state_cost
        if self.episodes.terminates_often:
            return max(action_scale, STEP_COST_FACTOR_WITH_TERMINATIONS * step_scale)
        return action_scale if profile.state_cost else max(action_scale, STEP_COST_FACTOR * step_scale)

    def _compute_fade(self) -> float:
        progress = None if self.total_steps else get_training_progress(find_caller("learn"))
        if progress is None:
            progress = self.novelty.step_count / (self.total_steps or self._step_factor * DEFAULT_TOTAL_STEPS)
        return min(max((FADE_END - progress) / (FADE_END - FADE_START), MIN_FADE), 1)
