"""The user's own policies under `"auto"`, and the adapter from scores."""

import naive
import numpy as np
import pytest

from slatebandit import ByScores, SlateBandit
from slatebandit.geometry.plan import new_plan
from slatebandit.learners import blend as blending

kinds = pytest.mark.parametrize("ordered", [False, True])


def earned(policies, rates, ordered, rounds):
    """Play visitors of len(rates) kinds; return the bandit and its mean click rate."""
    bandit = SlateBandit(rates.shape[1], 3, ordered=ordered, policies=policies, seed=0)
    rng, total = np.random.default_rng(0), 0.0
    for _ in range(rounds // 10):
        visitors = rng.integers(len(rates), size=10)
        slates = bandit.choose_many(10, visitors.tolist())
        chances = rates[visitors[:, None], slates.items]
        bandit.learn(slates, rng.random(chances.shape) < chances)
        total += chances.mean() * 10
    return bandit, total / rounds


def rankers(count):
    tables = np.random.default_rng(1).random((count, 20, 40)).argsort()[..., :3]
    return tables, {f"p{n}": table.tolist().__getitem__ for n, table in enumerate(tables)}


@kinds
def test_it_finds_the_one_excellent_policy(ordered):
    (tables, policies), rates = rankers(20), np.full((20, 40), 0.03)
    np.put_along_axis(rates, tables[7], 0.3, axis=1)
    bandit, rate = earned(policies, rates, ordered, 20_000)
    weights = bandit.policy_weights()
    assert rate > 0.95 * 0.3
    assert weights["p7"] > 0.95
    assert list(weights)[:4] == ["fixed slates", "forecaster", "context", "p0"]
    assert sum(weights.values()) == pytest.approx(1)


@kinds
def test_it_drops_poor_policies(ordered):
    rates = np.tile(np.where(np.arange(40) < 3, 0.3, 0.03), (20, 1))
    bandit, rate = earned(rankers(20)[1], rates, ordered, 5000)
    assert bandit.policy_weights()["forecaster"] > 0.95
    assert rate > 0.95 * earned([], rates, ordered, 5000)[1]


def test_the_blend_estimates_each_member_without_bias_whoever_is_followed():
    rng, blend, rates = np.random.default_rng(0), blending.new_blend(1), np.array([0.6, 0.1, 0.3])
    advice = np.array([[1, 0, 0], [0.5, 0.5, 0], [0, 0.25, 0.75], [0.2, 0.2, 0.6]])
    blend.weights[:] = 0.1, 0.5, 0.3, 0.1
    x, plan = blend.weights @ advice, new_plan(advice[-1:], 1)
    for item in rng.choice(3, 40_000, p=x):
        chances, reward = np.append([x[item]] * 2, advice[:-1, item]), rng.random(1) < rates[item]
        blending.witness(blend, plan, 0.0, np.array([item]), chances[:, None], 1.0 * reward, False)
    errors = np.abs(blend.rewards / blend.expected - advice @ rates / (x @ rates))
    assert (errors < 4 * np.sqrt(1.6 / blend.expected)).all()


@kinds
@pytest.mark.parametrize("scores", [np.arange(6.0), {5: 3, "4": 2, 3: 1.5, 2: 1, 1: -1, "gone": 9}])
def test_scores_give_the_best_slate_that_the_rules_allow(ordered, scores):
    settings = {"ordered": ordered, "groups": {5: "a", 4: "a"}, "quotas": {"a": 1}}
    bandit = SlateBandit(6, 3, algorithm="mw", policies=[ByScores(lambda _: scores)], **settings)
    for rules, best in [
        ({}, [5, 3, 2]),
        ({"exclude": [5, 2]}, [4, 3, 1]),
        ({"pinned": {1: 4}}, [3, 4, 2]),
    ]:
        x = bandit.probabilities(**rules)
        np.testing.assert_allclose(x, naive.frequencies([best], x.shape), atol=1e-9)


@pytest.mark.parametrize(("scores", "cause"), [([1, 2], "shape"), ([1, np.nan, 2], "finite")])
def test_bad_scores_are_named(scores, cause):
    with pytest.raises(ValueError, match=f"policy 0.*{cause}"):
        SlateBandit(3, 1, algorithm="mw", policies=[ByScores(lambda _: scores)]).choose()


def test_a_policy_may_not_take_a_built_in_name():
    with pytest.raises(ValueError, match="built-in policy is named 'context'"):
        SlateBandit(3, 1, policies={"context": lambda _: [0]})


@pytest.mark.parametrize(
    "call",
    [
        lambda bandit: bandit.choose(),
        lambda bandit: bandit.choose(pinned={0: 0, 1: 1}),
        lambda bandit: bandit.choose_many(2),
        lambda bandit: bandit.probabilities(),
        lambda bandit: bandit.estimates(),
        lambda bandit: bandit.add(["new"]),
        lambda bandit: bandit.remove([0, 1]),
    ],
)
def test_a_policy_that_calls_back_into_its_bandit_fails_and_changes_nothing(call, caplog):
    def meddler(context):
        call(bandit)
        return bandit.items[:2]

    bandit = SlateBandit(4, 2, policies=[meddler], seed=0)
    assert [bandit.choose().number for _ in range(3)] == [0, 1, 2]
    assert bandit.policy_failures() == {0: 3}
    assert bandit.items == (0, 1, 2, 3)
    assert "a policy cannot have its own bandit" in caplog.text


def test_a_policy_may_read_the_items_and_an_interrupted_one_leaves_the_bandit_usable():
    def first(interrupted):
        if interrupted:
            raise KeyboardInterrupt
        return bandit.items[:2]

    bandit = SlateBandit(4, 2, policies=[first], seed=0)
    with pytest.raises(KeyboardInterrupt):
        bandit.choose(True)
    assert bandit.choose(False).number == 0
    assert bandit.policy_failures() == {0: 0}
