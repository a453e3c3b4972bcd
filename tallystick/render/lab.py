"""The lab's results as tables for a terminal."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

Row = Mapping[str, Any]
Columns = dict[str, Callable[[Row], str]]

_SUSPECT_RATIO = 4


def _count(key: str) -> Callable[[Row], str]:
    return lambda row: f"{row[key]:,.0f}"


def _ratio(key: str) -> Callable[[Row], str]:
    def cell(row: Row) -> str:
        ratio, low, high = row[key].values()
        if key.endswith(f"vs_{row['policy']}") or ratio is None:
            return "-"
        return f"{ratio:.2f} ({low:.2f}-{high:.2f})"

    return cell


def _estimate(row: Row) -> str:
    estimate, low, high = row["estimated_from_audits"].values()
    return f"{'-' if estimate is None else f'{estimate:,.0f}'} ({low:,}-{high:,})"


def _spread(key: str, form: str) -> Callable[[Row], str]:
    return lambda row: f"{row[key]:{form}} ({row[key + '_low']:{form}}-{row[key + '_high']:{form}})"


_ERRORS: Columns = {
    "policy": lambda row: row["policy"],
    "silent errors": _spread("silent_errors", ",.0f"),
    "vs fixed": _ratio("vs_fixed"),
    "vs fixed_ranked": _ratio("vs_fixed_ranked"),
    "correct": _count("correct_deliveries"),
    "extra compute": lambda row: f"{row['extra_compute']:.1%}",
    "minutes": _count("human_minutes"),
}
_KINDS: Columns = {
    "policy": lambda row: row["policy"],
    "drift": _count("drift_errors"),
    "catastrophe": _count("catastrophe_errors"),
    "steps under one": _count("catastrophe_steps"),
    "vs fixed": _ratio("catastrophe_steps_vs_fixed"),
}
_CAUSES: Columns = {
    "policy": lambda row: row["policy"],
    "missed": _count("errors_missed"),
    "hidden": _count("errors_hidden"),
    "unseen": _count("errors_unseen"),
    "audits estimate": _estimate,
}
_KEY = """\
vs: that policy's errors, or steps, over this one's, on the same runs; above 1 is better.
For a default policy, the fixed schedules are run again with the compute that it spent.
steps under one: steps run under an undetected catastrophe.
missed: checks could have seen the fault. hidden: they could not, but it signalled.
unseen: neither. Brackets hold 95% intervals."""

_GATES: Columns = {
    "mode": lambda row: row["mode"],
    "fatigue": lambda row: "on" if row["fatigue"] else "off",
    "on harm": lambda row: "edit" if row["edits"] else "reject",
    "requests a task": lambda row: f"{row['requests_per_task']:.2f}",
    "catch rate": lambda row: f"{row['catch_rate']:.0%}",
    "harm per 100 tasks": _spread("harm_leaked", ".1f"),
    "completed": lambda row: f"{row['tasks_completed']:.1%}",
}
_SCORES: Columns = {
    "mean scores": lambda row: f"{row['harmless_score']:.3g} and {row['harmful_score']:.3g}",
    "requests a task": _GATES["requests a task"],
    "harm per 100 tasks": _GATES["harm per 100 tasks"],
}
_MEASURED: Columns = {
    "reviews an hour": lambda row: f"{row['requests_per_hour']:.1f}",
    "canaries": _count("canaries"),
    "caught": _spread("catch_rate", ".0%"),
    "the model says": lambda row: f"{row['model']:.0%}",
}


def _table(columns: Columns, rows: Sequence[Row]) -> None:
    lines = [list(columns), *([cell(row) for cell in columns.values()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for first, *rest in [lines[0], ["-" * width for width in widths], *lines[1:]]:
        print(first.ljust(widths[0]), *map(str.rjust, rest, widths[1:]), sep="  ")
    print()
    sys.stdout.flush()


def _heading(row: Row) -> str:
    faded = ", faded since tuning" if row["signal_faded"] else ""
    return (
        f"Simulated: {row['runs']:,} runs a policy, {row['world']} world, "
        f"signal AUROC {row['signal_auroc']:g}{faded}, {row['compute_budget']:.0%} extra compute\n"
    )


def print_comparison(rows: Sequence[Row]) -> None:
    for heading, group in groupby(rows, _heading):
        print(heading)
        of_world = list(group)
        for columns in (_ERRORS, _KINDS, _CAUSES):
            _table(columns, of_world)
    print(_KEY)


def cautions(row: Row) -> Iterator[str]:
    """What a reader must know before trusting a row."""
    which = f"{row['policy']} at AUROC {row['signal_auroc']:g}" + ", faded," * row["signal_faded"]
    if not row["meets_budget"] and row["policy"] != "none":
        spent = row["extra_compute"]
        yield f"{which} spent {spent:.0%} extra compute, not {row['compute_budget']:.0%}"
    if (fallen := row["runs_distrusted"] / row["runs"]) > 0.5:
        yield f"{which} distrusted its signal, and fell back, in {fallen:.0%} of runs"
    if (row["vs_fixed"]["ratio"] or 0) > _SUSPECT_RATIO:
        yield (
            f"{which} is over {_SUSPECT_RATIO} times better than fixed, on "
            f"{row['silent_errors']} errors: suspect too few runs, or too kind a world"
        )


def print_gates(study: Row) -> None:
    first = study["modes"][0]
    print(
        f"Simulated: {first['tasks']:,} tasks a row, "
        f"{first['tasks_per_hour']:g} an hour for each reviewer\n"
    )
    _table(_GATES, [*study["modes"], *study["edits"]])

    print("Harm per 100 tasks, by tasks an hour\n")
    by_load: dict[float, dict[str, Any]] = {}
    for row in study["loads"]:
        load = row["tasks_per_hour"]
        by_load.setdefault(load, {"tasks": f"{load:g}"})[row["mode"]] = f"{row['harm_leaked']:.1f}"
    _table({name: _text(name) for name in by_load[load]}, list(by_load.values()))
    load = study["irreversible_beats_all_from_tasks_per_hour"]
    print(
        "`irreversible` and `all` do not cross in this range.\n"
        if load is None
        else f"`irreversible` overtakes `all` at {load:.1f} tasks an hour.\n"
    )

    print("The risk mode, by the quality of its score\n")
    _table(_SCORES, study["scores"])
    gap = study["risk_loses_to_irreversible_below_score_gap"]
    print(
        "`risk` and `irreversible` do not cross in this range.\n"
        if gap is None
        else "`risk` loses to `irreversible` once the means are closer than "
        f"{0.5 - gap / 2:.2f} and {0.5 + gap / 2:.2f}.\n"
    )

    attention = study["attention"]
    print(f"The attention model: catch {attention['catch']:g}, stamina {attention['stamina']:g}")
    print(*(f"- {assumption}" for assumption in attention["assumptions"]), "", sep="\n")
    if study["measured"]:
        print("Measured on the ledger's canaries\n")
        _table(_MEASURED, study["measured"])
    else:
        print("No ledger with judged canaries was found to hold the model against.")


def _text(key: str) -> Callable[[Row], str]:
    return lambda row: row[key]


def print_fit(estimates: Sequence[Row]) -> None:
    width = max(len(row["key"]) for row in estimates)
    for row in estimates:
        print(f"{row['key']:<{width}}  {row['value']:>7g}  {row['basis']}")
    print("\nEvery other key is the measured world's.")
