"""Source for arguments: new ones by hint, name or example, and mutations of those that exist."""

from __future__ import annotations

import ast
import random
import re
from collections.abc import Callable

from .catalog import Parameter
from .hints import Hint, alternatives
from .knowledge import Knowledge
from .scalars import Scalars
from .usage import Shape

# fmt: off
_READY = {
    "none": ["None"],
    "bool": ["True", "False"],
    "callable": [
        "(lambda *a, **k: a[0] if a else None)", "(lambda *a, **k: None)", "(lambda *a, **k: True)",
        "(lambda x: -x)", "(lambda x: x % 2)", "(lambda a, b: a + b)", "(lambda *a, **k: (a, k))",
        "str", "len", "int", "list", "bool", "str.lower", "(lambda a, b=1, *c, d=2, **e: a)",
    ],
    "type": ["int", "str", "list", "dict", "ValueError", "KeyError", "object"],
    "path": ["'file.txt'", "pathlib.Path('file.txt')", "'a/b.txt'", "pathlib.Path('a/b')", "'.'"],
    "encoding": ["'utf-8'", "'latin-1'", "'ascii'", "'utf-16'"],
    "tzinfo": [
        "datetime.timezone.utc", "datetime.timezone(datetime.timedelta(hours=5, minutes=30))",
        "datetime.timezone(datetime.timedelta(hours=-8))",
    ],
    "decimal": ["decimal.Decimal('1.10')", "decimal.Decimal('-2.5')", "decimal.Decimal('0')"],
    "fraction": ["fractions.Fraction(1, 3)", "fractions.Fraction(-5, 2)"],
    "extreme": ["float('inf')", "float('-inf')", "float('nan')"],
    "exception": ["ValueError('a')", "KeyError(1)"],
}
_SYNONYMS = {
    "sequence": "list", "mutablesequence": "list", "collection": "list", "iterator": "iterable",
    "generator": "iterable", "mapping": "dict", "mutablemapping": "dict", "frozenset": "set",
    "pathlike": "path", "textio": "file", "binaryio": "file", "io": "file", "anystr": "str",
    "number": "float", "real": "float", "supportsindex": "int", "bytearray": "bytes",
}
_BY_NAME = [(re.compile(f"(^|_)({names})$"), kinds.split()) for names, kinds in {
    "encoding|charset|codec": "encoding",
    "path|file_?name|dir|directory|folder|dest": "path",
    "f|fp|fh|file|file_?obj|stream|buf|buffer|reader|writer": "file",
    "func|fn|function|callback|predicate|pred|factory|transform|cb|f": "callable",
    "key": "str str int callable",
    "tz|tzinfo|timezone": "tzinfo",
    "dt|d|date|datetime|when|now|timestamp|time|day": "datetime datetime date",
    "delta|duration|timedelta": "timedelta",
    "n|i|j|k|idx|pos|count|size|length|width|limit|offset|depth|start|stop|end|step|num": "int",
    "index|item": "int int int slice str",
    "x|y|a|b|number|amount|rate|factor|ratio|price|total|lo|hi|low|high": "int float",
    "s|text|string|name|word|line|sep|prefix|suffix|fmt|format|pattern|url|msg|label|char": "str",
    "iterable|seq|sequence|src|data|it|[a-z]+[^s]s": "list list iterable dict",
    "mapping|map|dict|d|options|config|kwargs|params|headers": "dict",
    "cls|type|class": "type",
}.items()]
_ANY = (
    "int int int int int str str str str str list list list dict dict float float none bool tuple "
    "iterable bytes set callable datetime pairs slice file timedelta"
).split()
# fmt: on
_KINDS = {*_READY, *_ANY, "date", "time", "pair"}


class Values:
    def __init__(self, knowledge: Knowledge, scalars: Scalars, rng: random.Random) -> None:
        self._knowledge, self._scalars, self._rng = knowledge, scalars, rng
        self.instance: Callable[[str | None], str | None] = lambda key: None
        """Gives an object of a project's class, or of any if the class is None."""

    def argument(self, function: str, parameter: Parameter) -> str:
        rng, seen = self._rng, self._knowledge.seen
        hints = alternatives(parameter.hint)
        examples = seen.get((function, parameter.name))
        if examples and rng.random() < 0.4:
            return self._perhaps_mutated(rng.choice(examples))
        namesakes = seen.get(("", parameter.name))
        if namesakes and rng.random() < 0.15:  # what a sibling takes is a likely mistake here
            return self._perhaps_mutated(rng.choice(namesakes))
        if hints and hints[0].name not in ("Any", "object") and rng.random() < 0.9:
            return self._hinted(hints, 0)
        if parameter.default in ("True", "False"):
            return rng.choice(["True", "False"])
        if parameter.default not in (None, "", "None") and rng.random() < 0.7:
            return self._mutated_text(parameter.default or "")
        if self._knowledge.mentioned and not hints[1:] and rng.random() < 0.12:
            return self.instance(rng.choice(self._knowledge.mentioned)) or "None"
        shape = self._knowledge.shapes.get(function, {}).get(parameter.name)
        if shape and shape != Shape() and rng.random() < 0.65:
            return self._shaped(shape, parameter.name, 0)
        if namesakes and rng.random() < 0.2:
            return self._perhaps_mutated(rng.choice(namesakes))
        return self._named(parameter.name, 0)

    def _named(self, name: str, depth: int) -> str:
        kinds = [kind for names, some in _BY_NAME if names.search(name) for kind in some]
        if kinds and self._rng.random() < 0.7:
            return self.of_kind(self._rng.choice(kinds), (), depth)
        return self.anything(depth)

    def _shaped(self, shape: Shape, name: str, depth: int) -> str:
        rng = self._rng
        if shape.constants and rng.random() < 0.6:
            return self._perhaps_mutated(rng.choice(shape.constants))
        if shape.keys and rng.random() < 0.9:
            keys = [(key, inner) for key, inner in shape.keys.items() if rng.random() < 0.93]
            pairs = (f"{key!r}: {self._shaped(inner, key, depth + 2)}" for key, inner in keys)
            return f"{{{', '.join(pairs)}}}"
        if shape.item and shape.item != Shape() and depth < 6 and rng.random() < 0.8:
            items = (self._shaped(shape.item, "", depth + 2) for _ in range(rng.randrange(4)))
            return f"[{', '.join(items)}]"
        if shape.attributes and rng.random() < (0.3 if shape.kinds else 0.9):
            if owners := self._knowledge.classes_with(set(shape.attributes)):
                return self.instance(rng.choice(owners)) or "None"
            given = (f"{k}={self._shaped(v, k, depth + 2)}" for k, v in shape.attributes.items())
            return f"types.SimpleNamespace({', '.join(given)})"
        kinds = shape.kinds + ["list", "list", "iterable"] * bool(shape.item)
        return (
            self._hinted((Hint(rng.choice(kinds)),), depth) if kinds else self._named(name, depth)
        )

    def anything(self, depth: int = 0) -> str:
        made = self.instance(None) if self._rng.random() < 0.2 else None
        return made or self.of_kind(self._rng.choice(_ANY[:10] if depth > 1 else _ANY), (), depth)

    def _perhaps_mutated(self, text: str) -> str:
        return self._mutated_text(text) if self._rng.random() < 0.4 else text

    def _mutated_text(self, text: str) -> str:
        try:
            return self.mutated(ast.parse(text, mode="eval").body)
        except SyntaxError:
            return text

    def _hinted(self, hints: tuple[Hint, ...], depth: int) -> str:
        if not hints:
            return self.anything(depth)
        hint = self._rng.choice(hints)
        if hint.name.startswith("="):
            return hint.name[1:]
        kind = _SYNONYMS.get(hint.name.lower(), hint.name.lower())
        if (key := self._knowledge.class_named(hint.name)) and (made := self.instance(key)):
            return made
        return self.of_kind(kind, hint.arguments, depth) if kind in _KINDS else self.anything(depth)

    def of_kind(self, kind: str, hints: tuple[tuple[Hint, ...], ...] = (), depth: int = 0) -> str:
        rng, scalars = self._rng, self._scalars
        if kind == "tzinfo" and rng.random() < 0.5:
            if own := self._knowledge.classes_with({"utcoffset", "fromutc"}):
                return self.instance(rng.choice(own)) or "None"
        if kind in _READY:
            return rng.choice(_READY[kind])
        if kind == "int":
            return repr(scalars.integer(rng.randrange(4)))
        if kind == "float":
            return repr(scalars.real(1.5))
        if kind == "str":
            return repr(scalars.new_text())
        if kind == "bytes":
            return repr(scalars.new_text().encode(errors="replace"))
        if kind == "pair":
            return f"({self.anything(2)}, {self.anything(2)})"
        if kind == "slice":
            ends = [rng.choice(["None", str(rng.randint(-6, 8))]) for _ in range(2)]
            return f"slice({', '.join(ends)}, {rng.choice([None, None, None, 1, 2, -1, -2])})"
        if kind == "file":
            return self._file("\n".join(scalars.new_text() for _ in range(rng.randrange(4))))
        if kind in ("datetime", "date", "time", "timedelta"):
            return self._moment(kind)
        return self._collection(kind, hints, depth + 1)

    def _file(self, text: str) -> str:
        data = f"io.BytesIO({text.encode(errors='replace')!r})"
        decoded = f"io.TextIOWrapper({data}, {self.of_kind('encoding')})"
        return self._rng.choice(
            [data, data, f"io.StringIO({text!r})", f"io.StringIO({text!r})", decoded]
        )

    def _moment(self, kind: str) -> str:
        rng = self._rng
        if kind == "timedelta":
            unit = rng.choice(["days", "hours", "seconds", "seconds", "microseconds"])
            amount = self._scalars.integer(1) % 10**6 * rng.choice([1, 1, -1])
            return f"datetime.timedelta({unit}={amount})"
        year = rng.choice([1970, 1999, 2020, 2021, 2024])
        day = f"{year}, {rng.randint(1, 12)}, {rng.randint(1, 28)}"
        day = rng.choice([day] * 4 + ["2020, 2, 29", "2021, 12, 31", "2021, 11, 7", "2021, 3, 14"])
        hour = rng.choice([0, 1, 1, 2, 12, 23])
        clock = f"{hour}, {rng.choice([0, 30, 59])}, {rng.choice([0, 59])}"
        clock += rng.choice(["", "", ", 1000", ", 999999"])
        clock += rng.choice(["", f", tzinfo={self.of_kind('tzinfo')}"]) + rng.choice(
            ["", "", ", fold=1"]
        )
        return f"datetime.{kind}({ {'date': day, 'time': clock}.get(kind, f'{day}, {clock}') })"

    def _collection(self, kind: str, hints: tuple[tuple[Hint, ...], ...], depth: int) -> str:
        rng = self._rng
        size = rng.choice([0, 1, 1, 2, 2, 3, 3, 5, 8] if depth < 2 else [0, 1, 2])
        simple = rng.choice(["int", "int", "str", "word", "word", "any", "float"])

        def item(position: int) -> str:
            if hints:
                return self._hinted(hints[min(position, len(hints) - 1)], depth)
            if simple == "word" or (kind in ("dict", "pairs") and not position and simple != "int"):
                return repr(rng.choice("abcd") if rng.random() < 0.7 else self._scalars.new_text())
            if simple == "int" and rng.random() < 0.7:
                return str(rng.randint(-1, 6))
            return self.anything(depth) if simple == "any" else self.of_kind(simple)

        if kind == "dict":
            return "{" + ", ".join(f"{item(0)}: {item(1)}" for _ in range(size)) + "}"
        if kind == "pairs":
            return "[" + ", ".join(f"({item(0)}, {item(1)})" for _ in range(size)) + "]"
        if kind == "tuple" and hints and hints[-1] != (Hint(""),):
            return "(" + "".join(f"{item(n)}, " for n in range(len(hints))) + ")"
        if not hints and rng.random() < 0.1:
            items = f"list(range({abs(self._scalars.integer(5)) % 70_000}))"
        else:
            items = f"[{', '.join(item(0) for _ in range(size))}]"
        return {"list": "{}", "iterable": "iter({})"}.get(kind, kind + "({})").format(items)

    def mutated(self, node: ast.expr) -> str:
        rng, scalars = self._rng, self._scalars
        if isinstance(node, ast.UnaryOp) and isinstance(node.operand, ast.Constant):
            if isinstance(node.op, ast.USub) and isinstance(node.operand.value, (int, float)):
                node = ast.Constant(-node.operand.value)
        if rng.random() < 0.06:
            return self.anything()
        if isinstance(node, ast.Constant):
            value = node.value
            if isinstance(value, bool):
                return repr(not value)
            if isinstance(value, str):
                if rng.random() < 0.03:
                    return rng.choice(
                        [
                            f"pathlib.Path({value!r})",
                            repr(value.encode(errors="replace")),
                            f"[{value!r}]",
                        ]
                    )
                return repr(scalars.text(value))
            if isinstance(value, bytes):
                return repr(scalars.text(value.decode("latin-1")).encode("latin-1", "replace"))
            if isinstance(value, (int, float)) and abs(value) < 1e100:
                if rng.random() < 0.02:
                    return self.of_kind(rng.choice(["extreme", "decimal", "none"]))
                whole = rng.random() < (0.9 if isinstance(value, int) else 0.15)
                return repr(scalars.integer(int(value)) if whole else scalars.real(value))
        if isinstance(node, (ast.List, ast.Tuple, ast.Set, ast.Dict)):
            return self._rearranged(node)
        if isinstance(node, ast.Slice):
            return self.of_kind("slice")
        if isinstance(node, ast.Lambda):
            return self.of_kind("callable")
        if isinstance(node, ast.Call):
            kind = ast.unparse(node.func).rpartition(".")[2].lower()
            if kind in _KINDS:
                return self.of_kind(kind)
            if kind.endswith("io") and node.args:
                content = getattr(node.args[0], "value", "")
                return self._file(
                    content.decode("latin-1") if isinstance(content, bytes) else str(content)
                )
        return self.anything()

    def _rearranged(self, node: ast.List | ast.Tuple | ast.Set | ast.Dict) -> str:
        rng, roll = self._rng, self._rng.random()
        if isinstance(node, ast.Dict):
            pairs = [(key, value) for key, value in zip(node.keys, node.values) if key]
            items = [f"{ast.unparse(key)}: {ast.unparse(value)}" for key, value in pairs]
            key = self.mutated(rng.choice(pairs)[0]) if pairs else self.of_kind("str")
            extra = f"{key}: {self.mutated(rng.choice(pairs)[1]) if pairs else self.anything(1)}"
        else:
            items = [ast.unparse(item) for item in node.elts]
            extra = self.mutated(rng.choice(node.elts)) if items else self.anything(1)
        at = rng.randrange(len(items) or 1)
        if roll < 0.3 or not items:
            items.insert(rng.choice([at, len(items)]), extra)
        elif roll < 0.45:
            del items[at]
        elif roll < 0.55:
            items = items[: rng.randrange(2)]
        elif roll < 0.65:
            items[at:at] = [items[at]] * rng.choice([1, 1, 2, 8])
        elif roll < 0.75:
            rng.shuffle(items)
        elif roll < 0.85:
            items[at] = extra
        inside = ", ".join(items[:100])
        if isinstance(node, ast.Dict):
            views = ["list({}.items())", "iter({}.items())", "types.MappingProxyType({})"]
            return (rng.choice(views) if roll >= 0.85 else "{}").format(f"{{{inside}}}")
        if roll >= 0.85:
            return rng.choice(["iter([{}])", "iter([{}])", "tuple([{}])", "[{}]", "[[{}]]"]).format(
                inside
            )
        if isinstance(node, ast.Tuple):
            return f"({inside}{',' * (len(items) == 1)})"
        return f"[{inside}]" if isinstance(node, ast.List) else f"set([{inside}])"
