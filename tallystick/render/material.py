"""What an auditor reads of a run: the task, the result and the evidence, then the steps, folded."""

import json
import re
import textwrap
from collections.abc import Collection, Iterator
from itertools import pairwise
from typing import Any

from tallystick.ledger.commands import beside_command
from tallystick.render.narration import brief, headline
from tallystick.render.text import counted, printable, text_of

Material = dict[str, Any]
Step = dict[str, Any]

DIFF_TITLES = {
    "recorded": "The diff that it delivered",
    "submitted": "The diff that it submitted",
    "edits": "Its edits, from its calls to an editor",
}
_CONTENT = ("args", "text", "value", "values", "output", "paths")
_WHOLE = "--whole shows them"
_DIFF_LINES, _FILE_LINES, _TEXT_LINES, _OUTPUT_LINES = 400, 30, 60, 16
_LINE_CHARACTERS = 120
_EFFECTS = 8


def describe_run(name: str, material: Material, *, whole: bool) -> str:
    """The task and the closing answer are never cut. With `whole`, nothing else is."""
    sections = {
        "Task": _task(material, whole),
        "The user went on": [_block(text, _room(4, whole)) for text in material["requests"]],
        **_result(material, whole),
        "Checks and probes": [line for c in material["checks"] for line in _check(c, whole)],
        "Last outputs": _calls(material, material["outputs"], whole),
    }
    if whole:
        sections["Steps"] = [line for step in material["steps"] for line in _opened(step)]
    else:
        title = "Steps (--step N opens one, and --whole all)"
        sections[title] = [f"{_label(step):>6} {_line(step)}" for step, _ in folded(material)]
    lines = [f"== {name} =="]
    if material["redacted"]:
        lines += ["", "Some of this run's content was redacted."]
    for title, body in sections.items():
        lines += ["", title, *body] if body else []
    return printable("\n".join(lines))


def describe_steps(material: Material, numbers: Collection[int]) -> str:
    """The actions with these numbers in full, each after what was said since the one before."""
    steps = (step for step in material["steps"] if step["number"] in numbers)
    return printable("\n".join(line for step in steps for line in _opened(step)).strip("\n"))


def folded(material: Material) -> Iterator[tuple[Step, list[Any]]]:
    """The steps that get a line, each with what the agent said just before, which folds into it."""
    said: list[Any] = []
    steps: list[Step] = [*material["steps"], {}]
    for step, following in pairwise(steps):
        goes_on = following.get("speaker") == "agent" or following.get("type") == "action.done"
        if step.get("speaker") == "agent" and goes_on:
            said += [step["text"]] if "text" in step else []
        else:
            yield step, said
            said = []


def files_of(diff: dict[str, Any]) -> list[str]:
    """A diff, file by file."""
    return [part for part in re.split(r"(?m)^(?=diff --git )", diff["text"]) if part.strip()]


def gist_of(step: Step) -> str:
    """The start of a step's content, on one line."""
    return next((brief(value) for _, value in content_of(step)), "")


def content_of(step: Step) -> Iterator[tuple[str, Any]]:
    """A step's content, field by field. A shell call is its command, and files are a list."""
    for name in _CONTENT:
        match step.get(name):
            case None | "":
                pass
            case args if name == "args" and "command" in step:
                yield "command", step["command"]
                if rest := beside_command(args):
                    yield name, _spread(rest)
            case dict(args) if name == "args" and len(text_of(args)) > _LINE_CHARACTERS:
                yield name, _spread(args)
            case list(paths) if name == "paths":
                yield name, "\n".join(paths)
            case {"stdout": str(out), "stderr": str(err)} if name == "output":
                yield name, "\n".join(filter(None, [out, err]))
            case value:
                yield name, value


def title_of(step: Step) -> dict[str, str | None]:
    """A step's `title` and `tone`."""
    return headline(step["type"], step, failed=step["failed"])


def missing_files(diff: dict[str, Any]) -> str | None:
    """In words, the changed files that a diff lacks, and where to see them."""
    if not diff["left_out"]:
        return None
    return (
        f"Too large or too private for the ledger: {', '.join(diff['left_out'])}. "
        f"In the run's repository, `{diff['command']}` shows all that is not private."
    )


def _task(material: Material, whole: bool) -> list[str]:
    task, end = material["task"], material["harness_rules_at"]
    if task is None:
        return ["    (not recorded)"]
    if whole or end is None:
        return [_block(task)]
    rest = counted(len(task[end:].splitlines()), "line")
    return [_block(task[:end]), f"    [{rest} of the harness's own rules left out; {_WHOLE}]"]


def _result(material: Material, whole: bool) -> dict[str, list[str]]:
    outcome, diff, effects = material["outcome"], material["diff"], material["effects"]
    ending = {"delivered": "", None: " (the run has not finished)"}.get(outcome, f" ({outcome})")
    sections = {}
    if material["summary"] is not None:
        sections[f"Result{ending}"] = [_block(material["summary"])]
    elif ending or not (diff or effects or material["result"] is not None):
        sections[f"Result{ending}"] = ["    It gave no closing answer."]
    if material["result"] is not None:
        sections["What it delivered"] = [_block(material["result"], _room(_DIFF_LINES, whole))]
    if diff:
        sections[DIFF_TITLES[diff["source"]]] = _diff(diff, whole)
    folds = 0 if whole else max(0, len(effects) - _EFFECTS)
    earlier, latest = effects[:folds], effects[folds:]
    sections["Side effects"] = [
        *(f"{_label(step):>6} {_line(step)}" for step in _actions(material, earlier)),
        *_calls(material, latest, whole, output_lines=3),
    ]
    return sections


def _diff(diff: dict[str, Any], whole: bool) -> list[str]:
    """Every file gets a share of the room, so that a long one hides no other."""
    files = files_of(diff)
    fits = whole or diff["text"].count("\n") <= _DIFF_LINES
    room = None if fits else max(_FILE_LINES, _DIFF_LINES // max(1, len(files)))
    lines = [_block(part, room) for part in files]
    if note := missing_files(diff):
        lines.append(_block(note))
    return lines or ["    No file changed."]


def _check(check: Step, whole: bool) -> Iterator[str]:
    yield f"  {title_of(check)['title']}"
    for _, value in content_of(check):
        yield _block(value, _room(_TEXT_LINES, whole))


def _actions(material: Material, numbers: Collection[int]) -> Iterator[Step]:
    wanted = set(numbers)
    return (s for s in material["steps"] if s["type"] == "action.done" and s["number"] in wanted)


def _calls(
    material: Material, numbers: list[int], whole: bool, output_lines: int = _OUTPUT_LINES
) -> list[str]:
    lines = []
    for step in _actions(material, numbers):
        lines.append(f"  {_label(step)} {title_of(step)['title']}")
        for name, value in content_of(step):
            room = _room(output_lines if name == "output" else _OUTPUT_LINES, whole)
            lines.append(_field(name, value, room, f"--step {step['number']} shows them"))
    return lines


def _opened(step: Step) -> Iterator[str]:
    yield f"  {_label(step) or '-'} {title_of(step)['title']}"
    for name, value in content_of(step):
        yield _field(name, value)


def _spread(args: dict[Any, Any]) -> str:
    """Long arguments a field at a time, so that code in them keeps its lines."""
    return "\n".join(
        f"{name}:\n{_block(value)}"
        if isinstance(value, str) and "\n" in value
        else f"{name}: {json.dumps(value, ensure_ascii=False)}"
        for name, value in args.items()
    )


def _label(step: Step) -> str:
    return f"{step['number']}." if step["type"] == "action.done" else ""


def _line(step: Step) -> str:
    return f"{title_of(step)['title']}: {gist_of(step)}".removesuffix(": ")


def _room(lines: int, whole: bool) -> int | None:
    return None if whole else lines


def _field(name: str, value: Any, room: int | None = None, how: str = _WHOLE) -> str:
    return _block(value, room, how, "    | " if name == "output" else "    ")


def _block(value: Any, room: int | None = None, how: str = _WHOLE, margin: str = "    ") -> str:
    """A value, indented. Of one that needs more than `room` lines, only the two ends."""
    text = text_of(value).replace("\r\n", "\n").rstrip().lstrip("\n")
    if room is not None:
        lines, most = text.split("\n"), room * _LINE_CHARACTERS // 2
        head = "\n".join(lines[: (room + 1) // 2])[:most]
        tail = "\n".join(lines[-(room // 2) :])[-most:]
        if (left_out := len(text) - len(head) - len(tail)) > _LINE_CHARACTERS:
            text = f"{head}\n[{left_out:,} characters left out; {how}]\n{tail}"
    return textwrap.indent(text, margin, lambda line: line != "\n" or margin.strip() != "")
