"""A sum tree over items, with one sum for each row of weights.

`tree[node, row]` is the total below `node`. The root is node 1, and the children of node n are
2n and 2n + 1. Item j is node `len(tree) // 2 + j`. Sums are always taken afresh from the
children, never adjusted, so no error builds up and a tiny weight survives beside a huge one.
"""

import numpy as np

from slatebandit.jit import Floats, Ints, kernel


def new_tree(rows: int, items: int) -> Floats:
    """Return a tree of zeros with room for at least `items`."""
    return np.zeros((2 << (items - 1).bit_length(), rows))


def leaves(tree: Floats) -> Floats:
    """Return a writable (rows, room) view of the weights; `rebuild` after writing to it."""
    return tree[len(tree) // 2 :].T


@kernel
def rebuild(tree: Floats, items: int) -> None:
    """Take afresh every sum over any of the first `items` leaves."""
    first = len(tree) // 2
    last = first + items - 1
    while first > 1:
        first, last = first // 2, last // 2
        for node in range(first, last + 1):
            for row in range(tree.shape[1]):
                tree[node, row] = tree[2 * node, row] + tree[2 * node + 1, row]


@kernel
def fill(tree: Floats, weights: Floats, factor: float) -> None:
    """Give the first items `factor` times these weights, and the others 0. One row serves all."""
    room, (rows, items) = len(tree) // 2, weights.shape
    for item in range(room):
        for row in range(tree.shape[1]):
            weight = weights[min(row, rows - 1), item] if item < items else 0.0
            tree[room + item, row] = factor * weight
    rebuild(tree, room)


def set_leaves(tree: Floats, weights: Floats) -> None:
    """Give the first items these (rows, K) weights, and the others 0."""
    fill(tree, np.array(weights, np.float64, order="C"), 1.0)


@kernel
def assign(tree: Floats, node: int, row: int, weight: float) -> None:
    """Give a leaf a new weight in one row."""
    tree[node, row] = weight
    while node > 1:
        weight += tree[node ^ 1, row]
        node >>= 1
        tree[node, row] = weight


@kernel
def set_leaf(tree: Floats, item: int, weights: Floats) -> None:
    """Give an item a new weight in every row."""
    for row in range(len(weights)):
        assign(tree, len(tree) // 2 + item, row, weights[row])


@kernel
def mass(tree: Floats, scale: Floats, node: int) -> float:
    """Return the total below `node` over all rows, each times its scale."""
    total = 0.0
    for row in range(len(scale)):
        total += scale[row] * tree[node, row]
    return total


@kernel
def locate(tree: Floats, rows: Ints, positions: Floats, slate: Ints) -> None:
    """Find the item under each slot's position, with its row's weights laid end to end.

    The slots descend together and without branches, so that the processor overlaps them.
    Rounding never leads to an item of weight 0.
    """
    room = len(tree) // 2
    for slot in range(len(slate)):
        slate[slot] = 1
    level = 1
    while level < room:
        level *= 2
        for slot in range(len(slate)):
            at, row = np.uint64(2 * slate[slot]), np.uint64(rows[slot])
            left = tree[at, row]
            right = (positions[slot] >= left) & (tree[at + np.uint64(1), row] > 0)
            positions[slot] -= left * right
            slate[slot] = 2 * slate[slot] + right
    for slot in range(len(slate)):
        slate[slot] -= room


@kernel
def weight_before(tree: Floats, node: int) -> float:
    """Return the first row's total over the leaves to the left of `node`."""
    total = 0.0
    while node > 1:
        total += tree[np.uint64(node ^ 1), 0] * (node & 1)
        node >>= 1
    return total
