"""The SB3 callback that logs, evaluates, checkpoints and handles stop signals."""

import math
import shlex
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import KVWriter

from explore_wrappers.sb3.algorithms.divergence import check_weights
from explore_wrappers.sb3.algorithms.intrinsic_ppo import IntrinsicPPO
from explore_wrappers.utils.serialization import Stateful, load_state, save_state
from explore_wrappers.wrappers.bonus_statistics import pop_bonus_log_values
from zoo.agent import Agent
from zoo.config.schema import RunConfig
from zoo.evaluation.episodes import Episode, run_episodes, summarize_episodes
from zoo.storage.checkpoint import get_learner_state, get_total_intrinsic_reward, set_learner_state
from zoo.storage.migrations import migrate_checkpoint
from zoo.storage.records import Result
from zoo.storage.run_directory import RunDirectory, measure_row
from zoo.training.execution_paths import get_execution_paths
from zoo.training.log_schedule import LogSchedule
from zoo.training.logger import RunLogger
from zoo.training.observer import TrainingObserver
from zoo.training.statistics import EnvError, VecTrainingStatistics
from zoo.training.watchdog import Watchdog
from zoo.utils.interrupts import Stopped
from zoo.utils.seeding import TEST_SEED, VALIDATION_SEED, derive_training_seed

CHECKPOINT_VERSION = 2
CHECKPOINT_INTERVAL_SECONDS = 120
STOP_TIMEOUT_SECONDS = 3  # the time that a rollout may continue after a stop signal
DEFAULT_EVALUATION_COUNT = 10
LOGGED_SCORES = {  # column under eval/ -> score field
    "mean_reward": "mean_return",
    "mean_ep_length": "mean_length",
    "success_rate": "success_rate",
    "episodes_cut": "episodes_cut",
}


class _EvaluationInterrupted(Exception):
    """A stop signal arrived during an evaluation."""


class TrainingCallback(BaseCallback, Stateful):
    """Trains a model with periodic logs, evaluations and checkpoints.

    `training_seconds` excludes the time spent in evaluation.

    Args:
        config: The run's settings.
        run: The run directory, locked for training.
        model: The algorithm to train.
        statistics: The wrapper of the model's envs that collects training statistics.
        signals: The list from `capture_stop_signals`. Training stops once it is not empty.
        observer: Notified of log rows and checkpoints.
        watchdog: Entered during evaluations.
    """

    learned = (
        "statistics",
        "training_seconds",
        "last_log_step",
        "last_evaluation_step",
        "last_checkpoint_step",
        "logged_intrinsic_reward",
        "log_sizes",
    )

    def __init__(
        self,
        config: RunConfig,
        run: RunDirectory,
        model: BaseAlgorithm,
        statistics: VecTrainingStatistics,
        signals: list[int],
        observer: TrainingObserver,
        watchdog: Watchdog,
    ) -> None:
        super().__init__()
        self.config, self.run, self.model, self.statistics = config, run, model, statistics
        self.agent, self._validation_agent = Agent(config, model), Agent(config.for_validation(), model)
        self._signals, self._observer, self._watchdog = signals, observer, watchdog
        self._eval_freq = (
            -(-config.n_timesteps // DEFAULT_EVALUATION_COUNT) if config.eval_freq is None else config.eval_freq
        )
        self.training_seconds = self.logged_intrinsic_reward = 0.0
        self.last_log_step = self.last_checkpoint_step = 0
        # A trained agent is validated at step 0, so that it stays the best agent unless fine-tuning improves on it.
        self.last_evaluation_step = 0 if config.trained_steps is None else -1
        self.log_sizes = [0, 0]
        self._stop_deadline = math.inf

    def load_checkpoint(self) -> None:
        """Restore the model, the statistics and the position in the logs, if the run has a checkpoint."""
        if not self.run.checkpoint_file.exists():
            return
        migrations = [partial(migrate_checkpoint, env_id=self.config.env_id)]
        state = load_state(
            self.run.checkpoint_file, kind="checkpoint", version=CHECKPOINT_VERSION, migrations=migrations
        )
        set_learner_state(self.model, state["learner"])
        self.load_state_dict(state["callback"])
        if isinstance(self.model, IntrinsicPPO) and self.model.planned_steps:
            self.model.planned_steps = self.config.n_timesteps  # an extension changes it
        # The final validation follows the final checkpoint, and an extension must not truncate its row.
        if row_size := measure_row(self.run.evaluations_file, self.log_sizes[1], self.model.num_timesteps):
            self.log_sizes[1] += row_size
            self.last_evaluation_step = self.model.num_timesteps

    def train(self, callbacks: list[BaseCallback], simulator: str, writers: list[KVWriter]) -> Result:
        """Train from the model's current step, evaluate the final agent, and write result.json.

        Args:
            callbacks: Further SB3 callbacks.
            simulator: The name of the training simulator, for the result.
            writers: Further outputs of the logger.

        Raises:
            Stopped: On a stop signal, after saving a checkpoint.
            EnvError: If the env fails, after saving a checkpoint.
        """
        model = self.model
        self._best_score = self.run.read_best_score()  # a better agent may have been saved after the checkpoint
        self._log_schedule = LogSchedule(self.config, model, self.statistics)
        self.statistics.seed(derive_training_seed(self.config.seed, model.num_timesteps))
        has_archive = self.config.archive_reset is not None
        with closing(RunLogger(self.run, model.num_timesteps, self.log_sizes, has_archive)) as self._run_logger:
            self._run_logger.output_formats += writers
            model.set_logger(self._run_logger)
            self._last_clock_time = self._last_checkpoint_time = time.monotonic()
            if not self.run.checkpoint_file.exists():  # logs without a checkpoint then imply that it was deleted
                self._save_checkpoint()
            remaining_steps = self.config.n_timesteps - model.num_timesteps
            with self._wrap_training_errors():
                model.learn(remaining_steps, [self, *callbacks], log_interval=None, reset_num_timesteps=False)  # type: ignore[arg-type]
            self._log_progress()
            self._save_checkpoint()
            validation = self._run_validation()
            test = self._score_agent(self.agent, self.config.test_episodes, TEST_SEED)
        self._save_agent(self.run.last, {"validation": validation, "test": test})
        result = Result(
            steps=model.num_timesteps,
            seconds=self.training_seconds,
            simulator=simulator,
            first_reward_step=self.statistics.first_reward_step,
            distinct_states=len(self.statistics.state_counter),
            training_reward=self.statistics.total_return,
            rooms=len(self.statistics.rooms) or None,
            validation=validation,
            test=test,
            visits=[(x, y, count) for (x, y), count in self.statistics.visits.counts.items()],
        )
        result.write(self.run.result_file)
        return result

    def save_on_timeout(self) -> str:
        """Save the run and return the stop message. The watchdog's thread calls this while an env call is blocked."""
        self._last_clock_time = time.monotonic()  # blocked time is not training time
        return self._save_stopped_run()

    @contextmanager
    def _wrap_training_errors(self) -> Iterator[None]:
        try:
            yield
        except EnvError as error:
            self._save_checkpoint()
            raise EnvError(
                f"{self.config.env} {error}. "
                f"The run has a checkpoint at step {self.model.num_timesteps:,}. {self._format_resume_hint()}"
            ) from error.__cause__
        except (RuntimeError, ValueError):  # torch's error for NaN in a distribution does not name the cause
            check_weights(self.model)
            raise
        except OSError:
            self.run.check_location()
            raise

    def _format_resume_hint(self) -> str:
        return f"To resume: explore train --resume {shlex.quote(str(self.run.path))}"

    def _on_rollout_start(self) -> None:
        # The last update is complete, so the weights, optimizers and replay buffer are consistent.
        if self._signals:
            self._stop_training()
        if self._is_due(self._eval_freq, self.last_evaluation_step):
            self._run_validation()
        if self.config.save_freq is None:
            if time.monotonic() - self._last_checkpoint_time > CHECKPOINT_INTERVAL_SECONDS:
                self._save_checkpoint()
        elif self._is_due(self.config.save_freq, self.last_checkpoint_step):
            self._save_checkpoint()

    def _on_step(self) -> bool:
        if self._log_schedule.is_due(self.last_log_step) and self.model.num_timesteps < self.config.n_timesteps:
            self._log_progress()
        if self._signals:  # a rollout can exceed the scheduler's SIGTERM grace period
            self._stop_deadline = min(self._stop_deadline, time.monotonic() + STOP_TIMEOUT_SECONDS)
            if time.monotonic() > self._stop_deadline:
                self._stop_training()
        return True

    def _stop_training(self) -> NoReturn:
        raise Stopped(self._save_stopped_run(), self._signals[0])

    def _save_stopped_run(self) -> str:
        self._save_checkpoint()
        self._save_agent(self.run.last, {})
        return f"Stopped at step {self.model.num_timesteps:,}, with a checkpoint. {self._format_resume_hint()}"

    def _save_agent(self, directory: Path, scores: dict[str, dict[str, Any]]) -> None:
        self.run.check_location()
        self.agent.save(directory, scores)

    def _is_due(self, interval: int, last_step: int) -> bool:
        return interval > 0 and self.model.num_timesteps // interval > last_step // interval

    def _update_elapsed_time(self) -> None:
        now = time.monotonic()
        self.training_seconds += now - self._last_clock_time
        self._last_clock_time = now

    def _log_progress(self) -> None:
        steps = self.model.num_timesteps
        if steps == self.last_log_step:
            return
        self._update_elapsed_time()
        total_intrinsic_reward = get_total_intrinsic_reward(self.model)
        values = self.statistics.get_log_values() | pop_bonus_log_values(self.model)
        values |= {
            "time/time_elapsed": self.training_seconds,
            "explore/bonus_mean": (total_intrinsic_reward - self.logged_intrinsic_reward)
            / (steps - self.last_log_step),
            "train/learning_rate": self.model.lr_schedule(self.model._current_progress_remaining),
        }
        self.logged_intrinsic_reward, self.last_log_step = total_intrinsic_reward, steps
        self._write_log_row(values)
        self._observer.on_log(steps, values)

    def _run_validation(self) -> dict[str, Any]:
        check_weights(self.model)
        scores = self._score_agent(self._validation_agent, self.config.eval_episodes, VALIDATION_SEED)
        if self.last_evaluation_step != self.model.num_timesteps:  # else a stopped run has logged this row
            self.last_evaluation_step = self.model.num_timesteps
            self._write_log_row(
                {f"eval/{name}": scores[key] for name, key in LOGGED_SCORES.items() if scores[key] is not None}
            )
        if self._best_score is None or scores["mean_return"] >= self._best_score:
            self._best_score = scores["mean_return"]
            self._save_agent(self.run.best, {"validation": scores})
        self._last_clock_time = time.monotonic()
        return scores

    def _score_agent(self, agent: Agent, episode_count: int, first_seed: int) -> dict[str, Any]:
        def check_signals() -> None:
            if self._signals:
                raise _EvaluationInterrupted

        self._update_elapsed_time()
        generator = self.model.action_space.np_random.bit_generator  # epsilon-greedy samples from it
        generator_state = generator.state
        episodes: list[Episode] | None = None
        with suppress(_EvaluationInterrupted), self._watchdog:
            episodes = run_episodes(agent, episode_count, first_seed, after_step=check_signals)
        generator.state, self._last_clock_time = generator_state, time.monotonic()
        if episodes is None:
            self._stop_training()
        return summarize_episodes(episodes)

    def _write_log_row(self, values: dict[str, Any]) -> None:
        self.run.check_location()
        for key, value in values.items():
            self._run_logger.record(key, value)
        self._run_logger.dump(self.model.num_timesteps)

    def _save_checkpoint(self) -> None:
        check_weights(self.model)  # do not overwrite the checkpoint with non-finite parameters
        self.run.check_location()
        self._update_elapsed_time()
        self.last_checkpoint_step, self.log_sizes = self.model.num_timesteps, self._run_logger.get_file_sizes()
        state = {"learner": get_learner_state(self.model), "callback": self.state_dict()}
        save_state(self.run.checkpoint_file, state, kind="checkpoint", version=CHECKPOINT_VERSION)
        self.run.record_execution_paths(get_execution_paths(self.model))
        self._observer.on_checkpoint()
        self._last_checkpoint_time = time.monotonic()
