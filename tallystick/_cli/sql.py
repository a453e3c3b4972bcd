"""`tallystick sql`: a read-only query over the views."""

import argparse
import io
import sys

from tallystick._cli.common import opened
from tallystick.ledger._errors import UsageError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("query", help="one SELECT, in DuckDB's SQL; `show tables` lists the views")
    parser.add_argument("--format", choices=["table", "json", "csv", "parquet"], default="table")
    parser.add_argument(
        "--max-seconds", type=float, default=300, metavar="S", help="time limit (default: 300)"
    )
    parser.add_argument(
        "--max-megabytes", type=int, default=4096, metavar="MB", help="memory limit (default: 4096)"
    )


def run(args: argparse.Namespace) -> int:
    from tallystick._reports import tables
    from tallystick.queries._database import Database
    from tallystick.queries._sandbox import Limits

    if not (0 < args.max_seconds <= 1e9 and 0 < args.max_megabytes <= 1e9):
        raise UsageError("--max-seconds and --max-megabytes must be above 0, and at most 1e9")
    if args.format == "parquet" and sys.stdout.isatty():
        raise UsageError("Parquet is binary: send it to a file, with `> answer.parquet`")
    if args.format == "csv" and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")

    writers = {"table": tables.write_table, "json": tables.write_json, "csv": tables.write_csv}
    with (
        opened(args) as ledger,
        Database(ledger.reader()) as database,
        database.answer(args.query, Limits(args.max_seconds, args.max_megabytes)) as answer,
    ):
        if args.format == "parquet":
            answer.frame().write_parquet(sys.stdout.buffer)
        else:
            writers[args.format](answer.columns, answer, sys.stdout)
    return 0
