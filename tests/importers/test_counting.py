"""Logs that other tools count twice. Each order of import goes to a fleet of its own."""

from itertools import permutations

import pytest

from tallystick.importers import claude_code, run
from tallystick.importers.notes import ImportNotes
from tallystick.streams.client.connection import Sender
from tests.importers.logs import (
    claude,
    claude_call,
    claude_result,
    codex,
    codex_count,
    codex_meta,
    codex_turn,
    mini,
    request,
    request_events,
    span,
    total,
    write,
)
from tests.support import ndjson


def test_lines_of_one_response_count_once_at_their_largest(count):
    lines = [claude("m", 100, output) for output in (9, 159, 9)]
    assert count(lines, columns="model_calls, input_tokens, output_tokens") == {"s": (1, 100, 159)}


def test_a_response_counts_once_though_another_comes_between_its_lines(count):
    lines = [claude("a", 100, 9), claude("b", 1, 1), claude("a", 90, 159)]
    assert count(lines, columns="input_tokens, output_tokens") == {"s": (101, 160)}


def test_a_subagent_does_not_take_its_parents_message(count):
    side = {"isSidechain": True, "agentId": "a"}
    subagent = [claude("m1", 100, **side), claude("m2", 40, **side)]
    assert count([claude("m1", 100)], subagent) == {"s": (1, 100), "s:a": (1, 40)}


@pytest.mark.parametrize(
    "copy", [{"session": "s"}, {"session": "t", "forkedFrom": {"sessionId": "s"}}]
)
def test_a_resumed_claude_session_leaves_the_history_to_its_parent(count, copy):
    resumed = [claude("m1", 100, **copy), claude("m2", 50, session="t", second=9)]
    assert count([claude("m1", 100)], resumed) == {"s": (1, 100), "t": (1, 50)}


def test_an_unmarked_copy_of_a_claude_session_counts_once(count):
    forked = [claude("m1", 100, session="t"), claude("m2", 50, session="t", second=9)]
    assert total(count([claude("m1", 100)], forked)) == (2, 150)


def test_a_repeated_running_total_is_not_a_call(count):
    log = [codex_meta("a"), codex_count(130, 130), codex_count(130, 130), codex_count(260, 130)]
    assert count(log) == {"a": (2, 260)}


@pytest.mark.parametrize("turns", [[], [codex_turn(1)]])
@pytest.mark.parametrize("repeats_meta", [False, True])
def test_a_codex_fork_leaves_the_history_to_its_parent(count, turns, repeats_meta):
    search = codex("response_item", type="web_search_call", action={"query": "q"})
    history = [*turns, search, codex_count(100, 100)]
    fork = [codex_meta("b", 50, forked_from_id="a"), *[codex_meta("a")] * repeats_meta]
    fork += [{**line, "timestamp": fork[0]["timestamp"]} for line in history]
    fork += [codex_count(150, 50, 60)]
    runs = count([codex_meta("a"), *history], fork, columns="tool_calls, input_tokens")
    assert runs == {"a": (1, 100), "b": (0, 50)}


def test_codex_forks_of_forks_and_twins_stay_apart(cli, tmp_path):
    a = [codex_turn(1), codex_count(100, 100)]
    b = [*a, codex_turn(2), codex_count(150, 50)]
    spawned = {"subagent": {"thread_spawn": {"parent_thread_id": "a"}}}
    logs = {
        "c": [codex_meta("c", 9, forked_from_id="b"), *b, codex_turn(3), codex_count(157, 7)],
        "twin": [codex_meta("twin", 6, source=spawned), a[1], codex_turn(4), codex_count(150, 50)],
        "b": [codex_meta("b", 5, forked_from_id="a"), *b],
        "a": [codex_meta("a"), *a],
    }
    for name, log in logs.items():
        cli("import", write(tmp_path / f"{name}.jsonl", log))
    spent = {row["run"]: row["n"] for row in cli.sql("select run, input_tokens as n from runs")}
    assert spent == {"a": 100, "b": 50, "c": 7, "twin": 50}


def test_unrelated_codex_sessions_with_equal_counters_both_count(count):
    assert total(count(*([codex_meta(id), codex_count(9, 9)] for id in "ab"))) == (2, 18)


def test_a_running_total_that_begins_again_counts_again(count):
    log = [codex_meta("a"), codex_count(9, 9), codex_count(18, 9), codex_count(9, 9)]
    assert count(log) == {"a": (3, 27)}


def test_an_early_codex_fork_is_told_by_its_parents_first_line(count):
    parent = [codex_meta("a"), codex_count(100, 100)]
    runs = count(parent, [codex_meta("b", 9), *parent, codex_count(150, 50)])
    assert runs == {"a": (1, 100), "b": (1, 50)}


def test_a_trajectorys_total_cost_overrules_its_steps(count):
    assert total(count([mini("ab", cost=0.4, total=0.5)], columns="usd")) == (0.5,)


def test_a_log_cut_at_any_line_and_then_whole_adds_up_the_same(count):
    log = [claude_call("m1", "c1"), claude_result("c1"), claude("m2", 5, 2), claude("m2", 5, 70)]
    runs = count(log[:1], log[:3], log, columns="tool_calls, model_calls, output_tokens, outcome")
    assert runs == {"s": (1, 2, 71, None)}


def test_totals_hold_when_a_log_is_too_long_to_remember(count, monkeypatch):
    monkeypatch.setattr(claude_code, "_REMEMBERED_RESPONSES", 2)
    monkeypatch.setattr(run, "_MOST_WAITING", 2)
    log = [claude_call(f"m{n}", f"c{n}", session="stu"[n // 3]) for n in range(9)]
    runs = count(log + log, columns="tool_calls, model_calls, input_tokens")
    assert runs == dict.fromkeys("stu", (3, 3, 30))


def test_chats_that_open_alike_with_made_up_ids_stay_apart(count):
    call = {"id": "functions.get_weather:0", "function": {"name": "get_weather"}}
    opening = {"role": "assistant", "tool_calls": [call]}
    chats = ([opening, {"role": "tool", "content": weather}] for weather in ("rain", "sun"))
    assert list(count(*chats, columns="tool_calls").values()) == [(1,), (1,)]


def test_a_log_that_grew_adds_only_its_new_part(cli, tmp_path):
    log = [claude_call("m1", "c1"), claude_result("c1")]
    cli("import", write(tmp_path / "a.jsonl", log))
    grown = cli("import", write(tmp_path / "a.jsonl", [*log, claude("m2", 5, content=[])]))
    assert "1 new event\n" in grown.out


def test_a_trajectory_that_is_rewritten_after_each_step_is_one_run(count):
    logs = [[mini(["a"], status=None, cost=None, total=0.5)], [mini("ab", cost=None, total=0.7)]]
    runs = count(*logs, columns="tool_calls, model_calls, usd, usd_incomplete, outcome")
    assert list(runs.values()) == [(2, 2, 0.7, False, "delivered")]


def test_runs_that_start_alike_and_end_otherwise_stay_apart(cli, tmp_path):
    logs = [mini("ab"), mini("ac"), mini("ab", response="gen-2")]
    for _ in range(2):
        for number, log in enumerate(logs):
            cli("import", write(tmp_path / str(number) / "task.traj.json", log))
    cli("import", tmp_path / "0", tmp_path / "1", tmp_path / "2", "--fleet", "together")
    assert [row["n"] for row in cli.sql("select tool_calls as n from runs")] == [2] * 6


def test_input_that_includes_the_cache_is_split(count):
    usage = {
        "prompt_tokens": 130_213,
        "cache_read_input_tokens": 128_955,
        "cache_creation_input_tokens": 1_253,
    }
    chat = [{"role": "assistant", "content": "hi", "usage": usage}]
    runs = count(chat, columns="input_tokens, cache_read_tokens, cache_write_tokens")
    assert total(runs) == (5, 128_955, 1_253)


AGENT = span(1, None, "invoke_agent", 300)


@pytest.mark.parametrize(
    "spans",
    [
        [AGENT, span(2, 1, "chat", 100), span(3, 1, "chat", 200)],
        [span(1, 9, "invoke_agent", 300), span(2, 1, "chat", 100), span(3, 1, "chat", 200)],
        [span(2, 1, "chat", 100), span(3, 1, "chat", 200)],
    ],
    ids=["whole", "under a missing root", "no root"],
)
def test_an_agent_span_does_not_add_to_its_model_spans(count, spans):
    assert list(count(*([request(one)] for one in spans)).values()) == [(2, 300)]


def test_the_root_is_not_counted_over_a_grandchild(count):
    spans = [AGENT, span(2, 1), span(3, 2, "chat", 300)]
    assert list(count(*([request(one)] for one in spans)).values()) == [(1, 300)]


def test_an_agent_span_far_above_its_model_span_does_not_add_to_it(count):
    spans = [[span(1), span(2, 1, "invoke_agent", 300)], [span(3, 2)], [span(4, 3, "chat", 300)]]
    runs = count(*([request(*some)] for some in spans), columns="model_calls, input_tokens")
    assert list(runs.values()) == [(1, 300)]


def test_an_agent_span_counts_when_nothing_under_it_has_usage(count):
    runs = count([request(AGENT)], [request(span(2, 1, "execute_tool"))], columns="input_tokens")
    assert list(runs.values()) == [(300,)]


def test_model_spans_without_usage_are_calls_but_not_twice(count):
    spans = [AGENT, span(2, 1, "chat"), span(3, 2, "chat"), span(4, 1, "chat")]
    assert list(count([request(*spans)]).values()) == [(2, 300)]


def test_a_server_links_spans_across_requests_in_any_order(cli, ledger):
    spans = [span(1), span(2, 1, "invoke_agent", 300), span(3, 2), span(4, 3, "chat", 300)]
    for number, order in enumerate(permutations(spans)):
        notes = ImportNotes()
        for one in (*order, order[0]):
            body = ndjson([request(one)]).encode()
            events = request_events(body, protobuf=False, fleet=str(number), notes=notes)
            assert all(r.status != "refused" for r in ledger.submit(events, Sender("otlp")))
    rows = cli.sql("select count(*) n, model_calls, input_tokens, outcome from runs group by all")
    assert [list(row.values()) for row in rows] == [[24, 1, 300, "delivered"]]


def test_a_model_with_no_price_has_an_unknown_cost(count):
    log = [claude("m", 100, model="home-grown-7b")]
    assert count(log, columns="usd, usd_incomplete") == {"s": (None, True)}


def test_the_bill_of_a_headless_claude_run_replaces_the_estimate(count):
    log = [claude("m1", 100), claude("m2", 50)]
    ended = [*log, {"type": "result", "session_id": "s", "total_cost_usd": 0.25}]
    runs = count(log, ended, columns="model_calls, usd, usd_estimated, outcome")
    assert runs == {"s": (2, 0.25, False, "delivered")}
