import gzip
import json
import re

import polars as pl
import pytest

from slatebandit import formats
from slatebandit.tables import Table

CLEAN = "item,reward\n007,0.5\n7,1200\n"
ROWS = [("007", 0.5), ("7", 1200.0)]


@pytest.fixture(params=[1, 25, 10**6], ids="blocks of {}".format)
def read(request, tmp_path, monkeypatch):
    """No result may depend on where the batches end."""
    monkeypatch.setattr(formats, "BLOCK_CHARACTERS", request.param)
    monkeypatch.setattr(formats, "PARQUET_ROWS", request.param)

    def read(content):
        path = tmp_path / "table [1]*"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        table = Table(path, {"item": "item", "reward": "reward"}, {"slot": "slot"})
        return pl.concat(table.batches(numbers=["reward", "slot"]))

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.strip(),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace("\n", ",,\n"),
        gzip.compress(CLEAN.encode(), mtime=0),
        "item;reward\n007;0,5\n7;1.200\n",
        "sep=;\nitem;reward\n007;,5\n7;1\u202f200\n",
        'item,reward\n007,5e-1\n7,"1,200"\n',
        'Sales, by item, "2024\n\n,\n ITEM , Reward\n\n 007 , 0.5\n,\n7,1200\n\n',
        '"item", "reward"\n"007", "0.5"\n"7", "1200"\n',
        ",reward,note,item\n0,0.5,a;b;c;d;e,007\n1,1200,,7\n",
        "item,reward\n007,0.5\nitem,reward\n7,1200\n",
        '\ufeff{"Item": "007", "reward": 0.5}\r\n\n{"reward": 1200, "Item": 7, "x": [1]}',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(read, content):
    assert read(content).drop("line").rows() == ROWS


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_parquet_reads_like_text(read, tmp_path, pack):
    pl.DataFrame(ROWS, ["Item", "reward"], orient="row").write_parquet(tmp_path / "p")
    assert read(pack((tmp_path / "p").read_bytes())).rows() == [(1, *ROWS[0]), (2, *ROWS[1])]


def test_json_numbers_lose_no_digit(read):
    record = {"item": 2**63 + 1, "reward": 1.2345678901234567e-9}
    assert read(json.dumps(record)).rows() == [(1, str(record["item"]), record["reward"])]


def test_lines_count_titles_empty_rows_and_breaks_inside_cells(read):
    frame = read('Title\nitem,reward\n\n"a\nb",1\n5" nail,2\n6" nail,3\n"c,""d""",4\n')
    assert frame["line"].to_list() == [4, 6, 7, 8]
    assert frame["item"].to_list() == ["a\nb", '5" nail', '6" nail', 'c,"d"']


def test_true_and_false_are_numbers_but_ids_stay_text(read):
    assert read("item,reward\nNA,TRUE\nnull,false\n=1+1,\n").drop("line").rows() == [
        ("NA", 1),
        ("null", 0),
        ("=1+1", None),
    ]


def test_an_optional_column_is_read_when_it_is_there(read):
    assert read("Slot,item,reward\n2,a,1\n")["slot"].to_list() == [2]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n \n", "is empty"),
        ("Title\nitem,rewrad\na,1\n", "no column 'reward' among 'item', 'rewrad'"),
        ("item,reward,Reward\na,1,2\n", "2 columns are named 'reward'"),
        (CLEAN + "a,b,1\n", "line 4: 3 cells under a header of 2"),
        (CLEAN + '"a,1\nb,2\n', "line 4: broken quoting"),
        (CLEAN + "a,many\n", "line 4: reward 'many' is not a finite number"),
        (CLEAN + "a,nan\n", "line 4: reward 'nan'"),
        (CLEAN + "a,1e999\n", "line 4: reward '1e999'"),
        (CLEAN + 'a,"0,5"\n', "line 4: reward '0,5'"),
        ("item;reward\na;0,5\nb;0.5\n", "line 3: reward '0.5'"),
        ("item;reward\na;1\nb;1.234\n", "line 3: reward '1.234' may hold a decimal mark or"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cannot be read"),
        (b"PAR1\0\0\0", "cannot be read"),
        ('[{"item": 1, "reward": 1}]', "line 1: .* is not a valid JSON object"),
        *(
            ('{"item": 1, "reward": 1}\n' * 150 + bad, "line 151: .* is not a valid JSON object")
            for bad in ('{"item": 1', '{"item": 1, "reward": NaN}', "5")
        ),
    ],
    ids=lambda value: repr(value[-30:]),
)
def test_a_fault_is_named_with_its_file_and_line(read, content, message):
    with pytest.raises(ValueError, match=re.escape("table [1]*: ") + ".*" + message):
        read(content)


@pytest.mark.parametrize("name", ["absent.csv", "."])
def test_a_path_that_is_no_file_is_refused(tmp_path, name):
    with pytest.raises(ValueError, match="give the path of a table"):
        Table(tmp_path / name, {"item": "item"})


def test_one_column_cannot_serve_two_purposes(tmp_path):
    (tmp_path / "t").write_text(CLEAN)
    with pytest.raises(ValueError, match="two purposes"):
        Table(tmp_path / "t", {"period": "item", "item": "item"})


def test_a_key_may_first_come_late_in_json_lines(read):
    lines = '{"item": 1, "reward": 1}\n' * 150 + '{"item": 1, "reward": 1, "slot": 4}'
    assert read(lines)["slot"].to_list() == [None] * 150 + [4]
