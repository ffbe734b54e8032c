"""`slatebandit evaluate`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from slatebandit.atomic import check_writable, write_whole
from slatebandit.cli.log_options import LogOptions

if TYPE_CHECKING:
    from slatebandit.evaluation.outcome import Evaluation


def evaluate(
    log: Path,
    /,
    *,
    policy: Annotated[tuple[str, ...], Parameter(json_list=False, show_default=False)] = (
        "uniform",
    ),
    report: Path | None = None,
    as_json: Annotated[bool, Parameter(name="--json")] = False,
    reward_range: tuple[float, float] = (0, 1),
    floor: float | None = None,
    confidence: float = 0.95,
    options: LogOptions | None = None,
) -> None:
    """Say what other policies would have earned on logged traffic, and whether that is better.

    Parameters
    ----------
    log
        Rows of round, slot, item, propensity and reward; or an Open Bandit or DSJSON file.
    policy
        uniform, top:A,B,C, a saved model, or a table of slot, item and probability. Repeatable.
        Default: uniform.
    report
        Write a self-contained HTML page to this file.
    as_json
        Print JSON in place of the table.
    reward_range
        The least and the greatest reward that a slot can earn, as two numbers.
    floor
        A propensity that every item always had, if you know of one. It narrows the intervals.
    confidence
        The chance that no interval ever misses, however often you look.
    """
    if report:
        for source in (log, *map(Path, policy)):
            check_writable(report, source=source)

    from slatebandit.evaluation.scoring import evaluate_all

    evaluation = evaluate_all(
        (options or LogOptions()).read(log),
        {spec: spec for spec in policy},
        reward_range=reward_range,
        floor=floor,
        confidence=confidence,
    )
    if report:
        from slatebandit.report.evaluation import evaluation_page

        write_whole(report, evaluation_page(evaluation))
    if as_json:
        print(json.dumps(evaluation.summary(), indent=2))
        return
    print_findings(evaluation)
    if report:
        print(f"Wrote {report}")


def print_findings(evaluation: "Evaluation") -> None:
    """Print what was read, a row for each policy, and the verdicts."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    from slatebandit.report import findings

    figures = (Column(name, justify="right", overflow="fold") for name in findings.HEADINGS[1:])
    names = Column(findings.HEADINGS[0], overflow="fold")
    table = Table(names, *figures, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for row in findings.rows(evaluation):
        table.add_row(*row)
    console = Console(markup=False, emoji=False, highlight=False)
    console.print(f"{evaluation.log}: {findings.setting(evaluation)}", style="bold")
    console.print(*evaluation.notes, table, findings.legend(evaluation), "", sep="\n")
    for name, outcome in evaluation.policies.items():
        for note in outcome.notes:
            console.print(f"{name}: {note}", soft_wrap=True)
    for name, outcome in evaluation.policies.items():
        console.print(f"{name}: {outcome}.", style="bold", soft_wrap=True)
