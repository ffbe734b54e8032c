"""The default store: one SQLite file, which one process holds."""

import os
import sqlite3
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

from slatebandit.service.store import Store


class SQLite(Store):
    """Other programs may read the file meanwhile, to back it up."""

    shared, _bytes, _for_update, _failure = False, "BLOB", "", sqlite3.Error

    def __init__(self, path: str | os.PathLike[str]) -> None:
        file = Path(path).expanduser().resolve()
        with ExitStack() as stack:
            try:
                self._db = stack.enter_context(closing(sqlite3.connect(file, isolation_level=None)))
                self._run("PRAGMA schema_version")  # refuses other files before a lock is made
                # A transaction on an empty database is a portable lock that dies with its process.
                lock = stack.enter_context(closing(sqlite3.connect(f"{file}-lock", timeout=0)))
                lock.execute("PRAGMA journal_mode = OFF")
                lock.execute("BEGIN EXCLUSIVE")
                for pragma in ("journal_mode = WAL", "synchronous = FULL", "fullfsync = ON"):
                    self._run(f"PRAGMA {pragma}")
            except sqlite3.Error as error:
                if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                    raise ValueError(
                        f"{path} is in use by another process; stop that one, or give replicas "
                        "a postgresql:// database"
                    ) from None
                raise ValueError(
                    f"cannot keep a ledger in {path}: {error}; name a new file or an earlier "
                    "ledger, in a folder that you can write to"
                ) from None
            with self._transaction():
                self._prepare()
            self._exits = stack.pop_all()

    def _run(self, sql: str, *values: Any) -> list[Any]:
        return self._db.execute(sql, values).fetchall()

    def _abandon(self) -> None:
        with suppress(sqlite3.Error):
            self._db.rollback()

    def close(self) -> None:
        self._db.close()  # while the lock is still held
        self._exits.close()
