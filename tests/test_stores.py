"""One suite for both stores, and what is peculiar to SQLite."""

import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from ledgers import Clock, in_a_loop, serving

from slatebandit.service.engine import Engine, _connect
from slatebandit.service.errors import StoreUnavailable
from slatebandit.service.store import PAGE, PAGE_BYTES, VERSION


@pytest.fixture
def store(db):
    with closing(_connect(db)) as opened:
        assert opened.create("news", 1, b"settings", b"state")
        yield opened


def test_a_name_is_taken_once(store):
    assert not store.create("news", 2, b"", b"")
    assert (store.places(), store.load(2)) == ({"news": (1, 0)}, None)


def test_a_commit_that_fails_halfway_stores_nothing(store):
    with pytest.raises(StoreUnavailable):
        store.append([(1, 1, 0.0, b"one"), (1, 1, 0.0, b"again")])
    assert (store.places(), store.read(1, 1, 9)) == ({"news": (1, 0)}, [])
    store.append([(1, 1, 0.0, b"\0")])
    assert store.read(1, 1, 9) == [(1, b"\0")]


def test_a_page_is_bounded_in_entries_and_in_bytes(store):
    sizes = [1] * (PAGE + 1) + [PAGE_BYTES] * 2
    store.append([(1, n, 0.0, bytes(size)) for n, size in enumerate(sizes, 1)])
    pages = [store.read(1, first, len(sizes)) for first in (1, PAGE + 1, PAGE + 3)]
    assert list(map(len, pages)) == [PAGE, 2, 1]
    assert [number for number, _ in store.read(1, 2, 3)] == [2, 3]


def test_a_snapshot_never_replaces_a_later_one(store):
    store.save(1, 9, 4, b"later")
    store.save(1, 8, 3, b"earlier")
    assert store.load(1) == (b"settings", 9, 4, b"later")


def test_deleting_a_bandit_leaves_nothing_of_it_and_all_of_the_others(store):
    store.create("shop", 2, b"", b"")
    store.append([(1, 1, 0.0, b"news"), (2, 1, 0.0, b"shop")])
    assert store.delete("news")
    assert (store.load(1), store.read(1, 1, 9), store.read(2, 1, 9)) == (None, [], [(1, b"shop")])


def test_a_newer_schema_is_refused(db):
    with closing(_connect(db)) as store:
        store._run("UPDATE slatebandit_schema SET version = ?", VERSION + 1)
    for _ in range(2):  # and the refusal holds no lock
        with pytest.raises(ValueError, match=f"version {VERSION + 1}.*upgrade slatebandit"):
            _connect(db)


def test_replicas_may_start_together(postgres):
    with ThreadPoolExecutor(4) as pool:
        for store in pool.map(_connect, [postgres] * 4):
            assert store._run("SELECT version FROM slatebandit_schema") == [(VERSION,)]
            store.close()


def test_commits_are_durable_even_if_the_database_says_otherwise(postgres):
    with closing(_connect(f"{postgres}%20-csynchronous_commit%3Doff")) as store:
        assert store._run("SHOW synchronous_commit") == [("on",)]


def test_a_second_process_is_refused_under_any_name_of_the_file(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "db")
    code = "import sys; from slatebandit.service.sqlite import SQLite; SQLite(sys.argv[1])"
    with closing(_connect(tmp_path / "db")):
        second = subprocess.run(
            [sys.executable, "-c", code, tmp_path / "link"], capture_output=True, text=True
        )
    assert "in use by another process" in second.stderr
    _connect(tmp_path / "link").close()


@pytest.mark.parametrize("name", ["notes.txt", "missing/db", "."])
def test_a_path_that_cannot_hold_a_ledger_is_refused_and_left_alone(tmp_path, name):
    (tmp_path / "notes.txt").write_text("Buy milk.\n" * 100)
    with pytest.raises(ValueError, match="cannot keep a ledger"):
        _connect(tmp_path / name)
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {
        "notes.txt": "Buy milk.\n" * 100
    }


@pytest.mark.parametrize("url", ["mysql://me:secret@/db", "postgresql://me:secret%zz@/db"])
def test_a_bad_url_is_refused_without_its_password(url):
    with pytest.raises(ValueError, match=r"postgres") as refusal:
        _connect(url)
    assert "secret" not in str(refusal.value)


@in_a_loop
async def test_a_backup_taken_while_serving_holds_all_that_was_acknowledged(tmp_path):
    async with serving(tmp_path / "db", Clock()) as engine:
        (slate,) = await engine.choose("news")
        await engine.reward("news", slate.id, [1, 0, 0])
        with closing(sqlite3.connect(f"file:{tmp_path / 'db'}?mode=ro", uri=True)) as reader:
            reader.execute("VACUUM INTO ?", [str(tmp_path / "backup")])
    async with serving(tmp_path / "backup", Clock()) as engine:
        assert await engine.reward("news", slate.id, [1, 0, 0]) == "repeated"


@in_a_loop
async def test_a_dump_taken_while_serving_holds_all_that_was_acknowledged(cluster, postgres):
    async with serving(postgres, Clock()) as engine:
        (slate,) = await engine.choose("news")
        await engine.reward("news", slate.id, [1, 0, 0])
        schema = postgres.rpartition("%3D")[2]
        cluster.run("pg_dump", "--format=custom", "--file=dump", f"--schema={schema}")
    cluster.run("psql", f"--command=DROP SCHEMA {schema} CASCADE")
    cluster.run("pg_restore", "--dbname=postgres", "dump")
    async with serving(postgres, Clock()) as engine:
        assert await engine.reward("news", slate.id, [1, 0, 0]) == "repeated"


@in_a_loop
async def test_a_damaged_snapshot_is_named(db):
    async with serving(db, Clock()):
        pass
    with closing(_connect(db)) as store:
        key = store.places()["news"].key
        store.save(key, 1, 1, store.load(key)[3][:-9])
    with pytest.raises(ValueError, match="snapshot of 'news' is damaged"):
        await Engine.open(db)
