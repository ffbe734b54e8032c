import csv
from datetime import UTC, datetime

import numpy as np
import pytest
from test_logs import contexts_of, rounds_of

from slatebandit import LogWriter, SlateBandit, read_log
from slatebandit.logs.writing import CSV_HEADER, rounds_to_csv

IDS = [
    "=1+1",
    "'=1+1",
    "''@x",
    "+",
    "-a",
    "-5",
    "'-5",
    "<b>",
    "007",
    7,
    "'t",
    'a,"b"\nc',
    " x ",
    "'",
]
NAMES = [kind + packed for kind in ("a.csv", "a.jsonl", "a.parquet") for packed in ("", ".gz")]


def bandit(items="abcde", slots=2, **settings):
    return SlateBandit(list(items), slots, algorithm="mw", seed=0, **settings)


def rows(slate, rewards):
    cells = zip(map(str, slate.items), slate.propensities, rewards, strict=True)
    return [(slot, *cell) for slot, cell in enumerate(cells) if cell[2] is not None]


@pytest.mark.parametrize("name", NAMES)
def test_what_is_written_reads_back_as_itself(tmp_path, name):
    slates = bandit(IDS, len(IDS)).choose_many(3)
    rewards = np.random.default_rng(0).normal(size=slates.items.shape)
    with LogWriter(tmp_path / name) as writer:
        writer.write(slates[0], rewards[0])
        writer.write(slates[1:], rewards[1:])
    log = read_log(tmp_path / name)
    assert rounds_of(log) == list(map(rows, slates, rewards))
    assert (log.notes, log.numbered, log.has_contexts) == ([], False, False)


@pytest.mark.parametrize("name", NAMES[::2])
def test_contexts_times_pins_and_unseen_slots_are_kept(tmp_path, name):
    contexts = [{'k"': "=é\n", "n": 1.5}, None, "12", 12, "plain", [1, "a"], -1]
    slates = bandit(slots=3).choose_many(7, contexts, pinned={1: "a"}, exclude=["b"])
    with LogWriter(tmp_path / name) as writer:
        writer.write(slates[1:], [[1, 0, None]] * 6, time=datetime(2024, 1, 2, tzinfo=UTC))
        writer.write(slates[0], {"a": 1}, time=1e9)
    log = read_log(tmp_path / name)
    assert contexts_of(log) == contexts
    assert rounds_of(log) == list(map(rows, slates, [[0, 1, 0]] + [[1, 0, None]] * 6))
    assert log.candidates[:3].tolist() == [3, 1, 3]


def test_the_streamed_text_is_the_file_and_holds_no_formula(tmp_path):
    slates = bandit(IDS, len(IDS), ordered=False).choose_many(2)
    with LogWriter(tmp_path / "a.csv") as writer:
        writer.write(slates, np.ones(slates.items.shape), time=5.5)
    text = CSV_HEADER + rounds_to_csv((slate, [1] * len(IDS), 5.5) for slate in slates)
    assert text.encode() == (tmp_path / "a.csv").read_bytes()
    cells = {cell for row in csv.reader(text.splitlines(True)) for cell in row}
    assert {cell for cell in cells if cell.startswith(tuple("=+-@"))} == {"-5"}
    assert not read_log(tmp_path / "a.csv").ordered
    assert rounds_to_csv([]) == ""


@pytest.mark.parametrize("name", NAMES[:4])
def test_appending_adds_rounds_and_keeps_them_after_an_error(tmp_path, name):
    slates = bandit().choose_many(3)

    def log_then_fail(slate):
        with LogWriter(tmp_path / name, append=True) as writer:
            writer.write(slate, [0, 1])
            writer.write(slate, [0])

    for slate in slates:
        with pytest.raises(ValueError, match="1 rewards"):
            log_then_fail(slate)
    assert rounds_of(read_log(tmp_path / name)) == [rows(slate, [0, 1]) for slate in slates]


def test_a_failure_leaves_the_file_that_was_there(tmp_path):
    (path := tmp_path / "a.csv").write_text("mine,own\n")
    with pytest.raises(ValueError, match="nan"), LogWriter(path) as writer:
        writer.write(bandit().choose(), [0, float("nan")])
    with pytest.raises(ValueError, match="append to another file"):
        LogWriter(path, append=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine,own\n"]


def test_rewards_left_empty_must_be_filled_in_before_reading(tmp_path):
    with LogWriter(tmp_path / "a.csv") as writer:
        writer.write(bandit().choose_many(2), None)
    with pytest.raises(ValueError, match="line 2: reward is empty; write 0"):
        read_log(tmp_path / "a.csv")


def test_misuse_is_refused_with_the_remedy(tmp_path):
    with pytest.raises(ValueError, match=r"end it in \.csv"):
        LogWriter(tmp_path / "a.xlsx")
    with pytest.raises(ValueError, match="cannot be appended"):
        LogWriter(tmp_path / "a.parquet", append=True)
    with LogWriter(tmp_path / "a.csv") as writer:
        writer.write(bandit().choose(), [0, 1])
        with pytest.raises(ValueError, match="cannot mix"):
            writer.write(bandit(ordered=False).choose(), [0, 1])
    with pytest.raises(ValueError, match="is closed"):
        writer.write(bandit().choose(), [0, 1])
