"""The options that say how to read a log, shared by the commands that take one."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from cyclopts import Parameter

if TYPE_CHECKING:
    from slatebandit.logs.log import Log


@Parameter(name="*", group="Columns of the log")
@dataclass(frozen=True, kw_only=True)
class LogOptions:
    """How a table of your own names its columns.

    Parameters
    ----------
    round_column
        The column with the id that the rows of one slate share, or none.
    slot_column
        The column with the place in the slate, or none.
    item_column
        The column with the id of the item shown.
    propensity_column
        The column with the chance that the item had of being shown there.
    reward_column
        The column with the reward.
    ordered_column
        The column that says whether a propensity is that of the slot.
    candidates_column
        The column with the number of items that the slot could have shown.
    time_column
        The column that puts the rounds in order.
    context_column
        The column with the context as JSON, or columns of features: age,device or user_*.
    first_slot
        The number of the top slot, where the log leaves it in doubt.
    """

    round_column: str | None = None
    slot_column: str | None = None
    item_column: str | None = None
    propensity_column: str | None = None
    reward_column: str | None = None
    ordered_column: str | None = None
    candidates_column: str | None = None
    time_column: str | None = None
    context_column: str | None = None
    first_slot: Literal[0, 1] | None = None

    def read(self, path: Path) -> "Log":
        from slatebandit.logs.reading import read_log

        columns = {
            field.name.removesuffix("_column"): name
            for field in fields(self)
            if field.name.endswith("_column") and (name := getattr(self, field.name)) is not None
        }
        return read_log(path, columns=columns, first_slot=self.first_slot)
