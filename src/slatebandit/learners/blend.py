"""A quick, unproved mixture of the policies, which the guard plays as one more.

It treats its members as a bandit's arms. Each is played about as often as it could still be
better than the leader (after Maillard sampling), on evidence from every slot that it would have
shown too. A member is judged by its rewards over those of the page at the time, so that a quiet
night counts against none.
"""

import math
from typing import NamedTuple

import numpy as np

from slatebandit.geometry.plan import Plan, planned
from slatebandit.jit import Floats, Ints, kernel, unchecked
from slatebandit.learners.guard import softmax
from slatebandit.learners.problem import LEVELLING

# The members are the forecaster, the context model, the user's policies, and the guard's own plan.
THEIRS, PLAN = 2, -1
BUILT_IN_PRIORS, THEIR_PRIOR, PLAN_PRIOR = (0.15, 0.6), 0.12, 0.005
OUTDONE = 0.01  # what is left of the forecaster's prior while the context model predicts better
MEMORY = 2000.0  # the clicks' worth of its own evidence that a member is judged on
LEARNING, STEADY = 2.0, 0.1  # how fast evidence fades, in the logarithm of the rounds
CAUTION = 2.0  # the leader has the best mean less this many standard deviations
SUM, SQUARES, ROUNDS = range(3)
SLOTS, LEVEL = 3, 5  # each is a pair: without rules, and with


class Blend(NamedTuple):
    """One entry for each member, but in `moments`."""

    prior: Floats  # logarithms
    expected: Floats  # what the page earned a slot, over the member's slots
    rewards: Floats
    weights: Floats
    moments: Floats  # of all rewards; the rounds at the last mixing; slots and their recent level


def new_blend(policies: int) -> Blend:
    """Return the blend of the built-in members and so many of the user's policies."""
    prior = np.array([*BUILT_IN_PRIORS, *[THEIR_PRIOR / max(1, policies)] * policies, PLAN_PRIOR])
    prior /= prior.sum()
    return Blend(np.log(prior), 0 * prior, 0 * prior, prior, np.zeros(7))


def favour(blend: Blend, informed: bool) -> None:
    """Share the built-in members' prior by whether the context model predicts the better.

    Every reward is evidence of that, whoever chose the item, so it shows long before their play.
    """
    both = math.exp(blend.prior[0]) + math.exp(blend.prior[1])
    share = BUILT_IN_PRIORS[0] / sum(BUILT_IN_PRIORS) * (OUTDONE if informed else 1)
    blend.prior[:THEIRS] = math.log(both * share), math.log(both * (1 - share))


@kernel
def witness(
    blend: Blend,
    plan: Plan,
    floor: float,
    slate: Ints,
    chances: Floats,
    rewards: Floats,
    ruled: bool,
) -> None:
    """Count one round. `chances` is the propensities, the blend's advice, then the members'.

    A member's importance weight is scaled by the least chance with which it is followed. That
    keeps it unbiased, and makes no slot count for more than one. Slates do not carry the plan's
    advice, so it is judged as it stands now. It sits out rounds under rules, which may earn less,
    so those have a level of their own.
    """
    moments, last = blend.moments, len(blend.weights) - 1
    slots, level = SLOTS + ruled, LEVEL + ruled
    for slot in range(len(slate)):
        reward = rewards[slot]
        if reward >= 0 and slate[slot] >= 0 and not (ruled and chances[0, slot] == 1):
            moments[slots] += 1
            moments[SUM] += reward
            moments[SQUARES] += reward * reward
            moments[level] += max(LEVELLING, 1 / moments[slots]) * (reward - moments[level])
            weight = 1 / chances[0, slot]
            for member in range(last + 1 - ruled):
                if member < last:
                    advised = chances[min(2 + member, len(chances) - 1), slot]
                else:
                    advised = planned(plan, min(slot, len(plan.scale) - 1), slate[slot])
                share = min(1.0, (floor + blend.weights[member]) * advised * weight)
                blend.expected[member] += share * moments[level]
                blend.rewards[member] += share * reward


@kernel
def _judge(blend: Blend, member: int, unit: float, typical: float) -> tuple[float, float]:
    """Return the square root of a member's rewards over the page's, and that root's variance.

    The prior is half a click, at the page's level or at that of the user's typical policy.
    """
    prior = typical if THEIRS <= member < len(blend.weights) - 1 else 1.0
    expected = blend.expected[member] + unit / 2 / prior
    return math.sqrt((blend.rewards[member] + unit / 2) / expected), unit / (4 * expected)


@unchecked
@kernel
def remix(blend: Blend, rounds: int) -> None:
    """Fade the evidence, and set the weights from it."""
    moments, members = blend.moments, len(blend.weights)
    if not moments[SQUARES] > 1e-100:
        return
    unit = moments[SQUARES] / moments[SUM]  # the reward that counts as one click
    aged, moments[ROUNDS] = moments[ROUNDS] / rounds, rounds
    expected = rewards = unit
    for member in range(members):
        theirs = THEIRS <= member < members - 1
        kept = aged ** (STEADY if theirs else LEARNING) if aged else 1.0
        kept = min(kept, MEMORY * unit / max(blend.rewards[member], unit))
        blend.expected[member] *= kept
        blend.rewards[member] *= kept
        voice = theirs * 2 * unit / max(2 * unit, blend.expected[member])  # two clicks at most
        expected += voice * blend.expected[member]
        rewards += voice * blend.rewards[member]
    leader, leading, doubt, best = 0, 1.0, 0.0, -math.inf
    for member in range(members):
        root, variance = _judge(blend, member, unit, rewards / expected)
        if root - CAUTION * math.sqrt(variance) > best:
            leader, leading, doubt, best = (
                member,
                root,
                variance,
                root - CAUTION * math.sqrt(variance),
            )
    for member in range(members):
        root, variance = _judge(blend, member, unit, rewards / expected)
        deviance = (root - leading) * abs(root - leading) / (2 * (variance + doubt))
        blend.weights[member] = blend.prior[member] + deviance
    # A leader that is plainly better than both built-in models has outgrown its prior.
    if best > max(
        _judge(blend, 0 * leader, unit, 1.0)[0], _judge(blend, 0 * leader + 1, unit, 1.0)[0]
    ):
        blend.weights[leader] = 0.0
    softmax(blend.weights)
