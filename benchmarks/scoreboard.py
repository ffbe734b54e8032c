"""Missed clicks of SlateBandit and of its peers, beside the targets, as Markdown tables.

    python benchmarks/scoreboard.py PATH/arena.py [--scores FILE]

The boards are the arena's worlds with flat attention (unordered slates), the same with fading
attention (ordered), and the held-out worlds. Every learner meets the same world for a seed.

The peers get two favours: their favourite goes in the slot with most attention, and amounts reach
them in the unit that suits them. SlateBandit is told the declared range and nothing else.
"""

import argparse
import json
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean, geometric_mean
from types import SimpleNamespace
from typing import NamedTuple, cast

import numpy as np
from arena_path import load_arena
from peers import PEERS, SLOW, UNORDERED_TWINS, Learner
from worlds import HELD_OUT, Payments, Rng, World

from slatebandit import Slate, SlateBandit

TARGETS = {"flat": 0.45, "fading": 0.40, "held-out": 0.5}  # of the best peer's geometric mean
CEILING, GUARD_PRICE = 1.25, 0.003  # of a world's best peer; of the oracle's clicks
REAL_TABLES = ("retail", "girls_names", "wikipedia", "flights")
ADVERSARY = "phases"

Runs = dict[int, float]  # clicks by seed
Board = dict[str, dict[str, Runs]]  # by world, then by learner or "oracle"


class Ours:
    """A SlateBandit behind the arena's `choose` and `learn`."""

    def __init__(self, world: World, seed: int, algorithm: str) -> None:
        self.bandit = SlateBandit(
            world.items,
            world.slots,
            ordered=world.ordered,
            algorithm=algorithm,
            reward_range=(0, world.payments.top if world.payments else 1),
            seed=seed,
        )
        self.pending: deque[Slate] = deque()

    def choose(self) -> Sequence[int]:
        self.pending.append(slate := self.bandit.choose())
        return cast("Sequence[int]", slate.items)

    def learn(self, items: Sequence[int], rewards: Sequence[float]) -> None:
        self.bandit.learn(self.pending.popleft(), rewards)


class Paid:
    """Passes a learner the amount that each click pays."""

    def __init__(self, learner: Learner, payments: Payments, rng: Rng) -> None:
        self.choose, self.learner, self.draw, self.rng = learner.choose, learner, payments.draw, rng

    def learn(self, items: Sequence[int], rewards: Sequence[float]) -> None:
        clicks = zip(items, rewards, strict=True)
        self.learner.learn(items, [click and self.draw(item, self.rng) for item, click in clicks])


def favoured(world: World) -> World:
    """Return the same problem as it best suits a peer."""
    world = world._replace(attention=np.sort(world.attention)[::-1])
    if not world.payments:
        return world
    (draw, top), rng = world.payments, np.random.default_rng(0)
    amounts = np.array([draw(item, rng) for item in rng.integers(world.items, size=100_000)])
    # In this unit a rare reward's variance equals its mean, as a click's does.
    unit = amounts @ amounts / amounts.sum()
    return world._replace(payments=Payments(lambda item, rng: draw(item, rng) / unit, top / unit))


def play(
    arena: SimpleNamespace, make: Callable[[World, int], Learner], world: World, seed: int
) -> float:
    """Return the clicks that a new learner misses."""
    clicks, amounts = np.random.default_rng(seed).spawn(2)
    learner = make(world, seed)
    if world.payments:
        learner = Paid(learner, world.payments, amounts)
    return arena.missed_clicks(learner, world.rates, clicks, world.attention, world.batch)


def worlds_of(arena: SimpleNamespace, board: str, seed: int) -> Iterator[tuple[str, World]]:
    """Yield a board's worlds with their names."""
    if board == "held-out":
        for name, make in HELD_OUT.items():
            yield name, make(np.random.default_rng(seed))
    else:
        attention = arena.FLAT if board == "flat" else arena.FADING
        for name, rates in arena.WORLDS.items():
            yield name, World(rates(np.random.default_rng(seed)), attention, arena.BATCH)


class Run(NamedTuple):
    """Names a peer's run. The oracle's clicks tell a world from an earlier one of its name."""

    board: str
    world: str
    seed: int
    oracle: int
    peer: str


class Scores:
    """The peers' missed clicks, kept a run a line if there is a file."""

    def __init__(self, path: Path | None) -> None:
        lines = path.read_text().splitlines() if path and path.exists() else []
        self.path = path
        self.missed = {Run(**row["run"]): row["missed"] for row in map(json.loads, lines)}

    def add(self, run: Run, missed: float) -> None:
        self.missed[run] = missed
        if self.path:
            with self.path.open("a") as file:
                print(json.dumps({"run": run._asdict(), "missed": missed}), file=file)


def measure(arena: SimpleNamespace, options: argparse.Namespace) -> dict[str, Board]:
    """Play our learners, and the runs of the chosen peers that are not yet kept."""
    scores = Scores(options.scores)
    boards: dict[str, Board] = defaultdict(lambda: defaultdict(lambda: defaultdict(dict)))
    for seed, board in product(options.seeds, options.boards):
        for name, world in worlds_of(arena, board, seed):
            if options.worlds and name not in options.worlds:
                continue
            if sys.stderr.isatty():
                print(f"seed {seed}, {board}, {name}", file=sys.stderr)
            row = boards[board][name]
            row["oracle"][seed] = oracle = round(world.oracle_clicks())
            for algorithm in options.ours:
                row[algorithm][seed] = play(arena, partial(Ours, algorithm=algorithm), world, seed)
            for peer, make in PEERS.items():
                twin = peer if world.ordered else UNORDERED_TWINS.get(peer, peer)
                run = Run(board, name, seed, oracle, twin)
                if peer in options.peers and run not in scores.missed:
                    scores.add(run, play(arena, make, favoured(world), seed))
                if run in scores.missed and (twin == peer or board != "flat"):
                    row[peer][seed] = scores.missed[run]
    return boards


def mean(runs: Runs, common: Runs) -> float:
    """Return the mean of `runs` on the seeds that `common` has."""
    return fmean(runs[seed] for seed in common)


def seeds_note(runs: Runs, row: dict[str, Runs]) -> str:
    """Name the seeds of a learner that lacks some."""
    return "" if len(runs) == len(row["oracle"]) else f" (seed {', '.join(map(str, runs))})"


def ratio(row: dict[str, Runs], ours: str, peer: str) -> float:
    """Return our missed clicks over the peer's, on the seeds in common."""
    return mean(row[ours], row[peer]) / fmean(row[peer].values())


def summaries(board: Board) -> dict[str, list[dict[str, Runs]]]:
    """Return the sets of worlds over which geometric means are taken."""
    sets = {"geometric mean": list(board.values())}
    if ADVERSARY in board and len(board) > 1:
        sets[f"without {ADVERSARY}"] = [row for name, row in board.items() if name != ADVERSARY]
    return sets


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Return a Markdown table whose first column is text."""
    rule = ["---", *["--:"] * (len(header) - 1)]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in (header, rule, *rows))


def verdict(met: bool) -> str:
    return "met" if met else "**missed**"


def missed_table(board: Board, learners: Sequence[str]) -> str:
    """Return each learner's mean missed clicks."""
    learners = [name for name in learners if any(name in row for row in board.values())]

    def cell(rows: Sequence[dict[str, Runs]], learner: str) -> str:
        if not all(learner in row for row in rows):
            return ""
        fewest = min(rows, key=lambda row: len(row[learner]))
        missed = geometric_mean([fmean(row[learner].values()) for row in rows])
        return f"{missed:,.0f}{seeds_note(fewest[learner], fewest)}"

    lines = {name: [row] for name, row in board.items()} | summaries(board)
    cells = [[name, *(cell(rows, learner) for learner in learners)] for name, rows in lines.items()]
    return table(["World", *learners], cells)


def targets_table(board: Board, ours: str, target: float) -> str:
    """Return our ratio to the best peer, world by world and overall, beside each target."""
    sets = {name: [row] for name, row in board.items()} | summaries(board)
    contests = [(name, rows, list(PEERS)) for name, rows in sets.items()]
    if any(peer in row for row in board.values() for peer in UNORDERED_TWINS):
        blind = [peer for peer in PEERS if peer not in UNORDERED_TWINS]
        contests += [
            (f"{name}, peers blind to attention", sets[name], blind) for name in summaries(board)
        ]
    lines = []
    for name, rows, peers in contests:
        ratios = {
            peer: geometric_mean([ratio(row, ours, peer) for row in rows])
            for peer in peers
            if all(peer in row for row in rows)
        }
        if not ratios:
            continue
        best = max(ratios, key=ratios.__getitem__)
        row, limits = min(rows, key=lambda row: len(row[best])), []
        if name in board:
            peer = row[best]
            ceiling = CEILING + GUARD_PRICE * mean(row["oracle"], peer) / fmean(peer.values())
            limits.append(f"ceiling {ceiling:.2f}: {verdict(ratios[best] <= ceiling)}")
        elif len(rows) == len(board):
            limits.append(f"at most {target:.2f}: {verdict(ratios[best] <= target)}")
        if name in REAL_TABLES:
            limits.append(f"below 1: {verdict(ratios[best] < 1)}")
        rival = best + seeds_note(row[best], row)
        lines.append([name, rival, f"{ratios[best]:.3f}", "; ".join(limits)])
    return table(["World", "Best peer", f"`{ours}` / best peer", "Target"], lines)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("arena", type=Path)
    add("--scores", type=Path, help="a JSON Lines file of peers' runs; all in it are shown")
    add("--ours", nargs="*", default=["auto"], help="our algorithms, always played afresh")
    add(
        "--peers",
        nargs="*",
        choices=PEERS,
        default=[peer for peer in PEERS if peer not in SLOW],
        metavar="PEER",
        help="whose missing runs to play, of %(choices)s; by default all but VW, which takes "
        "minutes a run; with no name, nobody's",
    )
    add("--boards", nargs="+", choices=TARGETS, default=list(TARGETS))
    add("--worlds", nargs="+", help="by default all")
    add("--seeds", nargs="+", type=int, default=range(5), help="by default 0 to 4")
    options = parser.parse_args(arguments)
    if not options.arena.is_file():
        parser.error(f"{options.arena} is not a file; give the path of arena.py")
    arena = load_arena(options.arena)
    known = [*arena.WORLDS, *HELD_OUT]
    if unknown := set(options.worlds or ()) - set(known):
        parser.error(f"no world is named {min(unknown)!r}; choose from {', '.join(known)}")

    boards = measure(arena, options)
    print(
        f"Missed clicks, the mean of seeds {', '.join(map(str, options.seeds))}. A peer with fewer "
        "names them, and is compared on those alone. A world's ceiling is "
        f"{CEILING} times its best peer plus {GUARD_PRICE:.1%} of the oracle's clicks.\n"
    )
    for name, board in boards.items():
        print(f"## {name}\n\n{missed_table(board, [*options.ours, *PEERS])}")
        for ours in options.ours:
            print(targets_table(board, ours, TARGETS[name]))


if __name__ == "__main__":
    main()
