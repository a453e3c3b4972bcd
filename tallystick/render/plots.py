"""The plots over time, as shares of a plot's width and height, for the page and the console."""

import math
from collections.abc import Callable

from tallystick.render import wording
from tallystick.render.trends import MEASURES, Measure, step_name
from tallystick.render.wording import Row

Reading = tuple[float | None, float | None, float | None]
"""A step's value, and the limits of its interval. An upper limit may be infinite."""

_SPARKS = "▁▂▃▄▅▆▇█"


def _rate(step: Row) -> Reading:
    count, low, high = (step[f"silent_errors{end}"] for end in ("", "_low", "_high"))
    if not (runs := step["delivered"]):
        return None, None, None
    return None if count is None else count / runs, low / runs, high / runs


def _per_correct(step: Row) -> Reading:
    each, low, high = (step[f"usd_per_correct{end}"] for end in ("", "_low", "_high"))
    is_open = low is not None and (high is None or step["usd_incomplete"])
    return each, low, math.inf if is_open else high


_PLOTS: dict[str, tuple[Callable[[Row], Reading], Callable[[float], str], str]] = {
    "usd": (lambda step: (step["usd"], None, None), wording.money, "bars"),
    "delivered": (lambda step: (step["delivered"] or None, None, None), wording.short, "bars"),
    "usd_per_correct": (_per_correct, wording.money, "points"),
    "error_rate": (_rate, wording.percent, "points"),
}


def plots(series: Row | None) -> Row | None:
    """One plot for each measure. None unless there are two steps, and something in them."""
    steps = series["steps"] if series else []
    if not series or len(steps) < 2:
        return None
    if not any(step["delivered"] or step["usd"] for step in steps):
        return None
    by_day = all(step["since"].endswith("T00:00:00Z") for step in steps)
    times = [step["since"][:10] if by_day else wording.moment(step["since"]) for step in steps]
    is_daily, end = series["step_seconds"] == 86400, wording.moment(steps[-1]["until"])
    return {
        "step": step_name(series["step_seconds"]),
        "first": times[0],
        "last": times[-1] if by_day and is_daily else end,
        "times": times,
        "legend": _legend(series),
        "plots": [_plot(measure, steps, times) for measure in MEASURES],
    }


def _legend(series: Row) -> str:
    shaded = " The shaded part is the period before." if series["steps"][0]["previous"] else ""
    return (
        f"Each step is {step_name(series['step_seconds'])}, and the last may be shorter.{shaded} "
        "A line is a 95% interval, which fades where it runs off the plot."
    )


def _plot(measure: Measure, steps: list[Row], times: list[str]) -> Row:
    read, show, kind = _PLOTS[measure.key]
    readings = list(map(read, steps))
    largest = max((value or low or 0 for value, low, _ in readings), default=0)
    widest = max((high for *_, high in readings if high and high < math.inf), default=0)
    # One wide interval must not flatten the rest, so it runs off the top.
    top = _round_up(max(largest, min(widest, 3 * largest or widest)))
    top = min(top, 1) if measure.key == "error_rate" else top
    marks = []
    for step, time, reading in zip(steps, times, readings, strict=True):
        value, low, high = (None if v is None else min(v / top, 1) for v in reading)
        amount = measure.amount(step)
        text = ", ".join(filter(None, amount))
        shares = {"value": value, "low": low, "high": high, "open": (reading[2] or 0) > top}
        marks.append(
            shares | {"text": text, "title": f"{time}: {text}", "previous": step["previous"]}
        )
    is_empty = all(reading == (None, None, None) for reading in readings)
    scale = None if is_empty else show(top)
    return {"label": measure.label, "kind": kind, "top": scale, "marks": marks}


def _round_up(number: float) -> float:
    if number <= 0:
        return 1
    unit = 10.0 ** math.floor(math.log10(number))
    return next(size * unit for size in (1, 2, 3, 4, 5, 6, 8, 10) if size * unit >= number * 0.9999)


def sparkline(plot: Row) -> str:
    """A character a step, from zero to the plot's top. A step with no value is a dot."""
    values = (mark["value"] for mark in plot["marks"])
    return "".join("·" if v is None else _SPARKS[round(v * (len(_SPARKS) - 1))] for v in values)
