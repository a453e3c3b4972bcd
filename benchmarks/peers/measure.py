"""One measurement of a peer, run in the peers' own environment. Prints it as JSON.

The peers are handed the events as Python objects, which spares them the parsing that we pay for.
"""

import json
import sqlite3
import statistics
import sys
import time
from pathlib import Path
from typing import TypedDict

from benchmarks.timing import Stopwatch
from benchmarks.workload import RUNS, events


def eventsourcing_appends(folder, count, batch):
    from eventsourcing.application import Application
    from eventsourcing.domain import Aggregate, event

    global Run  # The library finds an event's class again by its module and name.

    class Run(Aggregate):
        @event("Recorded")
        def record(self, body):
            pass

    env = {"PERSISTENCE_MODULE": "eventsourcing.sqlite", "SQLITE_DBNAME": str(folder / "log.db")}
    application = Application(env=env)
    runs = {f"run-{n}": Run() for n in range(RUNS)}
    application.save(*runs.values())
    sent = list(events(RUNS + count))[RUNS:]
    watch = Stopwatch()
    for at in range(0, count, batch):
        chunk = sent[at : at + batch]
        for body in chunk:
            runs[body["run"]].record(body)
        application.save(*(runs[body["run"]] for body in chunk))
    return watch.rate(count)


def toolkit_appends(folder, count):
    from agentmesh.governance.audit import AuditLog
    from agentmesh.governance.audit_backends import FileAuditSink

    log = AuditLog(sink=FileAuditSink(folder / "audit.jsonl", b"key"))
    sent = list(events(RUNS + count))[RUNS:]
    watch = Stopwatch()
    for body in sent:
        log.log(body["type"], body["run"], body.get("tool", "usage"), data=body)
    return watch.rate(count)


def toolkit_verifies(folder, count):
    """The log is the one that `toolkit_appends` left in the folder."""
    from agentmesh.governance.audit_backends import HashChainVerifier

    watch = Stopwatch()
    valid, errors = HashChainVerifier().verify_file(folder / "audit.jsonl", b"key")
    if not valid:
        sys.exit(errors[0])
    return watch.rate(count)


class Call(TypedDict):
    args: dict
    approved: bool


def langgraph_milliseconds(folder, count):
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import START, StateGraph
    from langgraph.types import Command, interrupt

    builder = StateGraph(Call)
    builder.add_node("gate", lambda call: {"approved": interrupt(call["args"])})
    builder.add_edge(START, "gate")
    saver = SqliteSaver(sqlite3.connect(folder / "graph.db", check_same_thread=False))
    graph = builder.compile(checkpointer=saver)
    waits = []
    for n in range(count):
        thread = {"configurable": {"thread_id": str(n)}}
        start = time.perf_counter()
        graph.invoke({"args": {"order": n}, "approved": False}, thread)
        if not graph.invoke(Command(resume=True), thread)["approved"]:
            sys.exit("the graph did not resume")
        waits.append(time.perf_counter() - start)
    return statistics.median(waits) * 1000


if __name__ == "__main__":
    name, folder, *sizes = sys.argv[1:]
    print(json.dumps(globals()[name](Path(folder), *map(int, sizes))))
