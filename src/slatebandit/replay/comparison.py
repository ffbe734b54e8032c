"""Every learner on one world over several seeds, beside the slates known in hindsight."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from slatebandit.bandit import SlateBandit
from slatebandit.jit import Floats, Ints
from slatebandit.replay.runner import Run, run_seeds
from slatebandit.replay.seats import Audience
from slatebandit.replay.thompson import Thompson
from slatebandit.replay.workers import REHEARSAL, count_workers, spread
from slatebandit.replay.world import World, check_between

MOST_SEEDS = 1000
WATCHED_ITEMS = 24

MakeLearner = Callable[[World, int], Any]
"""Makes a fresh learner, with `choose_many` and `learn`, from a world and a seed."""


def bandit(algorithm: str, world: World, seed: int) -> SlateBandit:
    """Make one of the package's learners, told the replay's length and nothing else."""
    return SlateBandit(
        world.items,
        world.slots,
        ordered=world.ordered,
        algorithm=algorithm,
        horizon=world.periods * world.rounds,
        seed=seed,
    )


def thompson(world: World, seed: int) -> Thompson:
    """Make the baseline."""
    return Thompson(world.items, world.slots, seed)


# A line here puts a learner in the table, the JSON and every picture.
LEARNERS: dict[str, tuple[str, MakeLearner]] = {
    "auto": ("the default: a forecaster inside a worst-case guard", partial(bandit, "auto")),
    "mw": ("multiplicative weights for slates, tuned for the worst case", partial(bandit, "mw")),
    "thompson": ("Thompson sampling, which assumes that tastes never change", thompson),
}


@dataclass(frozen=True)
class Player:
    """A way of choosing slates, and how it did. One that is computed exactly has a single run."""

    name: str
    description: str
    clicks: Floats  # [run, period]: expected clicks so far
    missed: Floats  # [run, period]: how far that is behind each period's best slate
    shown: Floats | None = None  # [period, watched item]: the share of slates that held it
    bound: Floats | None = None  # [period]: the proved bound on expected regret

    @property
    def total_clicks(self) -> float:
        """The mean over runs of the clicks at the end."""
        return float(self.clicks[:, -1].mean())

    @property
    def total_missed(self) -> float:
        """The mean over runs of the clicks missed at the end."""
        return float(self.missed[:, -1].mean())

    @property
    def spread(self) -> float | None:
        """The standard deviation over runs of either total, if there are several runs."""
        return float(self.missed[:, -1].std(ddof=1)) if len(self.missed) > 1 else None


@dataclass(frozen=True)
class Comparison:
    """All that a replay found."""

    world: World
    seeds: int
    seed: int
    watched: Ints
    learners: list[Player]
    uniform: Player
    best_fixed: Player
    oracle: Player
    hindsight: Floats  # [period]: the clicks of the best fixed slate so far

    @property
    def players(self) -> list[Player]:
        """Everyone, in the order in which tables list them."""
        return [*self.learners, self.uniform, self.best_fixed, self.oracle]

    def regret(self, player: Player) -> Floats:
        """Return [run, period]: how far the player is behind the best fixed slate so far."""
        return self.hindsight - player.clicks

    def total_regret(self, player: Player) -> float:
        """Return the mean over runs of the regret at the end."""
        return player.total_missed - self.best_fixed.total_missed

    def has_useful_bound(self, player: Player) -> bool:
        """Say whether its bound is below the trivial one: a click lost in every slot shown."""
        shown = self.world.periods * self.world.rounds * self.world.slots
        return player.bound is not None and bool(player.bound[-1] < shown)

    def summary(self) -> dict[str, Any]:
        """Return the settings and the totals as plain data."""
        world = self.world

        def totals(player: Player) -> dict[str, float | None]:
            return {
                "clicks": player.total_clicks,
                "missed_clicks": player.total_missed,
                "spread": player.spread,
                "regret": self.total_regret(player),
                "regret_bound": None if player.bound is None else float(player.bound[-1]),
            }

        return {
            "table": world.popularity.title,
            "items": world.items,
            "slots": world.slots,
            "ordered": world.ordered,
            "periods": world.periods,
            "rounds": world.rounds,
            "seeds": self.seeds,
            "seed": self.seed,
            "learners": {player.name: totals(player) for player in (*self.learners, self.uniform)},
            "best_fixed_slate": totals(self.best_fixed),
            "best_slate_of_each_period": totals(self.oracle),
        }


def compare(
    world: World,
    *,
    seeds: int,
    seed: int,
    jobs: int | None = None,
    after_period: Callable[[], None] = lambda: None,
) -> Comparison:
    """Play each learner `seeds` times. Run i has the same seed whichever learner plays it."""
    check_between("seeds", seeds, 1, MOST_SEEDS)
    check_between("seed", seed, 0, 2**64 - 1)
    watched, best = world.favourites(WATCHED_ITEMS), world.best_clicks()
    runs = replay_all(world, run_seeds(seed, seeds), watched, jobs, after_period)
    clicks = np.empty((len(LEARNERS), seeds, world.periods))
    shown = np.zeros((len(LEARNERS), world.periods, len(watched)))
    for index, (earned, shares) in enumerate(runs):
        learner, run = divmod(index, seeds)
        clicks[learner, run] = earned
        shown[learner] += shares / seeds

    def played(name: str, clicks: Floats, shown: Floats) -> Player:
        description, make = LEARNERS[name]
        return Player(name, description, clicks, best - clicks, shown, regret_bound(make, world))

    def exact(name: str, description: str, clicks: Floats) -> Player:
        return Player(name, description, clicks[None], best - clicks[None])

    fixed = world.clicks_of(world.rates[:, world.best_fixed_slate()])
    return Comparison(
        world,
        seeds,
        seed,
        watched,
        list(map(played, LEARNERS, clicks, shown)),
        exact("uniform", "slates drawn at random", world.uniform_clicks()),
        exact("best fixed slate", "the one slate that proves best in hindsight", fixed),
        exact("each period's best", "an oracle who knows every click rate", best),
        world.hindsight_clicks(),
    )


def replay_all(
    world: World,
    starts: list[np.random.SeedSequence],
    watched: Ints,
    jobs: int | None,
    after_period: Callable[[], None],
) -> Iterator[tuple[Floats, Floats]]:
    """Yield every run of the first learner, then of the next. Workers report whole runs only."""
    calls = [(make, world, start, watched) for _, make in LEARNERS.values() for start in starts]
    workers = count_workers(jobs, len(calls))
    if workers == 1:
        yield from (replay_once(*call, after_period) for call in calls)
        return
    for _, make in LEARNERS.values():
        run = Run(partial(make, world), starts[0], Audience)
        for chances in islice(world.chances(), REHEARSAL):
            run.play(chances[:REHEARSAL])
    for outcome in spread(replay_once, calls, workers):
        for _ in range(world.periods):
            after_period()
        yield outcome


def replay_once(
    make: MakeLearner,
    world: World,
    seed: np.random.SeedSequence,
    watched: Ints,
    after_period: Callable[[], None] = lambda: None,
) -> tuple[Floats, Floats]:
    """Return, by period, the expected clicks so far and each watched item's share of slates."""
    run = Run(partial(make, world), seed, Audience)
    clicks, shown = np.empty(world.periods), np.empty((world.periods, len(watched)))
    for period, chances in enumerate(world.chances()):
        shown[period] = np.bincount(run.play(chances).ravel(), minlength=world.items)[watched]
        clicks[period] = run.earned
        after_period()
    return clicks, shown / world.rounds


def regret_bound(make: MakeLearner, world: World) -> Floats | None:
    """Return the bound at each period's end, if the learner has one."""
    learner = make(world, 0)
    if not isinstance(learner, SlateBandit):
        return None
    ends = range(world.rounds, world.periods * world.rounds + 1, world.rounds)
    return np.array([learner.regret_bound(end, delay=world.rounds) for end in ends])
