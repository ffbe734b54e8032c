"""The ledger's tables, in the SQL that both databases speak. Use a store from one thread."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from slatebandit.service.errors import StoreUnavailable

VERSION = 1  # of the tables, and of the entries in them
PAGE, PAGE_BYTES = 256, 2**23  # a read ends at so many entries, or once it has so many bytes

_TABLES = (
    "slatebandit_schema (version INTEGER NOT NULL)",
    """slatebandit_bandits (
        name TEXT PRIMARY KEY, key BIGINT NOT NULL UNIQUE, head BIGINT NOT NULL)""",
    """slatebandit_snapshots (
        key BIGINT PRIMARY KEY, settings {bytes} NOT NULL,
        head BIGINT NOT NULL, oldest BIGINT NOT NULL, state {bytes} NOT NULL)""",
    """slatebandit_ledger (
        key BIGINT NOT NULL, number BIGINT NOT NULL, time DOUBLE PRECISION NOT NULL,
        entry {bytes} NOT NULL, PRIMARY KEY (key, number))""",
)
_PAGE_END = f"""(
    SELECT max(number) FROM (
        SELECT number, sum(size) OVER (ORDER BY number) - size AS earlier FROM (
            SELECT number, length(entry) AS size FROM slatebandit_ledger
            WHERE key = ? AND number >= ? AND number <= ? ORDER BY number LIMIT {PAGE}
        ) AS sizes
    ) AS sums WHERE earlier < {PAGE_BYTES})"""

Rows = list[tuple[int, bytes]]  # entries, each after its number


class Place(NamedTuple):
    """A bandit's key, and the number of its last entry."""

    key: int
    head: int


class Store(ABC):
    """Each call is whole or nothing, and is durable when it returns.

    A bandit's entries are numbered from 1 without gaps, under a lock on its row. So a reader of
    those after a number can miss none.
    """

    shared: bool  # whether other processes may write too
    _bytes: str  # the type of a binary column
    _for_update: str
    _failure: type[Exception]
    _begun = False

    @abstractmethod
    def _run(self, sql: str, *values: Any) -> list[Any]:
        """Run one statement, with `?` for each value, and return its rows."""

    @abstractmethod
    def _abandon(self) -> None:
        """End any transaction after a failure, without raising."""

    @abstractmethod
    def close(self) -> None:
        """Let go of the database."""

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._begun = False
            self._abandon()
            if isinstance(error, self._failure):
                cause = " ".join(str(error).split())
                raise StoreUnavailable(f"the store is unavailable: {cause}") from error
            raise

    def _begin(self) -> None:
        if not self._begun:
            self._run("BEGIN")
            self._begun = True

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._guarded():
            self._begin()
            yield
            self._run("COMMIT")
            self._begun = False

    def _prepare(self) -> None:
        """Make the tables or check their version, in the caller's transaction."""
        self._run(f"CREATE TABLE IF NOT EXISTS {_TABLES[0]}")
        if not (found := self._run("SELECT version FROM slatebandit_schema")):
            for table in _TABLES[1:]:
                self._run(f"CREATE TABLE {table.format(bytes=self._bytes)}")
            self._run("INSERT INTO slatebandit_schema VALUES (?)", VERSION)
        elif (version := found[0][0]) != VERSION:
            raise ValueError(
                f"the database has schema version {version}, and this release reads {VERSION}; "
                "upgrade slatebandit"
            )

    def probe(self) -> None:
        """Write something of no consequence, to learn whether the store can."""
        with self._transaction():
            self._run("UPDATE slatebandit_schema SET version = -version")
            self._run("UPDATE slatebandit_schema SET version = -version")

    def places(self) -> dict[str, Place]:
        """Return how far every bandit has come."""
        with self._guarded():
            rows = self._run("SELECT name, key, head FROM slatebandit_bandits")
        return {name: Place(key, head) for name, key, head in rows}

    def lock(self, known: Mapping[str, Place | None]) -> dict[str, tuple[Place, Rows]]:
        """Keep other writers from these bandits until `append`.

        Return the place of each that exists, and a page of the entries after the place known.
        """
        news = {}
        with self._guarded():
            self._begin()
            for name in sorted(known):  # one order for all, so no deadlock
                sql = f"SELECT key, head FROM slatebandit_bandits WHERE name = ?{self._for_update}"
                for key, head in self._run(sql, name):
                    place = known[name]
                    rows = self.read(key, place.head + 1, head) if place else []
                    news[name] = Place(key, head), rows
        return news

    def append(self, entries: Sequence[tuple[int, int, float, bytes]]) -> None:
        """Store each (key, number, time, entry), and let go of the locks."""
        with self._transaction():
            for key, number, time, entry in entries:
                self._run(
                    "INSERT INTO slatebandit_ledger VALUES (?, ?, ?, ?)", key, number, time, entry
                )
                self._run("UPDATE slatebandit_bandits SET head = ? WHERE key = ?", number, key)

    def release(self) -> None:
        """Let go of any locks, and store nothing."""
        if self._begun:
            self._begun = False
            self._abandon()

    def read(self, key: int, first: int, last: int) -> Rows:
        """Return a page of the entries from `first` to `last`."""
        if first > last:
            return []
        with self._guarded():
            return self._run(
                "SELECT number, entry FROM slatebandit_ledger WHERE key = ? "
                f"AND number >= ? AND number <= {_PAGE_END} ORDER BY number",
                *(key, first, key, first, last),
            )

    def create(self, name: str, key: int, settings: bytes, state: bytes) -> bool:
        """Store a new bandit, unless its name is taken."""
        with self._transaction():
            sql = "INSERT INTO slatebandit_bandits VALUES (?, ?, 0) ON CONFLICT DO NOTHING"
            if made := bool(self._run(f"{sql} RETURNING key", name, key)):
                sql = "INSERT INTO slatebandit_snapshots VALUES (?, ?, 0, 1, ?)"
                self._run(sql, key, settings, state)
        return made

    def delete(self, name: str) -> bool:
        """Delete a bandit and all of its entries, if it exists."""
        with self._transaction():
            keys = self._run("DELETE FROM slatebandit_bandits WHERE name = ? RETURNING key", name)
            for (key,) in keys:
                self._run("DELETE FROM slatebandit_snapshots WHERE key = ?", key)
                self._run("DELETE FROM slatebandit_ledger WHERE key = ?", key)
        return bool(keys)

    def save(self, key: int, head: int, oldest: int, state: bytes) -> None:
        """Replace a bandit's snapshot, unless another replica has stored a later one."""
        with self._transaction():
            self._run(
                "UPDATE slatebandit_snapshots SET head = ?, oldest = ?, state = ? "
                "WHERE key = ? AND head < ?",
                *(head, oldest, state, key, head),
            )

    def load(self, key: int) -> tuple[bytes, int, int, bytes] | None:
        """Return a bandit's settings, and the head, oldest entry and state of its snapshot."""
        with self._guarded():
            sql = "SELECT settings, head, oldest, state FROM slatebandit_snapshots WHERE key = ?"
            return next(iter(self._run(sql, key)), None)

    def prune(self, key: int, before: float) -> list[bytes]:
        """Delete and return the first page's entries that precede a time and no restart needs."""
        with self._transaction():
            found = self._run("SELECT oldest FROM slatebandit_snapshots WHERE key = ?", key)
            rows = self._run(
                "DELETE FROM slatebandit_ledger WHERE key = ? AND time < ? "
                f"AND number <= {_PAGE_END} RETURNING entry",
                *(key, before, key, 1, found[0][0] - 1 if found else 0),
            )
        return [entry for (entry,) in rows]
