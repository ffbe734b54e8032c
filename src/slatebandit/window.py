"""Gathers rewards by slate id, and learns each round once, when its time is up."""

import gc
import json
import logging
import math
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from enum import StrEnum
from heapq import heappop, heappush
from itertools import chain
from numbers import Real
from operator import attrgetter
from typing import Any, Protocol, Self

import msgspec
import numpy as np
from msgspec.structs import replace

from slatebandit import storage
from slatebandit.bandit import SlateBandit
from slatebandit.dealing.catalog import as_ids
from slatebandit.dealing.policies import Policies
from slatebandit.dealing.rewards import Rewards, by_slot, by_total
from slatebandit.dealing.rules import Ids, Pins
from slatebandit.geometry.checks import whole
from slatebandit.slate import Id, Slate, Slates

MOST_PENDING = 5_000_000
SILENT = -math.inf  # a slot of which nothing was said; NaN is one that was said to be unseen

PAGE = 32  # slates to a page of the index

Held = dict[str, tuple[float, ...]]  # from a slate's id to its rewards by slot, or just the total

_log = logging.getLogger(__name__)


class Answer(StrEnum):
    """What became of rewards sent to a `Window`. Each equals its name in lower case."""

    ACCEPTED = "accepted"
    REPEATED = "repeated"  # they add nothing to what the round holds
    LATE = "late"  # the round's time is up
    UNKNOWN = "unknown"  # no round was opened with that id


class Round(msgspec.Struct, frozen=True):
    """A closed round: the two arguments that `learn` was given."""

    slate: Slate
    rewards: list[float | None] | float


class Run(Protocol):
    """Slates of one stream with consecutive numbers, in any form that gives them on demand."""

    def __len__(self) -> int: ...
    def __getitem__(self, row: int, /) -> Slate: ...
    def __iter__(self) -> Iterator[Slate]: ...


class Batch(msgspec.Struct, order=True):
    """Rounds opened together. Batches close by time and then by turn, which no two share."""

    closes: float
    turn: int
    stream: str
    first: int
    stop: int
    slates: Run
    pages: range  # of the index


def as_learnt(held: tuple[float, ...]) -> list[float | None]:
    """Return what a round holds as `learn` takes it: 0 for silence, and None for unseen."""
    return [0.0 if r == SILENT else r if r == r else None for r in held]


def _merged(held: float, sent: float) -> float:
    """Return the largest number; failing any, unseen; failing that, silent."""
    if sent > SILENT:
        return held if held >= sent else sent
    return sent if held == SILENT else held


def _in_rows(values: list[Any], width: int) -> Iterator[tuple[Any, ...]]:
    return zip(*[iter(values)] * width, strict=True)


@contextmanager
def _uncollected() -> Iterator[None]:
    """Pause the cycle collector, whose passes over many new rounds triple the time to make them.

    Hold a bandit's lock meanwhile: a fork waits for that, so no child starts with it paused.
    """
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


def _seconds(name: str, value: object) -> float:
    if not isinstance(value, Real) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number of seconds, not {value!r:.80}")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be a finite number of seconds, not {value}")
    return float(value)


def _moment(now: float | None) -> float:
    if now is None:
        return time.time()  # the wall clock, since pending rounds outlive the process
    return now if type(now) is float and now - now == 0 else _seconds("now", now)


class Window:
    """Runs a bandit for an app that hears only of clicks.

    Each slate stays open for `seconds`. It is then learnt once, with the rewards that came for
    it, and with 0 for the rest. Every `now` is in seconds, and is `time.time()` if left out.

    >>> window = Window(SlateBandit(["mars", "tennis", "rates"], slots=2), seconds=600)
    >>> slate = window.choose(now=0)
    >>> print(window.reward(slate.id, {slate.items[1]: 1}, now=20))
    accepted
    >>> window.close(now=600)[0].rewards
    [0.0, 1.0]
    """

    def __init__(self, bandit: SlateBandit, seconds: float) -> None:
        if not isinstance(bandit, SlateBandit):
            raise TypeError(f"a window takes a SlateBandit, not {bandit!r:.80}")
        self._bandit, self._seconds = bandit, _seconds("seconds", seconds)
        if self._seconds <= 0:
            raise ValueError(f"seconds must be above 0, not {seconds}; allow time for a click")
        low, high = self._range = bandit.reward_range
        if not low <= 0 <= high:
            raise ValueError(
                f"a window counts silence as 0, which is outside reward_range ({low:g}, {high:g}); "
                "widen reward_range to hold 0"
            )
        self._totals = bandit._dealer.learner.totals
        self._silence = (SILENT,) * (1 if self._totals else bandit.slots)
        self._queue: list[Batch] = []  # a heap
        self._pages: dict[tuple[str, int], list[Batch]] = {}
        self._held: Held = {}  # only of the rounds that have heard something
        self._turns = self._pending = 0

    @property
    def bandit(self) -> SlateBandit:
        """The bandit, for its catalogue and its estimates. Leave `learn` to the window."""
        return self._bandit

    @property
    def seconds(self) -> float:
        """How long a round stays open."""
        return self._seconds

    @property
    def pending(self) -> int:
        """How many rounds wait to be learnt."""
        return self._pending

    def choose(
        self,
        context: Any = None,
        *,
        eligible: Ids = None,
        exclude: Ids = None,
        pinned: Pins = None,
        now: float | None = None,
    ) -> Slate:
        """Close the rounds that are due, draw a slate as the bandit does, and open its round."""
        now = _moment(now)
        with self._bandit._stream.lock:
            self._close(now)
            self._check_room(1)
            slate = self._bandit.choose(context, eligible=eligible, exclude=exclude, pinned=pinned)
            self._hold((slate,), slate.stream, slate.number, now + self._seconds)
            return slate

    def choose_many(
        self,
        n: int,
        contexts: Sequence[Any] | None = None,
        *,
        eligible: Ids = None,
        exclude: Ids = None,
        pinned: Pins = None,
        now: float | None = None,
    ) -> Slates:
        """Do what `n` calls of `choose` would. Each slate is a round, under its own id."""
        n, now = whole("n", n, 0), _moment(now)
        with self._bandit._stream.lock:
            self._close(now)
            self._check_room(n)
            slates = self._bandit.choose_many(
                n, contexts, eligible=eligible, exclude=exclude, pinned=pinned
            )
            self._hold(slates, slates.stream, slates.first, now + self._seconds)
            return slates

    def open(self, slate: Slate | Slates, now: float | None = None) -> None:
        """Open a round for each slate that the bandit, or a copy of it, drew. Nothing closes."""
        if not isinstance(slate, Slate | Slates):
            raise TypeError(f"open takes what choose or choose_many returned, not {slate!r:.80}")
        if slate.bandit != self._bandit._id:
            raise ValueError("another bandit drew this slate; open it in that one's window")
        if isinstance(slate, Slate) and len(slate.items) != self._bandit.slots:
            raise ValueError(f"slate {slate.id} was altered; pass it on as it came")
        slates: Run = (slate,) if isinstance(slate, Slate) else slate
        first, now = slate.number if isinstance(slate, Slate) else slate.first, _moment(now)
        with self._bandit._stream.lock:
            self._check_room(len(slates))
            for number in range(first, first + len(slates)):
                name = f"{slate.stream}-{number}"
                if self._find(name) or self._bandit.was_learnt(name):
                    raise ValueError(f"slate {name} is open or learnt already; open each once")
            self._hold(slates, slate.stream, first, now + self._seconds)

    def _check_room(self, count: int) -> None:
        if self._pending + count > MOST_PENDING:
            raise ValueError(
                f"a window holds at most {MOST_PENDING:,} rounds, and {count:,} more came to its "
                f"{self._pending:,}; shorten its seconds, or close it more often"
            )

    def _hold(self, slates: Run, stream: str, first: int, closes: float) -> None:
        if not (count := len(slates)):
            return
        pages = range(first // PAGE, (first + count - 1) // PAGE + 1)
        batch = Batch(closes, self._turns, stream, first, first + count, slates, pages)
        self._turns += 1
        self._pending += count
        heappush(self._queue, batch)
        for page in batch.pages:
            self._pages.setdefault((stream, page), []).append(batch)
        if (ahead := batch.stop - self._bandit._stream.drawn) > 0:
            self._bandit._stream.skip(ahead)  # or a seeded bandit would draw them again

    def _find(self, slate_id: str) -> tuple[Slate, float] | None:
        """Return an open round's slate, and when it closes."""
        stream, _, digits = slate_id.partition("-")
        if digits.isdecimal() and len(digits) < 20 and str(number := int(digits)) == digits:
            for batch in reversed(self._pages.get((stream, number // PAGE), ())):
                if batch.first <= number < batch.stop:
                    return batch.slates[number - batch.first], batch.closes
        return None

    def reward(self, slate_id: str, rewards: Rewards | float, now: float | None = None) -> Answer:
        """Add rewards to an open round. Each slot keeps its largest, so a retry counts once.

        Args:
            slate_id: The slate's `id`.
            rewards: A mapping from item to reward, which says nothing of the items left out, or a
                sequence in slot order. `None` marks a slot unseen, unless a number also comes.
                Under `"comband"`, the slate's total so far.
            now: When they came.
        """
        return self._stage(slate_id, rewards, _moment(now), self._held)

    def _stage(self, slate_id: str, rewards: Any, now: float, staged: Held) -> Answer:
        """Answer as `reward` does, but write what the round would then hold into `staged`."""
        if not isinstance(slate_id, str):
            raise TypeError(f"a slate's id is a str, not {slate_id!r:.80}; pass slate.id")
        with self._bandit._stream.lock:
            if (found := self._find(slate_id)) is None:
                return Answer.LATE if self._bandit.was_learnt(slate_id) else Answer.UNKNOWN
            slate, closes = found
            if now >= closes:
                return Answer.LATE
            before = staged.get(slate_id) or self._held.get(slate_id, self._silence)
            held = tuple(map(_merged, before, self._sent(rewards, slate.items)))
            if held == before:  # a NaN that stays is the same object, which tuples count equal
                return Answer.REPEATED
            staged[slate_id] = held
            return Answer.ACCEPTED

    def _sent(self, rewards: Any, items: tuple[Id, ...]) -> Iterable[float]:
        if self._totals:
            by_total(rewards, items, self._range)
            return [float(rewards)]
        if type(rewards) is dict and len(rewards) == 1:  # one plain click needs no more than this
            ((item, reward),), (low, high) = rewards.items(), self._range
            plain = type(item) in (str, int) and type(reward) in (int, float)
            if plain and item in items and low <= reward <= high:
                return [float(reward) if shown == item else SILENT for shown in items]
        values = map(float, by_slot(rewards, items, self._range))
        if not isinstance(rewards, Mapping):
            return values
        named = set(map(str, as_ids("rewards", rewards)))
        pairs = zip(items, values, strict=True)
        return [value if str(item) in named else SILENT for item, value in pairs]

    def close(self, now: float | None = None) -> list[Round]:
        """Learn the rounds whose time is up, earliest first, and return them."""
        now = _moment(now)
        with self._bandit._stream.lock:
            return self._close(now)

    def _close(self, now: float) -> list[Round]:
        closed: list[Round] = []
        while self._queue and self._queue[0].closes <= now:
            self._close_next(closed)
        return closed

    def _close_next(self, closed: list[Round]) -> None:
        """Learn the batch that closes first, and add its rounds to `closed`."""
        batch, heard, learn = heappop(self._queue), self._held, self._bandit.learn
        self._pending -= batch.stop - batch.first
        for page in batch.pages:
            (batches := self._pages[batch.stream, page]).remove(batch)
            if not batches:
                del self._pages[batch.stream, page]
        for slate in batch.slates:
            held = heard.pop(slate.id, None) if heard else None
            values: Any = as_learnt(held) if held else [0.0] * len(self._silence)
            rewards = values[0] if self._totals else values
            try:
                learn(slate, rewards)
            except ValueError as refusal:  # no fault of the caller who happens to close it
                _log.warning("round %s is dropped: %s", slate.id, refusal)
            else:
                closed.append(Round(slate, rewards))

    def _waiting(self) -> tuple[list[Slate], list[float], list[tuple[float, ...]]]:
        """Return each open round's slate, closing time and rewards, in turn."""
        batches = sorted(self._queue, key=attrgetter("turn"))
        with _uncollected():
            slates = [slate for batch in batches for slate in batch.slates]
        closes = [batch.closes for batch in batches for _ in range(batch.first, batch.stop)]
        return slates, closes, [self._held.get(slate.id, self._silence) for slate in slates]

    def _reopen(self, slate: Slate, closes: float, held: tuple[float, ...]) -> None:
        self._hold((slate,), slate.stream, slate.number, closes)
        if held != self._silence:
            self._held[slate.id] = held

    def save(self, path: storage.Place) -> None:
        """Write the bandit and the pending rounds to one file, which appears whole."""
        storage.write(path, *self.snapshot())

    @classmethod
    def load(cls, path: storage.Place, policies: Policies = ()) -> Self:
        """Return the window that `save` wrote. Policies are code, so pass them again."""
        return cls.restore(*storage.read(path), policies)

    def snapshot(self) -> storage.Snapshot:
        """Return a copy of the state as JSON data and arrays, for a store of your own."""
        with self._bandit._stream.lock:
            (settings, arrays), (slates, closes, held) = self._bandit.snapshot(), self._waiting()
        # MessagePack is many times quicker than `to_json`, but holds neither every id nor context.
        packed = msgspec.msgpack.encode([replace(s, items=(), context=None) for s in slates])
        own = {
            "seconds": self._seconds,
            "items": [item for slate in slates for item in slate.items],
            "contexts": [
                None if slate.context is None else json.loads(slate.to_json())["context"]
                for slate in slates
            ],
        }
        return {"bandit": settings, "window": own}, arrays | {
            "window.slates": np.frombuffer(packed, np.uint8),
            "window.closes": np.array(closes, float),
            "window.held": np.fromiter(chain.from_iterable(held), float),
        }

    @classmethod
    def restore(
        cls, settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray], policies: Policies = ()
    ) -> Self:
        """Return the window of a `snapshot`."""
        if "window" not in settings:
            raise ValueError("this holds a bandit alone; use Window(SlateBandit.load(…), seconds)")
        bandit, own = SlateBandit.restore(settings["bandit"], arrays, policies), settings["window"]
        window = cls(bandit, own["seconds"])
        silence = window._silence
        with bandit._stream.lock, _uncollected():
            for slate, items, context, closes, held in zip(
                msgspec.msgpack.decode(arrays["window.slates"].data, type=list[Slate]),
                _in_rows(own["items"], bandit.slots),
                own["contexts"],
                arrays["window.closes"].tolist(),
                _in_rows(arrays["window.held"].tolist(), len(silence)),
                strict=True,
            ):
                slate = replace(slate, items=items, context=context)
                window._reopen(slate, closes, held)
        return window

    def __getstate__(self) -> tuple[Any, ...]:
        with self._bandit._stream.lock:
            return self._bandit, self._seconds, self._waiting()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        bandit, seconds, waiting = state
        Window.__init__(self, bandit, seconds)
        for slate, closes, held in zip(*waiting, strict=True):
            # Pickle comes to the bandit later, and another thread may have closed rounds by then.
            if not bandit.was_learnt(slate.id):
                self._reopen(slate, closes, held)

    def __copy__(self) -> Self:
        """Copy the bandit too, or two windows would teach it the same rounds."""
        return deepcopy(self)
