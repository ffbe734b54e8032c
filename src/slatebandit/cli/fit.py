"""`slatebandit fit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from slatebandit.atomic import check_writable
from slatebandit.cli.log_options import LogOptions

if TYPE_CHECKING:
    from slatebandit.bandit import SlateBandit

_PLAIN = LogOptions()


def fit(
    log: Path,
    /,
    *,
    out: Path,
    slots: int | None = None,
    start: Annotated[Path | None, Parameter(name="--from")] = None,
    items: Path | None = None,
    reward_range: Annotated[
        tuple[float, float] | None, Parameter(allow_leading_hyphen=True)
    ] = None,
    ordered: Annotated[bool | None, Parameter(negative="--unordered")] = None,
    options: LogOptions = _PLAIN,
) -> None:
    """Train a model from a log, or carry one on with the rounds that it has not seen.

    Parameters
    ----------
    log
        The log: ours, Open Bandit's, DSJSON, or a table of your own.
    out
        The model's file. If it exists, that model is carried on.
    slots
        Items in a slate. Without it: as many as the model or the log has.
    start
        Carry on this model, in place of the one at --out.
    items
        A table whose column `item` is the catalogue. Until one is given, the catalogue is
        every item that the logs have shown.
    reward_range
        The least and the greatest reward of a slot; 0 1 for a new model.
    ordered
        Whether an item's reward depends on its slot. Without it: as the model or the log says.
    """
    from slatebandit import storage
    from slatebandit.bandit import SlateBandit

    check_writable(out)
    read, listed = options.read(log), None if items is None else _catalogue(items)
    if start or out.exists():
        settings, arrays = storage.read(start or out)
        if "window" in settings:
            raise ValueError(f"{start or out} holds a Window; give a file from window.bandit.save")
        bandit, growing = SlateBandit.restore(settings, arrays), settings.get("growing", False)
        _check_same(bandit, start or out, slots=slots, reward_range=reward_range, ordered=ordered)
    else:
        bandit, growing = (
            SlateBandit(
                listed or read.items,
                read.slots if slots is None else slots,
                ordered=read.ordered if ordered is None else ordered,
                reward_range=reward_range or (0, 1),
            ),
            True,
        )
    growing &= listed is None
    held = set(map(str, bandit.items))
    bandit.add([item for item in (read.items if growing else listed or []) if item not in held])
    if listed:
        bandit.remove(sorted(held.difference(listed)))
    done = bandit.fit(read)
    settings, arrays = bandit.snapshot()
    storage.write(out, settings | {"growing": growing}, arrays)

    print(
        f"Learnt {done.rounds:,} rounds.",
        f"{out} has {len(bandit.items):,} items and {bandit.slots} slots.",
    )
    if done.repeated:
        print(f"Left out {done.repeated:,} rounds that it had learnt before.")
    if done.ignored_rows:
        print(f"Left out {done.ignored_rows:,} rows whose item or slot it does not have.")
    if read.propensity is None:
        print("The log has no propensities: it is a warm start, and cannot be evaluated.")
    for note in read.notes:
        print(note)


def _catalogue(path: Path) -> list[str]:
    from slatebandit.tables import Table

    table, listed = Table(path, {"item": "item"}), []
    for batch in table.batches():
        table.refuse(batch, batch["item"].is_null(), "item", "is empty; give every row an id")
        listed += batch["item"].to_list()
    if not listed:
        raise ValueError(f"{path} lists no items; give it a row for each")
    return list(dict.fromkeys(listed))


def _check_same(bandit: "SlateBandit", path: Path, **asked: Any) -> None:
    for name, value in asked.items():
        if value is not None and value != getattr(bandit, name):
            raise ValueError(
                f"{path} holds a model with {name} {getattr(bandit, name)}, not {value}; "
                "leave that option out, or write a new model to another file"
            )
