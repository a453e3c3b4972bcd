import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tallystick.cli.common import opened, user_name, warn
from tallystick.ledger.errors import InputError, UsageError

if TYPE_CHECKING:
    from tallystick.importers.verdicts import RunName, Verdict

_BATCH = 1000
_ID_PREFIX = "verdict:"
_RUNS = "SELECT fleet, run, source FROM staging.lives WHERE fleet = coalesce(?, fleet)"
_VERDICTS = "SELECT fleet, run, seq, id, wrong, basis, judge FROM staging.verdicts ORDER BY seq"

_Refuse = Callable[[int, object], None]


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
    from tallystick.queries.database import Database
    from tallystick.streams.client.connection import Sender

    refused = []

    def refuse(line: int, cause: object) -> None:
        refused.append(line)
        warn(f"{args.file}, line {line}: {cause}")

    verdicts, blank = _read(args, refuse)
    recorded, stale = 0, False
    with opened(args) as ledger:
        with Database(ledger.reader()) as database:
            database.require_fleet(args.fleet)
            runs, earlier = database.rows(_RUNS, [args.fleet]), database.rows(_VERDICTS)
        judged = _by_run(verdicts, runs, args, refuse)
        news = _changes(judged, earlier, args)
        for start in range(0, len(news), _BATCH):
            lines, events = zip(*news[start : start + _BATCH], strict=True)
            for line, receipt in zip(
                lines, ledger.submit(events, Sender(user_name())), strict=True
            ):
                recorded += receipt.status == "recorded"
                if receipt.status == "refused":
                    refuse(line, receipt.error)
                    stale |= receipt.code == "conflict"
    if stale:
        warn("With --replace, the table's verdicts replace those that they contradict.")
    lost = set(refused)
    kept = [verdict for verdict in judged.values() if verdict.line not in lost]
    wrong = sum(verdict.wrong for verdict in kept)
    print(
        f"Runs judged: {len(kept):,}, of which wrong: {wrong:,}. New verdicts: {recorded:,}. "
        f"Rows left blank: {blank:,}. Rows refused: {len(refused):,}."
    )
    return 1 if refused else 0


def _read(args: argparse.Namespace, refuse: _Refuse) -> tuple[list["Verdict"], int]:
    from tallystick.importers.verdict_table import MAX_TABLE_BYTES, read_table
    from tallystick.importers.verdicts import has_decimal_point, read_verdict

    columns = [args.run_column, args.wrong_column, *filter(None, [args.minutes_column])]
    try:
        if args.file == "-":
            data = sys.stdin.buffer.read(MAX_TABLE_BYTES + 1)
        else:
            with Path(args.file).open("rb") as file:
                data = file.read(MAX_TABLE_BYTES + 1)
        rows = read_table(data, columns, args.sheet)
    except OSError as error:
        raise UsageError(f"{args.file}: {error.strerror}") from None
    except (InputError, UsageError) as error:
        raise type(error)(f"{args.file}: {error}") from None
    minutes = (cell for row in rows for cell in row.values[2:])
    point = has_decimal_point(minutes, is_localised=any(row.is_localised for row in rows))
    read = []
    for row in rows:
        try:
            if row.error:
                raise InputError(row.error)
            read.append(read_verdict(row.line, *row.values, decimal_point=point))
        except InputError as error:
            refuse(row.line, error)
    return [verdict for verdict in read if verdict], read.count(None)


def _by_run(
    verdicts: list["Verdict"], runs: list[dict[str, Any]], args: argparse.Namespace, refuse: _Refuse
) -> dict["RunName", "Verdict"]:
    from tallystick.importers.verdicts import match_runs

    matches = match_runs((verdict.name for verdict in verdicts), runs)
    judged: dict[RunName, Verdict] = {}
    for verdict in verdicts:
        found, name = matches[verdict.name], repr(verdict.name[-200:])
        if not found:
            refuse(verdict.line, f"{name} matches no run, by id or by the end of its source")
        elif len(found) > 1:
            some = ", ".join(f"{run} in {fleet}" for fleet, run in sorted(found)[:3])
            fix = "--fleet" if len(dict(found)) > 1 else "its id or more of its path"
            refuse(verdict.line, f"{name} matches {len(found)} runs, such as {some}; give {fix}")
        else:
            if (above := judged.get(found[0])) and above.wrong != verdict.wrong:
                warn(f"{args.file}, line {verdict.line}: overrules line {above.line} on {name}")
            judged[found[0]] = verdict
    return judged


def _changes(
    judged: dict["RunName", "Verdict"], earlier: list[dict[str, Any]], args: argparse.Namespace
) -> list[tuple[int, dict[str, Any]]]:
    """Leaves out what this judge has said already, unless it has been overruled since."""
    from tallystick.importers.fields import digest

    judge = args.reviewer or user_name()
    standing = {(row["fleet"], row["run"]): row for row in earlier}
    own = {
        (row["fleet"], row["run"]): row["wrong"]
        for row in earlier
        if (row["judge"], row["basis"]) == (judge, args.basis)
    }
    changes = []
    for (fleet, run), verdict in sorted(judged.items()):
        last = standing.get((fleet, run), {})
        if last.get("wrong") == own.get((fleet, run)) == verdict.wrong:
            continue
        event = {"type": "verdict.given", "fleet": fleet, "run": run, "wrong": verdict.wrong}
        event |= {"basis": args.basis, "by": judge}
        if verdict.minutes is not None:
            event["minutes"] = verdict.minutes
        if last and last["wrong"] != verdict.wrong:
            corrects_own_table = last["judge"] == judge and last["id"].startswith(_ID_PREFIX)
            if args.replace or corrects_own_table:
                event["replaces"] = last["seq"]
                warn(
                    f"{args.file}, line {verdict.line}: replaces {last['judge']}'s verdict on {run}"
                )
        # Naming the verdict that it follows lets a verdict be changed back.
        changes.append((verdict.line, {"id": _ID_PREFIX + digest(event, last.get("seq")), **event}))
    return changes
