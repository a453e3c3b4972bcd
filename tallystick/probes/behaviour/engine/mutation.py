"""Makes the next program to try, mostly by a few edits to one in the corpus."""

from __future__ import annotations

import ast
import itertools
import random
from typing import Any

from .calls import Calls, Draft
from .changes import Changes
from .corpus import Corpus, Entry
from .knowledge import Knowledge
from .programs import Program, Site, is_valid, parsed, sliced, tidied
from .scalars import Scalars
from .shrinking import size, smaller
from .values import Values

_MOST_STATEMENTS = 30


class Mutator:
    def __init__(
        self, changes: Changes, knowledge: Knowledge, corpus: Corpus, rng: random.Random
    ) -> None:
        self._knowledge, self._corpus, self._rng = knowledge, corpus, rng
        self.scalars = Scalars(changes, rng)
        self._values = Values(knowledge, self.scalars, rng)
        self._calls = Calls(changes, knowledge, corpus, self._values, rng)
        self._public = [
            key
            for key in knowledge.functions
            if not knowledge.uses_private_names((knowledge.importing(key)[0],))
        ]
        self._watched = [
            key
            for unit in changes.units
            if unit.old and (key := knowledge.key(unit.old)) in self._public
        ]
        self._entry, self._draft = Entry(()), Draft()
        self._on_values = {
            self._change_value: 55,
            self._change_arguments: 16,
            self._satisfy_comparison: 8,
            self._repeat: 2,
            self._drop: 3,
            self._name_argument: 2,
            self._call_watched: 4,
            self._pass_on: 2,
            self._call_member: 5,
        }
        self._on_objects = {**self._on_values, self._call_member: 40, self._call_watched: 14}

    def learn(self, program: Program) -> None:
        """Keeps a program's texts, to splice into others."""
        texts = self.scalars.texts
        for site in (site for line in program for site in parsed(line).values):
            value = getattr(site.node, "value", None)
            if isinstance(value, str) and 0 < len(value) < 1500 and value not in texts:
                if len(texts) < 400:
                    texts.append(value)
                else:
                    texts[self._rng.randrange(400)] = value

    def redirected(self, program: Program) -> Program | None:
        """A seed that missed the changed code, with its last call sent there instead."""
        last = parsed(program[-1])
        if not self._watched or not last.calls:
            return None
        statement, name = self._knowledge.importing(self._rng.choice(self._watched))
        call = last.replaced(last.site(last.calls[0].node.func), name)
        return tidied((statement, *program[:-1], call))

    def neighbours(self, entry: Entry) -> list[Program]:
        """The program with each literal in turn swapped for its near misses."""
        program = sliced(entry.program, entry.focus[-1])
        found = [
            (*program[:n], parsed(line).replaced(site, repr(value)), *program[n + 1 :])
            for n, line in enumerate(program)
            for site in parsed(line).values[:8]
            if isinstance(site.node, ast.Constant)
            for value in self.scalars.variants(site.node.value)
        ]
        return [one for one in self._rng.sample(found, min(len(found), 40)) if is_valid(one)]

    def next(self, exposing: Entry | None = None) -> Program | None:
        """A new program. With `exposing`, one that uses the objects of that entry further."""
        try:
            program = self._exposing(exposing) if exposing else self._next()
            return program if program and len(program) <= _MOST_STATEMENTS + 20 else None
        except (SyntaxError, ValueError, RecursionError, MemoryError, OverflowError):
            return None  # an edit made text that is not Python

    def _exposing(self, entry: Entry) -> Program:
        self._draft = self._calls.draft = draft = Draft(entry.program, entry.variables)
        if names := draft.visible():
            self._calls.call_member(self._rng.choice([names[-1], self._rng.choice(names)]))
        self._calls.look()
        return tidied(draft.lines)

    def _next(self) -> Program:
        rng = self._rng
        entry = self._corpus.pick() if rng.random() < 0.85 else None
        self._entry = entry = entry or Entry(())
        program = entry.program
        if size(program) > 400 and rng.random() < 0.25:  # a smaller one takes its place if it can
            return rng.choice([*itertools.islice(smaller(program), 12), program])
        if entry.diverged and rng.random() < 0.4:
            return self._exposing(entry)
        if entry.focus and (
            len(program) > _MOST_STATEMENTS or (len(program) > 5 and rng.random() < 0.3)
        ):
            program = sliced(program, rng.choice(entry.focus))
        self._draft = self._calls.draft = draft = Draft(program, entry.variables)
        if not program:
            self._calls.call_watched()
        else:
            classes = self._knowledge.classes
            objects = any(
                classes.get(about[0], {}).get("own") for about in entry.variables.values()
            )
            edits = self._on_objects if objects else self._on_values
            for edit in rng.choices(
                list(edits), list(edits.values()), k=rng.choice([1, 1, 1, 2, 2, 3, 5])
            ):
                edit()
        if rng.random() < (0.6 if entry.diverged else 0.15):
            self._calls.look()
        return tidied(draft.lines)

    def _choose(self, kind: str) -> tuple[int, Site] | None:
        """A value or a call, most likely in a statement that ran changed code."""
        lines = self._draft.lines
        focus = {self._entry.program[n] for n in self._entry.focus}
        weights = [min(len(getattr(parsed(t), kind)), 3) * (3 if t in focus else 1) for t in lines]
        if not any(weights):
            return None
        n = self._draft.at = self._rng.choices(range(len(lines)), weights)[0]
        return n, self._rng.choice(getattr(parsed(lines[n]), kind))

    def _replace(self, site: Site, text: str) -> None:
        """Edits the statement at the draft's position, after any that `text` needed."""
        draft = self._draft
        draft.lines[draft.at] = parsed(draft.lines[draft.at]).replaced(site, text)
        parsed(draft.lines[draft.at])

    def _change_value(self) -> None:
        for _ in range(3):
            chosen = self._choose("values")
            if chosen and not isinstance(chosen[1].node, (ast.Name, ast.Attribute, ast.Subscript)):
                break
        if chosen:
            self._replace(chosen[1], self._values.mutated(chosen[1].node))

    def _change_arguments(self) -> None:
        if not (chosen := self._choose("calls")):
            return
        rng, site, statement = self._rng, chosen[1], parsed(self._draft.lines[chosen[0]])
        call = site.node
        function, parameters = self._knowledge.signature(
            call, tuple(self._draft.lines), self._draft.variables
        )
        positional = [ast.unparse(argument) for argument in call.args]
        named = {keyword.arg: ast.unparse(keyword) for keyword in call.keywords}
        if parameters and rng.random() < 0.85:
            edited = self._calls.edited_names
            weights = [4 if one.name in edited else 1 for one in parameters]
            n = rng.choices(range(len(parameters)), weights)[0]
            parameter = parameters[n]
            if parameter.kind == "**":
                named[None] = self._calls.keyword(function)
            elif parameter.kind == "*" or (parameter.kind == "positional" and n >= len(positional)):
                positional.append(self._calls.argument(function, parameter))
            elif parameter.kind == "keyword" or n >= len(positional):
                named[parameter.name] = (
                    f"{parameter.name}={self._calls.argument(function, parameter)}"
                )
            elif n == len(positional) - 1 and parameter.kind == "either" and rng.random() < 0.1:
                named[parameter.name] = f"{parameter.name}={positional.pop()}"
            else:
                positional[n] = self._calls.argument(function, parameter)
        elif named:
            del named[rng.choice(list(named))]
        elif len(positional) > 1 and rng.random() < 0.7:
            a, b = rng.sample(range(len(positional)), 2)
            positional[a], positional[b] = positional[b], rng.choice([positional[a], positional[b]])
        else:
            positional = positional[:-1]
        self._replace(
            site, f"{statement.text(call.func)}({', '.join([*positional, *named.values()])})"
        )

    def _satisfy_comparison(self) -> None:
        """Where an input shows up in a comparison, puts the other operand in its place."""
        rng = self._rng
        if not self._entry.operands:
            self._change_value()
            return
        _, *operands = rng.choice(self._entry.operands)
        seen, wanted = rng.sample(operands, 2)
        self.scalars.learn(wanted)
        options = [
            (n, site, replacement)
            for n, line in enumerate(self._draft.lines)
            for site in parsed(line).values
            if isinstance(site.node, ast.Constant)
            and (replacement := _toward(site.node.value, seen, wanted, rng)) is not None
        ]
        if options:
            self._draft.at, site, replacement = rng.choice(options)
            self._replace(site, repr(replacement))

    def _some_statement(self) -> int | None:
        places = [n for n, line in enumerate(self._draft.lines) if not parsed(line).is_import]
        return self._rng.choice(places) if places else None

    def _repeat(self) -> None:
        if (n := self._some_statement()) is not None:
            lines, rng = self._draft.lines, self._rng
            if rng.random() < 0.3 and "\n" not in lines[n] and not parsed(lines[n]).binds:
                lines[n] = f"for _ in range({rng.choice([3, 10, 40])}):\n    {lines[n]}"
            else:
                lines.insert(rng.randint(n + 1, len(lines)), lines[n])

    def _drop(self) -> None:
        if (n := self._some_statement()) is not None and not parsed(self._draft.lines[n]).binds:
            del self._draft.lines[n]

    def _name_argument(self) -> None:
        """Gives a value or a result a name, so that it can be used and watched."""
        if self._rng.random() < 0.5 and (n := self._some_statement()) is not None:
            if parsed(self._draft.lines[n]).is_expression:
                self._draft.lines[n] = f"{self._draft.new_name()} = {self._draft.lines[n]}"
        elif (chosen := self._choose("values")) and not isinstance(
            chosen[1].node, (ast.Constant, ast.Name)
        ):
            self._replace(chosen[1], self._draft.named(ast.unparse(chosen[1].node)))

    def _position(self) -> None:
        end = len(self._draft.lines)
        self._draft.at = self._rng.choice([end, end, max(end - 1, 0), self._rng.randint(0, end)])

    def _call_member(self) -> None:
        self._position()
        draft, classes = self._draft, self._knowledge.classes
        if names := draft.visible():
            weights = [5 if classes.get(draft.variables[v][0], {}).get("own") else 1 for v in names]
            self._calls.call_member(self._rng.choices(names, weights)[0])
        else:
            self._name_argument()

    def _call_watched(self) -> None:
        self._draft.at = len(self._draft.lines)
        self._calls.call_watched()

    def _pass_on(self) -> None:
        """Hands an object to some public function, or calls it."""
        draft = self._draft
        draft.at = len(draft.lines)
        if (names := draft.visible()) and self._public:
            statement, function = self._knowledge.importing(self._rng.choice(self._public))
            draft.add(statement)
            draft.add(f"{function}({self._rng.choice(names)})")


def _toward(value: Any, seen: Any, wanted: Any, rng: random.Random) -> Any:
    numbers = (int, float)
    if type(seen) in numbers and type(wanted) in numbers:
        if not abs(wanted - seen) < 1e18:
            return None
        step = rng.choice([0, 0, 1, -1])
        if type(value) in numbers and (value == seen or rng.random() < 0.3):
            return value + wanted - seen + step
        if isinstance(value, str) and str(seen) in value:
            return value.replace(str(seen), str(wanted + step), 1)
        if isinstance(value, (str, bytes)) and len(value) == seen and 0 <= wanted < 3000:
            length = int(wanted) + step
            return (value * length)[:length]
    elif isinstance(value, str) and isinstance(seen, str) and isinstance(wanted, str):
        if (start := value.find(seen, rng.choice([0, rng.randint(0, len(value))]))) >= 0:
            return value[:start] + wanted + value[start + len(seen) :]
    return None
