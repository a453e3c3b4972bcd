import gzip

import pytest

from tests.importers.logs import (
    at,
    claude,
    claude_call,
    claude_result,
    codex,
    codex_meta,
    write,
)
from tests.support import event, ndjson


def user(text, second=0):
    message = {"role": "user", "content": text}
    return {"type": "user", "sessionId": "s", "timestamp": at(second), "message": message}


def said(second=1, **fields):
    return codex("response_item", second, type="message", role="assistant", content="ok", **fields)


ANSWERED = [user("Fix it."), claude_call("m1", "c1"), claude_result("c1"), claude("m2", second=2)]
META = codex_meta("s")
DELIVERED = {
    "an answer": ANSWERED,
    "a command after it": [*ANSWERED, user("<command-name>/exit</command-name>", 3)],
    "a notice after it": [*ANSWERED, claude("n", model="<synthetic>", second=3)],
    "codex": [META, said(), codex("event_msg", 2, type="task_complete")],
    "codex recovers": [META, codex("event_msg", type="error"), said()],
}
FAILED = {
    "no reply": ANSWERED[:1],
    "a call": ANSWERED[:2],
    "a result": ANSWERED[:3],
    "interrupted": [*ANSWERED, user("[Request interrupted by user]", 3)],
    "an error": [*ANSWERED, claude("e", model="<synthetic>", isApiErrorMessage=True)],
    "codex, no reply": [META],
    "codex at work": [META, said(phase="commentary")],
    "codex interrupted": [META, said(), codex("event_msg", 2, type="turn_aborted")],
    "codex error": [META, said(), codex("event_msg", 2, type="error")],
}


def outcomes(cli):
    return {row["run"]: row["outcome"] for row in cli.sql("select run, outcome from runs")}


@pytest.mark.parametrize("name", DELIVERED | FAILED)
def test_a_session_is_finished_by_how_it_ends(cli, tmp_path, name):
    log = write(tmp_path / "a.jsonl", (DELIVERED | FAILED)[name])
    assert "--finished" in cli("import", log).out
    assert "1 new event\n" in cli("import", log, "--finished").out
    assert outcomes(cli) == {"s": "delivered" if name in DELIVERED else "failed"}
    assert "0 new events" in cli("import", log, "--finished").out
    assert "--finished" not in cli("import", log).out


def test_a_subagent_is_not_a_delivery_of_its_own(cli, tmp_path):
    spawn = {"subagent": {"thread_spawn": {"parent_thread_id": "c"}}}
    logs = [
        ANSWERED,
        [claude("m3", agentId="a", isSidechain=True)],
        [codex_meta("c"), said()],
        [codex_meta("d", source=spawn), said()],
    ]
    paths = [write(tmp_path / f"{n}.jsonl", log) for n, log in enumerate(logs)]
    cli("import", *paths, "--finished")
    assert outcomes(cli) == {"s": "delivered", "s:a": None, "c": "delivered", "d": None}
    assert "--finished" not in cli("import", *paths).out


def test_a_log_that_grows_is_finished_again_and_delivered_once(cli, tmp_path):
    lines = [*ANSWERED, user("More.", 3), claude("m3", 5, second=4)]
    for length, outcome in [(2, "failed"), (4, "delivered"), (6, "delivered")]:
        cli("import", write(tmp_path / "a.jsonl", lines[:length]), "--finished")
        assert outcomes(cli) == {"s": outcome}
    assert cli.sql("select tool_calls, model_calls from runs") == [
        {"tool_calls": 1, "model_calls": 3}
    ]
    assert cli.sql("select second(delivered_at) as second from audits") == [{"second": 4}]


def test_a_partial_copy_in_a_longer_log_does_not_say_how_a_session_ended(cli, tmp_path):
    other = [claude(f"t{n}", 1, session="t", second=9) for n in range(9)]
    paths = write(tmp_path / "a.jsonl", ANSWERED), write(tmp_path / "b.jsonl", ANSWERED[:3] + other)
    cli("import", *paths, "--finished")
    assert outcomes(cli) == {"s": "delivered", "t": "delivered"}


def test_an_archive_that_is_cut_short_finishes_nothing(cli, tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(ndjson(ANSWERED).encode())[:-8])
    cli("import", tmp_path / "a.gz", "--finished", code=1)
    assert not any(outcomes(cli).values())


def test_a_session_that_is_governed_live_is_left_alone(cli, tmp_path):
    cli.append([event("run.started", "s")])
    log = write(tmp_path / "a.jsonl", ANSWERED)
    assert "--finished" not in cli("import", log).out
    cli("import", log, "--finished")
    assert outcomes(cli) == {"s": None}


def test_a_log_cannot_be_both_followed_and_finished(cli):
    assert "cannot go with --follow" in cli("import", "-", "--follow", "--finished", code=2).err
    assert not cli.ledger.exists()
