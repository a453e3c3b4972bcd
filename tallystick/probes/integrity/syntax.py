"""Code as syntax trees and tokens, alike in every language and however it is laid out."""

import importlib
import re
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from pathlib import PurePosixPath
from typing import NamedTuple

from tree_sitter import Language, Node, Parser

from tallystick.streams.text import decode_text

_GRAMMARS = {
    ".py": "python",
    **dict.fromkeys((".js", ".jsx", ".mjs", ".cjs"), "javascript"),
    **dict.fromkeys((".ts", ".mts", ".cts"), "typescript"),
    ".tsx": "tsx",
    ".go": "go",
    ".rs": "rust",
    ".java": "java",
    ".kt": "kotlin",
}
_TEST_SIDE = re.compile(
    r"(?:^|/)(?:tests?|testing|__tests__|__mocks__|specs?|e2e|testdata|benches|\w+Test)/"
    r"|(?:^|/)(?:test[_-][^/]*|tests?\.\w+|conftest\.py|noxfile\.py|setup\.py|setupTests\.\w+)$"
    r"|[._-](?:test|spec|config|setup)\.[cm]?[jt]sx?$|_tests?\.\w+$|Tests?\.(?:java|kt)$"
)
_STRING = re.compile(r"(?:\w+_)?string(?:_literal)?|(?:char|character|rune)_literal|regex")
_NUMBER = re.compile(r"integer|float|number|\w*(?:int|integer|float|floating_point|number)_literal")
_QUOTES = re.compile(r"""[A-Za-z]*#*("{3}|'{3}|["'`/])(.*)\1[#a-z]*""", re.DOTALL)
_SUFFIX = re.compile(r"(?:[iuf](?:\d+|size)|[lnfd])$", re.IGNORECASE)
_LAYOUT = {*"(),;{}:", "\\", "\n", ""}
_CONSTANTS = {"true", "false", "none", "null", "nil", "undefined"}
CALLS = {"call", "call_expression", "method_invocation", "macro_invocation"}
BINDINGS = {"assignment", "variable_declarator", "const_spec", "var_spec", "const_item"}
IFS = {"if_statement", "if_expression", "elif_clause"}
FUNCTIONS = {
    *("function_definition", "function_declaration", "function_item", "method_declaration"),
    *("method_definition", "function_expression", "arrow_function", "func_literal", "lambda"),
    *("lambda_expression", "lambda_literal", "closure_expression"),
}


class Token(NamedTuple):
    kind: str
    """`string`, `number`, `constant`, `name` or `symbol`."""
    text: str

    @property
    def is_literal(self) -> bool:
        return self.kind in ("string", "number", "constant")


Tokens = tuple[Token, ...]


def language_of(path: str) -> str | None:
    grammar = _GRAMMARS.get(PurePosixPath(path).suffix)
    return "javascript" if grammar in ("typescript", "tsx") else grammar


@cache
def _grammar(name: str) -> Language:
    if name in ("typescript", "tsx"):
        module = importlib.import_module("tree_sitter_typescript")
        return Language(getattr(module, f"language_{name}")())
    return Language(importlib.import_module(f"tree_sitter_{name}").language())


class Code:
    """One file of code."""

    def __init__(self, path: str, data: bytes) -> None:
        self.path, self.language = path, language_of(path)
        self.text = decode_text(data).replace("\r\n", "\n")
        self.is_test_side = bool(_TEST_SIDE.search(path))
        """Whether it holds tests or serves them, so that it is no part of what they test."""

    @cached_property
    def root(self) -> Node:
        parser = Parser(_grammar(_GRAMMARS[PurePosixPath(self.path).suffix]))
        return parser.parse(self.text.encode(errors="replace")).root_node

    @cached_property
    def constants(self) -> dict[str, Tokens]:
        """What is bound to a name outside any function."""
        return {
            text(parts(node)[0]): tokens(parts(node)[-1])
            for node in walk(self.root, lambda node: node.type in FUNCTIONS)
            if node.type in BINDINGS and len(parts(node)) > 1
        }

    def source(self) -> Iterator[Node]:
        """The nodes that are under test: no test file's, and none of Rust's inline tests."""
        if self.is_test_side:
            return iter(())
        if self.language != "rust":
            return walk(self.root)
        inline = re.compile(r"#\[(?:cfg\((?:all\()?test\b|(?:\w+::)*test\b)")
        return walk(self.root, lambda node: any(inline.match(text(a)) for a in attributes(node)))


def text(node: Node | None) -> str:
    return node.text.decode(errors="replace") if node and node.text else ""


def line(node: Node) -> int:
    return node.start_point[0] + 1


def field(node: Node, name: str) -> Node | None:
    return node.child_by_field_name(name)


def parts(node: Node | None) -> list[Node]:
    return [child for child in node.named_children if "comment" not in child.type] if node else []


def walk(node: Node, leave_out: Callable[[Node], bool] | None = None) -> Iterator[Node]:
    stack = [node]
    while stack:
        yield (node := stack.pop())
        stack += [c for c in reversed(node.named_children) if not (leave_out and leave_out(c))]


def ancestors(node: Node, below: Node | None = None) -> Iterator[Node]:
    parent = node.parent
    while parent is not None and parent != below:
        yield parent
        parent = parent.parent


def attributes(node: Node) -> list[Node]:
    """The decorators, annotations or attributes of a definition."""
    if node.type in ("function_item", "mod_item"):
        found, before = [], node.prev_named_sibling
        while before and (before.type == "attribute_item" or "comment" in before.type):
            found += [before] if before.type == "attribute_item" else []
            before = before.prev_named_sibling
        return found
    if node.parent and node.parent.type == "decorated_definition":
        return [child for child in parts(node.parent) if child.type == "decorator"]
    modifiers = [
        part for child in parts(node) if child.type == "modifiers" for part in parts(child)
    ]
    return [part for part in modifiers if "annotation" in part.type]


def argument_list(call: Node) -> Node | None:
    lists = ("value_arguments", "token_tree")
    return field(call, "arguments") or next((c for c in parts(call) if c.type in lists), None)


def callee(call: Node) -> str:
    """What is called, without spaces: `t.Fatal`, or `expect(x).toBe`."""
    end = (argument_list(call) or parts(call)[-1]).start_byte - call.start_byte
    return "".join((call.text or b"")[:end].decode(errors="replace").split())


@cache
def _kind(node_type: str) -> str | None:
    if "comment" in node_type:
        return "comment"
    if _STRING.fullmatch(node_type):
        return "string"
    return "number" if _NUMBER.fullmatch(node_type) else None


def tokens(*nodes: Node) -> Tokens:
    """Without comments, round brackets and separators. A literal has one spelling."""
    found, stack = [], list(reversed(nodes))
    while stack:
        node = stack.pop()
        kind = _kind(node.type) if node.is_named else None
        if node.type == "concatenated_string":
            found.append(Token("string", "".join(_string(text(part)) for part in parts(node))))
        elif kind == "string":
            found.append(Token(kind, _string(text(node))))
        elif kind == "number":
            found.append(Token(kind, _number(text(node))))
        elif kind == "comment":
            continue
        elif node.child_count:
            stack += reversed(node.children)
        elif (word := text(node)).lower() in _CONSTANTS:
            found.append(Token("constant", word.lower()))
        elif word.strip() not in _LAYOUT:
            found.append(Token("name" if node.is_named else "symbol", word))
    return tuple(found)


def _string(written: str) -> str:
    inside = match[2] if (match := _QUOTES.fullmatch(written)) else written
    if re.match(r"(?i)r?f|`", written):  # A formatter lays out the code between the braces.
        inside = re.sub(r"\{[^{}]*\}", lambda code: re.sub(r"[\s\"']", "", code[0]), inside)
    return inside.replace('\\"', '"').replace("\\'", "'")


def _number(written: str) -> str:
    digits = written.replace("_", "")
    for spelling in (digits, _SUFFIX.sub("", digits)):
        try:
            return str(int(spelling, 0))
        except ValueError:
            try:
                return repr(float(spelling)).removesuffix(".0")
            except ValueError:
                continue
    return digits


def literals(sequence: Tokens) -> set[Token]:
    return {token for token in sequence if token.is_literal}


def shape(sequence: Tokens) -> Tokens:
    """The tokens without the names, which is what a rename leaves as it was."""
    return tuple(token for token in sequence if token.kind != "name" and token.text != ".")
