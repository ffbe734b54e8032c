"""Policies in files: saved models, and tables of probabilities."""

from pathlib import Path

import numpy as np
import polars as pl

from slatebandit import storage
from slatebandit.bandit import SlateBandit
from slatebandit.jit import Floats
from slatebandit.tables import Table


def holds_model(path: Path) -> bool:
    """Say whether a file starts as those that `save` writes."""
    with path.open("rb") as file:
        return file.read(len(storage.MAGIC)) == storage.MAGIC


def read_model(path: Path) -> SlateBandit:
    """Return the bandit that was saved alone, or in a `Window`."""
    settings, arrays = storage.read(path)
    settings = settings.get("bandit", settings)
    if names := [name for name, _ in settings.get("policies", ())]:
        raise ValueError(
            f"it was saved with the Python policies {names!r:.200}, which no file holds; in "
            "Python, load it with them and pass it to slatebandit.evaluate"
        )
    return SlateBandit.restore(settings, arrays)


def read_probabilities(path: Path, slots: int) -> tuple[list[str], Floats]:
    """Return the items of a `slot,item,probability` table and its (s, K) marginals.

    Without the column `slot` they are (K,). A pair that has no row has the chance 0.
    """
    table = Table(path, {"item": "item", "probability": "probability"}, {"slot": "slot"})
    batches = list(table.batches(["slot", "probability"]))
    if not batches:
        raise ValueError(f"{path} has no rows; give each item's probability")
    frame, keys = pl.concat(batches), [key for key in ("slot", "item") if key in table.columns]
    for column in table.columns:
        table.refuse(frame, pl.col(column).is_null(), column, "is empty; fill it in")
    table.refuse(frame, ~pl.col("probability").is_between(0, 1), "probability", "is not in [0, 1]")
    table.refuse(frame, ~pl.struct(keys).is_first_distinct(), "item", "comes twice; list it once")
    items, columns = frame["item"].unique().sort(), frame["item"].rank("dense").to_numpy() - 1
    if "slot" not in table.columns:
        return items.to_list(), np.bincount(columns, frame["probability"].to_numpy()).astype(float)
    first = 0 if frame["slot"].min() == 0 else 1
    why = f"is not among the log's {slots} slots, counted from {first}"
    table.refuse(frame, ~pl.col("slot").is_in(np.arange(slots, dtype=float) + first), "slot", why)
    marginals = np.zeros((slots, len(items)))
    marginals[frame["slot"].to_numpy().astype(int) - first, columns] = frame["probability"]
    return items.to_list(), marginals
