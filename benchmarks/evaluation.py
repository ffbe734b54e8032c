"""Measures `evaluate`: its intervals' coverage and width, its memory, and obp beside it.

    python benchmarks/evaluation.py SHARED [coverage] [width] [samples] [speed] [memory]

SHARED holds arena.py and data/logs. `samples` and `speed` need obp, which may be installed
without PyTorch: its NumPy estimators never call it, so a stand-in satisfies the imports.
"""

import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import polars as pl
from arena_path import load_arena

from slatebandit import SlateBandit, evaluate, geometry
from slatebandit.evaluation.evidence import Evidence
from slatebandit.logs.reading import read_log

ITEMS, SLOTS = 20, 3


def obp_estimators():
    if "torch" not in sys.modules and importlib.util.find_spec("torch") is None:
        torch = MagicMock(Tensor=type("Tensor", (), {}), **{"utils.data.Dataset": object})
        sys.modules.update(dict.fromkeys(("torch", "torch.nn", "torch.optim"), torch))
    from obp import ope

    return (
        ope.InverseProbabilityWeighting(),
        ope.SelfNormalizedInverseProbabilityWeighting(),
        ope.DoublyRobust(),
    )


def uniform_log(path: Path, rounds: int, slots: int) -> tuple[np.ndarray, np.ndarray]:
    """Write a log of uniform play at 3% click rates, and return its slates and rewards."""
    slates = geometry.sample(np.full((slots, ITEMS), 1 / ITEMS), rounds, seed=0)
    rewards = (np.random.default_rng(0).random(slates.shape) < 0.03).astype(np.int8)
    round, slot = np.indices(slates.shape, np.int32)
    columns = {"round": round, "slot": slot, "item": slates, "reward": rewards}
    frame = pl.DataFrame({name: values.ravel() for name, values in columns.items()})
    frame.with_columns(propensity=1 / ITEMS).write_csv(path)
    return slates, rewards


def coverage(shared: Path, _: Path, runs: int = 500, looks: int = 200, batch: int = 100) -> None:
    arena, slots = load_arena(shared / "arena.py"), np.arange(SLOTS)
    targets = {"uniform": np.full((SLOTS, ITEMS), 1 / ITEMS), "fixed list": np.eye(SLOTS, ITEMS)}
    missed, size = np.zeros((runs, len(targets), 3), bool), np.ones(batch)
    for run in range(runs):
        rng, bandit = np.random.default_rng(run), SlateBandit(ITEMS, SLOTS, seed=run)
        evidence, sums = [Evidence()] * len(targets), np.zeros((len(targets), 4))
        for look, rates in enumerate(arena.drift(rng, ITEMS, looks), 1):
            means, logger = np.outer(arena.FADING[:SLOTS], rates), bandit.probabilities()
            slates = bandit.choose_many(batch)
            rewards = 1.0 * (rng.random((batch, SLOTS)) < means[slots, slates.items])
            bandit.learn(slates, rewards)
            for j, target in enumerate(targets.values()):
                weights = target[slots, slates.items] / slates.propensities
                terms = (weights * rewards).mean(axis=1)
                evidence[j] = evidence[j].after(
                    weight=weights.mean(axis=1),
                    weighted=terms,
                    earned=rewards.mean(axis=1),
                    size=size,
                )
                truths = (target * means).sum() / SLOTS, ((target - logger) * means).sum() / SLOTS
                sums[j] += [*truths, terms.mean(), np.square(terms).mean()]
                value, lead, mean, square = sums[j] / look
                (a, b), (c, d) = evidence[j].value(0.05), evidence[j].difference(0.05)
                usual = 1.96 * np.sqrt((square - mean**2) / (look * batch))
                missed[run, j] |= [
                    not a <= value <= b,
                    not c <= lead <= d,
                    abs(mean - value) > usual,
                ]
    print(f"Runs of {runs} that ever miss, in {looks} looks at {looks * batch:,} rounds")
    for name, (value, lead, usual) in zip(targets, missed.sum(axis=0), strict=True):
        print(f"  {name}: interval {value}, difference {lead}, the usual interval {usual}")


def width(_: Path, path: Path, rounds: int = 200_000) -> None:
    for slots in 1, 3, 5:
        slates, rewards = uniform_log(path, rounds, slots)
        log, fixed = read_log(path), ITEMS * (slates == range(slots))
        for name, policy, weights in ("uniform", "uniform", 1), ("fixed list", range(slots), fixed):
            usual = 2 * 1.96 * (weights * rewards).mean(axis=1).std() / np.sqrt(rounds)
            ratio = np.ptp(evaluate(log, policy).interval) / usual
            print(f"{slots} slots, {name}: {ratio:.2f} times the usual width")


def samples(shared: Path, _: Path) -> None:
    for path in sorted((shared / "data/logs/obd").glob("*.csv.gz")):
        frame, log = pl.read_csv(path), read_log(path)
        items, worst = frame["item_id"].max() + 1, 0.0
        random = geometry.project(np.random.default_rng(0).random((3, items)))
        uniform, fixed = np.full((3, items), 1 / items), np.eye(3, items)
        for policy, table in ("uniform", uniform), ("top:0,1,2", fixed), (random, random):
            ours = evaluate(log, policy)
            for estimator, value in zip(obp_estimators(), (ours.ips, ours.snips), strict=False):
                theirs = estimator.estimate_policy_value(
                    reward=frame["click"].to_numpy(),
                    action=frame["item_id"].to_numpy(),
                    position=frame["position"].to_numpy() - 1,
                    pscore=frame["propensity_score"].to_numpy(),
                    action_dist=np.broadcast_to(table.T, (len(frame), items, 3)),
                )
                worst = max(worst, abs(theirs - value))
        print(f"{path.name}: differs from obp by at most {worst:.1e}")
    for path in sorted((shared / "data/logs/vw").glob("*json")):
        print(f"{path.name}: uniform play is {evaluate(path, 'uniform')}")


def least_time(job, repeats: int = 3) -> float:
    """Return the least processor time, over all threads."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return min(times)


def speed(_: Path, path: Path, rounds: int = 200_000, slots: int = 5) -> None:
    """obp gets its reward model for nothing, and its tables as views that take no memory."""
    import pandas

    estimators, shape = obp_estimators(), (rounds * slots, ITEMS, slots)
    uniform_log(path, rounds, slots)

    def theirs(frame, resamples: int) -> None:
        names = {"reward": "reward", "action": "item", "position": "slot", "pscore": "propensity"}
        given = {name: frame[column].to_numpy() for name, column in names.items()}
        given["action_dist"] = np.broadcast_to(np.eye(ITEMS, slots), shape)
        given["estimated_rewards_by_reg_model"] = np.broadcast_to(0.03, shape)
        for estimator in estimators:
            estimator.estimate_interval(**given, n_bootstrap_samples=resamples, random_state=0)

    log, frame, millions = read_log(path), pandas.read_csv(path), shape[0] / 1e6
    for source, ours, peer in (
        ("in memory", lambda: evaluate(log, range(slots)), lambda: theirs(frame, 100)),
        (
            "from CSV",
            lambda: evaluate(path, range(slots)),
            lambda: theirs(pandas.read_csv(path), 100),
        ),
    ):
        a, b = millions / least_time(ours), millions / least_time(peer)
        print(f"{source}: {a:.2f} million rows a second; obp {b:.3f}; ratio {a / b:.1f}")


def memory(_: Path, path: Path) -> None:
    # A child's peak starts from its parent's size, so another process writes the log.
    write = f"import evaluation; evaluation.uniform_log({str(path)!r}, 2_000_000, 5)"
    subprocess.run([sys.executable, "-c", write], cwd=Path(__file__).parent, check=True)
    command = [sys.executable, "-m", "slatebandit", "evaluate", path, "--json"]
    command += ["--policy", "uniform", "--policy", "top:0,1,2,3,4"]
    usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    assert usage[1] == 0
    peak, seconds = usage[2].ru_maxrss / 1024, usage[2].ru_utime + usage[2].ru_stime
    print(f"Ten million rows, two policies: {peak:.0f} MiB, {seconds:.1f} s of processor time")


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (memory, coverage, width, samples, speed)}
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[2:] or jobs:
            jobs[name](Path(sys.argv[1]), Path(folder) / "log.csv")
