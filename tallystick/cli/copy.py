"""`tallystick copy`: moves a ledger between a folder and Kafka."""

import argparse
from base64 import b64encode

from tallystick.cli.common import progress, warn
from tallystick.cli.worker import add_partitions_option
from tallystick.render.text import printable
from tallystick.streams.client.connect import resolve_location


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        nargs="?",
        metavar="FROM",
        help="the ledger to move, which is closed to writes for good (default: --ledger)",
    )
    parser.add_argument(
        "target", metavar="TO", help="a folder or kafka://host:port/name that has no ledger yet"
    )
    add_partitions_option(parser)


def run(args: argparse.Namespace) -> int:
    from tallystick.streams.kafka.moving import move

    source = resolve_location(args.source or args.ledger)
    with progress("Copying", None) as advance:
        heads = move(source, args.target, args.partitions, advance)
    for head in heads:
        print(f"{printable(head.fleet)}: {head.size} entries, root {b64encode(head.root).decode()}")
    warn(f"{source} is now closed to writes. Use --ledger {args.target}")
    return 0
