"""Start-up times and memory, each measured in a fresh process with a cache folder of its own.

python benchmarks/footprint.py
"""

import os
import subprocess
import sys
import tempfile
from time import perf_counter

FIRST_SLATE = "from slatebandit import SlateBandit; SlateBandit(100, 5).choose()"
MEMORY = """
import resource, sys, numpy as np
from slatebandit import SlateBandit
algorithm, ordered = sys.argv[1], sys.argv[2] == "ordered"
bandit = SlateBandit(10**6, 5, ordered=ordered, algorithm=algorithm, seed=0)
for _ in range(2):
    for _ in range(200):
        slates = bandit.choose_many(10_000)
        bandit.learn(slates, np.random.default_rng(slates.first).random((10_000, 5)) < 0.03)
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
"""


def main():
    with tempfile.TemporaryDirectory() as folder:

        def run(*arguments):
            cache = f"{folder}/{'replay' in arguments}"  # the demo starts from nothing too
            start, environment = perf_counter(), os.environ | {"NUMBA_CACHE_DIR": cache}
            printed = subprocess.check_output(
                [sys.executable, *arguments], env=environment, text=True
            )
            return perf_counter() - start, printed

        replay = "-m", "slatebandit", "replay", "--slots", "5", "--report", f"{folder}/report.html"
        print("| What | Measured |\n|---|--:|")
        for name, repeats, arguments in [
            ("A first slate, compiling", 1, ("-c", FIRST_SLATE)),
            ("`import` and a first slate, once compiled", 5, ("-c", FIRST_SLATE)),
            ("`slatebandit --help`", 5, ("-m", "slatebandit", "--help")),
            ("The demo, compiling", 1, replay),
            ("The demo again", 1, replay),
        ]:
            print(f"| {name} | {min(run(*arguments)[0] for _ in range(repeats)):.2f} s |")
        for algorithm in ("auto", "mw"):
            for kind in ("unordered", "ordered"):
                first, later = run("-c", MEMORY, algorithm, kind)[1].split()
                name = f"`{algorithm}`, a million items, 5 slots, {kind}: 2 and 4 million rounds"
                print(f"| {name} | {first} MB, {later} MB |")


if __name__ == "__main__":
    main()
