"""The stages of a learner whose horizon doubles each time it is passed."""

from collections.abc import Iterator


def stages(horizon: float, rounds: int, delay: int) -> Iterator[tuple[float, int]]:
    """Yield the horizon and the length of each stage, for rounds learnt in batches of `delay`.

    A stage ends with the batch that passes its horizon. One that a batch leaps over has length 0.
    """
    done = 0
    while done < rounds:
        end = min(rounds, (int(horizon // delay) + 1) * delay)
        yield horizon, end - done
        horizon, done = 2 * horizon, end
