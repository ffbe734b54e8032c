"""The daily job: `fit` and `choose`."""

import io

import numpy as np
import polars as pl
import pytest

from slatebandit import LogWriter, SlateBandit
from slatebandit.cli import main

ITEMS = ["007", "7", "=1+1", "<b>", "mars", "opera"]
RATES = dict(zip(ITEMS, [0.05, 0.6, 0.5, 0.05, 0.05, 0.05], strict=True))


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(command):
        main(command.split())
        return capsys.readouterr().out

    return run


def refused(run, capsys, command):
    with pytest.raises(SystemExit) as stop:
        run(command)
    assert stop.value.code == 2
    return capsys.readouterr().err


def uniform_day(path, seed, rounds=1000, items=ITEMS, ordered=True):
    slates = SlateBandit(items, 2, ordered=ordered, algorithm="mw", seed=seed).choose_many(rounds)
    chances = np.vectorize(lambda item: RATES.get(item, 0.9))(slates.items)
    with LogWriter(path) as log:
        log.write(slates, np.random.default_rng(seed).random(chances.shape) < chances)
    return pl.read_csv(path, infer_schema=False)


def favourites(bandit):
    estimates = bandit.estimates()
    return {estimates.items[j] for j in np.argsort(-estimates.share)[:2]}


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("dropped", [[], ["propensity"], ["ordered", "candidates"]])
def test_a_log_teaches_the_rates_with_or_without_propensities(tmp_path, ordered, dropped):
    frame = uniform_day(tmp_path / "day.csv", 0, ordered=ordered).drop(dropped)
    frame.write_csv(tmp_path / "day.csv")
    bandit = SlateBandit(ITEMS, 2, ordered=ordered, seed=0)
    assert bandit.fit(tmp_path / "day.csv").rounds == 1000
    np.testing.assert_allclose(bandit.estimates().reward, list(RATES.values()), atol=0.12)
    assert favourites(bandit) == {"7", "=1+1"}


def test_an_overlapping_export_adds_only_its_new_rounds(tmp_path):
    frame = uniform_day(tmp_path / "day.csv", 0, items=ITEMS[3:])
    one, other = (SlateBandit(ITEMS, 2, seed=0) for _ in "ab")
    for bandit, start in [(one, 400), (other, 1200)]:
        bandit.fit(frame[:1200])
        bandit.save(tmp_path / "model")
        done = (bandit := SlateBandit.load(tmp_path / "model")).fit(frame[start:])
        assert (done.rounds, done.repeated) == (400, (1200 - start) // 2)
        bandit.save(tmp_path / str(start))
    assert (tmp_path / "400").read_bytes() == (tmp_path / "1200").read_bytes()


def test_days_whose_round_numbers_restart_are_not_taken_for_an_overlap():
    def day(seed):
        item = np.random.default_rng(seed).choice(3, 500, p=[0.6, 0.3, 0.1])
        item[0] = seed
        return pl.DataFrame(
            {"round": range(500), "slot": 0, "item": item, "propensity": 0.5, "reward": item == 1}
        )

    bandit = SlateBandit(3, 1)
    assert [bandit.fit(day(seed)).rounds for seed in (0, 1, 1)] == [500, 500, 0]


def test_contexts_in_a_log_personalise_the_model(tmp_path):
    logger, likes = SlateBandit(ITEMS, 1, algorithm="mw", seed=0), ["mars", "opera"]
    slates = logger.choose_many(3000, [{"likes": item} for item in likes * 1500])
    with LogWriter(tmp_path / "day.jsonl") as log:
        log.write(slates, [[slate.items[0] == slate.context["likes"]] for slate in slates])
    bandit = SlateBandit(ITEMS, 1, seed=0)
    bandit.fit(tmp_path / "day.jsonl")
    for item in likes:
        assert bandit.probabilities({"likes": item})[0, ITEMS.index(item)] > 0.9


def test_choose_gives_fresh_slates_in_the_logs_columns_which_fit_takes_back(run):
    uniform_day("day.csv", 0)
    assert "Learnt 1,000 rounds" in run("fit day.csv --slots 2 --out model")
    first, second = (
        pl.read_csv(io.StringIO(run("choose model -n 300")), infer_schema=False) for _ in "ab"
    )
    assert first.columns[:5] == ["round", "slot", "item", "propensity", "reward"]
    assert (first["round"].n_unique(), first["reward"].null_count()) == (300, 600)
    assert not set(first["round"]) & set(second["round"])
    assert not first["item"].str.starts_with("=").any()
    first.with_columns(reward=0).write_csv("next.csv")
    assert "Learnt 300 rounds. model has 6 items" in run("fit next.csv --out model")
    assert "Left out 300 rounds" in run("fit next.csv --slots 2 --out model")


def test_choose_draws_a_slate_for_each_context(run, capsys, tmp_path):
    SlateBandit(ITEMS, 2).save("model")
    (tmp_path / "who.jsonl").write_text('{"hour": 3}\n\n{"hour": 14}\n')
    run("choose model --contexts who.jsonl --out slates.parquet")
    assert (
        pl.read_parquet("slates.parquet")["context"].to_list()
        == ['{"hour":3}'] * 2 + ['{"hour":14}'] * 2
    )
    (tmp_path / "who.jsonl").write_text('{"hour": 3}\n[1]\n')
    assert "line 2" in refused(run, capsys, "choose model --contexts who.jsonl")


def test_the_catalogue_follows_the_logs_until_one_is_given(run, tmp_path):
    for day, items in enumerate([ITEMS[:3], ITEMS[1:], ITEMS, ITEMS]):
        uniform_day(f"{day}.csv", day, items=items)
    run("fit 0.csv --out model")
    run("fit 1.csv --out model")
    assert set(SlateBandit.load("model").items) == set(ITEMS)
    (tmp_path / "items.csv").write_text("Item\n7\nmars\nnew\n")
    run("fit 2.csv --out model --items items.csv")
    assert "rows whose item or slot" in run("fit 3.csv --out model")
    assert set(SlateBandit.load("model").items) == {"7", "mars", "new"}


def test_options_give_the_range_and_the_kind(run):
    uniform_day("day.csv", 0)
    run("fit day.csv --slots 3 --out model --unordered --reward-range -1 10")
    bandit = SlateBandit.load("model")
    assert (bandit.slots, bandit.ordered, bandit.reward_range) == (3, False, (-1, 10))


@pytest.mark.parametrize(
    ("column", "value", "option", "cause"),
    [
        ("reward", "7", "", "line 12: reward 7 is outside"),
        ("propensity", "1.3", "", "line 12"),
        ("reward", "1", "--slots 3", "model with slots 2, not 3"),
    ],
)
def test_a_bad_log_is_named_and_no_model_is_overwritten(
    run, capsys, tmp_path, column, value, option, cause
):
    uniform_day("day.csv", 0)
    run("fit day.csv --out model")
    before, frame = (tmp_path / "model").read_bytes(), uniform_day("day.csv", 1)
    frame[10, column] = value
    frame.write_csv("day.csv")
    assert cause in refused(run, capsys, f"fit day.csv --out model {option}")
    assert (tmp_path / "model").read_bytes() == before


def test_a_file_that_is_no_model_is_not_overwritten(run, capsys):
    uniform_day("day.csv", 0)
    assert "not a slatebandit file" in refused(run, capsys, "fit day.csv --out day.csv")


def test_other_algorithms_refuse_by_name(tmp_path):
    with pytest.raises(ValueError, match='"mw" cannot learn from a log'):
        SlateBandit(ITEMS, 2, algorithm="mw").fit(uniform_day(tmp_path / "day.csv", 0))
