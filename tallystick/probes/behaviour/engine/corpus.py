"""The programs worth mutating: each showed something that no shorter one did."""

from __future__ import annotations

import collections
import random
from dataclasses import dataclass, field
from typing import Any

from .changes import Changes
from .knowledge import Knowledge, Variables
from .loader import line_of, mark, unit_of
from .programs import Program, parsed, sliced, tidied


@dataclass(eq=False)
class Entry:
    program: Program
    variables: Variables = field(default_factory=dict)
    focus: list[int] = field(default_factory=list)
    """The statements that ran changed code."""
    operands: list[tuple[int, Any, Any]] = field(default_factory=list)
    diverged: bool = False
    """Whether the two versions were left with different private state."""
    cost: float = 0.0


def hits_of(result: dict[str, Any]) -> set[int]:
    return {hit for hits in result["hits"] for hit in hits}


class Corpus:
    def __init__(self, changes: Changes, knowledge: Knowledge, rng: random.Random) -> None:
        self._changes, self._knowledge, self._rng = changes, knowledge, rng
        self.covered: tuple[set[int], set[int]] = (set(), set())
        self.settled: set[int] = set()
        """The changed functions that need no more search."""
        self.holders: dict[str, list[tuple[Program, str]]] = collections.defaultdict(list)
        """For each class, programs that leave one of its objects in a variable."""
        near = {*knowledge.mentioned, *(knowledge.key(unit.version) for unit in changes.units)}
        for module, name, cls in [one for one in knowledge.objects if one[2] in near][:100]:
            self.holders[cls].append(((f"from {module} import {name}", f"x0 = {name}"), "x0"))
        self.keys: dict[str, list[str]] = {}
        """For each class, keys or indexes that one of its objects had."""
        self.changed_marks = [
            {
                mark(n, line)
                for n, unit in enumerate(changes.units[: changes.changed])
                if (version := (unit.old, unit.new)[side])
                for line in version.changed_lines
            }
            for side in (0, 1)
        ]
        self._constants = {name.partition(".")[0] for _, name in changes.public_constants}
        self._best: dict[object, Entry] = {}
        self._counts: collections.Counter[object] = collections.Counter()
        self._tiers: dict[tuple[int, int], list[object]] = collections.defaultdict(list)
        self._holder_keys: set[object] = set()

    def add(
        self, program: Program, old: dict[str, Any], new: dict[str, Any], seed: bool
    ) -> Entry | None:
        """Keeps a program that has a new feature, and returns its entry if so."""
        outcomes = old["outcomes"]
        if any(outcome[0] in ("hangs", "crashes") for outcome in outcomes.values()):
            return None
        changed, sides = self._changes.changed, (hits_of(old), hits_of(new))
        for covered, hits in zip(self.covered, sides):
            covered |= hits
        focus = [
            n
            for n, hits in enumerate(old["hits"][: len(program)])
            if any(unit_of(hit) < changed for hit in hits)
        ]
        cost = old["seconds"] + new["seconds"] + sum(map(len, program)) * 4e-6
        diverged = old["state"] != new["state"]
        entry = Entry(
            program, old["variables"], focus, old["operands"] + new["operands"], diverged, cost
        )
        private = self._knowledge.uses_private_names(program)
        if not private:
            self._note_objects(entry, old)
        clean = all(outcome[0] == "returns" for outcome in outcomes.values())
        features = self._features(entry, sides, old, new)
        if any(not self._constants.isdisjoint(parsed(text).reads) for text in program):
            features += [(-1, 1, "constant", outcome[1][:4]) for outcome in outcomes.values()]
        if seed and clean and features:
            features.append((*max(features, key=lambda f: f[1])[:2], "seed", hash(program) % 150))
        kept = False
        for unit, tier, *rest in features:
            key = (unit, tier, private, clean, *rest)
            self._counts[key] += 1
            best = self._best.get(key)
            if best is None:
                self._tiers[unit, 0 if private else tier if clean else min(tier, 1)].append(key)
                kept = True
            if (
                best is None
                or cost < 0.7 * best.cost
                or (cost < 1.3 * best.cost and self._rng.random() < 0.05)
            ):
                self._best[key] = entry
        return entry if kept else None

    def _features(
        self,
        entry: Entry,
        sides: tuple[set[int], set[int]],
        old: dict[str, Any],
        new: dict[str, Any],
    ) -> list[tuple[Any, ...]]:
        """Each begins with its function, or -1 for none, and a tier that rises with its promise."""
        changed = self._changes.changed
        on_changed_lines = {
            unit_of(h) for side in (0, 1) for h in sides[side] & self.changed_marks[side]
        }
        tiers = dict.fromkeys(on_changed_lines, 4 if entry.diverged else 3)
        features: list[tuple[Any, ...]] = []
        paths = collections.defaultdict(list)
        for side, hits in enumerate(sides):
            for hit in hits:
                unit = unit_of(hit)
                if unit < changed:
                    paths[unit].append((side, hit))
                    features.append((unit, tiers.get(unit, 2), side, hit))
                elif tiers:
                    features.append((*min(tiers.items()), side, hit))
                elif side:
                    features.append((-1, 1, hit))
        callers = frozenset(unit_of(hit) for hit in sides[0])
        last = old["outcomes"].get(entry.focus[-1], ("", "")) if entry.focus else ("", "")
        for unit, path in paths.items():
            tier = tiers.get(unit, 2)
            features.append((unit, tier, "path", hash(frozenset(path)) % 400))
            features.append((unit, tier, "through", callers))
            features.append((unit, tier, "result", last[1][:1], len(last[1]).bit_length()))
            features += [(unit, tier, "with", about[0]) for about in entry.variables.values()]
        for site, left, right in entry.operands:
            if type(left) in (int, float) and type(right) in (int, float):
                gap = left - right if max(abs(left), abs(right)) < 1e18 else 1e18
                near = (gap > 0, gap == 0, int(abs(gap)).bit_length() if abs(gap) < 64 else 7)
                features.append((unit_of(site), tiers.get(unit_of(site), 2), site, near))
        return features

    def _note_objects(self, entry: Entry, old: dict[str, Any]) -> None:
        program, outcomes = entry.program, old["outcomes"]
        for name, (cls, keys, _) in entry.variables.items():
            if not self._knowledge.classes.get(cls, {}).get("own") or entry.cost > 0.02:
                continue
            self.keys[cls] = keys or self.keys.get(cls, [])
            text = outcomes.get(name, ("", ""))[1]
            key = (cls, len(text).bit_length(), len(keys), hash(text) % 4)
            if key not in self._holder_keys:
                self._holder_keys.add(key)
                worked = [t for n, t in enumerate(program) if outcomes.get(n, "?")[0] == "returns"]
                making = tidied(sliced([*worked, name], len(worked)))[:-1]
                if len(making) <= 12 and any(name in parsed(text).binds for text in making):
                    self.holders[cls].append((making, name))

    def pick(self) -> Entry | None:
        """Prefers changed lines to the rest, and rare features to common ones."""
        rng = self._rng
        tiers = [key for key in self._tiers if key[0] not in self.settled]
        if not tiers:
            return None
        weights = [(1, 1.5, 4, 8, 10)[tier] for _, tier in tiers]
        keys = self._tiers[rng.choices(tiers, weights)[0]]
        key = min(
            (rng.choice(keys) for _ in range(3)), key=lambda k: self._counts[k] * self._best[k].cost
        )
        self._counts[key] += 1
        return self._best[key]

    def unreached_lines(self, unit: int) -> list[int]:
        missing = self.changed_marks[1] - self.covered[1]
        return sorted(line_of(hit) for hit in missing if unit_of(hit) == unit)
