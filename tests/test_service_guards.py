"""Tokens, other sites' pages, proxies, and the bounds on what is under way."""

import asyncio
import socket

import pytest
from serving import in_thread

from slatebandit.service import engine, intake
from slatebandit.service.guards import CLIENT_TOKEN, TOKEN, Refusal, Tokens

FULL, CLIENT = "full-0123456789abcdef", "client-0123456789abcdef"
URL, SETTINGS = "/v1/bandits/front", {"items": 4, "slots": 2}
JSON = {"content-type": "application/json"}


def bearer(token):
    return {"authorization": f"Bearer {token}"}


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    with in_thread(tmp_path_factory.mktemp("local") / "ledger.db") as http:
        http.put(URL, json=SETTINGS).raise_for_status()
        yield http


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    db = tmp_path_factory.mktemp("locked") / "ledger.db"
    with in_thread(db, FULL.encode(), CLIENT.encode()) as http:
        http.put(URL, json=SETTINGS, headers=bearer(FULL)).raise_for_status()
        yield http


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:8000"}, 200),
        ({"host": "[::1]:8000"}, 200),
        ({"host": "localhost:1", "origin": "http://localhost:1"}, 200),
        ({"sec-fetch-site": "same-origin"}, 200),
        ({"host": "shop.example"}, 403),
        ({"host": "127.0.0.1.shop.example"}, 403),
        ({"host": "localhost:1", "origin": "http://localhost:2"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "same-site"}, 403),
        ({"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}, 403),
        ({"x-forwarded-for": "127.0.0.1"}, 403),
        ({"forwarded": "for=127.0.0.1"}, 403),
        ({"content-type": "text/plain"}, 415),
        ({"content-type": "application/x-www-form-urlencoded"}, 415),
    ],
)
def test_with_no_token_only_this_machines_own_requests_draw(local, headers, status):
    before = local.get(URL).json()["decisions"]
    assert local.post(f"{URL}/choose", content="{}", headers=JSON | headers).status_code == status
    assert local.get(URL).json()["decisions"] - before == (status == 200)


def test_another_site_may_link_to_the_dashboard_but_not_frame_it(local):
    for use, status in [("document", 200), ("iframe", 403)]:
        headers = {"sec-fetch-site": "cross-site", "sec-fetch-dest": use}
        assert local.get("/", headers=headers).status_code == status


def test_a_proxy_that_only_speaks_http_1_0_is_told_to_set_a_token(local):
    with socket.create_connection(("127.0.0.1", local.base_url.port)) as link:
        link.sendall(b"GET /v1/bandits HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n")
        with link.makefile() as answer:
            assert TOKEN in answer.read()


def test_every_route_but_health_needs_a_token_and_the_weaker_one_only_plays(locked):
    paths = locked.get("/openapi.json", headers=bearer(FULL)).json()["paths"]
    routes = [(method, path) for path in paths for method in paths[path]]
    routes += [("get", path) for path in ("/", "/metrics", "/openapi.json")]

    def passed(headers):
        return {
            path.removeprefix("/v1/bandits/{name}")
            for method, path in routes
            if locked.request(method, path.format(name="front"), headers=headers).status_code
            not in (401, 403)
        }

    for headers in ({}, bearer(FULL[:-1]), {"authorization": b"Basic \xff="}, bearer("x" * 999)):
        assert passed(headers) == {"/healthz"}
    plays = {"/choose", "/choose/batch", "/rewards", "/rewards/batch"}
    assert passed(bearer(CLIENT)) == {"/healthz", *plays}


def test_a_browser_is_asked_for_the_token_which_other_sites_cannot_then_borrow(locked):
    assert locked.get("/").headers["www-authenticate"].startswith("Basic")
    assert locked.get("/", auth=("anyone", FULL)).status_code == 200
    foreign = {"origin": "https://shop.example"}
    assert locked.post(f"{URL}/choose", auth=("", FULL), headers=foreign).status_code == 403


def test_a_token_serves_through_a_proxy(locked):
    headers = {
        "host": "bandit.example",
        "x-forwarded-for": "127.0.0.1",
        "origin": "https://a.example",
    }
    assert locked.post(f"{URL}/choose", headers=headers | bearer(CLIENT)).status_code == 200


def test_a_token_is_read_from_a_file_as_editors_save_it_and_is_never_shown(tmp_path, monkeypatch):
    (tmp_path / "token").write_text(f"{FULL}\r\n", encoding="utf-8-sig")
    monkeypatch.setenv(f"{TOKEN}_FILE", str(tmp_path / "token"))
    monkeypatch.setenv(CLIENT_TOKEN, CLIENT)
    assert (tokens := Tokens.from_environment()) == Tokens(FULL.encode(), CLIENT.encode())
    assert "0123" not in repr(tokens)


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({TOKEN: ""}, "at least 16"),
        ({TOKEN: "0123"}, "at least 16"),
        ({CLIENT_TOKEN: CLIENT}, "set both"),
        ({TOKEN: FULL, CLIENT_TOKEN: FULL}, "different"),
        ({TOKEN: FULL, f"{TOKEN}_FILE": "token"}, "keep one"),
        ({f"{TOKEN}_FILE": FULL}, "no readable file"),
    ],
)
def test_tokens_that_would_not_protect_are_refused_unquoted(monkeypatch, variables, cause):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(ValueError, match=cause) as refusal:
        Tokens.from_environment()
    assert "0123" not in str(refusal.value)


@pytest.mark.parametrize("wrap", [bytes, lambda body: iter([body])], ids=["sized", "chunked"])
def test_a_body_past_the_limit_gets_413(local, wrap):
    for extra, status in [(0, 200), (1, 413)]:
        body = wrap(b"{}".ljust(intake.MOST_PLAY_BYTES + extra))
        assert local.post(f"{URL}/choose", content=body, headers=JSON).status_code == status


@pytest.mark.parametrize(
    ("module", "limit"),
    [(intake, "MOST_REQUESTS"), (intake, "MOST_HELD_BYTES"), (engine, "MOST_WAITING")],
)
def test_overload_gets_503_and_passes(local, monkeypatch, module, limit):
    body = {"id": local.post(f"{URL}/choose").json()["id"], "rewards": [1, 0]}
    with monkeypatch.context() as patch:
        patch.setattr(module, limit, 0)
        response = local.post(f"{URL}/rewards", json=body)
    assert (response.status_code, response.json()["error"]) == (503, "overloaded")
    assert response.headers["retry-after"] == "1"
    assert local.post(f"{URL}/rewards", json=body).json() == {"status": "accepted"}


@pytest.mark.parametrize(("ending", "status"), [([{"type": "http.disconnect"}], 400), ([], 408)])
def test_a_body_that_is_dropped_or_stalls_gives_its_room_back(monkeypatch, ending, status):
    for name, value in [("BODY_SECONDS", 0.01), ("MOST_REQUESTS", 1), ("MOST_HELD_BYTES", 2)]:
        monkeypatch.setattr(intake, name, value)
    door, part = intake.Intake(), {"type": "http.request", "body": b"{}"}

    async def take(*messages):
        queue = asyncio.Queue()
        for message in messages:
            queue.put_nowait(message)
        return await door.take({b"content-type": b"application/json"}, queue.get, 10)

    with pytest.raises(Refusal) as refusal:
        asyncio.run(take(part | {"more_body": True}, *ending))
    assert refusal.value.status == status
    assert asyncio.run(take(part)) == b"{}"
