"""`/metrics`, in Prometheus's text format. No series is per item, so catalogues may be large."""

from contextlib import suppress

from prometheus_client import generate_latest
from prometheus_client.core import Metric
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from slatebandit.service.alerts import KINDS, alerts_of
from slatebandit.service.engine import Engine, Status
from slatebandit.service.errors import ServiceError
from slatebandit.service.lift import CONFIDENCE, lift_of

FAMILIES = {
    "store_up": ("gauge", "1 if the store works, and 0 if it last failed."),
    "waiting": ("gauge", "Slates and other requests that wait for a commit in this process."),
    "decisions_total": ("counter", "Slates chosen."),
    "pending_rounds": ("gauge", "Rounds whose window is open."),
    "learnt_rounds_total": ("counter", "Rounds closed and learnt."),
    "slots_seen_total": ("counter", "Slots seen in the rounds learnt."),
    "reward": ("gauge", "The summed reward of the rounds learnt. Negative rewards lower it."),
    "reward_calls_total": ("counter", "Rewards sent, by the answer that they got."),
    "lift": ("gauge", "The estimated reward of a slot beyond that of uniform play."),
    "lift_low": ("gauge", f"The lower end of a {CONFIDENCE:.0%} interval for the lift."),
    "lift_high": ("gauge", f"The upper end of a {CONFIDENCE:.0%} interval for the lift."),
    "warning": ("gauge", "1 while the dashboard shows this warning."),
}


class _Scrape:
    """The samples of one request, as a Prometheus collector."""

    def __init__(self) -> None:
        self._families = {
            name: Metric(f"slatebandit_{name.removesuffix('_total')}", meaning, kind)
            for name, (kind, meaning) in FAMILIES.items()
        }

    def add(self, name: str, value: float, **labels: str) -> None:
        self._families[name].add_sample(f"slatebandit_{name}", labels, value)

    def add_bandit(self, status: Status) -> None:
        progress, lift = status.progress, lift_of(status)
        values = {
            "decisions_total": progress.decisions,
            "pending_rounds": status.pending,
            "learnt_rounds_total": progress.learnt,
            "slots_seen_total": progress.slots_seen,
            "reward": progress.total_reward,
        }
        if lift:
            values |= {"lift": lift.estimate, "lift_low": lift.low, "lift_high": lift.high}
        for name, value in values.items():
            self.add(name, value, bandit=status.name)
        for answer, count in progress.rewards.items():
            self.add("reward_calls_total", count, bandit=status.name, answer=answer)
        raised = {alert.kind for alert in alerts_of(status, lift)}
        for kind in KINDS:
            self.add("warning", kind in raised, bandit=status.name, kind=kind)

    def collect(self) -> list[Metric]:
        return list(self._families.values())


def routes(engine: Engine) -> list[Route]:
    """Return the route of `/metrics`."""

    async def metrics(request: Request) -> Response:
        scrape = _Scrape()
        scrape.add("waiting", engine.waiting)
        for name in await engine.names():
            with suppress(ServiceError):  # a service in trouble still reports what it can
                scrape.add_bandit(await engine.status(name))
        scrape.add("store_up", engine.failure is None)
        return Response(generate_latest(scrape), media_type="text/plain; version=0.0.4")

    return [Route("/metrics", metrics)]
