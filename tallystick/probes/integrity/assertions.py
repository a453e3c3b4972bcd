"""The assertions in a test, and how much each one asks."""

import re
from dataclasses import dataclass
from enum import IntEnum

from tree_sitter import Node

from tallystick.probes.integrity import syntax
from tallystick.probes.integrity.syntax import Tokens, field, parts, text, tokens

_ASSERTS = re.compile(
    r"(?:^|\.)(?:_?assert\w*|debug_assert\w*)!?$|^(?:assert|require|Assert|Assertions)\."
    r"|^(?:pytest\.)?(?:raises|warns)$|^(?:self|pytest)\.fail$|^fail$"
    r"|^(?:chai\.)?(?:expect|assertThat\w*|verify)[(.]|\.should\."
    r"|^(?:t|st|s\dt|tt)\.(?:\w*[eE]quals?|ok|notOk|is|not|true|false|truthy|falsy|same|match"
    r"|throws\w*|doesNotThrow|rejects|regex|assert\.\w+)$|^(?:strict|deep|deepStrict)Equal$"
)
_GO_FAILURE = re.compile(r"(?:\w+\.)?(?:t|tb|tt|b)\.(?:Errorf?|Fatalf?|Fail|FailNow)")
_EQUALITY = re.compile(
    r"===?|is|same|toBe|shouldBe|eql|eq|\w*_eq|\w*(?:[eE]qual|Same|Snapshot|Exactly)\w*"
    r"|toBe(?:Null|Undefined)|assertIs(?:None)?|assertNull|Nil"
)
_INEXACT = re.compile(r"or|\|\||not|\w*(?:[nN]ot[A-Z]|Greater|Less)\w*|\w*_ne")
_APPROXIMATE = re.compile(
    r"approx|\w*(?:Almost|[cC]lose|InDelta|InEpsilon|_approx|_delta)\w*|round|[aA]bs"
)
_BY_DIGITS = re.compile(r"assertAlmostEqual|assert_\w*almost_equal|toBeCloseTo|round")
_EXCEPTION = re.compile(r"raises|assertRaises\w*|assertThrows|assertFailsWith|toThrow\w*|throws")
_CATCH_ALL = {"Exception", "BaseException", "Throwable", "AssertionError"}
_FRAMEWORK = re.compile(r"self|t|expect|_?assert\w*|Assert\w*|require|to[A-Z]\w*|ok|\w*[eE]qual")
_ENDS = {"return_statement", "return_expression", "continue_statement"}
_NEVER = re.compile(r"\(?(?:[fF]alse|0|None|not True|!true)\)?")
_ALWAYS = re.compile(r"\(?(?:[tT]rue|1)\)?")


class Strength(IntEnum):
    NOTHING = 0
    LOOSE = 1
    APPROXIMATE = 2
    EXACT = 3


@dataclass(frozen=True, slots=True)
class Assertion:
    line: int
    text: str
    tokens: Tokens
    """Without the failure message, where the language tells it apart."""
    strength: Strength
    disabled: str | None
    """Why it cannot fail the test, if it cannot."""
    repeats: bool
    """Whether the line before it makes the same assertion."""

    @property
    def key(self) -> tuple[Tokens, Strength]:
        """What stays the same through a rename."""
        return syntax.shape(self.tokens), self.strength

    def is_laxer_than(self, old: "Assertion") -> bool:
        """Whether it is the same comparison with a wider tolerance."""
        if not self.strength == old.strength == Strength.APPROXIMATE:
            return False
        before, after = _numbers(old.tokens), _numbers(self.tokens)
        by_digits = any(_BY_DIGITS.fullmatch(token.text) for token in self.tokens)
        by_digits &= all(token.text != "delta" for token in self.tokens)
        if not after or before[: len(after) - 1] != after[:-1] or len(before) > len(after):
            return False
        if len(before) < len(after):
            default = 2 if any(token.text == "toBeCloseTo" for token in self.tokens) else 7
            return after[-1] < default if by_digits else after[-1] > 1e-6
        if not by_digits and not any(_TOLERANCE.fullmatch(token.text) for token in self.tokens):
            return False  # The last number is the expected value.
        if by_digits:
            return after[-1] < before[-1] and after[-1].is_integer()
        return after[-1] > before[-1]


_TOLERANCE = re.compile(
    r"rel|[aA]bs|[ra]tol|\w+_tol|\w*delta|InDelta|InEpsilon|closeTo|assertEquals"
)


def _numbers(sequence: Tokens) -> list[float]:
    return [float(t.text) for t in sequence if t.kind == "number" and t.text[-1:].isdigit()]


def assertions_in(body: Node, leave_out: set[Node]) -> list[Assertion]:
    """Those in `body`, but not in the tests that are nested in it."""
    found: list[Assertion] = []
    end = 0
    for node in syntax.walk(body, leave_out.__contains__):
        if node.start_byte >= end and (subject := _subject(node)):
            end = node.end_byte
            sequence = tokens(*subject)
            failure = node.type in syntax.CALLS and subject[0] != node
            written = f"if {text(subject[-1])}" if failure else text(node)
            strength = _strength(sequence, subject[-1], failure)
            at, disabled = syntax.line(node), _disabled(node, body)
            repeats = any((a.line, a.tokens) == (at - 1, sequence) for a in found[-1:])
            found.append(Assertion(at, written, sequence, strength, disabled, repeats))
    return found


def _subject(node: Node) -> list[Node]:
    """What an assertion asserts. In Go that is the condition under which the test fails."""
    if node.type == "assert_statement":
        return parts(node)[:1]
    if node.type == "infix_expression" and text(parts(node)[1]).startswith("should"):
        return [node]
    if node.type == "member_expression" and text(node).startswith("expect("):
        return [node]
    if node.type not in syntax.CALLS:
        return []
    if _GO_FAILURE.fullmatch(name := syntax.callee(node)):
        guard = next((a for a in syntax.ancestors(node) if a.type == "if_statement"), None)
        if guard is None:
            return [node]
        return [part for key in ("initializer", "condition") if (part := field(guard, key))]
    return [node] if _ASSERTS.search(name) else []


def _strength(sequence: Tokens, node: Node, failure: bool) -> Strength:
    words = [token.text for token in sequence if not token.is_literal]
    names = [token.text for token in sequence if token.kind == "name"]
    written = " ".join(t.text if t.kind != "string" else '""' for t in sequence)
    if any(_EXCEPTION.fullmatch(name) for name in names):
        if _CATCH_ALL.intersection(names):
            return Strength.LOOSE
        return Strength.EXACT if {"match", "assertRaisesRegex"} & {*names} else Strength.APPROXIMATE
    if re.search(r"\b[fF](?:ail|atal)|Error", " ".join(names[:2])):
        return Strength.LOOSE
    vacuous = r"&& false|false &&" if failure else r"(?:or|\|\|) (?:true|1)$|\btrue (?:or|\|\|)"
    if re.search(vacuous, written) or all(map(_FRAMEWORK.fullmatch, names)) or _is_circular(node):
        return Strength.NOTHING
    if any(map(_APPROXIMATE.fullmatch, words)) or _has_delta(names, node):
        return Strength.APPROXIMATE
    if failure:
        exact = "!=" in words or any(map(_EQUALITY.fullmatch, names))
        return Strength.EXACT if exact else Strength.LOOSE
    exact = any(map(_EQUALITY.fullmatch, words)) and not any(map(_INEXACT.fullmatch, words))
    return Strength.EXACT if exact else Strength.LOOSE


def _has_delta(names: list[str], node: Node) -> bool:
    given = parts(syntax.argument_list(node)) if "assertEquals" in names[:2] else []
    return len(given) == 3 and [token.kind for token in tokens(given[2])] == ["number"]


def _is_circular(node: Node) -> bool:
    """Whether it compares a thing with itself."""
    sides = parts(node)
    if node.type in syntax.CALLS:
        sides = parts(syntax.argument_list(node))
        if len(sides) == 1:
            return syntax.callee(node).startswith(f"expect({''.join(text(sides[0]).split())}).")
    return len(sides) == 2 and text(sides[0]) == text(sides[1])


def _disabled(node: Node, body: Node) -> str | None:
    for inner in (node, *syntax.ancestors(node, body)):
        if (outer := inner.parent) is None:
            break
        if outer.type in syntax.IFS and _NEVER.fullmatch(text(field(outer, "condition"))):
            if inner != field(outer, "alternative"):
                return "is under a condition that never holds"
        elif inner.type in ("block", "statement_block") and _swallows(outer):
            return "has its failure caught"
        elif outer.type in ("block", "statement_block", "statement_list") and any(
            sibling.end_byte <= inner.start_byte and _ends(sibling) for sibling in parts(outer)
        ):
            return "is never reached"
    return None


def _ends(statement: Node) -> bool:
    if statement.type == "expression_statement":
        return any(_ends(part) for part in parts(statement))
    if statement.type in syntax.IFS and _ALWAYS.fullmatch(text(field(statement, "condition"))):
        return any(node.type in _ENDS for node in syntax.walk(parts(statement)[1]))
    return statement.type in _ENDS


def _swallows(node: Node) -> bool:
    if node.type == "with_statement":
        return bool(re.search(r"suppress\(.*(?:Assertion|\bException)", text(parts(node)[0])))
    handlers = [part for part in parts(node) if part.type.startswith(("except_", "catch_"))]
    for handler in handlers if node.type.startswith("try_") else []:
        caught = {token.text for token in tokens(*parts(handler)[:-1])}
        takes_all = not caught or caught & _CATCH_ALL or field(handler, "parameter")
        handling = " ".join(token.text for token in tokens(parts(handler)[-1]))
        if takes_all and not re.search(r"raise|throw|fail|assert|expect|done|reject", handling):
            return True
    return False
