"""The public bandit: ids, checks and requests in; slates out."""

import math
import secrets
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from slatebandit import fitting, storage
from slatebandit.dealing import rewards as checked
from slatebandit.dealing.catalog import Catalog, as_quotas, declared
from slatebandit.dealing.dealer import Dealer
from slatebandit.dealing.policies import Panel, Policies
from slatebandit.dealing.receipts import Receipts
from slatebandit.dealing.rewards import Rewards
from slatebandit.dealing.rules import Ids, Pins, Request
from slatebandit.dealing.streams import Stream, digest
from slatebandit.estimates import Estimates, with_interval
from slatebandit.geometry.checks import unlabelled, whole
from slatebandit.jit import Flags, Floats, Ints
from slatebandit.learners.algorithms import as_settings
from slatebandit.learners.auto import Guarded
from slatebandit.learners.mw import MultiplicativeWeights
from slatebandit.learners.problem import MOST_COORDINATES, Problem
from slatebandit.learners.settings import Settings
from slatebandit.slate import Id, Slate, Slates

if TYPE_CHECKING:
    from slatebandit.logs.log import Log


class SlateBandit:
    """Chooses which `slots` of `items` to show, and learns from the rewards of those alone.

    Args:
        items: Distinct `str` or `int` ids, a mapping from such ids to their features, or a count K
            for the ids 0 to K − 1.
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
        groups: From item to group.
        quotas: From group to the most items of it that one slate may hold.
        seed: Makes the draws repeatable.

    Calls from several threads are safe.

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
        groups: Mapping[Any, Id | None] | None = None,
        quotas: Mapping[Any, int] | None = None,
        seed: int | None = None,
    ) -> None:
        ids, slots, settings = declared(items), whole("slots", slots, 1), as_settings(algorithm)
        if slots > len(ids):
            raise ValueError(f"{slots} slots need at least as many items, not {len(ids)}")
        if not isinstance(ordered, bool | np.bool_):
            raise TypeError(f"ordered must be True or False, not {ordered!r}")
        horizon = None if horizon is None else whole("horizon", horizon, 1)
        entropy = secrets.randbits(128) if seed is None else whole("seed", seed, 0, most=math.inf)
        panel, limits = Panel(policies), checked.as_range(reward_range)
        problem = Problem(len(ids), slots, bool(ordered), len(panel.named), *limits, len(ids))

        # Samplers seldom show neighbouring columns together, so the columns are dealt at random.
        rng = np.random.default_rng(entropy)
        order = rng.permutation(len(ids))
        by_column = [ids[place] for place in np.argsort(order).tolist()]
        catalog = Catalog(by_column, order, slots, {} if quotas is None else as_quotas(quotas))
        catalog.group[order] = catalog.places(ids, groups)
        dealer = Dealer(catalog, problem, settings, horizon, panel)
        dealer.describe(ids, dealer.read_items(items))
        if catalog.quotas:
            dealer.rules.scope(None, problem)  # refuses quotas that no slate obeys
        identity = digest(entropy, problem, settings, horizon, ids)
        key = int(digest(identity), 16) >> 1
        self._assemble(identity, dealer, Stream(None if seed is None else key), Receipts())

    def _assemble(self, identity: str, dealer: Dealer, stream: Stream, receipts: Receipts) -> None:
        self._id, self._dealer, self._stream, self._receipts = identity, dealer, stream, receipts
        self._fitted = np.zeros(0, np.uint64)  # the fingerprints of the rounds fitted, sorted
        self._catalog, learner = dealer.catalog, dealer.learner
        self._slots = learner.problem.slots
        self._range = learner.problem.low, learner.problem.high
        self._by_slot = checked.by_total if learner.totals else checked.by_slot
        self._plain, self._wide = dealer.narrow, dealer.wide

    @property
    def items(self) -> tuple[Id, ...]:
        """The ids, in the order declared."""
        with self._stream.lock:
            return self._catalog.items

    @property
    def slots(self) -> int:
        """How many items a slate holds."""
        return self._slots

    @property
    def ordered(self) -> bool:
        """Whether slates are rankings rather than subsets."""
        return self._dealer.learner.problem.ordered

    @property
    def algorithm(self) -> Settings:
        """The algorithm's settings."""
        return self._dealer.settings

    @property
    def reward_range(self) -> tuple[float, float]:
        """The least and the greatest reward of one slot."""
        return self._range

    def choose(
        self, context: Any = None, *, eligible: Ids = None, exclude: Ids = None, pinned: Pins = None
    ) -> Slate:
        """Draw a slate.

        Args:
            context: What is known of this request. `"auto"` learns from a mapping of features or a
                NumPy vector; your policies get any object as it is.
            eligible: The only items that may be shown.
            exclude: Items that must not be shown. Unknown ids are ignored.
            pinned: From a slot, counted from 0, to the item that it must hold.
        """
        stream, dealer = self._stream, self._dealer
        with stream.lock:
            number, terms, features, tray = stream.drawn, dealer.terms, b"", self._plain
            bare = context is None and eligible is None and exclude is None and pinned is None
            if bare and (stream.stock or self._restock()):
                stream.drawn = number + 1
                return stream.stock.pop()
            if bare and dealer.plain:
                dealer.learner.draw(stream.key, number, tray.shown, tray.chances)
                stream.drawn = number + 1
            else:
                request = None if bare else dealer.rules.read(eligible, exclude, pinned)
                if (features := dealer.read(context)) or dealer.advised:
                    tray = self._wide
                given = (context,), (features,) if features else ()
                terms = dealer.deal(request, *given, stream.key, number, tray.shown, tray.chances)
                if bare:
                    stream.drawn = number + 1
                else:
                    stream.skip(1)
            drawn, slots, ids = tray.unpack(), self._slots, self._catalog.ids
            items = tuple([ids[column] for column in drawn[:slots]])
            chances, advice = drawn[slots : 2 * slots], drawn[2 * slots : -slots]
            return Slate(
                items,
                chances,
                self._id,
                stream.name,
                number,
                advice,
                context,
                terms,
                features,
                dealer.learner.planned,
            )

    def choose_many(
        self,
        n: int,
        contexts: Sequence[Any] | None = None,
        *,
        eligible: Ids = None,
        exclude: Ids = None,
        pinned: Pins = None,
    ) -> Slates:
        """Draw the slates that `n` calls of `choose` would, far faster. The rules hold for all."""
        n, most = whole("n", n, 0), MOST_COORDINATES // self._wide.chances.size
        if n > most:
            raise ValueError(f"a batch holds at most {most:,} slates, not {n:,}; draw it in parts")
        if contexts is not None:
            unlabelled("contexts", contexts)
            if isinstance(contexts, str | Mapping) or not isinstance(contexts, Iterable):
                raise TypeError(f"contexts must be a list, one a slate, not {contexts!r:.80}")
            if len(contexts := list(contexts)) != n:
                raise ValueError(f"{len(contexts)} contexts came for {n} slates; give one each")
        with self._stream.lock:
            slates = self._draw_many(
                n, contexts, self._dealer.rules.read(eligible, exclude, pinned)
            )
            self._stream.skip(n)
            return slates

    def _restock(self) -> bool:
        if (count := self._stream.ahead()) and not self._dealer.panel.named:
            self._stream.stock += reversed(list(self._draw_many(count, None, None)))
            return True
        return False

    def _draw_many(self, n: int, contexts: Sequence[Any] | None, request: Request | None) -> Slates:
        stream, catalog, dealer = self._stream, self._catalog, self._dealer
        features = list(map(dealer.read, contexts or ()))
        features, shown = features if any(features) else [], np.empty((n, self._slots), np.int64)
        chances = np.empty((n, 1 + dealer.advisers(bool(features)), self._slots))
        terms = dealer.deal(request, contexts, features, stream.key, stream.drawn, shown, chances)
        origin = (
            self._id,
            stream.name,
            stream.drawn,
            contexts,
            terms,
            features,
            dealer.learner.planned,
        )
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
        values, stream = self._by_slot(rewards, slate.items, self._range), self._stream
        with stream.lock:
            moved = self._dealer.learn(slate, values, self._receipts, stream.drawn)
            if slate.number >= stream.drawn:  # it was drawn after the last save, or by a copy
                stream.skip(slate.number + 1 - stream.drawn)
            if moved:
                stream.turn()

    def _learn_many(self, slates: object, rewards: object) -> None:
        if not isinstance(slates, Slate | Slates):
            raise TypeError(f"learn takes what choose or choose_many returned, not {slates!r:.80}")
        if slates.bandit != self._id or isinstance(slates, Slate):
            raise ValueError("another bandit drew this slate; give its rewards to that one")
        values = checked.by_round(rewards, slates.items, self._range, self._dealer.learner.totals)
        with (stream := self._stream).lock:
            shown, numbers = slates.columns, range(slates.first, slates.first + len(slates))
            if slates.layout is not self._catalog.layout:
                found = map(self._catalog.column.__getitem__, slates.items.ravel().tolist())
                shown = np.fromiter(found, np.int64).reshape(values.shape)
            self._receipts.stamp_many(slates.stream, numbers, stream.drawn)
            if numbers.stop > stream.drawn:
                stream.skip(numbers.stop - stream.drawn)
            self._dealer.catch_up()
            if numbers and self._dealer.learner.learn(
                shown, slates.chances, values, slates.terms.ruled, slates.features, slates.learnt
            ):
                stream.turn()

    def was_learnt(self, slate_id: str) -> bool:
        """Say whether a slate with this id was learnt, and is recent enough to be remembered."""
        if not isinstance(slate_id, str):
            raise TypeError(f"was_learnt takes the text `slate.id`, not {slate_id!r:.80}")
        stream, _, number = slate_id.partition("-")
        known = number.isascii() and number.isdigit() and len(number) < 20
        with self._stream.lock:
            return (
                known and str(int(number)) == number and self._receipts.holds(stream, int(number))
            )

    def simulate(self, rewards: ArrayLike) -> Ints:
        """Play a table of rewards, learning after every round, and return the slates shown.

        This is `choose` and `learn` in turn, in a compiled loop for the `mw` family.

        Args:
            rewards: Shape (T, K) or, for ordered slates, (T, s, K), in the order of `items`.

        Returns:
            The (T, s) places in `items` of what was shown.
        """
        with self._stream.lock:
            learner, order, stream = self._dealer.learner, self._catalog.order, self._stream
            table = checked.as_table(rewards, learner.problem)
            shown, places = np.empty((len(table), self._slots), np.int64), np.argsort(order)
            done = 0
            while done < len(table):
                if isinstance(learner, MultiplicativeWeights) and self._dealer.plain:
                    played = learner.simulate(
                        stream.key, stream.drawn, table[done:], places, shown[done:]
                    )
                    stream.skip(played)
                    done += played
                    continue
                slate, rows = self.choose(), table[done]
                shown[done] = columns = [self._catalog.column[item] for item in slate.items]
                earned = [rows.item(slot % len(rows), places[j]) for slot, j in enumerate(columns)]
                self.learn(slate, sum(earned) if learner.totals else earned)
                done += 1
            return places.take(shown)

    def probabilities(
        self, context: Any = None, *, eligible: Ids = None, exclude: Ids = None, pinned: Pins = None
    ) -> Floats:
        """Return the marginals that the same `choose` would draw from, in the order of `items`.

        Unordered, they have shape (K,) and sum to s. Ordered, (s, K) with rows that sum to 1.
        """
        with self._stream.lock:
            table = self._dealer.marginals(
                self._dealer.rules.read(eligible, exclude, pinned), context
            )
            return table if self.ordered else table[0]

    def policy_weights(self) -> dict[str | int, float]:
        """Return how far each policy is trusted, by name, or by place if they came in a list."""
        with self._stream.lock:
            learner = self._dealer.learner
            names = [*learner.own_policies, *self._dealer.panel.named]
            return dict(zip(names, learner.policy_weights().tolist(), strict=True))

    def policy_failures(self) -> dict[str | int, int]:
        """Return how often each of your policies has raised or given malformed advice."""
        with self._stream.lock:
            return dict(self._dealer.panel.failures)

    def estimates(self, context: Any = None) -> Estimates:
        """Return what `"auto"` believes of each item and slot. The policies get `context`."""
        with self._stream.lock:
            if not isinstance(learner := self._dealer.learner, Guarded):
                raise ValueError('only algorithm="auto" estimates rewards; see probabilities()')
            (mean, variance, attention), order = learner.beliefs(), self._catalog.order
            reward, low, high = with_interval(mean[order], variance[order], *self._range)
            share = np.zeros(len(order))
            if self._catalog.fills():
                share = self._dealer.marginals(None, context).sum(axis=0) / self._slots
            return Estimates(
                self.items, reward, low, high, share, np.resize(attention, self._slots)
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
        return min(worst, self._dealer.learner.regret_bound(rounds, delay)) if rounds else 0.0

    def add(self, items: Iterable[Id], groups: Mapping[Any, Id | None] | None = None) -> None:
        """Add new ids, or a mapping from them to features; `groups` gives each one's group."""
        with self._stream.lock:
            self._dealer.add(items, groups)
            self._stream.turn()

    def remove(self, items: Iterable[Id]) -> None:
        """Remove items, and forget them. Slates that hold them can still be learnt."""
        with self._stream.lock:
            self._dealer.remove(items)
            self._stream.turn()

    def fit(self, log: Any, columns: Mapping[str, str] | None = None) -> fitting.Fit:
        """Train the forecaster and the context model of `"auto"` from a log, in time order.

        Rounds that it has learnt already are left out. A log without propensities serves too.

        Args:
            log: A path, or a polars or pandas frame.
            columns: From our names for columns to the log's own.
        """
        from slatebandit.logs.reading import read_log  # polars is slow to import

        read = read_log(log, columns=columns)
        with self._stream.lock:
            done = fitting.fit(self._dealer, read, known := self.has_seen(read))
            self._fitted = np.sort(np.concatenate([self._fitted, read.fingerprints[~known]]))
            self._stream.turn()
            return done

    def has_seen(self, log: "Log") -> Flags:
        """Say of each round of a log from `read_log` whether `fit` or `learn` has had it."""
        with self._stream.lock:
            return fitting.repeated(log, self._fitted, self._receipts)

    def reseed(self) -> None:
        """Take fresh draws and slate ids from now on, as if made without a seed."""
        with self._stream.lock:
            self._stream.seed(None)

    def save(self, path: storage.Place) -> None:
        """Write all that the bandit knows to one file, which is replaced in one step."""
        storage.write(path, *self.snapshot())

    @classmethod
    def load(cls, path: storage.Place, policies: Policies = ()) -> Self:
        """Read what `save` wrote. Policies are code, so pass the same ones again."""
        return cls.restore(*storage.read(path), policies)

    def snapshot(self) -> storage.Snapshot:
        """Return a copy of the state as JSON data and arrays, for a store of your own."""
        with (stream := self._stream).lock:
            (settings, arrays), (pages, bits) = self._dealer.snapshot(), self._receipts.packed()
            key = stream.key if stream.seeded else None
            settings |= {"id": self._id, "key": key, "drawn": stream.drawn, "receipts": pages}
            return settings, arrays | {"receipts": bits, "fitted": self._fitted}

    @classmethod
    def restore(
        cls, settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray], policies: Policies = ()
    ) -> Self:
        """Return the bandit of a `snapshot`."""
        if "id" not in settings:
            raise ValueError(
                "this was not saved from a SlateBandit; if from a Window, use Window.load"
            )
        bandit, receipts = cls.__new__(cls), Receipts()
        receipts.unpack(settings["receipts"], arrays["receipts"])
        dealer = Dealer.restore(settings, arrays, Panel(policies))
        bandit._assemble(
            settings["id"], dealer, Stream(settings["key"], settings["drawn"]), receipts
        )
        bandit._fitted = arrays["fitted"]
        return bandit

    def __reduce__(self) -> tuple[Any, ...]:
        return self.restore, (*self.snapshot(), self._dealer.panel.named)
