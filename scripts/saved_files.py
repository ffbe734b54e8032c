"""Write a saved window of each algorithm, in today's format, to tests/fixtures/.

    python scripts/saved_files.py

Run it once for each new format. The files of a released format never change: they prove that
later releases still read it.
"""

import json
from pathlib import Path

import numpy as np

from slatebandit import SlateBandit, Window, storage

ALGORITHMS = ["auto", "mw", "mw-ix", "mw-share", "comband"]
FOLDER = Path(__file__).parents[1] / "tests" / "fixtures" / f"format-{storage.FORMAT}"


def lived_in(algorithm: str) -> Window:
    """Return a window with some history and some rounds pending."""
    items, rng = ["mars", "tennis", "rates", "opéra", 7, "007"], np.random.default_rng(0)
    totals = algorithm == "comband"
    rules = (
        {} if totals else {"groups": {"mars": "science", 7: "science"}, "quotas": {"science": 1}}
    )
    bandit = SlateBandit(items, 2, ordered=not totals, algorithm=algorithm, seed=0, **rules)
    window = Window(bandit, seconds=5)
    for now in range(300):
        if now == 200 and not totals:
            window.bandit.remove(["rates"])
            window.bandit.add(["comet"], groups={"comet": "science"})
        slate = window.choose(now=now)
        clicks = [float(rng.random() < (0.6 if item == "mars" else 0.1)) for item in slate.items]
        window.reward(slate.id, sum(clicks) if totals else clicks, now)
    return window


def main() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    expected = {}
    for algorithm in ALGORITHMS:
        window = lived_in(algorithm)
        window.save(FOLDER / f"{algorithm}.bandit")
        expected[algorithm] = {
            "items": window.bandit.items,
            "probabilities": window.bandit.probabilities().round(9).tolist(),
            "pending": [(closed.slate.id, closed.rewards) for closed in window.close(1e9)],
        }
    lines = [f" {json.dumps(name)}: {json.dumps(facts)}" for name, facts in expected.items()]
    (FOLDER / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


if __name__ == "__main__":
    main()
