"""The items' features, and their terms."""

from typing import NamedTuple

import numpy as np

from slatebandit.features import RECORD
from slatebandit.jit import Ints, kernel
from slatebandit.learners.context.terms import TERM, Census, expand, scramble

MOST_RECORDS = 128  # of an item
FRESH = (1 << 32) + (1 << 19)  # later items' keys start beyond any column, half a table away


class Items(NamedTuple):
    """An item's own key follows it from column to column, and is never used again."""

    keys: Ints  # (room,)
    sizes: Ints  # (room, 2) how many records and terms
    records: np.ndarray  # (room, width) of RECORD
    terms: np.ndarray  # (room, width) of TERM


def new_items(room: int, width: int) -> Items:
    """Return items without features."""
    rows = np.zeros((room, width), RECORD), np.zeros((room, width), TERM)
    return Items(np.arange(room), np.zeros((room, 2), np.int64), *rows)


def thinned(records: np.ndarray) -> np.ndarray:
    """Return at most `MOST_RECORDS`. The longest sets lose members, those that sort last."""
    if len(records) <= MOST_RECORDS:
        return records
    _, starts, field = np.unique(records["field"], return_index=True, return_inverse=True)
    rank = np.arange(len(records)) - starts[field]
    return records[np.sort(np.argsort(rank, kind="stable")[:MOST_RECORDS])]


@kernel
def restate(census: Census, items: Items, start: int, stop: int, admit: bool) -> None:
    """Work out some columns' terms under the census as it is now."""
    for column in range(start, stop):
        terms, sizes = items.terms[column], items.sizes[column]
        sizes[1] = expand(census, items.records[column][: sizes[0]], terms, admit)
        for index in range(sizes[1]):  # or a context's "a" with an item's "b" would be b with a
            terms[index].key = scramble(terms[index].key)
