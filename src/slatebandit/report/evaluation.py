"""The page that `slatebandit evaluate --report` writes."""

from functools import partial
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from slatebandit.evaluation.outcome import Evaluation, Outcome
from slatebandit.report import findings
from slatebandit.report.page import COLOURS, INK, inline_svg, render, short_label


def evaluation_page(evaluation: Evaluation) -> str:
    """Return a page that needs no other file."""
    policies = evaluation.policies
    colours = dict(zip(policies, cycle(COLOURS)))
    height = 1.2 + 0.4 * len(policies)
    return render(
        "evaluation.html",
        evaluation=evaluation,
        findings=findings,
        values=inline_svg("values", height, partial(draw_values, evaluation, colours)),
        leads={
            name: inline_svg(f"lead {place}", 2.6, partial(draw_lead, outcome, colours[name]))
            for place, (name, outcome) in enumerate(policies.items())
        },
    )


def draw_values(evaluation: Evaluation, colours: dict[str, str], axes: Axes) -> None:
    """Draw each policy's estimate in its interval, beside what the log earned."""
    for place, (name, outcome) in enumerate(evaluation.policies.items()):
        axes.plot(outcome.interval, [place] * 2, color=colours[name], linewidth=7, alpha=0.35,
                  solid_capstyle="butt")  # fmt: skip
        axes.plot(outcome.ips, place, "o", color=colours[name])
    axes.axvline(evaluation.logged, color=INK, linewidth=1, linestyle="dashed", label="the log")
    axes.set_yticks(range(len(colours)), [short_label(name, 18) for name in colours])
    axes.set(ylim=(len(colours) - 0.4, -0.6), xlabel="mean reward of a slot shown")
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.grid(axis="x")
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)


def draw_lead(outcome: Outcome, colour: str, axes: Axes) -> None:
    """Draw the interval for a policy's lead over the logging policy, as the log grew."""
    history = outcome.history()
    rounds = [0] + [rounds for rounds, _, _ in history]
    low, high = np.array([lead for _, _, lead in history[:1] + history]).T
    axes.fill_between(rounds, low, high, facecolor=(colour, 0.25), edgecolor=colour)
    axes.axhline(0, color=INK, linewidth=1, linestyle="dashed")
    # The first intervals are so wide that they would hide the last.
    margin = 1.5 * (high[-1] - low[-1]) or 1
    axes.set_ylim(
        min(-margin / 8, max(low.min(), low[-1] - margin)),
        max(margin / 8, min(high.max(), high[-1] + margin)),
    )
    axes.set(xlim=(0, rounds[-1]), xlabel="rounds", ylabel="lead, in reward a slot")
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(axis="y")
    axes.set_axisbelow(True)
