"""Crash rate and speed of a driving agent, compared with a baseline that always decelerates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import gymnasium as gym

from zoo.evaluation.episodes import Episode, get_interval, run_single_episode
from zoo.utils import stats


@dataclass
class DrivingEpisode(Episode):
    """An episode with totals of `info["crashed"]` and `info["speed"]`.

    Attributes:
        crashed: Whether any step had a crash. None unless the env reports both keys.
        speed_sum: The sum of the speeds of all steps, in m/s.
    """

    crashed: bool | None = None
    speed_sum: float = 0.0

    def record_step(self, obs: Any, action: Any, reward: Any, next_obs: Any, info: dict[str, Any]) -> None:
        super().record_step(obs, action, reward, next_obs, info)
        if "crashed" in info and isinstance(info.get("speed"), Real):
            self.crashed = self.crashed or bool(info["crashed"])
            self.speed_sum += float(info["speed"])


def make_driving_report(episodes: Sequence[DrivingEpisode], make_env: Callable[[], gym.Env]) -> dict[str, Any]:
    """Summarize an agent's episodes, and run the baseline on the same seeds.

    Args:
        episodes: The agent's episodes.
        make_env: Creates the env on which they ran.

    Returns:
        The fields of `summarize_driving_episodes`, and under "always_slow" the same fields for the baseline, or None
        if the env has no action that decelerates.
    """
    with make_env() as env:
        step_seconds = 1 / getattr(_get_simulator(env), "config", {}).get("policy_frequency", 1)
        report = summarize_driving_episodes(episodes, step_seconds) | {"always_slow": None}
        if (slower_action := find_slower_action(env)) is not None:
            baseline = [run_driving_episode(env, lambda _: slower_action, episode.seed) for episode in episodes]
            report["always_slow"] = summarize_driving_episodes(baseline, step_seconds)
    return report


def summarize_driving_episodes(episodes: Sequence[DrivingEpisode], step_seconds: float = 1.0) -> dict[str, Any]:
    """Compute the crash rate with its 95% Wilson interval, the mean speed (m/s) and the distance per episode (m).

    Args:
        episodes: At least one episode.
        step_seconds: The simulated duration of one env step.
    """
    if not episodes:
        raise ValueError("episodes must contain at least one episode; got none.")
    crash_count = sum(bool(episode.crashed) for episode in episodes)
    speed_sum = sum(episode.speed_sum for episode in episodes)
    return {
        "episodes": len(episodes),
        "crashes": crash_count,
        "crash_rate": crash_count / len(episodes),
        "crash_rate_interval": get_interval(stats.estimate_proportion(crash_count, len(episodes)), episodes),
        "mean_speed": speed_sum / sum(map(len, episodes)),
        "mean_distance": speed_sum * step_seconds / len(episodes),
    }


def describe_driving_report(report: dict[str, Any]) -> str:
    """Format the result of `make_driving_report` as one line per policy."""
    lines = []
    for policy_name, row in (("agent", report), ("always slow", report["always_slow"])):
        if row is not None:
            interval = row["crash_rate_interval"]
            uncertainty = "95% interval {:.1%} to {:.1%}".format(*interval) if interval else "1 distinct episode"
            lines.append(
                f"{policy_name:<12} crash rate {row['crash_rate']:.1%} ({uncertainty}), "
                f"mean speed {row['mean_speed']:.1f} m/s, distance {row['mean_distance']:.0f} m"
            )
    return "\n".join(lines)


def run_driving_episode(env: gym.Env, select_action: Callable[[Any], Any], seed: int) -> DrivingEpisode:
    """Run one episode from `seed`, with a function from an observation to an action."""
    return run_single_episode(select_action, env, DrivingEpisode(seed))


def get_action_names(env: gym.Env) -> dict[int, str]:
    """Return highway-env's task-specific name for each action, or an empty dict for any other env."""
    names = getattr(getattr(_get_simulator(env), "action_type", None), "actions", None)
    return names if isinstance(names, dict) else {}


def find_slower_action(env: gym.Env) -> int | None:
    """Return the index of highway-env's SLOWER action, or None if `env` has none."""
    return next((action for action, name in get_action_names(env).items() if name == "SLOWER"), None)


def _get_simulator(env: gym.Env) -> gym.Env:
    return getattr(env.unwrapped, "simulator", env).unwrapped
