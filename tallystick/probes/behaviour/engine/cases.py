"""A difference as the body of a test, in plain Python, seen to pass on old code and fail on new."""

from __future__ import annotations

import ast
import re
import textwrap
from collections.abc import Iterator

from .programs import Program, as_source, is_valid, parsed
from .proof import Pair, Proof
from .snapshot import FIELD

_SECONDS = 2.0
_VIEWS = (
    "{}",
    "str({})",
    "list(itertools.islice({}, 60))",
    "dict({})",
    "asyncio.run({})",
    "type({}).__name__",
    "{}.getvalue()",
)


def runnable(proof: Proof) -> Program:
    """The program, made to carry on past the earlier statements that raise."""
    *earlier, last = proof.program
    raised = [proof.old["outcomes"].get(n, "?")[0] == "raises" for n in range(len(earlier))]
    guarded = (
        _within("with contextlib.suppress(Exception):", text) if failed else text
        for text, failed in zip(earlier, raised)
    )
    return (*guarded, last)


def _within(header: str, statement: str) -> str:
    return f"{header}\n{textwrap.indent(statement, '    ')}"


def _readings(proof: Proof) -> Iterator[tuple[Program, str]]:
    """Ways to run the last statement, each with an expression that may show the difference."""
    last = proof.program[-1]
    if proof.finding.before[0] == "raises":
        for shown in (last, f"list({last})", f"asyncio.run({last})"):
            caught = (
                _within("try:", shown) + "\nexcept BaseException as raised:\n    error = raised"
            )
            yield ("error = None", caught), "type(error).__name__"
            yield ("error = None", caught), "str(error)"
        return
    if parsed(last).is_expression:
        fields = list(dict.fromkeys(re.findall(f"{FIELD}(\\w+)=", proof.finding.before[1])))[:12]
        paths = [*fields, *(f"{outer}.{inner}" for outer in fields for inner in fields)]
        for view in (*_VIEWS, *(f"({{}}).{path}" for path in paths)):
            yield (), view.format(last)
    for stream in ("stdout", "stderr"):
        header = f"with contextlib.redirect_{stream}(io.StringIO()) as printed:"
        yield (_within(header, last),), "printed.getvalue()"
    files = "pathlib.Path().rglob('*')"
    yield (last,), f"[(str(p), p.read_bytes()) for p in sorted({files}) if p.is_file()]"


def as_test(proof: Proof, pair: Pair) -> str:
    """Empty if no assertion shows it, or if the new code is not safe to run uncontained."""
    if proof.finding.after[0] not in ("returns", "raises"):
        return ""
    *setup, last = runnable(proof)
    for steps, expression in _readings(proof):
        program = (*setup, *steps, f"repr({expression})")
        if not is_valid(program):
            continue
        kind, text, _ = pair[0].run(program, _SECONDS)["outcomes"].get(len(program) - 1, "???")
        if kind != "returns" or not is_valid([text]):
            continue
        shown = ast.literal_eval(text)
        for assertion in (f"assert ({expression}) == {shown}", f"assert {program[-1]} == {text}"):
            if _separates(test := (*program[:-1], assertion), pair):
                return as_source(test)
    return as_source((*setup, last)) if _separates((*setup, last), pair) else ""


def _separates(test: Program, pair: Pair) -> bool:
    if not is_valid(test):
        return False
    old, new = (worker.run(test, _SECONDS)["outcomes"] for worker in pair)
    passes = [all(run.get(n, "?")[0] == "returns" for n in range(len(test))) for run in (old, new)]
    return passes == [True, False]
