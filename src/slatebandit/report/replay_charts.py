"""The pictures of a replay, each drawn on the axes given."""

from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, PowerNorm
from matplotlib.ticker import FuncFormatter, MaxNLocator

from slatebandit.jit import Floats
from slatebandit.replay.comparison import Comparison, Player
from slatebandit.replay.world import World
from slatebandit.report.page import COLOURS, GREY, INK, short_label

# More than this many points or columns across a chart cannot be seen.
RESOLUTION = 300


def colours(comparison: Comparison) -> dict[str, str]:
    """Return each player's colour, which it keeps in every picture."""
    names = (learner.name for learner in comparison.learners)
    return {
        **dict(zip(names, cycle(COLOURS))),
        comparison.uniform.name: GREY,
        comparison.best_fixed.name: INK,
    }


def line_of(comparison: Comparison, player: Player) -> str:
    """Dot the line of uniform play, or it would hide a learner who does no better."""
    return "dotted" if player is comparison.uniform else "solid"


def draw_missed(comparison: Comparison, axes: Axes) -> None:
    """Draw the clicks that each player has missed so far."""
    for player in (*comparison.learners, comparison.uniform, comparison.best_fixed):
        colour, line = colours(comparison)[player.name], line_of(comparison, player)
        draw_runs(axes, player.missed, player.name, colour, line)
    finish_curves(axes, comparison.world, "clicks missed so far")
    axes.set_ylim(bottom=0)


def draw_regret(comparison: Comparison, axes: Axes) -> None:
    """Draw each player's regret, and each bound that is not the trivial one."""
    for player in (*comparison.learners, comparison.uniform):
        colour = colours(comparison)[player.name]
        if player.bound is not None and comparison.has_useful_bound(player):
            draw_runs(axes, player.bound[None], f"bound for {player.name}", colour, "dashed")
        draw_runs(axes, comparison.regret(player), player.name, colour, line_of(comparison, player))
    axes.axhline(0, color=INK, linewidth=0.8)
    finish_curves(axes, comparison.world, "regret so far, in clicks")


def draw_popular(comparison: Comparison, axes: Axes) -> None:
    """Draw the watched items' click rates over time."""
    rates = comparison.world.rates[:, comparison.watched][comparison.world.stage]
    draw_heat(comparison, axes, rates, INK, "click rate", top=None)


def draw_shown(comparison: Comparison, learner: Player, axes: Axes) -> None:
    """Draw how often a learner showed each watched item over time."""
    assert learner.shown is not None
    colour = colours(comparison)[learner.name]
    draw_heat(comparison, axes, learner.shown, colour, "share of slates", top=1)


def draw_runs(axes: Axes, runs: Floats, label: str, colour: str, line: str) -> None:
    """Draw the mean of runs[run, period] from the origin, in a band from the least to the most."""
    ends = np.unique(np.linspace(0, runs.shape[1], RESOLUTION).round().astype(int))
    points = np.pad(runs, ((0, 0), (1, 0)))[:, ends]
    axes.plot(ends, points.mean(axis=0), label=label, color=colour, linestyle=line, linewidth=1.8)
    if len(runs) > 1:
        axes.fill_between(ends, points.min(0), points.max(0), color=colour, alpha=0.2, linewidth=0)


def finish_curves(axes: Axes, world: World, label: str) -> None:
    """Label a chart of running totals."""
    label_time(axes, world)
    axes.set_ylabel(label)
    axes.yaxis.set_major_formatter("{x:z,.10g}")
    axes.grid(axis="y")
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderaxespad=0.2)


def draw_heat(
    comparison: Comparison,
    axes: Axes,
    values: Floats,
    colour: str,
    label: str,
    top: float | None,
) -> None:
    """Draw values[period, watched item] as a row of shades for each item, darkest at `top`."""
    world, rows = comparison.world, len(comparison.watched)
    columns = [part.mean(axis=0) for part in np.array_split(values, columns_of(world))]
    image = axes.imshow(
        np.transpose(columns),
        cmap=LinearSegmentedColormap.from_list(label, ["white", colour]),
        norm=PowerNorm(0.5, 0, top),  # the square root keeps small values visible
        aspect="auto",
        interpolation="none",
        extent=(0, world.periods, rows - 0.5, -0.5),
    )
    axes.hlines(np.arange(rows - 1) + 0.5, 0, world.periods, color="white", linewidth=1)
    names = [short_label(world.popularity.items[item], 18) for item in comparison.watched]
    axes.set_yticks(range(rows), names, fontsize=9, color=INK)
    axes.tick_params(axis="y", length=0)
    label_time(axes, world)
    percent = FuncFormatter(lambda share, _: f"{100 * share:g}%")
    bar = axes.figure.colorbar(image, ax=axes, location="top", aspect=40, pad=0.02, format=percent)
    bar.set_label(label, color=GREY)
    bar.locator = MaxNLocator(3, steps=[1, 2, 2.5, 5, 10])
    bar.ax.tick_params(labelsize=9)
    bar.ax.spines["outline"].set_visible(False)


def columns_of(world: World) -> list[int]:
    """Return where to cut the periods into columns of even width."""
    columns = min(world.periods, RESOLUTION)
    return [column * world.periods // columns for column in range(1, columns)]


def label_time(axes: Axes, world: World) -> None:
    """Mark the horizontal axis with as many of the table's own periods as fit."""
    labels = [short_label(label, 16) for label in world.popularity.periods]
    ticks = min(5, 30 // (max(map(len, labels)) + 1) + 1, len(world.rates))
    stages = np.unique(((np.arange(ticks) + 0.5) / ticks * len(world.rates)).astype(int))
    starts = np.searchsorted(world.stage, stages)
    middles = (starts + np.searchsorted(world.stage, stages, side="right")) / 2
    axes.set_xticks(middles, [labels[period] for period in world.source[starts]], fontsize=9)
    axes.set_xlim(0, world.periods)
