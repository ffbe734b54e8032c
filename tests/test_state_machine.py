"""Any sequence of calls keeps the rules, and saving between them changes nothing.

Two bandits with one seed get the same calls. One of them is also saved, copied, read, and sent
calls that it must refuse; the two must never differ.
"""

import copy
import io
import pickle
from collections import Counter
from itertools import combinations

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from slatebandit import Slate, SlateBandit, Window

IDS = [0, 1, 2, "007", "mars", "opera", "rates", "tennis", 2**70, "é"]
SECTIONS = ["news", "sport", "arts"]
SECONDS = 3

ids = st.sampled_from(IDS)
grouping = st.dictionaries(ids, st.sampled_from(SECTIONS))
clicks = st.lists(st.sampled_from([0, 1, 0.25, None]), min_size=3, max_size=3)
picks = st.integers(0, 99)
requests = st.fixed_dictionaries(
    {},
    optional={
        "eligible": st.lists(picks, min_size=2, max_size=12),
        "exclude": st.lists(ids, max_size=3, unique=True),
        "pinned": st.dictionaries(picks, picks, max_size=2),
    },
)


class Page(RuleBasedStateMachine):
    def __init__(self, algorithm):
        super().__init__()
        self.algorithm, self.totals = algorithm, algorithm == "comband"
        self.now, self.waiting, self.learnt, self.opened, self.names = 0, [], [], {}, set()

    @initialize(
        items=st.lists(ids, min_size=3, max_size=8, unique=True),
        slots=st.integers(1, 3),
        ordered=st.booleans(),
        groups=grouping,
        quotas=st.dictionaries(st.sampled_from(SECTIONS), st.integers(1, 2)),
        advised=st.booleans(),
    )
    def start(self, items, slots, ordered, groups, quotas, advised):
        self.items, self.slots, ordered = items, slots, ordered and not self.totals
        self.groups = {item: group for item, group in groups.items() if item in items}
        self.quotas = {
            group: most for group, most in quotas.items() if group in self.groups.values()
        }
        self.policies = {"editor": Editor(items[:slots])} if advised and not self.totals else {}
        if self.totals or not self.slates_allowed({}):
            self.groups, self.quotas = {}, {}
        arguments = {"ordered": ordered, "algorithm": self.algorithm, "policies": self.policies}
        arguments |= {"groups": self.groups or None, "quotas": self.quotas or None, "seed": 0}
        self.windows = [Window(SlateBandit(items, slots, **arguments), SECONDS) for _ in range(2)]

    @property
    def bandits(self):
        return [window.bandit for window in self.windows]

    def concrete(self, request):
        """Turn a request's picks into items of today's catalogue."""
        if self.totals or not self.items:
            return {}
        rules, count = dict(request), len(self.items)
        if "eligible" in rules:
            rules["eligible"] = list(
                dict.fromkeys(self.items[j % count] for j in rules["eligible"])
            )
        if "pinned" in rules:
            rules["pinned"] = {
                slot % self.slots: self.items[j % count] for slot, j in rules["pinned"].items()
            }
        return rules

    def slates_allowed(self, rules):
        """Return, by brute force, every set of items that obeys the rules."""
        pins = list(rules.get("pinned", {}).values())
        pool = set(rules.get("eligible", self.items)) - set(rules.get("exclude", ()))
        return {
            frozenset(slate)
            for slate in combinations(pool, self.slots)
            if len(set(pins) & set(slate)) == len(pins)
            and all(
                count <= self.quotas.get(group, count)
                for group, count in Counter(map(self.groups.get, slate)).items()
            )
        }

    def marginals(self, rules):
        """Return the feasible (rows, K) marginals, or None if no slate obeys the rules."""
        if not (allowed := self.slates_allowed(rules)):
            for call in (self.bandits[1].choose, self.bandits[1].probabilities):
                with pytest.raises(ValueError, match=r"slot|pin|quota"):
                    call(**rules)
            return None
        table = np.atleast_2d(self.bandits[1].probabilities(**rules))
        shares = dict(zip(self.items, table.sum(axis=0), strict=True))
        np.testing.assert_allclose(table.sum(axis=1), self.slots / len(table), atol=1e-7)
        assert table.min() >= 0
        assert max(shares.values()) <= 1 + 1e-7
        if self.algorithm == "auto":
            assert all(shares[item] > 0 for item in frozenset.union(*allowed))
        assert all(shares[item] < 1e-7 for item in shares.keys() - frozenset.union(*allowed))
        for group, most in self.quotas.items():
            assert sum(shares[j] for j in shares if self.groups.get(j) == group) <= most + 1e-7
        return table

    def check(self, slate, rules, table):
        assert len(slate.items) == self.slots
        assert frozenset(slate.items) in self.slates_allowed(rules)
        assert all(slate.items[slot] == item for slot, item in rules.get("pinned", {}).items())
        places = np.arange(self.slots) % len(table), [self.items.index(j) for j in slate.items]
        np.testing.assert_allclose(slate.propensities, table[places], rtol=1e-6)
        assert slate.id not in self.names
        self.names.add(slate.id)

    def rewards(self, clicks):
        return sum(filter(None, clicks[: self.slots])) if self.totals else clicks[: self.slots]

    @rule(request=requests, n=st.sampled_from([1, 1, 3, 40]))
    def choose(self, request, n):
        if (table := self.marginals(rules := self.concrete(request))) is None:
            return
        slates = [self.bandits[0].choose(**rules) for _ in range(n)]
        assert list(self.bandits[1].choose_many(n, **rules)) == slates
        for slate in slates:
            self.check(slate, rules, table)
        self.waiting += slates[-3:]

    @rule(request=requests, favourite=ids, n=st.sampled_from([2, 200]))
    def play_a_batch(self, request, favourite, n):
        if not self.slates_allowed(rules := self.concrete(request)):
            return
        for bandit in self.bandits:
            slates = bandit.choose_many(n, **rules)
            hits = slates.items.astype(object) == favourite
            bandit.learn(slates, hits.sum(axis=1).tolist() if self.totals else hits)

    @precondition(lambda self: self.waiting)
    @rule(pick=picks, clicks=clicks)
    def learn(self, pick, clicks):
        self.learnt.append(slate := self.waiting.pop(pick % len(self.waiting)))
        self.bandits[0].learn(slate, self.rewards(clicks))
        with pytest.raises(ValueError, match="reward_range"):
            self.bandits[1].learn(slate, self.rewards([9] * 3))
        self.bandits[1].learn(Slate.from_json(slate.to_json()), self.rewards(clicks))

    @precondition(lambda self: self.learnt)
    @rule(pick=picks)
    def learn_again(self, pick):
        slate = self.learnt[pick % len(self.learnt)]
        with pytest.raises(ValueError, match="learnt already"):
            self.bandits[1].learn(slate, self.rewards([1] * 3))
        assert self.windows[1].reward(slate.id, self.rewards([1] * 3), self.now) == "late"

    @precondition(lambda self: self.waiting)
    @rule(clicks=clicks)
    def open_and_reward(self, clicks):
        slate, rewards = self.waiting.pop(), self.rewards(clicks)
        self.opened[slate.id] = self.now + SECONDS, rewards
        for window in self.windows:
            window.open(slate, self.now)
            assert window.reward(slate.id, rewards, self.now) == "accepted"
        assert self.windows[1].reward(slate.id, rewards, self.now) == "repeated"

    @precondition(lambda self: self.opened)
    @rule(seconds=st.integers(1, SECONDS))
    def wait(self, seconds):
        self.now += seconds
        due = [name for name, (closes, _) in self.opened.items() if closes <= self.now]
        expected = [(name, self.opened.pop(name)[1]) for name in due]
        for window in self.windows:
            closed = window.close(self.now)
            assert [(done.slate.id, done.rewards) for done in closed] == expected
        self.learnt += [done.slate for done in closed]

    @precondition(lambda self: not self.totals)
    @rule(items=st.lists(ids, min_size=1, max_size=4, unique=True), groups=grouping)
    def add(self, items, groups):
        if set(items) & set(self.items):
            with pytest.raises(ValueError, match="already"):
                self.bandits[1].add(items)
        items = [item for item in items if item not in self.items]
        groups = {item: group for item, group in groups.items() if item in items}
        for bandit in self.bandits:
            bandit.add(items, groups)
        self.items, self.groups = self.items + items, self.groups | groups

    @precondition(lambda self: self.items and not self.totals)
    @rule(picks=st.lists(picks, min_size=1, max_size=3))
    def remove(self, picks):
        items = list(dict.fromkeys(self.items[j % len(self.items)] for j in picks))
        with pytest.raises(ValueError, match="pluto"):
            self.bandits[1].remove([*items, "pluto"])
        for bandit in self.bandits:
            bandit.remove(items)
        self.items = [item for item in self.items if item not in items]
        self.groups = {item: group for item, group in self.groups.items() if item not in items}

    @rule()
    def save_and_load(self):
        self.windows[1].save(file := io.BytesIO())
        self.windows[1] = Window.load(io.BytesIO(file.getvalue()), self.policies)

    @rule(deep=st.booleans())
    def copy_or_pickle(self, deep):
        window = self.windows[1]
        self.windows[1] = copy.deepcopy(window) if deep else pickle.loads(pickle.dumps(window))

    @invariant()
    def the_catalogue_is_as_declared_and_the_marginals_are_feasible(self):
        assert [bandit.items for bandit in self.bandits] == [tuple(self.items)] * 2
        assert [window.pending for window in self.windows] == [len(self.opened)] * 2
        self.marginals({})

    def teardown(self):
        # Only now is the first bandit read, so that reading is shown to change nothing.
        if hasattr(self, "windows") and self.slates_allowed({}):
            np.testing.assert_array_equal(*(bandit.probabilities() for bandit in self.bandits))


class Editor:
    """Advises one slate, even after its items have left."""

    def __init__(self, slate):
        self.slate = slate

    def __call__(self, context):
        return self.slate


@pytest.mark.parametrize("algorithm", ["auto", "mw", "mw-ix", "mw-share", "comband"])
def test_any_sequence_of_calls_keeps_the_rules_and_resumes_exactly(algorithm):
    chosen = settings(
        max_examples=100 if algorithm == "auto" else 50,
        stateful_step_count=40,
        derandomize=True,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Page(algorithm), settings=chosen)
