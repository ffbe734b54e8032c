"""The service's requests a second under wrk, against an empty route and Vowpal Wabbit.

    python benchmarks/service.py [--seconds 4]

It needs wrk, PostgreSQL's server programs and the extras `peers` and `postgres`. Every server is
started here, on loopback, with its data under TMPDIR, which should be on a real disk.
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from timeit import repeat
from typing import NamedTuple
from urllib.request import Request, urlopen

import numpy as np
from peers import VowpalWabbit
from worlds import World

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from clusters import Cluster

ITEMS, SLOTS, CONNECTIONS = 100, 5, 64
WINDOW = 1  # seconds: rounds close and are learnt during the run, as fast as they open
TURNS = 5  # with the empty route, since a shared machine's speed wanders

EMPTY = """
import sys, uvicorn
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route
from slatebandit.service.server import configure

async def empty(request):
    return Response()

config = configure(Starlette(routes=[Route("/empty", empty, methods=["POST"])]))
config.port = int(sys.argv[1])
uvicorn.Server(config).run()
"""
SCRIPT = """
wrk.method, wrk.body, wrk.headers["Content-Type"] = "POST", "{}", "application/json"
function done(run, latency)
  local e = run.errors
  print(run.requests / run.duration * 1e6, latency:percentile(99) / 1e3,
        e.connect + e.read + e.write + e.status + e.timeout)
end
"""
# Every tenth answer's decision gets a click.
CLICKS = """
local choose, clicked, answers = nil, {}, 0
function init() choose = wrk.format() end
function response(status, headers, body)
  local id = body:match('"id":"([^"]+)"')
  if id then answers = answers + 1 end
  if id and answers % 10 == 0 then table.insert(clicked, id) end
end
function request()
  local id = table.remove(clicked)
  if not id then return choose end
  local body = '{"id":"' .. id .. '","rewards":[1,0,0,0,0]}'
  return wrk.format(nil, (wrk.path:gsub("choose", "rewards")), nil, body)
end
"""


class Load(NamedTuple):
    rate: float  # requests a second
    slowest: float  # the 99th percentile of latency in ms; of several servers, the worst


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def running(command):
    """Start a server on the port that ends its command, and yield that port once it is open."""
    port = free_port()
    with subprocess.Popen([*map(str, command), str(port)]) as process:
        try:
            while True:
                if process.poll() is not None:
                    raise SystemExit(f"{command[0]} ended with status {process.returncode}")
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", port)):
                        break
                time.sleep(0.1)
            yield port
        finally:
            process.terminate()


def sync_time(path):
    """Return the median ms of a small durable write. At most CONNECTIONS answers follow each."""
    with path.open("wb", buffering=0) as file:
        times = repeat(lambda: (file.write(bytes(8192)), os.fsync(file)), number=1, repeat=200)
    return 1e3 * np.median(times)


def load(urls, script, seconds):
    """Share the connections among the servers, and fail if any request does."""
    command = ["wrk", "-t1", f"-c{CONNECTIONS // len(urls)}", f"-d{seconds}s", "-s", script]
    runs = [subprocess.Popen([*command, url], stdout=subprocess.PIPE, text=True) for url in urls]
    rates, tails, errors = np.array([run.communicate()[0].split()[-3:] for run in runs], float).T
    if errors.any():
        raise SystemExit(f"{errors.sum():.0f} requests to {urls} failed")
    return Load(rates.sum(), tails.max())


def service(db, replicas, script, seconds, empty, window):
    """Return the mean load over the turns, and the mean of what `empty()` gave between them."""
    settings = {"items": ITEMS, "slots": SLOTS, "window_seconds": window}
    serve = [sys.executable, "-m", "slatebandit", "serve", "--db", db, "--port"]
    with ExitStack() as stack:
        ports = [stack.enter_context(running(serve)) for _ in range(replicas)]
        urls = [f"http://127.0.0.1:{port}/v1/bandits/front" for port in ports]
        for url in urls:
            body, kind = json.dumps(settings).encode(), {"Content-Type": "application/json"}
            urlopen(Request(url, body, kind, method="PUT")).close()
        urls, turns = [f"{url}/choose" for url in urls], []
        for _ in range(TURNS):
            load(urls, script, WINDOW)  # until rounds close
            ours = load(urls, script, seconds)
            time.sleep(WINDOW + 0.5)  # until the last have closed
            turns.append((ours, empty()))
        return tuple(Load(*mean) for mean in np.mean(turns, axis=0))


def vowpal_wabbit(options, seconds):
    """Return its rounds a second of CPU time, with the examples parsed beforehand."""
    learner = VowpalWabbit(World(np.zeros((1, ITEMS)), np.ones(SLOTS), 1), 0, options)
    start, rounds = time.process_time(), 0
    while (spent := time.process_time() - start) < seconds:
        learner.learn(learner.choose(), [rounds % 10 == 0] + [0] * (SLOTS - 1))
        rounds += 1
    return rounds / spent


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=4, help="of each turn")
    seconds, rows = parser.parse_args().seconds, {}
    peer = max(vowpal_wabbit(options, seconds) for options in ([], ["--squarecb"]))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        sync = sync_time(folder / "sync")
        plain, clicks = folder / "plain.lua", folder / "clicks.lua"
        plain.write_text(SCRIPT)
        clicks.write_text(SCRIPT + CLICKS)
        with running([sys.executable, "-c", EMPTY]) as port, Cluster() as cluster:
            empty = partial(load, [f"http://127.0.0.1:{port}/empty"], plain, seconds)
            for label, db, replicas, script, window in [
                ("SQLite, with the default window", folder / "a.db", 1, plain, 600),
                ("SQLite", folder / "b.db", 1, plain, WINDOW),
                ("SQLite, with `rewards` for one in ten", folder / "c.db", 1, clicks, WINDOW),
                ("PostgreSQL, one replica", cluster.database(), 1, plain, WINDOW),
                ("PostgreSQL, two replicas", cluster.database(), 2, plain, WINDOW),
            ]:
                rows[label] = service(db, replicas, script, seconds, empty, window)
    print("| | A second | Of an empty route | Times Vowpal Wabbit | 99th percentile |")
    print("|---|--:|--:|--:|--:|")
    for label, ((rate, slowest), bare) in rows.items():
        shares = f"{rate / bare.rate:.0%} | {rate / peer:.1f}"
        print(f"| {label} | {rate:,.0f} | {shares} | {slowest:.1f} ms |")
    rate, slowest = np.mean([bare for _, bare in rows.values()], axis=0)
    print(f"| An empty Starlette route, with no guards | {rate:,.0f} | | | {slowest:.1f} ms |")
    print(f"| Vowpal Wabbit's rounds, in process, storing nothing | {peer:,.0f} | | 1.0 | |")
    print(f"\n{os.cpu_count()} cores, shared by wrk and all servers; an fsync takes {sync:.2f} ms.")


if __name__ == "__main__":
    main()
