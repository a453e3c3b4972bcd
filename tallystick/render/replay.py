"""What a replay found, for a terminal."""

from typing import Any

from tallystick.render.text import printable

CAVEAT = (
    "Replay cannot know what an intervention would have changed: every run goes on as it was "
    "recorded, whatever was checked, paused or asked."
)
_RUNS_SHOWN = 15


def print_comparison(result: dict[str, Any]) -> None:
    line = f"fleet {result['fleet']}: {result['decisions']:,} decisions came out the same"
    if result["difference"]:
        line += f", then {result['difference']}"
    elif result["other_version"] is not None:
        line += f"; governor version {result['other_version']} made the rest, which need not"
    elif result["other_detectors"]:
        line += f"; the rest were not compared: they were scored by {result['other_detectors']}"
    print(printable(line))


def print_trial(result: dict[str, Any]) -> None:
    def cell(value: float | None) -> str:
        return "-" if value is None else f"{value:,.0f}"

    labels = {
        "runs": "runs",
        "flagged": "flagged (medium or high)",
        "reached_high": "reached high",
        "wrong_flagged": f"flagged, of {result['judged_wrong']} judged wrong",
        "right_flagged": f"flagged, of {result['judged_right']} judged right",
        "median_step_flagged": "median step of the first flag",
        "checks": "checks",
        "pauses": "pauses",
        "forks": "forks",
        "approvals_asked": "approvals asked",
        "audits": "audits drawn",
    }
    print(printable(f"{'fleet ' + result['fleet']:<36}{'recorded':>10}{'this policy':>13}"))
    for key, label in labels.items():
        print(
            f"  {label:<34}{cell(result['recorded'][key]):>10}{cell(result['replayed'][key]):>13}"
        )
    flagged = sorted(result["flagged"], key=lambda run: (run["high_at"] is None, run["flagged_at"]))
    for run in flagged[:_RUNS_SHOWN]:
        high = "" if run["high_at"] is None else f", high at {run['high_at']}"
        verdict = {True: ", judged wrong", False: ", judged right", None: ""}[run["wrong"]]
        when = f"flagged at step {run['flagged_at']} of {run['steps']}{high}{verdict}"
        print(printable(f"\n  {run['run']}: {when}\n    {run['reason']}"), end="")
    if len(flagged) > _RUNS_SHOWN:
        print(f"\n  and {len(flagged) - _RUNS_SHOWN:,} more; --format json lists them all", end="")
    print("\n")
