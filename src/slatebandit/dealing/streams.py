"""Where a bandit's draws come from, and what becomes of that in a forked process."""

import hashlib
import os
import secrets
import threading
import weakref

from slatebandit.slate import Slate

LEAST_STOCK, MOST_STOCK = 16, 128  # slates drawn ahead

_streams: "weakref.WeakSet[Stream]" = weakref.WeakSet()
_enrolling = threading.RLock()
_held: list["Stream"] = []


def digest(*parts: object) -> str:
    """Return a short name for plain data, the same in any process."""
    return hashlib.blake2b(ascii(parts).encode(), digest_size=8).hexdigest()


class Stream:
    """A draw depends only on `key`, the slate's number and the plan.

    So while a plan lasts its slates can be drawn ahead, in a batch, and be the same.
    """

    def __init__(self, key: int | None, drawn: int = 0) -> None:
        self.lock = threading.RLock()  # over all of the bandit's state
        self.drawn = drawn  # the next slate's number
        self.stock: list[Slate] = []  # the next slates, last first
        self._since, self._lasted = drawn, 0  # the plan's first slate; how many the last one gave
        self.seed(key)
        with _enrolling:
            _streams.add(self)

    def seed(self, key: int | None) -> None:
        """Draw from `key` or, if it is None, from a fresh one that no copy will share."""
        self.seeded = key is not None
        self.key = secrets.randbits(63) if key is None else key
        self.name = digest(self.key)  # names the draws without giving them away
        self.stock.clear()

    def ahead(self) -> int:
        """Return how many slates to draw ahead: none, unless plans last long enough to repay it."""
        lasting = self.drawn - self._since
        if lasting < LEAST_STOCK > self._lasted:
            return 0
        return min(max(lasting, self._lasted), MOST_STOCK)

    def turn(self) -> None:
        """Note that the plan has moved."""
        self.stock.clear()
        if self.drawn > self._since:
            self._lasted, self._since = self.drawn - self._since, self.drawn

    def skip(self, count: int) -> None:
        """Give the next `count` numbers to slates that do not come from the stock."""
        self.stock.clear()
        self.drawn = self._since = self.drawn + count
        self._lasted = 0


def _before_fork() -> None:
    """Wait until no thread is halfway through a change."""
    _enrolling.acquire()
    for stream in list(_streams):
        stream.lock.acquire()
        _held.append(stream)


def _after_fork(child: bool) -> None:
    while _held:
        stream = _held.pop()
        if child and not stream.seeded:
            stream.seed(None)
        stream.lock.release()
    _enrolling.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _after_fork(child=False),
        after_in_child=lambda: _after_fork(child=True),
    )
