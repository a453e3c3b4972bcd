import io
import sys

from click import Choice, argument

from tallystick.cli.common import opened
from tallystick.cli.options import command, number_between, option
from tallystick.ledger.errors import UsageError


@command(epilog="`show tables` lists the views.")
@argument("query", metavar="QUERY", help="one SELECT, in DuckDB's SQL")
@option("--format", "form", type=Choice(["table", "json", "csv", "parquet"]), default="table")
@option("--max-seconds", type=number_between(0.001, 1e9), default=300, help="time limit")
@option("--max-megabytes", type=number_between(1, 1e9), default=4096, help="memory limit")
def main(query: str, form: str, max_seconds: float, max_megabytes: float) -> None:
    from tallystick.queries.database import Database
    from tallystick.queries.sandbox import Limits
    from tallystick.render import tables

    if form == "parquet" and sys.stdout.isatty():
        raise UsageError("Parquet is binary: send it to a file, with `> answer.parquet`")
    if form == "csv" and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")

    writers = {"table": tables.write_table, "json": tables.write_json, "csv": tables.write_csv}
    with (
        opened() as ledger,
        Database(ledger.reader()) as database,
        database.answer(query, Limits(max_seconds, int(max_megabytes))) as answer,
    ):
        if form == "parquet":
            answer.frame().write_parquet(sys.stdout.buffer)
        else:
            writers[form](answer.columns, answer, sys.stdout)
