"""Quotas: at most so many items of a group in one slate. A group's items are neighbours."""

from typing import NamedTuple

from slatebandit.geometry.matchings import add_slack, start
from slatebandit.geometry.plan import Plan
from slatebandit.geometry.sampling import BIN, weigh_bins
from slatebandit.jit import Floats, Ints, kernel, unchecked


class Groups(NamedTuple):
    """Group g is the items from `starts[g]` up to `starts[g + 1]`. Later items are in none."""

    starts: Ints
    quotas: Ints


def most_bins(slots: int) -> int:
    """Each group that weighs over 1 cuts two bins short, and there are fewer than s of them."""
    return 4 * slots + 1


@unchecked
@kernel
def by_group(
    columns: Ints, group: Ints, left: Ints, slots: int, sizes: Ints, listed: Ints, groups: Groups
) -> tuple[int, int, int]:
    """List the `columns` that quotas allow, first those of the groups that they limit.

    Column j is in `group[j]`, of which `left` more may be shown; the last group has no quota.
    `sizes` is (2, groups), and its first row gets each group's count.

    Returns:
        The most slots that they can fill, the groups limited, and the columns listed.
    """
    for g in range(len(left)):
        sizes[0, g] = 0
    for column in columns:
        sizes[0, group[column]] += 1
    most = limited = count = 0
    for g in range(len(left)):
        most += min(sizes[0, g], left[g])
        sizes[1, g] = -1  # where its next column goes, if it is limited
        if 0 < left[g] < min(sizes[0, g], slots):
            groups.starts[limited], groups.quotas[limited], sizes[1, g] = count, left[g], count
            limited, count = limited + 1, count + sizes[0, g]
    groups.starts[limited] = count
    for column in columns:
        g = group[column]
        if sizes[1, g] >= 0:
            listed[sizes[1, g]] = column
            sizes[1, g] += 1
        elif left[g] > 0:
            listed[count] = column
            count += 1
    return most, limited, count


@kernel
def _pack(plan: Plan, first: int, last: int, bins: int, filled: float) -> tuple[int, float]:
    """Put a run of items in the last bin, or in a new one; return the bins and the last's mass."""
    tree, edges, weight = plan.tree, plan.sampler.edges, _weight(plan.tree, first, last)
    if filled + weight > BIN:
        bins, filled = bins + 1, 0.0
        for row in range(tree.shape[1]):
            edges[bins, row] = edges[bins - 1, row]
    for node in range(len(tree) // 2 + first, len(tree) // 2 + last):
        for row in range(tree.shape[1]):
            edges[bins, row] += tree[node, row]
    return bins, filled + weight


@kernel
def _weight(tree: Floats, first: int, last: int) -> float:
    total = 0.0
    for node in range(len(tree) // 2 + first, len(tree) // 2 + last):
        for row in range(tree.shape[1]):
            total += tree[node, row]
    return total


@kernel
def prepare_groups(plan: Plan, items: int, groups: Groups, spans: Ints) -> None:
    """Get ready to draw rankings from a tree that holds marginals within the quotas.

    A group that weighs at most 1 stays in one bin. A heavier one has bins of its own, and slack
    rows that leave the slots no more of them than its quota. `spans` is (slots + 1, 3) scratch.
    """
    bins, filled, heavy = 0, 2.0, 0  # a bin that is overfilled takes no more
    for group in range(len(groups.quotas)):
        first, last = groups.starts[group], groups.starts[group + 1]
        if _weight(plan.tree, first, last) <= BIN:
            bins, filled = _pack(plan, first, last, bins, filled)
            continue
        spans[heavy, 0], filled = bins, 2.0
        for item in range(first, last):
            bins, filled = _pack(plan, item, item + 1, bins, filled)
        spans[heavy, 1], spans[heavy, 2] = bins, groups.quotas[group]
        heavy, filled = heavy + 1, 2.0
    for item in range(groups.starts[-1], items):
        bins, filled = _pack(plan, item, item + 1, bins, filled)
    rows, rest = weigh_bins(plan.scale, plan.sampler, bins), plan.sampler.matchings.rest
    for first, last, quota in spans[:heavy]:
        rows = add_slack(rest, first, last, rows, max(0, last - first - quota))
    start(plan.sampler.matchings, rows, bins)


@kernel
def refit(marginals: Floats, totals: Floats, freed: Floats) -> None:
    """Change a ranking's marginals so that the columns sum to `totals`, and the rows still to 1.

    Columns that are over shrink. The slots that they leave go to the columns that are under.
    """
    rows, items = marginals.shape
    for row in range(rows):
        freed[row] = 0.0
    for item in range(items):
        held = 0.0
        for row in range(rows):
            held += marginals[row, item]
        kept = min(1.0, totals[item] / held) if held > 0 else 1.0
        for row in range(rows):
            freed[row] += (1 - kept) * marginals[row, item]
            marginals[row, item] *= kept
        totals[item] = max(0.0, totals[item] - held)
    wanted = 0.0
    for item in range(items):
        wanted += totals[item]
    for row in range(rows):
        for item in range(items):
            marginals[row, item] += freed[row] * totals[item] / max(wanted, 1e-300)
