"""The page at `/`: one bandit at a time, in one response that needs no other file."""

import re
from base64 import b64encode
from hashlib import sha256
from typing import Any, NamedTuple

import numpy as np
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from starlette.requests import Request
from starlette.responses import HTMLResponse
from starlette.routing import Route

from slatebandit.bandit import SlateBandit
from slatebandit.jit import Floats
from slatebandit.service.alerts import alerts_of
from slatebandit.service.curve import curve_of
from slatebandit.service.demo import is_demo
from slatebandit.service.engine import Engine, Status
from slatebandit.service.errors import UnknownBandit
from slatebandit.service.lift import CONFIDENCE, lift_of

MOST_ITEMS, MOST_SLOTS, MOST_BANDITS = 15, 10, 20  # that the page lists


class Row(NamedTuple):
    """An item, its share of all slots, and its estimated reward with that interval's ends."""

    item: str
    share: float
    estimate: tuple[float, ...] | None


def ranking(bandit: SlateBandit) -> tuple[list[Row], Floats | None]:
    """Return the items shown most, and the slots' attention where it is estimated.

    There are no rows if the catalogue cannot fill a slate.
    """
    if estimated := bandit.algorithm.name == "auto":
        beliefs = bandit.estimates()
        share, ends = beliefs.share, (beliefs.reward, beliefs.low, beliefs.high)
    else:
        try:
            share = np.atleast_2d(bandit.probabilities()).sum(axis=0) / bandit.slots
        except ValueError:
            return [], None
    if not share.any():
        return [], None
    most = np.argpartition(-share, min(MOST_ITEMS, len(share)) - 1)[:MOST_ITEMS]
    items = bandit.items
    rows = [
        Row(str(items[j]), share[j], tuple(end[j] for end in ends) if estimated else None)
        for j in np.sort(most)
    ]
    rows.sort(key=lambda row: (round(row.share, 4), row.estimate), reverse=True)
    return rows, beliefs.attention if estimated and bandit.ordered else None


def figure(value: float, sign: str = "") -> str:
    """Write a reward to three digits, or in full if it is large.

    >>> figure(0.012345), figure(12345.6), figure(0.5, "+")
    ('0.0123', '12,346', '+0.5')
    """
    return format(value, f"{sign}z,.0f" if 100 <= abs(value) < 1e15 else f"{sign}z.3g")


def duration(seconds: float) -> str:
    """Write a length of time in the largest unit that it holds twice.

    >>> duration(90), duration(600), duration(3e6)
    ('90 s', '10 min', '35 days')
    """
    for unit, length in (("days", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{max(0, seconds):.0f} s"


def _view(status: Status) -> dict[str, Any]:
    lift, progress = lift_of(status), status.progress
    rows, attention = ranking(status.bandit)
    return {
        "status": status,
        "demo": is_demo(status),
        "alerts": list(alerts_of(status, lift)),
        "lift": lift,
        "curve": curve_of(progress, lift.uniform if lift else None),
        "rows": rows,
        "attention": attention,
    }


def _policy(frame: str) -> str:
    """Return a content security policy that allows this page's styles and script alone."""
    allowed = {
        tag: " ".join(
            f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"
            for text in re.findall(f"(?s)<{tag}>(.*?)</{tag}>", frame)
        )
        for tag in ("style", "script")
    }
    return (
        f"default-src 'none'; style-src {allowed['style']}; script-src {allowed['script']}; "
        "connect-src 'self'; img-src data:; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'"
    )


def routes(engine: Engine) -> list[Route]:
    """Return the route of the page. `/?bandit=NAME` picks a bandit, and `/` shows the first."""
    templates = Environment(
        loader=ChoiceLoader([PackageLoader(f"slatebandit.{p}") for p in ("service", "report")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(figure=figure, duration=duration, whole="{:,}".format)
    templates.globals.update(
        confidence=f"{CONFIDENCE:.0%}", most_slots=MOST_SLOTS, most_bandits=MOST_BANDITS
    )
    page = templates.get_template("dashboard.html")
    headers = {
        # The frame holds no user's text, so none can come to be allowed.
        "content-security-policy": _policy(templates.get_template("frame.html").render()),
        "cache-control": "no-store",
        "referrer-policy": "no-referrer",
        "x-content-type-options": "nosniff",
    }

    async def dashboard(request: Request) -> HTMLResponse:
        view: dict[str, Any] = {"status": None}
        names, missing = await engine.names(), None
        name = request.query_params.get("bandit", "").strip() or next(iter(names), None)
        try:
            view = _view(await engine.status(name)) if name else view
        except UnknownBandit:
            missing = name
        text = page.render(
            view,
            names=names,
            missing=missing,
            failure=engine.failure,
            now=engine.clock(),
            address=str(request.base_url),
            token="authorization" in request.headers,
        )
        return HTMLResponse(text, 404 if missing else 200, headers)

    return [Route("/", dashboard)]
