"""Rounds a second of the textbook learners, beside river's Exp3 and plain NumPy.

    python benchmarks/exp3.py [--endurance]

A round is one choice and one update. Each figure is the best of five runs, in the process's own
time. The NumPy versions check no input. With --endurance, Exp3 also plays ten million rounds.
"""

import argparse
import math
from time import process_time as clock

import numpy as np
from river import bandit

from slatebandit import classic

HORIZON, SECONDS = 100_000, 0.1


def exp3(losses):
    learner, losses = classic.Exp3(len(losses), seed=0), losses.tolist()
    while True:
        arm = learner.choose()
        yield learner.update(arm, losses[arm])


def river_exp3(losses):
    n, rewards = len(losses), (1 - losses).tolist()
    gamma = min(1, math.sqrt(n * math.log(n) / ((math.e - 1) * HORIZON)))
    learner, arms = bandit.Exp3(gamma, seed=0), list(range(n))
    while True:
        arm = learner.pull(arms)
        yield learner.update(arm, rewards[arm])


def hedge(losses):
    learner = classic.Hedge(len(losses), HORIZON)
    while True:
        yield learner.probabilities()
        learner.update(losses)


def numpy_hedge(losses):
    totals, eta = np.zeros(len(losses)), math.sqrt(8 * math.log(len(losses)) / HORIZON)
    while True:
        weights = np.exp(eta * (totals.min() - totals))
        yield weights / weights.sum()
        totals += losses


def onto_ball(point):
    return point / max(1, math.sqrt(point @ point))


def onto_simplex(point):
    levels = (np.sort(point)[::-1].cumsum() - 1) / np.arange(1, len(point) + 1)
    return np.maximum(point - levels.max(), 0)


def descent(losses, domain):
    learner = classic.OnlineGradientDescent(domain(len(losses)), HORIZON)
    gradient = losses / np.linalg.norm(losses)
    while True:
        yield learner.choose()
        learner.update(gradient)


def numpy_descent(losses, project):
    point, gradient = project(0 * losses), losses / np.linalg.norm(losses)
    while True:
        yield point
        point = project(point - 2 / math.sqrt(HORIZON) * gradient)


def bandit_descent(losses):
    learner = classic.BanditGradientDescent(classic.Ball(len(losses)), HORIZON, seed=0)
    while True:
        point = learner.choose()
        yield learner.update(point, point[0])


def numpy_bandit_descent(losses):
    n, centre, rng = len(losses), 0 * losses, np.random.default_rng(0)
    delta = min(0.5, math.sqrt(n / 3) * HORIZON**-0.25)
    while True:
        direction = rng.standard_normal(n)
        direction /= math.sqrt(direction @ direction)
        yield (point := centre + delta * direction)
        centre -= point[0] / math.sqrt(HORIZON) * direction
        centre /= max(1, math.sqrt(centre @ centre) / (1 - delta))


def speed(rounds):
    """Return the rounds a second of a generator that plays one at each step."""
    next(rounds), next(rounds)  # compiles
    start, done = clock(), 0
    while clock() - start < SECONDS:
        for _ in range(100):
            next(rounds)
        done += 100
    return done / (clock() - start)


def endure(rounds=10_000_000, n=10):
    """Let one arm always win, and another after the first tenth of the rounds."""
    learner, paid = classic.Exp3(n, seed=0), 0
    for t in range(rounds):
        arm = learner.choose()
        loss = arm != (t >= rounds // 10)
        learner.update(arm, loss)
        paid += loss
    chances = learner.probabilities()
    print(
        f"After {rounds:,} rounds the chances sum to {chances.sum():.12f}, the new best arm has "
        f"{chances[1]:.6f}, and regret is {paid - rounds // 10:,} "
        f"(bound on its mean: {learner.regret_bound(rounds):,.0f})."
    )


RACES = {
    "`Exp3`, against river": (exp3, river_exp3),
    "`Hedge`": (hedge, numpy_hedge),
    "`OnlineGradientDescent`, ball": (
        lambda losses: descent(losses, classic.Ball),
        lambda losses: numpy_descent(losses, onto_ball),
    ),
    "`OnlineGradientDescent`, simplex": (
        lambda losses: descent(losses, classic.Simplex),
        lambda losses: numpy_descent(losses, onto_simplex),
    ),
    "`BanditGradientDescent`, ball": (bandit_descent, numpy_bandit_descent),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--endurance", action="store_true")
    endurance = parser.parse_args().endurance
    print("| Learner | n | Rounds a second | Peer's | Ratio |\n|---|--:|--:|--:|--:|")
    for name, players in RACES.items():
        for n in 10, 1_000:
            losses = np.random.default_rng(0).random(n)
            runs = [[speed(player(losses)) for player in players] for _ in range(5)]
            ours, theirs = np.max(runs, axis=0)
            print(f"| {name} | {n:,} | {ours:,.0f} | {theirs:,.0f} | {ours / theirs:.1f} |")
    if endurance:
        endure()


if __name__ == "__main__":
    main()
