"""What differs between two trees: functions, constants and the public API, and who calls them."""

from __future__ import annotations

import ast
import collections
import difflib
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from .equivalence import Function, fingerprint, is_inert
from .layout import Tree, is_private, is_source

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_MOST_CALLERS = 40
_MOST_HELPERS = 12


@dataclass
class Version:
    """A function as one tree has it. A property or an overload has several definitions."""

    path: str
    name: str
    nodes: list[Function]
    changed_lines: set[int] = field(default_factory=set)

    @property
    def first_lines(self) -> list[int]:
        return [min([n.lineno, *(d.lineno for d in n.decorator_list)]) for n in self.nodes]


@dataclass
class Unit:
    """A function that is watched: a changed one, or one that is `distance` calls away from it."""

    old: Version | None
    new: Version | None
    distance: int = 0
    context: list[tuple[int, ast.AST]] = field(default_factory=list)
    """The constants and tables that it reads, each with its side: 0 is old, 1 is new."""

    @property
    def version(self) -> Version:
        version = self.new or self.old
        if version is None:
            raise ValueError("a unit needs a version")
        return version

    @property
    def label(self) -> str:
        return f"{self.version.path}:{self.version.name}"


class Outline:
    """A module's functions by dotted name, and its other statements by the name that they bind."""

    def __init__(self, path: str, module: ast.Module) -> None:
        self.functions: dict[str, Version] = {}
        self.bindings: dict[str, list[ast.AST]] = {}
        self.defined: set[str] = set()
        self.imported: set[str] = set()
        self.script: list[ast.AST] = []
        """Statements that bind no name, and the block that runs as `__main__`."""
        self._path = path
        self._read(module.body, "", [])

    def _read(self, body: list[ast.stmt], prefix: str, guards: list[ast.AST]) -> None:
        for node in body:
            if isinstance(node, _FUNCTIONS):
                name = prefix + node.name
                self.functions.setdefault(name, Version(self._path, name, [])).nodes.append(node)
                self._bind(name, guards)
            elif isinstance(node, ast.ClassDef):
                self._bind(prefix + node.name, [*node.bases, *node.keywords, *node.decorator_list])
                self._read(node.body, f"{prefix}{node.name}.", guards)
            elif isinstance(node, ast.If):
                if "__name__" in names_in(node.test):
                    self.script.append(node)
                else:
                    self._read(node.body + node.orelse, prefix, [*guards, node.test])
            elif isinstance(node, ast.Try):
                handled = [step for handler in node.handlers for step in handler.body]
                self._read(node.body + handled + node.orelse + node.finalbody, prefix, guards)
            elif isinstance(node, (ast.Import, ast.ImportFrom)):
                for alias in node.names:
                    name = prefix + (alias.asname or alias.name.partition(".")[0])
                    origin = f"{getattr(node, 'level', 0)} {getattr(node, 'module', '')}"
                    self.bindings.setdefault(name, []).append(
                        ast.Name(f"{origin} {alias.name}", ast.Load())
                    )
                    self.imported.add(name)
            elif not is_inert(node):
                stored, touched = _bound_by(node)
                self.script += [] if stored else [node]
                for name in stored:
                    self._bind(prefix + name, [node, *guards])
                for name in touched:
                    self.bindings.setdefault(prefix + name, []).append(node)

    def withholds(self, name: str) -> bool:
        """Whether the module has an `__all__` that leaves the name out."""
        lists = self.bindings.get("__all__", [])
        listed = {getattr(inner, "value", None) for node in lists for inner in ast.walk(node)}
        return bool(lists) and name.partition(".")[0] not in listed

    def _bind(self, name: str, nodes: list[ast.AST]) -> None:
        self.defined.add(name)
        self.bindings.setdefault(name, []).extend(nodes)


def _bound_by(statement: ast.stmt) -> tuple[set[str], set[str]]:
    """The names that a statement assigns, and those that it may change in place."""
    if isinstance(statement, (ast.Assign, ast.AnnAssign, ast.AugAssign)):
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        names = [n for target in targets for n in ast.walk(target) if isinstance(n, ast.Name)]
        stored = {n.id for n in names if isinstance(n.ctx, ast.Store)}
        return stored, {n.id for n in names} - stored
    return set(), {n.id for n in ast.walk(statement) if isinstance(n, ast.Name)}


def names_in(node: ast.AST) -> set[str]:
    """Every name, attribute and file name that the code mentions."""
    found = set()
    for inner in ast.walk(node):
        if isinstance(inner, ast.Name):
            found.add(inner.id)
        elif isinstance(inner, ast.Attribute):
            found.add(inner.attr)
        elif (
            isinstance(inner, ast.Constant) and isinstance(inner.value, str) and "." in inner.value
        ):
            found.add(os.path.basename(inner.value))
    return found


def _headers(version: Version | None) -> Iterator[tuple[int, list[ast.AST], str]]:
    """Each statement of a function, without the statements inside it: line, parts and text."""
    for function in version.nodes if version else []:
        inside = [n for n in ast.walk(function) if isinstance(n, ast.stmt) and n is not function]
        for node in sorted(inside, key=lambda n: n.lineno):
            if not is_inert(node):
                parts = [
                    child
                    for child in ast.iter_child_nodes(node)
                    if not isinstance(child, (ast.stmt, ast.ExceptHandler))
                ]
                yield node.lineno, parts, type(node).__name__ + "".join(map(ast.dump, parts))


def _mark_lines(unit: Unit, changed_names: set[str]) -> None:
    old, new = list(_headers(unit.old)), list(_headers(unit.new))
    matcher = difflib.SequenceMatcher(None, [h[2] for h in old], [h[2] for h in new], False)
    blocks = matcher.get_matching_blocks()
    for side, (version, headers) in enumerate(((unit.old, old), (unit.new, new))):
        kept = {block[side] + n for block in blocks for n in range(block.size)}
        for n, (line, parts, _) in enumerate(headers):
            if version and (n not in kept or any(names_in(p) & changed_names for p in parts)):
                version.changed_lines.add(line)


def _words_on_changed_lines(version: Version | None) -> set[str]:
    lines = version.changed_lines if version else set()
    parts = [part for line, some, _ in _headers(version) if line in lines for part in some]
    values = (getattr(node, "value", None) for part in parts for node in ast.walk(part))
    texts = {value for value in values if isinstance(value, str)}
    return {word for word in texts.union(*map(names_in, parts)) if word.isidentifier()}


def _last(dotted: str) -> str:
    return dotted.rpartition(".")[2]


def _dumps(nodes: Iterable[ast.AST]) -> list[str]:
    return [ast.dump(node) for node in nodes]


class Changes:
    """The comparison of two trees' source. `prove=False` treats any edit as a change."""

    def __init__(self, old: Tree, new: Tree, edited: list[str], prove: bool = True) -> None:
        self.trees = old, new
        self.paths = sorted(filter(is_source, edited))
        self.units: list[Unit] = []
        self.helpers: list[Unit] = []
        """The units that changed lines call."""
        self.equivalent: list[str] = []
        self.constants: list[tuple[str, str]] = []
        """The path and name of each changed constant, table, import or class header."""
        self.api: list[dict[str, str]] = []
        self._outlines: dict[tuple[int, str], Outline] = {}
        data = {os.path.basename(p) for p in edited if not p.endswith(".py")}
        self.paths += [p for p in self._mentioning(data) if p not in self.paths]
        parsed = [p for p in self.paths if new.syntax(p) and p not in new.syntax_errors]
        self._compare_functions(parsed, prove)
        self._compare_bindings(parsed, data)
        self.changed = len(self.units)
        """How many of `units`, from the first, are changed functions."""
        for path in parsed:
            self._compare_api(path)
        self._add_callers()
        self._add_helpers()
        self.scripts = [
            path
            for path in parsed
            if path in new.files
            and _dumps(self.outline(0, path).script) != _dumps(self.outline(1, path).script)
        ]
        self.public_constants = [
            (p, name) for p, name in self.constants if self._is_public(p, name)
        ]

    def _is_public(self, path: str, name: str) -> bool:
        hidden = is_private(f"{self.trees[0].module(path)}.{name}")
        return not hidden and not self.outline(0, path).withholds(name)

    def edited_names(self) -> set[str]:
        """The names and one-word texts that changed lines use in one version and not the other."""
        found: set[str] = set()
        for unit in self.units[: self.changed]:
            found |= _words_on_changed_lines(unit.old) ^ _words_on_changed_lines(unit.new)
        return found

    def outline(self, side: int, path: str) -> Outline:
        if (side, path) not in self._outlines:
            self._outlines[side, path] = Outline(path, self.trees[side].syntax(path))
        return self._outlines[side, path]

    def _mentioning(self, names: set[str]) -> list[str]:
        new, words = self.trees[1], [name.encode(errors="replace") for name in names]
        return [p for p in new.sources if any(word in new.read(p) for word in words)]

    def _compare_functions(self, paths: list[str], prove: bool) -> None:
        removed: list[Version] = []
        added: list[Version] = []
        for path in paths:
            before, after = self.outline(0, path).functions, self.outline(1, path).functions
            removed += [version for name, version in before.items() if name not in after]
            for name, new in after.items():
                old = before.get(name)
                if old is None:
                    added.append(new)
                elif _dumps(old.nodes) == _dumps(new.nodes):
                    continue
                elif prove and [*map(fingerprint, old.nodes)] == [*map(fingerprint, new.nodes)]:
                    self.equivalent.append(f"{path}:{name}")
                else:
                    self.units.append(Unit(old, new))
        for new in added:
            body = _dumps(new.nodes[-1].body)
            origins = [old for old in removed if old.name == new.name]
            origins += [old for old in removed if _dumps(old.nodes[-1].body) == body]
            if origins:
                removed.remove(origins[0])
            self.units.append(Unit(origins[0] if origins else None, new))
        self.units += [Unit(old, None) for old in removed]

    def _compare_bindings(self, paths: list[str], data: set[str]) -> None:
        """Makes a changed function of each that reads a changed constant, table or data file."""
        local: dict[str, set[str]] = {}
        shared = set(data)
        builders = {unit.version.name for unit in self.units}
        for path in paths:
            before, after = self.outline(0, path), self.outline(1, path)
            changed = {
                name
                for name in before.bindings.keys() | after.bindings.keys()
                if _dumps(before.bindings.get(name, [])) != _dumps(after.bindings.get(name, []))
            }
            reads = {n: set().union(*map(names_in, nodes)) for n, nodes in after.bindings.items()}
            changed |= {
                name
                for name, nodes in after.bindings.items()
                if reads[name] & builders and isinstance(nodes[0], (ast.Assign, ast.AnnAssign))
            }
            while True:
                local[path] = {*map(_last, changed), *data}
                derived = {n for n in reads if n not in changed and reads[n] & local[path]}
                if not derived:
                    break
                changed |= derived
            kept = changed & before.defined & after.defined
            self.constants += [(path, name) for name in sorted(kept) if not name.endswith("__")]
            shared |= {_last(name) for name in kept if not name.endswith("__")}
        known = {unit.label for unit in self.units}
        for path in sorted({*paths, *self._mentioning(shared)}):
            before, after = self.outline(0, path), self.outline(1, path)
            names = local.get(path, set()) | {
                name for name in shared if name in after.imported or name.isupper()
            }
            owners = {name for where, name in self.constants if where == path}
            owners |= {name.rpartition(".")[0] for name in owners}
            for name, new in after.functions.items():
                affected = names and any(names_in(node) & names for node in new.nodes)
                if f"{path}:{name}" not in known and (affected or name in owners):
                    self.units.append(Unit(before.functions.get(name), new))
        self.equivalent = sorted(set(self.equivalent) - {unit.label for unit in self.units})
        for unit in self.units:
            _mark_lines(unit, shared | local.get(unit.version.path, set()))
            self._add_context(unit)

    def _add_context(self, unit: Unit) -> None:
        for side, version in enumerate((unit.old, unit.new)):
            if version is None:
                continue
            outline = self.outline(side, version.path)
            read = set().union(*map(names_in, version.nodes))
            for _ in range(2):
                nodes = [
                    n for name, ns in outline.bindings.items() if _last(name) in read for n in ns
                ]
                read = read.union(*map(names_in, nodes))
            unit.context += [(side, node) for node in nodes]

    def _compare_api(self, path: str) -> None:
        before, after = self.outline(0, path), self.outline(1, path)
        module = self.trees[path in self.trees[1].files].module(path)
        if is_private(module):
            return
        exports = path.endswith("__init__.py")

        def offered(outline: Outline) -> set[str]:
            own = {
                name
                for name in outline.imported
                for origin in map(ast.unparse, outline.bindings[name])
                if (exports and name != "*" and not origin.startswith("0 "))
                or (exports and name != "*" and origin.startswith(f"0 {module.partition('.')[0]}"))
            }
            return outline.defined | own

        for name in sorted(offered(before) | offered(after)):
            owner = name.rpartition(".")[0]
            if is_private(name) or (name.endswith("__") and not owner):
                continue
            if before.withholds(name) and (after.withholds(name) or name not in after.bindings):
                continue
            if owner and not (owner in before.defined and owner in after.defined):
                continue
            old, new = _declaration(before, name), _declaration(after, name)
            if old != new and (not (old and new) or ("(" in old and "(" in new)):
                change = "changed" if old and new else "removed" if old else "added"
                self.api.append(
                    {"path": path, "name": name, "change": change, "before": old, "after": new}
                )

    def _add_callers(self) -> None:
        """Callers are matched by name, and followed further only while they are private."""
        known = {unit.label for unit in self.units}
        frontier = list(self.units)
        for distance in (1, 2, 3, 4):
            names = {_last(unit.version.name) for unit in frontier}
            names = {name for name in names if not name.endswith("__")}
            homes = {unit.version.path for unit in frontier}
            frontier = []
            for path in sorted(self._mentioning(names), key=lambda p: p not in homes)[:20]:
                for name, new in self.outline(1, path).functions.items():
                    if len(self.units) >= self.changed + _MOST_CALLERS:
                        return
                    if f"{path}:{name}" not in known and any(
                        names_in(n) & names for n in new.nodes
                    ):
                        unit = Unit(self.outline(0, path).functions.get(name), new, distance)
                        known.add(unit.label)
                        self.units.append(unit)
                        hidden = is_private(f"{self.trees[1].module(path)}.{name}")
                        if hidden or unit.old is None:
                            frontier.append(unit)

    def _add_helpers(self) -> None:
        """Watches the functions that changed lines call, in the same file."""
        known = {unit.label for unit in self.units}
        most = len(self.units) + _MOST_HELPERS
        for version in [
            v for unit in self.units[: self.changed] for v in (unit.old, unit.new) if v
        ]:
            before, after = (self.outline(side, version.path).functions for side in (0, 1))
            edited = [
                parts for line, parts, _ in _headers(version) if line in version.changed_lines
            ]
            names = {name for parts in edited for part in parts for name in names_in(part)}
            for distance in (1, 2):
                called = [name for name in after if _last(name) in names]
                times = collections.Counter(map(_last, called))
                for name in called:
                    unit = Unit(before.get(name), after[name], distance)
                    if (
                        times[_last(name)] < 3
                        and unit.label not in known
                        and len(self.units) < most
                    ):
                        known.add(unit.label)
                        self.units.append(unit)
                        self.helpers.append(unit)
                        names = names.union(*map(names_in, after[name].nodes))


def _declaration(outline: Outline, name: str) -> str:
    """A name as its callers see it: with its parameters, without hints. Empty if it is absent."""
    if name not in outline.functions:
        return name if name in outline.bindings else ""
    arguments = ast.parse(f"def f({ast.unparse(outline.functions[name].nodes[-1].args)}): 0")
    for node in ast.walk(arguments):
        if isinstance(node, ast.arg):
            node.annotation = None
    return name + ast.unparse(arguments).removeprefix("def f").rpartition(":")[0]
