"""An incident as JSON, written piece by piece so that its timeline is never in memory whole."""

import json
from collections.abc import Iterator

from tallystick.render.incident_wording import Row, Rows

_ROWS_A_PIECE = 500


def incident_json(incident: Row) -> Iterator[str]:
    """What `json.dumps(incident, indent=2)` would give if its `Rows` were lists."""
    for place, (name, value) in enumerate(incident.items()):
        yield f"{',' if place else '{'}\n  {json.dumps(name)}: "
        if not isinstance(value, Rows):
            yield _nested(value)
        elif not value:
            yield "[]"
        else:
            for start in range(0, len(value), _ROWS_A_PIECE):
                rows = [*value[start : start + _ROWS_A_PIECE]]
                yield ("," if start else "[") + _nested(rows)[1:].removesuffix("\n  ]")
            yield "\n  ]"
    yield "\n}\n"


def _nested(value: object) -> str:
    return json.dumps(value, indent=2).replace("\n", "\n  ")
