"""Remake docs/replay.png from the report's own charts: `make picture`."""

from pathlib import Path

from matplotlib.figure import Figure

from slatebandit.replay.comparison import compare
from slatebandit.replay.popularity import read_popularity
from slatebandit.replay.world import World
from slatebandit.report import replay_charts as charts
from slatebandit.report.page import chart_style

PICTURE = Path(__file__).parents[1] / "docs" / "replay.png"


def main() -> None:
    """Draw what was popular, what the first learner showed, and everyone's missed clicks."""
    world = World(read_popularity(None), 5, ordered=False, periods=2000, rounds=100)
    comparison = compare(world, seeds=5, seed=0)
    learner = comparison.learners[0]
    with chart_style():
        figure = Figure((12.5, 4.9), layout="constrained")
        panels = figure.subfigures(1, 3, wspace=0.03)
        titles = ("Popular girls' names", f"Shown by {learner.name}", "Missed clicks")
        for panel, title in zip(panels, titles, strict=True):
            panel.suptitle(title, fontweight="bold")
        charts.draw_popular(comparison, panels[0].subplots())
        charts.draw_shown(comparison, learner, panels[1].subplots())
        charts.draw_missed(comparison, panels[2].subplots())
        figure.savefig(PICTURE, dpi=120, bbox_inches="tight", pad_inches=0.2)


if __name__ == "__main__":
    main()
