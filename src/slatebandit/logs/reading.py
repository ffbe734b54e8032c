"""Reads a log in any of the forms known."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from slatebandit.logs.dsjson import is_dsjson, read_dsjson
from slatebandit.logs.log import Log
from slatebandit.logs.rows import read_rows


def read_log(
    source: Any, *, columns: Mapping[str, str] | None = None, first_slot: int | None = None
) -> Log:
    """Return the log at a path, or in a polars or pandas frame. The content tells the format.

    Args:
        source: A path, a frame, or a `Log`, which is returned as it is.
        columns: Your names for any of round, slot, item, propensity, reward, ordered,
            candidates, time and context; "none" says that the table has no such column.
        first_slot: The number of the top slot, 0 or 1, where the log leaves it in doubt.
    """
    if first_slot not in (None, 0, 1):
        raise ValueError(f"first_slot must be 0 or 1, not {first_slot!r:.80}")
    if isinstance(source, str | os.PathLike):
        source = Path(source)
    if not isinstance(source, Log) and not (isinstance(source, Path) and is_dsjson(source)):
        return read_rows(source, {} if columns is None else columns, first_slot)
    if columns or first_slot is not None:
        kind = "a Log that is already read" if isinstance(source, Log) else f"{source} is DSJSON"
        raise ValueError(f"{kind}, which has no columns to name; leave those options out")
    return source if isinstance(source, Log) else read_dsjson(source)
