"""`slatebandit replay`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from slatebandit.atomic import check_writable, write_whole
from slatebandit.cli.output import progress_bar

if TYPE_CHECKING:
    from slatebandit.replay.comparison import Comparison

# In seeds × periods × (items + rounds × slots). Less is played in about the time that a few
# workers take to start.
WORTH_SPREADING = 30_000_000

ColumnName = Annotated[str, Parameter(group="Columns")]


def replay(
    table: Path | None = None,
    /,
    *,
    slots: int = 5,
    ordered: bool = False,
    report: Path | None = None,
    as_json: Annotated[bool, Parameter(name="--json")] = False,
    periods: int = 2000,
    rounds: int = 100,
    seeds: int = 5,
    seed: int = 0,
    jobs: int | None = None,
    cluster: str | None = None,
    period: ColumnName = "period",
    item: ColumnName = "item",
    count: Annotated[str | None, Parameter(group="Columns")] = None,
) -> None:
    """Play learners on a table of what was popular when, and count the clicks that each misses.

    Parameters
    ----------
    table
        A CSV file of period, item and count. Without one: US girls' names by year.
    slots
        Items in a slate.
    ordered
        Give lower slots less attention, so that order matters.
    report
        Write a self-contained HTML page to this file.
    as_json
        Print JSON in place of the table.
    periods
        Periods to play; the table's own are stretched or averaged to fit.
    rounds
        Slates shown in a period. Learners hear the clicks when it ends.
    seeds
        Runs of each learner.
    seed
        Where the random draws start.
    jobs
        Processes that share the runs; -1 is one on each core. Default: -1 if the replay is long.
    cluster
        Send the runs to the Dask scheduler at this address, such as tcp://host:8786.
    period
        The column of dates or numbers.
    item
        The column of items.
    count
        The column of counts, or "rows" if each row is one event. Default: count, or else rows.
    """
    if cluster is not None and jobs is not None:
        raise ValueError("--cluster uses all of the cluster's workers; leave out --jobs")
    if report:
        check_writable(report, source=table)

    from slatebandit.replay.comparison import LEARNERS, compare
    from slatebandit.replay.popularity import read_popularity
    from slatebandit.replay.world import World

    popularity = read_popularity(table, period=period, item=item, count=count)
    world = World(popularity, slots, ordered=ordered, periods=periods, rounds=rounds)
    if jobs is None and seeds * periods * (world.items + rounds * slots) >= WORTH_SPREADING:
        jobs = -1
    with (
        nullcontext() if cluster is None else on_cluster(cluster),
        progress_bar("Replaying", len(LEARNERS) * seeds * periods) as advance,
    ):
        comparison = compare(world, seeds=seeds, seed=seed, jobs=jobs, after_period=advance)
    if report:
        from slatebandit.report.replay import replay_page

        write_whole(report, replay_page(comparison))
    if as_json:
        print(json.dumps(comparison.summary(), indent=2))
        return
    print_table(comparison)
    if report:
        print(f"Wrote {report}")


@contextmanager
def on_cluster(address: str) -> Iterator[None]:
    """Make a Dask cluster joblib's backend."""
    from joblib import parallel_config

    if not address:  # as from an unset variable, where a default would hide the mistake
        raise ValueError("--cluster is empty; give a scheduler's address, such as tcp://host:8786")
    try:
        from distributed import Client
    except ModuleNotFoundError:
        raise ValueError("--cluster needs Dask; install slatebandit[cluster]") from None
    with Client(address), parallel_config("dask"):  # type: ignore[no-untyped-call]
        yield


def print_table(comparison: "Comparison") -> None:
    """Print what was played, and a row for each player."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    from slatebandit.report.scores import HEADINGS, score_note, score_rows, setting

    figures = (Column(heading, justify="right", overflow="fold") for heading in HEADINGS[1:])
    table = Table(HEADINGS[0], *figures, box=box.SIMPLE_HEAD)
    for row in score_rows(comparison):
        table.add_row(*row)
    console = Console(markup=False, emoji=False, highlight=False)
    console.print(comparison.world.popularity.title, style="bold")
    console.print(setting(comparison.world), table, score_note(comparison))
