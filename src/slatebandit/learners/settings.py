"""The base of each algorithm's settings."""

from numbers import Real

import msgspec

from slatebandit.learners.learner import Learner
from slatebandit.learners.problem import Problem


class Settings(
    msgspec.Struct, frozen=True, kw_only=True, tag_field="name", forbid_unknown_fields=True
):
    """Plain data that picks an algorithm and its constants. A subclass's tag is its name."""

    @property
    def name(self) -> str:
        """The text that stands for this algorithm with its defaults."""
        return str(self.__struct_config__.tag)

    def learner(self, problem: Problem, horizon: int | None) -> Learner:
        """Return a fresh learner."""
        raise NotImplementedError

    def require(self, field: str, low: float, high: float) -> None:
        """Make a field a plain number from `low` to `high`, or refuse it; None stays."""
        value = getattr(self, field)
        if (
            value is None
            and type(self).__struct_defaults__[self.__struct_fields__.index(field)] is None
        ):
            return
        if isinstance(value, bool) or not isinstance(value, Real):
            raise TypeError(f"{field} must be a number, not {value!r:.80}")
        if not low <= float(value) <= high:
            raise ValueError(f"{field} must be from {low:g} to {high:g}, not {value}")
        msgspec.structs.force_setattr(self, field, float(value))
