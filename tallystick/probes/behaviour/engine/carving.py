"""Turns the calls that a test makes into statements, keeping track of which object is which."""

from __future__ import annotations

import ast
import enum
import inspect
import linecache
import types
from typing import Any

from .literals import Unwritable, source_of
from .loader import Project
from .programs import method_call
from .snapshot import attributes

_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class Carver:
    """The statements of one test."""

    def __init__(self, project: Project) -> None:
        self.imports: dict[str, str] = {}
        self._project = project
        self._known: dict[int, tuple[str, Any]] = {}
        self._started: set[types.FrameType] = set()
        self._before: list[str] = []
        self._constructing = False

    def _name(self, value: Any) -> str:
        name = f"v{len(self._known)}"
        self._known[id(value)] = (name, value)
        return name

    def _imported(self, module: str, name: str) -> str:
        top = name.partition(".")[0]
        if "<" in name:
            raise Unwritable
        self.imports[top] = f"from {module} import {top}"
        return name

    def _class(self, cls: type) -> str:
        """A class of the test's own is stood in for by its nearest base in the project."""
        for base in cls.__mro__:
            if self._project.owns(base):
                return self._imported(base.__module__, base.__qualname__)
        raise Unwritable

    def _other(self, value: Any) -> str:
        if id(value) in self._known:
            return self._known[id(value)][0]
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, enum.Enum):
            return f"{self._class(type(value))}.{value.name}"
        if isinstance(value, types.FunctionType):
            if self._project.owns(value):
                return self._imported(value.__module__, value.__qualname__)
            return _lambda_source(value)
        for name, holder in self._known.values():
            for attribute, held in attributes(holder).items():
                if held is value and not attribute.startswith("_"):
                    return f"{name}.{attribute}"
        fields = getattr(value, "__dataclass_fields__", None) or getattr(value, "_fields", None)
        if fields:
            given = (f"{f}={source_of(getattr(value, f), self._other, 3)}" for f in fields)
            return f"{self._class(type(value))}({', '.join(given)})"
        raise Unwritable

    def _argument(self, value: Any) -> str:
        """A mutable argument gets a name, so that a change to it is seen."""
        if id(value) in self._known:
            return self._known[id(value)][0]
        text = source_of(value, self._other)
        if type(value) not in (list, dict, set, bytearray):
            return text
        name = self._name(value)
        self._before.append(f"{name} = {text}")
        return name

    def _arguments(self, frame: types.FrameType, function: Any, skip: int) -> list[str]:
        function = inspect.unwrap(getattr(function, "__func__", function))
        names, star, double_star, values = inspect.getargvalues(frame)
        count = frame.f_code.co_argcount
        defaults = dict(
            zip(reversed(names[:count]), reversed(getattr(function, "__defaults__", None) or ()))
        )
        defaults.update(getattr(function, "__kwdefaults__", None) or {})
        extra = values[star] if star else ()
        positional, keywords, by_name = [], [], False
        for n, name in list(enumerate(names))[skip:]:
            if name in defaults and values[name] is defaults[name] and not extra:
                by_name = True
            elif by_name or n >= count:
                keywords.append(f"{name}={self._argument(values[name])}")
            else:
                positional.append(self._argument(values[name]))
        for name, value in (values[double_star] if double_star else {}).items():
            text = self._argument(value)
            keywords.append(f"{name}={text}" if name.isidentifier() else f"**{{{name!r}: {text}}}")
        return [*positional, *map(self._argument, extra), *keywords]

    def call(self, frame: types.FrameType) -> list[str]:
        """The statements that repeat the call which `frame` has just begun."""
        self._before = []
        if frame.f_code.co_flags & _RESUMABLE:
            if frame in self._started:
                return []
            self._started.add(frame)
        self._constructing = bool(frame.f_code.co_flags & _RESUMABLE)
        try:
            statement = self._statement(frame)
        except Unwritable:
            return self._before
        return [*self._before, statement]

    def _statement(self, frame: types.FrameType) -> str:
        code = frame.f_code
        name = code.co_name
        first = frame.f_locals.get(code.co_varnames[0]) if code.co_argcount else None
        owner = first if isinstance(first, type) else type(first)
        member = inspect.getattr_static(owner, name, None)
        is_method = code.co_argcount and code.co_varnames[0] in ("self", "cls")
        if not is_method or member is None:
            holders = [
                c for c in frame.f_globals.values() if isinstance(c, type) and name in vars(c)
            ]
            if name in frame.f_globals:
                callee, function = (
                    self._imported(frame.f_globals["__name__"], name),
                    frame.f_globals[name],
                )
            elif holders:
                callee, function = f"{self._class(holders[0])}.{name}", vars(holders[0])[name]
            else:
                raise Unwritable
            return f"{callee}({', '.join(self._arguments(frame, function, 0))})"
        if name == "__init__" and id(first) in self._known:
            raise Unwritable
        arguments = self._arguments(frame, member, 1)
        if name in ("__init__", "__new__"):
            call = f"{self._class(owner)}({', '.join(arguments)})"
            return call if name == "__new__" else f"{self._name(first)} = {call}"
        receiver = self._other(first)
        if not callable(member) and not isinstance(member, classmethod):
            return f"{receiver}.{name}" + "".join(f" = {value}" for value in arguments)
        return method_call(receiver, name, arguments)

    def returned(self, statements: list[str], value: Any) -> None:
        """Names the result of the last statement, if later calls may use it."""
        worth_naming = self._project.owns(type(value)) or type(value) in (list, dict, set)
        if worth_naming and not self._constructing and id(value) not in self._known:
            if isinstance(ast.parse(statements[-1]).body[0], ast.Expr):
                statements[-1] = f"{self._name(value)} = {statements[-1]}"


def _lambda_source(function: types.FunctionType) -> str:
    code = function.__code__
    line = linecache.getline(code.co_filename, code.co_firstlineno)
    if code.co_name == "<lambda>" and not code.co_freevars and line.count("lambda") == 1:
        text = line[line.index("lambda") :].rstrip()
        for end in range(len(text), 7, -1):
            try:
                if isinstance(ast.parse(text[:end], mode="eval").body, ast.Lambda):
                    return f"({text[:end].partition('  #')[0]})"
            except SyntaxError:
                continue
    raise Unwritable
