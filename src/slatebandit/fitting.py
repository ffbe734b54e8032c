"""Teaching the default learner from a log, each round once."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from slatebandit.dealing.catalog import ABSENT
from slatebandit.dealing.dealer import Dealer
from slatebandit.dealing.receipts import Receipts
from slatebandit.features import encode
from slatebandit.jit import Flags, Floats, Ints
from slatebandit.learners.advice import look_up
from slatebandit.learners.auto import Guarded
from slatebandit.learners.forecast.tally import longest_wait
from slatebandit.learners.rounds import advise

if TYPE_CHECKING:
    from slatebandit.logs.log import Log

Prints = NDArray[np.uint64]
MOST_STEPS = 2_000  # in which a first log is learnt
LONGEST_STEP = 1_000_000
JUDGED = 20_000  # the last rounds, on which the policies are asked and judged
CHANCE = 1e-3  # numbered rounds are taken for an overlap if they match less often than this


@dataclass(frozen=True)
class Fit:
    """What `fit` did with a log.

    Attributes:
        rounds: The rounds learnt.
        repeated: The rounds left out because they had been learnt before.
        ignored_rows: The rows left out for an item or a slot that the bandit does not have.
    """

    rounds: int
    repeated: int
    ignored_rows: int


def among(fingerprints: Prints, fitted: Prints) -> Flags:
    """Say of each fingerprint whether it is in the sorted array `fitted`."""
    if not len(fitted):
        return np.zeros(len(fingerprints), np.bool_)
    return fitted.take(np.searchsorted(fitted, fingerprints), mode="clip") == fingerprints


def repeated(log: "Log", fitted: Prints, receipts: Receipts) -> Flags:
    """Say of each round whether it was learnt before, by `fit` or as a slate.

    Where ids are mere counters, round 7 of two days may show the same slate by chance. So a run
    of matches counts as an overlap only if it is the whole log, or if chance would hardly give it.
    """
    from slatebandit.logs.fingerprints import hash_texts, slate_ids  # polars is slow to import

    known = among(log.fingerprints, fitted)
    if log.numbered and known.any() and not known.all():
        chances = (
            np.full(log.rows, 1 / len(log.items)) if log.propensity is None else log.propensity
        )
        surprise, run = np.add.reduceat(-np.log(chances), log.starts[:-1]), np.cumsum(~known)
        places = np.where(run == 0, 1, log.rounds)  # a run that starts the log had only one
        known &= np.bincount(run, surprise * known)[run] > np.log(places / CHANCE)
    learnt = [fitted[:0], *(hash_texts(slate_ids(*some)) for some in receipts.numbers())]
    return known | among(log.ids, np.sort(np.concatenate(learnt)))


def fit(dealer: Dealer, log: "Log", known: Flags) -> Fit:
    """Teach the rounds that are not `known` already."""
    dealer.panel.refuse_policies()
    dealer.catch_up()
    learner, catalog = dealer.learner, dealer.catalog
    if not isinstance(learner, Guarded):
        raise ValueError(f'"{dealer.settings.name}" cannot learn from a log; use algorithm="auto"')
    problem, fresh = learner.problem, np.flatnonzero(~known)
    if (outside := (log.reward < problem.low) | (log.reward > problem.high)).any():
        row = int(outside.argmax())
        raise ValueError(
            f"{log.line(row)}: reward {log.reward[row]:g} is outside the reward range "
            f"({problem.low:g}, {problem.high:g}); give the model a range that holds your rewards"
        )
    features = [_features(dealer, log, t) for t in fresh.tolist()] if log.has_contexts else []
    columns = np.array([catalog.column[item] for item in log.items], np.int64)
    if (columns == ABSENT).all():
        raise ValueError(
            f"{log.name} shows none of the model's items, such as {log.items[0]!r:.80}"
        )

    # The guard needs propensities of the bandit's own kind. Without them it sits the log out.
    weighed = log.propensity is not None and not log.conditional and log.slots <= problem.slots
    weighed &= log.ordered == problem.ordered or problem.slots == 1
    judged = bool(dealer.advised or any(features)) and weighed and catalog.fills()
    # The model will be held for a whole day, so it is not tuned to the last minutes of this one:
    # a log is one batch, unless it is longer than all that the model has learnt.
    step = max(int(longest_wait(problem.items, problem.slots)), len(fresh) // MOST_STEPS)
    step = max(step, min(len(fresh), learner.rounds, LONGEST_STEP))
    before = learner.rounds  # the log stands for one day, all drawn from one plan
    step = min(step, JUDGED) if judged else step
    ignored, block = 0, step * (1 + 2**16 // step)
    for start in range(0, len(fresh), block):
        rounds = fresh[start : start + block]
        slates, logged, rewards, narrowed, lost = _dense(
            log, rounds, columns, problem.slots, len(catalog)
        )
        ignored += lost
        for first in range(0, len(rounds), step):
            part, at = slice(first, first + step), start + first
            packed, shown = features[at : at + step], slates[part]
            floor = learner.gamma * problem.slots / problem.coordinates
            chances = np.ones((len(shown), 1 + learner.plain_advisers, problem.slots))
            if weighed:
                chances[:, 0] = np.maximum(logged[part], floor)
                advise(learner.lineup, shown, chances)
            if judged and len(fresh) - at <= JUDGED:
                chances = _ask(dealer, log, rounds[part], packed, shown, chances)
            ruled = not weighed or bool(narrowed[part].any())
            learner.learn(shown, chances, rewards[part], ruled, packed, before)
    return Fit(len(fresh), log.rounds - len(fresh), ignored)


def _features(dealer: Dealer, log: "Log", round: int) -> bytes:
    try:
        return encode("context", log.context(round), lenient=bool(dealer.panel.named))
    except (TypeError, ValueError) as error:
        raise ValueError(f"{log.line(log.starts[round])}: {error}") from None


def _dense(
    log: "Log", rounds: Ints, columns: Ints, slots: int, items: int
) -> tuple[Ints, Floats, Floats, Flags, int]:
    """Return some rounds' (n, s) columns, propensities and rewards; whether rules narrowed each;
    and how many rows were left out."""
    sizes = log.starts[rounds + 1] - log.starts[rounds]
    owner = np.repeat(np.arange(len(rounds)), sizes)
    rows = np.arange(len(owner)) + (log.starts[rounds] - (np.cumsum(sizes) - sizes))[owner]
    kept = (log.slot[rows] < slots) & (columns[log.item[rows]] != ABSENT)
    rows, owner, shape = rows[kept], owner[kept], (len(rounds), slots)
    slates, logged, rewards = np.full(shape, ABSENT), np.ones(shape), np.full(shape, np.nan)
    cells, narrowed = (owner, log.slot[rows]), np.zeros(len(rounds), np.bool_)
    slates[cells], rewards[cells] = columns[log.item[rows]], log.reward[rows]
    if log.propensity is not None:
        logged[cells] = log.propensity[rows]
    if log.candidates is not None:
        narrowed[owner[log.candidates[rows] < items]] = True
    return slates, logged, rewards, narrowed, len(kept) - len(rows)


def _ask(
    dealer: Dealer, log: "Log", rounds: Ints, features: list[bytes], slates: Ints, plain: Floats
) -> Floats:
    """Return the rounds' propensities with what every policy would advise now."""
    scope = dealer.rules.scope(None, dealer.learner.problem)
    chances = np.empty((len(rounds), 1 + dealer.learner.advisers, slates.shape[1]))
    places = np.maximum(scope.places[slates], 0)
    for t, round in enumerate(rounds.tolist()):
        packed, row = features[t] if features else b"", slice(t, t + 1)
        if packed or dealer.advised:
            table, advice = dealer.mixture(scope, log.context(round), packed, counted=False)
            look_up(advice, table, scope.columns, places[row], chances[row])
        else:
            chances[t] = plain[t, 1]
    chances[:, 0] = plain[:, 0]
    return chances
