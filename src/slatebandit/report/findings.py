"""An evaluation as text, the same on the terminal and on the page."""

import math

from slatebandit.evaluation.outcome import Evaluation
from slatebandit.report.scores import counted

HEADINGS = ("policy", "ips", "snips", "dr", "interval", "sample", "untried")


def figure(evaluation: Evaluation, value: float | None) -> str:
    """Write a mean reward, to the decimals that give the log's own mean three digits."""
    decimals = max(0, 2 - math.floor(math.log10(abs(evaluation.logged) or 0.1)))
    return "none" if value is None else f"{value:z,.{min(decimals, 12)}f}"


def setting(evaluation: Evaluation) -> str:
    """Say in a line what the log holds."""
    slots = counted(evaluation.slots, "ordered slot" if evaluation.ordered else "slot")
    return f"{counted(evaluation.rounds, 'round')}, {slots}, {counted(evaluation.items, 'item')}"


def rows(evaluation: Evaluation) -> list[tuple[str, ...]]:
    """Return the cells under `HEADINGS`: a row for the log itself, and one for each policy."""
    logged = figure(evaluation, evaluation.logged)
    return [("(the log)", logged, logged, logged, "", f"{evaluation.rows:,}", "")] + [
        (
            name,
            *(figure(evaluation, value) for value in (outcome.ips, outcome.snips, outcome.dr)),
            " to ".join(figure(evaluation, end) for end in outcome.interval),
            f"{outcome.effective_sample_size:,.0f}",
            f"{100 * outcome.untried:.3g}%",
        )
        for name, outcome in evaluation.policies.items()
    ]


def legend(evaluation: Evaluation) -> str:
    """Say how to read the table."""
    return (
        "Mean reward of a slot shown: by inverse propensity, self-normalised and doubly robust. "
        f"The intervals hold at {100 * evaluation.confidence:g}%, however often you look. "
        "The sample is the effective one, in slots shown."
    )
