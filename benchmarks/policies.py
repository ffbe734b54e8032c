"""What the user's policies earn under `"auto"`, and what they cost.

    python benchmarks/policies.py

There are 100 items and 5 slots. Five items are clicked 30% of the time and the rest 3%. Which five
either depends on the visitor, in a way that only one policy knows, or never changes.
"""

import argparse

import numpy as np

from slatebandit import SlateBandit

ITEMS, SLOTS, POOR, KINDS, GOOD, BAD = 100, 5, 100, 50, 0.3, 0.03


def clicks(policies, liked, ordered, rounds, seed):
    """Return the expected clicks, as a share of those of always showing the visitor's five."""
    bandit = SlateBandit(ITEMS, SLOTS, ordered=ordered, policies=policies, seed=seed)
    rng, rates, earned = np.random.default_rng(seed), np.full((KINDS, ITEMS), BAD), 0.0
    np.put_along_axis(rates, liked, GOOD, axis=1)
    for _ in range(rounds // 20):
        visitors = rng.integers(KINDS, size=20)
        slates = bandit.choose_many(20, visitors.tolist())
        chances = rates[visitors[:, None], slates.items]
        bandit.learn(slates, rng.random(chances.shape) < chances)
        earned += chances.sum()
    return earned / (rounds * SLOTS * GOOD)


def trial(ordered, rounds, seed):
    """Return the share of the best policy's clicks, and the misses with poor ones and none."""
    rng = np.random.default_rng(1000 + seed)
    tables = rng.random((1 + POOR, KINDS, ITEMS)).argsort()[..., :SLOTS]
    excellent, *poor = [table.tolist().__getitem__ for table in tables]
    fixed = np.tile(tables[0, 0], (KINDS, 1))
    with_poor, alone = (1 - clicks(given, fixed, ordered, rounds, seed) for given in (poor, []))
    return clicks([*poor, excellent], tables[0], ordered, rounds, seed), with_poor, alone


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=100_000)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    print(
        "| Slates | Share of the excellent policy's clicks | Misses with poor policies, over none |"
    )
    print("|---|--:|--:|")
    for ordered in (False, True):
        runs = [trial(ordered, arguments.rounds, seed) for seed in range(arguments.seeds)]
        share, with_poor, alone = np.mean(runs, axis=0)
        print(
            f"| {'ordered' if ordered else 'unordered'} | {share:.1%} | {with_poor / alone:.2f} |"
        )


if __name__ == "__main__":
    main()
