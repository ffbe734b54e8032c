import gzip
import json
import random
import re
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from slatebandit import formats, read_log

HEADER = "round,slot,item,propensity,reward\n"
CLEAN = HEADER + "a,0,007,0.5,1\na,1,7,0.25,0\nb,0,7,0.125,0\nb,1,x,1,0.5\n"
ROUNDS = [[(0, "007", 0.5, 1), (1, "7", 0.25, 0)], [(0, "7", 0.125, 0), (1, "x", 1, 0.5)]]


def rounds_of(log):
    chances = [None] * log.rows if log.propensity is None else log.propensity.tolist()
    items = [log.items[code] for code in log.item]
    rows = list(zip(log.slot.tolist(), items, chances, log.reward.tolist(), strict=True))
    return [rows[a:b] for a, b in zip(log.starts, log.starts[1:], strict=False)]


def contexts_of(log):
    return [log.context(t) for t in range(log.rounds)]


def with_column(name, *cells):
    return "".join(f"{a},{b}\n" for a, b in zip(CLEAN.split(), (name, *cells), strict=True))


@pytest.fixture(params=[1, 10**6], ids="blocks of {}".format)
def read(request, tmp_path, monkeypatch):
    """No result may depend on where the batches end."""
    monkeypatch.setattr(formats, "BLOCK_CHARACTERS", request.param)
    monkeypatch.setattr(formats, "PARQUET_ROWS", request.param)

    def read(content, **options):
        if isinstance(content, str | bytes):
            (tmp_path / "day").write_bytes(content.encode() if type(content) is str else content)
            content = str(tmp_path / "day")
        return read_log(content, **options)

    return read


def frame():
    return pl.read_csv(CLEAN.encode(), schema_overrides={"item": pl.String})


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(HEADER, "Round, SLOT ,Item,Propensity,Reward\n"),
        "Monday's slates, by slot\n\n" + CLEAN.replace("\nb,0", "\n\n,,,,\nb,0"),
        CLEAN.replace(",1\n", ",TRUE\n").replace(",0\n", ",FALSE\n"),
        CLEAN.replace("0.25", "25%").replace("0.125", "12.5 %"),
        CLEAN.replace(",1,7", ",2,7").replace(",1,x", ",2,x").replace(",0,", ",1,"),
        HEADER + "a,1,7,0.25,0\nb,1,x,1,0.5\na,0,007,0.5,1\nb,0,7,0.125,0\n",
        CLEAN.replace(HEADER, HEADER.strip() + ",time,context\n"),
        gzip.compress(CLEAN.encode(), mtime=0),
        frame().write_ndjson(),
        frame(),
        frame().lazy(),
        frame().cast({"item": pl.Categorical, "propensity": pl.Float32}),
        pd.DataFrame(frame().to_dict(as_series=False)),
        pd.DataFrame(frame().to_dict(as_series=False)).convert_dtypes().set_index("round"),
        pd.DataFrame(frame().to_dict(as_series=False) | {"item": ["007", 7, 7.0, "x"]}),
    ],
    ids=lambda content: type(content).__name__,
)
def test_a_log_reads_the_same_however_it_was_saved(read, content):
    log = read(content)
    assert rounds_of(log) == ROUNDS
    assert (log.items, log.slots, log.has_contexts) == (["007", "7", "x"], 2, False)
    assert log.fingerprints.tolist() == read(CLEAN).fingerprints.tolist()


def test_scattered_rows_are_gathered_as_a_plain_sort_would(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "BLOCK_CHARACTERS", 3000)
    rng, rows = random.Random(0), []
    for name in range(400):
        time, slots = rng.randrange(100), rng.sample(range(5), rng.randint(1, 5))
        rows += [(name, s, f"i{(s + name) % 9}", rng.random(), s, time, name) for s in slots]
    rng.shuffle(rows)
    text = "".join(",".join(map(str, row)) + "\n" for row in rows)
    (tmp_path / "day").write_text(HEADER.strip() + ",time,context\n" + text)
    met = {}
    for row in rows:
        met.setdefault(row[0], []).append(row)
    expected = sorted(met.values(), key=lambda rows: rows[0][5])
    log = read_log(tmp_path / "day")
    assert rounds_of(log) == [sorted(row[1:5] for row in rows) for rows in expected]
    assert contexts_of(log) == [rows[0][0] for rows in expected]
    assert [rows[line - 2][3] for line in log.lines] == log.propensity.tolist()


@pytest.mark.parametrize(
    ("late", "early"),
    [
        ("2024-01-31T09:30:00Z", "2024-01-31T10:00:00+01:00"),
        ("2024-01-31 09:30:00.2", "2024-01-31 09:30:00.1"),
        ("2024-01-31 09:30:00", "2024-01-31T10:00:00+01:00"),
        ("2024-02-01", "2024-01-31"),
        ("01.02.2024 09:00", "31.01.2024 10:00"),
        ("1/31/2024 1:00 PM", "1/31/2024 11:00 AM"),
        ("1706693400000", "1706693399"),
        ("10", "9"),
    ],
)
def test_rounds_come_in_time_order(read, late, early):
    assert rounds_of(read(with_column("time", late, late, early, early))) == ROUNDS[::-1]


def test_fingerprints_never_change(read):
    assert read(CLEAN).fingerprints.tolist() == [8499345487868794505, 14823221646457867577]
    timed = with_column("time", *["2024-01-31T09:30:00Z"] * 4)
    assert read(timed).fingerprints.tolist() == [17623816540271334115, 17407565176144954694]


def test_round_ids_that_are_also_item_ids_do_not_collide(read):
    rows = "1,0,2,1,0\n2,0,1,1,0\n3,0,3,1,0\n4,0,4,1,0\n"
    assert len(set(read(HEADER + rows).fingerprints)) == 4


def test_a_round_keeps_its_fingerprint_through_corrections_and_formats(read):
    moment = datetime(2024, 1, 31, 9, 30, 0, 5, UTC)
    prints = read(frame().with_columns(time=moment)).fingerprints.tolist()
    again = with_column("time", *["31.01.2024 09:30:00"] * 4).replace("0.5,1", "0.5,0")
    assert read(again).fingerprints.tolist() == prints
    assert read(frame().tail(2).with_columns(time=1706693400)).fingerprints.tolist() == prints[1:]
    dated = pd.DataFrame(frame().to_dict(as_series=False) | {"time": moment})
    dated["time"] = dated["time"].dt.tz_convert("Asia/Tokyo")
    assert read(dated).fingerprints.tolist() == prints


def test_round_numbers_that_restart_each_day_do_not_collide(read):
    monday, tuesday = (read(with_column("time", *[f"2024-01-0{d}"] * 4)) for d in (1, 2))
    assert not set(monday.fingerprints) & set(tuesday.fingerprints)
    assert not monday.numbered
    assert read(CLEAN).numbered
    assert read(CLEAN.replace("007", "y")).fingerprints[0] != read(CLEAN).fingerprints[0]


def test_slots_are_never_shifted_silently(read):
    theirs = HEADER + "a,1,x,0.5,1\na,2,y,0.5,0\n"
    assert read(theirs).slot.tolist() == [0, 1]
    assert "slot 1 is taken as the top" in read(theirs).notes[0]
    assert read(theirs, first_slot=0).slot.tolist() == [1, 2]
    ours = read(HEADER.strip() + ",ordered,candidates\na,1,x,0.5,1,true,2\n")
    assert (ours.slot.tolist(), ours.slots) == ([1], 2)
    assert "never seen" in ours.notes[0]
    with pytest.raises(ValueError, match=r"line 2: slot 0.* from 1"):
        read(CLEAN, first_slot=1)


def test_what_is_assumed_is_said(read):
    log = read(with_column("candidate", 3, 3, 3, 3))
    assert (log.ordered, log.candidates) == (True, None)
    assert [re.search("'(.*?)'", n)[1] for n in log.notes] == ["candidate", "ordered", "candidates"]
    log = read(frame().with_columns(ordered=False, candidates=9))
    assert (log.ordered, log.candidates.tolist(), log.notes) == (False, [9] * 4, [])


def test_a_log_may_lack_propensities(read):
    assert read(frame().drop("propensity")).propensity is None
    assert read(frame().with_columns(propensity=None)).propensity is None


def test_other_tables_are_read_by_naming_their_columns(read):
    text = CLEAN.replace(HEADER, "page view,rank,sku,p,ordered\n")
    names = {"round": "page_view", "slot": "rank", "item": "SKU", "propensity": "p"}
    assert rounds_of(read(text, columns=names | {"reward": "ordered"})) == ROUNDS
    log = read("item,reward\nx,1\nx,0\n", columns={"round": "none", "slot": "none"})
    assert rounds_of(log) == [[(0, "x", None, 1)], [(0, "x", None, 0)]]
    assert len(set(log.fingerprints)) == 2
    with pytest.raises(ValueError, match="the key 'items'"):
        read(CLEAN, columns={"items": "sku"})
    with pytest.raises(ValueError, match="no column 'when'"):
        read(CLEAN, columns={"time": "when"})
    with pytest.raises(TypeError, match="polars or pandas frame"):
        read([1, 2])


def test_contexts_are_json_text_or_columns_of_features(read):
    assert contexts_of(read(with_column("context", "", '"{""a"":1}"', "mobile", ""))) == [
        {"a": 1},
        "mobile",
    ]
    wide = frame().with_columns(u_zip=pl.lit("007"), u_age=pl.Series([30, 30, None, None]), k=0.5)
    expected = [{"u_zip": "007", "u_age": 30, "k": 0.5}, {"u_zip": "007", "k": 0.5}]
    assert contexts_of(read(wide, columns={"context": "u_*, k"})) == expected
    nested = wide.with_columns(context=pl.struct("u_zip", "u_age", "k"))
    assert contexts_of(read(nested)) == contexts_of(read(nested.write_ndjson()))[:1] + expected[1:]
    renamed = nested.rename({"context": "user"})
    assert contexts_of(read(renamed, columns={"context": "user"})) == expected


def test_open_bandit_files_are_read_as_they_are(read):
    log = read(
        ",timestamp,item_id,position,click,propensity_score,user_feature_0,user-item_affinity_0\n"
        "0,2020-05-01 00:01:03.5+00:00,12,3,0,0.04,c1,0.0\n"
        + "1,2020-05-01 00:01:04+00:00,5,1,1,0.2,d2,0.0\n"
        * 2
    )
    assert rounds_of(log) == [[(2, "12", 0.04, 0)], [(0, "5", 0.2, 1)], [(0, "5", 0.2, 1)]]
    assert log.context(1) == {"user_feature_0": "d2"}
    assert len(set(log.fingerprints)) == 3


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADER, "no rows"),
        (CLEAN + "c,0,x,0,1\n", "line 6: propensity 0.0 is not above 0"),
        (CLEAN + "c,0,x,1.3,1\n", "line 6: propensity 1.3 is not above 0 and at most 1"),
        (CLEAN + "c,0,x,,1\n", "line 6: propensity is empty"),
        (CLEAN.replace("0.5,1", ",1"), "line 2: propensity is empty"),
        (CLEAN + "c,0,x,1,\n", "line 6: reward is empty; write 0"),
        (CLEAN + "c,0,x,1,nan\n", "line 6: reward 'nan'"),
        (CLEAN + "c,0,,1,1\n", "line 6: item is empty"),
        (CLEAN + ",0,x,1,1\n", "line 6: round is empty"),
        (CLEAN + "c,0.5,x,1,1\n", "line 6: slot 0.5 is not a whole number"),
        (CLEAN + "c,-1,x,1,1\n", "line 6: slot -1"),
        (CLEAN + "c,1e9,x,1,1\n", "line 6: slot 1000000000"),
        (CLEAN + "c,0,x\nd,0,x,1,1\n", "line 6: 3 cells .* none for 'propensity'"),
        (with_column("user", 1, 2, 3, 4) + "c,0,1,1,5\n", "line 6: 5 cells under a header of 6"),
        (CLEAN + 'c,0,"x,1,1\nd,0,x,1,1\n', "line 6: broken quoting"),
        (CLEAN + "a,1,y,1,1\n", "line 6: this round already has slot 1, on line 3"),
        (CLEAN + "a,2,7,1,1\n", "line 6: this round already has '7', on line 3"),
        ("Title\n" + CLEAN.replace("reward", "rewrad"), "line 2: no column 'reward'"),
        (CLEAN.replace("round", "rond"), "line 1: no column 'round'"),
        (CLEAN.replace("propensity", "propensty"), "line 1: is 'propensty' the propensity"),
        (with_column("ordered", 1, 1, 0, 0), "line 4: ordered 0.0 differs"),
        (with_column("ordered", 2, 2, 2, 2), "line 2: ordered 2.0 is neither"),
        (with_column("candidates", 2, 2, 0, 2), "line 4: candidates 0"),
        (with_column("time", *["2024-01-01"] * 3, "soon"), "line 5: time 'soon'"),
        (with_column("time", *["01/02/2024"] * 4), "line 2: time '01/02/2024' is ambiguous"),
        (with_column("context", "", "", "{'a': 1}", ""), "line 4: context .* not valid JSON"),
        (frame().write_ndjson() + '{"round": "c", "sl\n', "line 5: .* not a valid JSON"),
        (
            frame().write_ndjson() + '{"round":"c","slot":0,"item":1,"propensity":1,"rewad":1}',
            "line 5: reward is empty",
        ),
    ],
    ids=lambda value: repr(value[-30:]),
)
def test_a_fault_is_named_with_its_line_and_field(read, content, message):
    with pytest.raises(ValueError, match="day: .*" + message):
        read(content)


def decision(**changes):
    actions = [{"_tag": "tea"}, {"i": {"id": "cake"}}, {"_tag": "pie"}, {"_tag": "jam"}]
    fields = {
        "EventId": "e-one",
        "Timestamp": "2022-03-04T05:06:07.1234567",
        "c": {"User": [{"sky": "grey"}, {"age": 3}], "_multi": actions, "_slots": [{}, {}]},
        "_outcomes": [
            {"_label_cost": -0.5, "_a": [1, 0, 2], "_p": [0.5, 0.25, 0.25]},
            {"_label_cost": 0, "_a": 0, "_p": 0.75},
        ],
    }
    return json.dumps({k: v for k, v in (fields | changes).items() if v is not None}) + "\n"


SHOWN = [(0, "cake", 0.5, 0.5), (1, "tea", 0.75, 0)]


def test_dsjson_is_read_as_it_is(read):
    log = read(
        decision() + "\n" + decision(EventId="e0", Timestamp="2022-03-03T00:00:00Z", pdrop=0.75)
    )
    assert rounds_of(log) == [SHOWN, SHOWN]
    assert (log.conditional, log.ordered, log.notes) == (True, True, [])
    assert (log.weight.tolist(), log.candidates.tolist()) == ([4, 1], [3, 3, 3, 3])
    assert log.items == ["cake", "jam", "pie", "tea"]
    assert log.context(0) == {"User.sky": "grey", "User.age": 3}
    assert log.line(0).endswith("day: line 3")


@pytest.mark.parametrize("absent", [["EventId"], ["Timestamp"], ["EventId", "Timestamp"]])
def test_decisions_without_ids_or_times_stay_apart(read, absent):
    log = read(decision() + decision(**{"EventId": "two"} | dict.fromkeys(absent)))
    assert rounds_of(log) == [SHOWN, SHOWN]
    assert (len(set(log.fingerprints)), log.weight) == (2, None)


def test_dsjson_lines_that_are_no_rounds_are_counted(read):
    log = read('{"RewardValue": 1, "EventId": "z"}\n' + decision() + decision(_skipLearn=True))
    assert rounds_of(log) == [SHOWN]
    assert [note[-2] for note in log.notes] == ["1", "1"]


def test_dsjson_with_one_slot_counts_actions_from_one(read):
    log = read(decision(_outcomes=None, _label_cost=-1, a=[2, 1], p=[0.9, 0.1]))
    assert rounds_of(log) == [[(0, "cake", 0.9, 1)]]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (decision()[:50], "JSON"),
        (decision().replace("_label_cost", "_label_cots"), "_label_cost"),
        (decision().replace("_outcomes", "_outcome"), "_outcomes"),
        (decision().replace("_multi", "_mult"), "_multi"),
        (decision().replace("0.75", "1.3"), r"_outcomes\[1\]._p"),
        (decision().replace("0.75", "0"), "_p 0"),
        (decision().replace('"_a": 0', '"_a": 4'), "action 4"),
        (decision().replace("-0.5", '"nan"'), "_label_cost"),
        (decision(pdrop=1), "pdrop"),
        (decision(Timestamp="noon"), "Timestamp 'noon'"),
        (decision(), "already has slot 0, on line 1"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_fault_in_dsjson_is_named_with_its_line_and_field(read, line, message):
    with pytest.raises(ValueError, match="day: line 2: .*" + message):
        read(decision() + line)


def test_dsjson_numbers_may_be_text_or_end_in_a_point(read):
    assert rounds_of(read(decision().replace("-0.5", '"-0.5"').replace("[1,", "[1.0,"))) == [SHOWN]


def test_a_log_over_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr("slatebandit.logs.assembly.MAX_ROWS", 3)
    with pytest.raises(ValueError, match="over the limit of 3 rows"):
        read(CLEAN)


def test_a_log_is_passed_through(read):
    log = read(CLEAN)
    assert read_log(log) is log
    assert np.diff(log.starts).tolist() == [2, 2]
