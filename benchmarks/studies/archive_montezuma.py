"""The archive's random search on Montezuma's Revenge, with cells from pixels alone. About 0.5 core-hours."""

import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from runs import LOG_DIRECTORY, RunRecords  # isort: skip  (sets the thread count first)

import gymnasium as gym

from explore_wrappers import add_archive_reset, search_archive
from explore_wrappers.envs.atari import RoomInfo
from explore_wrappers.utils.serialization import load_state, save_state
from zoo.utils.tables import format_markdown_table

SEEDS = range(100, 105)
TARGET_ROOMS, TARGET_RETURN = 8, 2500
MAX_CPU_SECONDS = 1800
CHECK_INTERVAL = 50_000  # steps


class SingleLife(gym.Wrapper):
    """Terminates the episode when the first life is lost, so that no steps go to death animations."""

    def reset(self, **kwargs):
        obs, info = self.env.reset(**kwargs)
        self.initial_lives = info["lives"]
        return obs, info

    def step(self, action):
        obs, reward, terminated, truncated, info = self.env.step(action)
        return obs, reward, terminated or info["lives"] < self.initial_lives, truncated, info


def make_game():
    """Without sticky actions, a trajectory can be verified by replaying it."""
    return gym.make("ale_py:ALE/MontezumaRevenge-v5", obs_type="grayscale", repeat_action_probability=0.0)


def count_rooms(env):
    """Return the number of rooms that the archive's cells are in. This is the only use of the RAM."""
    return len({env.restorer.restore(waypoint, 0)[1].get("room") for waypoint in env.archive.cells.waypoints} - {None})


def replay_actions(actions):
    """Return the score of `actions` from the reset of a new game."""
    with make_game() as game:
        game.reset()
        return sum(float(game.step(action)[1]) for action in actions)


def search_game(seed):
    """Search until both targets are reached, or for `MAX_CPU_SECONDS`. `search_seconds` excludes the checks."""
    with add_archive_reset(RoomInfo(SingleLife(make_game())), seed=seed) as env:
        archive, curve, checkpoint_file = env.archive, [], LOG_DIRECTORY / f"archive_montezuma_{seed}.safetensors"
        if checkpoint_file.exists():
            state, curve = load_state(checkpoint_file, kind="search", version=1)
            archive.load_state_dict(state)
        _, seconds, _, room_count, score = curve[-1] if curve else [0] * 5
        while seconds < MAX_CPU_SECONDS and (room_count < TARGET_ROOMS or score < TARGET_RETURN):
            start_time = time.process_time()
            search_archive(env, CHECK_INTERVAL)
            seconds += time.process_time() - start_time
            score, room_count = archive.get_log_values().get("archive/best_return", 0), count_rooms(env)
            curve.append([archive.step_counts["search"], round(seconds), len(archive.cells), room_count, score])
            print(seed, *curve[-1], flush=True)
            save_state(checkpoint_file, [archive.state_dict(), curve], kind="search", version=1)
        actions = archive.get_best_trajectory().actions if score else []
        names = ("steps", "search_seconds", "cells", "rooms", "trajectory_return")
        return dict(zip(names, curve[-1], strict=True)) | {
            "trajectory_steps": len(actions),
            "replayed_return": replay_actions(actions),
            "megabytes": round(archive.measure_bytes() / 1e6),
            "curve": curve,
        }


def make_section():
    runs = RunRecords("archive_montezuma").map(search_game, [{"seed": seed} for seed in SEEDS])
    header = ["Seed", "Steps", "CPU minutes", "Cells", "Megabytes", "Rooms", "Trajectory's return", "Replayed return"]
    rows = [
        [run["arguments"]["seed"], f"{run['steps']:,}", f"{run['search_seconds'] / 60:.1f}", f"{run['cells']:,}"]
        + [f"{run[name]:,.0f}" for name in ("megabytes", "rooms", "trajectory_return", "replayed_return")]
        for run in runs
    ]
    return (
        "Archive search on Montezuma's Revenge",
        "These are **trajectories found with resets**, without sticky actions, and not the scores of a policy. "
        f"`search_archive` has its defaults and one core, and stops at {TARGET_ROOMS} rooms and {TARGET_RETURN:,} "
        f"points, or after {MAX_CPU_SECONDS // 60} minutes. A lost life ends a trajectory. Cells come from the grey "
        "screen, and the RAM is read only to count rooms. The replayed return is that of the "
        "trajectory's actions in a new game, without any restore. The image cells and regions were tuned on this "
        "game, with other seeds.",
        format_markdown_table(header, rows),
    )


if __name__ == "__main__":
    print(*make_section(), sep="\n\n")
