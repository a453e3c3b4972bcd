"""Logs with few fields and plain ids, as small harnesses, gateways and scripts write them."""

import pytest

from tests.importers.logs import (
    at,
    claude,
    claude_call,
    codex,
    codex_count,
    codex_meta,
    events_of,
    request,
    span,
    total,
    write,
)
from tests.support import event


@pytest.mark.parametrize("operation", ["chat", "invoke_agent", None])
def test_spans_of_one_trace_with_no_parent_all_count(count, operation):
    spans = [span(1, None, operation, 100), span(2, None, operation, 200)]
    assert total(count([request(*spans)])) == (2, 300)


def test_model_spans_with_no_parent_count_in_separate_imports(count):
    logs = ([request(span(n, None, "chat", 100 * n))] for n in (1, 2))
    assert total(count(*logs)) == (2, 300)


def test_span_ids_may_be_plain_words(count):
    agent = span(1, None, "invoke_agent", 300) | {"traceId": "t1", "spanId": "agent"}
    ids = {"traceId": "t1", "spanId": "llm-1", "parentSpanId": "agent"}
    assert count([request(agent, span(2, 1, "chat", 100) | ids)]) == {"t1": (1, 100)}


def test_a_fork_of_a_codex_fork_needs_no_turn_ids(count):
    a = [codex_count(100, 100)]
    b = [*a, codex_count(150, 50)]
    runs = count(
        [codex_meta("a"), *a],
        [codex_meta("b", 5, forked_from_id="a"), *b],
        [codex_meta("c", 9, forked_from_id="b"), *b, codex_count(157, 7)],
    )
    assert runs == {"a": (1, 100), "b": (1, 50), "c": (1, 7)}


def test_tool_calls_that_a_gateway_numbers_are_not_merged(count):
    sessions = [claude_call(f"m{name}", "Bash:0", session=name) for name in "st"]
    rollouts = [
        line
        for name in "ab"
        for line in (
            codex_meta(name),
            codex("response_item", type="function_call", name="f", call_id="0", arguments=name),
        )
    ]
    assert count(sessions, rollouts, columns="tool_calls") == dict.fromkeys("stab", (1,))


@pytest.mark.parametrize(("old", "new"), ["st", "ts"])
def test_an_unmarked_copy_leaves_the_history_to_the_older_session(count, old, new):
    history = claude("m1", 100, session=old)
    opened = {"type": "queue-operation", "sessionId": new, "timestamp": at(8)}
    copy = [opened, history | {"sessionId": new}, claude("m2", 50, session=new, second=9)]
    assert count([history], copy) == {old: (1, 100), new: (1, 50)}


def test_a_dated_atif_trajectory_that_grew_is_one_run(count):
    step = {"source": "agent", "timestamp": at(1), "metrics": {"prompt_tokens": 10}}
    logs = (
        [{"schema_version": "ATIF-v1.5", "session_id": "s", "steps": [step] * n}] for n in (1, 2)
    )
    assert list(count(*logs).values()) == [(2, 20)]


def test_inspect_logs_with_no_ids_stay_apart(count):
    reply = {"event": "model", "output": {"usage": {"input_tokens": 10}}}
    samples = [{"id": 1, "epoch": 1, "events": [reply]}]
    logs = ([{"eval": {"task": "t", "model": model}, "samples": samples}] for model in "ab")
    assert list(count(*logs).values()) == [(1, 10), (1, 10)]


def test_a_swe_agent_trajectory_needs_no_environment(count):
    log = {
        "trajectory": [{"action": "ls"}],
        "history": [{"role": "user", "content": "Fix it."}],
        "info": {"model_stats": {"api_calls": 1, "tokens_sent": 70}},
    }
    assert total(count([log], columns="tool_calls, input_tokens")) == (1, 70)


def test_cache_writes_among_the_prompt_details_are_not_input(tmp_path):
    details = {"cached_tokens": 128_955, "cache_creation_tokens": 1_253}
    usage = {"prompt_tokens": 130_213, "prompt_tokens_details": details}
    log = write(tmp_path / "a.json", [{"role": "assistant", "content": "hi", "usage": usage}])
    [spent] = events_of(log, "usage.recorded")
    assert (spent["input_tokens"], spent["cache_write_tokens"]) == (5, 1_253)


def test_undated_files_of_native_events_keep_their_order(cli, tmp_path):
    events = [event("run.started"), *(event("action.done", tool="ls") for _ in range(5))]
    events.append(event("run.finished", outcome="delivered"))
    for number, one in enumerate(events):
        write(tmp_path / "logs" / f"{number}.jsonl", [one])
    cli("import", tmp_path / "logs")
    ids = [row["id"] for row in cli.sql("select id from entries where id like 'e%' order by seq")]
    assert ids == [one["id"] for one in events]


def test_a_trace_that_was_split_is_corrected_by_importing_it_together(cli, tmp_path):
    spans = [span(1), span(2, 1, "invoke_agent", 300), span(3, 2), span(4, 3, "chat", 300)]
    paths = [write(tmp_path / f"{n}.json", request(one)) for n, one in enumerate(spans)]
    for path in paths:
        cli("import", path)
    cli("import", *paths)
    assert cli.sql("select model_calls, input_tokens, outcome from runs") == [
        {"model_calls": 1, "input_tokens": 300, "outcome": "delivered"}
    ]


def test_a_session_keeps_its_own_file_beside_a_log_that_repeats_it(cli, tmp_path):
    for old in "abcd":
        history = claude(f"m{old}", 100, session=old)
        write(tmp_path / "logs" / f"{old}.jsonl", [history])
        write(tmp_path / "logs" / f"{old}2.jsonl", [history, claude(old, session=f"{old}2")])
    cli("import", tmp_path / "logs")
    assert cli.sql("select count(*) n from runs where source like '%/' || run || '.jsonl'") == [
        {"n": 8}
    ]
