"""The `start` of a discrete action space is added exactly once: in training, after a resume and at inference."""

import json
from pathlib import Path

import gymnasium as gym
import pytest

from zoo import load_agent


class ActionRecordingEnv(gym.Env):
    observation_space = gym.spaces.Discrete(2)

    def __init__(self, start, record_action):
        self.action_space, self.record_action = gym.spaces.Discrete(3, start=start), record_action

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        index = int(action - self.action_space.start)
        self.record_action(index)
        return index % 2, float(index == 0), False, False, {}


def collect_action_indices(explore, monkeypatch, algo, start):
    indices = []
    spec = gym.envs.registration.EnvSpec(
        "Offset-v0", lambda: ActionRecordingEnv(start, indices.append), max_episode_steps=4
    )
    monkeypatch.setitem(gym.registry, spec.id, spec)
    sizes = {"a2c": "n_steps: 8", "dqn": "buffer_size: 64, learning_starts: 8"}.get(algo, "n_steps: 8, batch_size: 8")
    Path("entry.yml").write_text(f"default: {{n_timesteps: 16, {sizes}, eval_freq: -1, test_episodes: 1}}")
    run = Path(explore(f"train --algo {algo} --env {spec.id} --conf-file entry.yml")["run"])

    record = json.loads((run / "config.json").read_text())
    record["config"]["n_timesteps"] = 32
    (run / "config.json").write_text(json.dumps(record))
    (run / "result.json").unlink()
    assert explore(f"train --resume {run} --trust-code")["steps"] == 32

    agent = load_agent(run, trust_code=True)
    with agent.make_env() as env:
        env.step(agent.predict(env.reset()[0])[0])
    return indices


@pytest.mark.long_unless({"algo": "ppo"}, {"algo": "a2c"})
@pytest.mark.parametrize("algo", ["ppo", "a2c", "ppo_lstm", "intrinsic_ppo", "vpc", "dqn"])
def test_action_indices_do_not_depend_on_start(algo, explore, monkeypatch):
    indices, expected = (collect_action_indices(explore, monkeypatch, algo, start) for start in (-1, 0))
    assert indices == expected and set(indices) == {0, 1, 2}
