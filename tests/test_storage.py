import copy
import io
import json
import os
import pickle
import signal
import stat
import subprocess
import sys
import time
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from slatebandit import SlateBandit, Window, storage
from slatebandit.atomic import replacing

ALGORITHMS = ["auto", "mw", "mw-ix", "mw-share", "comband"]
FIXTURES = Path(__file__).parent / "fixtures"
AWKWARD_IDS = [2**70, -1, "007", "", "\0", "\ud800", "\ud83d\ude00", "😀", 'a"\n']
posix = pytest.mark.skipif(os.name != "posix", reason="needs fork, signals and file modes")


def written(settings=None, arrays=None):
    storage.write(file := io.BytesIO(), settings or {"a": 1}, arrays or {"x": np.arange(3.0)})
    return file.getvalue()


def reloaded(bandit, policies=()):
    bandit.save(file := io.BytesIO())
    return SlateBandit.load(io.BytesIO(file.getvalue()), policies)


def pickled(bandit):
    return pickle.loads(pickle.dumps(bandit))


CLONES = [reloaded, pickled, copy.deepcopy, copy.copy]


def test_settings_and_arrays_come_back_as_they_were():
    settings = {"ids": AWKWARD_IDS, "numbers": [0.1, 5e-324, np.inf, None, True]}
    arrays = {
        "empty": np.zeros((0, 3)),
        "scalar": np.array(3.5),
        "transposed": np.arange(6).reshape(2, 3).T,
        "strided": np.arange(9, dtype=np.uint8)[::2],
        "big-endian": np.array([np.pi, -0.0], ">f8"),
        "flags": np.array([True, False]),
        "records": np.ones(2, [("mean", "f8", (2,)), ("count", "i4")]),
    }
    read_settings, read_arrays = storage.read(io.BytesIO(written(settings, arrays)))
    assert read_settings == settings
    assert list(read_arrays) == list(arrays)
    for name, array in read_arrays.items():
        np.testing.assert_array_equal(array, arrays[name], strict=True)
        assert array.flags.carray


def test_a_stream_that_gives_a_few_bytes_at_a_time_is_read_whole():
    class Trickle(io.BytesIO):
        def readinto(self, buffer):
            return super().readinto(buffer[:5])

    assert storage.read(Trickle(written()))[1]["x"].tolist() == [0, 1, 2]


def test_a_file_cut_at_any_byte_is_called_truncated():
    whole = written()
    for length in range(len(whole)):
        with pytest.raises(ValueError, match="truncated"):
            storage.read(io.BytesIO(whole[:length]))


def test_a_file_with_any_bit_flipped_or_a_byte_added_is_called_altered():
    whole = written()
    for bit in range(8 * len(whole)):
        altered = bytearray(whole)
        altered[bit // 8] ^= 1 << bit % 8
        with pytest.raises(ValueError, match="not a slatebandit" if bit < 8 * 12 else "altered"):
            storage.read(io.BytesIO(altered))
    with pytest.raises(ValueError, match="altered"):
        storage.read(io.BytesIO(whole + b"\n"))


def test_a_newer_file_asks_for_an_upgrade(monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(storage, "FORMAT", storage.FORMAT + 1)
        newer = written()
    with pytest.raises(ValueError, match=r"newer.*upgrade slatebandit"):
        SlateBandit.load(io.BytesIO(newer))


@pytest.mark.parametrize("content", [b"{}", b"slot,item\n", pickle.dumps([1] * 99)])
def test_another_programs_file_is_refused_by_name(tmp_path, content):
    (tmp_path / "model").write_bytes(content)
    with pytest.raises(ValueError, match="model is not a slatebandit file"):
        SlateBandit.load(tmp_path / "model")


def test_python_objects_are_neither_written_nor_read(monkeypatch):
    with pytest.raises(TypeError, match="'x' holds Python objects"):
        written(arrays={"x": np.array([print])})
    monkeypatch.setattr(storage, "dtype_to_descr", lambda dtype: "|O")
    with pytest.raises(ValueError, match="Python objects"):
        storage.read(io.BytesIO(written()))


@pytest.mark.parametrize("place", [io.StringIO(), None, 3])
def test_a_place_that_is_no_path_or_binary_file_is_refused(place):
    for call in (SlateBandit(3, 1).save, SlateBandit.load):
        with pytest.raises(TypeError, match="binary mode"):
            call(place)


@pytest.mark.parametrize(("name", "cause"), [("none/model", "no folder"), (".", "not an ordinary")])
def test_a_path_that_cannot_be_written_is_refused_with_the_cause(tmp_path, name, cause):
    with pytest.raises(ValueError, match=cause):
        SlateBandit(3, 1).save(tmp_path / name)


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError("No space left on device")

    (path := tmp_path / "model").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        SlateBandit(3, 1).save(path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"old")


@posix
def test_a_link_is_followed_and_permissions_are_kept(tmp_path):
    real, link, plain = tmp_path / "real", tmp_path / "link", tmp_path / "plain"
    link.symlink_to(real)
    plain.touch()
    storage.write(link, {}, {})
    assert real.stat().st_mode == plain.stat().st_mode
    real.chmod(0o640)
    with replacing(link) as file:
        assert not os.fstat(file.fileno()).st_mode & 0o007
        file.write(b"new")
    assert link.is_symlink()
    assert (real.read_bytes(), stat.S_IMODE(real.stat().st_mode)) == (b"new", 0o640)


SAVER = """
import os, sys
from slatebandit import SlateBandit

bandits = [SlateBandit(count, 2, algorithm="mw", seed=0) for count in (20_000, 20_001)]
bandits[0].save(sys.argv[1])
for _ in sys.stdin:
    if not (child := os.fork()):
        print(os.getpid(), flush=True)
        for bandit in bandits * 1000:
            bandit.save(sys.argv[1])
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


@posix
def test_kill_9_during_save_leaves_the_old_file_or_the_new_one(tmp_path):
    path, rng, pipe = tmp_path / "model", np.random.default_rng(0), subprocess.PIPE
    command = [sys.executable, "-c", SAVER, path]
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as saver:
        for _ in range(500):
            print(file=saver.stdin, flush=True)
            child = int(saver.stdout.readline())
            time.sleep(rng.uniform(0, 0.05))
            os.kill(child, signal.SIGKILL)
            assert int(saver.stdout.readline()) == -signal.SIGKILL
            assert len(SlateBandit.load(path).items) in (20_000, 20_001)
            if len(list(tmp_path.glob(".*.tmp"))) == 10:  # each is a kill that fell in mid-write
                return
    pytest.fail("too few kills fell during a write")


def go_on(bandit, pending, rounds, totals=False):
    """Play with feedback seven rounds late, and return the slates."""
    slates = []
    for _ in range(rounds):
        slates.append(bandit.choose())
        pending.append(slates[-1])
        if len(pending) > 7:
            late = pending.pop(0)
            clicks = [(item + late.number) % (2 + item) == 0 for item in late.items]
            bandit.learn(late, sum(clicks) if totals else clicks)
    return slates


@pytest.mark.parametrize(
    ("algorithm", "ordered"), [*product(ALGORITHMS[:-1], [False, True]), ("comband", False)]
)
def test_a_seeded_run_resumes_exactly_with_feedback_pending(algorithm, ordered):
    unbroken, broken = (
        SlateBandit(12, 3, ordered=ordered, algorithm=algorithm, seed=5) for _ in range(2)
    )
    totals, pending, slates = algorithm == "comband", [], []
    for rounds, clone in zip([0, 1, 5, 40, 300, 1, 700, 200], CLONES * 2, strict=True):
        slates += go_on(broken, pending, rounds, totals)
        broken = clone(broken)
    slates += go_on(broken, pending, 300, totals)
    assert slates == go_on(unbroken, [], len(slates), totals)


@pytest.mark.parametrize("clone", CLONES)
def test_ids_of_every_kind_survive(clone):
    bandit = SlateBandit(AWKWARD_IDS, len(AWKWARD_IDS), seed=0)
    assert clone(bandit).items == tuple(AWKWARD_IDS)
    assert clone(bandit).choose() == bandit.choose()


def test_pending_rounds_keep_ids_of_every_kind(tmp_path):
    window = Window(SlateBandit(AWKWARD_IDS, len(AWKWARD_IDS)), 10)
    slate = window.choose(now=0)
    window.save(tmp_path / "model")
    assert Window.load(tmp_path / "model").close(10)[0].slate == slate


@pytest.mark.parametrize("clone", CLONES)
def test_copies_of_an_unseeded_bandit_draw_afresh_and_accept_its_slates(clone):
    parent = SlateBandit(1000, 5)
    learnt, pending = parent.choose(), [parent.choose() for _ in range(50)][-1]
    parent.learn(learnt, [1, 0, 0, 0, 0])
    family = [clone(parent), clone(parent), parent]
    slates = [bandit.choose() for bandit in family for _ in range(20)]
    assert len({slate.items for slate in slates}) == len({slate.id for slate in slates}) == 60
    for bandit in family:
        for slate in (pending, slates[-1]):  # the last was drawn after the copy was made
            bandit.learn(slate, [0, 1, 0, 0, 0])
        with pytest.raises(ValueError, match="learnt already"):
            bandit.learn(learnt, [1, 0, 0, 0, 0])


def test_two_loads_of_a_seeded_bandit_part_ways_at_reseed():
    bandit = SlateBandit(1000, 5, seed=0)
    pending, one, other = bandit.choose(), reloaded(bandit), reloaded(bandit)
    assert one.choose() == other.choose()
    one.reseed()
    mine, theirs = one.choose(), other.choose()
    assert mine.items != theirs.items
    assert mine.id != theirs.id
    one.learn(pending, [1, 0, 0, 0, 0])


FORKER = """
import os, threading
from slatebandit import SlateBandit, Window

def show():
    for bandit in (seeded, unseeded):
        slate = bandit.choose()
        print(slate.id, slate.items, sep=";", flush=True)

seeded, unseeded = SlateBandit(1000, 5, seed=0), SlateBandit(1000, 5)
pending = [(seeded.choose(), unseeded.choose()) for _ in range(50)][-1][1]
window, done = Window(SlateBandit(1000, 5), 1), threading.Event()
window.choose(now=0), window.choose(now=1)

def serve():
    now = 0
    while not done.is_set():
        window.choose(now=(now := now + 1))

threading.Thread(target=serve).start()
for _ in range(10):
    if not (child := os.fork()):
        import signal; signal.alarm(60)
        unseeded.learn(pending, [1, 0, 0, 0, 0])
        assert window.pending == len(window.close(1e12))
        show()
        os._exit(0)
    os.waitpid(child, 0)
done.set()
show()
"""


@posix
def test_after_a_fork_amid_threads_an_unseeded_bandit_draws_afresh_and_a_seeded_one_resumes():
    run = subprocess.run([sys.executable, "-c", FORKER], capture_output=True, text=True, check=True)
    lines = [tuple(line.split(";")) for line in run.stdout.splitlines()]
    assert len(lines) == 22, run.stderr
    assert len(set(lines[::2])) == 1
    assert [len(set(column)) for column in zip(*lines[1::2], strict=True)] == [11, 11]


def test_load_takes_the_policies_again_and_checks_their_names():
    policies = {"first": lambda _: [0, 1], "last": lambda _: [3, 2]}
    bandit = SlateBandit(4, 2, policies=policies, seed=0)
    go_on(bandit, [], 100)
    for wrong in ((), list(policies.values()), {"first": policies["first"]}, {**policies, "x": id}):
        with pytest.raises(ValueError, match="'last'"):
            reloaded(bandit, wrong)
    twin = reloaded(bandit, dict(reversed(policies.items())))
    assert twin.policy_weights() == bandit.policy_weights()
    assert go_on(twin, [], 50) == go_on(bandit, [], 50)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("version", range(1, storage.FORMAT + 1))
def test_a_file_of_every_format_loads_and_goes_on(version, algorithm):
    folder = FIXTURES / f"format-{version}"
    expected = json.loads((folder / "expected.json").read_text(encoding="utf-8"))[algorithm]
    window = Window.load(folder / f"{algorithm}.bandit")
    assert list(window.bandit.items) == expected["items"]
    np.testing.assert_allclose(window.bandit.probabilities(), expected["probabilities"], atol=1e-6)
    assert [[done.slate.id, done.rewards] for done in window.close(1e9)] == expected["pending"]
    assert window.choose().number == 300
