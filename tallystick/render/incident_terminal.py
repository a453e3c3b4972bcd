"""An incident, or the difference between two branches, as text."""

from collections.abc import Iterator

from tallystick.render import incident_wording as wording
from tallystick.render.incident_wording import Row, Rows
from tallystick.render.text import counted

_SUSPECT_SHOWN = 15
_FILES_SHOWN = 100
_TIMELINE_SHOWN = 60


def incident_lines(incident: Row, notable: Rows, *, everything: bool) -> Iterator[str]:
    run = incident["standing"]

    def line(row: Row) -> str:
        whose = "" if row["run"] == run["run"] else f"[{row['run']}] "
        return f"  {row['at'][11:19]}  #{row['seq']:<6} step {row['step']:<4} {whose}{row['text']}"

    def some(rows: Rows, room: int) -> Iterator[str]:
        if everything or len(rows) <= room:
            yield from map(line, rows)
            return
        yield from map(line, rows[: room // 2])
        yield f"  … {len(rows) - room // 2 * 2:,} more; --all shows them"
        yield from map(line, rows[-(room // 2) :])

    as_of = "" if incident["as_of"] is None else f", as of entry {incident['as_of']}"
    about = filter(None, [f"fleet {incident['fleet']}", run["agent"], wording.origin_text(run)])
    yield f"Run {run['run']} ({', '.join(about)}){as_of}"
    if incident["simulated"]:
        yield "  Simulated: no real agent made this run."
    yield f"  {wording.summary_text(run)}"
    if note := wording.mode_text(incident["mode"]):
        yield f"  {note}"
    if incident["task"]:
        yield f"  task: {incident['task']}"
    if incident["risk_reason"]:
        yield f"  risk: {incident['risk_reason']}"

    if incident["judgements"]:
        yield "\nVerdict and opinions"
        yield from map(line, incident["judgements"])

    yield f"\n{wording.signal_heading(incident)}"
    signal = incident["first_signal"]
    yield line(signal) if signal else f"  {wording.no_signal_text(run['wrong'])}"
    if incident["evidence"]:
        yield "  which rests on:"
        yield from map(line, incident["evidence"])

    if incident["findings"]:
        yield "\nWhat its checks found"
    for check in incident["findings"]:
        yield line(check)
        yield from (f"    | {text}" for text in check["found"].splitlines())

    yield "\nLast good checkpoint"
    if good := incident["last_good_checkpoint"]:
        yield line(good) + (f" ({good['ref']})" if good["ref"] else "")
    else:
        yield f"  {wording.no_checkpoint_text(incident['troubled'])}"
    if later := incident["suspect_checkpoints"]:
        yield f"  {wording.suspect_checkpoints_text(len(later))}"

    if incident["suspect"]:
        yield "\nSuspect since then"
        if incident["suspect_files"]:
            files = incident["suspect_files"]
            shown = files if everything else files[:_FILES_SHOWN]
            more = f" and {len(files) - len(shown):,} more" if shown != files else ""
            yield f"  files: {', '.join(shown)}{more}"
        yield from some(incident["suspect"], _SUSPECT_SHOWN)
    if incident["approvals"]:
        yield "\nApprovals"
    for approval in incident["approvals"]:
        yield line(approval)
        yield from (
            f"      {text}" for text in [wording.approval_text(approval), approval["edit"]] if text
        )
    if incident["relatives"]:
        yield "\nForks and child runs"
    for relative in incident["relatives"]:
        origin = wording.origin_text(relative)
        yield f"  {relative['run']}: {origin}; {wording.summary_text(relative)}"

    yield "\nCost" + (", with forks and child runs" if incident["relatives"] else "")
    costs = wording.cost_lines(incident["spend"])
    yield from [f"  {purpose:<8}{cost}" for purpose, cost in costs] or ["  None was recorded."]

    rows = incident["timeline"] if everything else notable
    routine = len(incident["timeline"]) - len(rows)
    left_out = f"; --all adds {counted(routine, 'routine entry')}" if routine else ""
    yield f"\nTimeline (UTC, from {wording.first_day(incident)}{left_out})"
    yield from some(rows, _TIMELINE_SHOWN)


def difference_lines(difference: Row) -> Iterator[str]:
    sides = difference["branches"]
    suites = sorted({suite for side in sides for suite in side["checks"]})
    passed = {True: "passed", False: "FAILED", None: None}
    table: dict[str, list[object]] = {
        "": [side["run"] for side in sides],
        "origin": [wording.origin_text(side) for side in sides],
        **{name: [side[name] for side in sides] for name in ("state", "band")},
        "risk": [side["risk"] and f"{side['risk']:.2f}" for side in sides],
        "steps since they parted": [f"{s['steps']}, {s['failed_steps']} failed" for s in sides],
        "USD in all": [side["usd"] for side in sides],
        **{f"check {name}": [passed[s["checks"].get(name)] for s in sides] for name in suites},
        "result": [side["result"] for side in sides],
        "last checkpoint": [side["checkpoint"] for side in sides],
    }
    cells = {name: ["-" if v in (None, "") else str(v) for v in row] for name, row in table.items()}
    width = max(len(one) for one, _ in cells.values())
    for name, (one, other) in cells.items():
        yield f"{'*' if name and one != other else ' '} {name:<24}{one:<{width}}  {other}"
    for side, files in zip(sides, difference["files_only_in"], strict=True):
        if files:
            yield f"\nWritten only by {side['run']}: {', '.join(files)}"
    if difference["files_in_both"]:
        yield f"\nWritten by both: {', '.join(difference['files_in_both'])}"
    if difference["git_diff"] is not None:
        yield "\n" + (difference["git_diff"] or "Their last checkpoints hold the same files.")
