"""`slatebandit serve`."""

import os
import re
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

_HOST = r"(\[[^]@/]*]|[^@/?:,[]*)(:\d*)?"
_URL = rf"postgres(ql)?://([^@/]*@)?{_HOST}(,{_HOST})*([/?][^@]*)?"


def serve(
    *, db: str | None = None, port: int = 8000, host: str = "127.0.0.1", demo: bool = False
) -> None:
    """Serve bandits over HTTP, with a dashboard.

    SLATEBANDIT_TOKEN sets a token that requests must then carry, and
    SLATEBANDIT_CLIENT_TOKEN one that can only choose and reward. With _FILE
    added to its name, either variable names a file that holds the token.

    Parameters
    ----------
    db
        A SQLite file or a postgresql:// URL. Without it, SLATEBANDIT_DB or else slatebandit.db.
    port
        0 takes any free port.
    host
        The address to listen on. Any but loopback needs a token.
    demo
        Play simulated visitors, on a database that is thrown away.
    """
    import logging

    from slatebandit.service.guards import Tokens

    if not 0 <= port < 2**16:
        raise ValueError(f"--port must be from 0 to 65535, not {port}")
    if demo and db is not None:
        raise ValueError("--demo keeps its visitors out of your data; leave out --db")
    tokens = Tokens.from_environment()
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        from slatebandit.service.server import run

        if demo:
            db = str(Path(stack.enter_context(TemporaryDirectory()), "demo.db"))
        elif db is None:
            db = os.environ.get("SLATEBANDIT_DB", "slatebandit.db")
        run(_checked(db), host, port, tokens, demo)


def _checked(db: str) -> str:
    if not db:  # as from an unset variable, where a default would hide the mistake
        raise ValueError("--db or SLATEBANDIT_DB is empty; give a file or a postgresql:// URL")
    # Part of a mistyped URL's password would be taken for a host or a file, and named in an error.
    if re.search(r"postgres(ql)?:|password=", db) and not re.fullmatch(_URL, db):
        raise ValueError(
            "the database URL is malformed; write postgresql://USER:PASSWORD@HOST/DATABASE, with "
            "@ and / in the password as %40 and %2F"
        )
    return db
