"""The library's window, in steps that a ledger can come between."""

import math
from collections.abc import Sequence
from heapq import heappop, heappush
from typing import Any

from slatebandit.slate import Slates
from slatebandit.window import Answer, Batch, Held, Round, Run, Window


class StagedWindow(Window):
    """A window whose every change can be worked out first, stored, and only then made.

    `draw`, `check` and `due` change nothing. `admit`, `keep` and `settle` make those changes,
    here or in a copy. Use it from one thread.
    """

    def draw(self, after: int, n: int, contexts: Sequence[Any] | None, **rules: Any) -> Slates:
        """Return the `n` slates that follow the next `after`. Only `admit` spends their numbers."""
        stream = self._bandit._stream
        drawn = stream.drawn
        try:
            stream.skip(after)
            return self._bandit.choose_many(n, contexts, **rules)
        finally:
            stream.skip(drawn - stream.drawn)

    def check(self, slate_id: str, rewards: Any, now: float, staged: Held) -> Answer:
        """Answer as `reward` would once `staged` is kept, and add to `staged` if accepted."""
        return self._stage(slate_id, rewards, now, staged)

    def due(self, now: float, most: int) -> list[tuple[Batch, Held]]:
        """Return the next batches to close, with their rewards, until they hold `most` rounds."""
        queue, batches, held = self._queue, [], self._held
        while most > 0 and queue and queue[0].closes <= now:
            batches.append(batch := heappop(queue))
            most -= batch.stop - batch.first
        due = []
        for batch in batches:
            heappush(queue, batch)
            ids = [f"{batch.stream}-{n}" for n in range(batch.first, batch.stop)] if held else []
            due.append((batch, {name: held[name] for name in ids if name in held}))
        return due

    @property
    def next_closing(self) -> float:
        """When the first open round closes."""
        return self._queue[0].closes if self._queue else math.inf

    def admit(self, slates: Run, stream: str, first: int, now: float) -> None:
        """Open rounds without reading their slates."""
        self._hold(slates, stream, first, now + self._seconds)

    def keep(self, staged: Held) -> None:
        """Take the rewards that `check` staged."""
        self._held.update(staged)

    def settle(self, batches: int) -> list[Round]:
        """Learn as many batches as `due` returned."""
        closed: list[Round] = []
        for _ in range(batches):
            self._close_next(closed)
        return closed
