"""Analyzes a value-based agent's decision: each action's return distribution, value and exploration bonus."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from stable_baselines3.common.base_class import BaseAlgorithm

from explore_wrappers.sb3 import QRDQN, BootstrappedDQN
from zoo.agent import Agent
from zoo.evaluation.driving import get_action_names
from zoo.evaluation.episodes import DEFAULT_MAX_STEPS, Episode, run_single_episode
from zoo.utils.seeding import use_temporary_seed

BLUE, ORANGE = "#3a6ea5", "#e08a1e"


@dataclass
class Decision:
    """An agent's estimates for one observation.

    Attributes:
        returns: The predicted returns, of shape (action_count, head_count * quantile_count).
        values: The action values, averaged over heads, of shape (action_count,).
        bonuses: The exploration bonuses, averaged over heads, of shape (action_count,).
        greedy_action: The index of the action that `predict(deterministic=True)` selects.
        exploration_probabilities: The probability of each action in training, without epsilon-greedy noise.
        names: The name of each action.
        step: The index of the step in its episode.
        frame: The rendered RGB frame, if any.
    """

    returns: np.ndarray
    values: np.ndarray
    bonuses: np.ndarray
    greedy_action: int
    exploration_probabilities: np.ndarray
    names: list[str]
    step: int = 0
    frame: np.ndarray | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON output of `explore explain`."""
        columns = zip(
            self.names,
            self.values.tolist(),
            self.bonuses.tolist(),
            self.exploration_probabilities.tolist(),
            strict=True,
        )
        actions = [dict(zip(("name", "value", "bonus", "exploring_share"), row, strict=True)) for row in columns]
        return {"step": self.step, "greedy_action": self.names[self.greedy_action], "actions": actions}


def weigh(model: BaseAlgorithm, observation: Any, names: dict[int, str] | None = None) -> Decision:
    """Compute the return distribution, value and bonus of each action.

    Args:
        model: A `QRDQN`, `DLTV` or `BootstrappedDQN`.
        observation: One unbatched observation, as `model.predict` takes it.
        names: Action names by action. The default is the action's number.

    Raises:
        ValueError: If `model` has no return distribution.
    """
    if not isinstance(model, QRDQN):
        raise ValueError(
            f"{type(model).__name__} has no return distribution to show. Use a qrdqn, dltv or bootstrapped_dqn agent."
        )
    greedy_action, _ = model.predict(observation, deterministic=True)
    with torch.no_grad():
        returns = model.policy.returns(model.policy.obs_to_tensor(observation)[0])[:, 0]
        values, bonuses = (scores.cpu().numpy() for scores in model.action_scores(returns))
    scores = values + bonuses
    if isinstance(model, BootstrappedDQN) and model.ucb > 0:
        scores = scores.mean(axis=0, keepdims=True)
    n_actions, first_action = returns.shape[1], int(model.action_space.start)  # type: ignore[attr-defined]
    return Decision(
        returns=returns.transpose(0, 1).flatten(1).cpu().numpy(),
        values=values.mean(axis=0),
        bonuses=bonuses.mean(axis=0),
        greedy_action=greedy_action.item() - first_action,
        exploration_probabilities=np.bincount(scores.argmax(axis=1), minlength=n_actions) / len(scores),
        names=[(names or {}).get(action, str(action)) for action in range(first_action, first_action + n_actions)],
    )


def find_decision(agent: Agent, seed: int, step: int | None = None) -> Decision:
    """Run one episode, and return the decision at one of its steps, with the rendered frame if there is one.

    Args:
        agent: A value-based agent.
        seed: The episode's seed.
        step: The index of the step. None selects the step with the largest range of action values.

    Raises:
        ValueError: If the episode ends before `step`.
    """
    normalizer = agent.actor.get_vec_normalize_env()
    with agent.make_env() as probe_env:
        can_render = "rgb_array" in probe_env.unwrapped.metadata.get("render_modes", ())
    episode = Episode(seed)
    selected: Decision | None = None
    state = None

    def select_action(obs: Any) -> int:
        nonlocal selected, state
        decision = weigh(agent.actor, normalizer.normalize_obs(obs) if normalizer else obs, get_action_names(env))
        if (
            selected is None
            or episode.length == step
            or (step is None and np.ptp(decision.values) > np.ptp(selected.values))
        ):
            selected = decision
            selected.step, selected.frame = episode.length, np.array(env.render()) if can_render else None
        action, state = agent.predict(obs, state)
        return action.item()

    max_steps = agent.config.eval_max_steps or DEFAULT_MAX_STEPS
    with agent.make_env("rgb_array" if can_render else None) as env, use_temporary_seed(seed % 2**32):
        run_single_episode(select_action, env, episode, max_steps if step is None else min(max_steps, step + 1))
    assert selected is not None
    if step is not None and selected.step != step:
        raise ValueError(
            f"--step must be from 0 to {episode.length - 1} for the episode with seed {seed}; got {step}. "
            "Pass a lower --step or another --seed."
        )
    return selected


def draw(decision: Decision, title: str) -> Figure:
    """Plot the frame, and each action's return distribution, value and bonus, in a figure with `title`."""
    n_actions = len(decision.names)
    has_frame, height = decision.frame is not None, 1.3 + 0.4 * n_actions
    figure = Figure(figsize=(8.5, height + 1.7 * has_frame), layout="constrained")
    figure.suptitle(title, parse_math=False, fontsize="medium")
    layout = [["scene", "scene"], ["returns", "scores"]]
    axes = figure.subplot_mosaic(layout[1 - has_frame :], height_ratios=[1.9, height][1 - has_frame :])  # type: ignore[arg-type]
    if decision.frame is not None:
        axes["scene"].imshow(decision.frame)
        axes["scene"].set_axis_off()

    rows = np.arange(n_actions)
    returns_axes, scores_axes = axes["returns"], axes["scores"]
    returns_axes.eventplot(decision.returns, lineoffsets=rows.tolist(), linelengths=0.6, color=BLUE, alpha=0.45)
    returns_axes.set_yticks(rows, decision.names, parse_math=False)
    returns_axes.set(xlabel="return: a tick for each quantile and head", ylim=(n_actions - 0.5, -0.5))

    scores = decision.values + decision.bonuses
    scores_axes.barh(rows, decision.bonuses, 0.3, left=decision.values, color=ORANGE, label="exploration bonus")
    for panel in (returns_axes, scores_axes):
        panel.plot(decision.values, rows, "ko", markersize=5, label="value")
    labels = [f"bonus {bonus:.2g}" for bonus in decision.bonuses]
    labels[decision.greedy_action] += ", greedy choice"
    for row in np.flatnonzero(decision.exploration_probabilities):
        labels[row] += f"\n{decision.exploration_probabilities[row]:.0%} of exploring choices"
    scores_axes.yaxis.tick_right()
    scores_axes.set_yticks(rows, labels, fontsize="small")
    scores_axes.tick_params(axis="y", length=0)
    margin = 0.05 * (scores.max() - decision.values.min()) or 1
    scores_axes.set(
        xlabel="value + bonus",
        xlim=(decision.values.min() - margin, scores.max() + margin),
        ylim=returns_axes.get_ylim(),
    )
    scores_axes.grid(axis="y", alpha=0.3)
    figure.legend(*scores_axes.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    return figure
