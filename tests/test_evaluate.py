import dataclasses
import json
import math
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from slatebandit import ByScores, LogWriter, SlateBandit, Window, evaluate, evaluate_all, geometry
from slatebandit.cli import main
from slatebandit.evaluation import blocks
from slatebandit.evaluation.means import SHRINKAGE
from slatebandit.logs.reading import read_log

ITEMS = np.array(list("abcd"))
RATES = np.array([[0.6, 0.4, 0.2, 0.1], [0.3, 0.25, 0.1, 0.05]])
UNIFORM = np.full((2, 4), 0.25)
SKEWED = np.array([[0.1, 0.2, 0.3, 0.4], [0.4, 0.1, 0.3, 0.2]])
TARGET = np.array([[0.5, 0.3, 0.2, 0.0], [0.1, 0.6, 0.1, 0.2]])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rows(slates, chances, rewards, items=ITEMS, **columns):
    round, slot = np.indices(slates.shape)
    table = {"round": round, "slot": slot, "item": items[slates]}
    table |= {"propensity": chances, "reward": rewards} | columns
    return pl.DataFrame({k: np.broadcast_to(v, slates.shape).ravel() for k, v in table.items()})


def played(marginals, rounds, rates=RATES, **columns):
    rng, slates = np.random.default_rng(1), geometry.sample(marginals, rounds, seed=0)
    slots = np.arange(slates.shape[1])
    chances = marginals[slots, slates] if marginals.ndim == 2 else marginals[slates]
    rewards = 1.0 * (rng.random(slates.shape) < rates[slots, slates])
    return rows(slates, chances, rewards, ordered=int(marginals.ndim == 2), **columns)


def saved(frame):
    frame.write_csv("log.csv")
    return read_log("log.csv")


def estimates(outcome):
    return outcome.ips, outcome.snips, outcome.dr


def assert_finds(outcome, truth):
    """Rewards lie in [0, 1], so 1 / √(effective size) bounds the standard error."""
    error = 1 / math.sqrt(outcome.effective_sample_size)
    assert estimates(outcome) == pytest.approx([truth] * 3, abs=2.5 * error)
    assert outcome.interval[0] < truth < outcome.interval[1]


@pytest.mark.parametrize("ordered", [True, False])
def test_the_estimates_are_their_formulas_with_a_model_of_earlier_rounds(ordered, monkeypatch):
    monkeypatch.setattr(blocks, "MOST_ROWS", 1)
    frame = played(SKEWED if ordered else SKEWED.sum(axis=0), 60)
    target = TARGET if ordered else TARGET.sum(axis=0, keepdims=True)
    past, terms = [], []
    for round, slot, item, chance, reward, _ in frame.iter_rows():
        line, item = slot * ordered, "abcd".index(item)
        seen = [(j, r) for t, i, j, r in past if t < round and i == line]
        base = np.mean([r for _, r in seen] or [0])
        model = [np.mean([r for j, r in seen if j == k] + [base] * SHRINKAGE) for k in range(4)]
        weight, direct = target[line, item] / chance, target[line] @ model / (2 - ordered)
        terms.append((line, weight, weight * reward, direct + weight * (reward - model[item])))
        past.append((round, line, item, reward))
    line, weight, weighted, robust = np.array(terms).T
    snips = np.mean([weighted[line == i].sum() / weight[line == i].sum() for i in set(line)])
    outcome = evaluate(saved(frame), TARGET, items=ITEMS)
    assert estimates(outcome) == pytest.approx((weighted.mean(), snips, robust.mean()))
    assert outcome.effective_sample_size == pytest.approx(weight.sum() ** 2 / (weight @ weight))
    assert outcome.logged == pytest.approx(frame["reward"].mean())


def test_rows_without_their_slates_are_normalised_together():
    frame = played(SKEWED, 200).with_columns(round=pl.int_range(400))
    weight = 0.25 / frame["propensity"]
    expected = (weight * frame["reward"]).sum() / weight.sum()
    assert evaluate(saved(frame)).snips == pytest.approx(expected)


def test_every_form_of_one_policy_gives_the_same_answer():
    log, array = saved(played(SKEWED, 500)), np.eye(4)[[1, 0]]
    Path("from0.csv").write_text("slot,item,probability\n0,b,1\n1,a,1\n1,c,0\n")
    Path("from1.csv").write_text("Slot;Item;Probability\r\n2;a;1,0\r\n1;b;1,0\r\n")
    scores = ByScores(lambda _: {"a": 1, "b": 2})
    forms = "top:b, a", "from0.csv", Path("from1.csv"), lambda _: ["b", "a"], scores
    outcomes = [evaluate(log, form) for form in forms]
    for form in array, array.tolist(), lambda _: array, ByScores(lambda _: [2, 3, 1, 0]):
        outcomes.append(evaluate(log, form, items=ITEMS))
    for outcome in outcomes:
        assert estimates(outcome) == pytest.approx(estimates(evaluate(log, ["b", "a"])))


def test_a_subset_on_an_ordered_log_comes_in_random_order():
    log, subset = saved(played(SKEWED, 20_000)), np.array([1.0, 0, 1, 0])
    for form in subset, lambda _: subset:
        assert_finds(evaluate(log, form, items=ITEMS), RATES[:, [0, 2]].mean())


def test_a_ranking_on_an_unordered_log_counts_as_its_subset():
    log = saved(played(SKEWED.sum(axis=0), 20_000, RATES[[0, 0]]))
    assert_finds(evaluate(log, ["b", "a"]), 0.5)
    assert_finds(evaluate(log, "uniform"), RATES[0].mean())


def test_an_unseen_slot_counts_for_nothing():
    frame = played(SKEWED, 20_000).filter((pl.col("slot") == 0) | (pl.col("round") % 4 == 0))
    assert_finds(evaluate(saved(frame), ["a", "b"]), (4 * 0.6 + 0.25) / 5)


def test_uniform_play_follows_the_candidates():
    few = played(np.full((2, 2), 0.5), 300, candidates=2)
    many = played(UNIFORM, 300, candidates=4).with_columns(pl.col("round") + 300)
    log = saved(pl.concat([few, many]))
    outcome = evaluate(log, "uniform")
    assert (outcome.ips, outcome.effective_sample_size) == pytest.approx((outcome.logged, 1200))
    # Item d was not always on offer, so its weights' bound must not narrow the interval.
    assert evaluate(log, ["d", "c"]).interval[1] > 0.5


@pytest.mark.parametrize("ordered", [True, False])
def test_a_pinned_slot_binds_the_target_too(ordered):
    rng = np.random.default_rng(0)
    slates = np.column_stack([np.full(20_000, 3), rng.integers(3, size=20_000)])
    rewards = 1.0 * (rng.random(slates.shape) < RATES[0, slates])
    log = saved(rows(slates, [1, 1 / 3], rewards, candidates=[1, 3], ordered=int(ordered)))
    for form in ["d", "a"], ByScores(lambda _: {"a": 2, "d": 3, "b": 1}):
        assert_finds(evaluate(log, form), (0.1 + 0.6) / 2)
    for form in "uniform", SlateBandit(ITEMS, 2), SlateBandit(ITEMS, 2, ordered=False):
        outcome = evaluate(log, form)
        assert (outcome.ips, outcome.untried) == pytest.approx((outcome.logged, 0))


def test_a_policy_gets_each_rounds_context():
    frame = played(UNIFORM, 4000).with_columns(likes=pl.Series(ITEMS[np.arange(8000) // 2 % 3]))
    frame = frame.with_columns(
        reward=(pl.col("item") == pl.col("likes")).cast(float),
        context='{"likes":"' + pl.col("likes") + '"}',
    )
    outcome = evaluate(saved(frame), lambda context: [context["likes"], "d"])
    assert (outcome.snips, outcome.verdict) == (0.5, "better")


def test_a_policy_that_draws_its_slate_is_asked_every_round():
    rng, held = np.random.default_rng(5), ["a", "b"]

    def shuffled(_):
        rng.shuffle(held)
        return held

    assert_finds(evaluate(saved(played(SKEWED, 60_000)), shuffled), RATES[:, :2].mean())
    asked = []
    evaluate(saved(played(UNIFORM, 70)), lambda context: asked.append(context) or ["a", "b"])
    assert asked == [None] * 70


def test_rounds_learnt_live_are_neither_scored_nor_fitted_again():
    bandit = SlateBandit(ITEMS, 2)
    with LogWriter("live.csv") as writer:
        for learnt in (True, False, True):
            slates = bandit.choose_many(1500)
            writer.write(slates, clicks := slates.items == "a")
            if learnt:
                bandit.learn(slates, clicks)
            bandit.reseed()
    bandit.save("model")
    with pytest.raises(ValueError, match="fitted on 3,000 of the log's 4,500 rounds"):
        evaluate("live.csv", "model")
    done = bandit.fit("live.csv")
    assert (done.rounds, done.repeated) == (1500, 3000)


def test_counters_that_match_by_chance_do_not_bar_a_model():
    frame, bandit = played(UNIFORM, 1000), SlateBandit(ITEMS, 2, seed=0)
    bandit.fit(saved(frame[:1000]))
    log = saved(frame[1000:].with_columns(pl.col("round") - 500))
    assert np.isin(log.fingerprints, bandit._fitted).any()
    assert evaluate(log, bandit).ips > 0


def conditional_log(rounds):
    rng, taste = np.random.default_rng(0), np.array([0.4, 0.3, 0.2, 0.1])
    slates = np.argsort(rng.exponential(size=(rounds, 4)) / taste)[:, :3]
    chances = taste[slates] / (1 - taste[slates].cumsum(axis=1) + taste[slates])
    rewards = 1.0 * (rng.random(slates.shape) < RATES[0, slates] * [0.1, 0.5, 1])
    return dataclasses.replace(saved(rows(slates, chances, rewards)), conditional=True)


def test_conditional_propensities_give_no_bias_in_later_slots():
    log = conditional_log(60_000)
    truth = RATES[0, [2, 1, 0]] @ [0.1, 0.5, 1] / 3
    for form in ["c", "b", "a"], lambda _: ["c", "b", "a"]:
        assert_finds(evaluate(log, form), truth)
    assert_finds(evaluate(log, "uniform"), RATES[0].mean() * 1.6 / 3)
    mistaken = evaluate(dataclasses.replace(log, conditional=False), ["c", "b", "a"])
    assert mistaken.interval[1] < truth or mistaken.ips < 0.6 * truth


def test_what_conditional_propensities_cannot_judge_is_refused():
    with pytest.raises(ValueError, match=r"conditional on earlier slots.*only marginals"):
        evaluate(conditional_log(50), SlateBandit(ITEMS, 3))
    gapped = dataclasses.replace(saved(played(UNIFORM, 9)[1:]), conditional=True)
    with pytest.raises(ValueError, match=r"line 2: slot 1 .* follows a slot with no row"):
        evaluate(gapped)


def test_a_round_that_was_seldom_kept_counts_for_more():
    log = saved(rows(np.array([[0], [1]] * 500), 0.5, np.array([[1], [0]] * 500)))
    outcome = evaluate(dataclasses.replace(log, weight=np.tile([9.0, 1.0], 500)))
    assert (outcome.logged, outcome.ips, outcome.snips) == pytest.approx([0.9] * 3)
    assert 0.8 < outcome.interval[0] < 0.9 < outcome.interval[1]


def test_rewards_on_another_scale_need_their_range():
    frame = played(SKEWED, 2000)
    plain = evaluate(saved(frame), ["a", "b"])
    log = saved(frame.with_columns(pl.col("reward") * 50 - 10))
    with pytest.raises(ValueError, match=r"line \d+: reward (-10|40) is outside the reward range"):
        evaluate(log, ["a", "b"])
    scaled = evaluate(log, ["a", "b"], reward_range=(-10, 40))
    assert scaled.interval == pytest.approx(np.array(plain.interval) * 50 - 10)
    assert scaled.difference == pytest.approx(np.array(plain.difference) * 50)
    assert scaled.snips == pytest.approx(plain.snips * 50 - 10)


def test_the_verdict_is_better_worse_or_not_known_yet():
    frame = played(SKEWED, 20_000)
    log = saved(frame)
    assert str(evaluate(log, ["a", "b"])).startswith("better than the logging policy, by 0.")
    assert evaluate(log, ["d", "c"]).verdict == "worse"
    assert evaluate(log, SKEWED, items=ITEMS).verdict == "unknown"
    early = evaluate(saved(frame[:100]), ["a", "b"])
    assert f"not known yet; about {early.more_rounds:,} more rounds" in str(early)


def test_several_policies_share_the_chance_of_error():
    log = saved(played(SKEWED, 2000))
    both = evaluate_all(log, {"x": ["a", "b"], "y": "uniform"}, confidence=0.9)
    assert both.policies["x"].interval == pytest.approx(evaluate(log, ["a", "b"]).interval)


def test_a_nearly_deterministic_log_admits_what_it_never_tried():
    log = saved(rows(np.array([[0, 1]] * 5000), 0.999, np.array([[0, 0]] * 5000)))
    outcome = evaluate(log, ["a", "z"])
    assert (outcome.untried, outcome.snips, outcome.verdict) == (0.5, None, "unknown")
    assert outcome.interval[0] == 0
    assert outcome.interval[1] > 0.49
    assert "never shows 'z'" in outcome.notes[0]
    assert "never tried 50%" in outcome.notes[1]
    assert evaluate(log, ["b", "a"]).interval == (0, 1)


def test_an_unknown_item_keeps_the_interval_wide_on_a_uniform_log_too():
    assert evaluate(saved(played(UNIFORM, 5000)), ["a", "z"]).interval[1] > (0.6 + 1) / 2


def test_propensities_of_the_wrong_kind_are_noticed():
    frame = played(np.full(4, 0.5), 2000).with_columns(propensity=0.25)
    assert "weights average 2" in evaluate(saved(frame)).notes[-1]


def test_a_floor_narrows_the_interval_and_is_checked():
    log = saved(played(SKEWED, 20_000, RATES / 20))
    for form in ["a", "b"], "uniform":
        assert evaluate(log, form, floor=0.1).interval[1] < evaluate(log, form).interval[1]
    assert evaluate(log, "uniform", floor=0.1).interval == pytest.approx(
        evaluate(log, UNIFORM, items=ITEMS, floor=0.1).interval
    )
    with pytest.raises(ValueError, match=r"propensity 0.1 is below the floor of 0.2"):
        evaluate(log, floor=0.2)


@pytest.mark.parametrize("slots", [1, 3])
def test_on_a_uniform_log_the_interval_is_within_two_and_a_half_of_the_usual(slots):
    rng, rounds = np.random.default_rng(0), 200_000
    slates = geometry.sample(np.full((slots, 20), 0.05), rounds, seed=0)
    rewards = 1.0 * (rng.random(slates.shape) < 0.03)
    log = saved(rows(slates, 0.05, rewards, np.arange(20)))
    for policy, weights in (range(slots), 20 * (slates == range(slots))), ("uniform", 1):
        usual = 2 * 1.96 * (weights * rewards).mean(axis=1).std() / math.sqrt(rounds)
        assert np.ptp(evaluate(log, policy).interval) <= 2.5 * usual


def test_a_model_is_scored_from_a_file_but_not_on_its_own_rounds():
    frame, bandit = played(UNIFORM, 4000), SlateBandit(ITEMS, 2, seed=0)
    bandit.fit(saved(frame[:4000]))
    bandit.save("model")
    Window(bandit, 5).save("window")
    with pytest.raises(ValueError, match="fitted on 2,000 of the log's 4,000 rounds"):
        evaluate(saved(frame), "model")
    log = saved(frame[4000:])
    expected = estimates(evaluate(log, bandit.probabilities(), items=ITEMS))
    for form in bandit, Window(bandit, 5), "model", "window":
        assert estimates(evaluate(log, form)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ("top:a", "lists 1 items, and the log's slates hold 2"),
        ("top:a,", "ids is empty"),
        (["a", "a"], "'a' comes twice"),
        ("unifrom", "no such file; give uniform"),
        (TARGET, "which items its 4 columns stand for"),
        (lambda _: TARGET, "which items its numbers stand for"),
        (ByScores(lambda _: {"z": 1}), "never shows; pass items="),
        (lambda _: 1 / 0, "line 2: division by zero"),
        (SlateBandit(ITEMS, 1), "fills 1 slots"),
        (None, "None is no policy"),
        ({"a", "b"}, "is no policy"),
    ],
)
def test_a_bad_policy_is_refused_by_name(policy, message):
    with pytest.raises((ValueError, TypeError), match=message):
        evaluate(saved(played(UNIFORM, 50)), policy)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("slot,item,probability\n0,a,1\n1,b,1.3\n", "line 3: probability 1.3 is not in"),
        ("slot,item,probability\n0,a,1\n2,b,1\n", r"line 3: slot 2(\.0)? is not among"),
        ("slot,item,probability\n0,a,1\n1,b,\n", "line 3: probability is empty"),
        ("slot,item,probability\n0,a,1\n1,b,0.5\n", "sum to 1 in each slot, not 0.5"),
        ("slot,item,probability\n0,a,1\n1,a,1\n", "'a' the chance 2"),
        ("item,probability\na,1\na,1\n", "line 3: item 'a' comes twice"),
        ("item,probability\na,0.5\nb,0.5\n", "sum to 2, the number of slots"),
        ("item,probability\n", "has no rows"),
    ],
)
def test_a_bad_table_of_probabilities_is_refused_by_name(text, message):
    Path("table.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        evaluate(saved(played(UNIFORM, 50)), "table.csv")


def test_the_command_prints_the_contract_as_json(capsys):
    expected = evaluate(saved(played(SKEWED, 500)), ["a", "b"], confidence=0.975)
    main(["evaluate", "log.csv", "--policy", "top:a,b", "--policy", "uniform", "--json"])
    policies = json.loads(capsys.readouterr().out)["policies"]
    assert list(policies) == ["top:a,b", "uniform"]
    for key in "ips", "snips", "dr", "interval", "effective_sample_size":
        assert policies["top:a,b"][key] == pytest.approx(getattr(expected, key))


def test_ids_stay_text_on_the_terminal_and_the_page(capsys):
    items = np.array(["<i>", "[red]$x_$", "a,b", "d"])
    saved(rows(geometry.sample(UNIFORM, 50, seed=0), 0.25, 0, items))
    specs = ["--policy", "top:<i>,[red]$x_$", "--policy", 'top:"a,b",d']
    main(["evaluate", "log.csv", *specs, "--report", "page.html"])
    out, page = capsys.readouterr().out, Path("page.html").read_text(encoding="utf-8")
    assert "top:<i>,[red]$x_$: not known" in out
    assert "never shows" not in out
    assert "<i>" not in page
    assert "top:&lt;i&gt;,[red]$x_$" in page
    assert page.count("<svg") == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["bare.csv"], "has no propensities"),
        (["log.csv", "--policy", "model"], "Python policies ['mine']"),
        (["log.csv", "--policy", "model", "--report", "model"], "it is the input"),
        (["log.csv", "--confidence", "95"], "like 0.95"),
        (["log.csv", "--reward-range", "-1", "0.5"], "outside the reward range (-1, 0.5)"),
    ],
)
def test_the_command_refuses_in_one_line(arguments, message, capsys):
    saved(frame := played(UNIFORM, 50))
    frame.drop("propensity").write_csv("bare.csv")
    SlateBandit(ITEMS, 2, policies={"mine": lambda _: ["a", "b"]}).save("model")
    with pytest.raises(SystemExit, match="2"):
        main(["evaluate", *arguments])
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
