"""The textbook learners follow their rules, and refuse bad input without a trace."""

import copy
import math
import pickle

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import softmax

from slatebandit.classic import (
    Ball,
    BanditGradientDescent,
    Box,
    ConvexSet,
    Exp3,
    Hedge,
    OnlineGradientDescent,
    Simplex,
    exp3,
)

HORIZONS = pytest.mark.parametrize("horizon", [None, 50, 1000])
CENTRE, LOW, HIGH = np.array([1.0, -2, 0]), np.array([-1.0, 0, 2]), np.array([1.0, 3, 2.5])


def onto_ball(point):
    return CENTRE + (point - CENTRE) / max(1, np.linalg.norm(point - CENTRE) / 2)


def onto_box(point):
    return np.clip(point, LOW, HIGH)


def onto_simplex(point):
    def excess(level):
        return np.maximum(point - level, 0).sum() - 1

    return np.maximum(point - brentq(excess, point.max() - 2, point.max(), xtol=1e-15), 0)


# The domain, its slow projection, its diameter, its radii and its dimension.
DOMAINS = pytest.mark.parametrize(
    ("domain", "project", "width", "outer", "inner", "dimension"),
    [
        (Ball(3, 2, CENTRE), onto_ball, 4, 2, 2, 3),
        (Box(LOW, HIGH), onto_box, 13.25**0.5, 13.25**0.5 / 2, 0.25, 3),
        (Simplex(3), onto_simplex, 2**0.5, (2 / 3) ** 0.5, 6**-0.5, 2),
        (ConvexSet(onto_ball, CENTRE, 2, 1), onto_ball, 4, 2, 1, 3),
    ],
    ids=["ball", "box", "simplex", "own"],
)


def pace(horizon, t):
    return max(horizon or 0, 2 * t - (horizon or 0))


def staged_pace(horizon, t):
    end = horizon or 1
    while end < t:
        end *= 2
    return pace(horizon, end)


@HORIZONS
def test_hedge_weighs_experts_by_their_total_losses(horizon):
    hedge, losses = Hedge(7, horizon), np.random.default_rng(0).random((200, 7))
    for t, row in enumerate(losses):
        eta = math.sqrt(8 * math.log(7) / pace(horizon, t + 1))
        assert hedge.probabilities() == pytest.approx(softmax(-eta * losses[:t].sum(axis=0)))
        hedge.update(row)


@HORIZONS
@pytest.mark.parametrize("batch", [1, 9])
def test_exp3_weighs_each_loss_by_the_propensity_at_its_draw_in_any_order(horizon, batch):
    learner, totals, rng = Exp3(5, horizon, seed=0), np.zeros(5), np.random.default_rng(0)
    waiting = []
    for t in range(1, 400):
        eta = math.sqrt(2 * math.log(5) / (5 * staged_pace(horizon, t)))
        chances = softmax(-eta * totals)
        assert learner.probabilities() == pytest.approx(chances)
        while len(waiting) < batch:
            waiting.append((arm := learner.choose(), chances[arm]))
        arm, chance = waiting.pop(rng.integers(batch))
        learner.update(arm, loss := rng.random())
        totals[arm] += loss / chance


def test_exp3_draws_arms_with_the_chances_that_it_states():
    learner, draws = Exp3(5, seed=1), 20_000
    for _ in range(40):
        learner.update(arm := learner.choose(), arm / 4)
    chances = learner.probabilities()
    shares = np.bincount([learner.choose() for _ in range(draws)]) / draws
    assert (abs(shares - chances) < 4 * np.sqrt(chances * (1 - chances) / draws)).all()


def test_exp3_takes_a_bare_index_only_while_it_names_one_propensity():
    learner, twin = Exp3(2, seed=0), Exp3(2, seed=0)
    for arm, same in reversed([(learner.choose(), twin.choose()) for _ in range(6)]):
        learner.update(int(arm), 0.5)
        twin.update(same, 0.5)
    assert (learner.probabilities() == twin.probabilities()).all()
    early = learner.choose()
    learner.update(learner.choose(), 1)
    while learner.choose() != early:
        pass
    with pytest.raises(ValueError, match="different propensities"):
        learner.update(int(early), 1)
    learner.update(early, 1)


def test_exp3_learns_a_draw_once_and_forgets_the_oldest(monkeypatch):
    monkeypatch.setattr(exp3, "MEMORY", 10)
    learner = Exp3(3, seed=0)
    arms = [learner.choose() for _ in range(11)]
    learner.update(arms[1], 1)
    for arm in arms[:2]:
        with pytest.raises(ValueError, match="awaits no loss"):
            learner.update(arm, 1)


def test_exp3_keeps_to_its_rule_where_raw_weights_would_underflow():
    learner, totals = Exp3(2, 2**19, seed=0), np.zeros(2)
    for _ in range(2**19 - 1):
        arm = learner.choose()
        totals[arm] += 1 / learner.probabilities()[arm]
        learner.update(arm, 1.0)
    exponents = -math.sqrt(math.log(2) / 2**19) * totals
    assert exponents.max() < 2 * math.log(exp3.FADED)
    assert learner.probabilities() == pytest.approx(softmax(exponents), rel=1e-4)


def test_one_expert_or_arm_has_no_regret():
    hedge, bandit = Hedge(1), Exp3(1)
    hedge.update([1])
    bandit.update(bandit.choose(), 1)
    for learner in hedge, bandit:
        assert (learner.probabilities().tolist(), learner.regret_bound(9)) == ([1], 0)


@pytest.mark.parametrize("n", [2, 3, 50, 1000])
def test_the_simplex_projection_is_the_nearest_point(n):
    rng = np.random.default_rng(n)
    for spread in 0, 1e-9, 1 / n, 1, 100:
        for point in spread * rng.normal(size=n), spread * rng.integers(3, size=n).astype(float):
            nearest = onto_simplex(point)
            Simplex(n).confine(point)
            assert point == pytest.approx(nearest, abs=1e-11)


@HORIZONS
@DOMAINS
def test_gradient_descent_steps_and_projects(
    domain, project, width, outer, inner, dimension, horizon
):
    learner, point = OnlineGradientDescent(domain, horizon, gradient_bound=3), domain.centre
    for t, gradient in enumerate(np.random.default_rng(0).uniform(-1, 1.5, (150, 3)), 1):
        assert learner.choose() == pytest.approx(point, abs=1e-9)
        learner.choose().fill(9)
        learner.update(gradient)
        point = project(point - width / (3 * math.sqrt(pace(horizon, t))) * gradient)


@HORIZONS
@DOMAINS
def test_bandit_descent_probes_a_sphere_and_projects_onto_the_shrunken_set(
    domain, project, width, outer, inner, dimension, horizon
):
    learner = BanditGradientDescent(domain, horizon, 0, gradient_bound=3, loss_bound=2)
    y = centre = domain.centre
    for t in range(1, 1500):
        held = staged_pace(horizon, t)
        delta = math.sqrt(outer * dimension * 2 / ((2 + outer / inner) * 3)) * held**-0.25
        delta = min(delta, inner / 2)
        eta, shrink = outer * delta / (dimension * 2 * math.sqrt(held)), 1 - delta / inner
        point = learner.choose()
        direction = (point - y) / delta
        assert np.linalg.norm(direction) == pytest.approx(1)
        direction /= np.linalg.norm(direction)
        learner.update(point, loss := 2 * np.sign(direction[0]))
        y = y - eta * dimension / delta * loss * direction
        y = centre + shrink * (project(centre + (y - centre) / shrink) - centre)


def test_directions_on_the_simplex_are_uniform_within_its_plane():
    rows = Simplex(4).directions(np.random.default_rng(0), 20_000)
    products = rows[:, :, None] * rows[:, None, :]
    error = abs(products.mean(axis=0) - (np.eye(4) - 1 / 4) / 3)
    assert (error < 4 * products.std(axis=0) / math.sqrt(len(rows))).all()
    assert abs(rows.sum(axis=1)).max() < 1e-12


LEARNERS = {
    "hedge": lambda: Hedge(3),
    "exp3": lambda: Exp3(3, seed=0),
    "gradient": lambda: OnlineGradientDescent(Simplex(3)),
    "bandit": lambda: BanditGradientDescent(ConvexSet(onto_ball, CENTRE, 2, 2), seed=0),
}
BAD_NUMBERS = [math.nan, math.inf, 1e308, 10**400, -3, "1", None, 1j, [0.5, 0.5]]


def begin(learner):
    """Start a round, and return good arguments for its `update`."""
    if isinstance(learner, Hedge | OnlineGradientDescent):
        return ([0.1, 0.5, 0.2],)
    return learner.choose(), 0.5


def play(learner, rounds):
    for _ in range(rounds):
        learner.update(*begin(learner))
    return (learner.choose() if hasattr(learner, "domain") else learner.probabilities()).tolist()


@pytest.mark.parametrize("name", LEARNERS)
def test_bad_feedback_is_refused_and_changes_nothing(name):
    learner, twin = LEARNERS[name](), LEARNERS[name]()
    good = begin(learner)
    vectors = [[0, 0, bad] for bad in BAD_NUMBERS] + [[0, 0], np.zeros((3, 1)), 0.5, {0: 1}]
    vectors += [np.array([0, math.nan, 0]), np.zeros(4)]
    attempts = [(bad, *good[1:]) for bad in vectors]
    if len(good) == 2:
        attempts += [(good[0], bad) for bad in BAD_NUMBERS]
        attempts += [(bad, 0.5) for bad in (-1, 3, good[0] + 1)]
    for attempt in attempts:
        with pytest.raises((TypeError, ValueError), match=r"loss|gradient|arm|point"):
            learner.update(*attempt)
    learner.update(*good)
    assert play(learner, 20) == play(twin, 21)


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda held: pickle.loads(pickle.dumps(held))])
def test_a_copy_made_with_feedback_pending_goes_on_like_the_original(name, clone):
    learner = LEARNERS[name]()
    play(learner, 10)
    pending = begin(learner)
    twin, copied = clone((learner, pending))
    learner.update(*pending)
    twin.update(*copied)
    assert play(learner, 1500) == play(twin, 1500)


def test_any_array_of_numbers_serves_as_losses():
    frozen = np.array([1.0, 0, 1])
    frozen.flags.writeable = False
    forms = [(1, 0, 1), frozen, frozen > 0, frozen.astype("f4"), np.repeat(frozen, 2)[::2]]
    learners = [Hedge(3) for _ in forms]
    for learner, losses in zip(learners, forms, strict=True):
        learner.update(losses)
    assert len({tuple(learner.probabilities()) for learner in learners}) == 1


def test_bandit_descent_refuses_a_late_loss():
    learner = BanditGradientDescent(Ball(2), seed=0)
    first, second = learner.choose(), learner.choose()
    learner.update(first, 1)
    learner.choose()
    with pytest.raises(ValueError, match="no late feedback"):
        learner.update(second, 1)


@pytest.mark.parametrize("answer", [[math.nan, 0], [0], [5, 5]])
def test_a_faulty_projection_is_named_and_changes_nothing(answer):
    domain = ConvexSet(lambda point: answer if point.any() else point, [0, 0], 1)
    learner = OnlineGradientDescent(domain)
    with pytest.raises(ValueError, match="project"):
        learner.update([1, 0])
    assert (learner.choose().tolist(), learner.rounds) == ([0, 0], 0)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: Hedge(0), "n must be at least 1"),
        (lambda: Exp3(10**12), "n must be at most"),
        (lambda: Exp3(2, horizon=0), "horizon"),
        (lambda: Exp3(2, seed="a"), "seed"),
        (lambda: Exp3(2).regret_bound(-1), "rounds"),
        (lambda: Ball(2, radius=0), "radius"),
        (lambda: Ball(2, centre=[0]), "centre"),
        (lambda: Box([0, 1], [1, 1]), "coordinate 1"),
        (lambda: Box(0, 1), "one number a coordinate"),
        (lambda: Simplex(1), "at least 2"),
        (lambda: ConvexSet(onto_ball, [9, 9, 9], 99), "centre"),
        (lambda: ConvexSet(onto_ball, CENTRE, 2, 3), "inner_radius"),
        (lambda: OnlineGradientDescent(3), "domain"),
        (lambda: OnlineGradientDescent(Ball(2), gradient_bound=math.nan), "gradient_bound"),
        (lambda: BanditGradientDescent(ConvexSet(onto_ball, CENTRE, 2)), "inner_radius"),
    ],
)
def test_bad_settings_are_refused_by_name(build, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        build()


@pytest.mark.parametrize("domain", [Simplex(2), Box([0], [0.3])], ids=["simplex", "box"])
def test_rounding_never_takes_a_probe_below_zero(domain):
    learner = BanditGradientDescent(domain, seed=0)
    for _ in range(3000):
        point = learner.choose()
        assert point.min() >= 0
        learner.update(point, point[0])
