"""The risk score against the verdicts, as tables for a terminal."""

import sys
from typing import Any

from tallystick.render.tables import write_table

_SAMPLES = {
    "all": "Measured on {runs} judged runs, {wrong} of them wrong, out of {finished} finished.",
    "audits": "Measured on {runs} audits of drawn runs, {wrong} of them wrong, each weighted by "
    "its draw. Other verdicts are left out.",
    "chosen": "Measured on {runs} judged runs, {wrong} of them wrong, out of {finished} finished. "
    "They are no random sample, so the figures hold for these runs only.",
}


def print_evaluation(result: dict[str, Any]) -> None:
    auroc, lead, calibration = result["auroc"], result["lead_time"], result["calibration"]
    measures = [
        ("AUROC at the end", auroc["end"], ".2f"),
        ("  delivered runs only", auroc["end_delivered"], ".2f"),
        ("AUROC at 50% of a run", auroc["half"], ".2f"),
        ("AUROC at 25% of a run", auroc["quarter"], ".2f"),
        (f"caught by reviewing {100 * result['review_budget']:g}%", result["catch_rate"], ".0%"),
        ("wrong runs flagged", lead["wrong_flagged"], ".0%"),
        ("  median steps ahead", lead["median_steps_ahead"], ".0f"),
        ("right runs flagged", lead["right_flagged"], ".0%"),
    ]
    print(_SAMPLES[result["sample"]].format(**result))
    print("In brackets: 95% intervals, where the runs are enough to give one.\n")
    write_table(
        ["", "risk", "step count", "difference"],
        [
            [name, *(_with_interval(figures[column], form) for column in ("risk", "steps", "gain"))]
            for name, figures, form in measures
        ],
        sys.stdout,
    )
    print(
        "\nStep count is the run's final length in every row. Flagged means that a run left the\n"
        f"low band; for step count, that it took more than {lead['step_limit']} steps.\n"
    )
    write_table(
        ["risk", "runs", "mean risk", "wrong"],
        [
            [
                f"{row['from']:.2f} to {row['to']:.2f}",
                row["runs"],
                f"{row['mean_risk']:.0%}",
                _with_interval(row["wrong"], ".0%"),
            ]
            for row in calibration["bins"]
        ],
        sys.stdout,
    )
    print(
        f"\nBrier score {_with_interval(calibration['brier'], '.3f')}; the base rate alone gives "
        f"{_with_interval(calibration['brier_of_base_rate'], '.3f')}. Lower is better."
    )


def _with_interval(figure: dict[str, float | None], form: str) -> str:
    value, low, high = figure["value"], figure["low"], figure["high"]
    if value is None:
        return "unknown"
    interval = (
        "" if low is None or high is None else f" ({rounded(low, form)} to {rounded(high, form)})"
    )
    return rounded(value, form) + interval


def rounded(number: float, form: str) -> str:
    """Rounding must not turn a few runs into none, or most into all."""
    text = format(number, form)
    if text in ("0%", "-0%", "100%") and number not in (0, 1):
        return f"{number:.2%}"
    return text
