"""The settings on file: for each policy, the best that tuning found in a few shipped worlds."""

import json
from importlib.resources import files
from typing import Any

from tallystick.lab.policies import Settings
from tallystick.lab.world import World

TUNED_FILE = "tuned.json"


def on_file() -> list[dict[str, Any]]:
    entries: list[dict[str, Any]] = json.loads(
        files("tallystick.lab").joinpath(TUNED_FILE).read_bytes()
    )
    return entries


def nearest(world: World) -> dict[str, Any]:
    """The settings on file for the nearest world.

    Of those with its base, the nearest in signal quality: the floor adapts to the budget.
    """
    return min(
        (entry for entry in on_file() if entry["world"] == world.base),
        key=lambda entry: abs(entry["signal_auroc"] - world.signal.auroc),
    )


def settings_of(entry: dict[str, Any]) -> dict[str, Settings]:
    return {policy: Settings(**chosen) for policy, chosen in entry["settings"].items()}
