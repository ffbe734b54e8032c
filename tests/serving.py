"""Runs the service on a free loopback port, in a thread or as its command."""

import asyncio
import os
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import httpx
import uvicorn

from slatebandit.service.app import Application
from slatebandit.service.engine import Engine
from slatebandit.service.guards import Tokens
from slatebandit.service.server import configure

COMMAND = [sys.executable, "-m", "slatebandit", "serve"]


@contextmanager
def in_thread(db, full=None, client=None):
    """Yield a client of a service whose time is `client.world.now`."""
    world, ready = SimpleNamespace(now=1.8e9, server=None), threading.Event()
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)

    async def serve():
        try:
            world.engine = await Engine.open(db, clock=lambda: world.now)
            app = Application(world.engine, Tokens(full, client))
            world.server = uvicorn.Server(configure(app))
        finally:
            ready.set()
        await world.server.serve([listener])
        await world.engine.close()

    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    (thread := threading.Thread(target=asyncio.run, args=[serve()])).start()
    ready.wait()
    assert world.server, "the service did not start"
    try:
        with connect(url) as http:
            http.world = world
            yield http
    finally:
        world.server.should_exit = True
        thread.join()


def connect(url):
    return httpx.Client(base_url=url, timeout=300, trust_env=False)


@contextmanager
def as_command(*options, command=COMMAND, **variables):
    """Yield the process and a client, once it says that it serves."""
    arguments = [*command, "--port", "0", *map(str, options)]
    environment = os.environ | variables
    with subprocess.Popen(arguments, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            said = ""
            while "serving" not in said:
                said += (line := process.stderr.readline())
                assert line, said
            with connect(said.split()[-1]) as http:
                yield process, http
        finally:
            process.kill()
