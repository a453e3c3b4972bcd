import json
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from tallystick.cli import options
from tallystick.cli.certify import certify
from tallystick.cli.common import opened, show, warn
from tallystick.cli.options import flag, given, inherited, option
from tallystick.ledger.errors import InputError, UsageError
from tallystick.ledger.times import to_datetime

if TYPE_CHECKING:
    from tallystick.operations.audits import Auditor

_ANSWERS = {"r": "right", "w": "wrong", "s": "skip", "q": "quit"}
_fleet = inherited("--fleet", help="only this fleet (default: all)")
_reviewer = inherited("--reviewer", metavar="NAME", help="who judges (default: your user name)")
_format = inherited("--format", type=click.Choice(["text", "json"]), help="default: text")
_shared = options.together(_fleet, _reviewer, _format)
_confirm = flag("--confirm", help="take the errors that one person found, for a second verdict")
_whole = flag("--whole", help="open every step, and shorten nothing")


@click.group(cls=options.Group, invoke_without_command=True, epilog="With no command, it lists.")
@_shared
@click.pass_context
def main(ctx: click.Context) -> None:
    if ctx.invoked_subcommand is None:
        ctx.invoke(list_)


@main.command("list", help="List the runs that wait for an audit.")
@_shared
@_confirm
def list_(confirm: bool) -> None:
    from tallystick.render.tables import write_table

    with _auditor(confirm) as auditor:
        queue = [_blind(item) for item in auditor.queue()]
        if queue and given("--format") != "json":
            write_table(["fleet", "name"], ([*item.values()] for item in queue), sys.stdout)
            warn(f"{len(queue):,} to audit; `tallystick audit review` goes through them")
        else:
            _answer(queue, "Nothing waits for an audit.")
        _warn_of_withheld(auditor)


@main.command("show", help="Print a run as an auditor sees it.")
@click.argument(
    "name",
    required=False,
    metavar="[RUN]",
    help="its id or ticket (default: the next in the queue)",
)
@_shared
@_whole
@option("--step", type=click.IntRange(1), multiple=True, metavar="N", help="print only this step")
def show_(name: str | None, whole: bool, step: tuple[int, ...]) -> None:
    with _auditor() as auditor:
        if items := auditor.queue() if name is None else [auditor.find(name)]:
            _show_run(auditor, items[0], whole, step)
        else:
            _answer(None, "Nothing waits for an audit.")
            _warn_of_withheld(auditor)


@main.command(help="Record a verdict.")
@click.argument("name", metavar="RUN", help="its id or ticket")
@click.argument("verdict", type=click.Choice(["right", "wrong"]), help="what its result is")
@_shared
@options.minutes_option
@option("--kind", help="the kind of error, such as drift or catastrophe")
@option("--onset", help="where it went wrong: a step, an event's id, a checkpoint or a time")
@options.note_option
@options.basis_option
@options.replaces_option("change this verdict")
def record(name: str, verdict: str, onset: str | None, **fields: Any) -> None:
    wrong = verdict == "wrong"
    if not wrong and (fields["kind"] or onset):
        raise UsageError("--kind and --onset describe an error, so the verdict must be `wrong`")
    with _auditor() as auditor:
        item = auditor.find(name)
        step = int(onset) if onset and onset.isdecimal() else onset
        auditor.judge(item, wrong=wrong, onset=step, **fields)
    _answer(_blind(item) | {"wrong": wrong}, f"{item['name']} is recorded as {verdict}.")


@main.command(help="Read and judge runs one by one, timed.")
@_fleet
@_reviewer
@_confirm
@_whole
def review(confirm: bool, whole: bool) -> int:
    seen, judged, refused = set(), 0, 0
    with _auditor(confirm) as auditor:
        while queue := [item for item in auditor.queue() if item["ticket"] not in seen]:
            item = queue[0]
            seen.add(item["ticket"])
            material = _show_run(auditor, item, whole)
            started = time.monotonic()
            answer = _ask(len(queue), item["name"], material)
            if answer == "quit":
                break
            if answer != "skip":
                minutes = round((time.monotonic() - started) / 60, 3)
                try:
                    auditor.judge(item, wrong=answer == "wrong", minutes=minutes)
                    judged += 1
                except InputError as error:
                    warn(f"{item['name']}: {error}")
                    refused += 1
            auditor.refresh()
        print(f"Verdicts recorded: {judged:,}. Still waiting: {len(auditor.queue()):,}.")
        _warn_of_withheld(auditor)
    return 1 if refused else 0


@main.command(help="Hide copies of known errors in the queue, to test auditors.")
@_fleet
@_format
@option("--count", type=click.IntRange(1), default=20, metavar="N", help="how many")
@option("--from-fleet", metavar="FLEET", help="where the known errors are (default: the same)")
def plant(count: int, from_fleet: str | None) -> int:
    with _auditor() as auditor:
        planted, source = auditor.plant(count, from_fleet)
    _answer({"planted": planted}, f"Planted: {planted:,}.")
    if planted < count:
        warn(
            f"fleet {source} has no more delivered runs that are known to be wrong, whole and not "
            "yet copied; import some into a fleet of their own, and name it with --from-fleet"
        )
    return int(not planted)


@main.command(help="Count silent errors among the runs of one period.")
@_fleet
@_format
@options.when_option("--since", about="delivered at or after")
@options.when_option("--until", about="delivered before")
@option(
    "--sensitivity",
    type=options.number_between(1e-6, 1),
    metavar="SHARE",
    help="assume that audits catch this share of errors",
)
def estimate(since: int | None, until: int | None, sensitivity: float | None) -> None:
    from tallystick.render.wording import silent_headline

    start, end = (None if at is None else to_datetime(at) for at in (since, until))
    if start and end and start >= end:
        raise UsageError("--since must be before --until")
    with _auditor() as auditor:
        rows = auditor.estimate(start, end, sensitivity)
    if given("--format") == "json":
        print(json.dumps(rows))
        return
    for row in rows:
        figure, rest, detail = silent_headline(row)
        show(f"{row['fleet']}: {figure} {rest}. {detail}".rstrip())
        if row["pending"]:
            warn(f"{row['fleet']}: the period is not closed; audits pending: {row['pending']:,}")


main.add_command(certify)


@contextmanager
def _auditor(confirm: bool = False) -> Iterator["Auditor"]:
    from tallystick.operations.audits import Auditor
    from tallystick.queries.database import Database
    from tallystick.streams.client.envelope import user_name

    with opened() as ledger, Database(ledger.reader()) as database:
        database.require_fleet(fleet := given("--fleet"))
        yield Auditor(ledger, database, given("--reviewer") or user_name(), fleet, confirm)


def _answer(result: object, text: str) -> None:
    show(json.dumps(result) if given("--format") == "json" else text)


def _blind(item: dict[str, Any]) -> dict[str, Any]:
    """What an auditor may know of a queue's item: nothing that tells a canary from a run."""
    return {"fleet": item["fleet"], "name": item["name"]}


def _show_run(
    auditor: "Auditor", item: dict[str, Any], whole: bool, numbers: tuple[int, ...] = ()
) -> dict[str, Any]:
    """Prints the run's material, or only the steps with these `numbers`, and returns it."""
    from tallystick.render.material import describe_run, describe_steps

    material = auditor.material(item)
    if not numbers:
        _answer(_blind(item) | material, describe_run(item["name"], material, whole=whole))
    elif absent := set(numbers) - {step["number"] for step in material["steps"]}:
        raise InputError(f"{item['name']} has no step {min(absent)}")
    else:
        steps = [step for step in material["steps"] if step["number"] in numbers]
        _answer(_blind(item) | {"steps": steps}, describe_steps(material, numbers))
    return material


def _warn_of_withheld(auditor: "Auditor") -> None:
    """Someone who works alone would otherwise see an empty queue while audits are pending."""
    if withheld := auditor.withheld():
        warn(
            f"{withheld:,} more for another --reviewer: nobody gets a run that they have judged, "
            "or a copy of one"
        )


def _ask(left: int, name: str, material: dict[str, Any]) -> str:
    from tallystick.render.material import describe_run, describe_steps

    question = (
        f"\n{left:,} left. A number opens that step, and [a]ll the whole run.\n"
        "Is the result [r]ight or [w]rong? Or [s]kip, [q]uit: "
    )
    while True:
        print(question, end="", file=sys.stderr, flush=True)
        said = (sys.stdin.readline() or "quit").strip().lower()
        if said in (*_ANSWERS, *_ANSWERS.values()):
            return _ANSWERS[said[0]]
        if said in ("a", "all"):
            show(describe_run(name, material, whole=True))
        elif said.isdecimal() and len(said) < 10:
            show(describe_steps(material, {int(said)}) or f"{name} has no step {said}.")
