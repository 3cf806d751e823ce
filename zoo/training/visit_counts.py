"""Counts visits to 2D positions of any scale, in bounded memory."""

import math
from collections import Counter
from collections.abc import Iterable

import numpy as np

from explore_wrappers.utils.serialization import Stateful

MAX_CELL_COUNT = 2**16
CELLS_PER_AXIS = 128  # at most, after a merge


def compute_bin_width(span: float, max_bin_count: int) -> float:
    """Return the smallest power of two that covers `span` in `max_bin_count` bins. Bins of such widths nest."""
    return 2.0 ** math.ceil(math.log2(span / max_bin_count)) if span > 0 else 0.0


class VisitCounts(Stateful):
    """Positions are exact up to `MAX_CELL_COUNT` distinct ones, then merged into cells keyed by their lower corner."""

    learned = ("counts", "cell_size")

    def __init__(self) -> None:
        self.counts: Counter[tuple[float, float]] = Counter()
        self.cell_size = [0.0, 0.0]  # 0 keeps an axis exact

    def add_positions(self, positions: Iterable[tuple[float, float]]) -> None:
        """Count one visit to each finite (x, y) position."""
        self.counts.update([self._get_cell(float(x), float(y)) for x, y in positions if math.isfinite(x + y)])
        if len(self.counts) > MAX_CELL_COUNT:
            self.cell_size = [compute_bin_width(span, CELLS_PER_AXIS) for span in np.ptp(list(self.counts), axis=0)]
            previous, self.counts = self.counts, Counter()
            for position, count in previous.items():
                self.counts[self._get_cell(*position)] += count

    def _get_cell(self, x: float, y: float) -> tuple[float, float]:
        width, height = self.cell_size
        return x // width * width if width else x, y // height * height if height else y
