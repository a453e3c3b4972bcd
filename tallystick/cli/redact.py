import sys

from click import argument

from tallystick.cli.common import location, opened, show, warn
from tallystick.cli.options import command, fleet_filter, option
from tallystick.ledger.errors import InputError, UsageError


@command()
@argument("ids", nargs=-1, metavar="[ID]...", help="the events whose content to erase")
@option("--run", help="erase the content of this run")
@option(
    "--containing",
    "text",
    help="erase the content that holds this text; - reads it from standard input",
)
@fleet_filter
@option("--note", help="why; kept as the content of the redaction's own entry")
def main(
    ids: tuple[str, ...], run: str | None, text: str | None, fleet: str | None, note: str | None
) -> int:
    from tallystick.operations.redact import erase_elsewhere, erase_from_log
    from tallystick.streams.client.connect import absolute_location
    from tallystick.streams.redaction import Redaction

    if text == "-":
        text = sys.stdin.read().rstrip("\r\n")
    if text == "" or bool(ids) == bool(run or text):
        raise UsageError("name what to erase: either event ids, or --run, --containing or both")
    if text and text in (note or ""):
        raise UsageError("--note holds the text, and would put it back")
    with opened() as ledger:
        where, ledger_id = absolute_location(location()), ledger.reader().ledger_id
        redaction = Redaction(where, ledger_id, fleet, run, text, frozenset(ids))
        outcomes = [erase_from_log(ledger, redaction, note)]
    outcomes += erase_elsewhere(redaction)
    erased = [line for outcome in outcomes for line in outcome.erased]
    left = [line for outcome in outcomes for line in outcome.left]
    if not (erased or left):
        raise InputError("no content matches, so nothing was erased")
    show(*erased)
    warn(*left)
    return 1 if left else 0
