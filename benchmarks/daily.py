"""The daily loop of `choose` and `fit` through files, beside the library with the same batches.

python benchmarks/daily.py PATH/arena.py
"""

import argparse
import contextlib
import io
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from arena_path import load_arena

from slatebandit import SlateBandit
from slatebandit.cli import main as command


def missed(arena, rates, attention, day, seed):
    """Play a day at a time: `day(rounds)` is a generator that yields slates and is sent clicks."""
    rng, total = np.random.default_rng(seed), 0.0
    for today in rates:
        by_round = np.repeat(today, arena.BATCH, axis=0)
        steps = day(len(by_round))
        chances = np.take_along_axis(by_round, next(steps), axis=1) * attention
        total += (np.sort(by_round)[:, -arena.SLOTS :] @ np.sort(attention)).sum() - chances.sum()
        with contextlib.suppress(StopIteration):
            steps.send(1 * (rng.random(chances.shape) < chances))
    return total


def in_memory(bandit, _):
    def day(rounds):
        slates = bandit.choose_many(rounds)
        bandit.learn(slates, (yield slates.items))

    return day


def through_files(bandit, folder):
    model, log = f"{folder}/model", f"{folder}/day.csv"
    bandit.save(model)

    def day(rounds):
        command(["choose", model, "-n", str(rounds), "--out", log])
        frame = pl.read_csv(log)
        clicks = yield frame["item"].to_numpy().reshape(rounds, -1)
        frame.with_columns(reward=clicks.ravel()).write_csv(log)
        with contextlib.redirect_stdout(io.StringIO()):
            command(["fit", log, "--out", model])

    return day


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("arena", type=Path)
    parser.add_argument("--days", type=int, default=100)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    arena = load_arena(arguments.arena)
    print("| World | Slates | Library | Files | Ratio |\n|---|---|--:|--:|--:|")
    for name in ("switch", "retail"):
        for kind, attention in [("unordered", arena.FLAT), ("ordered", arena.FADING)]:
            totals = np.zeros(2)
            for seed in range(arguments.seeds):
                rates = arena.WORLDS[name](np.random.default_rng(seed))
                for index, way in enumerate([in_memory, through_files]):
                    bandit = SlateBandit(
                        rates.shape[1], arena.SLOTS, ordered=kind == "ordered", seed=seed
                    )
                    with tempfile.TemporaryDirectory() as folder:
                        days = np.array_split(rates, arguments.days)
                        totals[index] += missed(arena, days, attention, way(bandit, folder), seed)
            library, files = totals / arguments.seeds
            print(f"| `{name}` | {kind} | {library:,.0f} | {files:,.0f} | {files / library:.2f} |")


if __name__ == "__main__":
    main()
