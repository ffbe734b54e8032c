"""Reads a log in any of the formats known."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from slatebandit.logs.assembly import Assembly
from slatebandit.logs.log import Log
from slatebandit.tables import Table


def read_log(
    source: Any, *, columns: Mapping[str, str] | None = None, first_slot: int | None = None
) -> Log:
    """Return the log at a path, or in a polars or pandas frame."""
    if isinstance(source, Log):
        return source
    required = {c: c for c in ("round", "slot", "item", "reward")} | dict(columns or {})
    optional = {
        c: c for c in ("propensity", "ordered", "candidates", "context") if c not in required
    }
    table = Table(Path(source), required, optional)
    assembly, ordered = Assembly(str(source), "line"), True
    for batch in table.batches(["slot", "reward", "propensity", "ordered", "candidates"]):
        table.refuse(batch, pl.col("reward").is_null(), "reward", "is empty; write 0")
        ordered = "ordered" not in batch.columns or bool(batch["ordered"][0])
        assembly.add(batch)
    return assembly.finish(ordered=ordered, first_slot=first_slot or 0)
