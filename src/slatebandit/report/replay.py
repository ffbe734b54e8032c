"""The page that `slatebandit replay --report` writes."""

from functools import partial

from slatebandit.replay.comparison import Comparison
from slatebandit.report import replay_charts as charts
from slatebandit.report import scores
from slatebandit.report.page import inline_svg, render

CURVES_HEIGHT = 3.7


def replay_page(comparison: Comparison) -> str:
    """Return a page that needs no other file."""
    world = comparison.world
    heat_height = 1.2 + 0.17 * len(comparison.watched)
    return render(
        "replay.html",
        comparison=comparison,
        world=world,
        table=world.popularity,
        scores=scores,
        colours=charts.colours(comparison),
        ranked=sorted(comparison.learners, key=lambda learner: learner.total_missed),
        fixed_items=[world.popularity.items[item] for item in world.best_fixed_slate()],
        ever_best=len(set(world.best_slates.flat)),
        missed=inline_svg("missed", CURVES_HEIGHT, partial(charts.draw_missed, comparison)),
        regret=inline_svg("regret", CURVES_HEIGHT, partial(charts.draw_regret, comparison)),
        popular=inline_svg("popular", heat_height, partial(charts.draw_popular, comparison)),
        shown={
            learner.name: inline_svg(
                learner.name, heat_height, partial(charts.draw_shown, comparison, learner)
            )
            for learner in comparison.learners
        },
    )
