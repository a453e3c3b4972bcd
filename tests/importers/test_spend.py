"""Spend outside the usual fields, and calls that two records show."""

from itertools import permutations

import pytest

from tests.importers.logs import (
    TOOL,
    TOTALS,
    at,
    chat,
    claude,
    claude_call,
    codex,
    codex_count,
    codex_meta,
    codex_record,
    codex_turn,
    events_of,
    mcp_span,
    request,
    span,
    stream_result,
    total,
    write,
)

MILLION = 1_000_000
GPT = {"gen_ai.request.model": "gpt-5"}
INIT = {"type": "system", "subtype": "init", "session_id": "s"}


def cost_state(usd, started=1_700_000_000_000):
    return {"type": "cost-state", "sessionId": "s", "totalCostUSD": usd, "startTime": started}


def in_each_format(tier):
    """A million input tokens of gpt-5, in December 2026."""
    usage, when = {"prompt_tokens": MILLION}, "2026-12-20T00:00:00Z"
    response = {"usage": usage, "service_tier": tier, "model": "gpt-5", "timestamp": when}
    step = {"source": "agent", "metrics": {**usage, "extra": {"service_tier": tier}}}
    settings = codex(
        "event_msg", type="thread_settings_applied", thread_settings={"service_tier": tier}
    )
    traced = span(1, None, "chat", MILLION, **GPT, **{"openai.response.service_tier": tier})
    reply = {"event": "model", "output": {"usage": {"input_tokens": MILLION}}}
    return {
        "chat": [{"role": "assistant", "content": "hi", **response}],
        "codex": [
            codex_meta("a"),
            codex_turn(1),
            settings,
            {**codex_count(MILLION, MILLION), "timestamp": when},
        ],
        "otlp": [request({**traced, "endTimeUnixNano": str(1_797_724_800 * 10**9)})],
        "atif": [{"schema_version": "ATIF-v1", "agent": {"model_name": "gpt-5"}, "steps": [step]}],
        "mini": [
            {
                "info": {"model_stats": {}},
                "messages": [{"role": "assistant", "content": "", "extra": {"response": response}}],
            }
        ],
        "inspect": [
            {
                "eval": {"task": "t", "model": "openai/gpt-5"},
                "samples": [{"id": 1, "events": [{**reply, "call": {"response": response}}]}],
            }
        ],
    }


@pytest.mark.parametrize(
    ("tier", "usd"), [("default", 1.25), ("flex", 0.625), ("priority", 2.5), ("unheard-of", None)]
)
def test_a_service_tier_sets_the_price_in_every_format(tmp_path, tier, usd):
    for name, log in in_each_format(tier).items():
        [spent] = events_of(write(tmp_path / f"{name}.jsonl", log), "usage.recorded")
        assert (name, spent.get("usd")) == (name, usd)


def test_a_batch_costs_half(count):
    log = [claude("m", 100_000, usage={"service_tier": "batch"})]
    assert count(log, columns="usd") == {"s": (0.15,)}


@pytest.mark.parametrize(
    ("usage", "output"),
    [
        ({"total_tokens": 950}, 850),
        ({"total_tokens": 950, "completion_tokens_details": {"reasoning_tokens": 800}}, 850),
        ({"total_tokens": 150, "completion_tokens_details": {"reasoning_tokens": 40}}, 50),
        ({"completion_tokens_details": {"reasoning_tokens": 40}}, 50),
    ],
)
def test_reasoning_is_added_only_if_the_total_shows_it_left_out(tmp_path, usage, output):
    usage = {"prompt_tokens": 100, "completion_tokens": 50, **usage}
    log = write(tmp_path / "a.json", [{"role": "assistant", "content": "hi", "usage": usage}])
    assert [event["output_tokens"] for event in events_of(log, "usage.recorded")] == [output]


def test_a_relayed_subagent_counts_once_beside_its_own_file(count):
    own = claude_call("m2", "toolu_01Ls5Jd7Kf1Gh3Mn", isSidechain=True, agentId="a")
    data = {"type": "agent_progress", "agentId": "a", "message": own}
    parent = [claude("m1", 100), {"type": "progress", "sessionId": "s", "data": data}]
    runs = count(parent, [own], columns="tool_calls, model_calls, input_tokens")
    assert runs == {"s": (0, 1, 100), "s:a": (1, 1, 10)}


@pytest.mark.parametrize("compaction", [70, 100])
def test_a_codex_compaction_counts_once_wherever_the_log_is_cut(count, compaction):
    log = [codex_meta("a"), codex_turn(1), codex_record("r1", 100), codex_count(100, 100)]
    log += [codex_record("r2", compaction), codex_count(100, 0)]
    log += [codex_record("r3", 100), codex_count(200, 100)]
    assert count(log[:3], log[:5], log) == {"a": (3, 200 + compaction)}


def test_a_streams_bill_covers_the_transcript_of_the_same_calls(count):
    stream = [claude("m1", 100, 1), claude("m2", 100, 1)]
    stream.append(stream_result(0.5, usage={"output_tokens": 70}))
    transcript = [claude("m1", 100, 30), claude("m2", 100, 40)]
    columns = "model_calls, output_tokens, usd, usd_estimated"
    assert count(stream, transcript, columns=columns) == {"s": (2, 70, 0.5, False)}


def test_a_stream_takes_its_output_from_the_result(count):
    stream = [claude("m1", 100, 1), stream_result(0.5, usage={"output_tokens": 70})]
    assert count(stream, columns="output_tokens") == {"s": (70,)}


@pytest.mark.parametrize(("second", "usd"), [(0.6, 0.6), (0.3, 0.6), (0.33, 0.63)])
def test_a_stream_file_may_hold_one_process_or_two(count, second, usd):
    first = [INIT, claude("m1", 100_000), stream_result(0.3)]
    both = [*first, INIT, claude("m2", 100_000), stream_result(second)]
    assert count(first, both, columns="usd") == {"s": (usd,)}


@pytest.mark.parametrize("state", [cost_state(0.7), cost_state(0.2, 1_700_000_001_000)])
def test_a_transcripts_totals_overrule_estimates_and_streams(count, state):
    transcript = [claude("m1", 100), cost_state(0.5), claude("m2", 100), state]
    resumed = [claude("m2", 100), stream_result(state["totalCostUSD"])]
    assert count(transcript, resumed, columns="usd, usd_estimated") == {"s": (0.7, False)}


def test_a_resumed_stream_does_not_bill_the_earlier_process_again(count):
    def stream(message, usd, tokens):
        result = stream_result(usd, modelUsage={"claude-sonnet-4-5": {"inputTokens": tokens}})
        return [{**INIT, "claude_code_version": "2.1.300"}, claude(message, 100_000), result]

    runs = count(stream("m1", 0.31, 100_000), stream("m2", 0.61, 200_000), columns="usd")
    assert runs == {"s": (0.61,)}


def test_a_total_is_not_added_to_the_estimates_of_its_subagents(count):
    block = {"type": "tool_use", "id": "t", "name": "Agent", "input": {}}
    parent = [claude("m1", 100_000, content=[block]), cost_state(0.6)]
    subagent = [claude("m2", 100_000, isSidechain=True, agentId="a")]
    assert total(count(parent, subagent, columns="usd")) == (0.6,)


def one_by_one(*spans):
    return ([request(one)] for one in spans)


def test_spans_that_share_a_response_are_one_call(count):
    same = {"gen_ai.response.id": "resp_7f3a9c1e5b2d48a6", **GPT}
    spans = [span(2, 1, "chat", 700, **same), span(3, 1, "chat", 700, **same)]
    runs = count(
        *one_by_one(*spans, span(4, 1, "chat", **same)),
        columns="model_calls, input_tokens, usd_incomplete",
    )
    assert list(runs.values()) == [(1, 700, False)]


def test_a_numbered_response_id_does_not_join_calls_made_at_different_times(count):
    first, second = (span(n, 1, "chat", 7, **{"gen_ai.response.id": "chatcmpl-1"}) for n in (2, 3))
    second |= {"startTimeUnixNano": str(18 * 10**17), "endTimeUnixNano": str(19 * 10**17)}
    assert total(count([request(first, second)])) == (2, 14)


def test_an_agents_total_pays_for_calls_with_no_usage_in_any_order(count):
    spans = [span(1, None, "invoke_agent", 300, **GPT), span(2, 1, "chat"), span(3, 1, "chat")]
    runs = count(*one_by_one(*spans), columns="model_calls, input_tokens, usd_incomplete")
    assert list(runs.values()) == [(2, 300, False)]


def test_a_framework_an_mcp_client_and_its_server_record_one_call(count):
    spans = [span(2, 1, "execute_tool", **{TOOL: "docs_search"}), mcp_span(3, 2), mcp_span(4, 3)]
    assert total(count(*one_by_one(*spans), columns="tool_calls")) == (1,)


def test_a_tool_that_an_mcp_server_calls_is_a_call_of_its_own(count):
    spans = [mcp_span(2, 1), mcp_span(3, 2), mcp_span(4, 3, "fetch")]
    assert total(count([request(*spans)], columns="tool_calls")) == (2,)


def test_branches_of_a_chat_share_their_history_and_keep_their_own_calls(cli, tmp_path):
    def branch(names):
        messages = chat(*names)
        for name, reply, result in zip(names, messages[1::2], messages[2::2], strict=True):
            reply["tool_calls"][0]["id"] = result["tool_call_id"] = f"call_7f3a9c1e5b2d48{name}"
        return write(tmp_path / f"{names}.json", messages)

    for number, order in enumerate(permutations(map(branch, ["ab", "ax", "axy"]))):
        for path in order:
            cli("import", path, "--fleet", number)
    rows = cli.sql(f"{TOTALS} group by fleet")
    assert {(r["runs"], r["tools"], r["calls"], r["input"]) for r in rows} == {(2, 4, 4, 40)}


def trajectory(*outputs):
    step = {"source": "agent", "tool_calls": [{"function_name": "bash"}]}
    steps = [{**step, "message": output} for output in outputs]
    return [{"schema_version": "ATIF-v1.2", "agent": {"name": "a"}, "steps": steps}]


def swe_agent(*outputs):
    steps = [{"action": "ls", "observation": output} for output in outputs]
    return [{"trajectory": steps, "info": {"model_stats": {"api_calls": len(steps)}}}]


def undated_mini(*outputs):
    reply = {"role": "assistant", "content": "```bash\nls\n```"}
    messages = [m for output in outputs for m in (reply, {"role": "user", "content": output})]
    return [{"info": {"model_stats": {}}, "messages": messages}]


def envelope(*outputs):
    return [{"id": 7, "created": at(0), "messages": chat(*outputs)}]


@pytest.mark.parametrize("log", [chat, envelope, trajectory, swe_agent, undated_mini])
@pytest.mark.parametrize(
    ("versions", "expected"), [(["a", "ab", "abc"], (1, 3, 3)), (["a", "ab", "ax"], (2, 4, 4))]
)
def test_a_log_with_no_ids_is_known_as_it_grows(cli, tmp_path, log, versions, expected):
    paths = [write(tmp_path / f"{version}.jsonl", log(*version)) for version in versions]
    cli("import", *paths, "--fleet", "together")
    for number, order in enumerate(permutations(paths)):
        for path in (*order, order[0]):
            cli("import", path, "--fleet", number)
    rows = cli.sql(f"{TOTALS} group by fleet")
    assert [(row["runs"], row["tools"], row["calls"]) for row in rows] == [expected] * 7


def busy_stream(message, usd):
    """A process whose subagent spends more than the stream shows."""
    block = {"type": "tool_use", "id": "t", "name": "Agent", "input": {}}
    line = claude(message, 100_000, content=[block])
    line["session_id"] = line.pop("sessionId")
    return [{**INIT, "claude_code_version": "2.1.300"}, line, stream_result(usd)]


def test_a_resumed_stream_that_delegates_does_not_bill_the_earlier_process_again(count):
    streams = busy_stream("m1", 0.5), busy_stream("m2", 0.9), busy_stream("m3", 1.4)
    assert count(*streams, columns="usd") == {"s": (1.4,)}


def test_nor_does_it_bill_what_the_transcript_shows_before_it(count):
    transcript = [claude("m1", 100_000), claude("m2", 100_000)]
    assert count(transcript, busy_stream("m2", 0.6), columns="usd") == {"s": (0.6,)}


@pytest.mark.parametrize(
    ("model", "expected"), [("gpt-5", (1, 0.135, False)), ("unlisted", (1, None, True))]
)
def test_a_codex_web_search_has_a_fee(count, model, expected):
    turn = codex("turn_context", model=model)
    actions = [{"type": "search", "query": "q"}, {"type": "open_page", "url": "u"}]
    calls = [codex("response_item", type="web_search_call", action=action) for action in actions]
    log = [codex_meta("x"), turn, *calls, codex_count(100_000, 100_000)]
    assert count(log, columns="model_calls, usd, usd_incomplete") == {"x": expected}
