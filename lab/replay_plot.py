"""The chart of a replay: how many runs each policy had flagged by each step."""

from pathlib import Path
from typing import Any

from tallystick.lab.extra import needing_extra
from tallystick.ledger.errors import UsageError


def plot_flags(trials: list[dict[str, Any]], path: Path) -> None:
    with needing_extra("--plot"):
        from matplotlib.figure import Figure
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for side, label in (("recorded", "as recorded"), ("replayed", "under this policy")):
        steps = sorted(step for trial in trials for step in trial[side]["steps_flagged"])
        axes.step([0, *steps], range(len(steps) + 1), where="post", label=label)
    runs = sum(trial["replayed"]["runs"] for trial in trials)
    axes.set(xlabel="step of the run", ylabel=f"runs flagged so far, of {runs:,}")
    axes.set_title("Replay of recorded history, with no intervention")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    try:
        figure.savefig(path, dpi=130)
    except ValueError as error:
        raise UsageError(f"{path}: {error}") from None
