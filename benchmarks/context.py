"""Learning from features, against Vowpal Wabbit and against the same learner without them.

    python benchmarks/context.py SHARED [--cache FILE] [--worlds NAME ...] [--only ours|vw]

SHARED is the folder that holds `data/context/bibtex.jsonl.gz`. Vowpal Wabbit tries each of its
settings on the first seed, and plays the best on the others. `--cache` keeps its results, which
take about ten minutes. Times are the process's own, and include reading the features.
"""

import argparse
import gzip
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import process_time as clock
from typing import NamedTuple

import numpy as np
import vowpal_wabbit_next as vw

from slatebandit import SlateBandit

SEEDS = (100, 101, 102, 103, 104)
DEVICES = ("mobile", "desktop", "tablet")


class World(NamedTuple):
    """Items are numbered in the order of their arrival."""

    items: dict[int, dict]  # those at the start, with their features
    slots: int
    contexts: list[dict]
    rates: np.ndarray  # (situations, items ever) click rates; 0 for an item that is away
    situation: np.ndarray  # (rounds,) each round's row of `rates`
    changes: dict[int, tuple[dict[int, dict], list[int]]]  # by round: items added and removed


def featureless(items):
    return {item: {} for item in range(items)}


def scaled(appeal, rate):
    """Return click rates whose mean is `rate`, from their logarithms."""
    return np.minimum(0.9, np.exp(appeal) * rate / np.exp(appeal).mean())


def visitors(rng, rounds):
    """Return contexts that say nothing about tastes."""
    devices, hours = rng.integers(3, size=rounds), rng.integers(24, size=rounds).tolist()
    return [{"device": DEVICES[d], "hour": h} for d, h in zip(devices, hours, strict=True)]


def tastes(rng, periods, shape, memory):
    """Return standard normal tastes that forget their past over `memory` periods."""
    values, kept = rng.standard_normal((periods, *shape)), np.exp(-1 / memory)
    for period in range(1, periods):
        values[period] = kept * values[period - 1] + np.sqrt(1 - kept**2) * values[period]
    return values


def segments(rng, items=30, slots=3, rounds=100_000, kinds=4, rate=0.03, memory=100, spread=0.8):
    """Each segment has tastes of its own, which drift; the device and the hour are noise."""
    appeal = spread * tastes(rng, 100, (kinds, items), memory) + 0.4 * rng.standard_normal(items)
    segment, contexts = rng.integers(kinds, size=rounds), visitors(rng, rounds)
    for context, kind in zip(contexts, segment, strict=True):
        context["segment"] = f"s{kind}"
    situation = np.arange(rounds) * 100 // rounds * kinds + segment
    rates = scaled(appeal, rate).reshape(-1, items)
    return World(featureless(items), slots, contexts, rates, situation, {})


def churn(rng, items=30, slots=3, rounds=60_000, every=100, topics=8, rate=0.03, own=0.25):
    """The oldest item gives way to a new one. Its topic and its price predict its appeal."""
    periods = rounds // every
    ever = items + periods
    topic, price = rng.integers(topics, size=ever), rng.standard_normal(ever)
    appeal = 0.7 * rng.standard_normal(topics)[topic] - 0.4 * price
    appeal += own * rng.standard_normal(ever)
    known = [
        {"topic": f"t{t}", "price": round(20 * float(np.exp(p / 2)), 2)}
        for t, p in zip(topic, price, strict=True)
    ]
    age = np.arange(ever) - np.arange(periods)[:, None]
    rates = scaled(appeal, rate) * ((age >= 0) & (age < items))
    changes = {
        p * every: ({items + p - 1: known[items + p - 1]}, [p - 1]) for p in range(1, periods)
    }
    first = dict(enumerate(known[:items]))
    return World(first, slots, [{}] * rounds, rates, np.arange(rounds) // every, changes)


def noise(rng, items=100, slots=5, rounds=50_000, rate=0.03, memory=np.inf, words=4):
    """Everyone has the same tastes; the context, with a user id and some words, is noise."""
    rates, contexts = scaled(0.8 * tastes(rng, 100, (items,), memory), rate), visitors(rng, rounds)
    users = rng.integers(20_000, size=rounds)
    texts = rng.zipf(1.2, (rounds, words))
    for context, user, said in zip(contexts, users, texts.tolist(), strict=True):
        context |= {"user": f"u{user}", "words": [f"w{word}" for word in said]}
    return World(featureless(items), slots, contexts, rates, np.arange(rounds) * 100 // rounds, {})


def bibtex(shared, rng):
    """One pass over the documents, showing 5 tags for each one's words."""
    with gzip.open(shared / "data/context/bibtex.jsonl.gz") as lines:
        documents = list(map(json.loads, lines))
    tags = sorted({tag for document in documents for tag in document["tags"]})
    rates = np.array([np.isin(tags, document["tags"]) for document in documents], float)
    order = rng.permutation(len(documents))
    contexts = [{"words": documents[row]["words"]} for row in order]
    return World(featureless(len(tags)), 5, contexts, rates, order, {})


class Ours:
    """The default settings; a `blind` one is given no features."""

    def __init__(self, world, seed, blind=False):
        self.blind = blind
        self.bandit = SlateBandit(self.told(world.items), world.slots, seed=seed)

    def told(self, items):
        return list(items) if self.blind else items

    def change(self, added, removed):
        self.bandit.add(self.told(added))
        self.bandit.remove(removed)

    def choose(self, context):
        self.slate = self.bandit.choose(None if self.blind else context)
        return self.slate.items

    def learn(self, rewards):
        self.bandit.learn(self.slate, rewards)


def vw_text(features):
    """Numbers become categories if they are whole, and logarithms if not, as its users advise."""
    words = []
    for name, value in features.items():
        if isinstance(value, float):
            words.append(f"{name}:{np.log(value):.4f}")
        else:
            words += [f"{name}={v}" for v in (value if isinstance(value, list) else [value])]
    return " ".join(words)


class VowpalWabbit:
    """Conditional contextual bandits; each item's example is parsed once."""

    def __init__(self, world, seed, options):
        self.model = vw.Workspace(["--ccb_explore_adf", f"--random_seed={seed}", *options.split()])
        self.parse, self.actions = vw.TextFormatParser(self.model).parse_line, {}
        self.asked, self.told = (
            [self.parse("ccb slot |") for _ in range(world.slots)] for _ in "ab"
        )
        self.change(world.items, [])

    def change(self, added, removed):
        for item, features in added.items():
            self.actions[item] = self.parse(f"ccb action |A item{item} {vw_text(features)}")
        for item in removed:
            del self.actions[item]
        self.ids = list(self.actions)

    def choose(self, context):
        self.shared = [self.parse(f"ccb shared |U {vw_text(context)}"), *self.actions.values()]
        self.drawn = [slot[0] for slot in self.model.predict_one(self.shared + self.asked)]
        return [self.ids[action] for action, _ in self.drawn]

    def learn(self, rewards):
        for slot, drawn, reward in zip(self.told, self.drawn, rewards, strict=True):
            slot.set_label(vw.CCBLabel(vw.CCBExampleType.Slot, outcome=(-reward, [drawn])))
        self.model.learn_one(self.shared + self.told)


def run(world: World, make: Callable, seed: int) -> tuple[float, float, float]:
    """Return the expected clicks, those missed against each round's best slate, and the speed."""
    luck = np.random.default_rng([seed, 1]).random((len(world.contexts), world.slots)).tolist()
    learner, rates, clicks = make(world, seed), world.rates.tolist(), 0.0
    start = clock()
    for t, (context, row) in enumerate(zip(world.contexts, world.situation.tolist(), strict=True)):
        if t in world.changes:
            learner.change(*world.changes[t])
        shown = [rates[row][item] for item in learner.choose(context)]
        learner.learn([float(u < rate) for u, rate in zip(luck[t], shown, strict=True)])
        clicks += sum(shown)
    speed = len(luck) / (clock() - start)
    best = np.sort(world.rates)[:, -world.slots :].sum(axis=1)[world.situation].sum()
    return clicks, best - clicks, speed


SQUARE = "-q UA --squarecb --gamma_scale"
SPARSE_CLICKS = [
    f"{SQUARE} 1000",
    f"{SQUARE} 1000 -l 0.02",
    f"{SQUARE} 100 -l 0.02",
    f"{SQUARE} 100 -l 0.003",
    f"{SQUARE} 10 -l 0.02",
    "-q UA --epsilon 0.1 -l 0.02",
]
SETTINGS = {
    "bibtex": [f"{SQUARE} 1000 -b 22", f"{SQUARE} 1000 -b 22 -l 0.1"],
    "segments": SPARSE_CLICKS,
    "churn": SPARSE_CLICKS,
}


def best_of_vw(name, worlds, cache):
    """Return Vowpal Wabbit's best options, and its results with them on each seed."""
    kept = json.loads(cache.read_text()) if cache and cache.exists() else {}

    def result(options, seed):
        if (key := f"{name}, seed {seed}, {options}") not in kept:
            kept[key] = run(worlds[seed], partial(VowpalWabbit, options=options), seed)
            if cache:
                cache.write_text(json.dumps(kept, indent=1))
        return kept[key]

    best = max(SETTINGS[name], key=lambda options: result(options, SEEDS[0])[0])
    return best, [result(best, seed) for seed in SEEDS]


def show(world, learner, results):
    clicks, missed, speed = np.mean(results, axis=0)
    each = ", ".join(f"{result[1]:,.0f}" for result in results)
    print(f"| {world} | {learner} | {clicks:,.0f} | {missed:,.0f} | {each} | {speed:,.0f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--cache", type=Path)
    parser.add_argument("--worlds", nargs="+")
    parser.add_argument("--only", choices=["ours", "vw"])
    arguments = parser.parse_args()
    makers = {
        "segments": segments,
        "churn": churn,
        "bibtex": partial(bibtex, arguments.shared),
        "noise": noise,
        "noise-drift": partial(noise, memory=30),
        "noise-text": partial(noise, words=60),
    }
    print("| World | Learner | Clicks | Missed | Missed, by seed | Rounds a second |")
    print("|---|---|--:|--:|--:|--:|")
    for name in arguments.worlds or makers:
        worlds = {seed: makers[name](np.random.default_rng(seed)) for seed in SEEDS}
        if arguments.only != "vw":
            for label, make in ("with features", Ours), ("without", partial(Ours, blind=True)):
                first = worlds[SEEDS[0]]
                brief = {"contexts": first.contexts[:2000], "situation": first.situation[:2000]}
                run(first._replace(**brief), make, 0)  # compiles
                show(name, label, [run(worlds[seed], make, seed) for seed in SEEDS])
        if arguments.only != "ours" and name in SETTINGS:
            options, results = best_of_vw(name, worlds, arguments.cache)
            show(name, f"VW `{options}`", results)


if __name__ == "__main__":
    main()
