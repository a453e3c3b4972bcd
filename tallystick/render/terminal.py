"""The report in a terminal."""

import re
import sys
from collections.abc import Iterable, Iterator
from typing import Literal

from rich.cells import cell_len
from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.rule import Rule
from rich.table import Column, Table
from rich.text import Text

from tallystick.render import trends, wording
from tallystick.render.plots import plots, sparkline
from tallystick.render.text import counted, printable
from tallystick.render.wording import Row

_WIDEST = 110
_BAR_CELLS = 20
_SHOWN_ROWS = 5
_BAND_STYLES = {"low": "green", "medium": "yellow", "high": "red"}
_SHOWN_GROUPS = 12
_WIDEST_NAME = 40
_TONES = {"better": "green", "worse": "red", "": "dim"}
_ASCII = str.maketrans("░·▁▂▃▄▅▆▇█", ".._,-~=+*#")
_COMMAND = re.compile("`[^`]+`")


def print_report(report: Row) -> None:
    """Prints a report, or a summary."""
    console = Console(file=sys.stdout, highlight=False, markup=False, emoji=False)
    console.width = min(console.width, _WIDEST) if sys.stdout.isatty() else 100
    with console.capture() as captured:
        for row in report.get("damaged", ()):
            console.print(_prose(f"Left out of this report: {row['error']}.", "red"))
        if not report["fleets"] and "damaged" not in report:
            console.print("The ledger is empty. `tallystick import` or `append` fills it.")
        if "overall" in report:
            console.print(Group(*_summary(report)))
        else:
            for place, fleet in enumerate(report["fleets"]):
                console.line(bool(place))
                console.print(Group(*_fleet(fleet, trends.describe(report, fleet))))
    text = re.sub(" +$", "", captured.get(), flags=re.MULTILINE)
    sys.stdout.write(text.translate(_ASCII) if console.options.ascii_only else text)
    if "overall" in report:
        sys.stdout.writelines(_fleet_lines(trends.fleet_table(report)))


def _summary(summary: Row) -> Iterator[RenderableType]:
    yield Rule(Text(counted(len(summary["fleets"]), "fleet"), "bold"), align="left", style="dim")
    if overall := summary["overall"]:
        said = trends.describe(summary, overall)
        yield from _notes(overall, said)
        yield from _sections(
            {
                _title(said): _measures(said),
                "Over time": _over_time(plots(overall["series"])),
                "Groups": _groups(said),
            }
        )
    table = trends.fleet_table(summary)
    yield from _sections({table["title"]: [_prose(table["note"], "dim")]})


def _fleet_lines(table: Row) -> Iterator[str]:
    """Plain text, since rich takes seconds to lay out thousands of rows."""
    rows = [table["columns"], *([printable(name), *rest] for name, *rest in table["rows"])]
    first, *widths = (max(map(cell_len, column)) for column in zip(*rows, strict=True))
    for name, *figures in rows:
        padding = " " * (min(first, _WIDEST_NAME) - cell_len(name))
        yield "  ".join(["", name + padding, *map(str.rjust, figures, widths)]) + "\n"


def _notes(fleet: Row, said: Row) -> Iterator[RenderableType]:
    if said["period"]:
        yield Text(f"Period: {said['period']}", "bold")
    for note in said["notes"]:
        yield Text(note, "yellow")
    if note := wording.simulation_note(fleet):
        yield _text(note, "magenta")


def _fleet(fleet: Row, said: Row) -> Iterator[RenderableType]:
    size = f"{counted(fleet['runs'], 'run')}, {counted(fleet['entries'], 'entry')}"
    title = Text.assemble("Fleet ", _text(fleet["fleet"], "bold"), (f"  {size}", "dim"))
    yield Rule(title, align="left", style="dim")
    yield from _notes(fleet, said)
    period = said["period"]
    if waiting := wording.waiting_text(fleet, period):
        yield _prose(waiting, "yellow")
    sections: dict[str, Iterable[RenderableType]] = {
        _title(said): _measures(said) if period else (),
        "Over time": _over_time(plots(fleet["series"])),
        "Groups": _groups(said),
        "Silent errors": _silent_errors(fleet, period),
        "Runs": _runs(fleet),
        "Riskiest runs": _riskiest(fleet["riskiest"]),
        "Known errors": _errors(fleet["errors"]),
        said["judges_title"]: _judges(said["judges"]),
        "Spend": _spend(fleet["spend"], period),
        wording.of_no_period("Budgets", period): _budgets(fleet["budgets"]),
    }
    yield from _sections(sections)


def _sections(sections: dict[str, Iterable[RenderableType]]) -> Iterator[RenderableType]:
    for heading, lines in sections.items():
        if body := list(lines):
            yield Text()
            yield Text(heading, "bold cyan")
            yield Padding(Group(*body), (0, 0, 0, 2), expand=False)


def _title(said: Row) -> str:
    if said["previous"]:
        return "Beside the period before"
    return "In this period" if said["period"] else "In all"


def _measures(said: Row) -> Iterator[RenderableType]:
    if not said["previous"]:
        table = _grid("left", "right")
        for measure in said["measures"]:
            table.add_row(measure["label"], _amount(measure["now"]))
        yield table
        return
    table = _grid("left", "right", "right", "left", header=("", "this period", "before", "change"))
    for measure in said["measures"]:
        now, before = _amount(measure["now"]), _amount(measure["before"])
        table.add_row(measure["label"], now, before, _change(measure["change"]))
    yield table
    yield Text(f"The period before is {said['previous']}.", "dim")
    yield Text(said["about_noise"], "dim")


def _over_time(drawn: Row | None) -> Iterator[RenderableType]:
    if drawn is None:
        return
    table = _grid("left", "left", "left")
    for plot in drawn["plots"]:
        if any(mark["value"] is not None for mark in plot["marks"]):
            line = Text(sparkline(plot), "cyan")
            line.stylize("dim", 0, sum(mark["previous"] for mark in plot["marks"]))
            table.add_row(plot["label"], line, Text(f"0 to {plot['top']}", "dim"))
    yield table
    yield Text(f"Each mark is {drawn['step']}, from {drawn['first']} to {drawn['last']}.", "dim")


def _groups(said: Row) -> Iterator[RenderableType]:
    labels = [measure["label"] for measure in said["measures"]]
    for place, groups in enumerate(said["tables"]):
        table = _grid("left", "right", "right", "right", "right", header=("", *labels))
        table.columns[0].header = _text(groups["title"])
        for row in groups["rows"][:_SHOWN_GROUPS]:
            measures = row["measures"]
            name = _text(row["name"], "bold")
            if row["baseline"] and len(groups["rows"]) > 1:
                name = Text.assemble(name, (" (baseline)", "dim"))
            table.add_row(name, *(_amount(m["now"]) for m in measures))
            if said["previous"]:
                before = (_compared(m["change"], m["before"]["figure"]) for m in measures)
                table.add_row(Text("  before", "dim"), *before)
            if any(measure["against"]["verdict"] for measure in measures):
                against = (_compared(measure["against"]) for measure in measures)
                table.add_row(Text("  vs baseline", "dim"), *against)
        yield Padding(table, (bool(place), 0, 0, 0), expand=False)
        if (more := len(groups["rows"]) - _SHOWN_GROUPS) > 0:
            yield _prose(f"and {more:,} more with `--format html` or `json`", "dim")
    for note in said["group_notes"]:
        yield _prose(note, "dim")


def _amount(amount: Row) -> Text:
    interval = amount["interval"] and f"\n{amount['interval']}"
    return Text.assemble(amount["figure"], (interval, "dim"))


def _change(change: Row) -> Text:
    return Text(
        ", ".join(filter(None, [change["size"], change["verdict"]])), _TONES[change["tone"]]
    )


def _compared(change: Row, figure: str = "") -> Text:
    """The other's figure, or else the size of the difference, over what to make of it."""
    lines = [Text(figure or change["size"], "dim"), Text(change["verdict"], _TONES[change["tone"]])]
    return Text("\n").join(line for line in lines if line)


def _silent_errors(fleet: Row, period: str | None) -> Iterator[RenderableType]:
    silent = fleet["silent_errors"]
    figure, rest, detail = wording.silent_headline(silent, period, fleet["standings"]["running"])
    yield Text.assemble((figure, "bold"), f" {rest}.")
    if said := " ".join(filter(None, [detail, wording.evidence_text(silent)])):
        yield _text(said)
    for warning in silent["warnings"]:
        yield _prose(warning, "yellow")
    if advice := wording.audit_text(silent):
        yield _prose(advice + (":" if silent["to_audit"] else "."))
        for run in silent["to_audit"][:_SHOWN_ROWS]:
            yield _text(f"  {run}")
        if silent["to_audit"] and silent["pending"] > _SHOWN_ROWS:
            yield _text(f"  and {silent['pending'] - _SHOWN_ROWS:,} more", "dim")

    notes = _grid("label", "left")
    for place, case in enumerate(silent["what_if"]):
        notes.add_row("" if place else "if", _item(f"{case['if']}: {wording.count_text(case)}"))
    for place, assumption in enumerate(silent["assumptions"]):
        notes.add_row("" if place else "assumes", _item(assumption, "dim"))
    if notes.row_count:
        yield Padding(notes, (1, 0, 0, 0), expand=False)


def _runs(fleet: Row) -> Iterator[RenderableType]:
    if not fleet["runs"]:
        return
    yield _text(wording.runs_text(fleet))
    table = _grid("left", "right", "right", "left", header=("band", "now", "at peak", ""))
    for band, style in _BAND_STYLES.items():
        now, peak = fleet["bands"][band], fleet["peak_bands"][band]
        table.add_row(Text(band, style), f"{now:,}", f"{peak:,}", _bar(peak / fleet["runs"], style))
    yield table


def _riskiest(runs: list[Row]) -> Iterator[RenderableType]:
    table = _grid("right", "left")
    for run in runs[:_SHOWN_ROWS]:
        style = _BAND_STYLES[run["band"]]
        about = ", ".join(filter(None, [run["band"], wording.standing(run), run["agent"]]))
        name = Text.assemble(_text(run["run"], "bold"), _text(f"  {about}", "dim"))
        table.add_row(Text(f"{run['risk']:.2f}", style), Group(name, _text(run["reason"] or "")))
    if runs:
        yield table


def _errors(kinds: list[Row]) -> Iterator[RenderableType]:
    header = ("kind", "caught before delivery", "escaped", "of which never left low")
    table = _grid("left", "right", "right", "right", header=header)
    for kind in kinds:
        counts = (f"{kind[name]:,}" for name in ("caught", "escaped", "escaped_unsignalled"))
        table.add_row(_text(kind["kind"] or "unclassified"), *counts)
    if kinds:
        yield table


def _judges(judges: list[list[str]]) -> Iterator[RenderableType]:
    table = _grid("left", "left")
    for name, text in judges:
        table.add_row(_text(name, "bold"), text)
    if judges:
        yield table


def _spend(spend: Row, period: str | None) -> Iterator[RenderableType]:
    figure, rest, detail = wording.spend_headline(spend, period)
    yield Text.assemble((figure, "bold"), " " if figure else "", f"{rest}. {detail}")
    for note in wording.cost_notes(spend):
        yield _text(note, "yellow")
    used = _grid("label", "left")
    for label, text in wording.usage(spend):
        used.add_row(label, text)
    if used.row_count:
        yield used

    table = _grid("label", "left", "right", "left", "left")
    for split in ("purpose", "model", "agent"):
        for place, share in enumerate(wording.shares(spend, split)):
            bar = "" if share.fraction is None else _bar(share.fraction, "cyan")
            table.add_row("" if place else split, _text(share.name), share.usd, bar, share.other)
    if table.row_count:
        yield Padding(table, (1, 0, 0, 0), expand=False)


def _budgets(budgets: list[Row]) -> Iterator[RenderableType]:
    table = _grid("left", "left")
    for budget in budgets[: 2 * _SHOWN_ROWS]:
        what, spent, outlook = wording.budget_texts(budget)
        share = wording.budget_share(budget)
        gauge = Text.assemble(_bar(share, "red" if share >= 0.9 else "cyan"), f"  {spent}")
        table.add_row(_text(what), Group(gauge, Text(outlook, "dim")) if outlook else gauge)
    if budgets:
        yield table
    if len(budgets) > table.row_count:
        yield _prose(f"and {len(budgets) - table.row_count:,} more in the view `budgets`", "dim")


def _grid(*kinds: Literal["label", "left", "right"], header: tuple[str, ...] = ()) -> Table:
    columns = [
        Column(name, style="dim", min_width=7, no_wrap=True)
        if kind == "label"
        else Column(name, justify=kind, overflow="fold", no_wrap=kind == "right")
        for kind, name in zip(kinds, header or [""] * len(kinds), strict=True)
    ]
    return Table(*columns, box=None, pad_edge=False, show_header=bool(header), header_style="dim")


def _item(text: str, style: str = "") -> Table:
    item = Table.grid(padding=(0, 1))
    item.add_row(Text("-", "dim"), _prose(text, style))
    return item


def _bar(share: float, style: str) -> Text:
    """Anything above nothing gets a cell."""
    cells = max(round(share * _BAR_CELLS), share > 0)
    return Text.assemble(("█" * cells, style), ("░" * (_BAR_CELLS - cells), "dim"), no_wrap=True)


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style, overflow="fold")


def _prose(text: str, style: str = "") -> Text:
    prose = _text(text, style)
    prose.highlight_regex(_COMMAND, "cyan")
    return prose
