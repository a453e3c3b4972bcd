import json

import pytest
from starlette.datastructures import Headers

from tallystick.ledger.decisions import UNDISCLOSED
from tallystick.ledger.events import EVENT_MODELS
from tallystick.server.access import identify
from tallystick.server.replies import RefusalError
from tallystick.server.tokens import Tokens
from tests.server.support import NDJSON, bearer, recorded
from tests.support import event, ndjson

ROLES = ["agent", "supervisor", "reviewer", "admin"]
ALL, READERS, ADMIN = set(ROLES), {"reviewer", "admin"}, {"admin"}
HERE = {"fleet": "ours", "run": "r"}
SPARE = {"name": "spare", "role": "agent"}
ROUTES = {
    "GET /health": ({None, *ALL}, {}),
    "GET /metrics": (READERS, {}),
    "GET /v1/me": (ALL, {}),
    "POST /v1/events": (ALL, {"json": []}),
    "POST /v1/batches": (ALL, {"json": {"events": []}}),
    "POST /v1/logs": (ALL - {"reviewer"}, {"json": {}, "params": HERE}),
    "POST /v1/metrics": (ALL - {"reviewer"}, {"json": {}, "params": HERE}),
    "POST /v1/traces": (ALL - {"reviewer"}, {"json": {}, "params": HERE}),
    "POST /v1/reviews": (READERS, {"json": {"type": "verdict.given", "wrong": False, **HERE}}),
    "GET /v1/status": (ALL, {"params": HERE}),
    "GET /v1/policy": (ALL - {"agent"}, {"params": HERE}),
    "GET /v1/report": (READERS, {"params": HERE}),
    "POST /v1/sql": (READERS, {"json": {"query": "SELECT 1"}}),
    "GET /v1/search": (READERS, {"params": HERE | {"text": "x"}}),
    "GET /v1/log": (READERS, {}),
    "GET /v1/log/records": (READERS, {"params": HERE}),
    "GET /v1/seals": (READERS, {"params": HERE}),
    "POST /v1/seals": (READERS, {}),
    "GET /v1/tokens": (ADMIN, {}),
    "POST /v1/tokens": (ADMIN, {"json": SPARE}),
    "DELETE /v1/tokens": (ADMIN, {"params": {"name": "doomed"}}),
    "GET /console/frame": (READERS, {}),
    "GET /console/fleet": (READERS, {"params": HERE}),
    "GET /console/run": (READERS, {"params": HERE}),
    "GET /console/transcript": (READERS, {"params": HERE}),
    "POST /console/bundle": (READERS, {"params": HERE}),
    "GET /console/entry": (READERS, {"params": HERE | {"id": "start"}}),
    "GET /console/inbox": (READERS, {"params": HERE}),
    "GET /console/audit": (READERS, {"params": HERE | {"ticket": "r"}}),
    "GET /console/search": (READERS, {"params": HERE}),
    "GET /console/accounting": (READERS, {"params": HERE}),
}
GUARDED = {
    "review.decided": {"action": "a", "decision": "approve", "reviewer": "boss"},
    "reservation.settled": {"action": "a", "usd": 0, "reviewer": "boss"},
    "run.paused": {"reviewer": "boss"},
    "run.resumed": {"reviewer": "boss"},
    "run.halted": {"reviewer": "boss"},
    "verdict.given": {"wrong": False},
    "opinion.given": {"judge": "j", "score": 0},
    "opinion.failed": {"judge": "j"},
    "run.tagged": {"tags": {"team": "a"}},
    "audit.widened": {"probability": 0.5},
    "canary.planted": {},
    "policy.set": {"policy": {"gate": {"mode": "none"}}},
    "content.redacted": {"entries": [0]},
}


@pytest.fixture(scope="module")
def tokens(site):
    for fleet in ("ours", "theirs"):
        site.post(
            [
                event("run.started", id="start", fleet=fleet, task=f"the task of {fleet}"),
                event("run.finished", fleet=fleet, outcome="delivered"),
                event("action.proposed", "waits", fleet=fleet, action="a", tool="refund"),
            ]
        )
    site.token("doomed", "agent")
    made = {role: site.token(f"the {role}", role) for role in ROLES}
    return made | {
        f"{fleet} only": site.token(fleet, "admin", fleet) for fleet in ("ours", "theirs")
    }


def call(site, route, token):
    method, path = route.split()
    return site.http.request(method, path, headers=bearer(token), **ROUTES[route][1])


def test_no_route_is_left_out(site):
    paths = site.get("/openapi.json")["paths"]
    assert {f"{m.upper()} {path}" for path, methods in paths.items() for m in methods} == set(
        ROUTES
    )


@pytest.mark.parametrize("route", ROUTES)
def test_every_route_with_every_role(site, tokens, route):
    allowed = ROUTES[route][0]
    for role in [None, *ROLES]:
        expected = 200 if role in allowed else 403 if role else 401
        assert call(site, route, tokens.get(role)).status_code == expected, role
    assert call(site, route, "tally_wrong").status_code == (200 if None in allowed else 401)


@pytest.mark.parametrize("route", ROUTES)
def test_a_token_for_other_fleets_gets_nothing_of_this_one(site, tokens, route):
    reply = call(site, route, tokens["theirs only"])
    if "ours" in str(ROUTES[route][1]) or route.endswith(("/tokens", "/metrics")):
        assert reply.status_code == 403
    else:
        assert reply.status_code == 200
        assert "ours" not in reply.text


@pytest.mark.parametrize("page", ["v1/report", "console/fleet", "console/inbox"])
def test_a_page_with_no_fleet_named_keeps_to_the_tokens_fleets(site, tokens, page):
    text = json.dumps(site.get(f"/{page}", tokens["ours only"]))
    assert '"ours"' in text
    assert "theirs" not in text


def test_sql_holds_only_the_tokens_fleets(site, tokens):
    assert {"fleet": "theirs"} in site.sql("SELECT fleet FROM contents", tokens["admin"])
    for source in ("entries", "contents", "silent_errors", "segments.entries"):
        rows = site.sql(f"SELECT DISTINCT fleet FROM {source}", tokens["ours only"])
        assert rows == [{"fleet": "ours"}]
    assert list(site.location.glob("cache/segments/entries/*.parquet"))
    for query in (
        f"FROM '{site.location}/cache/segments/entries/*.parquet'",
        f"FROM read_text('{site.location}/tokens.json')",
    ):
        headers = bearer(tokens["ours only"])
        reply = site.http.post("/v1/sql", json={"query": query}, headers=headers)
        assert (reply.status_code, "no other file" in reply.text) == (400, True)


@pytest.mark.parametrize("role", ["agent", "supervisor"])
def test_an_agent_cannot_approve_judge_set_a_policy_or_decide(site, tokens, role, fleet):
    assert set(GUARDED) == {kind for kind, m in EVENT_MODELS.items() if m.sent_by != "agent"}
    for kind, fields in GUARDED.items():
        run = {"run": "r"} if "run" in EVENT_MODELS[kind].model_fields else {}
        site.post([{"id": "x", "type": kind, "fleet": fleet, **run, **fields}], tokens[role], 403)
    forged = event("gate.decided", fleet=fleet, action="a", decision="allow")
    site.post([forged], tokens[role], 422)
    started = json.dumps(event("run.started", fleet=fleet))
    for more in ({"policy": {}}, {"mode": "imported"}, {"role": "reviewer"}, {"role": "admin"}):
        batch = {"events": [started], **more}
        reply = site.http.post("/v1/batches", json=batch, headers=bearer(tokens[role]))
        assert reply.status_code == 403 or reply.json()[0]["code"] == "forbidden"
    assert recorded(site, fleet) == []


def test_a_batch_cannot_widen_its_tokens_fleets(site, tokens):
    batch = {"events": [json.dumps(event("run.started", fleet="theirs"))], "fleets": ["theirs"]}
    reply = site.http.post("/v1/batches", json=batch, headers=bearer(tokens["ours only"]))
    assert reply.json()[0]["code"] == "forbidden"


def test_an_agent_is_never_told_of_a_score_or_a_draw(site, tokens, fleet):
    sent = [
        event("action.done", fleet=fleet, tool="t"),
        event("run.finished", fleet=fleet, outcome="delivered"),
    ]
    heard = [site.post(sent, tokens["agent"]), site.post(sent, tokens["agent"])]
    heard.append(site.get("/v1/status", tokens["agent"], fleet=fleet, run="r"))
    kept = site.sql(f"SELECT type FROM entries WHERE fleet = '{fleet}'", tokens["admin"])
    assert {"risk.scored", "audit.drawn"} <= {row["type"] for row in kept}
    assert not any(kind in json.dumps(heard) for kind in UNDISCLOSED)


def test_the_reviewer_is_the_token_and_an_edit_keeps_every_digit(site, tokens, fleet):
    def line(kind, name, more):
        head = json.dumps({"id": name, "type": kind, "fleet": fleet, "run": "r", "action": "a"})
        return f"{head[:-1]},{more}}}"

    def send(role, body):
        reply = site.http.post("/v1/events", content=body, headers=NDJSON | bearer(tokens[role]))
        return json.loads(reply.text.splitlines()[-1])

    exact = '"args":[9007199254740993,0.10000000000000000001,123456789012345678901e0,"\\ud800"]'
    send("agent", line("action.proposed", "1", '"tool":"pay","args":[]'))
    edit = line("review.decided", "2", f'"decision":"edit","reviewer":"the boss",{exact}')
    assert send("reviewer", edit)["reviewer"] == "the reviewer"
    rounded = exact.replace("0.10000000000000000001", "0.1")
    assert (
        send("agent", line("action.proposed", "3", f'"tool":"pay",{rounded}'))["decision"] == "deny"
    )
    assert (
        send("agent", line("action.proposed", "4", f'"tool":"pay",{exact}'))["decision"] == "allow"
    )

    site.post([event("verdict.given", fleet=fleet, wrong=True, by="the boss")], tokens["admin"])
    query = f"SELECT DISTINCT reviewer FROM reviews WHERE fleet = '{fleet}' ORDER BY 1"
    assert [row["reviewer"] for row in site.sql(query, tokens["admin"])] == [
        "the admin",
        "the reviewer",
    ]


def test_tokens_are_stored_as_hashes_and_revoked_at_once(server, monkeypatch):
    secret = server.cli("token", "create", "ops", "--role", "admin").out.strip()
    stored = server.location / "tokens.json"
    assert secret not in stored.read_text()
    assert stored.stat().st_mode & 0o777 == 0o600
    assert "TALLYSTICK_TOKEN" in server.cli("token", "list", code=1).err

    monkeypatch.setenv("TALLYSTICK_TOKEN", secret)
    assert "already" in server.cli("token", "create", "ops", "--role", "agent", code=1).err
    assert server.cli("token", "list").out.splitlines()[-1].split()[:3] == ["ops", "admin", "(all)"]
    server.cli("token", "revoke", "ops")
    server.get("/v1/me", secret, status=401)
    server.get("/v1/me", status=401)
    stored.write_text("{")
    assert "tokens.json" in server.get("/v1/me", status=500)["error"]


def test_without_tokens_only_this_machine_and_origin_are_served(server):
    body, port = ndjson([event("run.started")]), server.url.rpartition(":")[2]
    for headers in [
        {"Origin": "https://elsewhere.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Host": f"rebound.example:{port}"},
        {"Host": f"rebound.example:{port}", "Origin": f"http://rebound.example:{port}"},
        {"Host": "127.0.0.1.example"},
        {"X-Forwarded-For": "192.0.2.1"},
    ]:
        reply = server.http.post("/v1/events", content=body, headers=NDJSON | headers)
        assert reply.status_code == server.http.get("/v1/me", headers=headers).status_code == 403
        assert "access-control-allow-origin" not in reply.headers
    plain = server.http.post("/v1/events", content=body, headers={"Content-Type": "text/plain"})
    assert plain.status_code == 415
    assert recorded(server, "default") == []
    for host in (f"localhost:{port}", f"[::1]:{port}", "127.0.0.1"):
        headers = {"Host": host, "Origin": f"http://{host}"}
        assert server.http.get("/v1/me", headers=headers).status_code == 200


def test_another_machine_needs_a_token(tmp_path):
    tokens = Tokens(tmp_path)
    with pytest.raises(RefusalError, match="only on localhost"):
        identify(tokens, Headers({"host": "localhost"}), ("192.0.2.1", 1), ("192.0.2.2", 2))
    headers = bearer(tokens.create("far", "agent", None)) | {"host": "ledger.example"}
    assert identify(tokens, Headers(headers), ("192.0.2.1", 1), ("192.0.2.2", 2)).name == "far"
