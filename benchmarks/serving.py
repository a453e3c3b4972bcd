"""The server under a simulated fleet, and OTLP beside native batches.

python -m benchmarks.serving                  five minutes of the gate, then OTLP
python -m benchmarks.serving --seconds 20     a short form
"""

import argparse
import asyncio
import itertools
import json
import os
import random
import statistics
import sys
import time
from contextlib import closing
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks import workload
from benchmarks.timing import family_cpu_seconds
from tests.server.support import bearer, recorded, spawned

GATE_P99_MS = 50
OTLP_RATIO = 0.5
STEPS_A_RUN = 100
BATCH = 512
"""What OpenTelemetry's batch processor sends at once by default."""
POLICY = {"tools": {"low": ["read_file", "bash(grep *)"], "reversible": ["edit_file"]}}


class Line:
    """One kept-alive connection. A full client library would cost more than the server does."""

    def __init__(self, site, token):
        self.port, self.token, self.streams = int(site.url.rpartition(":")[2]), token, None

    async def ask(self, method, path, body=b"", kind="application/json"):
        self.streams = self.streams or await asyncio.open_connection("127.0.0.1", self.port)
        reader, writer = self.streams
        writer.write(
            f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {self.token}\r\n"
            f"Content-Type: {kind}\r\nContent-Length: {len(body)}\r\n\r\n".encode()
            + body
        )
        head = await reader.readuntil(b"\r\n\r\n")
        answer = await reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
        if not head.startswith(b"HTTP/1.1 200"):
            raise RuntimeError(f"{path}: {head.splitlines()[0]} {answer[:300]}")
        return answer

    def close(self):
        if self.streams:
            self.streams[1].close()


def lines(events):
    return "".join(json.dumps(event) + "\n" for event in events).encode()


async def agent(line, number, args, until, waits, acknowledged):
    """Thinks, asks the gate, then reports the call and its tokens."""
    chance, ids = random.Random(number), itertools.count()
    calls = (e for e in workload.events(10**9, seed=number + 1) if e["type"] == "action.done")

    async def send(run, *events):
        sent = [e | {"id": f"{number}-{next(ids)}", "fleet": "bench", "run": run} for e in events]
        answer = await line.ask("POST", "/v1/events", lines(sent), "application/x-ndjson")
        acknowledged.extend(event["id"] for event in sent)
        return answer

    with closing(line):
        for step, call in enumerate(calls):
            await asyncio.sleep(chance.expovariate(1 / args.think))
            if time.monotonic() > until:
                return
            run, action = f"run-{number}-{step // STEPS_A_RUN}", {"action": f"a{step}"}
            if step % STEPS_A_RUN == 0:
                await send(run, {"type": "run.started", "agent": f"agent-{number % 5}"})
            proposal = {"type": "action.proposed", "tool": call["tool"], "args": call["args"]}
            began = time.perf_counter()
            answer = await send(run, proposal | action)
            waits.append((time.perf_counter() - began) * 1000)
            if b'"gate.decided"' not in answer:
                raise RuntimeError(f"the gate did not answer: {answer}")
            usage = {"type": "usage.recorded", "model": "m", "input_tokens": 900, "usd": 0.01}
            await send(run, call | action, usage)
            if step % STEPS_A_RUN == STEPS_A_RUN - 1:
                await send(run, {"type": "run.finished", "outcome": "delivered"})


async def reader(line, until, *request):
    """Asks again as soon as it is answered."""
    answered = 0
    with closing(line):
        while time.monotonic() < until:
            await line.ask(*request)
            answered += 1
    return answered


async def fleet(site, args):
    waits, acknowledged, until = [], [], time.monotonic() + args.seconds
    worker, reviewer = site.token("agents", "agent"), site.token("reader", "reviewer")
    query = json.dumps({"query": "SELECT type, count(*) FROM entries GROUP BY type"}).encode()
    reports, queries, *_ = await asyncio.gather(
        reader(Line(site, reviewer), until, "GET", "/v1/report"),
        reader(Line(site, reviewer), until, "POST", "/v1/sql", query),
        *(
            agent(Line(site, worker), n, args, until, waits, acknowledged)
            for n in range(args.agents)
        ),
    )
    return waits, acknowledged, reports, queries


def gate(folder, args):
    with spawned(folder / "gate") as site:
        site.post([{"id": "policy", "type": "policy.set", "fleet": "bench", "policy": POLICY}])
        server = psutil.Process(site.process.pid)
        own, whole = -sum(server.cpu_times()[:2]), -family_cpu_seconds(server)
        waits, acknowledged, reports, queries = asyncio.run(fleet(site, args))
        own, whole = own + sum(server.cpu_times()[:2]), whole + family_cpu_seconds(server)
        site.process.kill()
    lost = len(set(acknowledged) - set(recorded(site, "bench")))
    site.local("verify")
    cuts = statistics.quantiles(waits, n=1000, method="inclusive")
    print(
        f"{args.agents} simulated agents for {args.seconds:g} s, thinking {args.think:g} s a step "
        f"on average, beside {reports} reports and {queries} queries\n"
        f"{len(acknowledged):,} events acknowledged, {lost} lost after SIGKILL; the log verifies\n"
        f"CPU: {own / len(acknowledged) * 1e6:.0f} µs an event in the server, {own:.1f} s in all, "
        f"and {whole - own:.1f} s in its readers\n"
        f"gate, {len(waits):,} answers: p50 {cuts[499]:.1f} ms, p99 {cuts[989]:.1f} ms, "
        f"p99.9 {cuts[998]:.1f} ms, worst {max(waits):.0f} ms  "
        f"target p99 < {GATE_P99_MS} ms: {'met' if cuts[989] < GATE_P99_MS else 'MISSED'}"
    )
    return lost


def attributes(event):
    if event["type"] == "run.started":
        return {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": event["agent"]}
    if event["type"] == "usage.recorded":
        return {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": "gpt-4o",
            "gen_ai.usage.input_tokens": event["input_tokens"] + event["cache_read_tokens"],
            "gen_ai.usage.cache_read.input_tokens": event["cache_read_tokens"],
            "gen_ai.usage.output_tokens": event["output_tokens"],
        }
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": event["tool"],
        "gen_ai.tool.call.arguments": json.dumps(event["args"]),
        "gen_ai.tool.call.result": event["output"],
    }


def spans(events):
    """One span an event. A run's start becomes its root span."""
    request = ExportTraceServiceRequest()
    resource = request.resource_spans.add()
    resource.resource.attributes.add(key="service.name").value.string_value = "bench"
    scope = resource.scope_spans.add()
    for event in events:
        trace = sha256(event["run"].encode()).digest()
        span = scope.spans.add(name=event["type"], trace_id=trace[:16], span_id=trace[16:24])
        if event["type"] != "run.started":
            span.parent_span_id, span.span_id = (
                span.span_id,
                bytes.fromhex(event["id"][-12:] * 2)[:8],
            )
        span.end_time_unix_nano = time.time_ns()
        span.start_time_unix_nano = span.end_time_unix_nano - int(event.get("seconds", 1) * 1e9)
        span.status.code = 0 if event.get("ok", True) else 2
        for key, value in attributes(event).items():
            field = "int_value" if isinstance(value, int) else "string_value"
            setattr(span.attributes.add(key=key).value, field, value)
    return request.SerializeToString()


def otlp(folder, args):
    """The same work both ways, in turns. A root span comes last, as it does from an exporter."""
    events = list(workload.events(args.spans))
    roots_last = events[workload.RUNS :] + events[: workload.RUNS]
    starts = range(0, len(events), BATCH)
    rates = []
    with spawned(folder / "otlp") as site:
        token = site.token("reader", "reviewer")
        agent_headers = bearer(site.token("agents", "agent"))

        def rate(path, kind, bodies):
            began = time.perf_counter()
            for body in bodies:
                sent = agent_headers | {"Content-Type": kind}
                site.http.post(path, content=body, headers=sent).raise_for_status()
            return len(events) / (time.perf_counter() - began)

        for turn in range(args.rounds):
            named = [event | {"fleet": f"native-{turn}"} for event in events]
            native = [lines(named[start : start + BATCH]) for start in starts]
            traced = [spans(roots_last[start : start + BATCH]) for start in starts]
            rates.append(
                (
                    rate(f"/v1/traces?fleet=otlp-{turn}", "application/x-protobuf", traced),
                    rate("/v1/events", "application/x-ndjson", native),
                )
            )
        query = (
            "SELECT sum(tool_calls), sum(model_calls), sum(input_tokens) FROM runs GROUP BY fleet"
        )
        totals = site.sql(query, token)
    if len(totals) != 2 * args.rounds or any(row != totals[0] for row in totals):
        raise RuntimeError(f"spans and events do not add up to the same totals: {totals}")
    ratios = sorted(ours / native for ours, native in rates)
    ratio, (spans_rate, events_rate) = (
        statistics.median(ratios),
        map(statistics.median, zip(*rates, strict=True)),
    )
    print(
        f"OTLP, {len(events):,} spans of {workload.RUNS} interleaved runs in batches of {BATCH}: "
        f"{spans_rate:,.0f} spans/s vs {events_rate:,.0f} native events/s  "
        f"{ratio:.2f}x ({ratios[0]:.2f} to {ratios[-1]:.2f})  "
        f"target {OTLP_RATIO}: {'met' if ratio >= OTLP_RATIO else 'MISSED'}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=["gate", "otlp"])
    parser.add_argument("--agents", type=int, default=200)
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--think", type=float, default=1, help="mean seconds between steps")
    parser.add_argument("--spans", type=int, default=20_000)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    with TemporaryDirectory() as scratch:
        os.environ["TALLYSTICK_HOME"] = f"{scratch}/home"
        lost = args.only != "otlp" and gate(Path(scratch), args)
        if args.only != "gate":
            otlp(Path(scratch), args)
    return 1 if lost else 0


if __name__ == "__main__":
    sys.exit(main())
