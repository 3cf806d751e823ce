"""DLTV's action scoring, which `DLTV` and `BootstrappedDQN` both delegate to."""

from typing import Any, Literal, Protocol

from torch import Tensor

from explore_wrappers.nn.compilation.recorder import read_scalar
from explore_wrappers.sb3.losses.quantile import compute_cvar, compute_full_std, compute_value_at_risk
from explore_wrappers.utils.dltv import compute_decay_factor, compute_upper_tail_std
from explore_wrappers.utils.validation import check_choice, check_number

VarianceName = Literal["upper", "full"]
RiskMeasureName = Literal["cvar", "quantile"]

STD_FUNCTIONS = {
    "upper": lambda quantiles: compute_upper_tail_std(quantiles.sort(dim=-1).values),
    "full": compute_full_std,
}
RISK_MEASURES = {"cvar": compute_cvar, "quantile": compute_value_at_risk}
MIN_QUANTILES = 3  # with fewer, the upper half is only the median and the bonus is always zero


class ScoringSettings(Protocol):
    """The algorithm attributes that `QuantileScorer` reads. `DLTV` documents them."""

    c: float
    variance: VarianceName
    decay: bool
    target_bonus: bool
    risk_level: float | None
    risk_measure: RiskMeasureName
    explore_cautiously: bool
    n_quantiles: int
    policy: Any  # has an `env_steps` buffer


class QuantileScorer:
    """Computes action values and exploration bonuses from quantiles.

    Args:
        settings: The algorithm. The settings stay its attributes, since `save` stores and `load` overrides those.
    """

    def __init__(self, settings: ScoringSettings) -> None:
        self._settings = settings

    def validate_settings(self) -> None:
        """Raise ValueError for an invalid setting. Call it after the policy is built, which sets `n_quantiles`."""
        settings = self._settings
        check_number("c", settings.c, 0)
        if settings.risk_level is not None:
            check_number("risk_level", settings.risk_level, 0.001, 1)
        check_choice("variance", settings.variance, STD_FUNCTIONS)
        check_choice("risk_measure", settings.risk_measure, RISK_MEASURES)
        if (settings.c > 0 or settings.risk_level is not None) and settings.n_quantiles < MIN_QUANTILES:
            raise ValueError(
                f"c={settings.c} and risk_level={settings.risk_level} require a return distribution; "
                f"got n_quantiles={settings.n_quantiles}. Set n_quantiles to {MIN_QUANTILES} or more."
            )

    def compute_bonus_weight(self) -> float:
        """Return c_t for the env steps taken so far."""
        settings = self._settings
        return settings.c * compute_decay_factor(int(settings.policy.env_steps)) if settings.decay else settings.c

    def compute_values(self, quantiles: Tensor) -> Tensor:
        """Reduce `quantiles` (..., N) to (...) by the risk measure, or by the mean if `risk_level` is None."""
        settings = self._settings
        if settings.risk_level is None:
            return quantiles.mean(dim=-1)
        return RISK_MEASURES[settings.risk_measure](quantiles, settings.risk_level)

    def compute_exploration_scores(self, quantiles: Tensor) -> tuple[Tensor, Tensor]:
        """Return the values and the bonuses for exploration, each (...), from `quantiles` (..., N)."""
        settings = self._settings
        values = self.compute_values(quantiles) if settings.explore_cautiously else quantiles.mean(dim=-1)
        if settings.c == 0:
            return values, values.new_zeros(values.shape)
        return values, self._compute_bonuses(quantiles)

    def select_target_actions(self, quantiles: Tensor) -> Tensor:
        """Return the TD target's actions, (...), from `quantiles` (..., actions, N). They ignore `risk_level`."""
        if self._settings.target_bonus and self._settings.c > 0:
            return (quantiles.mean(dim=-1) + self._compute_bonuses(quantiles)).argmax(dim=-1)
        return quantiles.sum(dim=-1).argmax(dim=-1)

    def _compute_bonuses(self, quantiles: Tensor) -> Tensor:
        return read_scalar(self.compute_bonus_weight) * STD_FUNCTIONS[self._settings.variance](quantiles)
