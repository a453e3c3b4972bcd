"""The loop: run programs on both versions, keep those that teach something, prove differences."""

from __future__ import annotations

import ast
import collections
import contextlib
import itertools
import random
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

from .changes import Changes
from .corpus import Corpus, Entry
from .knowledge import Knowledge
from .layout import is_private
from .loader import unit_of
from .mutation import Mutator
from .programs import Program, is_valid, parsed, tidied
from .proof import Pair, Proof, Prover, run_both
from .shrinking import size
from .verdicts import PRIVATE, VISIBLE, Finding

_BATCH = 32
_SECONDS_A_PROGRAM = 0.05
_SECONDS_A_SEED = 0.25
_SHARE_FOR_DOUBTS = 0.3
_OVERTIME_SECONDS = 1

Suspicion = Proof
"""A proof before it is confirmed."""


class Search:
    def __init__(
        self,
        changes: Changes,
        knowledge: Knowledge,
        pair: Pair,
        fresh_pair: Callable[[int], Pair],
        rng: random.Random,
    ) -> None:
        self._changes, self._knowledge, self._pair = changes, knowledge, pair
        self.corpus = Corpus(changes, knowledge, rng)
        self._mutator = Mutator(changes, knowledge, self.corpus, rng)
        self._prover = Prover(pair, fresh_pair, knowledge, _uses_sets(changes))
        self.inputs = 0
        self.proofs: list[tuple[Proof, int | None, float]] = []
        """Each with the changed function that it is laid to, and the seconds that it took."""
        self.compared: set[int] = set()
        """The changed functions that ran in a statement whose outcome could be compared."""
        self.refusals: dict[int, str] = {}
        self._explained: dict[str, set[int | None]] = collections.defaultdict(set)
        self._tried: set[int] = set()
        self._queue: collections.deque[Program] = collections.deque()
        self._doubt_seconds: dict[bool, float] = collections.defaultdict(float)
        self._entries: collections.Counter[bool] = collections.Counter()
        self._seed_costs: list[float] = []
        self._lesser: dict[tuple[str, int | None], Suspicion] = {}
        self._started = time.monotonic()

    def run(self, seeds: Iterator[Program], seconds: float) -> None:
        self._deadline = self._started + seconds
        self._explore(seeds)
        self._prove_the_lesser()
        self._prover.close()

    def _explore(self, seeds: Iterator[Program]) -> None:
        restart_at, seed_seconds, seeds_left = self._started + 4, 0.0, True
        idle = rounds = 0
        sizes = {True: 4, False: 4}
        while idle < 50:
            now = time.monotonic()
            share = 0.6 if now - self._started < 1 or not self.compared else 0.25
            seeding = seeds_left and (seed_seconds <= share * (now - self._started) or idle > 0)
            if seeding:
                batch = [
                    *map(self._knowledge.with_public_imports, itertools.islice(seeds, sizes[True]))
                ]
                seeds_left = bool(batch)
            else:
                batch = [
                    self._queue.popleft()
                    for _ in range(min(len(self._queue), sizes[False] // 2 + 1))
                ]
                batch += filter(
                    None, (self._mutator.next() for _ in range(sizes[False] - len(batch) // 2))
                )
            batch = [one for one in dict.fromkeys(batch) if one and hash(one) not in self._tried]
            self._tried.update(map(hash, batch))
            idle = 0 if batch else idle + 1
            self._try(batch, seeding)
            rounds += 1
            if rounds in (2, 20, 200):
                self._learn_patterns()
            took = time.monotonic() - now
            seed_seconds += took * seeding
            # Small batches of slow programs keep to the deadline.
            sizes[seeding] = (
                min(sizes[seeding] * 2, _BATCH) if took < 0.2 else max(sizes[seeding] // 2, 2)
            )
            if time.monotonic() >= self._deadline or self._is_done(seeds_left):
                return
            if now > restart_at:  # programs leave state behind, and some leave damage
                self._prover.close()
                for worker in self._pair:
                    worker.restart()
                self._pair[1].loaded()
                restart_at = now + max(4.0, 30 * (time.monotonic() - now))

    def _is_done(self, seeds_left: bool) -> bool:
        """Whether every function that both versions have is known to differ."""
        units = self._changes.units[: self._changes.changed]
        if self._explained[VISIBLE]:
            # A function that only builds a table on import shows through those that read it.
            at_import = set(map(unit_of, self._pair[0].loaded()["hits"]))
            builders = {n for n in at_import if is_private(self._changes.units[n].version.name)}
            waiting = [u for n, u in enumerate(units) if n not in self.corpus.settled | builders]
            return not any(unit.old and unit.new for unit in waiting)
        return not (units or self._changes.public_constants or seeds_left)

    def _try(self, batch: list[Program], seeding: bool) -> None:
        usual = 3 * statistics.median(self._seed_costs or [0])
        limit = _SECONDS_A_SEED if seeding else max(_SECONDS_A_PROGRAM, usual)
        suspicions = []
        for program, (old, new) in zip(batch, run_both(self._pair, batch, limit)):
            self.inputs += 1
            self._knowledge.classes.update(old["classes"])
            self._note_reach(old, new)
            entry = self.corpus.add(program, old, new, seeding)
            if entry and entry.focus:
                self._mutator.learn(program)
                self._follow_up(entry)
                if seeding:  # slow code gets longer for its mutants too
                    self._seed_costs.append(old["seconds"])
            elif seeding and not entry and len(self._queue) < 200:
                if (redirected := self._mutator.redirected(program)) and is_valid(redirected):
                    self._queue.append(redirected)
            if old["outcomes"] != new["outcomes"]:
                if finding := self._prover.judge(program, [old], [new]):
                    suspicions.append(Suspicion(program, finding, old, new))
        for suspicion in sorted(suspicions, key=lambda one: size(one.program)):
            self._examine(suspicion)

    def _follow_up(self, entry: Entry) -> None:
        """Queues the obvious next tries, ever more rarely as the corpus grows."""
        self._entries[entry.diverged] += 1
        count = self._entries[entry.diverged]
        if len(self._queue) < 300 and (count < 8 or count % 8 == 0):
            self._queue.extend(self._mutator.neighbours(entry))
            if entry.diverged:
                exposing = [self._mutator.next(entry) for _ in range(12)]
                self._queue.extendleft(filter(None, exposing))

    def _learn_patterns(self) -> None:
        with contextlib.suppress(EOFError, TimeoutError):
            old, new = (worker.ask("patterns") for worker in self._pair)
            self._mutator.scalars.learn_patterns(old, new)

    def _note_reach(self, old: dict[str, Any], new: dict[str, Any]) -> None:
        if len(self.compared) == self._changes.changed:
            return
        for run in (old, new):
            for (where, outcome), hits in zip(run["outcomes"].items(), run["hits"]):
                units = {unit for unit in map(unit_of, hits) if unit < self._changes.changed}
                reference = old["outcomes"].get(where, outcome)
                if reference[0] == "returns" or (reference[2] and reference[2][2]):
                    self.compared |= units
                else:
                    self.refusals.update(dict.fromkeys(units, reference[1]))

    def _suspects(self, finding: Finding, old: dict[str, Any], new: dict[str, Any]) -> list[int]:
        """The changed functions most likely to blame: changed lines in the statement count most."""
        marks = self.corpus.changed_marks
        scores: dict[int, int] = collections.defaultdict(int)
        for side, run in enumerate((old, new)):
            for where, hits in zip(run["outcomes"], run["hits"]):
                for hit in hits:
                    if unit_of(hit) < self._changes.changed:
                        score = 4 * (hit in marks[side]) + 2 * (where == finding.where) + side
                        scores[unit_of(hit)] = max(scores[unit_of(hit)], score)
        ranked = sorted(
            scores, key=lambda unit: (-scores[unit], self._changes.units[unit].old is None, unit)
        )
        return [unit for unit in ranked if scores[unit] // 2 == scores[ranked[0]] // 2]

    def _examine(self, suspicion: Suspicion) -> None:
        program, finding, old, new = suspicion
        if finding.kind == VISIBLE or finding.after_accident:
            if not (steady := self._prover.without_noise(suspicion, _allowance(old))):
                return
            finding, suspicion = steady, suspicion._replace(finding=steady)
        if finding.after_accident:
            failed = {n for n, outcome in old["outcomes"].items() if outcome[0] != "returns"}
            worked = [t for n, t in enumerate(program) if n == finding.where or n not in failed]
            self._queue.appendleft(tidied(worked))
            return
        if finding.kind == PRIVATE:
            if finding.after[2] and not finding.after[2][1]:
                return  # a private name or signature has gone, which is nobody's business
            self._mutator.learn(program)
            public = [t for t in program if not self._knowledge.uses_private_names((t,))]
            self._queue.appendleft(tidied(public))
        suspects = self._suspects(finding, old, new)
        if finding.kind != VISIBLE:
            key = (finding.kind, suspects[0] if suspects else None)
            if key not in self._lesser or size(program) < size(self._lesser[key].program):
                self._lesser[key] = suspicion
        elif not self.corpus.settled.issuperset(suspects) or not (
            suspects or self._is_known(program)
        ):
            now = time.monotonic()
            doubt = finding.after[0] == "hangs"
            affordable = self._doubt_seconds[doubt] < 0.2 + _SHARE_FOR_DOUBTS * (
                now - self._started
            )
            in_time = now < self._deadline + (0 if self.proofs else _OVERTIME_SECONDS)
            if affordable and in_time and not self._prove(suspicion):
                self._doubt_seconds[doubt] += time.monotonic() - now

    def _prove(self, suspicion: Suspicion) -> bool:
        _, finding, old, _ = suspicion
        proof = self._prover.prove(suspicion, _allowance(old))
        if proof and proof.finding.kind == VISIBLE and parsed(proof.program[-1]).is_import:
            self.corpus.settled.update(self._suspects(finding, old, suspicion.new)[:1])
        return proof is not None and self._record(proof)

    def _prove_the_lesser(self) -> None:
        """Differences that users would not meet wait for the end, and get a little time then."""
        deadline = time.monotonic() + _OVERTIME_SECONDS
        for (_, unit), suspicion in self._lesser.items():
            if unit not in self.corpus.settled and time.monotonic() < deadline:
                self._prove(suspicion)

    def _is_known(self, program: Program) -> bool:
        """Whether a difference that no changed function explains repeats an earlier one."""
        known = [proof.program for proof, unit, _ in self.proofs if unit is None]
        return len(known) > 20 or any(earlier[0] == program[0] for earlier in known)

    def _record(self, proof: Proof) -> bool:
        """False if the shrunk program shows nothing that an earlier one did not."""
        kind = proof.finding.kind
        suspects = self._suspects(proof.finding, proof.old, proof.new)
        fresh = [unit for unit in suspects if unit not in self._explained[kind]]
        if (suspects and not fresh) or any(
            proof.program == known[0].program for known in self.proofs
        ):
            return False
        self.proofs.append((proof, fresh[0] if fresh else None, time.monotonic() - self._started))
        self._explained[kind].update(fresh or [None])
        self.compared.update(suspects)
        if kind == VISIBLE:
            self.corpus.settled.update(suspects)
        return True


def _allowance(run: dict[str, Any]) -> float:
    """The time limit for running a program again."""
    return max(_SECONDS_A_PROGRAM, 3 * float(run["seconds"]))


def _uses_sets(changes: Changes) -> bool:
    """Whether the old version of a changed function builds a set."""
    versions = filter(None, (unit.old for unit in changes.units[: changes.changed]))
    return any(
        isinstance(node, ast.SetComp)
        or (isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("set", "frozenset"))
        for version in versions
        for function in version.nodes
        for node in ast.walk(function)
    )
