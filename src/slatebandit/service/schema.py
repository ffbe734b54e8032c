"""The bodies of requests and answers, and their limits."""

from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from slatebandit.features import MOST_COORDINATES, MOST_FEATURES
from slatebandit.learners.auto import Auto
from slatebandit.learners.comband import ComBand
from slatebandit.learners.implicit import MWIX
from slatebandit.learners.paper import MW
from slatebandit.learners.share import MWShare
from slatebandit.service.guards import Refusal

MOST_ITEMS = 250_000
MOST_SLOTS = 256
MOST_PAIRS = 5_000_000  # slots × items of an ordered bandit
MOST_BATCH = 10_000
MOST_BANDITS = 1_000
NAME = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"

Whole = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
Natural = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Text = Annotated[str, Meta(max_length=1_000)]
Id = Text | Whole
Ids = Annotated[list[Id], Meta(max_length=MOST_ITEMS)]
# No type here is recursive, so nesting is refused at the first level too many.
Scalar = str | bool | Whole | float | None
Features = Annotated[
    dict[str, Scalar | Annotated[list[Scalar], Meta(max_length=MOST_COORDINATES)]],
    Meta(max_length=MOST_FEATURES),
]
Described = Annotated[dict[Text, Features | None], Meta(max_length=MOST_ITEMS)]
Groups = Annotated[dict[Text, Id | None], Meta(max_length=MOST_ITEMS)]
Algorithm = (
    Literal["auto", "mw", "mw-ix", "mw-share", "comband"] | Auto | MW | MWIX | MWShare | ComBand
)


class Body(Struct, forbid_unknown_fields=True, kw_only=True):
    """A request's body."""


class Creation(Body, kw_only=True):
    """A bandit's settings. `items` is a list of ids, an object from id to features, or a count."""

    items: Ids | Described | Annotated[int, Meta(ge=1, le=MOST_ITEMS)]
    slots: Annotated[int, Meta(ge=1, le=MOST_SLOTS)]
    window_seconds: Annotated[float, Meta(gt=0, le=366 * 86_400)] = 600.0
    ordered: bool = True
    algorithm: Algorithm = "auto"
    horizon: Annotated[int, Meta(ge=1, le=2**53)] | None = None
    reward_range: tuple[float, float] = (0.0, 1.0)
    groups: Groups | None = None
    quotas: dict[Text, Natural] | None = None
    seed: Natural | None = None


class Change(Body):
    """Items to remove and to add, all or none. `groups` gives the groups of those added."""

    add: Ids | Described = []
    remove: Ids = []
    groups: Groups | None = None


class Rules(Body):
    """What a slate may hold. `pinned` maps a slot, counted from 0, to an item."""

    eligible: Ids | None = None
    exclude: Ids | None = None
    pinned: dict[Annotated[int, Meta(ge=0, lt=MOST_SLOTS)], Id] | None = None


class Question(Rules):
    """What is known of a request, and its rules."""

    context: Features | None = None


class Questions(Rules):
    """A number of slates, or one context for each. The rules hold for all."""

    n: Annotated[int, Meta(ge=0, le=MOST_BATCH)] | None = None
    contexts: Annotated[list[Features | None], Meta(max_length=MOST_BATCH)] | None = None


class Report(Body):
    """A decision's rewards by slot or by item, with null for unseen; under comband, their total."""

    id: Text
    rewards: (
        Annotated[list[float | bool | None], Meta(max_length=MOST_SLOTS)]
        | Annotated[dict[Text, float | bool | None], Meta(max_length=MOST_SLOTS)]
        | float
    )


class Reports(Body):
    """The rewards of many decisions."""

    reports: Annotated[list[Report], Meta(min_length=1, max_length=MOST_BATCH)]


class Pruning(Body):
    """The time, in seconds since 1970, before which closed rounds are deleted."""

    before: float


class Decision(Struct):
    """The items in slot order, each one's exact chance, and the id to send rewards with."""

    id: str
    items: tuple[str | int, ...]
    propensities: tuple[float, ...]


class Decisions(Struct):
    """One decision for each slate asked for."""

    decisions: list[Decision]


class Receipt(Struct):
    """Rewards that are stored. They are `repeated` if they add nothing to what was held."""

    status: Literal["accepted", "repeated"]


class Outcome(Struct, omit_defaults=True):
    """What became of one report of a batch, and why if it was refused."""

    status: Literal["accepted", "repeated", "late", "unknown", "invalid"]
    message: str = ""


class Outcomes(Struct):
    """One outcome for each report, in their order."""

    outcomes: list[Outcome]


class Names(Struct):
    """The names of the bandits."""

    bandits: list[str]


class Marginals(Struct):
    """The chance of each of `items`: one row a slot if ordered, else one row that sums to s."""

    items: tuple[str | int, ...]
    probabilities: list[list[float]]


class Belief(Struct):
    """An item's mean reward in the best slot, its 95% interval, and its share of all slots."""

    item: str | int
    reward: float
    low: float
    high: float
    share: float


class Beliefs(Struct):
    """What the bandit believes of each item, and of each slot's attention."""

    items: list[Belief]
    attention: list[float]


class Summary(Struct):
    """A bandit's settings, its present items and its counts. The reward is of the rounds learnt."""

    name: str
    items: tuple[str | int, ...]
    slots: int
    window_seconds: float
    ordered: bool
    algorithm: Algorithm
    horizon: int | None
    reward_range: tuple[float, float]
    groups: dict[str, str | int | None] | None
    quotas: dict[str, int] | None
    seed: int | None
    decisions: int
    pending: int
    learnt: int
    total_reward: float


class Pruned(Struct):
    """How many rounds were deleted."""

    deleted: int


class Done(Struct):
    """All is well."""

    status: Literal["ok"] = "ok"


class Failure(Struct):
    """A short code, and the cause with its remedy."""

    error: str
    message: str


Kind = TypeVar("Kind")


def read(body: bytes, kind: type[Kind]) -> Kind:
    """Return a request's body as a `kind`. No body stands for `{}`."""
    # PostgreSQL's text and most readers of CSV cannot hold NUL; msgspec refuses lone surrogates.
    if b"\\u0000" in body and b"\\u0000" in body.replace(b"\\\\", b""):
        raise Refusal(422, "invalid", "a text holds NUL (\\u0000); remove it")
    try:
        return msgspec.json.decode(body.removeprefix(b"\xef\xbb\xbf") or b"{}", type=kind)
    except msgspec.ValidationError as error:
        raise Refusal(422, "invalid", f"{error!s:.300}; {_remedy(str(error), kind)}") from None
    except (ValueError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise Refusal(400, "malformed", f"the body is not JSON in UTF-8: {cause}") from None


def _remedy(error: str, kind: Any) -> str:
    if "got `object` - at `$.context" in error:
        return 'flatten what is nested, as in {"user.age": 31}'
    if "`$.pinned" in error:
        return 'map each slot, from 0, to an item, as in {"0": "mars"}'
    return f"the fields are {', '.join(kind.__struct_fields__)}, as /openapi.json describes"
