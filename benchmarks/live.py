"""Quality and memory on a live page, as Markdown tables.

python benchmarks/live.py PATH/arena.py [--parts rules churn memory storage] [--seeds 4]
"""

import argparse
import resource
import tempfile
from functools import partial
from pathlib import Path
from statistics import fmean
from time import perf_counter

import numpy as np
from arena_path import load_arena

from slatebandit import SlateBandit, Window

HALF_LIVES = [3_000, 10_000, 30_000, 100_000, np.inf]  # in rounds
SLOTS = 5


def print_table(head, rows):
    print("|", " | ".join(head), "|\n|---" + "|--:" * (len(head) - 1) + "|")
    for row in rows:
        print("|", " | ".join(row), "|", flush=True)
    print()


class Thompson:
    """The arena's Thompson sampler, a period at a time, with rules and a changing catalogue."""

    def __init__(self, items, seed, half_life, prior=(1, 1)):
        self.rng, self.keep = np.random.default_rng(seed), 0.5 ** (1 / half_life)
        self.counts, self.prior = np.zeros((2, items)), np.array(prior)[:, None]

    def replace(self, places):
        self.counts[:, places] = 0

    def choose(self, allowed):
        draws, places = np.full(allowed.shape, -1.0), allowed.nonzero()[1]
        draws[allowed] = self.rng.beta(*(self.counts + self.prior)[:, places])
        return draws.argpartition(-SLOTS)[:, -SLOTS:]

    def learn(self, shown, clicks):
        self.counts *= self.keep ** len(shown)
        kept = self.keep ** np.arange(len(shown))[::-1, None]
        for counts, events in zip(self.counts, (clicks, ~clicks), strict=True):
            np.add.at(counts, shown, events * kept)


class Ours:
    """A bandit behind the same calls. An id is its place, plus K for each earlier item there."""

    def __init__(self, items, seed):
        self.bandit, self.ids = (
            SlateBandit(items, SLOTS, ordered=False, seed=seed),
            np.arange(items),
        )

    def replace(self, places):
        self.bandit.remove(self.ids[places])
        self.ids[places] += len(self.ids)
        self.bandit.add(self.ids[places])

    def choose(self, allowed):
        if allowed.all():
            self.slates = list(self.bandit.choose_many(len(allowed)))
        else:
            rule, rows = ("exclude", ~allowed) if allowed.mean() > 0.5 else ("eligible", allowed)
            self.slates = [self.bandit.choose(**{rule: self.ids[row].tolist()}) for row in rows]
        return np.array([slate.items for slate in self.slates]) % len(self.ids)

    def learn(self, shown, clicks):
        for slate, rewards in zip(self.slates, clicks.tolist(), strict=True):
            self.bandit.learn(slate, rewards)


def no_rule(rate, batch, rng):
    return np.ones((batch, len(rate)), bool)


def without_half_of_the_ten_best(rate, batch, rng):
    allowed = no_rule(rate, batch, rng)
    allowed[:, rate.argsort()[-10:]] = rng.permuted(np.tile(np.arange(10) < 5, (batch, 1)), axis=1)
    return allowed


def a_random_fifth(rate, batch, rng):
    return rng.permuted(np.tile(np.arange(len(rate)) < len(rate) // 5, (batch, 1)), axis=1)


def missed_clicks(make, seed, rates, batch, rule=no_rule, replaced=None):
    """Score a learner as the arena does, against an oracle who keeps the same rules."""
    learner, missed = make(rates.shape[1], seed), 0.0
    visitors, luck = np.random.default_rng(seed).spawn(2)
    for period, rate in enumerate(rates):
        if replaced is not None:
            learner.replace(replaced[period])
        allowed = rule(rate, batch, visitors)
        shown = learner.choose(allowed)
        assert np.take_along_axis(allowed, shown, axis=1).all()
        missed += np.partition(rate * allowed, -SLOTS)[:, -SLOTS:].sum() - rate[shown].sum()
        learner.learn(shown, luck.random(shown.shape) < rate[shown])
    return missed


def score(make, worlds):
    """Return the mean over seeds; `worlds` holds the other arguments for each."""
    return fmean(missed_clicks(make, seed, *world) for seed, world in enumerate(worlds))


def best_thompson(worlds, **settings):
    scores = {h: score(partial(Thompson, half_life=h, **settings), worlds) for h in HALF_LIVES}
    return min((missed, half_life) for half_life, missed in scores.items())


def compared(ours, theirs, half_life):
    return [f"{theirs:,.0f} ({half_life:,})".replace("inf", "∞"), f"{ours / theirs:.2f}"]


def rules(arena, seeds):
    for name in ("stationary", "drift", "news"):
        tables = [arena.WORLDS[name](np.random.default_rng(seed), periods=1000) for seed in seeds]
        for rule in (no_rule, without_half_of_the_ten_best, a_random_fifth):
            worlds = [(rates, arena.BATCH, rule) for rates in tables]
            ours, title = score(Ours, worlds), f"`{name}`, {rule.__name__.replace('_', ' ')}"
            yield [title, f"{ours:,.0f}", *compared(ours, *best_thompson(worlds))]


def churning(arena, rng, periods, oldest, items=200, leaving=4, half_life=25):
    """Return rates that halve with age, and the places whose items are new in each period."""
    appeal, age = arena.click_rates(rng.normal(size=items)), rng.permutation(items) // leaving
    rates, replaced = [], []
    for _ in range(periods):
        places = age.argsort()[-leaving:] if oldest else rng.choice(items, leaving, replace=False)
        age += 1
        appeal[places], age[places] = arena.click_rates(rng.normal(size=leaving)), 0
        rates.append(appeal * 0.5 ** (age / half_life))
        replaced.append(places)
    return np.array(rates), replaced


def churn(arena, seeds):
    for oldest, batch, periods in ((True, 100, 500), (False, 100, 500), (True, 1000, 150)):
        made = [churning(arena, np.random.default_rng(seed), periods, oldest) for seed in seeds]
        worlds = [(rates, batch, no_rule, replaced) for rates, replaced in made]
        new = np.concatenate([np.take_along_axis(r, np.array(p), axis=1) for r, p in made])
        weight = new.mean() * (1 - new.mean()) / new.var() - 1
        prior = weight * new.mean(), weight * (1 - new.mean())
        ours = score(Ours, worlds)
        yield [
            f"{'The oldest' if oldest else 'Any'} leave; {batch:,} rounds a period",
            f"{ours:,.0f}",
            *compared(ours, *best_thompson(worlds)),
            *compared(ours, *best_thompson(worlds, prior=prior)),
        ]


def memory(arena, seeds):
    bandit = SlateBandit([f"story {n}" for n in range(-1000, 0)], SLOTS, seed=0)

    def decide(_):
        for _ in range(5000):
            bandit.choose()

    def replace(turn):
        for first in range(1000 * turn, 1000 * turn + 1000, 100):
            bandit.add([f"story {n}" for n in range(first, first + 100)])
            bandit.remove([f"story {n}" for n in range(first - 1000, first - 900)])
            slates = bandit.choose_many(100)
            bandit.learn(slates, np.random.default_rng(first).random((100, SLOTS)) < 0.03)

    for name, step in (("Five million decisions, no feedback", decide), ("A million ids", replace)):
        peaks = []
        for turn in range(1000):
            step(turn)
            peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
        yield [name, *(f"{peaks[turn]:.1f}" for turn in (99, 499, 999))]


def storage(arena, seeds):
    for items, pending in ((100, 0), (1_000_000, 0), (100, 1_000_000)):
        window = Window(SlateBandit(items, SLOTS, seed=0), 600)
        window.choose_many(pending, now=0)
        with tempfile.TemporaryDirectory() as folder:
            path, start = Path(folder) / "model", perf_counter()
            window.save(path)
            middle = perf_counter()
            window = Window.load(path)
            times = f"{middle - start:.3f} s", f"{perf_counter() - middle:.3f} s"
            size = f"{path.stat().st_size / 1e6:,.2f} MB"
        yield [f"{items:,} items, {pending:,} rounds pending", size, *times]


THOMPSON = ["`auto`", "Thompson (half-life)", "Ratio"]
PARTS = {
    "memory": (memory, ["Peak MB", "After a tenth", "Half", "All"]),  # first, as peaks never fall
    "rules": (rules, ["Missed clicks", *THOMPSON]),
    "churn": (churn, ["Missed clicks", *THOMPSON, "Told the prior", "Ratio"]),
    "storage": (storage, ["`auto`, ordered, 5 slots", "File", "`save`", "`load`"]),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("arena", type=Path)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--seeds", type=int, default=4)
    arguments = parser.parse_args()
    arena = load_arena(arguments.arena)
    for name, (measure, head) in PARTS.items():
        if name in arguments.parts:
            print_table(head, measure(arena, range(arguments.seeds)))


if __name__ == "__main__":
    main()
