"""The doubly robust estimate's model of rewards: running means."""

import numpy as np

from slatebandit.evaluation.blocks import Block

SHRINKAGE = 20  # rows of its slot's mean that each item starts with


class Means:
    """Forecasts an item's reward in a slot as `base[line] + lift[line, item]`."""

    def __init__(self, lines: int, items: int) -> None:
        self._total, self._count = np.zeros((2, lines, items))
        self.base, self.lift = np.zeros(lines), np.zeros((lines, items))

    def learn(self, block: Block) -> None:
        """Take in a block, after its rounds were scored."""
        cells = block.line * self.lift.shape[1] + block.item
        np.add.at(self._total.reshape(-1), cells, block.reward)
        np.add.at(self._count.reshape(-1), cells, 1.0)
        self.base = self._total.sum(axis=1) / np.maximum(1, self._count.sum(axis=1))
        self.lift = (self._total - self._count * self.base[:, None]) / (self._count + SHRINKAGE)
