"""Memory under a long run of decisions, and the time to restart after `kill -9`.

    python benchmarks/restart.py [--decisions 10000000] [--pending 1000000] [--db URL]

64 clients call the engine, one slate at a time, with K = 100 and s = 5; one slate in ten earns a
click. The clock advances so that `--pending` rounds are open at once. The process is then killed,
and a new one is timed from its start to its first decision. Linux only.
"""

import argparse
import asyncio
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CLIENTS, WINDOW, NAME = 64, 600, "restart-benchmark"


def resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


async def load(db: str, decisions: int, pending: int) -> None:
    from slatebandit.service.engine import Engine

    made, marks = 0, [(time.perf_counter(), time.process_time())]
    engine = await Engine.open(db, clock=lambda: made * WINDOW / pending)
    settings = {"items": [f"item-{j}" for j in range(100)], "slots": 5, "window_seconds": WINDOW}
    await engine.create(NAME, settings)

    async def client(goal: int) -> None:
        nonlocal made
        while made < goal:
            made += 1
            (slate,) = await engine.choose(NAME)
            if slate.number % 10 == 0:
                await engine.reward(NAME, slate.id, {slate.items[0]: 1})

    print("| Decisions | Resident MB | Decisions a second | CPU µs each |\n|---:|---:|---:|---:|")
    for goal in range(step := decisions // 10, decisions + 1, step):
        await asyncio.gather(*(client(goal) for _ in range(CLIENTS)))
        marks.append((time.perf_counter(), time.process_time()))
        wall, cpu = (after - before for before, after in zip(*marks[-2:], strict=True))
        figures = f"{resident_megabytes():.0f} | {step / wall:,.0f} | {cpu / step * 1e6:.0f}"
        print(f"| {made:,} | {figures} |", flush=True)
    os.kill(os.getpid(), signal.SIGKILL)


async def restart(db: str, decisions: int, pending: int, launched: float) -> None:
    from slatebandit.service.engine import Engine

    imported = time.time(), time.process_time()
    engine = await Engine.open(db, clock=lambda: decisions * WINDOW / pending)
    await engine.choose(NAME)
    wall, cpu, status = time.time() - launched, time.process_time(), await engine.status(NAME)
    print(
        f"\nRestart with {status.progress.decisions:,} decisions, {status.pending:,} pending: "
        f"{wall:.1f} s (CPU {cpu:.1f} s), of which imports {imported[0] - launched:.1f} s "
        f"(CPU {imported[1]:.1f} s); {resident_megabytes():.0f} MB resident"
    )
    if "://" in db:
        await engine.delete(NAME)
    await engine.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--decisions", type=int, default=10_000_000)
    parser.add_argument("--pending", type=int, default=1_000_000)
    parser.add_argument("--db", help="a postgresql:// URL; by default, a temporary SQLite file")
    parser.add_argument("--stage", choices=["load", "restart"], help=argparse.SUPPRESS)
    parser.add_argument("--launched", type=float, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.stage == "load":
        asyncio.run(load(given.db, given.decisions, given.pending))
    elif given.stage == "restart":
        asyncio.run(restart(given.db, given.decisions, given.pending, given.launched))
    else:
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, *sys.argv, "--db", given.db or f"{folder}/ledger.db"]
            if subprocess.run([*command, "--stage=load"]).returncode != -signal.SIGKILL:
                sys.exit("the load did not run to its end")
            subprocess.run([*command, "--stage=restart", f"--launched={time.time()}"], check=True)
            if size := sum(file.stat().st_size for file in Path(folder).iterdir()):
                print(f"On disk: {size / given.decisions:.0f} bytes a decision")


if __name__ == "__main__":
    main()
