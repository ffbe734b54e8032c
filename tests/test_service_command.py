"""`slatebandit serve` as a process."""

import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import httpx
import pytest
from serving import COMMAND, as_command

from slatebandit.cli import main
from slatebandit.service import server

URL, TOKEN = "/v1/bandits/front", "token-0123456789abcdef"

# Prints the stack if, after the warm-up, Numba compiles or loads anything.
WATCHED = """
import traceback
from numba.core import event
from slatebandit.cli import main
from slatebandit.service import server

def warm_up(warm_up=server.warm_up):
    warm_up()
    class Watch(event.Listener):
        def on_start(self, started):
            traceback.print_stack()
        def on_end(self, ended):
            pass
    event.register("numba:compiler_lock", Watch())

server.warm_up = warm_up
main()
"""


def failure(capsys, *options):
    with pytest.raises(SystemExit, match="2"):
        main(["serve", *map(str, options)])
    (line,) = capsys.readouterr().err.splitlines()
    return line


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--host", "0.0.0.0"], "set SLATEBANDIT_TOKEN"),
        (["--host", ""], "set SLATEBANDIT_TOKEN"),
        (["--port", "70000"], "0 to 65535"),
        (["--demo", "--db", "a.db"], "leave out --db"),
        (["--db", ""], "is empty"),
    ],
)
def test_bad_options_get_one_line_and_leave_no_file(capsys, tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(server, "_bind", None)  # so that a broken guard still opens no port
    assert cause in failure(capsys, *options)
    assert list(tmp_path.iterdir()) == []


def test_a_port_in_use_is_named(capsys, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}" in failure(capsys, "--port", port, "--db", tmp_path / "a.db")


def test_a_database_that_cannot_be_reached_is_reported_without_its_password():
    with socket.socket() as shut:
        shut.bind(("127.0.0.1", 0))
        url = f"postgresql://me:hunter2@127.0.0.1:{shut.getsockname()[1]}/db"
        run = subprocess.run([*COMMAND, "--port", "0", "--db", url], capture_output=True, text=True)
    assert run.returncode == 2
    assert "Traceback" not in run.stderr
    assert "hunter2" not in run.stdout + run.stderr


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hunter2@x@127.0.0.1/db",
        "postgresql://me:x@hunter2@127.0.0.1/db",
        "postgresql://me:hunter2/x@127.0.0.1/db",
        "postgres:/me:hunter2@127.0.0.1/db",
        "host=127.0.0.1 password=hunter2",
    ],
)
def test_a_mistyped_url_is_refused_before_its_password_is_taken_for_a_host_or_a_file(
    capsys, monkeypatch, url
):
    monkeypatch.setattr(server, "_bind", None)  # so that a broken guard still connects nowhere
    line = failure(capsys, "--db", url)
    assert "postgresql://USER:PASSWORD@HOST" in line
    assert "hunter2" not in line


def test_many_clients_dropped_connections_and_a_kill_lose_no_acknowledged_reward(tmp_path):
    db, headers = tmp_path / "a.db", {"authorization": f"Bearer {TOKEN}"}
    acknowledged = []

    def visit(_):
        try:
            body = {"id": http.post(f"{URL}/choose").json()["id"], "rewards": [1, 0]}
            with socket.create_connection(("127.0.0.1", http.base_url.port)) as dropped:
                head = (
                    f"POST {URL}/rewards HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {TOKEN}\r\n"
                )
                dropped.sendall(f"{head}Content-Length: 9\r\n\r\n{{".encode())
            http.post(f"{URL}/rewards", json=body).raise_for_status()
        except (httpx.TransportError, ConnectionError):
            return
        acknowledged.append(body)
        if len(acknowledged) >= 100:
            process.kill()

    with as_command("--db", db, SLATEBANDIT_TOKEN=TOKEN) as (process, http):
        http.headers.update(headers)
        http.put(URL, json={"items": 9, "slots": 2}).raise_for_status()
        with ThreadPoolExecutor(32) as pool:
            list(pool.map(visit, range(200)))
        process.kill()
        assert process.stderr.read() == ""
    assert len(acknowledged) >= 100
    with as_command(SLATEBANDIT_DB=str(db)) as (process, http):
        outcomes = http.post(f"{URL}/rewards/batch", json={"reports": acknowledged}).json()
        assert outcomes == {"outcomes": [{"status": "repeated"}] * len(acknowledged)}


def test_no_request_waits_for_the_compiler_and_sigterm_ends_it_quietly():
    with as_command("--demo", command=[sys.executable, "-c", WATCHED, "serve"]) as (process, http):
        featured = {str(item): {"kind": "ab"[item % 2], "at": [item / 2]} for item in range(40)}
        kinds = [(40, "comband", False, None)]
        kinds += product([featured], ["auto"], [True, False], [None, {"a": 2}])
        kinds += product([40], ["auto", "mw", "mw-ix", "mw-share"], [True, False], [None, {"a": 2}])
        for number, (items, algorithm, ordered, quotas) in enumerate(kinds):
            url, live = f"/v1/bandits/{number}", algorithm != "comband"
            settings = {"items": items, "slots": 4, "algorithm": algorithm, "ordered": ordered}
            settings |= {"quotas": quotas, "groups": dict.fromkeys("12345", "a")}
            http.put(url, json=settings | {"window_seconds": 0.2}).raise_for_status()
            ruled = [{"exclude": [1]}, {"pinned": {"1": 2}}, {"eligible": [6, 7, 8, 9, 10]}]
            for rules in [{}, *ruled * live]:
                http.post(f"{url}/choose", json=rules).raise_for_status()
                body = rules | {"contexts": [{"a": "x"}, {"a": [1.5]}, None] * 5}
                slates = http.post(f"{url}/choose/batch", json=body).json()["decisions"]
                reports = [{"id": s["id"], "rewards": [1, 0, 0, 0] if live else 1} for s in slates]
                http.post(f"{url}/rewards/batch", json={"reports": reports[::3]}).raise_for_status()
            if live:
                http.post(f"{url}/items", json={"add": ["new"], "remove": [3]}).raise_for_status()
        for number in [*range(len(kinds)), "demo"]:
            while not http.get(f"/v1/bandits/{number}").json()["learnt"]:
                time.sleep(0.1)
            http.post(f"/v1/bandits/{number}/choose").raise_for_status()
        for page in ("/?bandit=demo", "/?bandit=0", "/?bandit=1", "/?bandit=9", "/metrics"):
            http.get(page).raise_for_status()
        process.terminate()
        assert not (said := process.stderr.read()), said
        assert process.wait() == 0
