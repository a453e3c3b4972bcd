"""`tallystick worker`: serves a Kafka ledger until it is stopped."""

import argparse
import logging
import signal
import threading

from tallystick.ledger.errors import UsageError
from tallystick.render.text import printable
from tallystick.streams.client.connect import kind_of, resolve_location

_MOST_PARTITIONS = 10_000


def add_partitions_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--partitions",
        type=_partitions,
        metavar="N",
        help="for a new Kafka ledger: the most workers that can share it (default: 8)",
    )


def _partitions(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= _MOST_PARTITIONS):
        raise argparse.ArgumentTypeError(f"must be a whole number from 1 to {_MOST_PARTITIONS}")
    return int(text)


def configure(parser: argparse.ArgumentParser) -> None:
    add_partitions_option(parser)


def run(args: argparse.Namespace) -> int:
    location = resolve_location(args.ledger)
    if kind_of(location) != "kafka":
        raise UsageError("only a Kafka ledger has workers; give --ledger kafka://host:port/name")
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    handler = logging.StreamHandler()
    handler.setFormatter(_Printable("%(asctime)s %(message)s"))
    log = logging.getLogger("tallystick.worker")
    log.addHandler(handler)
    log.setLevel(logging.INFO)

    from tallystick.streams.kafka.worker import serve

    serve(location, stop, args.partitions)
    log.info("stopped")
    return 0


class _Printable(logging.Formatter):
    """The reason for a refusal may repeat what an agent sent."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))
