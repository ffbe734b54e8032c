"""Slow, plainly right versions of the kernels, and of the paper's figures."""

import itertools

import numpy as np
from scipy.optimize import brentq, minimize


def project_by_solver(weights, slots):
    """Minimise the relative entropy with a general solver."""
    w = np.atleast_2d(weights)
    rows, items = w.shape
    row_sums, column_sums = np.kron(np.eye(rows), np.ones(items)), np.tile(np.eye(items), rows)
    constraints = [
        {"type": "eq", "fun": lambda x: row_sums @ x - slots / rows, "jac": lambda _: row_sums}
    ]
    if slots < items:
        constraints.append(
            {"type": "ineq", "fun": lambda x: 1 - column_sums @ x, "jac": lambda _: -column_sums}
        )
    elif rows > 1:  # the last column's sum follows from the others
        constraints.append(
            {
                "type": "eq",
                "fun": lambda x: 1 - column_sums[1:] @ x,
                "jac": lambda _: -column_sums[1:],
            }
        )
    result = minimize(
        lambda x: x @ np.log(x / w.ravel()),
        np.full(w.size, slots / w.size),
        jac=lambda x: np.log(x / w.ravel()) + 1,
        bounds=[(1e-12, 1)] * w.size,
        constraints=constraints,
        method="SLSQP",
        options={"ftol": 1e-16, "maxiter": 2000},
    )
    return result.x.reshape(np.shape(weights))


def project(weights, slots):
    """Find the scale of a subset by bisection, and those of a ranking by alternating scaling."""
    if weights.ndim == 1:
        if slots == len(weights):
            return np.ones(slots)
        u = brentq(
            lambda u: np.minimum(1, np.exp(u) * weights).sum() - slots, -300, 300, xtol=1e-15
        )
        return np.minimum(1, np.exp(u) * weights)
    columns = np.ones(weights.shape[1])
    while True:
        rows = 1 / (weights @ columns)
        columns = np.minimum(1, 1 / (rows @ weights))
        x = rows[:, None] * weights * columns
        if np.abs(x.sum(axis=1) - 1).max() < 1e-14:
            return x


def best_total(rewards, slots):
    """Try every slate."""
    table = np.broadcast_to(rewards, (slots, rewards.shape[-1]))
    slates = itertools.permutations(range(table.shape[1]), slots)
    return max(table[range(slots), slate].sum() for slate in slates)


def frequencies(slates, shape, weights=None):
    """Return the share of the slates that show each item, or each item in each slot."""
    slates = np.asarray(slates)
    weights = np.full(len(slates), 1 / len(slates)) if weights is None else weights
    by_slot = np.array([np.bincount(slot, weights, shape[-1]) for slot in slates.T])
    return by_slot.sum(axis=0) if len(shape) == 1 else by_slot


def assert_drawn_from(slates, marginals):
    """No slate repeats an item, and every frequency is within five standard errors."""
    assert (np.diff(np.sort(slates), axis=1) > 0).all()
    n, chances = len(slates), np.clip(marginals, 0, 1)
    tolerance = 5 * np.sqrt(chances * (1 - chances) / n) + 4 / n * (chances > 0) + 1e-9
    assert (np.abs(frequencies(slates, marginals.shape) - marginals) <= tolerance).all()


def assert_feasible(marginals, slots):
    rows = np.atleast_2d(marginals)
    assert rows.min() >= 0
    assert rows.sum(axis=0).max() <= 1 + 1e-9
    np.testing.assert_allclose(rows.sum(axis=1), slots / len(rows), rtol=0, atol=1e-9)


class Figure:
    """Figures 2 to 5 of the paper, in its own terms: p is the marginals over s."""

    def __init__(self, items, slots, ordered, horizon, advice=None):
        self.slots, self.shape = slots, (slots, items) if ordered else (items,)
        self.advice = None if advice is None else np.array(advice) / slots
        self.d = np.prod(self.shape)
        if advice is None:
            self.p = np.full(self.shape, 1 / self.d)
            divergence = slots * np.log(items if ordered else items / slots)
        else:
            self.r = np.full(len(advice), 1 / len(advice))
            divergence = slots * np.log(len(advice))
        self.gamma = np.sqrt(self.d * divergence / horizon) / slots
        self.eta = np.sqrt((1 - self.gamma) * divergence / (self.d * horizon))
        self.bound = 4 * np.sqrt(self.d * divergence * horizon)

    def marginals(self):
        p = self.p if self.advice is None else np.tensordot(self.r, self.advice, 1)
        return self.slots * ((1 - self.gamma) * p + self.gamma / self.d)

    def estimate(self, slate, losses, marginals):
        shown = (range(self.slots), list(slate))[-len(self.shape) :]
        estimate = np.zeros(self.shape)
        estimate[shown] = np.array(losses) / marginals[shown]
        return estimate

    def update(self, estimate):
        if self.advice is None:
            self.p = project(self.p * np.exp(-self.eta * estimate), self.slots) / self.slots
        else:
            self.r *= np.exp(-self.eta * np.tensordot(self.advice, estimate, estimate.ndim))
            self.r /= self.r.sum()
