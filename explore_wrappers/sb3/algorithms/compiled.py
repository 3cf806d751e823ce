"""The `compile` argument of the algorithms."""

from typing import Any, ClassVar

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.type_aliases import TrainFrequencyUnit

from explore_wrappers.nn.compilation.method import Compilable, CompileSetting, check_compile_setting

# "auto" leaves a shorter run eager. Near these counts, a first build costs more time than that run saves.
MIN_UPDATES = 7_500
MIN_ACTION_CALLS = 100_000
CONCURRENT_BUILD_DISCOUNT = 10  # beside the update's build, that of `_act` adds little waiting time


class CompiledAlgorithm(Compilable, BaseAlgorithm):
    """Plans the calls of `_update` and `_act` at the start of `learn`. List it before the stock algorithm.

    Args:
        *args: Positional arguments of the stock algorithm.
        compile: Run updates and action selection as compiled code, or as CUDA graphs. "auto" compiles a long CPU run.
        **kwargs: The other arguments of the stock algorithm.
    """

    unguarded_attributes: ClassVar[tuple[str, ...]] = ("num_timesteps", "start_time", "learning_rate")
    update_methods: ClassVar[tuple[str, ...]] = ("_update",)

    def __init__(self, *args: Any, compile: CompileSetting = "auto", **kwargs: Any) -> None:
        check_compile_setting(compile)
        self.compile = compile
        super().__init__(*args, **kwargs)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_dispatchers"]

    def _setup_learn(self, *args: Any, **kwargs: Any) -> tuple[int, BaseCallback]:
        check_compile_setting(self.compile)  # `load` may have set it
        total_timesteps, callback = super()._setup_learn(*args, **kwargs)
        first_step = max(self.num_timesteps, getattr(self, "learning_starts", 0))
        step_count = max(total_timesteps - first_step, 0)
        update_count = self._count_updates(step_count)
        for name in self.update_methods:
            self.plan_calls(name, update_count)
        weight = CONCURRENT_BUILD_DISCOUNT if update_count >= MIN_UPDATES else 1
        # `_act` stays eager until the first update has started its build.
        self.plan_calls("_act", weight * step_count / self.n_envs, extra_delay=self._count_rollout_steps())
        return total_timesteps, callback

    def _count_rollout_steps(self) -> int:
        """Return the number of steps of each env between two calls of `train`, or 1 if that is unknown."""
        frequency, unit = self.train_freq  # type: ignore[attr-defined]
        return frequency if unit == TrainFrequencyUnit.STEP else 1

    def _count_updates(self, step_count: int) -> float:
        """Return the number of gradient steps for `step_count` transitions, or 0 if that is unknown."""
        assert isinstance(self, OffPolicyAlgorithm)
        if self.gradient_steps < 0:
            return step_count
        is_periodic = self.train_freq.unit == TrainFrequencyUnit.STEP  # type: ignore[union-attr]
        return is_periodic * self.gradient_steps * step_count / self.n_envs / self._count_rollout_steps()
