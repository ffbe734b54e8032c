"""`play`: any learner against any rewards, over several seeds."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from slatebandit.geometry.checks import finite, whole
from slatebandit.jit import Floats, Ints
from slatebandit.replay.runner import Run, run_seeds
from slatebandit.replay.workers import REHEARSAL, count_workers, pack, spread

STRETCH = 2**17  # rewards handed to a learner at once, so that they stay in the processor's cache
MOST_POINTS = 10_000_000  # on all the curves together
MOST_REMEMBERED = 250_000_000  # numbers in a history's choices


@dataclass(frozen=True, eq=False)
class History:
    """What an adversary sees when it sets a round's rewards.

    Attributes:
        round: How many rounds have been played.
        choices: A row for each of them: the items shown, or else the weights or point played.
        totals: The sum of the rewards set so far, or 0 before the first round.
        learner: The learner itself, whose `probabilities()` an adversary may read.
        rng: This run's random numbers.
    """

    round: int
    choices: np.ndarray
    totals: Floats
    learner: Any
    rng: np.random.Generator


Adversary = Callable[[History], ArrayLike]


@dataclass(frozen=True, eq=False)
class Curves:
    """Running totals, with a row for each seed and a column for each of `rounds`.

    Attributes:
        rounds: How many rounds had been played at each point.
        earned: The learner's rewards.
        best: The rewards of the fixed choice that is best up to that point.
    """

    rounds: Ints = field(repr=False)
    earned: Floats = field(repr=False)
    best: Floats = field(repr=False)

    @property
    def regret(self) -> Floats:
        """`best` less `earned`."""
        return self.best - self.earned

    def __repr__(self) -> str:
        final = self.regret[:, -1]
        return f"<Curves: seeds={len(final)}, rounds={self.rounds[-1]}, regret={final.mean():.6g}>"


def play(
    make: Callable[[int], Any],
    rewards: ArrayLike | Adversary,
    *,
    rounds: int | None = None,
    seeds: int = 5,
    seed: int = 0,
    points: int = 100,
    jobs: int | None = None,
) -> Curves:
    """Play a learner, with feedback after every round, and return its regret over time.

    Args:
        make: Takes a seed and gives a fresh learner: a `SlateBandit`, one of `classic`, or your
            own object with `choose()` and `learn(choice, rewards)`.
        rewards: An array of shape (rounds, items) or (rounds, slots, items), or a callable that
            takes a `History` and gives the next round's row of it.
        rounds: How many to play. By default, all the rows of an array.
        seeds: How many runs to make.
        seed: Where their random draws start.
        points: At how many evenly spaced rounds to measure.
        jobs: How many processes share the runs, or -1 for one on each core. By default, what
            `joblib.parallel_config` says, or else this process alone. The curves are the same.

    >>> from slatebandit import SlateBandit
    >>> curves = play(lambda seed: SlateBandit(3, 2, seed=seed), [[1, 0, 1]] * 500, seeds=3)
    >>> curves.regret.shape, curves.best[0, -1].item()
    ((3, 100), 1000.0)
    """
    first = next(iter(inspect.signature(make).parameters), "") if isinstance(make, type) else "seed"
    if not callable(make) or first != "seed":
        raise TypeError(
            f"make must take a seed and give a fresh learner, not be {make!r:.80}; "
            "write lambda seed: SlateBandit(..., seed=seed)"
        )
    if rounds is None and callable(rewards):
        raise TypeError("give rounds with a callable adversary: how many to play")
    opponent = rewards if callable(rewards) else _table(rewards)
    length = None if callable(opponent) else len(opponent)
    rounds = whole("rounds", length if rounds is None else rounds, 1, most=1e12)
    if length is not None and rounds > length:
        raise ValueError(f"rounds is {rounds:,}, but rewards has {length:,} rows; give more rows")
    seeds, points = whole("seeds", seeds, 1), min(rounds, whole("points", points, 1))
    if seeds * points > MOST_POINTS:
        raise ValueError(
            f"seeds × points is {seeds * points:,}, over the limit of {MOST_POINTS:,}; lower either"
        )
    ends = [rounds * point // points for point in range(1, points + 1)]
    starts, workers = run_seeds(seed, seeds), count_workers(jobs, seeds)
    if workers == 1:
        curves = _curves_here(make, starts, opponent, ends)
    else:
        # Two, since workers get copies and could not tell that `make` repeats a learner.
        list(_curves_here(make, starts[:2], opponent, [min(rounds, REHEARSAL)]))
        parcel = (opponent, None) if callable(opponent) else pack(opponent[:rounds])
        curves = spread(_curve_there, [(make, start, *parcel, ends) for start in starts], workers)
    earned, best = np.empty((2, seeds, points))
    for index, curve in enumerate(curves):
        earned[index], best[index] = curve
    return Curves(np.array(ends), earned, best)


def _curves_here(
    make: Callable[[int], Any],
    starts: list[np.random.SeedSequence],
    opponent: np.ndarray | Adversary,
    ends: list[int],
) -> Iterator[Floats]:
    last = None
    for start in starts:
        run = Run(make, start)
        if run.learner is last:
            raise ValueError("make gave the same learner twice; build a fresh one at each call")
        yield _curve(run, opponent, ends)
        last = run.learner


def _curve_there(
    make: Callable[[int], Any],
    start: np.random.SeedSequence,
    opponent: Any,
    shape: tuple[int, ...] | None,
    ends: list[int],
) -> Floats:
    return _curve(Run(make, start), np.broadcast_to(opponent, shape) if shape else opponent, ends)


def _table(rewards: ArrayLike) -> np.ndarray:
    """Check the shape. The numbers are checked a stretch at a time, so that none is copied."""
    table = rewards if isinstance(rewards, np.ndarray) else finite("rewards", rewards)
    if table.ndim not in (2, 3) or not table.size:
        raise ValueError(
            f"rewards must have shape (rounds, items) or (rounds, slots, items), not {table.shape}"
        )
    return table


def _curve(run: Run, opponent: np.ndarray | Adversary, ends: list[int]) -> Floats:
    """Return the rewards earned, and the best fixed choice's, at each of `ends`."""
    source = _Adaptive(opponent, ends[-1]) if callable(opponent) else _Oblivious(opponent)
    curve = np.empty((2, len(ends)))
    for point, end in enumerate(ends):
        while run.rounds < end:
            source.advance(run, end)
        curve[:, point] = run.earned, run.seat.best(source.totals)
    return curve


def _numbers(name: str, rewards: Any) -> Floats:
    if np.ma.is_masked(rewards):
        raise ValueError(f"{name} have masked entries; regret needs every reward, so fill them in")
    # One layout, however the array arrived: it sets the order of sums and the kernels' types.
    return np.require(finite(name, rewards), requirements=["C", "W"])


class _Oblivious:
    """Rewards that were set before the run."""

    def __init__(self, table: np.ndarray) -> None:
        self.table, self.totals = table, np.zeros(table.shape[1:])

    def advance(self, run: Run, end: int) -> None:
        stop = min(end, run.rounds + max(1, STRETCH // self.totals.size))
        rewards = _numbers("rewards", self.table[run.rounds : stop])
        run.play(rewards)
        self.totals += rewards.sum(axis=0)


class _Adaptive:
    """Rewards that are set a round at a time."""

    def __init__(self, adversary: Adversary, rounds: int) -> None:
        self.adversary, self.rounds = adversary, rounds
        self.totals: Floats = np.zeros(())
        self.choices = self.seen = np.empty((0, 0), np.int64)

    def advance(self, run: Run, end: int) -> None:
        done, name = run.rounds, f"the adversary's rewards in round {run.rounds}"
        self.totals.flags.writeable = False
        history = History(done, self.seen[:done], self.totals, run.learner, run.rng)
        rewards = _numbers(name, self.adversary(history))
        if rewards.ndim not in (1, 2) or not rewards.size:
            raise ValueError(f"{name} have shape {rewards.shape}; give (items,) or (slots, items)")
        if done and rewards.shape != self.totals.shape:
            raise ValueError(f"{name} have shape {rewards.shape}; keep to {self.totals.shape}")
        choice = run.play(rewards[None])[0]
        if not done:
            self._make_room(choice)
        self.choices[done], self.totals = choice, self.totals + rewards

    def _make_room(self, choice: np.ndarray) -> None:
        if self.rounds * choice.size > MOST_REMEMBERED:
            raise ValueError(
                f"a history holds at most {MOST_REMEMBERED // choice.size:,} of these choices, "
                f"not {self.rounds:,}; play fewer rounds, or pass an array"
            )
        self.choices = np.empty((self.rounds, choice.size), choice.dtype)
        self.seen = self.choices.view()
        self.seen.flags.writeable = False
