"""An incident as one HTML file that loads nothing and runs nothing."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from tallystick.render import incident_wording as wording
from tallystick.render.page import templates
from tallystick.render.text import printable

_WIDTH, _HEIGHT = 1000, 160
_LAST_STEP, _NARROWEST = 30, 6


def render_incident(incident: dict[str, Any]) -> Iterator[str]:
    """The page, piece by piece."""
    template = templates().get_template("incident.html")
    pieces = template.generate(incident, incident=incident, words=wording, chart=_chart(incident))
    yield from map(printable, pieces)
    yield "\n"


def _chart(incident: dict[str, Any]) -> dict[str, Any] | None:
    """The risk as steps of a line, over the stretches that the run spent in each band."""
    steps = incident["standing"]["steps"]
    if not steps or not incident["risks"]:
        return None
    # The last step needs room too: it is often the one that raised the alarm.
    scale = (_WIDTH - _LAST_STEP) / steps
    heights = [(step * scale, (1 - risk) * _HEIGHT) for step, risk in incident["risks"]]
    path = "".join(f"H{x:.1f}V{y:.1f}" for x, y in heights)
    edges = [(0, "low"), *((step * scale, band) for step, band in incident["bands"]), (_WIDTH, "")]
    return {
        "width": _WIDTH,
        "height": _HEIGHT,
        "path": f"M0 {heights[0][1]:.1f}{path}H{_WIDTH}",
        "stretches": [
            {"band": band, "x": start, "width": max(end - start, _NARROWEST)}
            for (start, band), (end, _) in pairwise(edges)
        ],
    }
