"""Each feature through each interface, beside Thompson sampling in NumPy doing the same job.

    python benchmarks/features.py PATH/arena.py

Every request has rules of its own, and a round is one choice and one update. Commands are timed
whole, start-up included, by the wall clock.
"""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from itertools import count, cycle
from pathlib import Path
from time import perf_counter
from time import process_time as clock

import numpy as np
import polars as pl
from arena_path import load_arena

from slatebandit import SlateBandit, Window

SIZES, SLOTS, GROUPS, BATCH = (30, 700, 40_000), 6, 10, 500


def microseconds(step, seconds=0.15):
    """Return the time of one call, after as long again to settle."""
    step()
    for _ in range(2):
        start, calls = clock(), 0
        while (spent := clock() - start) < seconds:
            for _ in range(20):
                step()
            calls += 20
    return 1e6 * spent / calls


def thompson_under(peer, eligible=None, exclude=None, pinned=None, quota=None):
    """Return the peer's slate under rules, written as plainly and quickly as NumPy allows."""
    if eligible is not None:
        places = np.array(eligible)
        draws = peer.rng.beta(*(peer.counts[:, places] + 1))
        return places[draws.argsort()[: -SLOTS - 1 : -1]].tolist()
    draws = peer.rng.beta(*(peer.counts + 1))
    if exclude:
        draws[exclude] = -1
    if pinned:
        draws[pinned[0]] = 2
    if quota:  # one of each group: item j is in group j mod GROUPS
        best = draws.reshape(-1, GROUPS).argmax(axis=0) * GROUPS + np.arange(GROUPS)
        return best[draws[best].argsort()[: -SLOTS - 1 : -1]].tolist()
    top = draws.argpartition(-SLOTS)[-SLOTS:]
    return top[draws[top].argsort()[::-1]].tolist()


def calls(arena, items, rng):
    """Yield each kind of round with our µs and the peer's."""
    rates = arena.stationary(rng, items, periods=1)[0]
    clicks = cycle((rng.random((1009, SLOTS)) < 0.08).astype(float).tolist())
    peer = arena.Thompson(items, SLOTS, seed=0)

    def trained(**settings):
        bandit = SlateBandit(items, SLOTS, seed=0, **settings)
        for _ in range(40):
            slates = bandit.choose_many(50 if settings else 2000)
            bandit.learn(slates, earned := rng.random(slates.items.shape) < rates[slates.items])
            if not settings:
                np.add.at(peer.counts, (1 - earned, slates.items), 1)
        return bandit

    def some(size):
        return rng.choice(items, size, replace=False).tolist()

    def ours(bandit, requests):
        bandit.learn(bandit.choose(**next(requests)), next(clicks))

    def theirs(requests, **more):
        request = {name: rule for name, rule in next(requests).items() if name != "context"}
        peer.learn(thompson_under(peer, **request, **more), next(clicks))

    def batch(bandit, requests):
        request = dict(next(requests))
        contexts = [request.pop("context")] * BATCH if "context" in request else None
        bandit.learn(
            bandit.choose_many(BATCH, contexts, **request), np.tile(next(clicks), (BATCH, 1))
        )

    plain, groups = trained(), {item: item % GROUPS for item in range(items)}
    rationed = trained(groups=groups, quotas=dict.fromkeys(range(GROUPS), 1))
    advised = trained(policies=[lambda _, slate=some(SLOTS): slate])  # noqa: B008
    for name, bandit, request in [
        ("Plain", plain, dict),
        ("15 excluded", plain, lambda: {"exclude": some(15)}),
        ("One pinned", plain, lambda: {"pinned": {0: some(1)[0]}}),
        ("150 eligible, or half", plain, lambda: {"eligible": some(min(150, items // 2))}),
        ("Quotas", rationed, dict),
        ("Quotas, 2 excluded", rationed, lambda: {"exclude": some(2)}),
        ("A policy†", advised, dict),
        ("A context†", plain, lambda: {"context": {"device": str(some(1)[0] % 3), "hour": 14}}),
    ]:
        requests = cycle([request() for _ in range(100)])
        baseline = microseconds(partial(theirs, requests, quota=bandit is rationed))
        yield name, microseconds(partial(ours, bandit, requests)), baseline
        if name in ("Plain", "15 excluded", "Quotas"):
            yield (
                f"{name}, in batches",
                microseconds(partial(batch, bandit, requests), 0.03) / BATCH,
                baseline,
            )

    plain, baseline = trained(), microseconds(partial(theirs, cycle([{}])))
    window, ticks, ids = Window(plain, 1000), count(0.0), count(items)

    def gather():
        slate = window.choose(now=(now := next(ticks)))
        if any(earned := next(clicks)):
            window.reward(slate.id, earned, now)

    def replace():
        plain.add([new := next(ids)])
        plain.remove([new - items])
        ours(plain, cycle([{}]))

    yield "Through a `Window`†", microseconds(gather), baseline
    yield "`add`, `remove` and a round†", microseconds(replace), baseline


def commands(arena, folder):
    """Yield each command with its seconds, and those that the peer's rounds alone would take."""

    def run(*arguments):
        start = perf_counter()
        subprocess.run(
            [sys.executable, "-m", "slatebandit", *arguments], check=True, capture_output=True
        )
        return perf_counter() - start

    items, model, log = SIZES[1], f"{folder}/model", f"{folder}/day.csv"
    peer, clicks = arena.Thompson(items, SLOTS, seed=0), [0.0] * SLOTS
    choosing, learning = (
        microseconds(peer.choose),
        microseconds(partial(peer.learn, range(SLOTS), clicks)),
    )
    SlateBandit(items, SLOTS, seed=0).save(model)
    for rounds in (1000, 1000, 1_000_000):  # the first compiles
        chosen = run("choose", model, "-n", str(rounds), "--out", log)
        frame = pl.read_csv(log)
        frame.with_columns(reward=(pl.int_range(pl.len()) % 29 == 0).cast(int)).write_csv(log)
        yield f"`choose`, {rounds:,} slates", chosen, rounds * choosing / 1e6
        yield f"`fit`, {rounds:,} rounds", run("fit", log, "--out", model), rounds * learning / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("arena", type=Path)
    arena, rng, table = load_arena(parser.parse_args().arena), np.random.default_rng(0), {}
    for items in SIZES:
        for name, ours, theirs in calls(arena, items, rng):
            table.setdefault(name, []).append(f"{ours:,.{1 + (ours < 1)}f} ({theirs / ours:,.1f}×)")
    print("| µs a round |", " | ".join(f"K = {items:,}" for items in SIZES), "|\n|---|--:|--:|--:|")
    for name, cells in table.items():
        print(f"| {name} |", " | ".join(cells), "|")
    print("\n| Command | Seconds | The peer's calls alone |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for name, (ours, theirs) in {name: rest for name, *rest in commands(arena, folder)}.items():
            print(f"| {name} | {ours:.2f} | {theirs:.3f} |")


if __name__ == "__main__":
    main()
