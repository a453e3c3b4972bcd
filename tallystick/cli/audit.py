"""`tallystick audit`: hands out the drawn runs, records verdicts, and plants canaries."""

import argparse
import json
import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

from tallystick.cli.common import opened, record, warn
from tallystick.cli.main import add_ledger_option
from tallystick.cli.numbers import amount, number_between
from tallystick.cli.reviewing import add_replaces_option
from tallystick.cli.verdicts import add_basis_option
from tallystick.ledger.errors import InputError, UsageError
from tallystick.ledger.times import parse_time, to_datetime
from tallystick.render.text import printable
from tallystick.streams.client.envelope import new_event, user_name

if TYPE_CHECKING:
    from tallystick.queries.database import Database
    from tallystick.streams.client.connection import Connection

_ANSWERS = {"r": "right", "w": "wrong", "s": "skip", "q": "quit"}
_SHARED: dict[str, dict[str, Any]] = {
    "--fleet": {"help": "only this fleet (default: all)"},
    "--reviewer": {"metavar": "NAME", "help": "who judges (default: your user name)"},
    "--format": {"choices": ["text", "json"], "help": "default: text"},
}


def configure(parser: argparse.ArgumentParser) -> None:
    _add_shared(parser, _SHARED)
    parser.set_defaults(act=_list, fleet=None, reviewer=None, format="text", confirm=False)
    commands = parser.add_subparsers(metavar="COMMAND", help="default: list")

    def command(name: str, act: object, about: str, without: str = "") -> Any:
        sub = commands.add_parser(name, help=about, description=about)
        add_ledger_option(sub)
        _add_shared(sub, [flag for flag in _SHARED if flag != without])
        sub.set_defaults(act=act)
        return sub.add_argument

    confirm = "take the errors that one person found, for a second opinion"
    whole = "do not shorten long steps"
    add = command("list", _list, "list the runs that wait for an audit")
    add("--confirm", action="store_true", help=confirm)

    add = command("review", _review, "read and judge runs one by one, timed", without="--format")
    add("--confirm", action="store_true", help=confirm)
    add("--whole", action="store_true", help=whole)

    add = command("show", _show, "print a run as an auditor sees it")
    add("name", nargs="?", metavar="RUN", help="its id or ticket (default: the next in the queue)")
    add("--whole", action="store_true", help=whole)

    add = command("record", _record, "record a verdict")
    add("name", metavar="RUN", help="its id or ticket")
    add("verdict", choices=["right", "wrong"], help="what its result is")
    add("--minutes", type=amount, metavar="M", help="your time on this, charged to the budget")
    add("--kind", help="the kind of error, such as drift or catastrophe")
    add("--onset", help="where it went wrong: a step, an event's id, a checkpoint or a time")
    add("--note", metavar="TEXT", help="why, for the record")
    add_basis_option(add)
    add_replaces_option(add, "change this verdict")

    about = "hide copies of known errors in the queue, to test auditors"
    add = command("plant", _plant, about, without="--reviewer")
    add("--count", type=int, default=20, metavar="N", help="how many (default: 20)")
    add("--from-fleet", metavar="FLEET", help="where the known errors are (default: the same)")

    about = "count silent errors among the runs of one period"
    add = command("estimate", _estimate, about, without="--reviewer")
    add("--since", type=_time, metavar="TIME", help="delivered at or after, as 2026-03-01T00:00Z")
    add("--until", type=_time, metavar="TIME", help="delivered before")
    add(
        "--sensitivity",
        type=number_between(1e-6, 1),
        metavar="SHARE",
        help="assume that audits catch this share of errors",
    )


def _add_shared(parser: argparse.ArgumentParser, flags: Iterable[str]) -> None:
    """Without a default, an option that came before the subcommand is not overwritten."""
    for flag in flags:
        parser.add_argument(flag, default=argparse.SUPPRESS, **_SHARED[flag])


def _time(text: str) -> datetime:
    try:
        return to_datetime(parse_time(text))
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


@dataclass(frozen=True, slots=True)
class _Desk:
    ledger: "Connection"
    database: "Database"
    args: argparse.Namespace
    reviewer: str

    def queue(self) -> list[dict[str, Any]]:
        from tallystick.queries.audit import audit_queue

        return audit_queue(self.database, self.args.fleet, self.reviewer, confirm=self.args.confirm)

    def warn_of_withheld(self) -> None:
        """Someone who works alone would otherwise see an empty queue while audits are pending."""
        from tallystick.queries.audit import audit_queue

        everyone = audit_queue(self.database, self.args.fleet, confirm=self.args.confirm)
        if withheld := len(everyone) - len(self.queue()):
            warn(
                f"{withheld:,} more for another --reviewer: nobody gets a run that they have "
                "judged, or a copy of one"
            )

    def find(self) -> dict[str, Any]:
        from tallystick.queries.audit import find_ticket

        return find_ticket(self.database, self.args.name, self.args.fleet)

    def show(self, item: dict[str, Any]) -> None:
        from tallystick.queries.audit import audit_material
        from tallystick.render.material import describe_run

        material = audit_material(self.ledger.reader(), self.database, item["fleet"], item["run"])
        if self.args.format == "json":
            print(json.dumps(_blind(item) | material))
        else:
            print(describe_run(item["name"], material, whole=self.args.whole))

    def standing_verdict(self, item: dict[str, Any]) -> int:
        query = "SELECT seq FROM staging.judgements WHERE fleet = ? AND run = ?"
        [row] = self.database.rows(query, [item["fleet"], item["run"]])
        return int(row["seq"])

    def judge(self, item: dict[str, Any], **verdict: object) -> None:
        from tallystick.streams.client.connection import Sender

        where = {"fleet": item["fleet"], "run": item["run"]}
        event = new_event("verdict.given", **where, by=self.reviewer, **verdict)
        record(self.ledger, [event], Sender(self.reviewer))


def run(args: argparse.Namespace) -> int:
    from tallystick.queries.database import Database

    with opened(args) as ledger, Database(ledger.reader()) as database:
        database.require_fleet(args.fleet)
        code: int = args.act(_Desk(ledger, database, args, args.reviewer or user_name()))
    return code


def _blind(item: dict[str, Any]) -> dict[str, Any]:
    return {"fleet": item["fleet"], "name": item["name"]}


def _list(desk: _Desk) -> int:
    from tallystick.render.tables import write_table

    queue = [_blind(item) for item in desk.queue()]
    if desk.args.format == "json":
        print(json.dumps(queue))
    elif queue:
        write_table(["fleet", "name"], ([*item.values()] for item in queue), sys.stdout)
        warn(f"{len(queue):,} to audit; `tallystick audit review` goes through them")
    else:
        print("Nothing waits for an audit.")
    desk.warn_of_withheld()
    return 0


def _show(desk: _Desk) -> int:
    items = desk.queue() if desk.args.name is None else [desk.find()]
    if items:
        desk.show(items[0])
    else:
        print("null" if desk.args.format == "json" else "Nothing waits for an audit.")
        desk.warn_of_withheld()
    return 0


def _record(desk: _Desk) -> int:
    args, item = desk.args, desk.find()
    if args.verdict == "right" and (args.kind or args.onset):
        raise UsageError("--kind and --onset describe an error, so the verdict must be `wrong`")
    desk.judge(
        item,
        wrong=args.verdict == "wrong",
        basis=args.basis,
        minutes=args.minutes,
        kind=args.kind,
        onset=int(args.onset) if args.onset and args.onset.isdecimal() else args.onset,
        note=args.note,
        replaces=args.replaces,
    )
    if args.format == "json":
        print(json.dumps(_blind(item) | {"wrong": args.verdict == "wrong"}))
    else:
        print(printable(f"{item['name']} is recorded as {args.verdict}."))
    return 0


def _review(desk: _Desk) -> int:
    seen, judged, refused = set(), 0, 0
    while queue := [item for item in desk.queue() if item["ticket"] not in seen]:
        item = queue[0]
        seen.add(item["ticket"])
        desk.show(item)
        started = time.monotonic()
        answer = _ask(f"{len(queue):,} left. Is the result [r]ight or [w]rong? Or [s]kip, [q]uit: ")
        if answer == "quit":
            break
        if answer != "skip":
            minutes = round((time.monotonic() - started) / 60, 3)
            # A second opinion is asked for in order to confirm or overturn the verdict that stands.
            overturns = desk.args.confirm and answer == "right"
            replaces = desk.standing_verdict(item) if overturns else None
            try:
                desk.judge(item, wrong=answer == "wrong", minutes=minutes, replaces=replaces)
                judged += 1
            except InputError as error:
                warn(f"{item['name']}: {error}")
                refused += 1
        # Others work through the same queue. Asking for the reader catches up with a remote log.
        desk.ledger.reader()
        desk.database.refresh()
    print(f"Verdicts recorded: {judged:,}. Still waiting: {len(desk.queue()):,}.")
    desk.warn_of_withheld()
    return 1 if refused else 0


def _ask(question: str) -> str:
    while True:
        print(f"\n{question}", end="", file=sys.stderr, flush=True)
        said = (sys.stdin.readline() or "quit").strip().lower()
        if said in (*_ANSWERS, *_ANSWERS.values()):
            return _ANSWERS[said[0]]


def _plant(desk: _Desk) -> int:
    from tallystick.queries.audit import canary_events, known_errors
    from tallystick.streams.client.connection import Sender

    args, database = desk.args, desk.database
    if args.fleet is None and len(database.fleets) != 1:
        raise UsageError("say with --fleet where to plant")
    if args.count < 1:
        raise UsageError("--count must be at least 1")
    fleet = args.fleet or database.fleets[0]
    source = args.from_fleet or fleet
    database.require_fleet(source)
    reader, planted = desk.ledger.reader(), 0
    for original in known_errors(database, source, fleet):
        if planted < args.count and (
            events := canary_events(reader, database, source, original, fleet)
        ):
            # As history, a canary meets no gate, cap or timer.
            record(desk.ledger, events, Sender(desk.reviewer, mode="imported"))
            planted += 1
    print(json.dumps({"planted": planted}) if args.format == "json" else f"Planted: {planted:,}.")
    if planted < args.count:
        warn(
            f"fleet {source} has no more delivered runs that are known to be wrong, whole and not "
            "yet copied; import some into a fleet of their own, and name it with --from-fleet"
        )
    return int(not planted)


def _estimate(desk: _Desk) -> int:
    from tallystick.queries.estimator import Sensitivity, summarise
    from tallystick.render import wording

    args = desk.args
    if args.since and args.until and args.since >= args.until:
        raise UsageError("--since must be before --until")
    rows = [
        {"fleet": fleet}
        | summarise(
            sample.strata, Sensitivity(args.sensitivity) if args.sensitivity else sample.sensitivity
        )
        for fleet, sample in desk.database.samples_between(args.since, args.until).items()
        if args.fleet in (None, fleet)
    ]
    if args.format == "json":
        print(json.dumps(rows))
        return 0
    for row in rows:
        figure, rest, detail = wording.silent_headline(row)
        print(printable(f"{row['fleet']}: {figure} {rest}. {detail}".rstrip()))
        if row["pending"]:
            warn(f"{row['fleet']}: the period is not closed; audits pending: {row['pending']:,}")
    return 0
