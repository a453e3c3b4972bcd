"""The marks of a run's chart. Of those too close to tell apart, one stands for the rest."""

from itertools import pairwise

import numpy as np

from tallystick.ledger.runs import OPINIONS
from tallystick.queries.incidents.incident import Incident
from tallystick.queries.incidents.outline import Mask
from tallystick.server.entries import Row

_COLUMNS = 240
_AFTERWARDS = ("verdict.given", *OPINIONS)
"""These can come days after a run, and would squeeze it into a corner."""


def chart(incident: Incident) -> Row | None:
    """A mark's `place` counts the run's events, and its `count` the entries that it stands for.

    It is `hollow` for a check that passed on suspect work, or an order not enforced.
    """
    history, outline = incident.history, incident.history.outline
    own = outline.of(history.run)
    events = own & outline["is_event"] & ~outline.typed(*_AFTERWARDS)
    if not events.any():
        return None
    places = np.cumsum(events).clip(1)
    # An event's own clock may be behind that of the one before it.
    began = outline["micros"][events.argmax()]
    times = np.maximum.accumulate(np.where(events, outline["micros"], began)) // 1000
    columns = places * _COLUMNS // places[-1]

    def point(index: int) -> Row:
        seq, step = int(outline["seq"][index]), int(outline["step"][index])
        return {"seq": seq, "step": step, "place": int(places[index]), "time": int(times[index])}

    def point_at(seq: int | None) -> Row | None:
        return None if seq is None else point(int(np.searchsorted(outline["seq"], seq)))

    def crowds(mask: Mask) -> list[np.ndarray]:
        indices = np.flatnonzero(own & mask)
        edges = [*np.flatnonzero(np.diff(columns[indices], prepend=-1)), len(indices)]
        return [indices[start:stop] for start, stop in pairwise(edges)]

    def marks(kind: str, mask: Mask, **more: object) -> list[Row]:
        return [point(c[0]) | {"kind": kind, "count": len(c)} | more for c in crowds(mask)]

    risk, failed, unenforced = outline["risk"], outline["failed"], outline["unenforced"]
    actions, checks = outline["is_step"], outline.typed("check.done")
    doubted = (outline["seq"] >= incident.doubted.start) & (outline["seq"] < incident.doubted.stop)
    # A crowd's highest score, and its last, which holds until the next.
    scores = [
        index
        for crowd in crowds(outline.typed("risk.scored"))
        for index in sorted({crowd[risk[crowd].argmax()], crowd[-1]})
    ]
    changes = {e.seq: e.data["to_band"] for e in history.of(history.run) if "to_band" in e.data}
    gravest = [crowd[risk[crowd].argmax()] for crowd in crowds(outline.typed("band.changed"))]
    return {
        "ends": [point(int(index)) for index in np.flatnonzero(events)[[0, -1]]],
        "scores": [point(index) | {"risk": float(risk[index])} for index in scores],
        "changes": [
            point(index) | {"risk": float(risk[index]), "band": changes[outline["seq"][index]]}
            for index in gravest
        ],
        "marks": [
            *marks("action", actions & ~failed),
            *marks("action", actions & failed, failed=True),
            *marks("check", checks & ~failed & ~doubted),
            *marks("check", checks & ~failed & doubted, hollow=True),
            *marks("check", checks & failed, failed=True),
            *marks("checkpoint", outline.typed("checkpoint.taken")),
            *marks("steering", outline["steers"] & ~unenforced),
            *marks("steering", outline["steers"] & unenforced, hollow=True),
            *marks("request", outline.typed("approval.requested")),
        ],
        "good": point_at(incident.last_good_checkpoint),
        "trouble": point_at(incident.trouble),
    }
