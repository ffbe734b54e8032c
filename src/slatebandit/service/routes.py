"""What each route of the API does. A handler's docstring is its text in the OpenAPI document."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

import msgspec
import numpy as np
from starlette.responses import StreamingResponse

from slatebandit.service import schema
from slatebandit.service.engine import Engine
from slatebandit.service.errors import Conflict, StoreUnavailable
from slatebandit.service.guards import Refusal
from slatebandit.service.schema import MOST_BANDITS, MOST_ITEMS, MOST_PAIRS
from slatebandit.window import Answer

ONE = "/v1/bandits/{name}"
_MISSED = {
    Answer.LATE: (410, "has closed, so its rewards are ignored; send them within window_seconds"),
    Answer.UNKNOWN: (404, "is not one of this bandit's; send the id that choose gave"),
}


class Operation(NamedTuple):
    """A route. Its handler takes the path's name, then the body; an `answer` of None is CSV."""

    method: str
    path: str
    handler: Callable[..., Awaitable[Any]]
    body: type[schema.Body] | None
    answer: type | None


class Api:
    """The handlers, on one engine."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._growing = asyncio.Lock()  # from the check of a limit until the change is stored

    def operations(self) -> list[Operation]:
        """Return the routes."""
        rows: list[Any] = [
            ("POST", f"{ONE}/choose", self.choose, schema.Question, schema.Decision),
            ("POST", f"{ONE}/rewards", self.reward, schema.Report, schema.Receipt),
            ("POST", f"{ONE}/choose/batch", self.choose_many, schema.Questions, schema.Decisions),
            ("POST", f"{ONE}/rewards/batch", self.reward_many, schema.Reports, schema.Outcomes),
            ("POST", f"{ONE}/items", self.change, schema.Change, schema.Done),
            ("POST", f"{ONE}/probabilities", self.probabilities, schema.Question, schema.Marginals),
            ("GET", f"{ONE}/estimates", self.estimates, None, schema.Beliefs),
            ("GET", f"{ONE}/log", self.log, None, None),
            ("POST", f"{ONE}/prune", self.prune, schema.Pruning, schema.Pruned),
            ("PUT", ONE, self.create, schema.Creation, schema.Summary),
            ("GET", ONE, self.summary, None, schema.Summary),
            ("DELETE", ONE, self.delete, None, schema.Done),
            ("GET", "/v1/bandits", self.names, None, schema.Names),
            ("GET", "/healthz", self.health, None, schema.Done),
        ]
        return [Operation(*row) for row in rows]

    async def choose(self, name: str, body: schema.Question) -> schema.Decision:
        """Draw a slate and open its window."""
        contexts = None if body.context is None else [body.context]
        (slate,) = await self._engine.choose(name, 1, contexts, _rules(body))
        return schema.Decision(slate.id, slate.items, slate.propensities)

    async def choose_many(self, name: str, body: schema.Questions) -> schema.Decisions:
        """Draw many slates, each a decision of its own."""
        if body.n is None and body.contexts is None:
            raise ValueError("a batch needs n, the number of slates, or contexts, one for each")
        n = len(body.contexts or ()) if body.n is None else body.n
        slates = await self._engine.choose(name, n, body.contexts, _rules(body))
        return schema.Decisions([schema.Decision(s.id, s.items, s.propensities) for s in slates])

    async def reward(self, name: str, body: schema.Report) -> schema.Receipt:
        """Add rewards to a decision. Each slot keeps its largest, so a retry counts once."""
        answer = await self._engine.reward(name, body.id, body.rewards)
        if answer in _MISSED:
            status, cause = _MISSED[answer]
            raise Refusal(status, answer.value, f"the decision {body.id!r:.80} {cause}")
        return schema.Receipt("accepted" if answer is Answer.ACCEPTED else "repeated")

    async def reward_many(self, name: str, body: schema.Reports) -> schema.Outcomes:
        """Add rewards to many decisions. A report that is refused does not stop the others."""
        sent = (self._engine.reward(name, each.id, each.rewards) for each in body.reports)
        outcomes = []
        for answer in await asyncio.gather(*sent, return_exceptions=True):
            if isinstance(answer, ValueError | TypeError):
                outcomes.append(schema.Outcome("invalid", str(answer)))
            elif isinstance(answer, BaseException):
                raise answer
            else:
                outcomes.append(schema.Outcome(answer.value))
        return schema.Outcomes(outcomes)

    async def create(self, name: str, body: schema.Creation) -> schema.Summary:
        """Create a bandit. The same body again changes nothing, and another is a conflict."""
        if not re.fullmatch(schema.NAME, name):
            raise ValueError(
                f"{name!r:.80} is no name for a bandit; use up to 64 ASCII letters, digits and "
                "_ . -, starting with a letter or digit"
            )
        count = body.items if isinstance(body.items, int) else len(body.items)
        _check_size(count, body.slots, body.ordered)
        async with self._growing:
            if len(names := await self._engine.names()) >= MOST_BANDITS and name not in names:
                raise Conflict(f"a service holds at most {MOST_BANDITS:,} bandits; delete one")
            await self._engine.create(name, msgspec.to_builtins(body))
        return await self.summary(name)

    async def change(self, name: str, body: schema.Change) -> schema.Done:
        """Remove items and then add others, all or none."""
        for item in (body.groups or {}).keys() - map(str, body.add):
            raise ValueError(
                f"{item!r:.80} is in groups but not in add; to change an item's group, remove it "
                "and add it again"
            )
        async with self._growing:
            bandit = (await self._engine.status(name)).bandit
            count = len(bandit.items) + len(body.add) - len(body.remove)
            _check_size(count, bandit.slots, bandit.ordered)
            await self._engine.change(name, body.add or None, body.remove or None, body.groups)
        return schema.Done()

    async def summary(self, name: str) -> schema.Summary:
        """Give a bandit's settings, its present items and its counts."""
        status = await self._engine.status(name)
        return schema.Summary(
            name=name,
            items=status.bandit.items,
            **{key: value for key, value in status.settings.items() if key != "items"},
            decisions=status.progress.decisions,
            pending=status.pending,
            learnt=status.progress.learnt,
            total_reward=status.progress.total_reward,
        )

    async def probabilities(self, name: str, body: schema.Question) -> schema.Marginals:
        """Give the chances that the same request to choose would draw from. Nothing is drawn."""
        bandit = (await self._engine.status(name)).bandit
        table = bandit.probabilities(body.context, **_rules(body) or {})
        return schema.Marginals(bandit.items, np.atleast_2d(table).tolist())

    async def estimates(self, name: str) -> schema.Beliefs:
        """Give what the algorithm "auto" believes of each item and slot."""
        held = (await self._engine.status(name)).bandit.estimates()
        columns = (values.tolist() for values in (held.reward, held.low, held.high, held.share))
        return schema.Beliefs(
            list(map(schema.Belief, held.items, *columns)), held.attention.tolist()
        )

    async def log(self, name: str) -> StreamingResponse:
        """Stream the closed rounds, as the CSV that `slatebandit evaluate` reads."""
        return StreamingResponse(await self._engine.export(name), media_type="text/csv")

    async def prune(self, name: str, body: schema.Pruning) -> schema.Pruned:
        """Delete old closed rounds from the log. What they taught stays."""
        return schema.Pruned(await self._engine.prune(name, body.before))

    async def delete(self, name: str) -> schema.Done:
        """Delete a bandit, with its model and its log."""
        await self._engine.delete(name)
        return schema.Done()

    async def names(self) -> schema.Names:
        """List the bandits."""
        return schema.Names(await self._engine.names())

    async def health(self) -> schema.Done:
        """Answer 200 while the store works, and 503 while it fails. This needs no token."""
        if self._engine.failure:  # the cause may name a host or a user, and anyone may ask here
            raise StoreUnavailable("the store is unavailable; see the service's log")
        return schema.Done()


def _rules(body: schema.Rules) -> dict[str, Any] | None:
    if body.eligible is None and body.exclude is None and body.pinned is None:
        return None
    return {"eligible": body.eligible, "exclude": body.exclude, "pinned": body.pinned}


def _check_size(items: int, slots: int, ordered: bool) -> None:
    most = min(MOST_ITEMS, MOST_PAIRS // slots) if ordered else MOST_ITEMS
    if items > most:
        raise ValueError(f"this bandit takes at most {most:,} items, not {items:,}; keep fewer")
