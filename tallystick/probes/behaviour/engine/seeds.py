"""The programs that a search starts from, most promising first."""

from __future__ import annotations

import ast
import contextlib
import itertools
import json
import random
import re
from collections.abc import Iterator
from typing import Any

from .changes import Changes
from .examples import TestFile, doctest_statements, pieces
from .knowledge import Knowledge
from .layout import is_test
from .programs import Program, is_valid, parsed, sliced, tidied


def read_records(path: str) -> list[dict[str, Any]]:
    """The recorder's lines. One that was cut short ends them."""
    records = []
    with contextlib.suppress(OSError, ValueError), open(path, encoding="utf-8") as stream:
        for line in stream:
            records.append(json.loads(line))
    return records


def _in_turn(*sources: Iterator[Program]) -> Iterator[Program]:
    for group in itertools.zip_longest(*sources):
        yield from filter(None, group)


class Seeds:
    def __init__(
        self,
        changes: Changes,
        knowledge: Knowledge,
        records: list[dict[str, Any]],
        rng: random.Random,
    ) -> None:
        self._changes, self._knowledge, self._rng = changes, knowledge, rng
        self._tree = changes.trees[0]
        self._records = rng.sample(records, len(records))
        self._files: dict[str, TestFile] = {}

    def __iter__(self) -> Iterator[Program]:
        changed: set[str] = set()
        related: set[str] = set()
        for unit in self._changes.units:
            if old := unit.old:
                places = {f"{old.path}:{line}" for line in old.first_lines}
                (related if unit.distance else changed).update(places)
                owner, dot, _ = old.name.rpartition(".")
                for name, sibling in self._changes.outline(0, old.path).functions.items():
                    if not unit.distance and name.startswith(owner + dot):
                        related.update(f"{old.path}:{line}" for line in sibling.first_lines)
        yield from self.constants()
        direct = [r for r in self._records if not changed.isdisjoint(r["reached"])]
        others = [r for r in self._records if changed.isdisjoint(r["reached"])]
        others.sort(key=lambda record: related.isdisjoint(record["reached"]))
        yield from _in_turn(
            _spread(self._carved(record, changed) for record in direct),
            _spread(self._bodies(record) for record in direct),
            self._documented(),
            _spread(self._carved(record, None) for record in others),
            _spread(self._bodies(record) for record in others),
            self._unrecorded(),
        )

    def constants(self) -> Iterator[Program]:
        """Reads each changed constant, and each name that left the API."""
        gone = [(c["path"], c["name"]) for c in self._changes.api if c["change"] == "removed"]
        for path, name in [*gone, *self._changes.public_constants]:
            statement = f"from {self._tree.module(path)} import {name.partition('.')[0]}"
            yield (statement, name)
            yield (statement, f"x0 = {name}")

    def _carved(self, record: dict[str, Any], wanted: set[str] | None) -> Iterator[Program]:
        whole = list(record["imports"].values())
        ends = []
        for statements, places in record["calls"]:
            if is_valid(statements):
                whole += statements
                if wanted is None or not wanted.isdisjoint(places):
                    ends.append(len(whole) - 1)
        if is_valid(whole):
            for end in self._rng.sample(ends, min(len(ends), 25)):
                yield tidied(sliced(whole, end))

    def _file(self, path: str) -> TestFile:
        if path not in self._files:
            self._files[path] = TestFile(self._tree, path)
        return self._files[path]

    def _bodies(self, record: dict[str, Any]) -> Iterator[Program]:
        if record["test"]:
            path, name, arguments = record["test"]
            yield from self._file(path).programs(name, arguments)

    def _unrecorded(self) -> Iterator[Program]:
        """Tests that did not run, but name a watched function."""
        ran = {tuple(record["test"][:2]) for record in self._records if record["test"]}
        names = [unit.version.name.partition(".")[0].encode() for unit in self._changes.units]
        for path in sorted(self._tree.files):
            if (
                path.endswith(".py")
                and is_test(path)
                and any(n in self._tree.read(path) for n in names)
            ):
                for name in self._file(path).tests:
                    if (path, name) not in ran:
                        yield from self._file(path).programs(name, {})

    def _documented(self) -> Iterator[Program]:
        names = {part for unit in self._changes.units for part in unit.version.name.split(".")}
        paths = dict.fromkeys(unit.old.path for unit in self._changes.units if unit.old)
        texts: list[tuple[str, str]] = []
        for path in paths:
            module = self._tree.module(path)
            for node in ast.walk(self._tree.syntax(path)):
                if isinstance(
                    node, (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)
                ) and ">>>" in (text := ast.get_docstring(node) or ""):
                    texts.insert(
                        0 if getattr(node, "name", "") in names else len(texts), (module, text)
                    )
        for path in sorted(self._tree.files):
            if path.endswith((".md", ".rst")):
                text = self._tree.read(path).decode(errors="replace")
                if any(re.search(rf"\b{name}\(", text) for name in names):
                    texts.append(("", text))
        for module, text in texts:
            body = doctest_statements(text)
            bound = set().union(*(parsed(line).binds for line in body))
            free = set().union(*(parsed(line).reads for line in body)) - bound
            imports = [self._knowledge.import_of(name, module) for name in sorted(free)]
            yield from pieces([line for line in imports if line], body)


def _spread(groups: Iterator[Iterator[Program]]) -> Iterator[Program]:
    """A few programs of every test come before the rest of any."""
    unfinished = []
    for group in groups:
        yield from itertools.islice(group, 3)
        unfinished.append(group)
    for group in unfinished:
        yield from group
