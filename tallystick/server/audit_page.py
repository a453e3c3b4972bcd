"""A run's audit material as the console's audit card draws it."""

import sys
from typing import Any

from tallystick.render import material as wording
from tallystick.server.entries import Row, as_text

_STEPS = 2000
_STEP_CHARACTERS = 4000
_RESULT_CHARACTERS = 200_000


def audit_card(material: Row, *, whole: bool) -> Row:
    """Unless it is to be `whole`, long texts are cut and the first of very many steps left out."""

    def text(value: Any, room: int = _RESULT_CHARACTERS) -> Row | None:
        return None if value is None else as_text(value, sys.maxsize if whole else room)

    def shown(step: Row, room: int = _RESULT_CHARACTERS) -> Row:
        content = {name: text(value, room) for name, value in wording.content_of(step)}
        number = step["number"] if step["type"] == "action.done" else None
        return wording.title_of(step) | {"number": number, "content": content}

    steps, task, diff = material["steps"], material["task"], material["diff"]
    actions = {step["number"]: step for step in steps if step["type"] == "action.done"}
    rules = None
    if (end := material["harness_rules_at"]) is not None:
        task, rules = task[:end].rstrip(), task[end:]
    lines = [
        shown(step, _STEP_CHARACTERS)
        | {"gist": wording.gist_of(step), "said": [text(s, _STEP_CHARACTERS) for s in said]}
        for step, said in wording.folded(material)
    ]
    earlier = 0 if whole else max(0, len(lines) - _STEPS)
    return {
        "redacted": material["redacted"],
        "outcome": material["outcome"],
        "task": text(task),
        "harness_rules": text(rules),
        "requests": [text(request) for request in material["requests"]],
        "summary": text(material["summary"]),
        "result": text(material["result"]),
        "diff": diff
        and {
            "title": wording.DIFF_TITLES[diff["source"]],
            "files": [text(file) for file in wording.files_of(diff)],
            "missing": wording.missing_files(diff),
        },
        "effects": [shown(actions[number], _STEP_CHARACTERS) for number in material["effects"]],
        "checks": [shown(check) for check in material["checks"]],
        "outputs": [shown(actions[number]) for number in material["outputs"]],
        "steps": lines[earlier:],
        "earlier_steps": earlier,
    }
