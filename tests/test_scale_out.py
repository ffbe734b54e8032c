"""Runs on other processes, and on a Dask cluster, give exactly the results of one core."""

import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from distributed import Client, LocalCluster
from joblib import parallel_config

from slatebandit import SlateBandit, play
from slatebandit.cli import main
from slatebandit.replay import comparison
from slatebandit.replay.popularity import Popularity
from slatebandit.replay.workers import pack, spread
from slatebandit.replay.world import World

REWARDS = np.random.default_rng(0).random((3000, 50))  # over the 1 MB from which joblib maps


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        scheduler_port=0,
        dashboard_address=None,
        # Without a dashboard the scheduler still opens an HTTP port, by default a fixed one.
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        yield cluster


@pytest.fixture(params=["loky", "dask"])
def backend(request):
    if request.param == "loky":
        yield "loky"
    else:
        with Client(request.getfixturevalue("cluster")):
            yield "dask"


@pytest.fixture
def make():
    # A lambda travels by value; this module, which workers cannot import, would go by name.
    return lambda seed: SlateBandit(50, 3, ordered=False, algorithm="mw", seed=seed)


def processes_of(**settings):
    """Return the process that played each run."""
    curves = play(
        lambda seed: SlateBandit(2, 1, algorithm="mw", reward_range=(0, 2**32), seed=seed),
        lambda history: [os.getpid()] * 2,
        rounds=1,
        **settings,
    )
    return set(curves.best[:, 0])


def test_runs_stay_in_this_process_unless_jobs_or_joblib_say_otherwise(backend):
    assert processes_of() == {os.getpid()}
    with parallel_config(backend, n_jobs=2):
        assert os.getpid() not in processes_of()
        assert processes_of(jobs=1) == processes_of(seeds=1) == {os.getpid()}
    assert os.getpid() not in processes_of(jobs=2)


@pytest.mark.parametrize(
    "rewards",
    [
        REWARDS,
        np.asfortranarray(REWARDS),
        REWARDS[::-1, ::-1],
        np.broadcast_to(REWARDS[0], (10**12, 50)),
        np.broadcast_to(REWARDS[:, :1], REWARDS.shape),
        lambda history: history.rng.random(50) * (history.learner.probabilities() < 0.06),
    ],
    ids=["plain", "by columns", "reversed", "one row", "one column", "adversary"],
)
def test_play_gives_the_curves_of_one_core(backend, make, rewards):
    settings = {"rounds": 50 if callable(rewards) else 2900, "seeds": 3}
    alone = play(make, rewards, **settings)
    with parallel_config(backend, n_jobs=2):
        shared = play(make, rewards, **settings)
    assert (shared.earned == alone.earned).all()
    assert (shared.best == alone.best).all()


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(
    "view",
    [lambda a: a, lambda a: a[7:], lambda a: a[::2], lambda a: a[::-1], lambda a: a.T],
    ids=["whole", "tail", "every other", "reversed", "transposed"],
)
def test_any_view_of_a_mapped_file_gives_the_curves_of_one_core(make, tmp_path, view, order):
    np.save(tmp_path / "rewards.npy", np.asarray(REWARDS[:50], order=order))
    rewards = view(np.load(tmp_path / "rewards.npy", mmap_mode="r"))
    assert (play(make, rewards, jobs=2).regret == play(make, rewards).regret).all()


def test_a_mapped_file_is_copied_only_if_workers_could_not_read_the_same_from_it(tmp_path):
    np.save(path := tmp_path / "rewards.npy", REWARDS)
    plain, private = (np.load(path, mmap_mode=mode) for mode in "rc")
    assert np.shares_memory(pack(plain[5:])[0], plain)
    assert not np.shares_memory(pack(private)[0], private)
    path.unlink()
    assert not np.shares_memory(pack(plain)[0], plain)


def test_a_large_array_reaches_workers_mapped_and_read_only():
    seen = spread(lambda array: (type(array), array.flags.writeable), [(REWARDS,)] * 2, 2)
    assert list(seen) == [(np.memmap, False)] * 2


def test_a_replay_gives_the_players_and_the_progress_of_one_core(backend):
    names = [str(i) for i in range(3000)]
    popularity = Popularity("test", names[:50], names, REWARDS.T.copy())
    world = World(popularity, 3, ordered=True, periods=50, rounds=10)
    alone, steps = comparison.compare(world, seeds=3, seed=1), []
    with parallel_config(backend, n_jobs=2):
        shared = comparison.compare(world, seeds=3, seed=1, after_period=lambda: steps.append(1))
    assert len(steps) == len(comparison.LEARNERS) * 3 * 50
    for ours, theirs in zip(alone.learners, shared.learners, strict=True):
        assert (ours.clicks == theirs.clicks).all()
        assert (ours.shown == theirs.shown).all()


def test_the_command_prints_the_same_on_one_core_on_two_and_on_a_cluster(cluster, capsys):
    printed, tasks = set(), cluster.scheduler.n_tasks
    for where in (["--jobs", "1"], ["--jobs", "-1"], ["--cluster", cluster.scheduler_address]):
        main(["replay", "--periods", "20", "--seeds", "2", "--json", *where])
        printed.add(capsys.readouterr().out)
    assert len(printed) == 1
    assert cluster.scheduler.n_tasks > tasks


@pytest.mark.parametrize(("options", "jobs"), [([], None), (["--seeds", "100"], -1)])
def test_the_command_starts_workers_for_a_long_replay_only(options, jobs, monkeypatch):
    def stop(world, **settings):
        raise InterruptedError(settings["jobs"])

    monkeypatch.setattr(comparison, "compare", stop)
    with pytest.raises(SystemExit) as stopped:
        main(["replay", *options])
    assert stopped.value.__context__.args == (jobs,)


def test_workers_compile_nothing_when_the_cache_is_empty(tmp_path):
    code = """
import os
from slatebandit import play
from slatebandit.replay.thompson import Thompson

class Single(Thompson):
    def choose(self):
        return self.choose_many(1).items[0].tolist()

    def learn(self, choice, rewards):
        pass

play(lambda seed: Single(3, 1, seed), [[0, 1, 0]] * 9, seeds=4, jobs=2)
"""
    settings = {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_DEBUG_CACHE": "1", "PYTHONUNBUFFERED": "1"}
    log = subprocess.check_output(
        [sys.executable, "-c", code], env=os.environ | settings, text=True
    )
    assert log.count("data saved") == len(list(tmp_path.rglob("*.nbc"))) > 0
    assert "data loaded" in log


def test_an_error_in_a_late_round_comes_back_as_it_is(backend, make):
    rewards = REWARDS.copy()
    rewards[-1, 0] = np.nan
    with parallel_config(backend, n_jobs=2), pytest.raises(ValueError, match="one is nan"):
        play(make, rewards)


def test_a_learner_that_is_not_fresh_is_refused_though_workers_would_copy_it(make):
    learner = make(0)
    with pytest.raises(ValueError, match="same learner twice"):
        play(lambda seed: learner, REWARDS, jobs=2)


def test_what_cannot_be_sent_is_refused_with_the_remedy(make):
    lock = threading.Lock()
    with pytest.raises(TypeError, match="jobs=1"):
        play(lambda seed: lock and make(seed), REWARDS, jobs=2)


def test_a_lost_worker_ends_the_call_with_the_remedy(make):
    parent = os.getpid()
    with pytest.raises(ChildProcessError, match="fewer jobs"):
        play(lambda seed: make(seed) if os.getpid() == parent else os._exit(1), REWARDS, jobs=2)


@pytest.mark.parametrize("jobs", [0, -2, 1.5, True, "2"])
def test_a_bad_number_of_jobs_is_refused(make, jobs):
    with pytest.raises((TypeError, ValueError), match="jobs"):
        play(make, REWARDS, jobs=jobs)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--cluster", ""], "--cluster is empty"),
        (["--cluster", "tcp://127.0.0.1:0", "--jobs", "2"], "leave out --jobs"),
        (["--cluster", "tcp://127.0.0.1:0"], "install slatebandit[cluster]"),
    ],
)
def test_a_cluster_that_cannot_be_used_is_refused(options, message, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(SystemExit, match="2"):
        main(["replay", *options])
    assert message in capsys.readouterr().err
