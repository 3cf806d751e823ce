"""The room count of an env that reports `info["room"]`."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from explore_wrappers.utils.serialization import load_state
from zoo.storage.migrations import migrate_checkpoint
from zoo.storage.run_directory import find_runs, read_column

FIXTURES = Path(__file__).parents[2] / "fixtures" / "v1"


class RoomsEnv(gym.Env):
    """Cycles through `rooms`, with a new position at each step."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)
    rooms = ()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count = 0
        return 0, {}

    def step(self, action):
        self.step_count += 1
        info = {"room": self.rooms[self.step_count % len(self.rooms)], "position": (self.step_count, 0)}
        return 0, 0.0, self.step_count == 8, False, info


def test_rooms_are_counted_by_value_and_restored_on_resume(explore, monkeypatch):
    monkeypatch.setitem(gym.registry, "Rooms-v0", gym.envs.registration.EnvSpec("Rooms-v0", RoomsEnv))
    monkeypatch.setattr(RoomsEnv, "rooms", ("hall", np.int64(1), (0, 2)))
    stop_callback = "\"callback:{'mine.Signal':{'step':64,'number':15}}\""
    explore(f"train --env Rooms-v0 --conf-file tiny.yml --hyperparams {stop_callback}", status=143)
    (run,) = find_runs([Path("logs")])
    assert read_column(run.progress_file, "explore/rooms")[1][-1] == 3

    monkeypatch.setattr(RoomsEnv, "rooms", (1, "cellar"))
    result = explore(f"train --resume {run.path} --trust-code")
    assert (result["rooms"], result["test"]["rooms"]) == (4, 2)
    assert read_column(run.progress_file, "explore/rooms")[1][-1] == 4


@pytest.mark.parametrize(("env_id", "expected"), [("ALE/MontezumaRevenge-v5", {"0", "1"}), ("Other-v0", set())])
def test_version_1_rooms_are_recovered_from_positions(env_id, expected):
    path = min(FIXTURES.glob("runs/*/checkpoint/state.safetensors"))
    state = load_state(path, kind="checkpoint", version=1)
    state["supervisor"]["tracker"]["visits"] = {(3.0, 0.0): 5, (4.0, 0.0): 9}
    assert migrate_checkpoint(state, env_id)["callback"]["statistics"]["rooms"] == expected
