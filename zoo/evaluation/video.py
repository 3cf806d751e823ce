"""Renders an agent's episodes to a window or a video file."""

import os
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

import imageio.v2 as imageio
import numpy as np

from explore_wrappers.utils.introspection import import_extra
from explore_wrappers.utils.serialization import atomic_write
from zoo.agent import Agent
from zoo.evaluation.episodes import Episode, run_agent_on_envs

GIF_MAX_FPS = 50  # browsers play GIFs with higher frame rates more slowly


def has_display() -> bool:
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def display_episodes(agent: Agent, seeds: range, deterministic: bool, max_steps: int) -> list[Episode]:
    """Render one episode per seed in a window. The arguments are those of `record_episodes`."""
    episodes = [Episode(seed) for seed in seeds]
    with closing(agent.make_env("human")) as env:
        run_agent_on_envs(agent, [env], episodes, deterministic, max_steps=max_steps)
    return episodes


def record_episodes(agent: Agent, seeds: range, deterministic: bool, max_steps: int, path: Path) -> list[Episode]:
    """Record one episode per seed to a video file.

    Args:
        agent: Creates the env and selects the actions.
        seeds: The episodes' seeds.
        deterministic: Whether actions are greedy or sampled.
        max_steps: The length at which an episode is truncated.
        path: A .gif or .mp4 file.

    Raises:
        ValueError: If `path` has another suffix, or the env has no "rgb_array" render mode.
    """
    suffix = path.suffix.lower()
    if suffix not in (".gif", ".mp4"):
        raise ValueError(f"Cannot record to {path}: the file name must end in .gif or .mp4.")
    episodes = [Episode(seed) for seed in seeds]
    with closing(agent.make_env("rgb_array")) as env, atomic_write(path) as temporary_path:
        if "rgb_array" not in env.metadata.get("render_modes", ()):
            raise ValueError(f"Cannot record {agent.config.env}: its metadata['render_modes'] must have 'rgb_array'.")
        fps = env.metadata.get("render_fps") or 10
        if suffix == ".mp4":
            import_extra("imageio_ffmpeg", "video")
            options: dict[str, Any] = {"format": "FFMPEG", "fps": fps, "macro_block_size": 2}
        else:
            options = {"duration": 1000 / min(fps, GIF_MAX_FPS), "loop": 0}
        with imageio.get_writer(temporary_path.resolve(), mode="I", **options) as writer:
            run_agent_on_envs(
                agent, [env], episodes, deterministic, lambda: writer.append_data(np.asarray(env.render())), max_steps
            )
    return episodes
