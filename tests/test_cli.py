import io
import json
import subprocess
import sys
from pathlib import Path

import pytest

from slatebandit.atomic import write_whole
from slatebandit.cli import main
from slatebandit.cli.output import progress_bar

SHORT = ["--slots", "2", "--periods", "20", "--rounds", "10", "--seeds", "2"]
COUNTS = "period,item,count\n9,a,3\n9,b,1\n9,c,1\n10,b,1\n10,c,2\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("shop.csv").write_text(COUNTS)
    return tmp_path


@pytest.fixture
def replay(capsys):
    def printed(*arguments):
        main(["replay", *arguments, *SHORT])
        out, err = capsys.readouterr()
        assert err == ""
        return out

    return printed


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "slatebandit", "replay", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "--slots" in result.stdout
    assert "cyclopts" in imported
    assert not imported & {"numpy", "numba", "polars", "matplotlib", "jinja2"}


def test_the_embedded_table_gives_the_same_table_each_time_unless_the_seed_changes(replay):
    first = replay()
    for word in ("US girls' names", "auto", "mw", "thompson", "uniform", "best fixed slate", "±"):
        assert word in first
    assert replay() == first != replay("--seed", "1")


def test_json_is_all_that_is_printed_also_with_a_report(replay, folder):
    result = json.loads(replay("shop.csv", "--json", "--report", "page.html"))
    assert {"auto", "mw", "thompson", "uniform"} <= result["learners"].keys()
    for totals in result["learners"].values():
        # 200 rounds of two slots, in which the best slates average 10% a slot.
        assert totals["clicks"] + totals["missed_clicks"] == pytest.approx(40)
    assert "<svg" in Path("page.html").read_text(encoding="utf-8")
    assert {path.name for path in folder.iterdir()} == {"shop.csv", "page.html"}


def test_ordered_gives_the_second_slot_less_attention(replay):
    result = json.loads(replay("shop.csv", "--json", "--ordered"))
    first, second = 3 / 5 + 2 / 3, 1 / 5 + 1 / 3
    expected = 40 * (first + second * 2**-0.7) / (first + second)
    assert result["best_slate_of_each_period"]["clicks"] == pytest.approx(expected)


def test_events_in_named_columns_score_as_their_counts_do(replay):
    events = ["10,c", "9,a", "9,a", "9,b", "10,b", "9,c", "10,c", "9,a"]
    Path("events.csv").write_text("\n".join(["week,product", *events]))
    named = replay("events.csv", "--json", "--period", "week", "--item", "product")
    assert json.loads(named)["learners"] == json.loads(replay("shop.csv", "--json"))["learners"]


def test_a_file_name_is_not_read_as_markup(replay):
    Path("[red]shop.csv").write_text(COUNTS)
    assert "[red]shop.csv" in replay("[red]shop.csv")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("absent.csv", "absent.csv"),
        ("shop.csv --slots 4", "4 slots"),
        ("shop.csv --slots 0", "0 slots"),
        ("shop.csv --slots two", "two"),
        ("shop.csv --item product", "product"),
        ("--seeds 0", "seeds is 0"),
        ("--seed -1", "seed is -1"),
        ("--periods 0", "periods is 0"),
        ("--rounds 1000000000", "rounds is 1,000,000,000"),
        ("--colour", "--colour"),
        ("--report absent/page.html", "no folder"),
        ("--report .", "not an ordinary file"),
        ("shop.csv --slots 2 --report ./shop.csv", "it is the input"),
        ("shop.csv --slots 4 --report page.html", "4 slots"),
    ],
)
def test_bad_input_gets_one_line_before_anything_is_played(
    arguments, cause, capsys, folder, monkeypatch
):
    monkeypatch.setattr(
        "slatebandit.replay.comparison.replay_once", lambda *_: pytest.fail("played")
    )
    with pytest.raises(SystemExit, match="2"):
        main(["replay", *arguments.split()])
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert cause in err
    assert [path.read_text() for path in folder.iterdir()] == [COUNTS]


def test_a_write_that_fails_leaves_the_old_file_and_no_other(folder):
    with pytest.raises(UnicodeEncodeError):
        write_whole(Path("shop.csv"), "half \ud800")
    assert [path.read_text() for path in folder.iterdir()] == [COUNTS]


def test_progress_is_shown_on_a_terminal(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr", terminal := Terminal())
    with progress_bar("Replaying", 2) as advance:
        advance()
    assert "50%" in terminal.getvalue()
