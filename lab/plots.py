"""The lab's plots, drawn from the rows that it prints as JSON."""

from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter, PercentFormatter

from tallystick.lab.compare import MAIN_POLICIES

Row = dict[str, Any]

_STYLES = {
    "none": ("#bbbbbb", "x"),
    "fixed": ("#000000", "s"),
    "fixed_ranked": ("#0072b2", "D"),
    "dynamic": ("#009e73", "^"),
    "governance": ("#e69f00", "v"),
    "joint": ("#d55e00", "o"),
    "joint_no_floor": ("#cc79a7", "P"),
    "joint_no_fallback": ("#7f7f7f", "X"),
    "joint_two_forks": ("#56b4e9", "*"),
    "default": ("#8c510a", "p"),
    "default_rewind": ("#bf9b5a", "h"),
    "default_unbudgeted": ("#543005", "<"),
    "all": ("#0072b2", "s"),
    "irreversible": ("#009e73", "^"),
    "risk": ("#d55e00", "o"),
}
_CAUSES = {
    "errors_missed": ("checks could see it, and missed", "#0072b2"),
    "errors_hidden": ("invisible to checks, but it signalled", "#e69f00"),
    "errors_unseen": ("invisible to checks, and silent", "#7f7f7f"),
}
_PLAIN = FuncFormatter(lambda value, _: f"{value:g}")


def plot_comparison(rows: list[Row], folder: Path) -> list[Path]:
    """Writes the plots of a comparison.

    The frontier and the crossover need a sweep. The rest show its most often used world.

    The first two draw a line for each policy, and leave out the variants to stay legible.
    """
    steady = [row for row in rows if not row["signal_faded"]]
    usual = {key: _commonest(rows, key) for key in ("signal_auroc", "compute_budget")}
    of_signal = [row for row in steady if row["signal_auroc"] == usual["signal_auroc"]]
    of_budget = [row for row in rows if row["compute_budget"] == usual["compute_budget"]]
    shown = [row for row in of_signal if row in of_budget] or rows
    paths = [_kinds(shown, folder), _causes(shown, folder)]
    if len({row["compute_budget"] for row in of_signal}) > 1:
        paths.append(_frontier(_main(of_signal), folder))
    if len({row["signal_auroc"] for row in of_budget}) > 1:
        paths.append(_crossover(_main(of_budget), folder))
    return paths


def _main(rows: list[Row]) -> list[Row]:
    return [row for row in rows if row["policy"] in MAIN_POLICIES] or rows


def _commonest(rows: list[Row], key: str) -> Any:
    values = [row[key] for row in rows]
    return max(values, key=values.count)


def _figure(
    title: str, panels: int = 1, *, sharey: bool = False, simulated: bool = True
) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(3 + 4.4 * panels, 4.4), layout="constrained")
    figure.suptitle(f"{title} (simulated)" if simulated else title)
    axes = list(figure.subplots(1, panels, squeeze=False, sharey=sharey)[0])
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.25)
        panel.set_axisbelow(True)
    return figure, axes


def _save(figure: Figure, folder: Path, name: str) -> Path:
    path = folder / f"lab-{name}.png"
    figure.savefig(path, dpi=110)
    return path


def _legend(figure: Figure, axes: Axes) -> None:
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)


def _series(
    axes: Axes, name: str, xs: Sequence[float], figures: Sequence[Sequence[float]], line: str = "-"
) -> None:
    """Each figure is a value with the ends of its interval."""
    colour, marker = _STYLES[name]
    values, lows, highs = np.array(figures, dtype=float).reshape(-1, 3).T
    axes.errorbar(
        xs,
        values,
        yerr=[values - lows, highs - values],
        label=name if line == "-" else None,
        color=colour,
        marker=marker,
        linestyle=line,
        elinewidth=0.7,
    )


def _by(rows: list[Row], key: str) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(row[key], []).append(row)
    return groups


def _checked(rows: list[Row]) -> list[Row]:
    """The rows of the policies that run checks.

    Beside a policy with no checks, the others could not be told apart.
    """
    return [row for row in rows if row["policy"] != "none"] or rows


def _world_of(row: Row) -> str:
    faded = ", faded" if row["signal_faded"] else ""
    signal = f"AUROC {row['signal_auroc']:g}{faded}"
    return f"{row['world']} world, {signal}, {row['compute_budget']:.0%} budget"


def _ends(row: Row, key: str, scale: float = 1) -> list[float]:
    return [row[key + end] * scale for end in ("", "_low", "_high")]


def _frontier(rows: list[Row], folder: Path) -> Path:
    figure, (axes,) = _figure(f"Silent errors against budget, AUROC {rows[0]['signal_auroc']:g}")
    for policy, points in _by(_checked(rows), "policy").items():
        points.sort(key=lambda row: row["compute_budget"])
        spent = [row["extra_compute"] for row in points]
        _series(axes, policy, spent, [_ends(r, "silent_errors", 1 / r["runs"]) for r in points])
    axes.set(xlabel="extra compute spent", ylabel="runs delivered wrong", ylim=(0, None))
    axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    _legend(figure, axes)
    return _save(figure, folder, "frontier")


def _crossover(rows: list[Row], folder: Path) -> Path:
    figure, panels = _figure("How many times fewer silent errors, by signal", 2, sharey=True)
    aurocs = sorted({row["signal_auroc"] for row in rows if not row["signal_faded"]})
    faded = any(row["signal_faded"] for row in rows)
    labels = [f"{auroc:g}" for auroc in aurocs] + ["faded"] * faded
    groups = _by([row for row in _checked(rows) if row["policy"] != "fixed"], "policy")
    against = {"vs_fixed": "random review", "vs_fixed_ranked": "ranked review"}
    for axes, (key, review) in zip(panels, against.items(), strict=True):
        for index, (policy, points) in enumerate(groups.items()):
            nudge = (index - (len(groups) - 1) / 2) * 0.05
            for gone, line in ((False, "-"), (True, "none")):
                part = [row for row in points if row["signal_faded"] == gone]
                xs = [len(aurocs) if gone else aurocs.index(row["signal_auroc"]) for row in part]
                figures = [list(row[key].values()) for row in part]
                _series(axes, policy, [x + nudge for x in xs], figures, line)
        axes.axhline(1, color="black", linewidth=1)
        axes.set(title=f"than a fixed schedule with {review}", xlabel="the signal's AUROC")
        axes.set_xticks(range(len(labels)), labels)
    _legend(figure, panels[0])
    return _save(figure, folder, "crossover")


def _kinds(rows: list[Row], folder: Path) -> Path:
    figure, panels = _figure(f"Drift against catastrophe, {_world_of(rows[0])}", 2)
    against = {
        "catastrophe_errors": "catastrophes delivered, per 1,000 runs",
        "catastrophe_steps": "steps under an undetected catastrophe, per 1,000 runs",
    }
    for axes, (key, label) in zip(panels, against.items(), strict=True):
        for row in _checked(rows):
            colour, marker = _STYLES[row["policy"]]
            x, y = [1000 * row[name] / row["runs"] for name in ("drift_errors", key)]
            axes.scatter(
                x,
                y,
                label=row["policy"],
                color=colour,
                marker=marker,
                s=60,
                clip_on=False,
                zorder=3,
            )
        axes.update_datalim([(0, 0)])
        axes.margins(0.08)
        axes.set(title=label, xlabel="drifts delivered, per 1,000 runs")
        axes.set(xlim=(0, None), ylim=(0, None))
        axes.title.set_fontsize("medium")
    _legend(figure, panels[0])
    return _save(figure, folder, "kinds")


def _causes(rows: list[Row], folder: Path) -> Path:
    figure, (axes,) = _figure(f"What the remaining errors are, {_world_of(rows[0])}")
    rows = _checked(rows)[::-1]
    left = np.zeros(len(rows))
    for key, (label, colour) in _CAUSES.items():
        widths = np.array([1000 * row[key] / row["runs"] for row in rows])
        axes.barh([row["policy"] for row in rows], widths, left=left, label=label, color=colour)
        left += widths
    axes.set(xlabel="silent errors per 1,000 runs")
    figure.legend(loc="outside lower center", frameon=False, ncols=2)
    return _save(figure, folder, "causes")


def plot_tuning(histories: Mapping[str, list[float]], folder: Path) -> list[Path]:
    figure, (axes,) = _figure("The best trial so far")
    for policy, losses in histories.items():
        best = list(accumulate(losses, min))
        colour, marker = _STYLES[policy]
        axes.plot(range(1, len(best) + 1), best, label=policy, color=colour, marker=marker)
    axes.set(xlabel="trial", ylabel="loss, on the tuning seeds", ylim=(0, None))
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    axes.yaxis.set_major_formatter(PercentFormatter(1, 1))
    _legend(figure, axes)
    return [_save(figure, folder, "tuning")]


def plot_gates(study: Row, model: Callable[[float], float], folder: Path) -> list[Path]:
    figure, (loads, scores) = _figure("Harm that gets past the gate", 2, sharey=True)
    for mode, points in _by(study["loads"], "mode").items():
        xs = [row["tasks_per_hour"] for row in points]
        _series(loads, mode, xs, [_ends(row, "harm_leaked") for row in points])
    loads.set(xscale="log", xlabel="tasks an hour for each reviewer", ylabel="harm per 100 tasks")
    loads.set(xticks=xs, ylim=(0, None))
    loads.xaxis.set_major_formatter(_PLAIN)
    loads.xaxis.set_minor_formatter(NullFormatter())

    gaps = [row["harmful_score"] - row["harmless_score"] for row in study["scores"]]
    _series(scores, "risk", gaps, [_ends(row, "harm_leaked") for row in study["scores"]])
    steady = next(r for r in study["modes"] if r["mode"] == "irreversible" and r["fatigue"])
    scores.axhline(steady["harm_leaked"], color=_STYLES["irreversible"][0])
    scores.set(xlabel=f"gap between mean scores, at {steady['tasks_per_hour']:g} tasks an hour")
    for axes, key in (
        (loads, "irreversible_beats_all_from_tasks_per_hour"),
        (scores, "risk_loses_to_irreversible_below_score_gap"),
    ):
        if study[key] is not None:
            axes.axvline(study[key], color="black", linestyle=":")
    _legend(figure, loads)
    return [_save(figure, folder, "gates"), _attention(study["measured"], model, folder)]


def _attention(measured: list[Row], model: Callable[[float], float], folder: Path) -> Path:
    figure, (axes,) = _figure("Catch rate against load", simulated=False)
    loads = np.linspace(0, max([120, *(row["requests_per_hour"] for row in measured)]))
    axes.plot(loads, [model(load) for load in loads], color="black", label="the assumed model")
    if measured:
        rates, lows, highs = np.array([_ends(row, "catch_rate") for row in measured]).T
        xs = [row["requests_per_hour"] for row in measured]
        spread = np.abs([rates - lows, highs - rates])
        axes.errorbar(xs, rates, spread, fmt="o", color="#d55e00", label="the ledger's canaries")
    axes.set(xlabel="reviews in the hour before", ylabel="errors caught", ylim=(0, 1.02))
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    axes.legend(frameon=False)
    return _save(figure, folder, "attention")
