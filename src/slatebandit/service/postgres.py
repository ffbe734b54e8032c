"""The store that replicas share."""

from contextlib import suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from slatebandit.service.store import Store

_SCHEMA_LOCK = 0x736C617465  # an advisory lock, for replicas that start together

# A server that has gone silent must give an error, not an endless wait. The URL overrides these.
_PATIENCE = {"connect_timeout": 5, "tcp_user_timeout": 15_000, "keepalives_idle": 5}
_SESSION = """
    SET default_transaction_isolation = 'read committed';
    SET idle_in_transaction_session_timeout = '15s';
    SET lock_timeout = '20s';
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'
"""


class Postgres(Store):
    """One connection, which is made again by the first call after a failure."""

    shared, _bytes, _for_update, _failure = True, "BYTEA", " FOR UPDATE", psycopg.Error

    def __init__(self, url: str) -> None:
        try:
            self._options: dict[str, Any] = _PATIENCE | conninfo_to_dict(url)
        except psycopg.Error:  # its message may quote the password
            raise ValueError(
                "the database URL is malformed; write postgresql://USER:PASSWORD@HOST/DATABASE, "
                "with special characters percent-encoded"
            ) from None
        self._db: psycopg.Connection[Any] | None = None
        with self._transaction():
            self._run("SELECT pg_advisory_xact_lock(?)", _SCHEMA_LOCK)
            self._prepare()

    def _run(self, sql: str, *values: Any) -> list[Any]:
        if self._db is None:
            self._db = psycopg.connect(autocommit=True, **self._options)
            self._db.execute(_SESSION)
        cursor = self._db.execute(sql.replace("?", "%s"), values, binary=True)
        return [] if cursor.rownumber is None else cursor.fetchall()

    def _abandon(self) -> None:
        self.close()

    def close(self) -> None:
        if self._db is not None:
            with suppress(psycopg.Error):
                self._db.close()
            self._db = None
