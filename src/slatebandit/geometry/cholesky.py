"""Solving with a positive definite matrix, on one thread.

LAPACK starts threads from about 128 rows, and on a busy machine each call then waits for them:
45 ms for work that takes 0.2 ms. Its rounding also depends on how many there are.
"""

import math

from slatebandit.jit import Floats, vector_kernel


@vector_kernel
def _remainder(row: Floats, known: Floats, place: int) -> float:
    """Return known[place] less the dot product of the entries before it."""
    total = 0.0
    for before in range(place):
        total += row[before] * known[before]
    return known[place] - total


@vector_kernel
def factor(matrix: Floats) -> None:
    """Replace the lower triangle of `matrix` by its Cholesky factor."""
    for place in range(len(matrix)):
        pivot = matrix[place]
        pivot[place] = math.sqrt(_remainder(pivot, pivot, place))
        for row in range(place + 1, len(matrix)):
            matrix[row, place] = _remainder(pivot, matrix[row], place) / pivot[place]


@vector_kernel
def divide(lower: Floats, vector: Floats) -> None:
    """Multiply `vector` by the inverse of the matrix whose factor is `lower`."""
    for place in range(len(lower)):
        vector[place] = _remainder(lower[place], vector, place) / lower[place, place]
    substitute_back(lower, vector)


@vector_kernel
def substitute_back(lower: Floats, vector: Floats) -> None:
    """Multiply `vector` by the inverse of the transpose of `lower`."""
    for place in range(len(lower) - 1, -1, -1):
        row, solved = lower[place], vector[place] / lower[place, place]
        vector[place] = solved
        for before in range(place):
            vector[before] -= solved * row[before]
