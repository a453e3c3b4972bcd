"""Intake in worker processes changes the speed, and nothing else."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import replace

import psutil
import pytest

from tallystick.ledger.keys import LedgerKeys
from tallystick.streams import intake_pool, intake_worker
from tallystick.streams.client import pipeline
from tallystick.streams.client.connection import Sender
from tallystick.streams.cpus import available_cpus
from tallystick.streams.intake import Prepared, admit
from tallystick.streams.intake_pool import IntakePool
from tests.streams.workload import POLICY, workload
from tests.support import event, ndjson

OWNER, KEYS = Sender("test"), LedgerKeys.generate()
ODD = [
    b"{",
    b'{"id":"d","type":"action.proposed","run":"r","action":"a","tool":"t","args":{"x":1e-30}}',
    b'{"id":"ghp_%s","type":"run.started","run":"r","task":"cut \\ud83d"}' % (b"a1" * 18),
]
BATCH = [*ODD, *(json.dumps(sent).encode() for sent in workload(0, 300, reviews=True))]


def unsalted(submission):
    return [
        replace(item, content=item.content[16:], content_digest=None)
        if isinstance(item, Prepared) and item.content
        else item
        for item in submission.items
    ]


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.fixture
def pool(monkeypatch):
    monkeypatch.setattr(intake_pool, "_DEMAND_BYTES", 1)
    with closing(IntakePool(KEYS, most_workers=1)) as made:
        yield made


def test_a_worker_gives_what_the_parent_would_and_its_death_costs_nothing(pool, monkeypatch):
    agent = Sender("test", "agent")
    expected = unsalted(admit(BATCH, agent, None, KEYS))
    assert {getattr(item, "code", None) for item in expected} == {None, "invalid", "forbidden"}
    assert unsalted(pool.start(BATCH, agent)()) == expected  # While the worker starts.
    until(lambda: pool._idle == 2)
    with monkeypatch.context() as patch:
        patch.delattr(intake_pool, "examine")
        whole, reverse = pool.start(BATCH, agent), pool.start(BATCH[::-1], agent)
        assert (unsalted(reverse()), unsalted(whole())) == (expected[::-1], expected)

    [process] = [worker._process for worker in pool._workers]
    process.send_signal(signal.SIGSTOP)
    waiting = [pool.start(BATCH, agent) for _ in range(4)]
    until(lambda: len(pool._queue) == 2)
    process.kill()
    assert [unsalted(admission()) for admission in waiting] == [expected] * 4
    assert unsalted(pool.start(BATCH, agent)()) == expected
    assert not pool._workers and not pool._queue


@pytest.mark.parametrize("program", ["/bin/false", "/no/such/python"])
def test_intake_goes_on_where_no_worker_can_start(pool, monkeypatch, program):
    monkeypatch.setattr(sys, "executable", program)
    assert len(pool.start(BATCH, OWNER)().items) == len(BATCH)
    until(lambda: not pool._workers)


def test_a_worker_with_other_code_is_not_used(pool, monkeypatch):
    monkeypatch.setattr(intake_worker, "code_version", lambda: b"before an upgrade")
    pool.start(BATCH, OWNER)
    until(lambda: not pool._workers)


def test_little_work_or_a_single_core_starts_no_worker(monkeypatch):
    with closing(IntakePool(KEYS, most_workers=1)) as pool:
        pool.start(BATCH, OWNER)()
        assert not pool._workers
    monkeypatch.setattr(intake_pool, "_DEMAND_BYTES", 1)
    monkeypatch.setattr(intake_pool, "available_cpus", lambda: 1)
    with closing(IntakePool(KEYS)) as pool:
        pool.start(BATCH, OWNER)()
        assert not pool._workers


@pytest.mark.skipif(sys.platform != "linux", reason="control groups are Linux's")
@pytest.mark.parametrize(
    ("files", "cpus"),
    [
        ({}, 8),
        ({"cpu.max": "max 100000", "a/b/cpu.max": "250000 100000"}, 2),
        ({"a/cpu.max": "50000 100000", "a/b/cpu.max": "max 100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "300000", "cpu/cpu.cfs_period_us": "100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
    ],
)
def test_a_containers_quota_limits_the_cores(tmp_path, monkeypatch, files, cpus):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8))
    named = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (named | {"proc/self/cgroup": "0::/a/b"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert available_cpus(tmp_path) == cpus


def test_reading_runs_a_bounded_way_ahead_and_receipts_keep_their_order(ledger, monkeypatch):
    monkeypatch.setattr(pipeline, "_AHEAD_EVENTS", 50)
    monkeypatch.setattr(pipeline, "_COMMIT_EVENTS", 20)
    read = []

    def batches():
        for start in range(3, 303, 10):
            read.append(start)
            yield start, BATCH[start : start + 10]

    leads = []
    for start, receipts in pipeline.submit_batches(ledger, batches(), OWNER, POLICY):
        leads.append(read[-1] - start)
        assert [r.id for r in receipts] == [f"0-{n - 3}" for n in range(start, start + 10)]
        assert all(ledger.reader().find("default", r.id) for r in receipts if not r.code)
    assert (len(leads), max(leads)) == (30, 50)


PROGRAM = """
import signal, sys
from tallystick.cli.main import main
from tallystick.streams import intake_pool

signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits it ignored.
intake_pool._DEMAND_BYTES, intake_pool.available_cpus = 1, lambda: 2
sys.exit(main(sys.argv[1:]))
"""


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_append_answers_a_pipe_that_pauses_and_leaves_no_orphan(tmp_path, ledger, stop):
    """The program has no `__main__` guard."""
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, tmp_path / "program.py", "append", "--ledger", ledger.folder]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    calls = [event("message.sent", speaker="user", text="a" * 20_000) for _ in range(5)]
    asks = [event("action.proposed", action=f"a{n}", tool="read_file") for n in range(2)]
    with subprocess.Popen(command, text=True, **pipes) as append:
        # Each write ends in part of a line, which must not hold up the lines before it.
        for ask, text in zip(asks, [ndjson(calls), "}\n"], strict=True):
            append.stdin.write(text + ndjson([ask]) + '{"id":')
            append.stdin.flush()
            while json.loads(append.stdout.readline())["cause"] != ask["id"]:
                pass
        [worker] = psutil.Process(append.pid).children()
        append.send_signal(stop)
        # The worker shares standard error, so this ends only when both processes have.
        complaints = append.stderr.read()
    assert complaints.count("\n") <= 1 and "line 7" in complaints
    until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
    assert all(ledger.reader().find("default", sent["id"]) for sent in [*calls, *asks])
