"""Logs that release a1debe6 imported, imported again.

`stored-ledger/` is what that release made of `LOGS`, each piped into a fleet of its name. It cannot
be made again, so neither may change.
"""

import json
import shutil
from pathlib import Path

import pytest

from tests.importers.logs import (
    chat,
    claude,
    codex_count,
    codex_meta,
    codex_record,
    codex_turn,
    mcp_span,
    mini,
    request,
    span,
    stream_result,
)
from tests.support import ndjson

ADVICE = {"type": "advisor_message", "model": "claude-opus-4-7", "input_tokens": 1000}
GPT = {"gen_ai.request.model": "gpt-5"}
TWIN = {"gen_ai.response.id": "resp_7f3a9c1e5b2d48a6", **GPT}
ROUTED = mini("ab")
ROUTED["info"]["config"] = {"model": {"model_name": "@openai/gpt-5"}}

LOGS = {
    "advisor": [[claude("m", 1000, usage={"iterations": [ADVICE]})]],
    "batch": [[claude("m", 1000, usage={"service_tier": "batch"})]],
    "local": [[claude("m", 1000, model="ollama/deepseek-r1")]],
    "copies": [[claude("m", 1000, 1), stream_result(0.5)], [claude("m", 1000, 90)]],
    "compaction": [
        [
            codex_meta("a"),
            codex_turn(1),
            codex_record("r", 600),
            codex_record("s", 400),
            codex_count(400, 400),
        ]
    ],
    "routed": [[ROUTED]],
    "chat": [chat("a", "b")],
    "twins": [
        [request(span(1), span(2, 1, "chat", 1000, **TWIN), span(3, 1, "chat", 1000, **TWIN))]
    ],
    "split": [
        [request(span(1), span(2, 1, "invoke_agent", 1000, **GPT), span(3, 2))],
        [request(span(4, 3, "chat", 1000, **GPT))],
    ],
    "mcp": [[request(span(1), mcp_span(2, 1), mcp_span(3, 2))]],
}
# Runs, tool calls, model calls, input and US dollars.
RIGHT = {
    "advisor": (1, 0, 2, 2000, 0.008),
    "batch": (1, 0, 1, 1000, 0.0015),
    "local": (1, 0, 1, 1000, 0),
    "copies": (1, 0, 1, 1000, 0.5),
    "compaction": (1, 0, 2, 1000, 0.00125),
    "routed": (1, 2, 2, 200, 0.02),
    "chat": (1, 2, 2, 20, None),
    "twins": (1, 0, 1, 1000, 0.00125),
    "split": (1, 0, 1, 1000, 0.00125),
    "mcp": (1, 1, None, None, None),
}


def totals(cli):
    rows = cli.sql("""
        select fleet, count(*), sum(tool_calls), sum(model_calls), sum(input_tokens), sum(usd)
        from runs group by fleet
    """)
    return {row.pop("fleet"): tuple(row.values()) for row in rows}


def import_all(cli):
    for fleet, logs in LOGS.items():
        for log in logs:
            cli("import", "-", "--fleet", fleet, stdin=ndjson(log).encode())
    return cli.sql("select count(*) from entries")


def test_importing_again_corrects_the_totals_and_counts_nothing_twice(cli):
    shutil.copytree(Path(__file__).with_name("stored-ledger"), cli.ledger)
    assert totals(cli)["twins"] == (1, 0, 2, 2000, 0.0025)
    entries = import_all(cli)
    assert totals(cli) == RIGHT
    routed = cli.sql("select model, outcome from runs where fleet = 'routed'")
    assert routed == [{"model": "openai/gpt-5", "outcome": "delivered"}]
    assert import_all(cli) == entries
    cli("import", "-", "--fleet", "chat", stdin=ndjson(chat("a", "b", "c")).encode())
    assert totals(cli)["chat"] == (1, 3, 3, 30, None)
    cli("verify")


def test_a_chat_that_grew_since_is_the_same_run(cli):
    shutil.copytree(Path(__file__).with_name("stored-ledger"), cli.ledger)
    assert totals(cli)["chat"] == RIGHT["chat"]
    cli("import", "-", "--fleet", "chat", stdin=ndjson(chat("a", "b", "c")).encode())
    assert totals(cli)["chat"] == (1, 3, 3, 30, None)


@pytest.mark.parametrize("call", ["call_1", "call_7f3a9c1e5b2d48a6Zq"])
def test_lists_of_chats_that_are_recorded_as_one_run_are_not_counted_again(cli, call):
    """The release read such a file as the one list that its lines make together."""
    first = json.loads(json.dumps(chat("a")).replace("call_1", call))
    second = json.loads(json.dumps(chat("b")).replace("call_1", "call_2").replace("Look", "Ask"))
    cli("import", "-", "--fleet", "old", stdin=ndjson(first + second))
    for notes in cli.ledger.glob("imports.db*"):
        notes.unlink()
    for fleet in ("old", "new") * 2:
        cli("import", "-", "--fleet", fleet, stdin=ndjson([first, second]))
    assert totals(cli) == {"old": (1, 2, 2, 20, None), "new": (2, 2, 2, 20, None)}
