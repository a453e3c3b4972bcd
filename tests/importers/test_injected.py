"""What a host injects as a user's message is neither the task nor a request."""

import pytest

from tallystick.streams.injected import is_injected
from tests.importers.logs import (
    at,
    claude,
    codex,
    codex_meta,
    events_of,
    stream_result,
    write,
)
from tests.support import shared

CLEAR = "<command-name>/clear</command-name>\n<command-args></command-args>"
CLEARED = "<local-command-stdout></local-command-stdout>"
ENVIRONMENT = "<environment_context>\n  <cwd>/shop</cwd>\n</environment_context>"
AGENTS = "# AGENTS.md instructions for /shop\n\n<INSTRUCTIONS>\nPush often.\n</INSTRUCTIONS>"
SKILL = "<skill>\n<name>tidy</name>\n</skill>"
OWN = "Fix the rate."


def claude_log(prompts):
    asked = [
        {"type": "user", "sessionId": "s", "uuid": f"u{n}", "message": {"content": prompt}}
        for n, prompt in enumerate(prompts)
    ]
    return [*asked, claude("m", 10)]


def codex_log(prompts):
    said = [*(("user", prompt) for prompt in prompts), ("assistant", "ok")]
    items = [codex("response_item", type="message", role=role, content=t) for role, t in said]
    return [codex_meta("s"), *items]


def gemini_log(prompts):
    asked = [{"id": f"u{n}", "type": "user", "content": t} for n, t in enumerate(prompts)]
    opening = {"sessionId": "s", "projectHash": "p", "startTime": at(0)}
    return [opening, *asked, {"id": "m", "type": "gemini", "content": "ok"}]


def chat_log(prompts):
    asked = [{"role": "user", "content": prompt} for prompt in prompts]
    return [[*asked, {"role": "assistant", "content": "ok"}]]


def atif_log(prompts):
    said = [*(("user", prompt) for prompt in prompts), ("agent", "ok")]
    steps = [{"step_id": n, "source": s, "message": t} for n, (s, t) in enumerate(said, 1)]
    return [{"schema_version": "ATIF-v1.4", "agent": {"name": "codex"}, "steps": steps}]


def copilot_log(prompts):
    events = [("session.start", {"sessionId": "s"})]
    for prompt in prompts:
        source = "user" if prompt == OWN else "skill-pdf"
        events.append(("user.message", {"content": prompt, "source": source}))
    events.append(("assistant.message", {"messageId": "m", "content": "ok"}))
    return [{"type": t, "id": f"{n}", "data": data} for n, (t, data) in enumerate(events)]


def opencode_log(prompts):
    pieces = [{"type": "text", "text": t, "synthetic": t != OWN} for t in prompts]
    message = {"info": {"id": "u", "role": "user"}, "parts": pieces}
    return [{"info": {"id": "ses_1"}, "messages": [message]}]


@pytest.mark.parametrize(
    ("log", "prompts"),
    [
        (claude_log, [CLEAR, CLEARED, OWN, "[Request interrupted by user]"]),
        (codex_log, [AGENTS, ENVIRONMENT, OWN, SKILL]),
        (gemini_log, ["<session_context>\nToday is Monday.\n</session_context>", OWN]),
        (chat_log, [f"{AGENTS}\n{ENVIRONMENT}", OWN]),
        (atif_log, [ENVIRONMENT, OWN]),
        (copilot_log, ["How to read a PDF.", OWN]),
        (opencode_log, ["Called the Read tool.", OWN]),
    ],
)
def test_the_task_and_the_requests_are_the_users_own_words(tmp_path, log, prompts):
    events = events_of(write(tmp_path / "log.jsonl", log(prompts)))
    said = {e["text"]: e["speaker"] for e in events if e.get("speaker") in ("user", "system")}
    assert [event.get("task") for event in events if event["type"] == "run.started"] == [OWN]
    assert said == dict.fromkeys(prompts, "system") | {OWN: "user"}


@pytest.mark.parametrize(
    "text",
    [
        f"<ide_opened_file>The user opened a.py.</ide_opened_file>\n{OWN}",
        f"{OWN}\n<system-reminder>Be brief.</system-reminder>",
        "<command-message>review</command-message>\n<command-name>/review</command-name>",
        "<task>Fix the rate.</task>",
        "<skill> is never closed. Why?",
        "# AGENTS.md instructions are ignored. Why?",
    ],
)
def test_a_message_with_words_of_the_users_is_theirs(text):
    assert not is_injected(text)


def test_a_command_is_the_task_only_if_it_asks_for_work(tmp_path):
    command = "<command-name>/{}</command-name>\n<command-args>{}</command-args>".format
    plan, model = command("plan", "the move"), command("model", "opus")
    for prompts, task in [([CLEAR, command("plan", "")], None), ([model, plan, model], plan)]:
        [start] = events_of(write(tmp_path / "log.jsonl", claude_log(prompts)), "run.started")
        assert start.get("task") == task


def test_a_public_transcripts_compaction_is_no_request():
    said = events_of(shared("formats/claude-code/sample_main_transcript.jsonl"), "message.sent")
    echoes = [event["speaker"] for event in said if "command-" in event["text"][:20]]
    assert echoes == ["system", "system"]


def test_a_session_that_is_recorded_with_the_hosts_text_as_the_users_gains_nothing(
    cli, tmp_path, monkeypatch
):
    log = write(tmp_path / "log.jsonl", [*claude_log([CLEAR, CLEARED, OWN]), stream_result(0.5)])
    with monkeypatch.context() as as_released:
        as_released.setattr("tallystick.importers.run.is_injected", lambda _: False)
        cli("import", log)
    before = cli.sql("select id from entries order by seq")
    cli("import", log)
    assert cli.sql("select id from entries order by seq") == before
    assert cli("audit", "show", "s", "--format", "json").json()["task"] == CLEAR
