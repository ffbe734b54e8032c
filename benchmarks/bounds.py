"""Every algorithm's bound, beside its regret on the hardest of several adversaries.

    python benchmarks/bounds.py

Prints the tables of docs/family.md and draws docs/family.png. The hardest adversary is picked on
some seeds and measured on others, so that picking does not inflate the figure.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import count, product
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from slatebandit import MWShare, SlateBandit, classic, play
from slatebandit.geometry import best_slate
from slatebandit.report.page import COLOURS, GREY, INK, chart_style

PICTURE = Path(__file__).parents[1] / "docs" / "family.png"
ITEMS, SLOTS, PHASES = 8, 2, 4
HORIZONS = (1_000, 4_000, 16_000)
LONG_HORIZONS = (16_000, 64_000, 256_000)  # a bound in T^¾ says nothing sooner
TRIALS, RUNS = 2, 10  # to pick an adversary, and to measure it
TAIL_TRIALS, TAIL_RUNS = 100, 1_000


@dataclass(frozen=True)
class Entry:
    """A learner and its game. With several phases, the comparator may change in each."""

    name: str
    make: Callable  # from a horizon and a seed
    shape: tuple[int, ...] = (ITEMS,)
    slots: int = 1
    phases: int = 1
    advised: bool = False
    horizons: tuple[int, ...] = HORIZONS

    def favourite(self, shift=0):
        """Return 1 on the coordinates of one slate, and 0 elsewhere."""
        rows = np.roll(np.eye(self.slots, self.shape[-1]), shift * self.slots, axis=1)
        return rows if len(self.shape) == 2 else rows.sum(axis=0)

    def best(self, totals):
        """Return the share of `totals` that the best slate, or the best policy, earns."""
        if self.advised:
            return max((totals * self.favourite(shift)).sum() for shift in range(ITEMS // SLOTS))
        slate = best_slate(totals, self.slots)
        return (totals[slate] if totals.ndim == 1 else totals[range(self.slots), slate]).sum()


def slates(algorithm, ordered, *, advised=False, phases=1):
    policies = [lambda _, j=j: list(range(j, j + SLOTS)) for j in range(0, ITEMS, SLOTS)] * advised
    make = partial(SlateBandit, ITEMS, SLOTS, ordered=ordered, policies=policies)
    return Entry(
        getattr(algorithm, "name", algorithm) + ", ordered" * ordered + ", policies" * advised,
        lambda horizon, seed: make(algorithm=algorithm, horizon=horizon, seed=seed),
        (SLOTS, ITEMS) if ordered else (ITEMS,),
        SLOTS,
        phases,
        advised,
    )


def online_descent(horizon, _):
    return classic.OnlineGradientDescent(classic.Simplex(ITEMS), horizon, gradient_bound=ITEMS**0.5)


def bandit_descent(horizon, seed):
    return classic.BanditGradientDescent(classic.Simplex(3), horizon, seed, gradient_bound=3**0.5)


KINDS = (False, True)
ENTRIES = [
    Entry("Hedge", lambda horizon, _: classic.Hedge(ITEMS, horizon)),
    Entry("Exp3", partial(classic.Exp3, ITEMS)),
    Entry("OnlineGradientDescent", online_descent),
    Entry("BanditGradientDescent", bandit_descent, (3,), horizons=LONG_HORIZONS),
    slates("comband", False),
    *(slates("mw", ordered, advised=advised) for advised, ordered in product(KINDS, KINDS)),
    *(slates("mw-ix", ordered) for ordered in KINDS),
    *(slates(MWShare(changes=SLOTS * (PHASES - 1)), ordered, phases=PHASES) for ordered in KINDS),
    *(slates("auto", ordered) for ordered in KINDS),
]


def gap(width, level, entry, rounds, phase, rng):
    """One slate is better by `width` × √(K/T), among rewards near 0, near 1, or tossed as coins."""
    lead = min(1, width * np.sqrt(entry.shape[-1] / rounds))
    means = (1 - lead) * level + lead * entry.favourite(phase)
    rewards = np.broadcast_to(means, (rounds, *entry.shape))
    return rng.random(rewards.shape) < rewards if 0 < level < 1 else rewards


def switch(share, entry, rounds, phase, rng):
    """One slate alone pays for a share of the rounds, and another for the rest."""
    first = round(share * rounds)
    return np.repeat(
        [entry.favourite(phase - 1), entry.favourite(phase)], [first, rounds - first], 0
    )


def decoys(stay, entry, rounds, phase, rng):
    """One slate pays ½ throughout, while three others take turns to pay 1 for `stay` rounds."""
    others = np.array([entry.favourite(phase + shift) for shift in (1, 2, 3)])
    return np.maximum(entry.favourite(phase) / 2, others[np.arange(rounds) // stay % 3])


def contrary(entry, totals, history):
    """Whatever the learner favours least pays, and is added to `totals`."""
    learner = history.learner
    weights = learner.probabilities() if hasattr(learner, "probabilities") else learner.choose()
    rewards = weights <= np.sort(weights, axis=None)[entry.slots - 1]
    totals += rewards
    return rewards


LEVELS = {0: "low", 0.5: "coins", 1: "high"}
OBLIVIOUS = {
    "fair coins": partial(gap, 0, 0.5),
    **{
        f"gap {width}, {name}": partial(gap, width, level)
        for width, (level, name) in product((1, 3, 9), LEVELS.items())
    },
    **{f"switch at {share:.0%}": partial(switch, share) for share in (0.2, 0.4)},
    "constant": partial(switch, 0),
    **{f"decoys of {stay}": partial(decoys, stay) for stay in (3, 30)},
}


def phases_of(entry, adversary, horizon, seed):
    rng, rounds = np.random.default_rng(seed), horizon // entry.phases
    return [OBLIVIOUS[adversary](entry, rounds, phase, rng) for phase in range(entry.phases)]


def regret(entry, adversary, horizon, seed):
    """Return the regret of one run, on rewards drawn afresh."""
    run = partial(play, partial(entry.make, horizon), rounds=horizon, seeds=1, seed=seed, points=1)
    if adversary not in OBLIVIOUS:
        totals = np.zeros(entry.shape)
        earned = run(partial(contrary, entry, totals)).earned.item()
        return entry.best(totals) - earned
    phases = phases_of(entry, adversary, horizon, seed)
    best = sum(entry.best(rewards.sum(axis=0)) for rewards in phases)
    return best - run(np.concatenate(phases)).earned.item()


def uniform_regret(entry, horizon):
    """Return the expected regret of uniform play on its own hardest adversary."""
    return max(
        sum(
            entry.best(rewards.sum(axis=0)) - entry.slots * len(rewards) * rewards.mean()
            for rewards in phases_of(entry, adversary, horizon, 0)
        )
        for adversary in OBLIVIOUS
    )


def hardest(entry, adversaries, horizon, score, trials, runs):
    """Return the adversary under which `score` of the regrets is greatest, and fresh regrets."""

    def regrets(adversary, seeds):
        return np.array([regret(entry, adversary, horizon, seed) for seed in seeds])

    def ranked(adversaries, seeds):
        return sorted(adversaries, key=lambda adversary: -score(regrets(adversary, seeds)))

    # A second heat, on more seeds, drops an adversary who led the first by luck.
    worst = ranked(ranked(adversaries, range(trials))[:3], range(trials, 4 * trials))[0]
    return worst, regrets(worst, range(4 * trials, 4 * trials + runs))


def print_row(*cells):
    texts = (cell if isinstance(cell, str) else f"{cell:,.0f}" for cell in cells)
    print("|", " | ".join(texts), "|", flush=True)


def measure(entry, axes):
    """Print an entry's row, and draw its panel."""
    horizons = entry.horizons
    adversaries = [*OBLIVIOUS, *["contrary"] * (entry.phases == 1)]
    found = [hardest(entry, adversaries, horizon, np.mean, TRIALS, RUNS) for horizon in horizons]
    means = [regrets.mean() for _, regrets in found]
    bounds = [entry.make(horizon, 0).regret_bound(horizon) for horizon in horizons]
    uniform = [uniform_regret(entry, horizon) for horizon in horizons]
    slope = np.polyfit(np.log(horizons), np.log(means), 1)[0]
    worst, regrets = found[-1]
    measured = f"{means[-1]:,.0f} ± {regrets.std(ddof=1) / np.sqrt(RUNS):,.0f}"
    print_row(entry.name, uniform[-1], bounds[-1], measured, f"{slope:.2f}", worst)

    axes.loglog(horizons, uniform, ":", color=GREY, label="uniform play")
    axes.loglog(horizons, bounds, "--", color=INK, label="proved bound")
    axes.loglog(horizons, means, "o-", color=COLOURS[0], label="hardest adversary found")
    axes.set_title(entry.name, fontsize=10)
    axes.set_xticks(horizons, [f"{horizon // 1000}k" for horizon in horizons])
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.minorticks_off()
    axes.grid(axis="y")


def print_tails():
    """Print the 99th percentile of regret, each on the adversary that makes it greatest."""
    horizon, tail = HORIZONS[-1], partial(np.quantile, q=0.99)
    print("\n| Learner | Bound | Mean | 99th percentile | Greatest | Hardest adversary |")
    print("|---|--:|--:|--:|--:|---|")
    for entry in (slates(algorithm, False) for algorithm in ("mw", "mw-ix")):
        worst, regrets = hardest(entry, OBLIVIOUS, horizon, tail, TAIL_TRIALS, TAIL_RUNS)
        bound = entry.make(horizon, 0).regret_bound(horizon)
        print_row(entry.name, bound, regrets.mean(), tail(regrets), regrets.max(), worst)


def print_reach():
    """Print the first power of ten at which uniform play breaks the default learner's bound."""
    for entry in (slates("auto", ordered) for ordered in KINDS):
        bound, rate = entry.make(None, 0).regret_bound, uniform_regret(entry, 1_000) / 1_000
        power = next(power for power in count() if bound(10**power) < rate * 10**power)
        print(f"\n{entry.name}: uniform play breaks the bound at 10^{power} rounds")


def main():
    print("| Learner | Uniform play | Bound | Measured | Slope | Hardest adversary |")
    print("|---|--:|--:|--:|--:|---|")
    with chart_style():
        figure = Figure((12, 7), layout="constrained")
        panels = figure.subplots(3, len(ENTRIES) // 3, sharey=True)
        for entry, axes in zip(ENTRIES, panels.flat, strict=True):
            measure(entry, axes)
        figure.legend(handles=axes.lines, loc="outside upper center", ncols=3)
        figure.supxlabel("horizon, in rounds", color=GREY)
        figure.supylabel("regret", color=GREY)
        figure.savefig(PICTURE, dpi=110)
    print_tails()
    print_reach()


if __name__ == "__main__":
    main()
