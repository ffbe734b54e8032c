"""A quick, unproved mixture of the policies, which the guard plays as one more.

It treats the policies as a bandit's arms. Each is played about as often as it could still be
better than the leader (after Maillard sampling), on evidence from every slate that it would have
shown too.
"""

import math
from typing import NamedTuple

import numpy as np

from slatebandit.jit import Floats, kernel, unchecked
from slatebandit.learners.guard import softmax

BUILT_IN = 2  # the forecaster and the context model come first
PRIORS = (0.15, 0.6, 0.25)  # theirs, and that of the user's policies together
MEMORY = 2000.0  # the clicks' worth of its own evidence that a policy is judged on
LEARNING, STEADY = 3.0, 0.3  # how fast evidence fades, in the logarithm of the rounds
CAUTION = 2.0  # the leader has the best mean less this many standard deviations


class Blend(NamedTuple):
    """One entry for each policy, but in `moments`."""

    prior: Floats  # logarithms
    views: Floats
    rewards: Floats
    weights: Floats
    moments: Floats  # the slots, their rewards and the squares of those; rounds at the last mixing


def new_blend(policies: int) -> Blend:
    """Return the blend of the built-in policies and so many of the user's."""
    prior = np.append(PRIORS[:BUILT_IN], np.full(policies, PRIORS[-1] / max(1, policies)))
    prior /= prior.sum()
    return Blend(np.log(prior), 0 * prior, 0 * prior, prior, np.zeros(4))


@kernel
def witness(blend: Blend, floor: float, chances: Floats, rewards: Floats) -> None:
    """Count one round. `chances` is the propensities, the blend's advice, then each policy's.

    A policy's importance weight is scaled by the least chance with which its advice is followed.
    That keeps it unbiased, and makes no slot count for more than one.
    """
    for slot in range(len(rewards)):
        reward = rewards[slot]
        if reward >= 0:
            for power in range(3):
                blend.moments[power] += reward**power
            for policy in range(len(blend.views)):
                followed = floor + blend.weights[policy]
                share = min(1.0, followed * chances[2 + policy, slot] / chances[0, slot])
                blend.views[policy] += share
                blend.rewards[policy] += share * reward


@kernel
def _judge(blend: Blend, policy: int, unit: float) -> tuple[float, float]:
    """Return the square root of a policy's mean reward, and that root's variance."""
    prior_views = unit * blend.moments[0] / blend.moments[1] / 2  # half a click at the mean rate
    views = blend.views[policy] + prior_views
    return math.sqrt((blend.rewards[policy] + unit / 2) / views), unit / (4 * views)


@unchecked
@kernel
def remix(blend: Blend, rounds: int) -> None:
    """Fade the evidence, and set the weights from it."""
    if not blend.moments[2] > 1e-100:
        return
    unit = blend.moments[2] / blend.moments[1]  # the reward that counts as one click
    aged, blend.moments[3] = blend.moments[3] / rounds, rounds
    leader, best = 0 * rounds, -math.inf
    for policy in range(len(blend.views)):
        kept = aged ** (LEARNING if policy < BUILT_IN else STEADY) if aged else 1.0
        kept = min(kept, MEMORY * unit / max(blend.rewards[policy], unit))
        blend.views[policy] *= kept
        blend.rewards[policy] *= kept
        root, variance = _judge(blend, policy, unit)
        if root - CAUTION * math.sqrt(variance) > best:
            leader, best = policy, root - CAUTION * math.sqrt(variance)
    leading, doubt = _judge(blend, leader, unit)
    for policy in range(len(blend.views)):
        root, variance = _judge(blend, policy, unit)
        deviance = (root - leading) * abs(root - leading) / (2 * (variance + doubt))
        blend.weights[policy] = blend.prior[policy] + deviance
    softmax(blend.weights)
