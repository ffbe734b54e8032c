"""Apostrophes that keep an id what it is, in a spreadsheet and through our own reader."""

import polars as pl

_FORMULA = r"^'*[=+\-@]"
_WHOLE_NUMBER = r"^-\d+$"
# Readers strip cells, so an id that is empty or has space at an end is closed on both sides.
_LOOSE = r"^'*\s|\s'*$|^'*$"


def escape(ids: pl.Expr, *, formulas: bool) -> pl.Expr:
    """Return the cells for these ids. Only what a spreadsheet opens needs `formulas` disarmed."""
    marked = ids.str.contains(_FORMULA) & (
        ~ids.str.contains(_WHOLE_NUMBER) if formulas else ids.str.starts_with("'")
    )
    return (
        pl.when(ids.str.contains(_LOOSE))
        .then("'" + ids + "'")
        .when(marked)
        .then("'" + ids)
        .otherwise(ids)
    ).name.keep()


def unescape(cells: pl.Series) -> pl.Series:
    """Return the ids that `escape` wrote as these cells."""
    if not cells.str.starts_with("'").any():
        return cells
    cell = pl.col(cells.name)
    ids = (
        pl.when(cell.str.contains(_LOOSE) & cell.str.contains(r"(?s)^'.*'$"))
        .then(cell.str.strip_prefix("'").str.strip_suffix("'"))
        .when(cell.str.contains(_FORMULA))
        .then(cell.str.strip_prefix("'"))
        .otherwise(cell)
    )
    return cells.to_frame().select(ids).to_series()
