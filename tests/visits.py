"""An engine on a clock that the test moves, and traffic for it."""

import asyncio

import httpx
import pytest

from slatebandit.service.app import Application
from slatebandit.service.engine import Engine
from slatebandit.service.guards import Tokens

SETTINGS = {"items": list("abcdef"), "slots": 2, "window_seconds": 10, "seed": 0}


class Site:
    def __init__(self):
        self.now = 1_000_000.0

    async def create(self, name="news", **settings):
        await self.engine.create(name, SETTINGS | settings)

    async def play(self, rounds, rewards=None, name="news", delay=0):
        """Show slates, send `rewards(items)` for each after `delay`, and let their rounds close."""
        slates = await self.engine.choose(name, rounds)
        self.now += delay
        sent = [self.engine.reward(name, s.id, rewards(s.items)) for s in slates if rewards]
        await asyncio.gather(*sent)
        self.now += SETTINGS["window_seconds"]
        while (status := await self.engine.status(name)).pending:
            pass
        return status


def only_a(items):
    return [int(item == "a") for item in items]


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def site(tmp_path):
    site = Site()
    site.engine = await Engine.open(tmp_path / "site.db", clock=lambda: site.now)
    transport = httpx.ASGITransport(Application(site.engine, Tokens()))
    try:
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as site.http:
            yield site
    finally:
        await site.engine.close()
