"""What an auditor reads of a run, in a terminal."""

import textwrap
from collections.abc import Iterator
from typing import Any

from tallystick.render.narration import headline
from tallystick.render.text import printable, text_of

_LONGEST_STEP = 1200
_SHOWN_CONTENT = ("args", "text", "value", "values", "output")


def describe_run(name: str, material: dict[str, Any], *, whole: bool) -> str:
    """The task, the last step and the summary are never cut: the verdict rests on them."""
    steps = material["steps"]
    lines = [f"== {name} ==", "", "Task", _block(material["task"], whole=True)]
    for number, step in enumerate(steps, 1):
        lines += ["", *_step(number, step, whole or number == len(steps))]
    lines += ["", "Result", _block(material["summary"], whole=True)]
    if material["redacted"]:
        lines += ["", "Some of this run's content was redacted."]
    return printable("\n".join(lines))


def _step(number: int, step: dict[str, Any], whole: bool) -> Iterator[str]:
    parts = [step.get(name) for name in _SHOWN_CONTENT]
    yield f"{number}. {headline(step['type'], step, failed=step['failed'])['title']}"
    yield from (_block(part, whole=whole) for part in parts if part is not None)


def _block(value: Any, *, whole: bool) -> str:
    if value is None:
        return "    (not recorded)"
    text = text_of(value)
    if not whole and len(text) > _LONGEST_STEP:
        half = _LONGEST_STEP // 2
        left_out = f"[{len(text) - _LONGEST_STEP:,} characters left out; --whole shows them]"
        text = f"{text[:half]}\n{left_out}\n{text[-half:]}"
    return textwrap.indent(text.replace("\r\n", "\n").rstrip(), "    ")
