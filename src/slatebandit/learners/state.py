"""A learner's state as named arrays, to store it or to give it more room.

The state is the learner's `stored` attributes: numbers, arrays, named tuples of those, and
objects with `stored` attributes of their own. Such an object may be None, until `revive` makes it.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from slatebandit.geometry.plan import Plan
from slatebandit.geometry.sampling import prepare
from slatebandit.geometry.tree import leaves, set_leaves


def _parts(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if not isinstance(value, tuple) or isinstance(value, Plan):
        yield name, value
        return
    for field, part in value._asdict().items():  # type: ignore[attr-defined]
        if field != "scratch":
            yield from _parts(f"{name}.{field}", part)


def within(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return the arrays that are named under `prefix`, by the rest of their names."""
    start = prefix + "."
    return {name.removeprefix(start): arrays[name] for name in arrays if name.startswith(start)}


def capture(learner: Any) -> dict[str, np.ndarray]:
    """Return views of the state. A plan's sums and sampler follow from its weights and scales."""
    arrays: dict[str, np.ndarray] = {}
    for attribute in learner.stored:
        for name, part in _parts(attribute, getattr(learner, attribute)):
            if hasattr(part, "stored"):
                arrays |= {f"{name}.{inner}": held for inner, held in capture(part).items()}
            elif isinstance(part, Plan):
                arrays[f"{name}.weights"], arrays[f"{name}.scale"] = leaves(part.tree), part.scale
            elif part is not None:
                arrays[name] = np.asarray(part)
    return arrays


def restore(learner: Any, arrays: Mapping[str, np.ndarray]) -> None:
    """Give a captured state to a fresh learner with the same items and at least as much room."""
    for attribute in learner.stored:
        value = getattr(learner, attribute)
        if value is None or hasattr(value, "stored"):
            if inner := within(attribute, arrays):
                restore(value or learner.revive(attribute), inner)
            continue
        if not isinstance(value, tuple | np.ndarray):
            setattr(learner, attribute, arrays[attribute].item())
            continue
        if isinstance(getattr(type(learner), attribute, None), property):  # it has no fixed size
            setattr(learner, attribute, arrays[attribute])
            continue
        for name, part in _parts(attribute, value):
            if isinstance(part, Plan):
                set_leaves(part.tree, arrays[f"{name}.weights"])
                part.scale[:] = arrays[f"{name}.scale"]
                prepare(part.tree, part.scale, part.sampler)
            else:
                part[tuple(map(slice, arrays[name].shape))] = arrays[name]
