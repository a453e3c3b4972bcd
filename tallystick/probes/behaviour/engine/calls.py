"""Writes new calls into a program: of functions, constructors, methods and operators."""

from __future__ import annotations

import ast
import random
import re
from typing import Any

from .catalog import Parameter
from .changes import Changes, Unit
from .corpus import Corpus
from .knowledge import Knowledge, Variables
from .layout import is_private
from .programs import SYNTAX, Program, fresh_name, is_valid, method_call, parsed
from .values import Values

_LOOKS = re.compile(r"^(as_|to_|is_|get|dump|render|format|items|keys|values|unwrap|serial)")
_MUTABLE = ("[", "{", "set(", "list(", "io.")
# Which of the standard library's classes an iterator or a callable has is nobody's business, so
# other than these containers, a foreign object is only used through its protocols.
_CONTAINERS = {"builtins:list", "builtins:dict", "builtins:set", "builtins:bytearray"}
_PROTOCOLS = {"__call__", "__next__", "__enter__", "match", "search"}
_QUESTIONS = ("copy.copy({0}) is {0}", "copy.deepcopy({0}) == {0}", "bool({0})", "{0} == {0}")
_ON_ANY_OBJECT = ("__copy__", "__deepcopy__", "__reduce__")


class Draft:
    """A program being written. New statements go in at `at`."""

    def __init__(self, program: Program = (), variables: Variables | None = None) -> None:
        self.lines = list(program)
        self.variables = dict(variables or {})
        self.at = len(self.lines)
        self._names: list[str] = []

    def add(self, statement: str) -> None:
        self.lines.insert(self.at, statement)
        self.at += 1

    def new_name(self) -> str:
        self._names.append(fresh_name([*self.lines, *self._names]))
        return self._names[-1]

    def named(self, expression: str) -> str:
        name = self.new_name()
        self.add(f"{name} = {expression}")
        return name

    def visible(self) -> list[str]:
        """The variables of known class that are bound by this point."""
        bound = set().union(*(parsed(text).binds for text in self.lines[: self.at]))
        return [name for name in self.variables if name in bound]


class Calls:
    def __init__(
        self,
        changes: Changes,
        knowledge: Knowledge,
        corpus: Corpus,
        values: Values,
        rng: random.Random,
    ) -> None:
        self._changes, self._knowledge, self._corpus = changes, knowledge, corpus
        self._values, self._rng = values, rng
        self._watched = {unit.version.name.rpartition(".")[2] for unit in changes.units}
        self._menus: dict[str, tuple[list[str], list[float]]] = {}
        modules = changes.trees[0].module
        owners = (f"{modules(p)}:{name.partition('.')[0]}" for p, name in changes.constants)
        self._reshaped = [key for key in owners if key in knowledge.classes]
        """The classes whose bases, decorators or fields changed."""
        self.edited_names = sorted(changes.edited_names())
        self._nesting = 0
        self.draft = Draft()
        values.instance = self._instance

    def arguments(self, function: str, parameters: list[Any], keys: list[str]) -> list[str]:
        rng, given, by_name = self._rng, [], False
        eagerness = rng.choice([0.1, 0.3, 0.7])
        for n, parameter in enumerate(Parameter(*one) for one in parameters):
            if parameter.kind == "*":
                count = 0 if by_name else rng.choice([0, 1, 1, 2, 3])
                given += [self.argument(function, parameter) for _ in range(count)]
            elif parameter.kind == "**":
                if rng.random() < 0.3:
                    given.append(self.keyword(function))
            elif parameter.default is not None and rng.random() > eagerness:
                by_name = True
            elif not (by_name and parameter.kind == "positional"):
                is_key = n == 0 and keys and rng.random() < (0.65 if "item" in function else 0.3)
                value = rng.choice(keys) if is_key else self.argument(function, parameter)
                named = by_name or parameter.kind == "keyword"
                given.append(f"{parameter.name}={value}" if named else value)
        return given

    def keyword(self, function: str) -> str:
        """An argument for `**options`, named by a word of the code."""
        rng = self._rng
        word = ast.literal_eval(self._values.of_kind("str"))
        if self.edited_names and rng.random() < 0.6:
            word = rng.choice(self.edited_names)
        name = word if word.isidentifier() and word.isascii() else "a"
        if rng.random() < 0.4:
            return f"{name}=True"
        return f"{name}={self.argument(function, Parameter(name, 'keyword', None, ''))}"

    def argument(self, function: str, parameter: Parameter) -> str:
        """A mutable argument gets a name, so that a change to it is seen."""
        rng = self._rng
        if rng.random() < (0.4 if parameter.name == "other" else 0.08):
            if names := self.draft.visible():
                return rng.choice(names)
        text = self._values.argument(function, parameter)
        if text.startswith(_MUTABLE) and rng.random() < 0.5 and is_valid([text]):
            return self.draft.named(text)
        return text

    def _instance(self, key: str | None) -> str | None:
        rng, knowledge, holders = self._rng, self._knowledge, self._corpus.holders
        if self._nesting > 2:
            return None
        if key is None:
            if (names := self.draft.visible()) and rng.random() < 0.5:
                return rng.choice(names)
            if not holders:
                return None
            key = rng.choice(rng.choice([knowledge.mentioned, []]) or list(holders))
        if key not in knowledge.classes:
            return None
        family = knowledge.subclasses(key)
        if choices := knowledge.classes[key]["choices"]:
            return f"{self._imported(key)}.{rng.choice(choices)}"
        present = [v for v in self.draft.visible() if self.draft.variables[v][0] in family]
        if present and rng.random() < 0.4:
            return rng.choice(present)
        held = [cls for cls in family if holders.get(cls)]
        self._nesting += 1
        try:
            if held and rng.random() < 0.75:
                cls = rng.choice(held)
                name = self._merged(*rng.choice(holders[cls]))
            else:
                cls = rng.choice([key, rng.choice(family)])
                if "<" in cls:
                    return None
                arguments = self.arguments("__init__", knowledge.classes[cls]["parameters"], [])
                name = self.draft.named(f"{self._imported(cls)}({', '.join(arguments)})")
        finally:
            self._nesting -= 1
        self.draft.variables[name] = (cls, self._corpus.keys.get(cls, []), [])
        return name

    def _merged(self, program: Program, name: str) -> str:
        """Copies in a program that makes an object, under names that are free."""
        assigned = [text for text in program if isinstance(parsed(text).node, ast.Assign)]
        bound = sorted({one for text in assigned for one in parsed(text).binds})
        renamed = {old: self.draft.new_name() for old in bound}
        for text in program:
            self.draft.add(parsed(text).renamed(renamed))
        return renamed.get(name, name)

    def _imported(self, key: str) -> str:
        statement, name = self._knowledge.importing(key)
        self.draft.add(statement)
        return name

    def call_watched(self) -> None:
        """Calls a changed function, or one of its callers."""
        rng, changes = self._rng, self._changes
        open_units = [
            u
            for n, u in enumerate(changes.units)
            if self._existed(u) and n not in self._corpus.settled
        ]
        if self._reshaped and (not open_units or rng.random() < 0.3):
            self._instance(rng.choice(self._reshaped))
        elif open_units:
            self._call_unit(rng.choices(open_units, [self._weight(u) for u in open_units])[0])

    def _existed(self, unit: Unit) -> bool:
        """Whether the old code can take the call, if only through a method that it inherits."""
        about = self._knowledge.classes.get(self._knowledge.key(unit.version), {})
        name = unit.version.name.rpartition(".")[2]
        return bool(unit.old or (about and (name in SYNTAX or name in about["members"])))

    def _weight(self, unit: Unit) -> float:
        reach = 1 if not unit.distance else 3 / max(3, len(self._changes.units))
        return reach * (0.15 if is_private(unit.version.name) else 1)

    def _call_unit(self, unit: Unit) -> None:
        rng, knowledge, version = self._rng, self._knowledge, unit.old or unit.version
        key, name = knowledge.key(version), version.name.rpartition(".")[2]
        if "." not in version.name:
            if key in knowledge.functions:
                self.call_function(key)
            return
        if key not in knowledge.classes:
            return
        if name in ("__init__", "__new__", "__post_init__"):
            arguments = self.arguments("__init__", knowledge.classes[key]["parameters"], [])
            made = self.draft.named(f"{self._imported(key)}({', '.join(arguments)})")
            self.draft.variables[made] = (key, [], [])
            return
        kind, parameters, _ = knowledge.classes[key]["members"].get(name, ("", [], True))
        if kind == "static":
            arguments = self.arguments(name, parameters, [])
            self.draft.named(f"{self._imported(key)}.{name}({', '.join(arguments)})")
            return
        family = knowledge.subclasses(key)
        present = [v for v in self.draft.visible() if self.draft.variables[v][0] in family]
        receiver = rng.choice(present) if present else self._instance(key)
        if receiver in self.draft.variables:
            for _ in range(rng.choice([0, 0, 0, 1, 2, 3])):
                self.call_member(receiver)
            self.call_member(receiver, None if is_private(name) and rng.random() < 0.7 else name)
        elif receiver:
            self.draft.add(self._use(receiver, name, kind, self.arguments(name, parameters, [])))

    def call_function(self, key: str) -> None:
        name = key.partition(":")[2]
        arguments = self.arguments(name, self._knowledge.functions[key], [])
        self._keep(f"{self._imported(key)}({', '.join(arguments)})")

    def _keep(self, statement: str) -> None:
        if self._rng.random() < 0.5 and parsed(statement).is_expression:
            self.draft.named(statement)
        else:
            self.draft.add(statement)

    def _menu(self, cls: str) -> tuple[list[str], list[float]]:
        if cls not in self._menus:
            about = self._knowledge.classes[cls]
            weights = dict.fromkeys(_ON_ANY_OBJECT, 0.3) if about["own"] else {}
            whole = about["own"] or cls in _CONTAINERS
            for name, (_, _, own) in about["members"].items():
                if name in _PROTOCOLS or (whole and (name in SYNTAX or name[0] != "_")):
                    weights[name] = (6 if name in self._watched else 1) if own else 0.25
            if "__getattr__" not in self._watched:
                weights.pop("__getattr__", None)
            self._menus[cls] = (list(weights), list(weights.values()))
        return self._menus[cls]

    def call_member(self, receiver: str, name: str | None = None) -> None:
        rng = self._rng
        cls, keys, fields = self.draft.variables[receiver]
        members = self._knowledge.classes.get(cls, {}).get("members", {})
        if name is None:
            if self._knowledge.classes.get(cls, {}).get("own") and rng.random() < 0.05:
                self.draft.add(rng.choice(_QUESTIONS).format(receiver))
                return
            if fields and rng.random() < 0.15:
                self._keep(f"{receiver}.{rng.choice(fields)}")
                return
            if keys and cls not in ("builtins:str", "builtins:bytes") and rng.random() < 0.15:
                self.draft.named(f"{receiver}[{rng.choice(keys)}]")
                return
            if not members or not self._menu(cls)[0]:
                return
            name = rng.choices(*self._menu(cls))[0]
        kind, parameters, _ = members.get(name, ("method", [], False))
        if name.endswith("item__") and rng.random() < 0.25 and keys[:1] == ["0"]:
            keys = [self._values.of_kind("slice")]
        self._keep(self._use(receiver, name, kind, self.arguments(name, parameters, keys)))

    def _use(self, receiver: str, name: str, kind: str, arguments: list[str]) -> str:
        if kind == "settable" and self._rng.random() < 0.4:
            return f"{receiver}.{name} = {self.argument(name, Parameter(name, 'either', None, ''))}"
        if kind in ("property", "settable"):
            return f"{receiver}.{name}"
        return method_call(receiver, name, arguments)

    def look(self) -> None:
        """Reads the program's objects through properties, and methods that take no argument."""
        self.draft.at = len(self.draft.lines)
        for receiver in self.draft.visible()[-4:]:
            members = self._knowledge.classes.get(self.draft.variables[receiver][0], {}).get(
                "members", {}
            )
            views = [
                f"{receiver}.{name}" + "()" * (kind == "method")
                for name, (kind, parameters, own) in members.items()
                if own
                and name[0] != "_"
                and kind != "static"
                and (kind != "method" or _LOOKS.match(name))
                and all(one[2] is not None or one[1][0] == "*" for one in parameters)
            ]
            for view in self._rng.sample(views, min(len(views), 5)):
                self.draft.add(view)
