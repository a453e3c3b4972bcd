"""`tallystick evaluate`: the recorded risks against the verdicts."""

import argparse
import json
import sys
from typing import Any

from tallystick.cli.common import add_format_option, queried
from tallystick.cli.numbers import share

_SAMPLES = {
    "all": "Measured on {runs} judged runs, {wrong} of them wrong, out of {finished} finished.",
    "audits": "Measured on {runs} audits of drawn runs, {wrong} of them wrong, each weighted by "
    "its draw. Other verdicts are left out.",
    "chosen": "Measured on {runs} judged runs, {wrong} of them wrong, out of {finished} finished. "
    "They are no random sample, so the figures hold for these runs only.",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--fleet", help="only this fleet (default: all together)")
    parser.add_argument(
        "--review-budget",
        type=share,
        default=0.2,
        metavar="SHARE",
        help="the share of runs that you can review (default: 0.2)",
    )
    add_format_option(parser)


def run(args: argparse.Namespace) -> int:
    from tallystick.queries.evaluation import evaluate

    with queried(args) as database:
        result = evaluate(database, args.fleet, args.review_budget)
    if args.format == "json":
        print(json.dumps(result, indent=2))
    else:
        _print_text(result)
    return 0


def _print_text(result: dict[str, Any]) -> None:
    from tallystick.render.tables import write_table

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
            [name, *(_shown(figures[column], form) for column in ("risk", "steps", "gain"))]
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
                _shown(row["wrong"], ".0%"),
            ]
            for row in calibration["bins"]
        ],
        sys.stdout,
    )
    print(
        f"\nBrier score {_shown(calibration['brier'], '.3f')}; the base rate alone gives "
        f"{_shown(calibration['brier_of_base_rate'], '.3f')}. Lower is better."
    )


def _shown(figure: dict[str, float | None], form: str) -> str:
    value, low, high = figure["value"], figure["low"], figure["high"]
    if value is None:
        return "unknown"
    interval = (
        "" if low is None or high is None else f" ({_text(low, form)} to {_text(high, form)})"
    )
    return _text(value, form) + interval


def _text(number: float, form: str) -> str:
    """Rounding must not turn a few runs into none, or most into all."""
    text = format(number, form)
    if text in ("0%", "-0%", "100%") and number not in (0, 1):
        return f"{number:.2%}"
    return text
