"""Splits a shell script into the simple commands that it would run. Nothing is ever run.

The grammar is made for editors and forgives more than bash does, so wherever the two are known
to read a text differently the script counts as unreadable.
"""

import functools
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Language, Node

UNKNOWN = "\0"
"""Stands in a word for text that only running the script would reveal."""

Words = tuple[str, ...]
UNREADABLE: Words = (UNKNOWN,)

_LONGEST_SCRIPT = 256 * 1024
_ASCII_ONLY = bytes(range(128)) + b"x" * 128
_ARITHMETIC: Words = ("let", UNKNOWN)
_HARMLESS_TARGETS = frozenset({"/dev/null", "/dev/stdout", "/dev/stderr"})
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f]")
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_ESCAPE_IN_QUOTES = re.compile(r'\\([$`"\\])|\\\n')
_SUBSTITUTION = re.compile(r"`|\$\(|\$\[|\$\{(?!\w+\})")
_SUBSCRIPT_ATTACK = re.compile(r"\w\[(?:\$\(|`)")
_BRACES = re.compile(r"\{.*(?:,|\.\.).*\}", re.DOTALL)
_ANSI_C = re.compile(r"\$'(?:[^'\\]|\\.)*'", re.DOTALL)
_PLAIN_EXPANSION = re.compile(
    r"\$\{#?(?:\w+(?:\[[@*\d]\])?|[@*?#$])(?:\}|:?[-+?]|[#%/^,]|:[\d: -]+\})"
)
_REDIRECTS = frozenset({"file_redirect", "heredoc_redirect", "herestring_redirect"})
_QUOTED = frozenset({"string", "raw_string", "ansi_c_string"})


class _Unreadable(Exception):
    pass


@functools.cache
def _bash() -> "Language":
    import tree_sitter
    import tree_sitter_bash

    return tree_sitter.Language(tree_sitter_bash.language())


def split(script: str) -> list[Words]:
    """Every simple command, unquoted, wherever it stands. Writing a file is the command `>`."""
    if len(script) > _LONGEST_SCRIPT or _CONTROL.search(script):
        return [UNREADABLE]
    from tree_sitter import Parser

    source = script.encode(errors="replace")
    # The grammar's scanner can crash the process on a high code point, so it is shown none.
    root = Parser(_bash()).parse(source.translate(_ASCII_ONLY)).root_node
    if root.has_error:
        return [UNREADABLE]
    try:
        return list(_Script(source).commands(root))
    except _Unreadable:
        return [UNREADABLE]


class _Script:
    def __init__(self, source: bytes) -> None:
        self._source = source
        self._late_arguments: dict[int, list[Node]] = {}

    def commands(self, root: "Node") -> Iterator[Words]:
        waiting = [root]
        while waiting:
            node = waiting.pop()
            yield from self._visit(node)
            waiting.extend(reversed(node.named_children))

    def _visit(self, node: "Node") -> Iterator[Words]:
        kind = node.type
        if kind in ("command", "declaration_command", "unset_command"):
            yield self._command(node)
        elif kind == "redirected_statement":
            self._note_late_arguments(node)
        elif kind == "file_redirect":
            yield from self._redirect(node)
        elif kind == "heredoc_redirect":
            self._check_heredoc(node)
        elif kind == "variable_assignment":
            if node.parent and node.parent.type not in ("command", "declaration_command"):
                yield (self._word([node]),)
        elif kind == "for_statement":
            # A loop may set PATH as well as an assignment can.
            name = self._text(node.children[1])
            if not name.islower():
                yield (f"{name}={UNKNOWN}",)
        elif kind == "function_definition":
            yield ("function", self._text(node.named_children[0]))
        elif kind == "test_command":
            yield ("test", UNKNOWN)
        elif self._evaluates(node):
            yield _ARITHMETIC
        else:
            self._check(node)

    def _evaluates(self, node: "Node") -> bool:
        """Bash evaluates a variable in arithmetic as an expression, which can run commands."""
        if node.type == "expansion":
            if "@P" in self._text(node):
                raise _Unreadable
            return not _PLAIN_EXPANSION.match(self._text(node))
        if node.type == "compound_statement":
            return node.children[0].type == "(("
        if node.type == "arithmetic_expansion":
            return not re.fullmatch(r"\$[\d\s()+*/%-]*", self._text(node))
        return node.type == "c_style_for_statement"

    def _check(self, node: "Node") -> None:
        kind = node.type
        misread: object
        if kind in ("word", "regex", "extglob_pattern", "string_content"):
            bare = _ESCAPE.sub("", self._text(node))
            hidden = _SUBSTITUTION.search(bare)
            misread = hidden or (kind != "string_content" and re.search(r"\n|[<>]\(", bare))
        elif kind == "comment":
            before = self._source[max(node.start_byte - 2, 0) : node.start_byte]
            misread = bool(before) and (before[-1:] not in b" \t\n;" or before[:1] == b"\\")
        elif kind == "command_substitution":
            text = self._text(node).strip()
            misread = text.endswith("`") and re.search(r"[`\\]", text[1:-1])
        elif kind == "ansi_c_string":
            misread = not _ANSI_C.fullmatch(self._text(node))
        else:
            misread = kind == "raw_string" and _SUBSCRIPT_ATTACK.search(self._text(node))
        if misread:
            raise _Unreadable

    def _check_heredoc(self, node: "Node") -> None:
        parts = {child.type: child for child in node.children}
        if not {"heredoc_start", "heredoc_body", "heredoc_end"} <= parts.keys():
            raise _Unreadable
        start, body, end = (parts[f"heredoc_{name}"] for name in ("start", "body", "end"))
        delimiter = re.sub(r"""['"\\]""", "", self._text(start))
        first = self._source.rfind(b"\n", 0, body.start_byte) + 1
        *lines, last = self._source[first : end.end_byte].decode().split("\n")
        if "<<-" in parts:
            lines, last = [line.lstrip("\t") for line in lines], last.lstrip("\t")
        after = self._source[end.end_byte : end.end_byte + 1]
        if last != delimiter or delimiter in lines or after not in b"\n":
            raise _Unreadable
        if delimiter != self._text(start):
            return
        text = self._text(body)
        if delimiter in text.replace("\\\n", "").split() or text.endswith("\\\n"):
            raise _Unreadable
        parsed = [child for child in body.named_children if child.type != "heredoc_content"]
        seen = sum(_substitutions(self._text(child)) for child in parsed)
        if _substitutions(text) != seen:
            raise _Unreadable

    def _note_late_arguments(self, node: "Node") -> None:
        """The grammar gives the `push` of `git > x push` to the redirect."""
        late = [word for child in node.children for word in _after_target(child)]
        if not late:
            return
        owner = node.children[0]
        while owner.type in ("list", "pipeline", "negated_command"):
            owner = owner.children[-1]
        if owner.type != "command":
            raise _Unreadable
        self._late_arguments[owner.id] = late

    def _command(self, node: "Node") -> Words:
        for left, right in pairwise(node.children):
            if self._gap(left, right).strip(b" \t"):
                raise _Unreadable
        pieces: list[Node] = []
        for child in node.children:
            pieces += _after_target(child) if child.type in _REDIRECTS else [child]
        groups: list[list[Node]] = []
        for piece in pieces + self._late_arguments.get(node.id, []):
            if groups and not self._gap(groups[-1][-1], piece):
                groups[-1].append(piece)
            else:
                groups.append([piece])
        return tuple(map(self._word, groups))

    def _redirect(self, node: "Node") -> Iterator[Words]:
        operator = next(child.type for child in node.children if not child.is_named)
        targets = node.children_by_field_name("destination")
        if not targets or targets[0].type == "process_substitution":
            return
        if len(targets) > 1 and not self._gap(targets[0], targets[1]):
            raise _Unreadable
        target = self._word(targets[:1])
        if operator.startswith("<"):
            if target.startswith(("/dev/tcp/", "/dev/udp/")):
                yield (">", target)
        elif target not in _HARMLESS_TARGETS and not (operator == ">&" and target.isdigit()):
            yield (">", target)

    def _word(self, nodes: Sequence["Node"]) -> str:
        pieces = [piece for node in nodes for piece in _pieces(node)]
        values = [self._value(piece) for piece in pieces]
        bare = "".join(
            "_" * len(value) if piece.type in _QUOTED else value
            for piece, value in zip(pieces, values, strict=True)
        )
        word, braces = "".join(values), _BRACES.search(bare[:4096])
        return word[: braces.start()] + UNKNOWN if braces else word

    def _value(self, node: "Node") -> str:
        kind, text = node.type, self._text(node)
        if kind == "raw_string":
            return text[1:-1]
        if kind == "string":
            inner = [child for child in node.named_children if child.type != "string_content"]
            starts = [node.start_byte + 1, *(child.end_byte for child in inner)]
            ends = [*(self._sigil(child) for child in inner), node.end_byte - 1]
            between = (self._source[a:b].decode() for a, b in zip(starts, ends, strict=True))
            return UNKNOWN.join(_ESCAPE_IN_QUOTES.sub(r"\1", part) for part in between)
        if kind == "ansi_c_string":
            return UNKNOWN if "\\" in text else text[2:-1]
        if kind == "$" or (node.child_count and node.is_named):
            return UNKNOWN
        return _ESCAPE.sub(r"\1", text.replace("\\\n", ""))

    def _sigil(self, expansion: "Node") -> int:
        """The grammar lets an expansion start with the blanks before it."""
        text = self._source[expansion.start_byte : expansion.end_byte]
        return expansion.end_byte - len(text.lstrip())

    def _gap(self, left: "Node", right: "Node") -> bytes:
        return self._source[left.end_byte : right.start_byte].replace(b"\\\n", b"")

    def _text(self, node: "Node") -> str:
        return self._source[node.start_byte : node.end_byte].decode(errors="replace")


def _substitutions(text: str) -> int:
    return len(_SUBSTITUTION.findall(_ESCAPE.sub("", text)))


def _pieces(node: "Node") -> list["Node"]:
    if node.type in ("command_name", "concatenation", "variable_assignment"):
        return [piece for child in node.children for piece in _pieces(child)]
    return [node]


def _after_target(node: "Node") -> list["Node"]:
    if node.type == "file_redirect":
        closes = any(child.type in (">&-", "<&-") for child in node.children)
        return node.children_by_field_name("destination")[0 if closes else 1 :]
    if node.type == "heredoc_redirect":
        redirects = node.children_by_field_name("redirect")
        late = [word for redirect in redirects for word in _after_target(redirect)]
        return node.children_by_field_name("argument") + late
    return []
