"""Each pretrained agent scores what its card says, and neither this check nor CI's passes a wrong policy."""

import runpy
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from stable_baselines3.common.vec_env import VecNormalize

from zoo import load_agent
from zoo.storage.pretrained import read_pretrained_cards

CARDS = {directory.name: (directory, card) for directory, card in read_pretrained_cards().items()}
NORMALIZING_AGENTS = [name for name, (_, card) in CARDS.items() if (card.config.normalize or {}).get("norm_obs")]
SCRIPT = runpy.run_path(str(Path(__file__).parents[3] / ".ci" / "check_cards.py"))
check_actions, check_score, record_agent = (SCRIPT[name] for name in ("check_actions", "check_score", "record_agent"))


def load_pretrained_agent(name):
    return load_agent(CARDS[name][0])


def load_random_agent(name):
    agent = load_pretrained_agent(name)
    with agent.make_env() as env:
        action_space, observation_space = env.action_space, env.observation_space
    action_space.seed(1)

    def sample_actions(observation, state, episode_start, deterministic):
        actions = np.array([action_space.sample() for _ in episode_start])
        return (actions[0] if np.shape(observation) == observation_space.shape else actions), None

    agent.predict = sample_actions
    return agent


def load_agent_without_weights(name):
    with mock.patch.object(torch.nn.Module, "load_state_dict"):
        return load_pretrained_agent(name)


def test_every_agent_has_a_recording():
    assert SCRIPT["read_recordings"]().keys() == CARDS.keys()


@pytest.mark.long
def test_recording_requires_the_cards_score_and_preserves_other_recordings(tmp_path, monkeypatch):
    name, recordings_file = "DeepSea-v0_ppo_counts", tmp_path / "recordings.json"
    recordings_file.write_text('{"CartPole-v1_dltv": "unchanged", "deleted_agent": 0}')
    monkeypatch.setitem(record_agent.__globals__, "RECORDINGS_FILE", recordings_file)
    with mock.patch.object(torch.nn.Module, "load_state_dict"), pytest.raises(AssertionError, match="mean_return diff"):
        record_agent(CARDS[name][0])
    assert name not in recordings_file.read_text()
    record_agent(CARDS[name][0])
    assert SCRIPT["read_recordings"]() == {"CartPole-v1_dltv": "unchanged", name: mock.ANY}
    check_actions(name, load_pretrained_agent(name))


def test_the_score_check_rejects_a_score_that_a_random_policy_reaches():
    agent = load_pretrained_agent("DeepSea-v0_ppo_counts")
    agent.card["scores"]["test"]["std_return"] = 2
    with pytest.raises(AssertionError, match="a random policy matches"):
        check_score("DeepSea", agent)


@pytest.mark.long_unless({"name": "Seaquest-v5_dltv"})
@pytest.mark.parametrize("name", CARDS)
@pytest.mark.parametrize("load", [load_random_agent, load_agent_without_weights])
def test_the_action_check_rejects_a_wrong_policy(name, load):
    with pytest.raises(AssertionError, match="the action error is"):
        check_actions(name, load(name))


@pytest.mark.long
@pytest.mark.parametrize("name", NORMALIZING_AGENTS)
def test_the_action_check_rejects_unnormalized_observations(name, monkeypatch):
    agent = load_pretrained_agent(name)
    monkeypatch.setattr(VecNormalize, "normalize_obs", lambda self, observation: observation)
    with pytest.raises(AssertionError, match="the action error is"):
        check_actions(name, agent)


@pytest.mark.long
@pytest.mark.parametrize("name", CARDS)
def test_the_agent_reaches_its_cards_score_and_a_random_policy_does_not(name):
    check_score(name, load_pretrained_agent(name))
