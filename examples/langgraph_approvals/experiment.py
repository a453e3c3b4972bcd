"""Twenty refunds wait for approval, their process is killed, and a second one finishes them.

The reviewer is scripted, like the model: it answers a request every tenth of a second. Between
the approval of one refund and its resumption, the thread's state is changed to ask for more.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import worker

import tallystick

TAMPERED, EDITED, REJECTED = 1, {5, 15}, {10, 20}
REVIEW_SECONDS = 0.1

WAITS = """
    SELECT
        epoch(min(occurred_at) FILTER (type = 'approval.requested')) AS asked,
        epoch(min(occurred_at) FILTER (type = 'approval.resolved')) AS answered,
        epoch(min(occurred_at) FILTER (type = 'action.done')) AS ran,
        count(*) FILTER (type = 'approval.requested') AS requests
    FROM entries
    WHERE (body ->> '$.data.action') = 'refund'
    GROUP BY run
"""


@contextmanager
def serving(folder, lives):
    """Runs a worker process for the length of the block, then kills it if it is still there."""
    command = [sys.executable, worker.__file__, str(folder)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            began = time.time()
            yield process
            lives.append(time.time() - began)
        finally:
            process.kill()


def review(ledger, order):
    answer = {"decision": "reject" if order in REJECTED else "approve"}
    if order in EDITED:
        answer = {"decision": "edit", "args": {"order": order, "usd": 20}}
    request = {"run": worker.thread_of(order), "action": "refund"}
    ledger.append([{"type": "review.decided", "reviewer": "script", **request, **answer}])


def tamper(folder, order):
    graph, config = worker.build(folder, None), worker.config_of(order)
    message = graph.get_state(config).values["messages"][-1]
    message.tool_calls[0]["args"]["usd"] = 3000
    graph.update_state(config, {"messages": [message]}, as_node="model")


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def experiment(folder, ledger):
    lives = []
    with serving(folder, lives) as process:
        while len(lines(folder / "work.ndjson")) < len(worker.ORDERS):
            if process.poll() is not None:
                sys.exit("the worker died")
            time.sleep(0.02)
    waiting = ledger.sql("SELECT run FROM inbox").height

    review(ledger, TAMPERED)
    tamper(folder, TAMPERED)
    with serving(folder, lives) as process:
        for order in worker.ORDERS:
            if order != TAMPERED:
                review(ledger, order)
                time.sleep(REVIEW_SECONDS)
        process.stdout.readline()
    return report(folder, ledger, waiting, lives)


def spread(seconds):
    return f"median {statistics.median(seconds):.2f} s, longest {max(seconds):.2f} s"


def report(folder, ledger, waiting, lives):
    effects = lines(folder / "effects.ndjson")
    waits = ledger.sql(WAITS)
    busy = sum(turn["ended"] - turn["began"] for turn in lines(folder / "work.ndjson"))
    paid = Counter(effect["order"] for effect in effects)
    amounts = Counter(effect["usd"] for effect in effects)
    return {
        "langgraph": version("langgraph"),
        "langgraph-checkpoint-sqlite": version("langgraph-checkpoint-sqlite"),
        "tasks delivered": ledger.sql("SELECT run FROM runs WHERE delivered").height,
        "waiting when killed": f"{waiting}, on {worker.WORKERS} workers",
        "requests": waits["requests"].sum(),
        "refunds paid": ", ".join(f"{n} of {usd} USD" for usd, n in amounts.most_common()),
        "repeated effects": sum(paid.values()) - len(paid),
        "rejected calls that ran": sum(paid[order] for order in REJECTED),
        "changed calls that ran": paid[TAMPERED],
        "request to answer": spread(waits["answered"] - waits["asked"]),
        "answer to effect": spread((waits["ran"] - waits["answered"]).drop_nulls()),
        "worker utilisation": f"{busy / (worker.WORKERS * sum(lives)):.0%}",
        "worker time used": f"{busy:.1f} s",
        "task time spent waiting": f"{(waits['answered'] - waits['asked']).sum():.1f} s",
    }


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with tallystick.Ledger(folder / "ledger", fleet="support", role="reviewer") as ledger:
            for name, figure in experiment(folder, ledger).items():
                print(f"{name:<29}{figure}")


if __name__ == "__main__":
    main()
