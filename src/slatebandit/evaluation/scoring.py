"""Scoring policies on a log."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Real
from typing import Any

from slatebandit.dealing.catalog import declared
from slatebandit.dealing.rewards import as_range
from slatebandit.evaluation.blocks import blocks
from slatebandit.evaluation.estimators import Estimators
from slatebandit.evaluation.means import Means
from slatebandit.evaluation.outcome import Evaluation, Outcome, Reading
from slatebandit.evaluation.policies import as_target
from slatebandit.evaluation.survey import Survey, survey
from slatebandit.logs.log import Log
from slatebandit.logs.reading import read_log
from slatebandit.slate import Id

FEW = 100  # an effective sample size below which estimates are mostly noise


def evaluate(
    log: Any,
    policy: Any = "uniform",
    *,
    items: Iterable[Id] | int | None = None,
    reward_range: tuple[float, float] = (0, 1),
    floor: float | None = None,
    confidence: float = 0.95,
) -> Outcome:
    """Return what `policy` would have earned on the traffic of `log`.

    Args:
        log: A path, a polars or pandas frame, or a `Log`.
        policy: `"uniform"`, a list of ids, an array shaped like `probabilities()`, a callable of
            the context that gives either, a `ByScores`, a `SlateBandit`, a `Window`, or the path
            of a saved model or a table of probabilities.
        items: The items of an array or a callable, in their order. Default: those of the log.
        reward_range: The least and the greatest reward that a slot can earn.
        floor: A propensity that the logging policy gave to every item, in every slot of every
            round, if you know of one. It narrows the intervals from above.
        confidence: The chance that an interval never misses, however often you look.
    """
    return evaluate_all(
        log,
        {"": policy},
        items=items,
        reward_range=reward_range,
        floor=floor,
        confidence=confidence,
    ).policies[""]


def evaluate_all(
    log: Any,
    policies: Mapping[str, Any],
    *,
    items: Iterable[Id] | int | None = None,
    reward_range: tuple[float, float] = (0, 1),
    floor: float | None = None,
    confidence: float = 0.95,
) -> Evaluation:
    """Do as `evaluate` for a mapping from names to policies, which share the chance of error."""
    if not isinstance(policies, Mapping) or not policies:
        raise TypeError(f"policies must map one or more names to policies, not {policies!r:.80}")
    if not (isinstance(confidence, Real) and 0.5 <= confidence < 1):
        raise ValueError(f"confidence must be from 0.5 up to 1, like 0.95, not {confidence!r:.80}")
    if floor is not None and not (isinstance(floor, Real) and 0 < floor <= 1):
        raise ValueError(f"floor must be a propensity above 0 and at most 1, not {floor!r:.80}")
    limits, ids = as_range(reward_range), None if items is None else declared(items)
    read = read_log(log)
    found = survey(read, limits, floor)
    scorers = {}
    for name, policy in policies.items():
        with _naming(name):
            scorers[name] = Estimators(read, found, as_target(policy, read, found, ids), limits)
    means = Means(*found.tried.shape)
    for block in blocks(read):
        for name, scorer in scorers.items():
            with _naming(name):
                scorer.add(block, means)
        means.learn(block)
    alpha = (1 - confidence) / len(scorers)
    outcomes = {name: _outcome(read, found, s, alpha, limits) for name, s in scorers.items()}
    sizes = read.rounds, read.rows, read.slots, len(read.items)
    return Evaluation(
        read.name, *sizes, read.ordered, found.logged, confidence, list(read.notes), outcomes
    )


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"policy{f' {name!r:.80}' if name else ''}: {error}") from error


def _outcome(
    log: Log, found: Survey, scorer: Estimators, alpha: float, limits: tuple[float, float]
) -> Outcome:
    untried = scorer.untried
    # No floor covers an item that the log may never have been able to show.
    most = scorer.target.peak / found.floor if found.floor and not untried else math.inf
    reading = Reading(alpha, most, *limits)
    interval, difference = reading.intervals(scorer.evidence)
    known, more_rounds = difference[0] > 0 or difference[1] < 0, None
    if not known and (growth := scorer.evidence.growth_to_tell(alpha, most, untried)):
        more_rounds = math.ceil(float(f"{(growth - 1) * log.rounds:.2g}"))
    return Outcome(
        logged=found.logged,
        ips=scorer.ips,
        snips=scorer.snips,
        dr=scorer.dr,
        interval=interval,
        difference=difference,
        effective_sample_size=scorer.effective_sample_size,
        untried=untried,
        verdict="unknown" if not known else "better" if difference[0] > 0 else "worse",
        more_rounds=more_rounds,
        notes=[*scorer.target.notes, *_cautions(scorer, alpha)],
        _reading=reading,
        _evidence=scorer.history,
    )


def _cautions(scorer: Estimators, alpha: float) -> Iterator[str]:
    if scorer.untried:
        share = f"{100 * scorer.untried:.3g}%"
        yield (
            f"The log never tried {share} of what this policy shows. The interval allows for any "
            "reward there; the estimates cannot."
        )
    if (size := scorer.effective_sample_size) < FEW:
        yield f"Its effective sample size is only {size:.0f}, so the estimates are mostly noise."
    evidence = scorer.evidence
    if evidence.hits.lower(alpha / 2) + evidence.misses.lower(alpha / 4) > 1:
        yield (
            f"Its weights average {scorer.mean_weight:.3g}, where right propensities give at most "
            "1. Trust none of these figures; check the propensities, and whether they are ordered."
        )
