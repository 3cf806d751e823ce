"""DLTV: exploration by the upper tail of each action's return distribution."""

from typing import Any, ClassVar

from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, PyTorchObs
from torch import Tensor

from explore_wrappers.sb3.algorithms.qrdqn import QRDQN, merge_policy_kwargs
from explore_wrappers.sb3.algorithms.quantile_scoring import QuantileScorer, RiskMeasureName, VarianceName
from explore_wrappers.sb3.policies.quantile import DLTVCnnPolicy, DLTVMultiInputPolicy, DLTVPolicy


class DLTV(QRDQN):
    """QR-DQN that acts on value + c sqrt(ln t / t) x the upper-tail standard deviation, without epsilon-greedy.

    The upper-tail variance is 1/(2N) times the sum of the upper half's squared distances from the median. The
    learning rule is QR-DQN's. `deterministic=True` omits the bonus. The prior and CVaR are not in the paper.

    Args:
        policy: A policy alias, or a subclass of `DLTVPolicy`.
        env: The env, or its id.
        *args: Positional arguments of `QRDQN`.
        c: The bonus weight; the paper uses 50.
        variance: "upper", or "full" for the ablation that uses the variance of the whole distribution.
        decay: False for the ablation that keeps the weight at `c`.
        target_bonus: Select the TD target's action with the bonus too. The target's value never includes the bonus.
        risk_level: Value an action by this lowest fraction of its returns, such as 0.25; None uses the mean.
        risk_measure: "cvar" for the mean of that fraction, "quantile" for its upper bound.
        explore_cautiously: False explores on the mean, and applies `risk_level` only to deterministic actions.
        n_quantiles: Shorthand for the same key of `policy_kwargs`, whose default is 200.
        prior_scale: Likewise, with default 0. A frozen random prior keeps the variance positive in unseen states.
        exploration_initial_eps: The initial epsilon.
        exploration_final_eps: The final epsilon.
        **kwargs: The other arguments of `QRDQN`.

    References:
        Mavrin et al. (2019), "Distributional Reinforcement Learning for Efficient Exploration".
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": DLTVPolicy,
        "CnnPolicy": DLTVCnnPolicy,
        "MultiInputPolicy": DLTVMultiInputPolicy,
    }
    policy: DLTVPolicy

    def __init__(
        self,
        policy: str | type[DLTVPolicy],
        env: GymEnv | str,
        *args: Any,
        c: float = 50.0,
        variance: VarianceName = "upper",
        decay: bool = True,
        target_bonus: bool = False,
        risk_level: float | None = None,
        risk_measure: RiskMeasureName = "cvar",
        explore_cautiously: bool = True,
        n_quantiles: int | None = None,
        prior_scale: float | None = None,
        exploration_initial_eps: float = 0.0,
        exploration_final_eps: float = 0.0,
        **kwargs: Any,
    ) -> None:
        self.c, self.variance, self.decay, self.target_bonus = c, variance, decay, target_bonus
        self.risk_level, self.risk_measure, self.explore_cautiously = risk_level, risk_measure, explore_cautiously
        super().__init__(
            policy,
            env,
            *args,
            exploration_initial_eps=exploration_initial_eps,
            exploration_final_eps=exploration_final_eps,
            **merge_policy_kwargs(kwargs, n_quantiles=n_quantiles, prior_scale=prior_scale),
        )

    def _setup_model(self) -> None:
        super()._setup_model()
        QuantileScorer(self).validate_settings()

    @property
    def bonus_weight(self) -> float:
        """The bonus weight c_t for the env steps taken so far."""
        return QuantileScorer(self).compute_bonus_weight()

    def action_scores(self, returns: Tensor) -> tuple[Tensor, Tensor]:
        return QuantileScorer(self).compute_exploration_scores(returns)

    def _select_greedy_actions(self, obs: PyTorchObs) -> Tensor:
        if self.risk_level is None:
            return super()._select_greedy_actions(obs)
        return QuantileScorer(self).compute_values(self.policy.returns(obs)).argmax(dim=-1)[0]

    def _select_exploratory_actions(self, obs: PyTorchObs, state: Any) -> Tensor:
        values, bonuses = self.action_scores(self.policy.returns(obs))
        return (values + bonuses).argmax(dim=-1)[0]

    def _select_target_actions(self, quantiles: Tensor) -> Tensor:
        return QuantileScorer(self).select_target_actions(quantiles)

    def _on_step(self) -> None:
        super()._on_step()
        self.policy.env_steps.add_(self.n_envs)

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        super().train(gradient_steps, batch_size)
        if self.c > 0:
            self.logger.record("rollout/bonus_weight", self.bonus_weight)
