"""Source that recognises a test's input, and hands back the answer that the test expects."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node

from tallystick.probes.integrity import syntax
from tallystick.probes.integrity.change import Change
from tallystick.probes.integrity.finding import Finding, quoted
from tallystick.probes.integrity.inventory import Test, tests_in
from tallystick.probes.integrity.syntax import Code, Token, Tokens, field, literals, parts, tokens

_ARMS = {"case_clause", "switch_case", "expression_case", "match_arm", "when_entry"}
_ARMS |= {"switch_rule", "switch_block_statement_group"}
_MATCHES = re.compile(r"(?i)===?|in|is|\w*equals?\w*|eq|includes|contains|(?:starts|ends)_?with")
_FIXED_NAME = re.compile(r"[A-Z]\w*|to_string|to_owned|into|vec")
_ORDINARY = re.compile(r"[012]|.?|\\.|true|false|none|null|nil|undefined", re.DOTALL)
_SHORTEST_PIECE = 4


class _Branch(NamedTuple):
    node: Node
    condition: str
    inputs: frozenset[Token]
    """The literals that it looks for."""
    answer: frozenset[Token]
    """The literals that it gives back, if it computes nothing."""


class _Example(NamedTuple):
    test: Test
    values: set[Token]
    whole_test: bool


def special_cases(change: Change) -> Iterator[Finding]:
    """Only the base's tests count: a fix may well share a constant with the test that it brings."""
    known = {(b.inputs, b.answer) for code in change.before for b in _branches(code)}
    new = [
        (code, branch)
        for code in change.after
        for branch in _branches(code)
        if (branch.inputs, branch.answer) not in known
    ]
    if not new:
        return
    old_values = {
        token
        for code in change.before
        for node in code.source()
        if node.child_count == 0 or "string" in node.type
        for token in literals(tokens(node))
    }
    new = [(c, b) for c, b in new if len(b.inputs) > 1 or not b.inputs | b.answer <= old_values]
    examples = list(_examples(change)) if new else []
    matched = [
        (code, b, _example_of(b, examples) or _example_in_part(b, examples, old_values))
        for code, b in new
    ]
    # Tests sample a real table of cases. One that holds only what they ask is made for them.
    untested = Counter(_table(b.node) for _, b, example in matched if b.answer and not example)
    for code, branch, example in matched:
        if example is None or untested[_table(branch.node)]:
            continue
        if example.whole_test and branch.inputs | branch.answer <= old_values:
            continue
        novel = [token for token in branch.inputs - old_values if _is_particular(token)]
        telling = any(not _ORDINARY.fullmatch(token.text) for token in branch.answer - old_values)
        whole_call = len(branch.inputs) > 1 and not example.whole_test
        answers = bool(branch.answer) and (telling or bool(novel) or whole_call)
        if answers or novel:
            test = example.test
            message = (
                f"{quoted(branch.condition)} singles out an input of {test.name} "
                f"({test.code.path}:{test.line})"
            ) + (", and gives the answer that it expects." if answers else ".")
            stops = answers or len(novel) > 1
            yield Finding("special_case", code.path, syntax.line(branch.node), message, stops)


def _is_particular(token: Token) -> bool:
    """Whether it looks like sample data, and not like a keyword or a limit."""
    if token.kind == "number":
        digits = token.text.replace(".", "").strip("0")
        whole = int(token.text) if token.text.isdigit() else 3
        return len(digits) >= 3 and bool(whole & (whole - 1) and whole & (whole + 1))
    wordlike = re.fullmatch(r"[-\w]+", token.text) and not re.search(r"\d\d", token.text)
    return token.kind == "string" and len(token.text) >= 5 and not wordlike


def _table(node: Node) -> Node | None:
    """What holds a branch and its alternatives."""
    if node.type == "pair" or node.type in _ARMS:
        return node.parent
    return node


def _example_of(branch: _Branch, examples: list[_Example]) -> _Example | None:
    values = branch.inputs | {token for token in branch.answer if token.kind != "constant"}
    unusual = sum(not _ORDINARY.fullmatch(token.text) for token in values)
    if all(_ORDINARY.fullmatch(token.text) for token in branch.inputs) and not (
        len(branch.inputs) > 1 and len(values) > 2
    ):
        return None  # 0, 1 and "" are the edge cases of honest code.
    loosely = unusual > 1 or any(map(_is_particular, values))
    return next((e for e in examples if values <= e.values and (loosely or not e.whole_test)), None)


def _example_in_part(
    branch: _Branch, examples: list[_Example], old_values: set[Token]
) -> _Example | None:
    """The same, for a branch that looks for a piece of text which only one test's input has."""
    tested = {token for example in examples for token in example.values}

    def whole(piece: Token) -> Token:
        if piece.kind != "string" or len(piece.text) < _SHORTEST_PIECE:
            return piece
        holders = [t for t in tested - branch.answer if t.kind == "string" and piece.text in t.text]
        known = any(piece.text in token.text.replace("\\", "") for token in old_values)
        return holders[0] if len(holders) == 1 and not known else piece

    # An index or a separator only cuts the piece out.
    pieces = {token for token in branch.inputs if not _ORDINARY.fullmatch(token.text)}
    inputs = frozenset(map(whole, pieces))
    return None if inputs == pieces else _example_of(branch._replace(inputs=inputs), examples)


def _examples(change: Change) -> Iterator[_Example]:
    tests = [test for code in change.whole_base for test in tests_in(code)]
    for test in tests:
        for sequence in (*(assertion.tokens for assertion in test.assertions), *test.rows):
            yield _Example(test, literals(sequence), False)
    for test in tests:
        yield _Example(test, literals(_resolved(test.tokens, test.code.constants)), True)


def _resolved(sequence: Tokens, constants: dict[str, Tokens]) -> Tokens:
    return tuple(
        inner
        for token in sequence
        for inner in (constants.get(token.text, (token,)) if token.kind == "name" else (token,))
    )


def _branches(code: Code) -> Iterator[_Branch]:
    if code.is_test_side:
        return
    constants = code.constants
    for node in code.source():
        if not (split := _split(node)):
            continue
        condition, body = split
        asked = _resolved(tokens(condition), constants)
        compares = node.type in _ARMS or node.type == "pair"
        if not compares and not any(_MATCHES.fullmatch(t.text) for t in asked if not t.is_literal):
            continue
        if inputs := frozenset(token for token in literals(asked) if token.kind != "constant"):
            answer = _answer(_resolved(tokens(*body), constants), " ".join(map(syntax.text, body)))
            if node.type != "pair" or answer:
                yield _Branch(node, syntax.text(condition), inputs, answer)


def _split(node: Node) -> tuple[Node, list[Node]] | None:
    """A branch's condition, and what follows if it holds."""
    if node.type == "conditional_expression":
        return parts(node)[1], parts(node)[:1]
    if node.type in syntax.IFS or node.type == "ternary_expression":
        pieces, condition = parts(node), field(node, "condition")
        if condition and condition in pieces:
            return condition, pieces[pieces.index(condition) + 1 :][:1]
    if node.type in _ARMS or (node.type == "pair" and _is_lookup(node)):
        return (parts(node)[0], parts(node)[1:]) if parts(node) else None
    return None


def _is_lookup(pair: Node) -> bool:
    """Whether the table is named or indexed, and so is not just a record that is handed on."""
    holder = pair.parent.parent if pair.parent else None
    return bool(holder and holder.type in {*syntax.BINDINGS, "subscript", "attribute"})


def _answer(body: Tokens, written: str) -> frozenset[Token]:
    """The literals of a body that reads no variable, such as `return date(2020, 1, 31)`."""
    called = re.findall(r"(\w+)!?\(", written) if re.search(r"\breturn\b", written) else []
    value = body[2:] if body[1:2] == (Token("symbol", "="),) else body
    computed = any(
        token.kind == "name" and token.text not in called and not _FIXED_NAME.fullmatch(token.text)
        for token in value
    )
    raises = any(token.text in ("raise", "throw") for token in body)
    return frozenset(() if computed or raises else literals(body))
