"""A running location estimate that is robust to outliers."""

from statistics import fmean, median

import numpy as np

from explore_wrappers.utils.serialization import Stateful

BLOCK_SIZE = 256
BLOCK_COUNT = 10


class RecentMedians(Stateful):
    """`value` is the mean of the last ten blocks' medians. Until the first block is full, it is that block's median."""

    learned = ("block", "medians", "value")

    def __init__(self) -> None:
        self.block: list[float] = []
        self.medians: list[float] = []
        self.value = 0.0

    def add(self, values: np.ndarray) -> None:
        self.block += values.tolist()
        if len(self.block) >= BLOCK_SIZE:
            self.medians = [*self.medians, median(self.block)][-BLOCK_COUNT:]
            self.block = []
            self.value = fmean(self.medians)
        elif self.block and not self.medians:
            self.value = median(self.block)
