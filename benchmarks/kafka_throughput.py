"""Events a second through one worker and through two, beside a bare transactional copy loop.

All read the same plain JSON events, one a record, from the same broker, with the same client
settings. The events are spread over eight fleets, one a partition, and wait in an open transaction
so that each side finds its whole backlog at once. The sides take turns.
"""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import psutil
from kafka import OffsetAndMetadata

from benchmarks.timing import family_cpu_seconds
from benchmarks.workload import events
from tallystick.streams.client.connection import Sender
from tallystick.streams.kafka.client import KafkaLedger
from tallystick.streams.kafka.cluster import Cluster
from tallystick.streams.kafka.identity import DEFAULT_PARTITIONS, Identity
from tools import kafka_broker

TARGET = 0.45
PARTITIONS = range(DEFAULT_PARTITIONS)
PROPOSALS = 500

_names = itertools.count()


def spread(count):
    """Each event with its fleet's partition."""
    owner = Identity("", "", "", DEFAULT_PARTITIONS, "open").owner
    fleets = {owner(f"fleet-{n}"): f"fleet-{n}" for n in range(200)}
    numbered = zip(itertools.cycle(PARTITIONS), events(count))
    return [(n, json.dumps(event | {"fleet": fleets[n]}).encode()) for n, event in numbered]


@contextmanager
def backlog(cluster, records):
    """Yields where each partition's events end. They become visible as the block is left."""
    with closing(
        cluster.producer(transactional_id=cluster.topic("filler"), linger_ms=50)
    ) as filler:
        filler.init_transactions()
        filler.begin_transaction()
        sent = [filler.send(cluster.topic("intake"), value, partition=n) for n, value in records]
        filler.flush()
        yield {future.value.topic_partition: future.value.offset + 1 for future in sent}
        filler.commit_transaction()


def bare(address, records):
    cluster = Cluster.parse(f"kafka://{address}/bare{next(_names)}")
    source, target = cluster.topic("intake"), cluster.topic("copy")
    with ExitStack() as stack:
        topics = {name: {"num_partitions": DEFAULT_PARTITIONS} for name in (source, target)}
        stack.enter_context(cluster.admin(30)).create_topics(topics, wait_for_metadata=True)
        producer = cluster.producer(transactional_id=target, retry_backoff_ms=2, linger_ms=1000)
        stack.enter_context(producer).init_transactions()
        producer.partitions_for(target)  # As a worker does when it opens a partition.
        consumer = cluster.consumer(group_id=target, max_poll_records=5000, fetch_max_wait_ms=200)
        stack.enter_context(consumer).subscribe([source])
        while not consumer.assignment():
            consumer.poll(1000)
        with backlog(cluster, records):
            pass
        copied, began, cpu = 0, time.perf_counter(), time.process_time()
        while copied < len(records):
            if polled := consumer.poll(200):
                producer.begin_transaction()
                for record in itertools.chain(*polled.values()):
                    producer.send(target, record.value, record.key, partition=record.partition)
                    copied += 1
                offsets = {
                    p: OffsetAndMetadata(found[-1].offset + 1) for p, found in polled.items()
                }
                producer.send_offsets_to_transaction(offsets, consumer.group_metadata())
                producer.commit_transaction()
        return copied / (time.perf_counter() - began), (time.process_time() - cpu) / copied


@contextmanager
def served(address, count):
    """A new ledger whose workers have shared out its partitions."""
    url = f"kafka://{address}/ledger{next(_names)}"
    with ExitStack() as stack:
        workers = []
        for _ in range(count):
            command = [sys.executable, "-m", "tallystick", "worker", "--ledger", url]
            workers.append(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
            stack.enter_context(workers[-1])
            stack.callback(workers[-1].terminate)
        for worker in workers:
            shares = (line.partition("writing partitions:")[2].split() for line in worker.stderr)
            next(share for share in shares if len(share) == DEFAULT_PARTITIONS // count)
        with closing(KafkaLedger(url)) as ledger:
            yield ledger, [psutil.Process(worker.pid) for worker in workers]


def through_workers(address, records, count):
    with served(address, count) as (ledger, workers), ledger.cluster.admin(30) as admin:

        def cpu_seconds():
            return sum(map(family_cpu_seconds, workers))

        def reached(ends):
            group = ledger.cluster.topic("workers")
            committed = admin.list_group_offsets(group)[group]
            return all(p in committed and committed[p].offset >= end for p, end in ends.items())

        with backlog(ledger.cluster, records) as ends:
            cpu = cpu_seconds()
        began = time.perf_counter()
        while not reached(ends):
            time.sleep(0.05)
        seconds, cpu = time.perf_counter() - began, cpu_seconds() - cpu
        log = ledger.reader()
        [(stored,)] = log.select("SELECT count(id) FROM entries")
        if stored != len(records):
            raise SystemExit(f"{stored} of {len(records)} events were recorded")
        return stored / seconds, cpu / stored


def round_trips(address, threads):
    """Milliseconds from each proposal to its answer, with this many agents asking at once."""
    with served(address, 1) as (ledger, _), ThreadPoolExecutor(threads) as agents:

        def propose(n):
            event = {"id": f"e{n}", "type": "action.proposed", "run": f"run-{n % 200}"}
            event |= {"action": f"a{n}", "tool": "bash", "args": {"command": f"cat notes-{n}.txt"}}
            began = time.perf_counter()
            [receipt] = ledger.submit([event], Sender("bench", "agent"))
            if "gate.decided" not in [decision["type"] for decision in receipt.decisions]:
                raise SystemExit(f"no answer: {receipt}")
            return (time.perf_counter() - began) * 1000

        list(agents.map(propose, range(-200, 0)))
        return list(agents.map(propose, range(PROPOSALS * min(threads, 4))))


def compare(name, ours, theirs, note):
    ratios = [mine[0] / other[0] for mine, other in zip(ours, theirs, strict=True)]
    spread_of = f"{min(ratios):.2f} to {max(ratios):.2f}"
    print(f"{name}: {statistics.median(ratios):.2f} ({spread_of}; {note})")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=60_000)
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--only", choices=["throughput"], help="leave out the round trips")
    args = parser.parse_args()
    records = spread(args.events)
    kafka_broker.fetch()
    with (
        tempfile.TemporaryDirectory() as scratch,
        kafka_broker.Cluster(Path(scratch, "kafka")) as broker,
    ):
        os.environ["TALLYSTICK_HOME"], address = scratch, broker.address()
        bare(address, records)  # Warms the broker.
        turns = [
            (bare(address, records), *(through_workers(address, records, n) for n in (1, 2)))
            for _ in range(args.turns)
        ]
        sides = dict(
            zip(
                ("bare copy loop", "one worker", "two workers"),
                zip(*turns, strict=True),
                strict=True,
            )
        )
        for name, side in sides.items():
            rate, cpu = map(statistics.median, zip(*side, strict=True))
            print(f"{name}: {rate:,.0f} events a second, {cpu * 1e6:.0f} µs of CPU an event")
        loop, one, two = sides.values()
        compare("one worker / bare copy loop", one, loop, f"target: at least {TARGET}")
        compare("two workers / one", two, one, f"{os.cpu_count()} cores, shared with the broker")
        for threads in () if args.only else (1, 20):
            cuts = statistics.quantiles(round_trips(address, threads), n=100)
            figures = f"p50 {cuts[49]:.1f} ms, p99 {cuts[98]:.1f} ms"
            print(f"proposal to answer, {threads} at once: {figures}")


if __name__ == "__main__":
    main()
