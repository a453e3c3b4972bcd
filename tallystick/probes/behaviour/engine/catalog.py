"""What can be called, as the running project describes itself to the driver."""

from __future__ import annotations

import enum
import functools
import inspect
import types
from typing import Any, NamedTuple

from .layout import is_private
from .literals import Unwritable, source_of
from .loader import Project


class Parameter(NamedTuple):
    name: str
    kind: str
    """One of `positional`, `either`, `keyword`, `*` and `**`."""
    default: str | None
    """Its source; empty if it cannot be written, and None if the parameter is required."""
    hint: str


_KINDS = ["positional", "either", "*", "keyword", "**"]
_ANY = [("value", "positional", "", ""), ("other", "positional", "", "")]


def class_key(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def parameters(function: Any, bound: bool = False) -> list[tuple[Any, ...]]:
    try:
        found = list(inspect.signature(function).parameters.values())
    except (ValueError, TypeError):
        return list(_ANY)
    if bound and found and _KINDS[found[0].kind] != "*":
        del found[0]
    described = []
    for one in found:
        try:
            default = None if one.default is one.empty else source_of(one.default)
        except Unwritable:
            default = ""
        hint = one.annotation
        if isinstance(hint, type) and not hasattr(hint, "__origin__"):
            hint = "" if hint is one.empty else hint.__name__
        described.append((one.name, _KINDS[one.kind], default, str(hint)))
    return described


def describe_class(cls: type, project: Project) -> dict[str, Any]:
    members: dict[str, tuple[str, Any, bool]] = {}
    for owner in cls.__mro__[:-1]:
        own = project.owns(owner)
        for name, member in vars(owner).items():
            if name in members:
                continue
            if isinstance(member, (staticmethod, classmethod)):
                bound = isinstance(member, classmethod)
                members[name] = ("static", parameters(member.__func__, bound), own)
            elif isinstance(member, property):
                members[name] = ("settable" if member.fset else "property", [], own)
            elif callable(member) and not isinstance(member, type):
                members[name] = ("method", parameters(member, True), own)
            elif hasattr(type(member), "__get__") and not name.startswith("__"):
                members[name] = ("property", [], own)
    constructor = parameters(cls)
    if constructor == _ANY and "__init__" in members:
        constructor = members["__init__"][1]
    return {
        "bases": [class_key(base) for base in cls.__mro__[:-1]],
        "members": members,
        "parameters": constructor,
        "choices": list(cls.__members__) if issubclass(cls, enum.Enum) else [],
        "own": project.owns(cls),
    }


def describe_project(project: Project) -> dict[str, Any]:
    """The loaded functions and classes by `module:name`, and the best place to import each from."""
    functions: dict[str, Any] = {}
    classes: dict[str, Any] = {}
    homes: dict[int, list[tuple[str, str]]] = {}
    things: dict[int, Any] = {}
    objects = []
    for module in project.modules():
        for name, thing in list(vars(module).items()):
            wrapped = isinstance(thing, functools.partial)
            if callable(thing) and not name.startswith("__") and (wrapped or project.owns(thing)):
                homes.setdefault(id(thing), []).append((module.__name__, name))
                things[id(thing)] = thing
            cls = type(thing)
            if (
                project.owns(cls)
                and cls.__module__ == module.__name__
                and not is_private(f"{module.__name__}.{name}")
            ):
                objects.append((module.__name__, name, class_key(cls)))
    imports = {}
    for identity, places in homes.items():
        thing = things[identity]
        origin = getattr(thing, "__module__", None)

        def offers(module: str, origin: str | None = origin) -> bool:
            """A module that merely uses a name does not make it public."""
            return module == origin or f"{origin}.".startswith(f"{module}.")

        best = min(places, key=lambda p: (not offers(p[0]), is_private(".".join(p)), len(p[0])))
        for module_name, name in places:
            imports[f"{module_name}:{name}"] = best
            if not isinstance(thing, type) and (
                (module_name, name) == best
                or not isinstance(thing, types.FunctionType)
                or offers(module_name)
            ):
                functions[f"{module_name}:{name}"] = parameters(thing)
        if isinstance(thing, type):
            imports[class_key(thing)] = best
            classes[class_key(thing)] = describe_class(thing, project)
    return {"functions": functions, "classes": classes, "imports": imports, "objects": objects}
