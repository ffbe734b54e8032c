"""Rounds a second inside `play`, on an array, as multiples of the arena's Thompson sampler.

    python benchmarks/runner.py PATH/arena.py

The array holds clicks from the `stationary` world. Times are the process's own and cover the whole
call: making the learners, checking the array, playing, and finding the best slates in hindsight.
"""

import argparse
from pathlib import Path
from time import process_time as clock

import numpy as np
from arena_path import load_arena
from speed import peer_speed

from slatebandit import SlateBandit, play

ITEMS, SLOTS, ROUNDS, SEEDS = 100, 5, 200_000, 3


def our_speed(algorithm, ordered, clicks):
    def make(seed):
        settings = {"ordered": ordered, "algorithm": algorithm, "horizon": ROUNDS}
        return SlateBandit(ITEMS, SLOTS, seed=seed, **settings)

    play(make, clicks, rounds=100, seeds=1)  # compiles
    start = clock()
    play(make, clicks, seeds=SEEDS)
    return SEEDS * ROUNDS / (clock() - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("arena", type=Path)
    arena, rng = load_arena(parser.parse_args().arena), np.random.default_rng(0)
    rates = arena.stationary(rng, ITEMS, periods=1)[0]
    clicks = (rng.random((ROUNDS, ITEMS)) < rates).astype(float)
    peer = peer_speed(arena, rates, SLOTS, rng)
    print("| Learner | Rounds a second | Against Thompson |\n|---|--:|--:|")
    print(f"| Thompson, in its own loop | {peer:,.0f} | 1× |")
    for algorithm in ("mw", "mw-ix", "mw-share", "auto"):
        for ordered in (False, True):
            speed = our_speed(algorithm, ordered, clicks)
            print(f"| `{algorithm}`{', ordered' * ordered} | {speed:,.0f} | {speed / peer:.1f}× |")


if __name__ == "__main__":
    main()
