"""One comparison, from two trees to a report."""

from __future__ import annotations

import contextlib
import json
import os
import random
import resource
import shutil
import subprocess
import time
from os.path import commonpath
from typing import Any

from .cases import as_test, runnable
from .changes import Changes
from .knowledge import Knowledge
from .layout import Tree, is_test
from .loader import unit_of
from .processes import Launcher, Worker
from .programs import as_source, parsed
from .proof import Pair, Proof
from .search import Search
from .seeds import Seeds, read_records
from .snapshot import END, FIELD
from .verdicts import PRIVATE, REJECTED, VISIBLE, only_shared_fields

_LISTS = {VISIBLE: "differences", REJECTED: "rejected_input", PRIVATE: "private"}
_SHOWN_CHARACTERS = 400


class Comparison:
    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings = settings
        self._old, self._new = (Tree(**settings[side]) for side in ("old", "new"))
        self._changes = changes = Changes(
            self._old, self._new, settings["edited"], settings["prove"]
        )
        self._launchers = [Launcher(changes, side, settings) for side in (0, 1)]
        self._changed = changes.units[: changes.changed]
        self._unreached = {
            unit.label: "no input ran it" if unit.old else "it is new, and no old call ran it"
            for unit in self._changed
            if unit.new
        }
        for path in changes.scripts:
            self._unreached[f"{path}:<module>"] = "statements outside functions take no input"
        self.report: dict[str, Any] = {
            **{name: [] for name in _LISTS.values()},
            "changed": [unit.label for unit in self._changed],
            "equivalent": changes.equivalent,
            "api_changes": changes.api,
            "unreached_reasons": self._unreached,
            "unreached_lines": {},
            "problems": [],
        }

    def run(self) -> None:
        old, new, changes = self._old, self._new, self._changes
        for path, error in new.syntax_errors.items():
            old.syntax(path)
            if path in changes.paths and path not in old.syntax_errors:
                self._broken(path, error)
        for path, error in old.syntax_errors.items():
            if path in changes.paths:
                self.report["problems"].append(f"{path} does not parse in the old code: {error}")
        if self.report["differences"]:
            return
        watched = [unit.old.path for unit in changes.units if unit.old]
        paths = [p for p in dict.fromkeys([*changes.paths, *watched]) if p in old.files]
        self._paths = {old.module(p): p for p in paths if _is_importable(old.module(p))}
        with contextlib.ExitStack() as stack:
            self._modules = list(self._paths)
            pair = self._pair(0)
            for worker in pair:
                stack.callback(worker.close)
            if self._imports_agree(pair) and (self._changed or changes.constants or changes.api):
                self._search(pair)

    def _pair(self, hash_seed: int) -> Pair:
        old, new = (Worker(launcher, self._modules, hash_seed) for launcher in self._launchers)
        return old, new

    def _broken(self, path: str, error: str) -> None:
        existed = path in self._old.files
        self.report["differences"].append(
            {
                "function": f"{path}:<module>",
                "call": f"import {self._new.module(path)}",
                "before": "imports" if existed else "does not exist",
                "after": error
                if error.startswith(("raises", "ends", "does"))
                else f"raises {error}",
            }
        )

    def _imports_agree(self, pair: Pair) -> bool:
        """Reports each module that fails to import, and says whether a search is worth it."""
        before, after = (worker.loaded()["failures"] for worker in pair)
        self.report["containment"] = pair[0].loaded()["containment"]
        for module, path in self._paths.items():
            if module in before and path in self._changes.paths:
                self.report["problems"].append(
                    f"`import {module}` {before[module]} in the old code"
                )
                for label in self._unreached:
                    if label.startswith(f"{path}:"):
                        self._unreached[label] = "its module cannot be imported"
            elif module in after and module not in before and path in self._new.files:
                self._broken(path, after[module])
        self._modules[:] = [module for module in self._modules if module not in before]
        self.report["failed"] = bool(self.report["problems"]) and not self._modules
        return bool(self._modules) and not self.report["differences"]

    def _records(self) -> list[dict[str, Any]]:
        """What the old tests call. A suite that was cut short is not kept for later."""
        cached = self._settings["cache_file"]
        if cached and os.path.exists(cached):
            return read_records(cached)
        names = {
            part.encode() for unit in self._changes.units for part in unit.version.name.split(".")
        }
        tests = [p for p in sorted(self._old.files) if p.endswith(".py") and is_test(p)]
        tests = [p for p in tests if not p.endswith(("conftest.py", "__init__.py"))]
        tests.sort(key=lambda path: -sum(name in self._old.read(path) for name in names))
        if not tests:
            return []
        launcher = self._launchers[0]
        output = os.path.join(launcher.scratch, "records.jsonl")
        process = launcher.start(
            "recorder",
            0,
            output=output,
            tests=tests,
            watched={},
            code_cache=launcher.untraced_cache,
        )
        try:
            finished = process.wait(self._settings["test_seconds"]) == 0
        except subprocess.TimeoutExpired:
            process.kill()
            finished = process.wait() == 0
        if finished and cached:
            partial = f"{cached}.{os.getpid()}"
            shutil.copyfile(output, partial)
            os.replace(partial, cached)
        return read_records(output)

    def _search(self, pair: Pair) -> None:
        changes, rng = self._changes, random.Random(self._settings["seed"])
        records = self._records() if self._changed else []
        began = time.monotonic()
        knowledge = Knowledge(changes, pair[0].ask("describe"), records)
        search = Search(changes, knowledge, pair, self._pair, rng)
        at_import = [set(worker.loaded()["hits"]) for worker in pair]
        seeds = Seeds(changes, knowledge, records, rng)
        worth_searching = self._changed or changes.public_constants
        search.run(iter(seeds) if worth_searching else seeds.constants(), self._settings["seconds"])
        for covered, hits in zip(search.corpus.covered, at_import):
            covered |= hits
        self.report.update(
            tests=len(records), inputs=search.inputs, search_seconds=time.monotonic() - began
        )
        settled = search.corpus.settled
        for proof, unit, seconds in search.proofs:
            if proof.finding.kind == VISIBLE or unit not in settled:
                difference = self._difference(proof, unit, seconds)
                if self._settings["write_tests"] and proof.finding.kind == VISIBLE:
                    difference["test"] = as_test(proof, pair)
                self.report[_LISTS[proof.finding.kind]].append(difference)
        ran = {unit_of(hit) for hit in search.corpus.covered[1]}
        for n, changed in enumerate(self._changed):
            if changed.label not in self._unreached:
                continue
            if n in settled or (n in ran and (n in search.compared or n not in search.refusals)):
                del self._unreached[changed.label]
                if n not in settled and (lines := search.corpus.unreached_lines(n)):
                    self.report["unreached_lines"][changed.label] = lines
            elif n in search.refusals:
                self._unreached[changed.label] = (
                    f"no call got through it; one {search.refusals[n][:200]}"
                )

    def _difference(self, proof: Proof, unit: int | None, seconds: float) -> dict[str, Any]:
        before, after = proof.finding.before, proof.finding.after
        texts = [only_shared_fields(before[1], after[1]), only_shared_fields(after[1], before[1])]
        if texts[0] == texts[1] and before[2] and after[2]:
            texts = [f"{texts[0]} ({before[2][3]})", f"{texts[1]} ({after[2][3]})"]
        texts = [text.replace(FIELD, "").replace(END, "") or "succeeds" for text in texts]
        if proof.finding.where == "<files>":
            texts = [f"leaves the files {text}" for text in texts]
        start = len(commonpath(texts)) - _SHOWN_CHARACTERS // 4
        return {
            "function": self._changed[unit].label if unit is not None else self._named_by(proof),
            "call": as_source(runnable(proof)),
            "before": _excerpt(texts[0], start),
            "after": _excerpt(texts[1], start),
            "seconds": round(seconds, 2),
        }

    def _named_by(self, proof: Proof) -> str:
        """What to blame when no changed function ran: a constant, a signature or a lost name."""
        statements = [parsed(text) for text in proof.program]
        mentioned = set().union(*(one.reads | one.members | one.binds for one in statements))
        labels = [f"{path}:{name}" for path, name in self._changes.constants]
        labels += [unit.label for unit in self._changed]
        labels += [f"{change['path']}:{change['name']}" for change in self._changes.api]
        named = [
            label for label in labels if label.replace(":", ".").rpartition(".")[2] in mentioned
        ]
        return (named or labels)[0]


def _is_importable(module: str) -> bool:
    """A `__main__` module runs its program when it is imported."""
    parts = module.split(".")
    return all(part.isidentifier() for part in parts) and parts[-1] != "__main__"


def _excerpt(text: str, start: int) -> str:
    if len(text) <= _SHOWN_CHARACTERS:
        return text
    start = max(start, 0)
    end = start + _SHOWN_CHARACTERS
    return "..." * (start > 0) + text[start:end] + "..." * (end < len(text))


def main(settings: dict[str, Any]) -> None:
    comparison = Comparison(settings)
    comparison.run()
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    comparison.report["cpu_seconds"] = sum(usage.ru_utime + usage.ru_stime for usage in usages)
    with open(settings["output"], "w", encoding="utf-8") as stream:
        json.dump(comparison.report, stream)
    os._exit(0)  # freeing a large corpus is slow
