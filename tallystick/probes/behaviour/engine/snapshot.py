"""Values as text that two processes can compare."""

from __future__ import annotations

import collections
import enum
import io
import itertools
import re
import types
import zlib
from collections.abc import Callable, Iterator, Mapping, Sized
from typing import Any

MOST_ITEMS = 60
_MOST_VALUES = 1500
_SCALARS = {type(None), bool, str, bytes, complex, range, bytearray}
_BRACKETS: dict[type, str] = {
    list: "[{}]",
    tuple: "({})",
    set: "{{{}}}",
    frozenset: "frozenset({{{}}})",
}
_CALLABLES = (types.FunctionType, types.MethodType, types.BuiltinFunctionType)
_INCIDENTAL = [
    (" at 0x", re.compile(r"<(?:[\w<>]+\.)*(\w+) object at 0x[0-9a-f]+>"), r"<\1>"),
    (" at 0x", re.compile(r"<(function|generator object) \S+ at 0x[0-9a-f]+>"), r"<\1>"),
    ("0x", re.compile(r"(?i)\b0x0*[0-9a-f]{11,12}\b(?<=0)|(?<= at )0x[0-9a-f]+"), "0x"),
    ("variable '", re.compile(r"(local|free) variable '\w+'"), r"\1 variable"),
    (
        'File "',
        re.compile(r'( *File "<project>[^"]*", line \d+, in [\w<>]+(\\n|\n)?(    .*?(\\n|\n))*)+'),
        "<frames>",
    ),
    (".py", re.compile(r"(\.py['\"]?(?::|, line |, ))\d+"), r"\1<line>"),
]


def without_incidentals(text: str, folders: dict[str, str]) -> str:
    """Drops addresses, line numbers, names of locals and the probe's own folders."""
    for folder, name in folders.items():
        if folder in text:
            text = re.sub(re.escape(folder) + r"(?![\w-])", name, text)
    for sign, pattern, replacement in _INCIDENTAL:
        if sign in text:
            text = pattern.sub(replacement, text)
    if len(text) > 20_000:
        text = f"{text[:20_000]}... (checksum {zlib.crc32(text.encode(errors='replace'))})"
    return text


def attributes(value: Any) -> dict[str, Any]:
    """What an object stores, read without running any of its code."""
    try:
        found = dict(object.__getattribute__(value, "__dict__"))
    except (AttributeError, TypeError):
        found = {}
    for cls in type(value).__mro__:
        if "__slots__" in vars(cls):
            for name, slot in vars(cls).items():
                if isinstance(slot, types.MemberDescriptorType):
                    try:
                        found[name] = slot.__get__(value)
                    except AttributeError:
                        continue
    return found


def class_name(cls: type) -> str:
    """A private class may be renamed freely."""
    return "object" if cls.__name__.startswith("_") else cls.__name__


class Snapshot:
    """What a user can see of a value: its text, its items and its public attributes."""

    def __init__(self, owns: Callable[[Any], bool]) -> None:
        self._owns = owns
        self._left = _MOST_VALUES
        self._open: set[int] = set()

    def of(self, value: Any, depth: int = 0) -> str:
        cls = type(value)
        if cls in _SCALARS:
            return repr(value)
        if cls is int:
            return repr(value) if value.bit_length() < 4000 else hex(value)
        if cls is float:
            return repr(value + 0.0)
        self._left -= 1
        if self._left < 0 or depth > 8 or id(value) in self._open:
            return "..."
        self._open.add(id(value))
        try:
            return self._compound(value, depth + 1)
        finally:
            self._open.discard(id(value))

    def _items(self, values: Any, depth: int) -> list[str]:
        return [self.of(item, depth) for item in itertools.islice(values, 2000)]

    def _pairs(self, pairs: Any, depth: int) -> str:
        shown = itertools.islice(pairs, 2000)
        return "{" + ", ".join(f"{self.of(k, depth)}: {self.of(v, depth)}" for k, v in shown) + "}"

    def _compound(self, value: Any, depth: int) -> str:
        cls = type(value)
        if cls in _BRACKETS:
            items = self._items(value, depth)
            if cls is set and not items:
                return "set()"
            text = ", ".join(sorted(items) if isinstance(value, (set, frozenset)) else items)
            return _BRACKETS[cls].format(text + "," * (cls is tuple and len(items) == 1))
        if cls in (dict, collections.defaultdict, collections.Counter, collections.OrderedDict):
            return self._pairs(value.items(), depth)
        if isinstance(value, type):
            return f"<class {class_name(value)}>"
        if isinstance(value, types.ModuleType):
            return "<module>"
        if isinstance(value, enum.Enum):
            return f"{class_name(cls)}.{value.name}"
        if isinstance(value, (io.StringIO, io.BytesIO)):
            return f"{cls.__name__}({'closed' if value.closed else repr(value.getvalue())})"
        if isinstance(value, io.IOBase) and not self._owns(cls):
            return "<file>"
        if isinstance(value, Iterator):
            return self._drained(value, depth)
        if isinstance(value, _CALLABLES) or cls.__name__ in ("partial", "_lru_cache_wrapper"):
            return "<function>"
        if isinstance(value, re.Pattern):
            return "<pattern>"  # two spellings may match the same texts
        if self._owns(cls) or cls.__module__ == "__probe__":
            return self._object(value, depth)
        if hasattr(cls, "tolist") and hasattr(cls, "dtype"):
            return f"{cls.__name__}({self.of(value.tolist(), depth)})"
        return _attempt(lambda: repr(value))

    def _drained(self, iterator: Iterator[Any], depth: int) -> str:
        """An iterator that raises at once counts as a call that raises."""
        items: list[str] = []
        try:
            for item in itertools.islice(iterator, MOST_ITEMS):
                items.append(self.of(item, depth))
        except Exception as error:
            if depth == 1:
                raise
            items.append(f"<raises {type(error).__name__}>")
        return f"<iterator of [{', '.join(items)}]>"

    def _object(self, value: Any, depth: int) -> str:
        cls: Any = type(value)
        parts = []
        if cls.__repr__ is not object.__repr__:
            parts.append(_attempt(lambda: repr(value)))
        if depth == 1 and cls.__str__ is not object.__str__:
            text = _attempt(lambda: str(value))
            if text not in parts:
                parts.append(f"str={text!r}")
        has_items = isinstance(value, Sized) and not isinstance(value, (str, bytes))
        if has_items and depth <= (1 if parts else 3):
            if isinstance(value, Mapping):
                parts.append(_attempt(lambda: "items=" + self._pairs(value.items(), depth)))
            elif hasattr(cls, "__iter__"):
                parts.append(_attempt(lambda: f"items=[{', '.join(self._items(value, depth))}]"))
        if depth <= 4:
            public = sorted((k, v) for k, v in attributes(value).items() if str(k)[:1] != "_")
            parts += [f"{FIELD}{name}={self.of(item, depth)}{END}" for name, item in public]
        return f"<{' '.join([class_name(cls), *parts])}>"


FIELD, END = "\x02", "\x03"
"""These enclose a public attribute, so that one which only the new code has can be left out."""


def _attempt(show: Callable[[], str]) -> str:
    try:
        return show()
    except (RecursionError, MemoryError):
        raise
    except Exception as error:
        return f"<raises {type(error).__name__}>"


def inner_state(values: list[Any], owns: Callable[[Any], bool]) -> int:
    """A checksum of private state and of what is shared with what. It only guides the search."""
    seen: dict[int, int] = {}
    parts: list[Any] = []
    queue = collections.deque(values)
    while queue and len(parts) < 400:
        value = queue.popleft()
        cls = type(value)
        if cls in (str, int, float, bool, bytes, type(None)):
            parts.append(value if cls is not int or value.bit_length() < 64 else 0)
        elif id(value) in seen:
            parts.append(seen[id(value)])
        elif cls in (list, tuple, dict):
            if cls is not tuple:
                seen[id(value)] = len(seen)
            parts.append(len(value))
            queue.extend(itertools.islice(value.values() if cls is dict else value, 50))
        elif not isinstance(value, (type, enum.Enum)) and owns(cls):
            seen[id(value)] = len(seen)
            queue.extend(attributes(value).values())
    return zlib.crc32(ascii(parts).encode())
