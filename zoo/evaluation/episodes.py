"""The evaluation episode loop, and summaries of the extrinsic return."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from operator import itemgetter
from typing import Any, Protocol, TypeVar

import gymnasium as gym
import numpy as np
import xxhash
from stable_baselines3.common.monitor import Monitor

from explore_wrappers.transitions import map_arrays
from explore_wrappers.wrappers.stack import find_layer
from explore_wrappers.wrappers.task_statistics import get_success
from zoo.builders.contrib_algorithms import read_action_mask
from zoo.config.env_families import get_evaluation_step_limit
from zoo.config.schema import RunConfig
from zoo.utils import stats
from zoo.utils.seeding import use_temporary_seed
from zoo.utils.step_info import get_room_id

MAX_PARALLEL_ENVS = 10  # stepped together, to batch the forward pass
DEFAULT_MAX_STEPS = 10_000  # for envs without a time limit, whose episodes might never end

# (observations, recurrent state, episode starts) -> (actions, next recurrent state), batched over envs
BatchPolicy = Callable[..., tuple[Any, Any]]


class Actor(Protocol):
    """The part of `Agent` that evaluation uses."""

    config: RunConfig

    @property
    def deterministic(self) -> bool: ...

    @property
    def uses_action_masks(self) -> bool: ...

    def make_env(self) -> gym.Env: ...

    def predict(
        self, observation: Any, state: Any, episode_start: Any, deterministic: Any, action_masks: Any = None
    ) -> tuple[Any, Any]: ...


@dataclass
class Episode:
    """The totals of one episode, in constant memory. A subclass can extend `record_step` with task-specific totals.

    Attributes:
        seed: The seed passed to `env.reset`.
        extrinsic_return: The sum of rewards; with a `Monitor`, of those before any reward wrapper.
        length: The number of steps.
        success: The env's success flag, or whether the return reached `reward_threshold`. None without either.
        truncated: Whether the evaluation's step limit, and not the env, ended the episode.
        rooms: The distinct values of `info["room"]`.
        trajectory_hash: A hash of all observations, actions and rewards.
    """

    seed: int
    extrinsic_return: float = 0.0
    length: int = 0
    success: bool | None = None
    truncated: bool = False
    rooms: set[str] = field(default_factory=set)
    trajectory_hash: int = 0

    def __len__(self) -> int:
        return self.length

    def record_step(self, obs: Any, action: Any, reward: Any, next_obs: Any, info: dict[str, Any]) -> None:
        """Add one unbatched transition to the totals."""
        digest = xxhash.xxh3_64(seed=self.trajectory_hash)
        for part in (action, reward, next_obs) if self.length else (obs, action, reward, next_obs):
            map_arrays(lambda array: digest.update(np.asarray(array).tobytes()), part)
        self.trajectory_hash = digest.intdigest()
        self.length += 1
        self.extrinsic_return += float(reward)
        if (room_id := get_room_id(info)) is not None:
            self.rooms.add(room_id)


EpisodeT = TypeVar("EpisodeT", bound=Episode)


def run_episode_loop(
    policy: BatchPolicy,
    envs: Sequence[gym.Env],
    episodes: Sequence[Episode],
    max_steps: float = math.inf,
    after_step: Callable[[], None] = lambda: None,
    uses_action_masks: bool = False,
) -> None:
    """Run every episode to its end, so that the sample is not biased toward short episodes.

    Args:
        policy: Selects the actions of all envs.
        envs: Stepped together. There must be no more envs than episodes.
        episodes: New records, which supply the seeds and are updated in place.
        max_steps: The length at which an episode is truncated.
        after_step: Called after each step of all envs.
        uses_action_masks: Whether `policy` also takes each env's `action_masks()`, as the keyword `action_masks`.
    """
    pending = list(reversed(episodes))
    active: list[Episode | None] = [None] * len(envs)
    obs: list[Any] = [None] * len(envs)
    masks: list[Any] = [None] * len(envs)
    state = None
    while pending or any(episode is not None for episode in active):
        episode_starts = np.array([episode is None and bool(pending) for episode in active])
        for index in episode_starts.nonzero()[0][: len(pending)]:
            new_episode = active[index] = pending.pop()
            obs[index], _ = envs[index].reset(seed=new_episode.seed)
        batch = map_arrays(lambda *rows: np.stack(rows), *obs)
        if uses_action_masks:  # a finished env keeps its last mask, since a terminal state may have none
            masks = [
                mask if episode is None else read_action_mask(env)
                for env, episode, mask in zip(envs, active, masks, strict=True)
            ]
            actions, state = policy(batch, state, episode_starts, action_masks=np.stack(masks))
        else:
            actions, state = policy(batch, state, episode_starts)
        for index, episode in enumerate(active):
            if episode is not None:
                previous_obs = map_arrays(itemgetter(index), batch)  # an env may reuse the array in obs[index]
                obs[index], reward, terminated, truncated, info = envs[index].step(actions[index])
                episode.record_step(previous_obs, actions[index], reward, obs[index], info)
                if terminated or truncated or episode.length >= max_steps:
                    _finalize_episode(episode, envs[index], info, truncated=not (terminated or truncated))
                    active[index] = None
        after_step()


def run_single_episode(
    select_action: Callable[[Any], Any], env: gym.Env, episode: EpisodeT, max_steps: float = math.inf
) -> EpisodeT:
    """Run `run_episode_loop` on one env, with a function from an unbatched observation to an action."""

    def select_batch(batch: Any, state: None, episode_starts: np.ndarray) -> tuple[list[Any], None]:
        return [select_action(map_arrays(itemgetter(0), batch))], None

    run_episode_loop(select_batch, [env], [episode], max_steps)
    return episode


def run_agent_on_envs(
    agent: Actor,
    envs: Sequence[gym.Env],
    episodes: Sequence[Episode],
    deterministic: bool,
    after_step: Callable[[], None] = lambda: None,
    max_steps: int | None = None,
) -> None:
    """Run `run_episode_loop` with an agent, with the global generators temporarily seeded by the first episode.

    Args:
        agent: Selects the actions.
        envs: Envs from `agent.make_env`.
        episodes: New records, which supply the seeds and are updated in place.
        deterministic: Whether actions are greedy or sampled.
        after_step: Called after each step of all envs.
        max_steps: The step limit. By default the first that is set of `eval_max_steps`, the env's time limit, the
            env family's limit and `DEFAULT_MAX_STEPS`.
    """
    config, spec = agent.config, envs[0].spec
    default_limit = (spec and spec.max_episode_steps) or get_evaluation_step_limit(config.env) or DEFAULT_MAX_STEPS
    policy = partial(agent.predict, deterministic=deterministic)
    with use_temporary_seed(episodes[0].seed % 2**32):
        step_limit = max_steps or config.eval_max_steps or default_limit
        run_episode_loop(policy, envs, episodes, step_limit, after_step, agent.uses_action_masks)


def run_episodes(
    agent: Actor,
    count: int,
    first_seed: int,
    deterministic: bool | None = None,
    after_step: Callable[[], None] = lambda: None,
    episode_class: type[EpisodeT] = Episode,  # type: ignore[assignment]
) -> list[EpisodeT]:
    """Evaluate an agent on new envs.

    Args:
        agent: Creates the envs and selects the actions.
        count: The number of episodes.
        first_seed: The seed of the first episode. The seeds are consecutive.
        deterministic: Whether actions are greedy or sampled. None uses `agent.deterministic`.
        after_step: Called after each step of all envs.
        episode_class: The record that accumulates each episode's totals.

    Returns:
        The episodes, in the order of their seeds.
    """
    episodes = [episode_class(seed) for seed in range(first_seed, first_seed + count)]
    deterministic = agent.deterministic if deterministic is None else deterministic
    env_count = min(count, agent.config.n_eval_envs or MAX_PARALLEL_ENVS)
    with ExitStack() as stack:
        envs = [stack.enter_context(agent.make_env()) for _ in range(env_count)]
        run_agent_on_envs(agent, envs, episodes, deterministic, after_step)
    return episodes


def count_distinct_episodes(episodes: Sequence[Episode]) -> int:
    return len({(episode.trajectory_hash, episode.extrinsic_return, episode.success) for episode in episodes})


def get_interval(estimate: stats.Estimate, episodes: Sequence[Episode]) -> list[float] | None:
    """Return the bounds of `estimate`, or None if all episodes repeat one trajectory, which is a single sample."""
    return [estimate.low, estimate.high] if count_distinct_episodes(episodes) > 1 else None


def summarize_episodes(episodes: Sequence[Episode]) -> dict[str, Any]:
    """Return the score fields that docs/formats.md lists."""
    returns = [episode.extrinsic_return for episode in episodes]
    mean = stats.estimate_mean(returns)
    if mean.low is not None:  # a t interval can extend beyond any possible return
        mean = stats.Estimate(mean.value, max(mean.low, min(returns)), min(mean.high, max(returns)))
    scores = {
        "episodes": len(episodes),
        "distinct_episodes": count_distinct_episodes(episodes),
        "first_seed": episodes[0].seed,
        "mean_return": mean.value,
        "std_return": float(np.std(returns)),
        "return_interval": get_interval(mean, episodes),
        "mean_length": float(np.mean([episode.length for episode in episodes])),
        "success_rate": None,
        "success_interval": None,
        "episodes_cut": sum(episode.truncated for episode in episodes),
    }
    if any(episode.success is not None for episode in episodes):
        success = stats.estimate_proportion(sum(bool(episode.success) for episode in episodes), len(episodes))
        scores |= {"success_rate": success.value, "success_interval": get_interval(success, episodes)}
    if rooms := {room_id for episode in episodes for room_id in episode.rooms}:
        scores["rooms"] = len(rooms)
    return scores


def describe_scores(scores: dict[str, Any], limit_name: str = "eval_max_steps") -> str:
    """Format the result of `summarize_episodes`. `limit_name` is the setting or option that sets the step limit."""
    text = f"return {stats.Estimate(scores['mean_return'], *scores['return_interval'] or ())}"
    if scores["success_rate"] is not None:
        text += f", success {scores['success_rate']:.1%}"
    if scores["success_interval"] is not None:
        text += " [{:.1%}, {:.1%}]".format(*scores["success_interval"])
    if "rooms" in scores:
        text += f", rooms visited {scores['rooms']}"
    text += f" over {scores['episodes']} episodes of the reference simulator"
    if scores["distinct_episodes"] == 1 < scores["episodes"]:
        text += " (1 distinct episode, so no interval)"
    if scores["episodes_cut"]:
        text += f", {scores['episodes_cut']} of them truncated by {limit_name}"
    return text


def _finalize_episode(episode: Episode, env: gym.Env, info: dict[str, Any], truncated: bool) -> None:
    episode.truncated = truncated
    if (monitor := find_layer(env, Monitor)) is not None:  # its rewards precede any reward shaping
        episode.extrinsic_return = sum(monitor.rewards)
    threshold = env.unwrapped.spec and env.unwrapped.spec.reward_threshold
    episode.success = get_success(info)
    if episode.success is None and isinstance(threshold, int | float):
        episode.success = episode.extrinsic_return >= threshold
