"""The public bandit: ids, checks and requests in; slates out."""

import hashlib
import secrets
import struct
import threading
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from slatebandit import rewards as checked
from slatebandit.catalog import Catalog, declared
from slatebandit.geometry.checks import whole
from slatebandit.jit import Floats
from slatebandit.learners.advice import Advice
from slatebandit.learners.mw import MultiplicativeWeights
from slatebandit.learners.paper import MW
from slatebandit.learners.problem import Problem
from slatebandit.policies import Policies, by_name, consult
from slatebandit.receipts import Receipts
from slatebandit.rewards import Rewards
from slatebandit.slate import Id, Slate, Slates

ALGORITHMS = {"mw": MW}
MOST_COORDINATES = 100_000_000  # in a plan, and in a batch of slates


def _digest(*parts: object) -> str:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=8).hexdigest()


class SlateBandit:
    """Chooses which `slots` of `items` to show, and learns from the rewards of those alone.

    Args:
        items: Distinct `str` or `int` ids, or a count K for the ids 0 to K − 1.
        slots: How many items a slate holds.
        ordered: Whether an item's reward may depend on its slot.
        algorithm: `"mw"`, the algorithms of Kale, Reyzin and Schapire.
        horizon: The number of rounds to tune for, if it is known. Learning goes on past it.
        policies: Callables, or a mapping from names to them. Each takes the context and gives a
            slate, or an array shaped like `probabilities()`. The bandit then competes with the
            best policy, in place of the best fixed slate.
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
        algorithm: str = "mw",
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
        if not isinstance(algorithm, str) or algorithm not in ALGORITHMS:
            raise ValueError(f"algorithm {algorithm!r} is unknown; use one of {list(ALGORITHMS)}")
        horizon = None if horizon is None else whole("horizon", horizon, 1)
        entropy = secrets.randbits(128) if seed is None else whole("seed", seed, 0)
        self._policies, self._range = by_name(policies), checked.as_range(reward_range)
        problem = Problem(len(ids), slots, bool(ordered), len(self._policies), *self._range)
        if problem.coordinates > MOST_COORDINATES:
            raise ValueError(
                f"slots × items is {problem.coordinates:,}, and ordered slates take at most "
                f"{MOST_COORDINATES:,}; pass ordered=False, or fewer items"
            )
        rng = np.random.default_rng(entropy)
        self._catalog = Catalog(ids, rng)
        self._learner = MultiplicativeWeights(problem, ALGORITHMS[algorithm](), horizon)
        self._id = _digest(entropy, problem, algorithm, horizon, ids)
        self._key = int(rng.integers(2**63))
        self._stream = _digest(self._id, self._key)  # names the draws without giving them away
        self._drawn = 0
        self._receipts = Receipts()
        self._lock = threading.RLock()
        self._slots = slots

        # One round crosses to the kernels through one buffer, which `struct` reads and writes
        # several times faster than NumPy would.
        advised = slots * problem.policies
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

    def choose(self, context: Any = None) -> Slate:
        """Draw a slate. The policies, if any, get `context` as it is."""
        with self._lock:
            advice = self._consult(context) if self._policies else None
            number, slots, ids = self._drawn, self._slots, self._catalog.ids
            self._learner.draw(advice, self._key, number, self._shown, self._chances)
            self._drawn = number + 1
            drawn = self._layout.unpack(self._buffer)
            items = tuple([ids[column] for column in drawn[:slots]])
            chances, advised = drawn[slots : 2 * slots], drawn[2 * slots : -slots]
            return Slate(items, chances, self._id, self._stream, number, advised, context)

    def choose_many(self, n: int, contexts: Sequence[Any] | None = None) -> Slates:
        """Draw the slates that `n` calls of `choose` would, far faster."""
        n, depth = whole("n", n, 0), self._chances.shape[1]
        if n * depth * self._slots > MOST_COORDINATES:
            most = MOST_COORDINATES // (depth * self._slots)
            raise ValueError(f"a batch holds at most {most:,} slates, not {n:,}; draw it in parts")
        if contexts is not None:
            if (
                isinstance(contexts, str)
                or hasattr(contexts, "keys")
                or not isinstance(contexts, Iterable)
            ):
                raise TypeError(f"contexts must be a list, one a slate, not {contexts!r:.80}")
            if len(contexts := list(contexts)) != n:
                raise ValueError(f"{len(contexts)} contexts came for {n} slates; give one each")
        shown, chances = np.empty((n, self._slots), np.int64), np.empty((n, depth, self._slots))
        with self._lock:
            first, catalog = self._drawn, self._catalog
            if self._policies:
                for t in range(n):
                    advice, row = self._consult(contexts[t] if contexts else None), slice(t, t + 1)
                    self._learner.draw(advice, self._key, first + t, shown[row], chances[row])
            else:
                self._learner.draw(None, self._key, first, shown, chances)
            self._drawn = first + n
            origin = self._id, self._stream, first, contexts
            return Slates(catalog.array.take(shown), chances, *origin, shown, catalog.layout)

    def learn(self, slate: Slate | Slates, rewards: Rewards | Sequence[Rewards]) -> None:
        """Learn from a slate that was shown. Call this once for every one, clicked or not.

        Feedback may come late and in any order.

        Args:
            slate: What `choose` or `choose_many` returned.
            rewards: For a `Slate`, a sequence in slot order (`None` for a slot that was not
                seen) or a mapping from item to reward (0 for those left out). For `Slates`, an
                (n, s) array, or a list of the above.
        """
        if type(slate) is not Slate or slate.bandit != self._id:
            self._learn_many(slate, rewards)
            return
        low, high = self._range
        values: Any = rewards
        if type(values) is list and len(values) == self._slots:
            for reward in values:
                if type(reward) not in (float, int) or not low <= reward <= high:
                    values = checked.by_slot(rewards, slate.items, self._range)
                    break
        else:
            values = checked.by_slot(rewards, slate.items, self._range)
        with self._lock:
            shown = map(self._catalog.column.__getitem__, slate.items)
            self._layout.pack_into(
                self._buffer, 0, *shown, *slate.propensities, *slate.advice, *values
            )
            self._receipts.stamp(slate.stream, slate.number, self._drawn)
            self._learner.learn(self._shown, self._chances, self._rewards)

    def _learn_many(self, slates: object, rewards: object) -> None:
        if not isinstance(slates, Slate | Slates):
            raise TypeError(f"learn takes what choose or choose_many returned, not {slates!r:.80}")
        if slates.bandit != self._id or isinstance(slates, Slate):
            raise ValueError("another bandit drew this slate; give its rewards to that one")
        values = checked.by_round(rewards, slates.items, self._range)
        with self._lock:
            shown = slates.columns
            if slates.layout is not self._catalog.layout:
                found = map(self._catalog.column.__getitem__, slates.items.ravel().tolist())
                shown = np.fromiter(found, np.int64).reshape(values.shape)
            numbers = range(slates.first, slates.first + len(slates))
            self._receipts.stamp_many(slates.stream, numbers, self._drawn)
            self._learner.learn(shown, slates.chances, values)

    def probabilities(self, context: Any = None) -> Floats:
        """Return the marginals that the next `choose` draws from, in the order of `items`.

        Unordered, they have shape (K,) and sum to s. Ordered, (s, K) with rows that sum to 1.
        """
        with self._lock:
            advice = self._consult(context) if self._policies else None
            table = np.minimum(1, self._learner.marginals(advice)[:, self._catalog.order])
            return table if self.ordered else table[0]

    def policy_weights(self) -> dict[str | int, float]:
        """Return how far each policy is trusted, by name, or by place if they came in a list."""
        with self._lock:
            return dict(zip(self._policies, self._learner.policy_weights().tolist(), strict=True))

    def regret_bound(self, rounds: int, delay: int = 1) -> float:
        """Return the proved bound on the expected regret of the first `rounds`, in rewards.

        Regret is against the best fixed slate or, with policies, the best policy. A `delay`
        above 1 means that slates are drawn and learnt in batches of that size.
        """
        rounds, delay = whole("rounds", rounds, 0), whole("delay", delay, 1)
        worst = rounds * self._slots * (self._range[1] - self._range[0])
        return min(worst, self._learner.regret_bound(rounds, delay)) if rounds else 0.0

    def _consult(self, context: Any) -> Advice:
        return consult(self._policies, context, self._catalog, self._learner.problem)
