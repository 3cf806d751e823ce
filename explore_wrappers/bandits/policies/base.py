"""The base class of the policies: selection of arms, and the probabilities of that selection."""

import copy
import math
from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from explore_wrappers.bandits.arms import Arm
from explore_wrappers.bandits.chunks import iterate_chunks
from explore_wrappers.bandits.policies.learner import Learner
from explore_wrappers.bandits.policies.ranking import compute_rank_probabilities, random_argmax, random_top_k
from explore_wrappers.bandits.validation import Array, validate_allocation, validate_integer

DEFAULT_SAMPLE_COUNT = 10_000
MIN_CATEGORICAL_ROWS = 200  # from this size, sampling from the probabilities is faster than scoring each request


class ActionProbabilities(dict[Arm, Any]):
    """Each arm's selection probability, by name: a float, or an array with one entry per context.

    Attributes:
        error: The absolute error of any one probability. It is 0 for an exact formula, the change between two grid
            sizes for numerical integration, and the widest 95% margin for a Monte Carlo estimate.
    """

    error: float


@dataclass(eq=False)
class Policy(Learner):
    """Base class of the bandit policies.

    The state always has a leading axis of runs. Subclasses implement `scores` and `learn` over that axis, for
    validated input and arm indices.

    Args:
        n_arms: Number of arms, which are then named 0 to `n_arms - 1`.
        arms: The arms' names, strings or integers, instead of `n_arms`.
        discount: Each reward multiplies the weight of all earlier rewards by this, so the policy tracks about the
            last 1 / (1 - discount) of them.
        runs: With None, there is one learner, and `select` returns one arm. With R, there are R independent
            learners, and arms, rewards and contexts gain an axis of length R.
        seed: Seed of the policy's random generator.
    """

    has_deterministic_scores: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # These restate `scores`, so the inherited ones are wrong for a subclass that overrides it.
        if "scores" in vars(cls):
            for name in ("has_deterministic_scores", "score_batch", "rank_batch", "apply_probability_formula"):
                setattr(cls, name, vars(cls).get(name, vars(Policy)[name]))

    @abstractmethod
    def scores(self, contexts: Any) -> Array:
        """Return the arms' scores, (runs, arms), for `contexts` (runs, features) or None. The highest is pulled."""

    def select_arms(self, contexts: Any) -> Array:
        """Return each run's arm index, (runs,), without validating `contexts`."""
        return random_argmax(self.scores(contexts), self.rng)

    def score_batch(self, contexts: Any, row_count: int, available: Array) -> Array:
        """Return one learner's scores for independent requests, (row_count, len(available)).

        Args:
            contexts: Shape (row_count, features), or None.
            row_count: Number of requests.
            available: The sorted indices of the arms to score.
        """
        if contexts is None and self.has_deterministic_scores:
            return np.tile(self.scores(None)[:, available], (row_count, 1))
        rows = [None] * row_count if contexts is None else contexts[:, None]
        return np.array([self.scores(context)[0, available] for context in rows], dtype=np.float64)

    def rank_batch(self, contexts: Any, row_count: int, available: Array, k: int) -> Array:
        """Return the `k` best columns of `score_batch`, (row_count, k)."""
        is_repeated_request = contexts is None and k == 1 and row_count >= MIN_CATEGORICAL_ROWS
        if is_repeated_request and (formula := self.apply_probability_formula(None, available, 0)) is not None:
            return self.rng.choice(len(available), (row_count, 1), p=formula[0][0])
        return random_top_k(self.score_batch(contexts, row_count, available), k, self.rng)

    def apply_probability_formula(self, contexts: Any, available: Array, position: int) -> tuple[Array, float] | None:
        """Return what `compute_probabilities` does, or None if there is no formula."""
        if not self.has_deterministic_scores:
            return None
        scores = self.score_batch(contexts, 1 if contexts is None else len(contexts), available)
        return compute_rank_probabilities(scores, position), 0.0

    def compute_probabilities(
        self, contexts: Any, available: Array, position: int = 0, sample_count: int = DEFAULT_SAMPLE_COUNT
    ) -> tuple[Array, float]:
        """Return the probabilities of the `available` arms, (contexts or 1, len(available)), and their error."""
        if (result := self.apply_probability_formula(contexts, available, position)) is not None:
            return result
        sampler = copy.copy(self)
        sampler.rng = np.random.default_rng(0)  # repeatable, and leaves the stream of `select` unchanged
        # One pseudo-sample, so that an arm that `select` returns is never logged with propensity 0.
        counts = np.full((1 if contexts is None else len(contexts), len(available)), 1 / len(available))
        for row, row_counts in enumerate(counts):
            repeated = None if contexts is None else np.broadcast_to(contexts[row], (sample_count, contexts.shape[1]))
            samples = sampler._rank_in_chunks(repeated, sample_count, available, position + 1)[:, position]
            row_counts += np.bincount(samples, minlength=len(available))
        return counts / (sample_count + 1), 1.96 * math.sqrt(0.25 / sample_count)

    def select(
        self, context: ArrayLike | None = None, *, available_arms: Iterable[Arm] | None = None, k: int | None = None
    ) -> Any:
        """Select the next arm. This learns nothing, so any number of rewards may be pending.

        Args:
            context: Shape (features,), or (runs, features) if `runs` is set. Contextual policies only.
            available_arms: The arms that this request may get. Default: all.
            k: Select this many distinct arms.

        Returns:
            An arm's name. With `k`, a list of names, best first. With `runs`, an array of shape (runs,).
        """
        contexts = self._validate_contexts(context, self.run_shape)
        context_rows = None if contexts is None else contexts[0]
        if available_arms is None and k is None:
            indices = self.select_arms(context_rows)
            return self.arm_index.get_names(indices) if self.run_shape else self.arms[indices.item()]
        self._require_single_learner("available_arms" if k is None else "k")
        return self._select_names(context_rows, 1, available_arms, k).tolist()[0]

    def select_batch(
        self,
        contexts: ArrayLike | None = None,
        *,
        size: int | None = None,
        available_arms: Iterable[Arm] | None = None,
        k: int | None = None,
    ) -> Array:
        """Select arms for many requests, with the distribution of one `select` call for each.

        Args:
            contexts: Shape (requests, features), for a contextual policy.
            size: Number of requests, for a context-free policy.
            available_arms: The arms that these requests may get. Default: all.
            k: Select this many distinct arms for each request, best first.

        Returns:
            Arm names, shape (requests,), or (requests, k) with `k`.
        """
        self._require_single_learner("select_batch")
        if (contexts is None) == (size is None):
            raise ValueError("select_batch takes either contexts, for a contextual policy, or size=N for N requests.")
        if contexts is not None and np.ndim(contexts) != 2:
            raise ValueError(
                f"contexts must have shape (requests, features); got {np.shape(contexts)}. "
                "For a context-free policy, pass size=N."
            )
        row_count = validate_integer("size", size, low=0) if contexts is None else np.shape(contexts)[0]
        validated = self._validate_contexts(contexts, (row_count,))
        return self._select_names(None if validated is None else validated[:, 0], row_count, available_arms, k)

    def get_action_probabilities(
        self,
        context: ArrayLike | None = None,
        *,
        available_arms: Iterable[Arm] | None = None,
        position: int = 0,
        sample_count: int = DEFAULT_SAMPLE_COUNT,
    ) -> ActionProbabilities:
        """Return the probability that `select` returns each arm. The state and the random stream are unchanged.

        Args:
            context: Shape (features,), or (requests, features) for a batch. Contextual policies only.
            available_arms: As for `select`. The other arms have probability 0.
            position: The index in the list that `select(k=...)` returns.
            sample_count: Monte Carlo samples per context, where there is no formula.

        Returns:
            A dict from each arm to its probability, or to an array of them for a batch, with the attribute `error`.

        Examples:
            >>> from explore_wrappers.bandits import EpsilonGreedy
            >>> policy = EpsilonGreedy(arms=["red", "blue"], epsilon=0.5)
            >>> policy.update(["red", "blue"], [1, 0])
            >>> policy.get_action_probabilities()
            {'red': 0.75, 'blue': 0.25}
        """
        self._require_single_learner("get_action_probabilities")
        batch_shape = np.shape(context)[:1] if context is not None and np.ndim(context) == 2 else ()
        contexts = self._validate_contexts(context, batch_shape)
        available = self.arm_index.get_available_indices(available_arms)
        validate_integer("position", position, low=0, high=len(available) - 1)
        validate_integer("sample_count", sample_count)
        table = np.zeros(validate_allocation("The probabilities", math.prod(batch_shape), self.n_arms))
        error = 0.0
        for rows in iterate_chunks(*table.shape):
            chunk = None if contexts is None else contexts[rows, 0]
            table[rows, available], chunk_error = self.compute_probabilities(chunk, available, position, sample_count)
            error = max(error, chunk_error)
        probabilities = ActionProbabilities(zip(self.arms, table.T if batch_shape else table[0].tolist(), strict=True))
        probabilities.error = error
        return probabilities

    def _select_names(self, contexts: Any, row_count: int, available_arms: Any, k: int | None) -> Array:
        available = self.arm_index.get_available_indices(available_arms)
        if k is not None and validate_integer("k", k) > len(available):
            raise ValueError(f"k={k} exceeds the number of available arms, {len(available)}.")
        indices = available[self._rank_in_chunks(contexts, row_count, available, k or 1)]
        return self.arm_index.get_names(indices[:, 0] if k is None else indices)

    def _rank_in_chunks(self, contexts: Any, row_count: int, available: Array, k: int) -> Array:
        ranking = np.empty(validate_allocation("The selection", row_count, k), dtype=np.intp)
        for rows in iterate_chunks(row_count, len(available)):
            chunk = None if contexts is None else contexts[rows]
            ranking[rows] = self.rank_batch(chunk, rows.stop - rows.start, available, k)
        return ranking
