"""`slatebandit choose`."""

import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

if TYPE_CHECKING:
    from slatebandit.bandit import SlateBandit
    from slatebandit.slate import Slates

MOST_SLATES = 1_000_000_000
BATCH_ROWS = 200_000


def choose(
    model: Path,
    /,
    *,
    n: Annotated[int | None, Parameter(name="-n")] = None,
    contexts: Path | None = None,
    out: Path | None = None,
) -> None:
    """Draw slates from a model, in the log's own columns, ready for rewards to be joined.

    Every call gives fresh draws and fresh round ids. The model's file is not changed.

    Parameters
    ----------
    model
        A file from `slatebandit fit` or SlateBandit.save.
    n
        How many slates to draw; 1 without it.
    contexts
        A JSON Lines file with a context on each line. One slate is drawn for each.
    out
        Write to this .csv, .jsonl or .parquet file, in place of CSV on the standard output.
    """
    from slatebandit.bandit import SlateBandit
    from slatebandit.geometry.checks import whole
    from slatebandit.logs.writing import LogWriter, log_rows, to_csv

    if contexts and n is not None:
        raise ValueError("give -n or --contexts, not both; --contexts draws a slate for each line")
    bandit = SlateBandit.load(model)
    bandit.reseed()
    size = max(1, BATCH_ROWS // bandit.slots)
    if contexts:
        batches = _for_contexts(bandit, contexts, size)
    else:
        count = whole("-n", 1 if n is None else n, 1, MOST_SLATES)
        batches = (bandit.choose_many(min(size, count - done)) for done in range(0, count, size))
    if out:
        with LogWriter(out) as writer:
            for slates in batches:
                writer.write(slates, None)
        return
    for index, slates in enumerate(batches):
        sys.stdout.buffer.write(to_csv(log_rows(slates, None, None), header=not index).encode())


def _for_contexts(bandit: "SlateBandit", path: Path, size: int) -> Iterator["Slates"]:
    """Check every line before the first draw, so that a bad one leaves no half of an output."""
    if not sum(1 for _ in _read_contexts(path)):
        raise ValueError(f"{path} has no contexts; give a JSON object on each line")
    lines = _read_contexts(path)
    while batch := list(islice(lines, size)):
        yield bandit.choose_many(len(batch), batch)


def _read_contexts(path: Path) -> Iterator[Any]:
    import msgspec

    from slatebandit.features import encode

    with path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(file, 1):
            if line.strip():
                try:
                    encode("context", context := msgspec.json.decode(line, type=dict))
                except (TypeError, ValueError, RecursionError) as error:
                    raise ValueError(f"{path}: line {number}: {error}") from None
                yield context
