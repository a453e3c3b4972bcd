"""One peer's search for a difference between a function and its `twin`, in the current folder.

Prints a verdict and what the peer said, as JSON. The search runs inside the probe's containment.
"""

import contextlib
import importlib
import io
import json
import os
import pkgutil
import re
import signal
import sys
from pathlib import Path

from tallystick.probes.behaviour.engine.containment import Containment

ANYTHING = (
    "st.recursive(st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False)"
    " | st.text() | st.binary(), lambda s: st.lists(s) | st.dictionaries(st.text(), s))"
)


def finish(verdict, detail=""):
    print("\n" + json.dumps([verdict, detail]), file=sys.__stdout__, flush=True)
    os._exit(0)


def start(seconds, on_end):
    for number in (signal.SIGPROF, signal.SIGALRM):
        signal.signal(number, lambda *_: on_end())
    signal.setitimer(signal.ITIMER_PROF, seconds)
    signal.setitimer(signal.ITIMER_REAL, 60 * seconds)
    Containment(str(Path.cwd()), str(Path.cwd()))


def run_crosshair(module, names, seconds):
    import crosshair.core_and_libs  # noqa: F401
    from crosshair.diff_behavior import diff_behavior
    from crosshair.fnutil import load_by_qualname
    from crosshair.options import DEFAULT_OPTIONS

    functions = [load_by_qualname(f"{module}.{name}") for name in names]
    # It reports only once it stops, so the timer leaves it room to stop by itself.
    options = DEFAULT_OPTIONS.overlay(
        per_condition_timeout=seconds, max_uninteresting_iterations=sys.maxsize
    )
    start(2 * seconds, lambda: finish("nothing", "out of time"))
    found = diff_behavior(*functions, options)
    if isinstance(found, str):
        finish("cannot run", found)
    finish("found" if found else "nothing", str(found[:1]))


def run_hypothesis(module, names, seconds):
    """Where the ghostwriter leaves a strategy for a person to write, it gets a general one."""
    from hypothesis import HealthCheck, Phase, settings, strategies
    from hypothesis.extra import ghostwriter

    functions = [pkgutil.resolve_name(f"{module}:{name}") for name in names]
    source = ghostwriter.equivalent(*functions, allow_same_errors=True)
    source = re.sub(r"\bself=st\.nothing\(\)", "self=st.from_type(Owner)", source)
    source = source.replace("st.nothing()", ANYTHING)
    for n, name in enumerate(names):  # a package may hide a module behind a function of its name
        source = re.sub(rf"[\w.]+\.{name}\(", f"functions[{n}](", source)
    settings.register_profile(
        "long",
        max_examples=10**9,
        deadline=None,
        database=None,
        derandomize=True,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    settings.load_profile("long")
    owner = pkgutil.resolve_name(f"{module}:{names[0].rpartition('.')[0]}")
    scope = {"Owner": owner, "st": strategies, "functions": functions}
    exec(source, scope)
    start(seconds, lambda: finish("nothing", "out of time"))
    try:
        next(test for name, test in scope.items() if name.startswith("test_"))()
    except BaseException as error:
        notes = getattr(error, "__notes__", [])
        ran = any("Failing test case" in note for note in notes)
        finish("found" if ran else "cannot run", f"{error!r} {notes}")
    finish("nothing")


def main(tool, module, name, seconds):
    importlib.import_module(module)
    names = [name, re.sub(r"\w+$", "twin", name)]
    run = {"crosshair": run_crosshair, "hypothesis": run_hypothesis}[tool]
    with contextlib.redirect_stdout(io.StringIO()):
        try:
            run(module, names, float(seconds))
        except Exception as error:
            finish("cannot run", repr(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
