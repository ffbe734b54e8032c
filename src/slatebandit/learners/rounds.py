"""The default learner's rounds: drawing from its plans, and counting what comes back.

With no features and no policies of the user's, every policy advises what the forecaster does. Such
a round is *plain*, and carries two rows of advice: the blend's and the forecaster's.
"""

from typing import NamedTuple

from slatebandit.geometry.chance import branch, draw_uniform, uniform
from slatebandit.geometry.narrowing import Journal, clear, mark, open_slots, seat_pins, shortlist
from slatebandit.geometry.plan import Plan, draw_mixed, planned
from slatebandit.jit import Flags, Floats, Ints, kernel, unchecked
from slatebandit.learners.advice import Advice, mix
from slatebandit.learners.blend import PLAN, Blend, witness
from slatebandit.learners.forecast.tally import Tally, close_rounds, record
from slatebandit.learners.guard import Guard, credit
from slatebandit.learners.lineup import (
    Lineup,
    draw_lineup,
    line_up_few,
    lineup_chance,
    narrow,
    seat,
    widen,
)
from slatebandit.learners.problem import LEVELLING, Problem
from slatebandit.learners.scope import Bans

FIXED, BLEND, MEMBERS = range(3)  # places in the guard's weights; the blend's members are last


class Narrowing(NamedTuple):
    """A view of the forecaster's plan, and all that it takes to narrow it."""

    lineup: Lineup
    journal: Journal
    flags: Flags  # (room,) all False between requests
    scale: Floats  # the plan's
    score: Floats
    steepness: Floats
    orders: Ints  # the plan's


@unchecked
@kernel
def play(
    plan: Plan,
    lineup: Lineup,
    weights: Floats,
    blended: float,
    items: int,
    gamma: float,
    key: int,
    first: int,
    slates: Ints,
    chances: Floats,
) -> None:
    """Draw each slate from the forecaster, the guard's own plan, or uniformly.

    `blended` is the plan's weight in the blend.
    """
    fixed, rows = (1 - gamma) * (weights[FIXED] + weights[BLEND] * blended), len(plan.scale)
    forecast = max(0.0, 1 - gamma - fixed)
    for t in range(len(slates)):
        seed, slate = branch(key, first + t), slates[t]
        if uniform(seed, 0) < forecast:
            draw_lineup(lineup, branch(seed, 1), slate)
        else:
            draw_mixed(plan, items, gamma / (gamma + fixed), branch(seed, 1), slate)
        for slot in range(len(slate)):
            row = min(slot, rows - 1)
            advised = chances[t, MEMBERS, slot] = lineup_chance(lineup, row, slate[slot])
            own = planned(plan, row, slate[slot])
            chances[t, BLEND, slot] = advised + blended * (own - advised)
            rest = fixed * own + gamma * plan.demand[row] / items
            chances[t, 0, slot] = min(1.0, forecast * advised + rest)


@kernel
def apply_bans(narrowing: Narrowing, items: int, bans: Bans) -> tuple[int, int]:
    """Narrow the view; return its open slots, or 0 if it cannot be, and the items allowed."""
    view, journal, flags, scale, score, steepness, orders = narrowing
    allowed = items - mark(bans.barred, flags, True)
    if bans.limited:
        allowed = shortlist(bans.eligible, flags, view.line)
        slots = open_slots(bans.pins, allowed, allowed) * (allowed < items)
        if slots:
            line_up_few(view, journal, score, steepness, allowed, flags, bans.pins, slots)
    else:
        slots = open_slots(bans.pins, items, allowed)
        if slots:
            slots *= narrow(
                view,
                journal,
                score,
                steepness,
                scale[0],
                items,
                bans.barred,
                flags,
                bans.pins,
                slots,
            )
    if slots:
        seat(view.seating, orders, bans.pins, orders[0, 0] >= 0)
    else:
        mark(bans.barred, flags, False)
    return slots, allowed


@kernel
def lift_bans(narrowing: Narrowing, items: int, allowed: int, bans: Bans) -> None:
    """Put back what `apply_bans` changed."""
    if bans.limited:
        clear(narrowing.lineup.plan.tree, narrowing.journal, allowed)
    else:
        widen(narrowing.lineup, narrowing.journal, items)
    mark(bans.barred, narrowing.flags, False)


@unchecked
@kernel
def play_without(
    narrowing: Narrowing,
    items: int,
    gamma: float,
    bans: Bans,
    key: int,
    first: int,
    slates: Ints,
    chances: Floats,
) -> int:
    """Draw from the forecaster's narrowed plan, or uniformly; return the items allowed, or 0."""
    slots, allowed = apply_bans(narrowing, items, bans)
    if not slots:
        return 0
    view, ordered = narrowing.lineup, narrowing.orders.shape[1] > 1
    floor = gamma * (1 if ordered else slots) / allowed
    for t in range(len(slates)):
        seed, slate = branch(key, first + t), slates[t][:slots]
        if uniform(seed, 0) >= gamma:
            draw_lineup(view, branch(seed, 1), slate)
        elif bans.limited:
            draw_uniform(allowed, view.plan.sampler.taken, branch(seed, 1), slate)
            for slot in range(slots):
                slate[slot] = view.line[slate[slot]]
        else:
            draw_uniform(items, narrowing.flags, branch(seed, 1), slate)
        for slot in range(slots):
            advised = chances[t, BLEND, slot] = lineup_chance(view, slot * ordered, slate[slot])
            chances[t, MEMBERS, slot] = advised
            chances[t, 0, slot] = min(1.0, (1 - gamma) * advised + floor)
    lift_bans(narrowing, items, allowed, bans)
    seat_pins(bans.pins, slots, slates, chances)
    return allowed


@unchecked
@kernel
def hear(
    tally: Tally,
    guard: Guard,
    blend: Blend,
    visible: Floats,
    gamma: float,
    problem: Problem,
    slates: Ints,
    chances: Floats,
    rewards: Floats,
    ruled: bool,
) -> bool:
    """Count the rewards, scaled to [0, 1], and say whether a renewal is due."""
    unit, scaled = 1 / (problem.high - problem.low), guard.plan.sampler.positions
    floor = gamma * (1 if problem.ordered else problem.slots) / problem.items
    for t in range(len(slates)):
        for slot in range(problem.slots):
            reward = scaled[slot] = (rewards[t, slot] - problem.low) * unit
            if problem.ordered:
                visible[slot] += LEVELLING * ((reward >= 0) - visible[slot])
            if reward >= 0 and slates[t, slot] >= 0:
                record(tally, slates[t, slot], slot * problem.ordered, reward)
        credit(guard, slates[t], chances[t], scaled, ruled)
        witness(blend, guard.plan, floor, slates[t], chances[t], scaled, ruled)
    return close_rounds(tally, len(slates), problem.items, problem.slots)


@unchecked
@kernel
def combine(advice: Advice, blend: Floats, weights: Floats, share: float, table: Floats) -> None:
    """Turn the first advice from the plan's into the blend's; add the guard's mix to `table`."""
    members, blended = Advice(advice.slates[1:], advice.tables), advice.tables[0]
    for row in range(len(table)):
        for item in range(table.shape[1]):
            blended[row, item] *= blend[PLAN]
    mix(members, blend[:PLAN], 1.0, blended)
    mix(advice, weights, share, table)


@unchecked
@kernel
def advise(lineup: Lineup, slates: Ints, chances: Floats) -> None:
    """Write what the forecaster advises now for slates that were drawn elsewhere."""
    rows = len(lineup.seating.shares)
    for t in range(len(slates)):
        for slot in range(slates.shape[1]):
            if slates[t, slot] >= 0:
                chances[t, BLEND, slot] = chances[t, MEMBERS, slot] = lineup_chance(
                    lineup, min(slot, rows - 1), slates[t, slot]
                )
