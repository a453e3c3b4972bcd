"""A contained process that runs programs against one version of the project."""

from __future__ import annotations

import builtins
import contextlib
import fcntl
import functools
import importlib
import io
import itertools
import opcode
import os
import random
import re
import signal
import sys
import time
import types
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from . import channel, loader
from .catalog import class_key, describe_class, describe_project
from .containment import Containment
from .literals import MODULES
from .snapshot import MOST_ITEMS, Snapshot, attributes, inner_state, without_incidentals

IMPORT_SECONDS = 120
_RAISE = opcode.opmap["RAISE_VARARGS"]
_PLAIN = (str, int, float, bytes)


class _OutOfTime(BaseException):
    pass


class _Output(io.TextIOWrapper):
    """Standard output, kept for the statement that is running."""

    def __init__(self) -> None:
        self._bytes = io.BytesIO()
        super().__init__(self._bytes, "utf-8", "backslashreplace", write_through=True)

    def close(self) -> None:
        pass

    def take(self) -> str:
        if not self._bytes.tell():
            return ""
        text = self._bytes.getvalue().decode(errors="replace")
        self._bytes.seek(0)
        self._bytes.truncate()
        return text


@functools.lru_cache(maxsize=20_000)
def _compiled(statement: str) -> tuple[types.CodeType, list[str]]:
    """In this mode Python hands the value of every expression statement to `sys.displayhook`."""
    code = compile(statement + "\n", "<probe>", "single", dont_inherit=True)
    return code, [name for name in MODULES if f"{name}." in statement]


class Worker:
    def __init__(self, settings: dict[str, Any], replies: int) -> None:
        self._replies = replies
        scratch = settings["scratch"]
        self._folder = os.path.join(scratch, "cwd")
        os.makedirs(self._folder, exist_ok=True)
        os.chdir(self._folder)
        self._containment = Containment(scratch, settings["code_cache"])
        self._project = loader.Project(settings)
        self._owns: Callable[[Any], bool] = functools.lru_cache(None)(self._project.owns)
        # Both sides rename both trees, in case the code spells one of these paths out.
        folders = {os.path.dirname(tree): "<project>/.." for tree in settings["trees"]}
        folders |= {**dict.fromkeys(settings["trees"], "<project>"), scratch: "<scratch>"}
        self._folders = {f: folders[f] for f in sorted(folders, key=len, reverse=True) if f != "/"}
        self._output = sys.stdout = sys.stderr = _Output()
        self._shown: list[str] = []
        self._described: set[type] = set()
        self._running = self._late = False
        self._entropy = random.Random(0)
        self._padding: list[object] = []
        if seed := int(os.environ["PYTHONHASHSEED"]):
            self._entropy.seed(seed)
            self._stir_memory()
        warnings.simplefilter("ignore")
        sys.displayhook = self._show
        os.urandom = vars(random)["_urandom"] = lambda size: self._entropy.randbytes(size)
        time.sleep = lambda seconds: None
        for number in (signal.SIGPROF, signal.SIGALRM):
            signal.signal(number, self._interrupt)

    def _stir_memory(self) -> None:
        """Moves where objects will lie, so that whatever depends on an address shows as chance."""
        sizes = [self._entropy.randrange(480) for _ in range(1500)]
        self._padding = [bytes(size) for size in sizes] + [object() for _ in range(sizes[0])]
        self._entropy.shuffle(self._padding)
        del self._padding[::2]

    def _interrupt(self, number: int, frame: types.FrameType | None) -> None:
        if time.monotonic() < self._import_deadline and _is_importing(frame):
            # An import that was cut short would be tried, and cut short, in every program.
            channel.send(self._replies, None)
            self._set_timers()
            return
        self._late = True
        if self._running and not (frame and frame.f_code is Worker._observe.__code__):
            raise _OutOfTime

    def _limit(self, seconds: float) -> None:
        self._late, self._seconds = False, seconds
        self._import_deadline = time.monotonic() + IMPORT_SECONDS
        self._set_timers()

    def _set_timers(self) -> None:
        signal.setitimer(signal.ITIMER_PROF, self._seconds, 0.02)
        signal.setitimer(signal.ITIMER_REAL, self._seconds and 0.5 + 3 * self._seconds, 0.02)

    def load(self, modules: list[str]) -> dict[str, Any]:
        """Imports modules, and says how each that fails does so."""
        failures = {}
        for name in modules:
            self._limit(1)
            kind, text, _ = self._observe(functools.partial(importlib.import_module, name), True)
            if kind != "returns":
                failures[name] = text
        self._limit(0)
        if "logging" in sys.modules:
            sys.modules["logging"].disable()
        return {
            "failures": failures,
            "hits": list(loader.hits),
            "containment": self._containment.mechanisms,
        }

    def describe(self) -> dict[str, Any]:
        return describe_project(self._project)

    def patterns(self) -> list[str]:
        """The regular expressions that have been compiled lately."""
        return [key[1] for key in list(vars(re).get("_cache", ())) if type(key[1]) is str]

    def _show(self, value: Any) -> None:
        self._shown.append(Snapshot(self._owns).of(_awaited(value)))

    def _observe(
        self, action: Callable[[], object], importing: bool = False
    ) -> tuple[str, str, Any]:
        """How an action ends: its kind, its text and, for an exception, what classifies it."""
        self._shown.clear()
        self._containment.refused = None
        kind, detail = "returns", None
        try:
            self._running = True
            action()
            text = "; ".join(self._shown)
        except BaseException as error:
            self._running = False
            kind, text = "raises", f"raises {type(error).__name__}"
            with contextlib.suppress(BaseException):
                self._running = not self._late
                detail = self._classify(error)
                text += f": {error}" if str(error) else ""
        self._running = False
        printed = self._output.take()
        if self._late:
            return "hangs", "does not finish", None
        if self._containment.refused and not importing:
            return "blocked", f"tries to {self._containment.refused}", None
        if printed and kind == "returns":
            text += f"{', ' * bool(text)}prints {printed!r}"
        return kind, without_incidentals(text, self._folders), detail

    def _classify(self, error: BaseException) -> tuple[list[str], bool, bool, str]:
        """Its classes, whether the project ran and meant to raise it, and its numeric fields."""
        trace, inside, deliberate = error.__traceback__, False, False
        while trace:
            code = trace.tb_frame.f_code
            own = code.co_filename in self._project.sources
            inside |= own
            deliberate = own and code.co_code[trace.tb_lasti] == _RAISE
            trace = trace.tb_next
        fields = {"code": error.code} if isinstance(error, SystemExit) else {}
        for name, value in attributes(error).items():
            if type(value) in (int, bool) and hasattr(error, name.lstrip("_")):
                fields[name.lstrip("_")] = value
        numbers = ", ".join(f"{name}={value!r}" for name, value in sorted(fields.items()))
        return [cls.__name__ for cls in type(error).__mro__], inside, deliberate, numbers

    def run(self, program: list[str], seconds: float, seed: int, depth: int) -> dict[str, Any]:
        names: dict[str, Any] = {"__name__": "__probe__", "__builtins__": builtins}
        outcomes: dict[int | str, tuple[str, str, Any]] = {}
        hits: list[list[int]] = []
        random.seed(seed)
        self._entropy.seed(seed)
        if seed:
            self._stir_memory()
        sys.setrecursionlimit(depth)
        sys.stdout = sys.stderr = self._output
        loader.comparisons.clear()
        self._containment.wrote = False
        started = time.process_time()
        self._limit(seconds)

        def step(key: int | str, action: Callable[[], object], importing: bool = False) -> bool:
            loader.hits.clear()
            outcomes[key] = self._observe(action, importing)
            hits.append(list(loader.hits))
            return outcomes[key][0] not in ("hangs", "blocked")

        finished = all(
            step(n, functools.partial(_execute, text, names), text.startswith(("from ", "import ")))
            for n, text in enumerate(program)
        )
        imported = {text.rpartition(" ")[2] for text in program if text.startswith("from ")}
        variables = {
            name: value
            for name, value in names.items()
            if name[:2] != "__"
            and name not in imported
            and not isinstance(value, (type, types.ModuleType))
        }
        result: dict[str, Any] = {
            "outcomes": outcomes,
            "hits": hits,
            "variables": {},
            "classes": {},
            "state": 0,
        }
        if finished:
            self._observe(lambda: self._inspect(variables, result))
            # Latest first, so that a lazy result is read before the iterator that it draws on.
            shown = reversed(variables.items())
            finished = all(step(name, functools.partial(self._show, v)) for name, v in shown)
        if self._containment.wrote:
            if finished:
                step("<files>", lambda: self._show(self._files()))
            self._limit(0)
            self._clean()
        self._limit(0)
        result["operands"] = _operands()
        result["seconds"] = time.process_time() - started
        return result

    def _inspect(self, variables: dict[str, Any], result: dict[str, Any]) -> None:
        """What the driver needs to write further statements: classes, keys and attributes."""
        result["state"] = inner_state(list(variables.values()), self._owns)
        for name, value in variables.items():
            cls = type(value)
            if cls not in self._described:
                result["classes"][class_key(cls)] = describe_class(cls, self._project)
                self._described.add(cls)
            keys, fields = [], []
            with contextlib.suppress(Exception):
                if self._owns(cls):
                    fields = [key for key in attributes(value) if key[:1] != "_"]
                if isinstance(value, Mapping):
                    keys = [repr(k) for k in itertools.islice(value, 12) if type(k) in _PLAIN]
                elif hasattr(cls, "__getitem__"):
                    size = len(value)
                    keys = [str(n) for n in (0, -1, size // 2, size - 1, size, -size, -size - 1)]
            result["variables"][name] = (class_key(cls), keys, fields)

    def _files(self) -> dict[str, bytes]:
        found = {}
        for folder, _, names in os.walk(self._folder):
            for path in (os.path.join(folder, name) for name in names):
                if os.path.isfile(path) and not os.path.islink(path):
                    with open(path, "rb") as stream:
                        found[os.path.relpath(path, self._folder)] = stream.read(4000)
        return dict(sorted(found.items()))

    def _clean(self) -> None:
        import shutil

        shutil.rmtree(self._folder, ignore_errors=True)
        os.makedirs(self._folder, exist_ok=True)
        os.chdir(self._folder)


def _is_importing(frame: types.FrameType | None) -> bool:
    while frame and frame.f_code.co_name != "_find_and_load":
        frame = frame.f_back
    return frame is not None


def _execute(statement: str, names: dict[str, Any]) -> None:
    code, modules = _compiled(statement)
    for module in modules:
        if module not in names:
            names[module] = importlib.import_module(module)
    exec(code, names)


def _awaited(value: Any) -> Any:
    if not isinstance(value, (types.CoroutineType, types.AsyncGeneratorType)):
        return value
    import asyncio

    if not hasattr(asyncio.sleep, "func"):
        vars(asyncio)["sleep"] = functools.partial(_no_delay, asyncio.sleep)

    async def drain(source: Any) -> Any:
        items = []
        async for item in source:
            items.append(item)
            if len(items) == MOST_ITEMS:
                break
        return iter(items)

    return asyncio.run(value if isinstance(value, types.CoroutineType) else drain(value))


def _no_delay(sleep: Callable[..., Any], delay: float, result: Any = None) -> Any:
    return sleep(0, result)


def _operands() -> list[tuple[int, Any, Any]]:
    found = []
    for site, (left, right) in loader.comparisons.items():
        if type(right) in (tuple, list, set, frozenset, dict) and right:
            right = random.choice(list(itertools.islice(right, 50)))
        if all(type(v) in _PLAIN and sys.getsizeof(v) < 200 for v in (left, right)):
            found.append((site, left, right))
    return found


def main(settings: dict[str, Any]) -> None:
    # Generated inputs are often small numbers, which the project may take for descriptors.
    requests, replies = (fcntl.fcntl(n, fcntl.F_DUPFD, 211) for n in (0, 1))
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(nothing, descriptor)
    worker = Worker(settings, replies)
    settings.clear()  # they differ by side, and code that inspects the stack would show them
    with contextlib.suppress(EOFError):
        while True:
            for method, *arguments in channel.receive(requests):
                channel.send(replies, getattr(worker, method)(*arguments))
    os._exit(0)
