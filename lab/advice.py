"""Turns tuning into one policy file for a real fleet."""

import shlex
import textwrap
from pathlib import Path

import tomli_w

from tallystick.lab.calibration import runs_needed
from tallystick.lab.compare import Row
from tallystick.lab.policies import FAMILIES, Floors, Rung, Settings, tables
from tallystick.lab.tuning import CATASTROPHE_WEIGHT
from tallystick.lab.world import World
from tallystick.ledger.errors import UsageError

CANDIDATES = ("fixed", "fixed_ranked", "dynamic", "governance", "joint")
"""From the simplest, which wins a tie. A policy with no floor is never advised."""

_RAREST_ALARM = 0.01
"""A rarer one takes hundreds of pilot runs to calibrate."""


def best_of(rows: list[Row], world: World) -> Row:
    """The most correct deliveries within the budget, less the price of catastrophe steps."""
    allowed = rows[0]["runs"] * world.work.steps * (1 + world.budget.compute)
    affordable = [row for row in rows if row["meets_budget"] or row["compute"] < allowed]
    if not affordable:
        least = min(row["compute"] for row in rows) / rows[0]["runs"] / world.work.steps - 1
        raise UsageError(
            f"no policy fits a compute budget of {world.budget.compute:g}: one final check and "
            f"the rework after it already take {least:.2f}"
        )
    price = CATASTROPHE_WEIGHT / world.work.steps
    return max(
        affordable, key=lambda row: row["correct_deliveries"] - price * row["catastrophe_steps"]
    )


def _rung(row: Row, stretch: int) -> Rung:
    return Rung(row["usual_floor"]["every_steps"] // stretch, row["usual_floor"]["final_checks"])


def policy_file(row: Row, fixed: Row, world: World, path: Path) -> str:
    """The text of a policy file with the tuned settings.

    Band thresholds belong to a signal, so the file says how to find them and sets none.
    """
    name, stretch = row["policy"], world.work.stretch
    family, floors = FAMILIES[name], Floors(_rung(row, stretch), _rung(fixed, stretch))
    policy = tables(family, Settings(**row["settings"]), floors, world, actions=stretch)
    notes = [
        f"Tuned on a simulated fleet whose runs take {world.work.steps} actions: `{name}` "
        f"({family.about}). It left {row['silent_errors']} silent errors in {row['runs']} runs. "
        f"The floor is the one most often in force for {world.budget.compute:.0%} extra compute.",
        f"It assumes that people review {world.budget.reviews:.0%} of runs before delivery, "
        + ("the riskiest first." if family.ranked else "at random.")
        + " No simulated agent games its checks, so surprise checks are off.",
    ]
    notes.append(
        "It sets no budgets, tools, suites or protected paths, and a policy replaces the last one "
        "whole: add yours before you put it in force."
    )
    lines = [line for note in notes for line in textwrap.wrap(note, 96)]
    if family.steered:
        lines += _how_to_calibrate(row, path)
    return "".join(f"# {line}\n" for line in lines) + "\n" + tomli_w.dumps(policy)


def _how_to_calibrate(row: Row, path: Path) -> list[str]:
    high = min(max(round(row["healthy_runs_high"], 3), _RAREST_ALARM), 0.999)
    medium = min(max(round(row["healthy_runs_medium"], 3), high), 0.999)
    note = (
        f"In the simulation {row['healthy_runs_medium']:.1%} of healthy runs left the low band and "
        f"{row['healthy_runs_high']:.1%} reached high. For such thresholds on your own signal, "
        f"with neither share under {_RAREST_ALARM:.0%}, record at least {runs_needed(high)} "
        "healthy runs and run:"
    )
    target = path.with_name(f"{path.stem}-calibrated.toml")
    files = " > ".join(shlex.quote(str(file)) for file in (path, target))
    command = f"tallystick calibrate --medium {medium:g} --high {high:g} --policy {files}"
    return [*textwrap.wrap(note, 96), *command.splitlines()]
