"""Rounds a second, as multiples of the arena's Thompson sampler in the same run.

    python benchmarks/speed.py PATH/arena.py [--algorithm mw]

A round is one `choose` and one `learn` on the `stationary` world. Simulating the clicks is timed
apart and taken off. Times are the process's own, so other work on the machine matters less.
"""

import argparse
from itertools import cycle
from pathlib import Path
from time import perf_counter
from time import process_time as clock

import numpy as np
from arena_path import load_arena

from slatebandit import SlateBandit

SIZES = [(10, 3), (100, 5), (1_000, 10), (100_000, 10)]
ROUNDS, BATCH, PEER_SECONDS = 200_000, 1_000, 5


def one_by_one(choose, learn, items_of, rates, slots, rounds, rng):
    """Return the seconds that `rounds` took, less those of simulating their clicks."""
    seconds = 0.0
    for done in range(0, rounds, BATCH):
        luck = rng.random((min(BATCH, rounds - done), slots)).tolist()
        start = clock()
        for draws in luck:
            slate = choose()
            learn(slate, [float(u < rates[j]) for u, j in zip(draws, items_of(slate), strict=True)])
        middle = clock()
        for draws in luck:
            [float(u < rates[j]) for u, j in zip(draws, items_of(slate), strict=True)]
        seconds += (middle - start) - (clock() - middle)
    return seconds


def in_batches(bandit, rates, rng):
    """Return the seconds that ROUNDS took in batches."""
    seconds = 0.0
    for _ in range(ROUNDS // BATCH):
        start = clock()
        slates = bandit.choose_many(BATCH)
        seconds += clock() - start
        clicks = (rng.random(slates.items.shape) < rates[slates.items]).astype(float)
        start = clock()
        bandit.learn(slates, clicks)
        seconds += clock() - start
    return seconds


def peer_speed(arena, rates, slots, rng):
    """Return Thompson's rounds a second."""
    peer, seconds, rounds = arena.Thompson(len(rates), slots, seed=0), 0.0, 0
    step, listed = max(10, 100_000 // len(rates)), rates.tolist()
    while seconds < PEER_SECONDS:
        seconds += one_by_one(peer.choose, peer.learn, lambda s: s, listed, slots, step, rng)
        rounds += step
    return rounds / seconds


def our_speeds(algorithm, ordered, batched, rates, slots, rng):
    """Return the rounds a second of the first ROUNDS, and of the next."""
    bandit = SlateBandit(len(rates), slots, ordered=ordered, algorithm=algorithm, seed=0)
    calls = bandit.choose, bandit.learn, lambda slate: slate.items, rates.tolist(), slots, ROUNDS
    return [
        ROUNDS / (in_batches(bandit, rates, rng) if batched else one_by_one(*calls, rng))
        for _ in range(2)
    ]


def under_rules(rates, slots, rng):
    """Yield the rounds a second of ordered "auto", once trained, with new rules in each request."""
    bandit, items = SlateBandit(len(rates), slots, seed=0), len(rates)
    in_batches(bandit, rates, rng)

    def some(among, size):
        return rng.choice(among, min(size, items // 2), replace=False).tolist()

    for name, rule in {
        "20 of the 40 best excluded": lambda: {"exclude": some(rates.argsort()[-40:], 20)},
        "one pinned": lambda: {"pinned": {0: some(items, 1)[0]}},
        "200 eligible": lambda: {"eligible": some(items, 200)},
    }.items():
        rules = cycle([rule() for _ in range(100)])
        calls = lambda: bandit.choose(**next(rules)), bandit.learn, lambda slate: slate.items  # noqa: B023
        for rounds in (100, ROUNDS // 5):  # the first compiles
            seconds = one_by_one(*calls, rates.tolist(), slots, rounds, rng)
        yield name, rounds / seconds


def slowest(rates, slots, rng):
    """Return the µs of the slowest round in a thousand, ordered under "auto", by the wall clock."""
    bandit, times = SlateBandit(len(rates), slots, seed=0), []
    for luck in rng.random((ROUNDS // 4, slots)):
        start = perf_counter()
        slate = bandit.choose()
        middle = perf_counter()
        clicks = (luck < rates[list(slate.items)]).tolist()
        again = perf_counter()
        bandit.learn(slate, clicks)
        times.append(middle - start + perf_counter() - again)
    return 1e6 * np.quantile(times, 0.999), 1e6 * max(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("arena", type=Path)
    parser.add_argument("--algorithm", nargs="+", default=["auto", "mw"])
    arguments = parser.parse_args()
    arena, rng, table = load_arena(arguments.arena), np.random.default_rng(0), {}
    for algorithm in arguments.algorithm:  # so that compiling is not timed
        bandit = SlateBandit(10, 3, algorithm=algorithm)
        bandit.learn(bandit.choose(), [1, 0, 0])
    for items, slots in SIZES:
        rates = arena.stationary(rng, items, periods=1)[0]
        peer = peer_speed(arena, rates, slots, rng)
        table.setdefault("Thompson, rounds a second", []).append(f"{peer:,.0f}")
        for algorithm in arguments.algorithm:
            for batched in (False, True):
                for ordered in (False, True):
                    first, later = our_speeds(algorithm, ordered, batched, rates, slots, rng)
                    name = f"`{algorithm}`, {'ordered' if ordered else 'unordered'}"
                    cell = f"{later / peer:,.1f}× ({first / peer:,.1f}×)"
                    table.setdefault(name + ", batches" * batched, []).append(cell)
        for name, speed in under_rules(rates, slots, rng):
            table.setdefault(f"`auto`, {name}", []).append(f"{speed / peer:,.1f}×")
        cell = "{:,.0f} ({:,.0f})".format(*slowest(rates, slots, rng))
        table.setdefault("`auto`, slowest round in 1,000 (of all), µs", []).append(cell)
    print("| K, s |", " | ".join(f"{items:,}, {slots}" for items, slots in SIZES), "|")
    print("|---" + "|--:" * len(SIZES) + "|")
    for name, cells in table.items():
        print(f"| {name} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
