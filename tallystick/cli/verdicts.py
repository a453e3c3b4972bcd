"""`tallystick verdicts`: records which results were wrong, from a table."""

import argparse
from collections.abc import Callable

from tallystick.cli.common import opened, warn
from tallystick.streams.client.envelope import user_name


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="CSV, TSV or xlsx; - is standard input")
    parser.add_argument(
        "--run-column",
        required=True,
        metavar="COLUMN",
        help="holds a run's id, or the end of its source",
    )
    parser.add_argument(
        "--wrong-column",
        required=True,
        metavar="COLUMN",
        help="holds yes if the result is wrong, or no",
    )
    parser.add_argument(
        "--minutes-column", metavar="COLUMN", help="holds the minutes that judging took"
    )
    parser.add_argument("--fleet", help="only this fleet's runs (default: all)")
    parser.add_argument("--reviewer", metavar="NAME", help="who judged (default: your user name)")
    add_basis_option(parser.add_argument)
    parser.add_argument(
        "--replace", action="store_true", help="let a row change a verdict that someone else gave"
    )
    parser.add_argument("--sheet", metavar="NAME", help="the sheet of a workbook")


def add_basis_option(add: Callable[..., object]) -> None:
    add(
        "--basis",
        choices=["audit", "report"],
        default="audit",
        help="report is for errors that came to light outside an audit (default: audit)",
    )


def run(args: argparse.Namespace) -> int:
    from tallystick.importers.verdict_import import VerdictImport

    judge = args.reviewer or user_name()
    table = VerdictImport(args.file, warn, judge, args.basis, args.fleet, args.replace)
    table.read([args.run_column, args.wrong_column, args.minutes_column], args.sheet)
    with opened(args) as ledger:
        print(table.record(ledger, user_name()))
    return 1 if table.refused else 0
