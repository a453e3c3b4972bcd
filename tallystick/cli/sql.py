"""`tallystick sql`: a read-only query over the views."""

import argparse
import io
import sys

from tallystick.cli.common import opened
from tallystick.cli.numbers import number_between
from tallystick.ledger.errors import UsageError


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("query", metavar="QUERY", help="one SELECT, in DuckDB's SQL; `show tables` lists the views")
    add(
        "--format",
        choices=["table", "json", "csv", "parquet"],
        default="table",
        help="default: table",
    )
    add(
        "--max-seconds",
        type=number_between(0.001, 1e9),
        default=300,
        metavar="S",
        help="time limit (default: 300)",
    )
    add(
        "--max-megabytes",
        type=number_between(1, 1e9),
        default=4096,
        metavar="MB",
        help="memory limit (default: 4096)",
    )


def run(args: argparse.Namespace) -> int:
    from tallystick.queries.database import Database
    from tallystick.queries.sandbox import Limits
    from tallystick.render import tables

    if args.format == "parquet" and sys.stdout.isatty():
        raise UsageError("Parquet is binary: send it to a file, with `> answer.parquet`")
    if args.format == "csv" and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")

    writers = {"table": tables.write_table, "json": tables.write_json, "csv": tables.write_csv}
    with (
        opened(args) as ledger,
        Database(ledger.reader()) as database,
        database.answer(args.query, Limits(args.max_seconds, int(args.max_megabytes))) as answer,
    ):
        if args.format == "parquet":
            answer.frame().write_parquet(sys.stdout.buffer)
        else:
            writers[args.format](answer.columns, answer, sys.stdout)
    return 0
