"""One bandit's state in memory: a snapshot, and the ledger's entries after it."""

import inspect
import secrets
from collections.abc import Iterable, Mapping
from io import BytesIO
from time import perf_counter
from typing import Any, Self

import msgspec

from slatebandit import storage
from slatebandit.bandit import SlateBandit
from slatebandit.learners.algorithms import ALGORITHMS
from slatebandit.service.entries import Change, Decisions, Entry, pack
from slatebandit.service.progress import Progress
from slatebandit.service.staged import StagedWindow
from slatebandit.window import Held

WINDOW_SECONDS = 600.0
REPLAY_SECONDS = 0.5  # of work that a restart may have to do again
GATHERING_SECONDS = 0.05  # while slates are drawn, due rounds wait so long: many are learnt faster

_DEFAULTS = {"window_seconds": WINDOW_SECONDS} | {
    name: parameter.default
    for name, parameter in inspect.signature(SlateBandit).parameters.items()
    if parameter.default is not parameter.empty and name != "policies"
}


def complete(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return settings with their defaults, as they come back from the store."""
    names = ["items", "slots", *_DEFAULTS]
    for name in settings.keys() - names:
        raise ValueError(f"{name!r:.80} is not a setting; choose from {', '.join(names)}")
    for name in {"items", "slots"} - settings.keys():
        raise ValueError(f"the setting {name!r} is missing; give both items and slots")
    given = {name: value for name, value in settings.items() if value is not None}
    whole = {"items": None, "slots": None} | _DEFAULTS | given
    return msgspec.msgpack.decode(pack("the settings", whole))


def edit(bandit: SlateBandit, change: Change) -> None:
    """Make a change to a bandit's catalogue."""
    if change.remove is not None:
        bandit.remove(change.remove)
    if change.add is not None or change.groups:
        bandit.add(() if change.add is None else change.add, change.groups)


class Book:
    """Only `apply` changes it, and only with entries that are stored.

    Attributes:
        key: Tells this bandit from any other that has had its name.
        head: The number of the last entry applied.
        opened: The time and the slates of each entry whose rounds are pending, oldest first.
        pending_bytes: The size of those slates.
        saved: The head at the last snapshot.
    """

    def __init__(
        self, key: int, settings: dict[str, Any], bandit: SlateBandit, progress: Progress, head: int
    ) -> None:
        self.key, self.settings, self.progress = key, settings, progress
        self.window = StagedWindow(bandit, settings["window_seconds"])
        self.opened: dict[int, tuple[float, Decisions]] = {}
        self.numbers: dict[int, int] = {}  # of those entries, by their first slate's
        self.head = self.saved = head
        self.pending_bytes = 0
        self._work, self._allowed = 0.0, REPLAY_SECONDS

    @classmethod
    def new(cls, settings: dict[str, Any]) -> Self:
        """Return the book of a new bandit, given `complete` settings."""
        arguments = {name: value for name, value in settings.items() if name != "window_seconds"}
        if isinstance(chosen := settings["algorithm"], dict):
            arguments["algorithm"] = msgspec.convert(chosen, ALGORITHMS[chosen["name"]])
        bandit = SlateBandit(**arguments)
        bandit._stream.name = secrets.token_hex(8)  # a seed repeats the draws, never the ids
        return cls(secrets.randbits(63), settings, bandit, Progress(), 0)

    @classmethod
    def restore(cls, name: str, key: int, settings: bytes, head: int, snapshot: bytes) -> Self:
        """Return the book of a snapshot. It lacks its pending rounds until `reopen`."""
        file = BytesIO(snapshot)
        file.name = f"the snapshot of {name!r}"  # for the message, if it is damaged
        header, arrays = storage.read(file)
        bandit = SlateBandit.restore(header["bandit"], arrays)
        bandit.reseed()
        progress = msgspec.convert(header["progress"], Progress)
        return cls(key, msgspec.msgpack.decode(settings), bandit, progress, head)

    def reopen(self, entries: Iterable[tuple[int, Entry]]) -> None:
        """Find the pending rounds among the entries from the snapshot's `oldest` to its head."""
        opened: dict[int, tuple[float, Decisions]] = {}
        held: Held = {}
        for number, entry in entries:
            held.update(entry.rewards)
            for closed, rewards in entry.closings:
                opened.pop(closed, None)
                for name in rewards:
                    held.pop(name, None)
            if entry.decisions:
                opened[number] = entry.time, entry.decisions
        for number, (time, decisions) in opened.items():
            self._open(number, time, decisions)
        self.window.keep(held)

    def _open(self, number: int, time: float, decisions: Decisions) -> None:
        self.window.admit(decisions, decisions.stream, decisions.first, time)
        self.opened[number], self.numbers[decisions.first] = (time, decisions), number
        self.pending_bytes += len(decisions.rows)

    def apply(self, entry: Entry) -> None:
        """Take the ledger's next entry."""
        window, progress, start = self.window, self.progress, perf_counter()
        self.head += 1
        for number, _ in entry.closings:
            time, decisions = self.opened.pop(number)
            del self.numbers[decisions.first]
            self.pending_bytes -= len(decisions.rows)
            progress.learn(window.settle(1), time, window.bandit.reward_range)
        window.keep(entry.rewards)
        if entry.answers:
            progress.answered(entry.answers, entry.time)
        if entry.decisions:
            self._open(self.head, entry.time, entry.decisions)
            progress.decisions += len(entry.decisions)
            progress.unrewarded += len(entry.decisions)
            progress.last_decision = entry.time
        for change in entry.changes:
            edit(window.bandit, change)
        self._work += perf_counter() - start

    def is_overdue(self, now: float) -> bool:
        """Say whether some due round has waited long enough for others to join it."""
        return self.window.next_closing <= now - GATHERING_SECONDS

    @property
    def wants_snapshot(self) -> bool:
        """Whether the entries since the last one would be slow to apply again."""
        return self._work > self._allowed

    def snapshot(self) -> tuple[int, int, bytes]:
        """Return the head, the oldest entry that a restart needs, and the state.

        Pending rounds are left out, since the ledger holds them.
        """
        start, (header, arrays) = perf_counter(), self.window.bandit.snapshot()
        progress = msgspec.to_builtins(self.progress)
        storage.write(file := BytesIO(), {"bandit": header, "progress": progress}, arrays)
        # A large model is saved less often, so that saving stays a small share of the work.
        self._work, self._allowed = 0.0, max(REPLAY_SECONDS, 4 * (perf_counter() - start))
        return self.head, min(self.opened, default=self.head + 1), file.getvalue()
