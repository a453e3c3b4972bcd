"""The report as plain data, with its caveats in words. The terminal, page and console show it."""

from collections.abc import Iterator

from tallystick.queries.caveats import Caveats, WhatIf
from tallystick.queries.database import Database
from tallystick.queries.estimator import FEWEST_CAUGHT
from tallystick.queries.period import Grouping, Period
from tallystick.queries.report import report_figures
from tallystick.queries.sample import Sensitivity
from tallystick.queries.scope import Row
from tallystick.render.text import counted


def build_report(
    database: Database,
    fleet: str | None = None,
    period: Period | None = None,
    grouping: Grouping | None = None,
) -> Row:
    """The report, of which every value is one that JSON can hold."""
    report = report_figures(database, fleet, period or Period(), grouping)
    for figures in (row["silent_errors"] for row in report["fleets"]):
        caveats: Caveats = figures.pop("caveats")
        figures["what_if"] = list(map(_what_if, caveats.what_ifs))
        figures["assumptions"] = list(_assumptions(figures, caveats))
        figures["warnings"] = list(_warnings(caveats.sensitivity, caveats.worst_auditor))
    return report


def _what_if(case: WhatIf) -> Row:
    if case.pending_wrong:
        supposed = f"the {counted(case.pending_wrong, 'pending audit')} all found an error"
    else:
        supposed = f"audits catch only {case.sensitivity:.0%} of errors"
    return {"if": supposed, **case.errors._asdict()}


def _assumptions(figures: Row, caveats: Caveats) -> Iterator[str]:
    """`figures` is a fleet's row of `silent_errors`, with what its verdicts rest on."""
    if not figures["judged"]:
        return
    yield _about_sensitivity(caveats.sensitivity)
    if figures["unconfirmed"]:
        yield (
            f"Every verdict of wrong is true. Without a second verdict: "
            f"{figures['unconfirmed']:,} of {figures['found']:,} "
            "(`tallystick audit review --confirm`)."
        )
    exact = figures["low"] == figures["high"] and figures["judged"] == figures["delivered"]
    if figures["estimate"] is None or exact:
        return
    if caveats.uses_opinions:
        yield "Judges' opinions narrow the interval. Audits correct them, so they need not be true."
    if figures["pending"]:
        yield "Audits still pending are as likely to find an error as the finished ones."
    if figures["unsampled"]:
        yield (
            f"No audit speaks for {counted(figures['unsampled'], 'run')}: they get the others' "
            "rate in the estimate, and all count as wrong in the upper limit."
        )
    if figures["unweighted"]:
        yield (
            f"Reports and hand-picked audits ({counted(figures['unweighted'], 'run')}) bound "
            "the count, but stand for no other run."
        )
    yield "The interval holds for one look. To gate a release, use `tallystick audit certify`."


def _about_sensitivity(sensitivity: Sensitivity) -> str:
    if sensitivity.perfect:
        return (
            "An audit finds every error (declared, not measured), so these are the errors that "
            "an audit would detect. `tallystick audit plant` measures it."
        )
    if not sensitivity.canaries:
        return (
            f"An audit finds {sensitivity.declared:.0%} of errors (declared, not measured). "
            "`tallystick audit plant` measures it."
        )
    return (
        f"Real errors are as easy to find as the canaries, of which auditors caught "
        f"{sensitivity.caught:,} of {sensitivity.canaries:,} over all time. Errors that no auditor "
        "can see are not counted."
    )


def _warnings(sensitivity: Sensitivity, worst: Row | None) -> Iterator[str]:
    if sensitivity.canaries and sensitivity.caught < FEWEST_CAUGHT:
        yield (
            f"Until auditors have caught {FEWEST_CAUGHT} canaries, any delivered run may be "
            "wrong for all that they can show."
        )
    if worst:
        yield (
            f"Auditors differ: {worst['reviewer']} caught {worst['caught']} of "
            f"{counted(worst['canaries'], 'canary')}. The estimate gives them all one catch rate; "
            "see the view `reviewers`."
        )
