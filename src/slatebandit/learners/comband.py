"""ComBand: exponential weights on every subset, for pages where only the total reward is seen.

docs/comband.md has the rule and the proof.
"""

import math
from collections.abc import Sequence

import numpy as np

from slatebandit.geometry.chance import branch, draw_uniform, shuffle, uniform
from slatebandit.geometry.cholesky import divide, factor
from slatebandit.geometry.pairs import draw_subset, pair_chances, tabulate
from slatebandit.jit import Flags, Floats, Ints, kernel
from slatebandit.learners.advice import Advice, gathered
from slatebandit.learners.doubling import stages
from slatebandit.learners.learner import Said
from slatebandit.learners.problem import Problem
from slatebandit.learners.scope import Scope
from slatebandit.learners.settings import Settings

MOST_ITEMS = 1_000  # each plan factors a K × K matrix
LEAST_GAMMA = 1e-6  # that matrix's condition number is at most 2K/γ


class ComBand(Settings, frozen=True, kw_only=True, tag="comband"):
    """Cesa-Bianchi and Lugosi's ComBand, for unordered slates: `learn(slate, total)`.

    Attributes:
        gamma: The chance of a uniform slate. By default √(K ln C(K, s) / 3H) at the horizon H.
        eta: The step, for rewards scaled to a range of width 1. By default 2γ/(sK).
    """

    gamma: float | None = None
    eta: float | None = None

    def __post_init__(self) -> None:
        self.require("gamma", LEAST_GAMMA, 0.999)
        self.require("eta", 1e-300, 1e6)

    def learner(self, problem: Problem, horizon: int | None) -> "SubsetWeights":
        """Return the learner, or refuse a problem that it does not cover."""
        if problem.ordered:
            raise ValueError(
                '"comband" takes unordered slates only; pass ordered=False, or give each '
                "slot's reward to another algorithm"
            )
        if problem.policies:
            raise ValueError(
                '"comband" takes no policies; leave them out, or give each slot\'s reward to '
                "another algorithm"
            )
        if problem.items > MOST_ITEMS:
            raise ValueError(
                f'"comband" takes at most {MOST_ITEMS:,} items, not {problem.items:,}; shortlist '
                "them, or give each slot's reward to another algorithm"
            )
        return SubsetWeights(problem, self, horizon)


@kernel
def _play(
    take: Floats,
    taken: Flags,
    marginals: Floats,
    gamma: float,
    key: int,
    first: int,
    slates: Ints,
    chances: Floats,
) -> None:
    """Draw the slates numbered from `first`; `chances[t, 0]` gets the propensities of each."""
    for t in range(len(slates)):
        seed, slate = branch(key, first + t), slates[t]
        if uniform(seed, 0) < gamma:
            draw_uniform(len(take), taken, branch(seed, 1), slate)
        else:
            draw_subset(take, branch(seed, 1), slate)
            shuffle(slate, branch(seed, 2))
        for slot in range(len(slate)):
            chances[t, 0, slot] = marginals[slate[slot]]


@kernel
def _carry(lower: Floats, vector: Floats, slates: Ints, chances: Floats) -> None:
    """Write Γ⁻¹v of each slate v across its advice rows; `vector` is scratch of their size."""
    slots = slates.shape[1]
    for t in range(len(slates)):
        for item in range(len(vector)):
            vector[item] = 0.0
        for item in slates[t]:
            vector[item] = 1.0
        divide(lower, vector)
        for item in range(len(vector)):
            chances[t, 1 + item // slots, item % slots] = vector[item]


@kernel
def _mix(pairs: Floats, slots: int, gamma: float, marginals: Floats) -> None:
    """Mix uniform play into the lower triangle of `pairs`, and read off the diagonal."""
    items = len(pairs)
    alone = gamma * slots / items
    together = alone * (slots - 1) / max(1, items - 1)
    for item in range(items):
        for other in range(item):
            pairs[item, other] = (1 - gamma) * pairs[item, other] + together
        pairs[item, item] = marginals[item] = min(1.0, (1 - gamma) * pairs[item, item] + alone)


@kernel
def _credit(gains: Floats, problem: Problem, chances: Floats, rewards: Floats) -> None:
    """Add (total − s/2)·Γ⁻¹v of each round to `gains`; every slot holds the total over s."""
    slots, width = problem.slots, problem.high - problem.low
    for t in range(len(rewards)):
        centred = slots * ((rewards[t, 0] - problem.low) / width - 0.5)
        if not math.isnan(centred):
            for item in range(len(gains)):
                gains[item] += centred * chances[t, 1 + item // slots, item % slots]


class SubsetWeights:
    """The plan follows from `gains` and `rounds` alone, and is worked out when a draw needs it.

    A slate carries Γ⁻¹v of its own draw in its advice rows, so its total may come late.
    """

    own_policies: tuple[str, ...] = ()
    forgiving = False
    totals = True
    planned = patience = 0
    stored: tuple[str, ...] = ("gains", "rounds")

    def __init__(self, problem: Problem, settings: ComBand, horizon: int | None) -> None:
        items, slots = problem.items, problem.slots
        self.problem, self.settings, self.advisers = problem, settings, -(-items // slots)
        self.plain_advisers = self.advisers
        self.divergence = math.log(math.comb(items, slots))
        # Below this horizon γ would pass ½, and the bound would exceed any possible regret.
        self.first_horizon = max(horizon or 1, 4 * items * self.divergence / 3)
        self.gains, self.rounds = np.zeros(items), 0
        self._planned = -1  # `rounds` when the arrays below were filled
        self._gamma, self._marginals = 0.0, np.zeros(items)
        self._take, self._taken = np.zeros((items, slots + 1)), np.zeros(items, np.bool_)
        self._factor, self._joint = np.zeros((items, items)), np.zeros((slots + 1, items + 1))
        self._scratch = np.zeros(self.advisers * slots)

    def rates(self, rounds: int) -> tuple[float, float]:
        """Return γ and η once `rounds` have been learnt."""
        items, horizon = self.problem.items, self.first_horizon
        while rounds > horizon:
            horizon *= 2
        tuned = max(LEAST_GAMMA, math.sqrt(items * self.divergence / (3 * horizon)))
        gamma = self.settings.gamma or tuned
        return gamma, self.settings.eta or 2 * gamma / (self.problem.slots * items)

    def mixture(self, scope: Scope, said: Said, features: bytes) -> tuple[Floats, Advice]:
        """Return the (1, K) marginals of the next draw; it takes no rules and no advice."""
        self._plan()
        return self._marginals[None].copy(), gathered(said, scope.slots, scope.shape)

    def draw(self, key: int, first: int, slates: Ints, chances: Floats) -> None:
        """Fill in the slates numbered from `first`."""
        self._plan()
        _play(self._take, self._taken, self._marginals, self._gamma, key, first, slates, chances)
        _carry(self._factor, self._scratch, slates, chances)

    def learn(
        self,
        slates: Ints,
        chances: Floats,
        rewards: Floats,
        ruled: bool,
        features: Sequence[bytes],
        learnt: int,
    ) -> bool:
        """Learn from some rounds at once, and say whether the plan moved."""
        _credit(self.gains, self.problem, chances, rewards)
        self.rounds += len(slates)
        return True

    def policy_weights(self) -> Floats:
        """Return no weights, as it has no policies."""
        return np.zeros(0)

    def regret_bound(self, rounds: int, delay: int) -> float:
        """Bound the expected regret after `rounds` that are learnt in batches of `delay`."""
        items, slots = self.problem.items, self.problem.slots
        if items == slots:
            return 0.0
        learning = mixing = 0.0
        done, gammas = 0, set()
        for _, length in stages(self.first_horizon, rounds, delay):
            gamma, eta = self.rates(done)
            reach = eta * slots * items / (2 * gamma)
            if reach > 100:  # far past any possible regret
                return math.inf
            excess = math.expm1(reach) / reach - 1  # gz
            swing = eta * slots * (1 + excess) / 2
            waiting = math.expm1(min(700, delay * math.log1p(swing))) / delay - swing
            learning += length * (excess * gamma * slots / (2 * (1 - gamma)) + waiting / eta)
            mixing += length * gamma * slots
            gammas.add(gamma)
            done += length
        learning += self.divergence / eta
        kept = 1 - gamma if len(gammas) == 1 else 1
        return (self.problem.high - self.problem.low) * (kept * learning + mixing)

    def _plan(self) -> None:
        """Tabulate the weights, and factor Γ."""
        if self._planned == self.rounds:
            return
        items, slots, pairs = self.problem.items, self.problem.slots, self._factor
        self._gamma, eta = self.rates(self.rounds)
        tabulate(eta * (self.gains - self.gains.max()), self._take, np.zeros(slots + 1))
        pair_chances(self._take, pairs, self._joint)
        _mix(pairs, slots, self._gamma, self._marginals)
        if items == slots:  # Γ is singular, but with one slate no estimate matters
            pairs[:] = np.eye(items)
        factor(pairs)
        self._planned = self.rounds
