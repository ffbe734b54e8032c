"""The public bandit: ids, checks and requests in; slates out."""

import hashlib
import math
import secrets
import struct
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from slatebandit import rewards as checked
from slatebandit.catalog import Catalog, declared
from slatebandit.estimates import Estimates, with_interval
from slatebandit.geometry.checks import unlabelled, whole
from slatebandit.jit import Floats, Ints
from slatebandit.learners.advice import Advice
from slatebandit.learners.algorithms import as_settings
from slatebandit.learners.auto import Guarded
from slatebandit.learners.mw import MultiplicativeWeights
from slatebandit.learners.problem import Problem
from slatebandit.learners.settings import Settings
from slatebandit.policies import Panel, Policies
from slatebandit.receipts import Receipts
from slatebandit.rewards import Rewards
from slatebandit.slate import Id, Slate, Slates

MOST_COORDINATES = 100_000_000  # in a plan, and in a batch of slates
LEAST_STOCK, MOST_STOCK = 16, 128  # slates drawn ahead


def _digest(*parts: object) -> str:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=8).hexdigest()


class SlateBandit:
    """Chooses which `slots` of `items` to show, and learns from the rewards of those alone.

    Args:
        items: Distinct `str` or `int` ids, or a count K for the ids 0 to K − 1.
        slots: How many items a slate holds.
        ordered: Whether an item's reward may depend on its slot.
        algorithm: `"auto"`, which needs no tuning, `"mw"` (the paper), `"mw-ix"` (high
            probability), `"mw-share"` (tracking), `"comband"` (one reward for the whole slate), or
            one of their settings objects.
        horizon: The rounds to tune for, if known; `"auto"` needs none. Learning goes on
            past it.
        policies: Callables, or a mapping from names to them. Each takes the context and gives a
            slate, or an array shaped like `probabilities()`. The bandit competes with the best.
        reward_range: The least and the greatest reward of one slot.
        seed: Makes the draws repeatable.

    >>> bandit = SlateBandit(["mars", "tennis", "rates", "opera"], slots=2, seed=0)
    >>> slate = bandit.choose()
    >>> slate.propensities
    (0.25, 0.25)
    >>> bandit.learn(slate, [0, 1])
    """

    def __init__(
        self,
        items: Iterable[Id] | int,
        slots: int,
        *,
        ordered: bool = True,
        algorithm: str | Settings = "auto",
        horizon: int | None = None,
        policies: Policies = (),
        reward_range: tuple[float, float] = (0, 1),
        seed: int | None = None,
    ) -> None:
        ids, slots = declared(items), whole("slots", slots, 1)
        if slots > len(ids):
            raise ValueError(f"{slots} slots need at least as many items, not {len(ids)}")
        if not isinstance(ordered, bool | np.bool_):
            raise TypeError(f"ordered must be True or False, not {ordered!r}")
        self._algorithm = algorithm = as_settings(algorithm)
        horizon = None if horizon is None else whole("horizon", horizon, 1)
        entropy = secrets.randbits(128) if seed is None else whole("seed", seed, 0, most=math.inf)
        self._panel, self._range = Panel(policies), checked.as_range(reward_range)
        self._policies = self._panel.named
        problem = Problem(len(ids), slots, bool(ordered), len(self._policies), *self._range)
        if problem.coordinates > MOST_COORDINATES:
            raise ValueError(
                f"slots × items is {problem.coordinates:,}, and ordered slates take at most "
                f"{MOST_COORDINATES:,}; pass ordered=False, or fewer items"
            )
        rng = np.random.default_rng(entropy)
        self._catalog = Catalog(ids, rng)
        self._learner = algorithm.learner(problem, horizon)
        for name in self._policies.keys() & self._learner.own_policies:
            raise ValueError(f"a built-in policy is named {name!r}; give yours another name")
        self._id = _digest(entropy, problem, algorithm, horizon, ids)
        self._key = int(rng.integers(2**63))
        self._stream = _digest(self._id, self._key)  # names the draws without giving them away
        self._drawn = 0
        self._stock: list[Slate] = []  # the next slates, last first
        self._since = self._lasted = 0  # the plan's first slate, and how many the last one gave
        self._receipts = Receipts()
        self._lock = threading.RLock()
        self._slots = slots
        self._by_slot = checked.by_total if self._learner.totals else checked.by_slot

        # One round crosses to the kernels through one buffer, which `struct` reads and writes
        # several times faster than NumPy would.
        advised = slots * self._learner.advisers
        self._layout = struct.Struct(f"{slots}q{2 * slots + advised}d")
        self._buffer = bytearray(self._layout.size)
        self._shown = np.frombuffer(self._buffer, np.int64, slots).reshape(1, slots)
        floats = np.frombuffer(self._buffer, offset=8 * slots).reshape(1, -1, slots)
        self._chances, self._rewards = floats[:, :-1], floats[:, -1]

    @property
    def items(self) -> tuple[Id, ...]:
        """The ids, in the order declared."""
        return self._catalog.items

    @property
    def slots(self) -> int:
        """How many items a slate holds."""
        return self._slots

    @property
    def ordered(self) -> bool:
        """Whether slates are rankings rather than subsets."""
        return self._learner.problem.ordered

    @property
    def algorithm(self) -> Settings:
        """The algorithm's settings."""
        return self._algorithm

    def choose(self, context: Any = None) -> Slate:
        """Draw a slate. The policies, if any, get `context` as it is."""
        with self._lock:
            if context is None and (self._stock or self._restock()):
                self._drawn += 1
                return self._stock.pop()
            advice = self._consult(context) if self._policies else None
            number, slots, ids = self._drawn, self._slots, self._catalog.ids
            self._learner.draw(advice, self._key, number, self._shown, self._chances)
            self._drawn = number + 1
            if context is not None:
                self._drop_stock()
            drawn = self._layout.unpack(self._buffer)
            items = tuple([ids[column] for column in drawn[:slots]])
            chances, advised = drawn[slots : 2 * slots], drawn[2 * slots : -slots]
            return Slate(items, chances, self._id, self._stream, number, advised, context)

    def _restock(self) -> bool:
        """Draw ahead if plans last long enough to repay it. The slates are the same either way."""
        if self._lasted < LEAST_STOCK > self._drawn - self._since or self._policies:
            return False
        count = min(max(self._lasted, self._drawn - self._since), MOST_STOCK)
        self._stock = list(self._draw_many(count, None))[::-1]
        return True

    def _drop_stock(self) -> None:
        """Call this when the plan moves, or when slates are numbered by other means."""
        self._stock.clear()
        if self._drawn > self._since:
            self._lasted, self._since = self._drawn - self._since, self._drawn

    def choose_many(self, n: int, contexts: Sequence[Any] | None = None) -> Slates:
        """Draw the slates that `n` calls of `choose` would, far faster."""
        n, depth = whole("n", n, 0), self._chances.shape[1]
        if n * depth * self._slots > MOST_COORDINATES:
            most = MOST_COORDINATES // (depth * self._slots)
            raise ValueError(f"a batch holds at most {most:,} slates, not {n:,}; draw it in parts")
        if contexts is not None:
            unlabelled("contexts", contexts)
            if isinstance(contexts, str | Mapping) or not isinstance(contexts, Iterable):
                raise TypeError(f"contexts must be a list, one a slate, not {contexts!r:.80}")
            if len(contexts := list(contexts)) != n:
                raise ValueError(f"{len(contexts)} contexts came for {n} slates; give one each")
        with self._lock:
            slates = self._draw_many(n, contexts)
            self._drop_stock()
            self._drawn = self._since = self._drawn + n
            return slates

    def _draw_many(self, n: int, contexts: Sequence[Any] | None) -> Slates:
        first, catalog = self._drawn, self._catalog
        shown, chances = (
            np.empty((n, self._slots), np.int64),
            np.empty((n, *self._chances.shape[1:])),
        )
        if self._policies:
            for t in range(n):
                advice, row = self._consult(contexts[t] if contexts else None), slice(t, t + 1)
                self._learner.draw(advice, self._key, first + t, shown[row], chances[row])
        else:
            self._learner.draw(None, self._key, first, shown, chances)
        origin = self._id, self._stream, first, contexts
        return Slates(catalog.array.take(shown), chances, *origin, shown, catalog.layout)

    def learn(self, slate: Slate | Slates, rewards: Rewards | Sequence[Rewards] | float) -> None:
        """Learn from a slate that was shown. Call this once for every one, clicked or not.

        Feedback may come late and in any order.

        Args:
            slate: What `choose` or `choose_many` returned.
            rewards: For a `Slate`, a sequence in slot order (`None` for a slot that was not
                seen) or a mapping from item to reward (0 for those left out). For `Slates`, an
                (n, s) array, or a list of the above. Under `"comband"`, each slate's total.
        """
        if not isinstance(slate, Slate) or slate.bandit != self._id:
            self._learn_many(slate, rewards)
            return
        values = self._by_slot(rewards, slate.items, self._range)
        with self._lock:
            shown = map(self._catalog.column.__getitem__, slate.items)
            self._layout.pack_into(
                self._buffer, 0, *shown, *slate.propensities, *slate.advice, *values
            )
            self._receipts.stamp(slate.stream, slate.number, self._drawn)
            if self._learner.learn(self._shown, self._chances, self._rewards):
                self._drop_stock()

    def _learn_many(self, slates: object, rewards: object) -> None:
        if not isinstance(slates, Slate | Slates):
            raise TypeError(f"learn takes what choose or choose_many returned, not {slates!r:.80}")
        if slates.bandit != self._id or isinstance(slates, Slate):
            raise ValueError("another bandit drew this slate; give its rewards to that one")
        values = checked.by_round(rewards, slates.items, self._range, self._learner.totals)
        with self._lock:
            shown = slates.columns
            if slates.layout is not self._catalog.layout:
                found = map(self._catalog.column.__getitem__, slates.items.ravel().tolist())
                shown = np.fromiter(found, np.int64).reshape(values.shape)
            numbers = range(slates.first, slates.first + len(slates))
            self._receipts.stamp_many(slates.stream, numbers, self._drawn)
            if self._learner.learn(shown, slates.chances, values):
                self._drop_stock()

    def simulate(self, rewards: ArrayLike) -> Ints:
        """Play a table of rewards, learning after every round, and return the slates shown.

        This is `choose` and `learn` in turn, in a compiled loop for the `mw` family.

        Args:
            rewards: Shape (T, K) or, for ordered slates, (T, s, K), in the order of `items`.

        Returns:
            The (T, s) places in `items` of what was shown.
        """
        with self._lock:
            learner, order = self._learner, self._catalog.order
            table = checked.as_table(rewards, learner.problem)
            shown, places, done = (
                np.empty((len(table), self._slots), np.int64),
                np.argsort(order),
                0,
            )
            while done < len(table):
                if isinstance(learner, MultiplicativeWeights) and not self._policies:
                    played = learner.simulate(
                        self._key, self._drawn, table[done:], places, shown[done:]
                    )
                    self._drop_stock()
                    self._drawn, done = self._drawn + played, done + played
                    continue
                slate, rows = self.choose(), table[done]
                shown[done] = columns = [self._catalog.column[item] for item in slate.items]
                earned = [rows.item(slot % len(rows), places[j]) for slot, j in enumerate(columns)]
                self.learn(slate, sum(earned) if learner.totals else earned)
                done += 1
            return places.take(shown)

    def probabilities(self, context: Any = None) -> Floats:
        """Return the marginals that the next `choose` draws from, in the order of `items`.

        Unordered, they have shape (K,) and sum to s. Ordered, (s, K) with rows that sum to 1.
        """
        with self._lock:
            advice = self._consult(context, counted=False) if self._policies else None
            table = np.minimum(1, self._learner.marginals(advice)[:, self._catalog.order])
            return table if self.ordered else table[0]

    def policy_weights(self) -> dict[str | int, float]:
        """Return how far each policy is trusted, by name, or by place if they came in a list."""
        with self._lock:
            names = [*self._learner.own_policies, *self._policies]
            return dict(zip(names, self._learner.policy_weights().tolist(), strict=True))

    def policy_failures(self) -> dict[str | int, int]:
        """Return how often each of your policies has raised or given malformed advice."""
        with self._lock:
            return dict(self._panel.failures)

    def estimates(self, context: Any = None) -> Estimates:
        """Return what `"auto"` believes of each item and slot. The policies get `context`."""
        with self._lock:
            if not isinstance(self._learner, Guarded):
                raise ValueError('only algorithm="auto" estimates rewards; see probabilities()')
            beliefs, order = self._learner.beliefs(), self._catalog.order
            reward, low, high = with_interval(
                beliefs.mean[order], beliefs.variance[order], *self._range
            )
            share = np.atleast_2d(self.probabilities(context)).sum(axis=0) / self._slots
            return Estimates(
                self.items, reward, low, high, share, np.resize(beliefs.attention, self._slots)
            )

    def regret_bound(self, rounds: int, delay: int = 1) -> float:
        """Return the proved bound on the expected regret of the first `rounds`, in rewards.

        Regret is against the best fixed slate or, with policies, the best policy. Under
        `"mw-ix"` it holds with high probability, and under `"mw-share"` the best may change.
        Where no bound is proved, this is the greatest possible regret. A `delay`
        above 1 means that slates are drawn and learnt in batches of that size.
        """
        rounds, delay = whole("rounds", rounds, 0), whole("delay", delay, 1)
        worst = rounds * self._slots * (self._range[1] - self._range[0])
        return min(worst, self._learner.regret_bound(rounds, delay)) if rounds else 0.0

    def _consult(self, context: Any, counted: bool = True) -> Advice:
        return self._panel.consult(context, self._catalog, self._learner, counted=counted)
