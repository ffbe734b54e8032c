"""Runs the application on a port: warm first, listen next, and close the ledger last."""

import asyncio
import gc
import signal
import socket
import sys
from contextlib import AsyncExitStack
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp

from slatebandit.service import demo
from slatebandit.service.app import Application
from slatebandit.service.engine import Engine
from slatebandit.service.errors import StoreUnavailable
from slatebandit.service.guards import TOKEN, Tokens, is_loopback
from slatebandit.service.warmup import warm_up
from slatebandit.service.wire import Protocol


def configure(app: ASGIApp) -> uvicorn.Config:
    """Return uvicorn's settings."""
    return uvicorn.Config(
        app,
        http=Protocol,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,  # above a proxy's usual 60 s, lest it reuse a closing connection
        timeout_graceful_shutdown=10,
    )


def run(db: str | Path, host: str, port: int, tokens: Tokens, with_demo: bool) -> None:
    """Serve until SIGINT or SIGTERM."""
    if tokens.full is None and not is_loopback(host):
        raise ValueError(
            f"{host!r} is not loopback, so others could reach the service; set {TOKEN} or "
            f"{TOKEN}_FILE"
        )
    loop = uvicorn.Config("", log_config=None).get_loop_factory()
    with _bind(host, port) as listener, asyncio.Runner(loop_factory=loop) as runner:
        warm_up()
        gc.freeze()  # or each full collection would walk all of Numba, and stall the requests
        gc.set_threshold(20_000)  # above what the requests under way hold, none of it garbage
        runner.run(_serve(db, listener, tokens, with_demo))


def _bind(host: str, port: int) -> socket.socket:
    """Claim the port at once, so that a clash shows early. It stays shut until `listen`."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, sys.platform != "win32")
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise ValueError(
            f"cannot listen on {host} port {port}: {error.strerror}; give another --port or --host"
        ) from None
    return listener


async def _serve(db: str | Path, listener: socket.socket, tokens: Tokens, with_demo: bool) -> None:
    try:
        engine = await Engine.open(db)
    except StoreUnavailable as error:
        raise ValueError(f"{error}; check --db") from None
    async with AsyncExitStack() as stack:
        stack.push_async_callback(engine.close)
        server = uvicorn.Server(configure(Application(engine, tokens)))
        # uvicorn raises its signal again when it is done, which must not cut the closing short.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, server.handle_exit)
        if with_demo:
            stack.callback((playing := asyncio.create_task(demo.run(engine))).cancel)
            while not await engine.names():  # the first look at the dashboard must find it
                if (await asyncio.wait([playing], timeout=0.01))[0]:
                    playing.result()
        listener.listen()
        host, port = listener.getsockname()[:2]
        address = f"[{host}]" if ":" in host else host
        print(f"slatebandit: serving http://{address}:{port}", file=sys.stderr, flush=True)
        await server.serve([listener])
