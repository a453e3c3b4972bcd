"""What `verify` established, as lines for a terminal."""

from collections.abc import Iterator, Sequence

from tallystick.ledger.bundle import BundleResult, claims
from tallystick.ledger.verify import FleetResult

_MOST_PROBLEMS = 20


def bundle_lines(checked: BundleResult) -> Iterator[str]:
    head, count = checked.seal.head, len(checked.runs)
    runs = ", ".join(sorted(checked.runs)) if count < 6 else f"{count:,} runs"
    yield f"ok      fleet {head.fleet}: {checked.entries:,} of {head.size:,} entries ({runs})"
    if checked.without_content:
        yield f"        entries whose content was withheld or redacted: {checked.without_content:,}"
    for title, sentences in claims(whole=checked.whole, anchored=checked.anchored).items():
        yield f"\n{'It proves' if title == 'proves' else 'It does not prove'}:"
        yield from (f"  - {sentence}" for sentence in sentences)


def ledger_lines(
    fleets: Sequence[FleetResult], problems: Sequence[str], *, has_anchors: bool
) -> Iterator[str]:
    for fleet in fleets:
        yield from _fleet_lines(fleet)
    yield from (f"FAILED  {problem}" for problem in problems)
    if not fleets:
        yield "The ledger has no entries."
    if not has_anchors or any(fleet.anchored is None and not fleet.problems for fleet in fleets):
        yield (
            "Without an anchor, verify cannot know whether the last entries were cut off, or "
            "whether someone with the key rewrote the log.\nKeep the output of `tallystick seal` "
            "somewhere else, and pass it as --anchor."
        )


def _fleet_lines(fleet: FleetResult) -> Iterator[str]:
    for problem in fleet.problems[:_MOST_PROBLEMS]:
        yield f"FAILED  fleet {fleet.fleet}: {problem}"
    if len(fleet.problems) > _MOST_PROBLEMS:
        yield f"        and {len(fleet.problems) - _MOST_PROBLEMS:,} more"
    if fleet.problems:
        return
    if fleet.anchored is None:
        anchored = "no anchor"
    elif fleet.anchored == fleet.entries:
        anchored = "all match the anchor"
    else:
        anchored = f"the first {fleet.anchored:,} match the anchor, which cannot speak for the rest"
    redacted = f", {fleet.redacted:,} redacted" if fleet.redacted else ""
    yield f"ok      fleet {fleet.fleet}: {fleet.entries:,} entries{redacted}; {anchored}"
