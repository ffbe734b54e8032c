"""The routes, as a client sees them."""

import csv
import json
import os
import re
import shutil
import subprocess
import uuid
from pathlib import Path

import numpy as np
import pytest
from serving import in_thread

from slatebandit import SlateBandit, evaluate
from slatebandit.learners.algorithms import ALGORITHMS
from slatebandit.service import routes

ITEMS = ["mars", "tennis", "rates", "opera"]
JSON = {"content-type": "application/json"}


@pytest.fixture(scope="module")
def http(tmp_path_factory):
    with in_thread(tmp_path_factory.mktemp("service") / "ledger.db") as http:
        yield http


def ok(response):
    assert response.status_code == 200, response.text
    return response.json()


def refused(response, status, cause):
    assert response.status_code == status, response.text
    assert cause in response.json()["message"]
    return response.json()["error"]


def create(http, **settings):
    url = f"/v1/bandits/{uuid.uuid4()}"
    ok(http.put(url, json={"items": ITEMS, "slots": 2, **settings}))
    return url


def counts(http, url):
    summary = ok(http.get(url))
    return [summary[key] for key in ("decisions", "pending", "learnt", "total_reward")]


def test_the_same_settings_again_change_nothing_even_after_a_catalogue_change(http):
    url = create(http)
    ok(http.post(f"{url}/items", json={"add": ["chess"], "remove": ["mars"]}))
    again = ok(http.put(url, json={"slots": 2, "items": ITEMS, "window_seconds": 600}))
    assert again["items"] == [*ITEMS[1:], "chess"]
    assert refused(http.put(url, json={"items": ITEMS, "slots": 3}), 409, "slots") == "conflict"


def test_a_bandit_is_listed_until_it_is_deleted(http):
    url = create(http)
    assert url.split("/")[-1] in ok(http.get("/v1/bandits"))["bandits"]
    ok(http.delete(url))
    assert url.split("/")[-1] not in ok(http.get("/v1/bandits"))["bandits"]
    assert refused(http.post(f"{url}/choose"), 404, "create it") == "not_found"


@pytest.mark.parametrize(("ordered", "chance"), [(True, 0.1), (False, 0.3)])
def test_uniform_play_gives_the_chance_of_the_slot_or_of_the_slate(http, ordered, chance):
    slate = ok(http.post(create(http, items=10, slots=3, ordered=ordered) + "/choose"))
    assert list(slate) == ["id", "items", "propensities"]
    assert slate["propensities"] == pytest.approx([chance] * 3)


def test_slot_one_then_slot_two_then_slot_one_again_counts_each_once(http):
    url = create(http)
    slate = ok(http.post(f"{url}/choose"))
    first, second = ({"id": slate["id"], "rewards": {item: 1}} for item in slate["items"])
    said = [ok(http.post(f"{url}/rewards", json=body))["status"] for body in (first, second, first)]
    assert said == ["accepted", "accepted", "repeated"]
    assert counts(http, url) == [1, 1, 0, 0]
    http.world.now += 601
    assert counts(http, url) == [1, 0, 1, 2]


def test_silence_is_zero_once_and_late_differs_from_unknown(http):
    url = create(http, window_seconds=5)
    body = {"id": ok(http.post(f"{url}/choose"))["id"], "rewards": [1, 1]}
    http.world.now += 6
    assert refused(http.post(f"{url}/rewards", json=body), 410, "window_seconds") == "late"
    assert refused(http.post(f"{url}/rewards", json=body | {"id": "x"}), 404, "'x'") == "unknown"
    assert counts(http, url) == [1, 0, 1, 0]


def test_rewards_out_of_order_and_for_a_removed_item_go_to_their_own_rounds(http):
    url = create(http, slots=1)
    a, b = (ok(http.post(f"{url}/choose", json={"eligible": [item]})) for item in ITEMS[:2])
    ok(http.post(f"{url}/items", json={"remove": ["mars"]}))
    for slate, reward in [(b, 0.25), (a, 1)]:
        ok(http.post(f"{url}/rewards", json={"id": slate["id"], "rewards": [reward]}))
    http.world.now += 601
    assert counts(http, url) == [2, 0, 2, 1.25]


@pytest.mark.parametrize(
    ("rewards", "cause"),
    [
        ("[NaN, 0]", "not JSON"),
        ("[1e999, 0]", "out of range"),
        ("[1e6, 0]", "reward_range"),
        ("[-3, 0]", "reward_range"),
        ('["1", 0]', "$.rewards[0]"),
        ("[1]", "2 slots"),
        ('{"chess": 1}', "not on the slate"),
        ("1", "list by slot"),
    ],
)
def test_a_bad_reward_is_refused_by_name_and_leaves_no_trace(http, rewards, cause):
    url = create(http)
    body = f'{{"id": "{ok(http.post(f"{url}/choose"))["id"]}", "rewards": {rewards}}}'
    status = 400 if "NaN" in rewards else 422
    refused(http.post(f"{url}/rewards", content=body, headers=JSON), status, cause)
    http.world.now += 601
    assert counts(http, url) == [1, 0, 1, 0]


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b'{"exlude": []}', 422, "`exlude`; the fields are eligible, exclude"),
        (b'{"exclude": "mars"}', 422, "$.exclude"),
        (b'{"exclude": ["mars", "opera", "rates"]}', 422, "1 items are left"),
        (b'{"pinned": {"0": "mars", "1": "mars"}}', 422, "pinned twice"),
        (b'{"pinned": ["mars"]}', 422, '{"0": "mars"}'),
        (b'{"context": {"a": 1e308}}', 422, "'a'"),
        (b'{"context": {"a": {"b": 1}}}', 422, "flatten"),
        (b'{"context": {"a": "\\u0000"}}', 422, "NUL"),
        (b'{"context": {"a": "\\\\\\u0000"}}', 422, "NUL"),
        (b'{"context": {"a": "\\ud800 and more"}}', 400, "surrogate"),
        (b'{"context": {"a": "\xff"}}', 400, "UTF-8"),
        (b'{"context": {"a": ' + b"[" * 100_000, 422, "got `array`"),
        (b'{"context"', 400, "truncated"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_question_is_refused_by_name_and_draws_nothing(http, body, status, cause):
    url = create(http)
    refused(http.post(f"{url}/choose", content=body, headers=JSON), status, cause)
    assert counts(http, url) == [0, 0, 0, 0]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"slots": 5}, "5 slots"),
        ({"items": []}, "not 0"),
        ({"items": [7, "7"]}, "twice"),
        ({"items": 10**9}, "<= 250000"),
        ({"items": 250_000, "slots": 25}, "at most 200,000 items"),
        ({"items": [2**64, 1]}, "$.items[0]"),
        ({"algorithm": "best"}, "'best'"),
        ({"algorithm": {"name": "mw", "gamma": 2}}, "gamma must be"),
        ({"reward_range": [1, 2]}, "silence"),
        ({"window_seconds": 0}, "window_seconds"),
        ({"policies": []}, "policies"),
    ],
)
def test_bad_settings_are_refused_by_name_and_create_nothing(http, settings, cause):
    refused(http.put("/v1/bandits/bad", json={"items": ITEMS, "slots": 2} | settings), 422, cause)
    assert http.get("/v1/bandits/bad").status_code == 404


def test_a_body_as_an_editor_saves_it_is_read_and_odd_ids_come_back_as_they_went(http):
    items = ["<script>", "\\u0000", "007", 7, "ü\n😀"]
    body = json.dumps({"items": items, "slots": 5}, indent=1).replace("\n", "\r\n")
    kind = {"content-type": "Application/JSON; charset=utf-8"}
    ok(http.put("/v1/bandits/odd", content=body.encode("utf-8-sig"), headers=kind))
    assert set(ok(http.post("/v1/bandits/odd/choose"))["items"]) == set(items)


@pytest.mark.parametrize("name", ["a%00b", "%ff", "a%0A", "-a", "a" * 65])
def test_a_bad_name_is_refused_and_never_found(http, name):
    refused(http.put(f"/v1/bandits/{name}", json={"items": 2, "slots": 1}), 422, "no name")
    refused(http.get(f"/v1/bandits/{name}"), 404, "no bandit")


def test_a_wrong_path_or_method_gets_json_too(http):
    refused(http.get("/v2"), 404, "/openapi.json")
    refused(response := http.post("/v1/bandits/a"), 405, "POST")
    assert response.headers["allow"] == "PUT, GET, HEAD, DELETE"


def test_bandits_and_catalogues_stop_at_their_limits(http, monkeypatch):
    url = create(http)
    monkeypatch.setattr(routes, "MOST_BANDITS", 1)
    monkeypatch.setattr(routes, "MOST_ITEMS", 5)
    refused(http.put("/v1/bandits/more", json={"items": 2, "slots": 1}), 409, "delete one")
    ok(http.put(url, json={"items": ITEMS, "slots": 2}))
    refused(http.post(f"{url}/items", json={"add": [1, 2]}), 422, "at most 5 items")
    ok(http.post(f"{url}/items", json={"add": [1, 2], "remove": ["mars"]}))


def test_clicks_may_come_as_booleans(http):
    url = create(http)
    a, b = (ok(http.post(f"{url}/choose")) for _ in range(2))
    ok(http.post(f"{url}/rewards", json={"id": a["id"], "rewards": [True, False]}))
    ok(http.post(f"{url}/rewards", json={"id": b["id"], "rewards": {b["items"][1]: True}}))
    http.world.now += 601
    assert counts(http, url) == [2, 0, 2, 2]


def test_a_change_that_fails_halfway_changes_nothing(http):
    url = create(http)
    refused(http.post(f"{url}/items", json={"remove": ["mars"], "add": ["opera"]}), 422, "opera")
    refused(http.post(f"{url}/items", json={"groups": {"mars": "a"}}), 422, "not in add")
    assert ok(http.get(url))["items"] == ITEMS


@pytest.mark.parametrize("name", ALGORITHMS)
def test_each_algorithm_with_its_settings_learns_what_the_library_does(http, name):
    constants = {"mixing": 0.3} if name == "auto" else {"eta": 0.05}
    settings = {"slots": 2, "ordered": False, "seed": 3}
    url = create(http, algorithm={"name": name, **constants}, **settings)
    twin = SlateBandit(ITEMS, algorithm=ALGORITHMS[name](**constants), **settings)
    rewards = 1.5 if name == "comband" else [1, None]
    slate, own = ok(http.post(f"{url}/choose")), twin.choose()
    assert tuple(slate["items"]) == own.items
    ok(http.post(f"{url}/rewards", json={"id": slate["id"], "rewards": rewards}))
    twin.learn(own, rewards)
    http.world.now += 601
    assert ok(http.post(f"{url}/probabilities"))["probabilities"] == [twin.probabilities().tolist()]
    assert constants.items() <= ok(http.get(url))["algorithm"].items()
    column, expected = ("slate_total", [1.5, 1.5]) if name == "comband" else ("reward", [1])
    logged = [float(row[column]) for row in csv.DictReader(http.get(f"{url}/log").iter_lines())]
    assert logged == expected  # an unseen slot has no row


def test_features_quotas_and_rules_hold_for_a_batch(http):
    items = {item: {"length": len(item), "tags": ["news"]} for item in ITEMS}
    url = create(http, items=items, slots=3, groups={"mars": "a"}, quotas={"a": 1})
    ok(http.post(f"{url}/items", json={"add": {"chess": None}, "groups": {"chess": "a"}}))
    body = {"contexts": [{"age": 31}, None] * 25, "pinned": {"2": "opera"}, "exclude": ["rates"]}
    slates = [
        each["items"] for each in ok(http.post(f"{url}/choose/batch", json=body))["decisions"]
    ]
    assert len(slates) == 50
    assert {(frozenset(slate[:2]), slate[2]) for slate in slates} == {
        (frozenset(["tennis", other]), "opera") for other in ("mars", "chess")
    }
    refused(http.post(f"{url}/choose/batch", json={"n": 10_001}), 422, "10000")
    refused(http.post(f"{url}/choose/batch", json=body | {"n": 2}), 422, "50 contexts")
    refused(http.post(f"{url}/choose/batch"), 422, "needs n")


def test_each_report_of_a_batch_stands_alone(http):
    url = create(http)
    known = ok(http.post(f"{url}/choose"))["id"]
    sent = [(known, [7, 0]), (known, [1, 0]), (known, [1, 0]), ("x", [1, 0])]
    body = {"reports": [{"id": name, "rewards": rewards} for name, rewards in sent]}
    outcomes = ok(http.post(f"{url}/rewards/batch", json=body))["outcomes"]
    assert [each["status"] for each in outcomes] == ["invalid", "accepted", "repeated", "unknown"]
    assert "reward_range" in outcomes[0]["message"]
    refused(http.post("/v1/bandits/none/rewards/batch", json=body), 404, "no bandit")


def test_clicks_reach_the_estimates_and_a_log_that_evaluate_reads_until_it_is_pruned(
    http, tmp_path
):
    url = create(http, seed=0)
    slates = ok(http.post(f"{url}/choose/batch", json={"n": 400}))["decisions"]
    reports = [{"id": s["id"], "rewards": {"mars": 1}} for s in slates if "mars" in s["items"]]
    ok(http.post(f"{url}/rewards/batch", json={"reports": reports}))
    http.world.now += 601
    beliefs = ok(http.get(f"{url}/estimates"))["items"]
    assert beliefs[np.argmax([belief["reward"] for belief in beliefs])]["item"] == "mars"
    (tmp_path / "log.csv").write_bytes(http.get(f"{url}/log").content)
    assert evaluate(tmp_path / "log.csv", "uniform").ips == pytest.approx(len(reports) / 800)
    assert ok(http.post(f"{url}/prune", json={"before": http.world.now})) == {"deleted": 400}
    assert counts(http, url) == [400, 0, 400, len(reports)]


def test_health_follows_the_store_and_keeps_the_cause_to_itself(http, monkeypatch):
    assert ok(http.get("/healthz")) == {"status": "ok"}
    failing = property(lambda _: "no route to db.internal", lambda *_: None)
    monkeypatch.setattr(type(http.world.engine), "failure", failing, raising=False)
    assert refused(response := http.get("/healthz"), 503, "store") == "unavailable"
    assert "db.internal" not in response.text


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_manuals_curl_examples_run_and_print_what_it_says(http, tmp_path):
    page = (Path(__file__).parents[1] / "docs" / "service.md").read_text(encoding="utf-8")
    script = "".join(re.findall(r"(?s)```bash\n(.*?)```", page))
    environment = {"PATH": os.environ["PATH"], "URL": str(http.base_url)}
    printed = subprocess.check_output(
        ["bash", "-euo", "pipefail", "-c", script], cwd=tmp_path, env=environment, text=True
    )
    promised = re.findall(r"(?m)^# ([^…\n]*)$", script)
    assert promised
    assert '"error"' not in printed
    assert [answer for answer in promised if answer not in printed] == []
