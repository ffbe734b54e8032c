"""A log in memory, whatever file it came from."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slatebandit.jit import Floats, Ints
from slatebandit.logs.contexts import Contexts


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """A row for each slot shown. Rounds are in time order, and a round's rows in slot order.

    No round holds a slot or an item twice. An unseen slot has no row.

    Attributes:
        name: The file's path, for messages.
        starts: Round t has the rows from `starts[t]` up to `starts[t + 1]`.
        slot: By row, from 0.
        item: By row, a place in `items`.
        items: The ids as text, sorted, so that the order of the file's rows does not matter.
        propensity: By row, in (0, 1]; None if the log has none.
        reward: By row, finite.
        ordered: Whether a propensity is that of the slot, or of the whole slate.
        candidates: By row, how many items the slot could have shown; None if not logged.
        conditional: Whether a propensity, and `candidates`, are given the earlier slots.
        weight: By round, 1 / the chance that it was kept in the log; None if all were.
        slots: The last slot seen, plus 1.
        ids: By round, a hash of its id; 0 if it has none.
        fingerprints: By round, a hash of its id, its time and what it showed.
        numbered: Whether rounds have only counters for ids and no times, so that those of
            another day may share their fingerprints.
        notes: Each assumption made in reading, in plain words.
    """

    name: str
    starts: Ints
    slot: NDArray[np.int16]
    item: NDArray[np.int32]
    items: list[str]
    propensity: Floats | None
    reward: Floats
    ordered: bool
    candidates: NDArray[np.int32] | None
    conditional: bool
    weight: Floats | None
    slots: int
    ids: NDArray[np.uint64]
    fingerprints: NDArray[np.uint64]
    numbered: bool
    notes: list[str]
    lines: NDArray[np.uint32]
    unit: str = "line"
    contexts: Contexts = field(default_factory=Contexts)
    context_places: NDArray[np.int32] | None = None  # by round, in `contexts`; −1 for none

    def __repr__(self) -> str:
        sizes = f"{self.rounds} rounds, {self.rows} rows, {self.slots} slots"
        return f"Log({self.name!r}: {sizes}, {len(self.items)} items)"

    @property
    def rounds(self) -> int:
        return len(self.starts) - 1

    @property
    def rows(self) -> int:
        return len(self.slot)

    @property
    def has_contexts(self) -> bool:
        return self.context_places is not None

    def context(self, round: int) -> Any:
        """Return a round's context, or None. It is quickest to ask for the rounds in order."""
        if self.context_places is None or self.context_places[round] < 0:
            return None
        return self.contexts[int(self.context_places[round])]

    def line(self, row: int) -> str:
        """Return where a row came from, such as "day.csv: line 7", to start a message with."""
        return f"{self.name}: {self.unit} {self.lines[row]}"
