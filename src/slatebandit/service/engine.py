"""Named bandits on a ledger, for asyncio. Every answer waits for the commit that stores it.

Requests gather while a commit is under way, and the next commit takes them all. It locks their
bandits, applies what other replicas wrote, drafts one entry for each bandit, stores those, and
only then applies them and answers.
"""

import asyncio
import logging
import math
import os
import re
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Self, TypeVar

import msgspec

from slatebandit.bandit import SlateBandit
from slatebandit.geometry.checks import whole
from slatebandit.service.book import Book, complete
from slatebandit.service.draft import Choose, Draft, Request, Reward, Waiting
from slatebandit.service.entries import Change, decode_entry, encode
from slatebandit.service.errors import Conflict, Overloaded, StoreUnavailable, UnknownBandit
from slatebandit.service.export import as_csv
from slatebandit.service.progress import Progress
from slatebandit.service.sqlite import SQLite
from slatebandit.service.store import Place, Rows, Store
from slatebandit.slate import Slate
from slatebandit.window import Answer

__all__ = ["Conflict", "Engine", "Overloaded", "Status", "StoreUnavailable", "UnknownBandit"]

MOST_WAITING = 20_000  # slates and other requests that wait for a commit
TICK_SECONDS = 0.25  # between looks at idle bandits and at other replicas
NAME = re.compile(r"[^\x00-\x1f\x7f\ud800-\udfff]{1,200}")

T = TypeVar("T")
_log = logging.getLogger(__name__)


class Status(msgspec.Struct, frozen=True):
    """A bandit at one moment.

    Attributes:
        settings: Those it was created with, defaults included.
        progress: A copy of its counts, its reward over time and its evidence on uniform play.
        bandit: The live model, for `items`, `estimates()` and the like. Only read it.
    """

    name: str
    settings: dict[str, Any]
    pending: int
    progress: Progress
    bandit: SlateBandit


def _connect(db: str | os.PathLike[str]) -> Store:
    scheme, found, _ = str(db).partition("://")
    if not found:
        return SQLite(db)
    if scheme not in ("postgresql", "postgres"):
        raise ValueError(f"{scheme}:// is no store; give a file's path, or a postgresql:// URL")
    try:
        from slatebandit.service.postgres import Postgres
    except ImportError:
        raise ValueError("PostgreSQL needs psycopg; pip install 'slatebandit[postgres]'") from None
    return Postgres(str(db))


class Engine:
    """Make one with `open`, and use it from that event loop.

    Bad input raises the library's ValueError or TypeError, and changes nothing. Any call may raise
    `UnknownBandit`, `Overloaded` or `StoreUnavailable`.

    Attributes:
        clock: Gives the time, in seconds since 1970.
        failure: Why the store last failed, or None if it has worked since.
        waiting: How many slates and other requests wait for the next commit.
    """

    _timer: asyncio.TimerHandle
    _committer: asyncio.Task[None]

    def __init__(
        self, store: Store, thread: ThreadPoolExecutor, clock: Callable[[], float]
    ) -> None:
        self.clock, self._store, self._thread = clock, store, thread
        self.failure: str | None = None
        self.waiting = 0
        self._loop = asyncio.get_running_loop()
        self._books: dict[str, Book] = {}
        self._queue: dict[str, list[Waiting]] = {}
        self._turn = asyncio.Lock()  # over the store and the books
        self._wake = asyncio.Event()
        self._closed = self._ticked = False

    @classmethod
    async def open(
        cls, db: str | os.PathLike[str], *, clock: Callable[[], float] = time.time
    ) -> Self:
        """Open a SQLite file or a postgresql:// URL, and load its bandits."""
        thread = ThreadPoolExecutor(1, "ledger")
        store = await asyncio.get_running_loop().run_in_executor(thread, _connect, db)
        engine = cls(store, thread, clock)
        try:
            await engine._follow_all()
        except BaseException:
            await engine._call(store.close)
            raise
        engine._timer = engine._loop.call_later(TICK_SECONDS, engine._tick)
        engine._committer = asyncio.create_task(engine._commit_forever())
        return engine

    async def close(self) -> None:
        """Answer the requests that wait, take snapshots, and let go of the store."""
        if self._closed:
            return
        self._closed = True
        self._timer.cancel()
        self._wake.set()
        await self._committer
        async with self._turn:
            with suppress(StoreUnavailable):  # the ledger has it all
                for book in self._books.values():
                    await self._save(book)
            await self._call(self._store.close)
            self._thread.shutdown()

    async def create(self, name: str, settings: Mapping[str, Any]) -> bool:
        """Create a bandit, and say whether it is new. Other settings than before are a `Conflict`.

        `settings` holds `SlateBandit`'s arguments but for `policies`, and `window_seconds`.
        """
        if not NAME.fullmatch(name):
            raise ValueError(f"{name!r:.80} is no name; use 1 to 200 printable characters")
        wanted = complete(settings)
        book = Book.new(wanted)
        packed, state = encode(wanted), book.snapshot()[2]
        async with self._turn:
            if await self._call(self._store.create, name, book.key, packed, state):
                self._books[name] = book
                return True
        held = (await self._current(name)).settings
        if differing := [key for key in wanted if wanted[key] != held[key]]:
            raise Conflict(
                f"{name!r} exists, and differs in {', '.join(differing)}; use another name, or "
                "delete it first"
            )
        return False

    async def change(
        self, name: str, add: Any = None, remove: Any = None, groups: Any = None
    ) -> None:
        """Remove items and then add others, all or none."""
        await self._ask(name, Change(add, remove, groups), 1)

    async def choose(
        self,
        name: str,
        n: int = 1,
        contexts: Sequence[Any] | None = None,
        rules: Mapping[str, Any] | None = None,
    ) -> list[Slate]:
        """Draw `n` slates and open their rounds. `rules` has `eligible`, `exclude` or `pinned`."""
        if type(n) is not int or not 0 < n <= MOST_WAITING:
            n = whole("n", n, 0, most=MOST_WAITING)
        return await self._ask(name, Choose(n, contexts, rules), n or 1)

    async def reward(self, name: str, slate_id: str, rewards: Any) -> Answer:
        """Add rewards to a round that any replica opened, as `Window.reward` does."""
        return await self._ask(name, Reward(slate_id, rewards), 1)

    async def status(self, name: str) -> Status:
        """Return a bandit as it is now or, while the store fails, as it last was."""
        book = await self._current(name)
        progress = msgspec.convert(msgspec.to_builtins(book.progress), Progress)  # a quick copy
        return Status(name, book.settings, book.window.pending, progress, book.window.bandit)

    async def names(self) -> list[str]:
        """Return the bandits' names in order: while the store fails, those last known."""
        async with self._turn:
            with suppress(StoreUnavailable):
                return sorted(await self._call(self._store.places))
            return sorted(self._books)

    async def export(self, name: str) -> AsyncIterator[str]:
        """Return the closed rounds as a stream of CSV: `async for text in await export(name)`."""
        book = await self._current(name)

        async def read(first: int, last: int) -> Rows:
            async with self._turn:
                if rows := await self._call(self._store.read, book.key, first, last):
                    return rows
                places = await self._call(self._store.places)
            if name not in places or places[name].key != book.key:  # a cut log must not look whole
                raise UnknownBandit(name)
            return []

        await read(book.head, book.head)  # to fail now rather than in mid-stream
        return as_csv(read, book.head, book.window.bandit.algorithm.name == "comband")

    async def delete(self, name: str) -> None:
        """Delete a bandit, with its model and all of its rounds."""
        async with self._turn:
            self._books.pop(name, None)
            if NAME.fullmatch(name) is None or not await self._call(self._store.delete, name):
                raise UnknownBandit(name)

    async def prune(self, name: str, before: float) -> int:
        """Delete the closed rounds drawn before a time, and count them. What they taught stays."""
        if not math.isfinite(before):
            raise ValueError(f"before must be a time in seconds since 1970, not {before}")
        book, rounds = await self._current(name), 0
        async with self._turn:
            if self._books.get(name) is book:
                await self._save(book)
        while True:
            async with self._turn:
                entries = await self._call(self._store.prune, book.key, float(before))
            if not entries:
                return rounds
            rounds += sum(len(decode_entry(entry).decisions or ()) for entry in entries)

    def _ask(self, name: str, request: Request, size: int) -> asyncio.Future[Any]:
        if self._closed:
            raise StoreUnavailable("the service is stopping; try again")
        if name not in self._books and not NAME.fullmatch(name):
            raise UnknownBandit(name)
        if self.waiting + size > MOST_WAITING:
            raise Overloaded(f"{self.waiting:,} requests wait for the store; try again shortly")
        self.waiting += size
        future = self._loop.create_future()
        if (queue := self._queue.get(name)) is None:
            queue = self._queue[name] = []
            self._wake.set()
        queue.append((request, future))
        return future

    async def _current(self, name: str) -> Book:
        """Return a book once it has caught up, and made a start on the rounds that are due."""
        try:
            await self._ask(name, None, 1)
        except StoreUnavailable:
            if name not in self._books:
                raise
        if name not in self._books:
            raise UnknownBandit(name)
        return self._books[name]

    async def _call(self, method: Callable[..., T], *arguments: Any) -> T:
        """Run one of the store's methods on its thread."""
        try:
            future = self._loop.run_in_executor(self._thread, method, *arguments)
        except RuntimeError:
            raise StoreUnavailable("the service has stopped; try again") from None
        try:
            return await future
        except StoreUnavailable as error:
            if self.failure is None:
                _log.error("%s", error)
            self.failure = str(error)
            raise

    def _tick(self) -> None:
        self._ticked = True
        self._wake.set()
        self._timer = self._loop.call_later(TICK_SECONDS, self._tick)

    async def _commit_forever(self) -> None:
        while not self._closed or self._queue:
            if not self._queue:
                await self._wake.wait()
            self._wake.clear()
            async with self._turn:
                if self._ticked:
                    self._ticked = False
                    await self._look_around()
                group, self._queue, self.waiting = self._queue, {}, 0
                try:
                    await self._commit(group)
                except Exception as error:
                    await self._fail(group, error)

    async def _look_around(self) -> None:
        """Follow the other replicas, and queue the bandits that have rounds due."""
        try:
            if self._store.shared or self.failure:
                await self._follow_all()
                if self.failure:
                    await self._call(self._store.probe)
                    self.failure = None
        except StoreUnavailable:
            return
        except Exception:
            _log.exception("the ledger could not be followed")
        now = self.clock()
        for name, book in self._books.items():
            if book.window.next_closing <= now:
                self._queue.setdefault(name, [])

    async def _commit(self, group: dict[str, list[Waiting]]) -> None:
        books, store = self._books, self._store
        if not group:
            return
        # A commit that failed may have been stored all the same.
        if locked := store.shared or self.failure or not group.keys() <= books.keys():
            known = {n: Place(books[n].key, books[n].head) if n in books else None for n in group}
            news = await self._call(store.lock, known)
            for name in group:
                if name in news:
                    await self._follow(name, *news[name])
                else:
                    books.pop(name, None)
        now, drafts, rows = self.clock(), {}, []
        for name, waiting in group.items():
            if (book := books.get(name)) is None:
                _answer([(future, UnknownBandit(name)) for _, future in waiting])
                continue
            drafts[name] = draft = Draft(book, waiting, now)
            if draft.entry:
                rows.append((book.key, book.head + 1, now, encode(draft.entry)))
        if rows or locked:
            await self._call(store.append, rows)
        if rows:
            self.failure = None
        for name, draft in drafts.items():
            if draft.entry:
                book = books.pop(name)  # and stays out, to be loaded again, if this fails halfway
                book.apply(draft.entry)
                books[name] = book
            _answer(draft.answers)
        for name in drafts:
            if books[name].is_overdue(now) and not self._closed:
                self._queue.setdefault(name, [])
            if books[name].wants_snapshot:
                await self._save(books[name])

    async def _fail(self, group: dict[str, list[Waiting]], error: Exception) -> None:
        if not isinstance(error, StoreUnavailable):
            _log.error("a commit failed", exc_info=error)
            self.failure = "a commit failed; see the service's log"
        await self._call(self._store.release)
        cause = self.failure or str(error)
        _answer([(f, StoreUnavailable(cause)) for waiting in group.values() for _, f in waiting])

    async def _save(self, book: Book) -> None:
        if book.head > book.saved:
            head, oldest, state = book.snapshot()
            await self._call(self._store.save, book.key, head, oldest, state)
            book.saved = head

    async def _follow_all(self) -> None:
        places = await self._call(self._store.places)
        for name in self._books.keys() - places.keys():
            del self._books[name]
        for name, place in places.items():
            await self._follow(name, place, [])

    async def _follow(self, name: str, place: Place, rows: Rows) -> None:
        """Bring a book up to a place in the ledger, given perhaps the first entries it lacks."""
        book = self._books.get(name)
        # A book is ahead of the ledger only if the database was set back to an earlier state.
        behind = book is not None and book.key == place.key and book.head <= place.head
        if book and behind and await self._replay(name, book, place.head, rows):
            return
        self._books.pop(name, None)
        if saved := await self._call(self._store.load, place.key):
            settings, head, first, state = saved
            book, entries = Book.restore(name, place.key, settings, head, state), []
            needed = head + 1 - first
            while rows := await self._call(self._store.read, place.key, first, head):
                entries += [(number, decode_entry(entry)) for number, entry in rows]
                first = rows[-1][0] + 1
            book.reopen(entries)
            if len(entries) == needed and await self._replay(name, book, place.head, []):
                self._books[name] = book
                return
        raise StoreUnavailable(f"entries of {name!r} were deleted as it loaded; try again")

    async def _replay(self, name: str, book: Book, head: int, rows: Rows) -> bool:
        """Apply the entries up to `head`, or say that some are gone."""
        while book.head < head:
            rows = rows or await self._call(self._store.read, book.key, book.head + 1, head)
            if not rows or rows[-1][0] != book.head + len(rows):
                return False
            try:
                for _, entry in rows:
                    book.apply(decode_entry(entry))
            except Exception:
                self._books.pop(name, None)
                raise
            rows = []
        return True


def _answer(answers: list[tuple[asyncio.Future[Any], Any]]) -> None:
    for future, answer in answers:
        if future.done():
            continue
        if isinstance(answer, Exception):
            future.set_exception(answer)
        else:
            future.set_result(answer)
