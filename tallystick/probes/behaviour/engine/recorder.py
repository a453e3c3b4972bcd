"""Runs the project's tests, contained, and writes down the calls that they make as programs."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import inspect
import json
import os
import signal
import sys
import types
import unittest
from collections.abc import Iterator
from typing import Any, TextIO

from .carving import Carver
from .containment import Containment
from .layout import is_test
from .literals import Unwritable, source_of
from .loader import Project

_SECONDS_A_TEST = 3
_SAMPLES_A_FUNCTION = 40


class Recorder:
    """Writes a line for each test: its calls, the functions that ran, and sample arguments."""

    def __init__(self, project: Project, output: TextIO, scratch: str) -> None:
        self._project, self._output, self._scratch = project, output, scratch
        self._samples: dict[types.CodeType, int] = {}
        self._reset()

    def _reset(self) -> None:
        self._carver = Carver(self._project)
        self._outermost: types.FrameType | None = None
        self._reached: set[types.CodeType] = set()
        self._all_reached: set[types.CodeType] = set()
        self._calls: list[tuple[list[str], set[types.CodeType]]] = []
        self._arguments: list[tuple[str, str, str]] = []
        self._sampled: dict[types.CodeType, int] = {}
        self._test: tuple[str, str, dict[str, str]] | None = None

    def _on_call(self, frame: types.FrameType, event: str, _: Any) -> Any:
        code = frame.f_code
        if code.co_filename not in self._project.sources:
            if self._test is None and code.co_name.startswith("test"):
                path = code.co_filename.removeprefix(self._project.root)
                if is_test(path):
                    self._test = (path, code.co_name, _written(frame))
            return None
        if self._outermost is not None and code in self._reached:
            return None
        if code.co_flags & inspect.CO_NESTED or not code.co_flags & inspect.CO_OPTIMIZED:
            return None
        self._all_reached.add(code)
        if self._samples.get(code, 0) < _SAMPLES_A_FUNCTION and self._sampled.get(code, 0) < 4:
            self._samples[code] = self._samples.get(code, 0) + 1
            self._sampled[code] = self._sampled.get(code, 0) + 1
            self._arguments += [(code.co_name, *pair) for pair in _written(frame).items()]
        if self._outermost is not None:
            self._reached.add(code)
            return None
        if len(self._calls) >= 300:
            return None
        self._outermost, self._reached = frame, {code}
        statements: list[str] = []
        with contextlib.suppress(Exception):
            statements = self._carver.call(frame)
        self._calls.append((statements, self._reached))
        frame.f_trace_lines = False
        return self._on_return

    def _on_return(self, frame: types.FrameType, event: str, value: Any) -> Any:
        if event == "return" and frame is self._outermost:
            self._outermost = None
            if self._calls[-1][0]:
                self._carver.returned(self._calls[-1][0], value)
        return self._on_return

    def _places(self, codes: set[types.CodeType]) -> list[str]:
        start = len(self._project.root)
        return [f"{code.co_filename[start:]}:{code.co_firstlineno}" for code in codes]

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        self._reset()
        signal.signal(signal.SIGPROF, _give_up)
        signal.signal(signal.SIGALRM, _give_up)
        signal.setitimer(signal.ITIMER_PROF, _SECONDS_A_TEST)
        signal.setitimer(signal.ITIMER_REAL, 3 * _SECONDS_A_TEST)
        sys.settrace(self._on_call)
        try:
            yield
        finally:
            sys.settrace(None)
            signal.setitimer(signal.ITIMER_PROF, 0)
            signal.setitimer(signal.ITIMER_REAL, 0)
            record = {
                "test": self._test,
                "imports": self._carver.imports,
                "calls": [(text, self._places(codes)) for text, codes in self._calls if text],
                "reached": self._places(self._all_reached),
                "arguments": self._arguments,
            }
            line = json.dumps(record).replace(self._scratch + "/", "")
            print(line, file=self._output, flush=True)


def _give_up(*_: object) -> None:
    raise TimeoutError("this test is too slow to record")


def _written(frame: types.FrameType) -> dict[str, str]:
    code, found = frame.f_code, {}
    for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]:
        with contextlib.suppress(Unwritable, Exception):
            found[name] = source_of(frame.f_locals[name])
    return found


def _run_pytest(recorder: Recorder, settings: dict[str, Any]) -> None:
    import pytest

    order = {settings["root"] + "/" + path: n for n, path in enumerate(settings["tests"])}

    class Plugin:
        @pytest.hookimpl(hookwrapper=True)
        def pytest_runtest_protocol(self) -> Iterator[None]:
            with recorder.recording():
                yield

        @pytest.hookimpl(trylast=True)
        def pytest_collection_modifyitems(self, items: list[Any]) -> None:
            items.sort(key=lambda item: order.get(str(item.fspath), len(order)))

    options = "-q --tb=no --assert=plain --continue-on-collection-errors -p no:cacheprovider"
    options += " --capture=sys -o addopts= -o log_file=/dev/null -o filterwarnings=ignore"
    if len(order) > len({os.path.basename(path) for path in order}):
        options += " --import-mode=importlib"
    pytest.main(options.split(), [Plugin()])


def _run_without_pytest(recorder: Recorder, settings: dict[str, Any]) -> None:
    """Runs unittest cases, and plain test functions that take no arguments."""
    for path in settings["tests"]:
        sys.path.append(os.path.dirname(os.path.abspath(path)))
        with contextlib.suppress(Exception, SystemExit):
            module = importlib.import_module(path.removesuffix(".py").replace("/", "."))
            tests = [f for name, f in vars(module).items() if name.startswith("test")]
            for suite in unittest.defaultTestLoader.loadTestsFromModule(module):
                for case in suite if isinstance(suite, unittest.TestSuite) else [suite]:
                    alone = unittest.TestSuite([case])
                    tests.append(functools.partial(alone.run, unittest.TestResult()))
            for test in tests:
                with contextlib.suppress(Exception, SystemExit), recorder.recording():
                    test()


def main(settings: dict[str, Any]) -> None:
    scratch = settings["scratch"]
    os.chdir(settings["root"])
    with open(settings["output"], "w", encoding="utf-8") as output:
        Containment(scratch, settings["code_cache"])
        os.environ.pop("PYTEST_ADDOPTS", None)
        recorder = Recorder(Project(settings), output, scratch)
        runner = _run_pytest if importlib.util.find_spec("pytest") else _run_without_pytest
        runner(recorder, settings)
    os._exit(0)
