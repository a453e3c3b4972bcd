import sys
from typing import TYPE_CHECKING

from click import argument

from tallystick.cli.common import location, opened, queried, show, warn
from tallystick.cli.options import command, flag, fleet_filter, option, when_option
from tallystick.ledger.errors import InputError, UsageError

if TYPE_CHECKING:
    from tallystick.streams.redaction import Outcome


@command()
@argument("ids", nargs=-1, metavar="[ID]...", help="the events whose content to erase")
@option("--run", help="erase the content of this run")
@option(
    "--containing",
    "text",
    help="erase the content that holds this text; - reads it from standard input",
)
@when_option("--before", about="erase the content of the runs that finished before then")
@flag("--expired", help="erase what each fleet's retention.content_days no longer keeps")
@fleet_filter
@option("--note", help="why; kept as the content of the redaction's own entry")
def main(
    ids: tuple[str, ...],
    run: str | None,
    text: str | None,
    before: int | None,
    expired: bool,
    fleet: str | None,
    note: str | None,
) -> int:
    from tallystick.operations.redact import erase_elsewhere, erase_from_log
    from tallystick.streams.client.connect import absolute_location
    from tallystick.streams.redaction import Redaction

    if text == "-":
        text = sys.stdin.read().rstrip("\r\n")
    if text == "" or sum([bool(ids), bool(run or text), before is not None, expired]) != 1:
        raise UsageError(
            "name what to erase: event ids; --run, --containing or both; --before; or --expired"
        )
    if text and text in (note or ""):
        raise UsageError("--note holds the text, and would put it back")
    with opened() as ledger:
        where, ledger_id = absolute_location(location()), ledger.reader().ledger_id
        redaction = Redaction(where, ledger_id, fleet, run, text, frozenset(ids))
        if before is not None or expired:
            from tallystick.operations.retention import erase_before, policy_cutoffs

            with queried(fleet, by_fleet=True) as database:
                if before is None:
                    cutoffs = policy_cutoffs(database, fleet)
                else:
                    cutoffs = dict.fromkeys([fleet] if fleet else database.fleets, before)
                outcomes, kept = erase_before(ledger, database, cutoffs, redaction, note)
                status = _tell(outcomes, _KEPT if expired and not cutoffs else _NONE_SO_OLD)
                warn(*kept)
                return status
        outcomes = [erase_from_log(ledger, redaction, note)]
    outcomes += erase_elsewhere(redaction)
    if not any(outcome.erased or outcome.left for outcome in outcomes):
        raise InputError("no content matches, so nothing was erased")
    return _tell(outcomes)


_NONE_SO_OLD = "No run that finished before then has content."
_KEPT = "No fleet sets retention.content_days, so all content is kept."


def _tell(outcomes: "list[Outcome]", otherwise: str = "") -> int:
    erased = [line for outcome in outcomes for line in outcome.erased]
    left = [line for outcome in outcomes for line in outcome.left]
    show(*(erased if erased or left else [otherwise]))
    warn(*left)
    return 1 if left else 0
