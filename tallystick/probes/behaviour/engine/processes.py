"""The driver's handles on the recorder and on workers."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from typing import Any

from . import channel
from .changes import Changes
from .programs import Program

RECURSION_LIMIT = 1000
_START_SECONDS = 60
_BOOT = os.path.join(os.path.dirname(__file__), "boot.py")


class Launcher:
    """Starts processes for one side of the comparison: 0 is old, 1 is new."""

    def __init__(self, changes: Changes, side: int, settings: dict[str, Any]) -> None:
        tree = changes.trees[side]
        self.scratch = os.path.join(settings["scratch"], "ab"[side])
        self.untraced_cache = os.path.join(self.scratch, "untraced")
        os.makedirs(self.untraced_cache)
        os.makedirs(os.path.join(self.scratch, "code"))
        watched: dict[str, list[tuple[int, int, bool]]] = {}
        for n, unit in enumerate(changes.units):
            if version := (unit.old, unit.new)[side]:
                lines = [(node.lineno, n, not unit.distance) for node in version.nodes]
                watched.setdefault(version.path, []).extend(lines)
        paths = sorted({*changes.paths, *watched})
        self._settings = {
            "root": tree.root,
            "trees": [*(one.root for one in changes.trees), *settings["installed_from"]],
            "sources": tree.sources,
            "python_files": [path for path in tree.files if path.endswith(".py")],
            "import_roots": sorted({r for t in changes.trees for r in t.import_roots()}, key=len),
            "script_folders": sorted(
                {
                    os.path.dirname(p)
                    for p in paths
                    if f"{os.path.dirname(p)}/__init__.py" not in tree.files
                }
            ),
            "top_level": sorted(
                {
                    t.module(p).partition(".")[0]
                    for t in changes.trees
                    for p in paths
                    if p in t.files
                }
            ),
            "watched": watched,
            "code_cache": os.path.join(self.scratch, "code"),
        }

    def start(self, role: str, hash_seed: int, **extra: Any) -> subprocess.Popen[bytes]:
        scratch = tempfile.mkdtemp(dir=os.path.dirname(self.scratch))  # alike for both sides
        path = os.path.join(scratch, "settings.json")
        with open(path, "w", encoding="utf-8") as stream:
            json.dump({**self._settings, "scratch": scratch, **extra}, stream)
        pipe = subprocess.PIPE if role == "worker" else subprocess.DEVNULL
        return subprocess.Popen(
            [sys.executable, _BOOT, role, path],
            stdin=pipe,
            stdout=pipe,
            stderr=subprocess.DEVNULL,
            env={**os.environ, "PYTHONHASHSEED": str(hash_seed)},
        )


class Worker:
    """A worker process. One that dies or stalls is replaced."""

    def __init__(self, launcher: Launcher, modules: list[str], hash_seed: int = 0) -> None:
        self._launcher, self._modules, self._hash_seed = launcher, modules, hash_seed
        self._start()

    def _start(self) -> None:
        self._process = self._launcher.start("worker", self._hash_seed)
        self._loaded: dict[str, Any] | None = None
        self._send([("load", self._modules)])

    def _send(self, requests: list[tuple[Any, ...]]) -> None:
        with contextlib.suppress(BrokenPipeError):
            if self._process.stdin:
                channel.send(self._process.stdin.fileno(), requests)

    def _receive(self, seconds: float) -> Any:
        """The next reply. A worker that is busy importing sends None to say that it lives."""
        pipe = self._process.stdout.fileno() if self._process.stdout else -1
        while (reply := channel.receive(pipe, seconds)) is None:
            pass
        return reply

    def loaded(self) -> dict[str, Any]:
        """Waits for the imports, and says how they went."""
        if self._loaded is None:
            try:
                self._loaded = self._receive(_START_SECONDS)
            except (EOFError, TimeoutError, ValueError):
                failures = dict.fromkeys(self._modules, "ends the interpreter")
                self._loaded = {"failures": failures, "hits": [], "containment": []}
        return self._loaded or {}

    def ask(self, question: str) -> Any:
        self.loaded()
        self._send([(question,)])
        return self._receive(_START_SECONDS)

    def submit(
        self,
        programs: Sequence[Program],
        seconds: float,
        seed: int = 0,
        depth: int = RECURSION_LIMIT,
    ) -> None:
        self.loaded()
        self._pending = [("run", program, seconds, seed, depth) for program in programs]
        self._send(self._pending)

    def collect(self) -> list[dict[str, Any]]:
        results = []
        for n, (_, program, seconds, *_) in enumerate(self._pending):
            try:
                results.append(self._receive(2 + 4 * seconds))
            except (EOFError, TimeoutError, ValueError) as error:
                stalled = isinstance(error, TimeoutError)
                outcome = (
                    ("hangs", "does not finish") if stalled else ("crashes", "ends the interpreter")
                )
                results.append(_cut_short(program, outcome, seconds))
                self.restart()
                self.loaded()
                self._send(self._pending[n + 1 :])
        return results

    def run(
        self, program: Program, seconds: float, seed: int = 0, depth: int = RECURSION_LIMIT
    ) -> dict[str, Any]:
        self.submit([program], seconds, seed, depth)
        return self.collect()[0]

    def restart(self) -> None:
        self.close()
        self._start()

    def close(self) -> None:
        self._process.kill()
        with contextlib.suppress(BrokenPipeError), self._process:
            pass


def _cut_short(program: Program, outcome: tuple[str, str], seconds: float) -> dict[str, Any]:
    """The result of a program that its worker did not survive. Its last statement is blamed."""
    return {
        "outcomes": {len(program) - 1: (*outcome, None)},
        "hits": [],
        "variables": {},
        "classes": {},
        "operands": [],
        "state": 0,
        "seconds": seconds,
    }
