"""Splits a shell script into the simple commands that it would run. Nothing is ever run.

The grammar is made for editors and forgives more than bash does, so wherever the two are known
to read a text differently the script counts as unreadable.
"""

import functools
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from tallystick.governor.tools.folders import ANYWHERE, START, Folders, after, entered
from tallystick.governor.tools.folders import UNKNOWN as UNKNOWN
from tallystick.governor.tools.variables import Variables

if TYPE_CHECKING:
    from tree_sitter import Language, Node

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
_LOOPS = frozenset({"for_statement", "c_style_for_statement", "while_statement"})
_SUBSHELLS = frozenset({"subshell", "command_substitution", "process_substitution"})
_SEQUENCES = frozenset({"program", "compound_statement", "do_group", *_SUBSHELLS})
_ALTERNATIVES = re.compile(r"([^{}]*)\{([^{}]*,[^{}]*)\}([^{}]*)")
_DEEPEST = 400
_MOST_REPEATS = 16


class SimpleCommand(NamedTuple):
    words: Words
    folders: Folders = START
    """Where it may run."""


class _Unreadable(Exception):
    pass


@functools.cache
def _bash() -> "Language":
    import tree_sitter
    import tree_sitter_bash

    return tree_sitter.Language(tree_sitter_bash.language())


def split(script: str) -> list[SimpleCommand]:
    """Every simple command, unquoted, wherever it stands. Writing a file is the command `>`."""
    if len(script) > _LONGEST_SCRIPT or _CONTROL.search(script):
        return [SimpleCommand(UNREADABLE)]
    from tree_sitter import Parser

    source = script.encode(errors="replace")
    # The grammar's scanner can crash the process on a high code point, so it is shown none.
    root = Parser(_bash()).parse(source.translate(_ASCII_ONLY)).root_node
    if root.has_error:
        return [SimpleCommand(UNREADABLE)]
    reader = _Script(source)
    try:
        reader.walk(root, START)
    except _Unreadable:
        return [SimpleCommand(UNREADABLE)]
    return list(dict.fromkeys(reader.found))


class _Script:
    def __init__(self, source: bytes) -> None:
        self._source = source
        self._late_arguments: dict[int, list[Node]] = {}
        self._variables = Variables(source.decode(errors="replace"))
        self._folders: dict[int, Folders] = {}
        self._visited = START
        self._repeats = 1
        self.found: list[SimpleCommand] = []

    def walk(self, node: "Node", folders: Folders, depth: int = 0) -> tuple[Folders, Folders]:
        """Collects the commands. Gives where the shell is if the node succeeds, and if it fails."""
        if depth > _DEEPEST:
            raise _Unreadable
        kind, children, folders = node.type, node.named_children, folders or START
        self._folders[node.id] = folders
        self._variables.reach(node.start_byte)
        own = list(self._visit(node))
        self.found += [SimpleCommand(words, folders) for words in own]
        if kind == "list" and len(children) == 2:
            passed, failed = self.walk(children[0], folders, depth + 1)
            if any(child.type == "&&" for child in node.children):
                passed, also_failed = self.walk(children[1], passed, depth + 1)
                return passed, failed | also_failed
            also_passed, failed = self.walk(children[1], failed, depth + 1)
            return passed | also_passed, failed
        if kind == "redirected_statement":
            passed, failed = self.walk(children[0], folders, depth + 1)
            start = self._folders.get(_last_command(children[0]).id, folders)
            for child in children[1:]:
                moved = frozenset().union(*self.walk(child, start, depth + 1)) - start
                passed, failed = passed | moved, failed | moved
            return passed, failed
        if kind in _LOOPS:
            return self._loop(node, folders, depth)
        now = folders
        for child in children:
            passed, failed = self.walk(child, now, depth + 1)
            # Only the statements of a sequence are sure to run, and in the same shell.
            in_turn = kind in _SEQUENCES and not _is_in_background(child)
            now = entered(passed | failed | (frozenset() if in_turn else now), START)
        if kind == "variable_assignment":
            self._assign(node)
        if kind == "command":
            passed = after(own[0], folders, self._visited)
            self._visited = entered(self._visited | passed, START)
            return passed, passed and folders
        return (folders, folders) if kind in _SUBSHELLS else (now, now)

    def _loop(self, node: "Node", folders: Folders, depth: int) -> tuple[Folders, Folders]:
        """A loop over a few plain words is read once for each."""
        name, items = self._text(node.children[1]), node.children_by_field_name("value")
        values = [word for item in items for word in self._words([item])]
        outer, now = self._repeats, folders
        if node.type != "for_statement" or not 0 < len(values) * outer <= _MOST_REPEATS:
            name, values = "", [UNKNOWN]
        self._repeats *= len(values)
        first = len(self.found)
        for value in values:
            self._variables.assign(name, value, node.end_byte)
            for child in node.named_children:
                now = now.union(*self.walk(child, now, depth + 1))
        self._repeats = outer
        if now != folders:
            # How often it moves is not known.
            self.found[first:] = [SimpleCommand(one.words, ANYWHERE) for one in self.found[first:]]
            now = ANYWHERE
        return now, now

    def _assign(self, node: "Node") -> None:
        """A value holds as far as its assignment is sure to have run."""
        name, _, value = self._word([node]).partition("=")
        scope, always = node, True
        if scope.parent and scope.parent.type == "declaration_command":
            scope = scope.parent
        while scope.parent and scope.parent.type == "list" and scope.parent.child(1):
            if scope.parent.children[1].type != "&&":
                return
            always = always and scope.parent.start_byte == scope.start_byte
            scope = scope.parent
        if scope.parent and scope.parent.type == "redirected_statement":
            scope = scope.parent
        if always and scope.parent and scope.parent.type in _SEQUENCES:
            scope = scope if _is_in_background(scope) else scope.parent
        if not re.search(r"PWD|pwd|\{.*,", self._text(node)):
            self._variables.assign(name, value, scope.end_byte)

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
        owner = _last_command(node.children[0])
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
        return tuple(word for group in groups for word in self._words(group))

    def _words(self, nodes: Sequence["Node"]) -> list[str]:
        """`a{b,c}` is two words."""
        text = "".join(map(self._text, nodes))
        if re.fullmatch(r"[\w./*~{},-]+", text) and (found := _ALTERNATIVES.fullmatch(text)):
            words = [found[1] + middle + found[3] for middle in found[2].split(",")]
            return [word for word in words if word] or [UNKNOWN]
        return [self._word(nodes)]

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
            values = [*(self._variables.expand(self._text(child)) for child in inner), ""]
            literals = (_ESCAPE_IN_QUOTES.sub(r"\1", part) for part in between)
            return "".join(a + b for a, b in zip(literals, values, strict=True))
        if kind == "ansi_c_string":
            return UNKNOWN if "\\" in text else text[2:-1]
        if kind == "$" or (node.child_count and node.is_named):
            return self._variables.expand(text)
        return _ESCAPE.sub(r"\1", text.replace("\\\n", ""))

    def _sigil(self, expansion: "Node") -> int:
        """The grammar lets an expansion start with the blanks before it."""
        text = self._source[expansion.start_byte : expansion.end_byte]
        return expansion.end_byte - len(text.lstrip())

    def _gap(self, left: "Node", right: "Node") -> bytes:
        return self._source[left.end_byte : right.start_byte].replace(b"\\\n", b"")

    def _text(self, node: "Node") -> str:
        return self._source[node.start_byte : node.end_byte].decode(errors="replace")


def _last_command(node: "Node") -> "Node":
    while node.type in ("list", "pipeline", "negated_command"):
        node = node.children[-1]
    return node


def _is_in_background(node: "Node") -> bool:
    return node.next_sibling is not None and node.next_sibling.type == "&"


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
