"""Smaller programs that may show the same difference, boldest first."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from typing import Any

from .programs import Program, Statement, is_valid, parsed, sliced, tidied


def size(program: Program) -> int:
    return sum(len(text) + 8 for text in program)


def smaller(program: Program) -> Iterator[Program]:
    seen = {program}
    for candidate in _candidates(program):
        if candidate and is_valid(candidate):
            candidate = tidied(candidate)
            if candidate and candidate not in seen and size(candidate) < size(program):
                seen.add(candidate)
                yield candidate


def _candidates(program: Program) -> Iterator[Program]:
    yield sliced(program, len(program) - 1)
    imports = tuple(text for text in program if parsed(text).is_import)
    if len(program) > 8:
        for some in _without_parts(program[len(imports) : -1]):
            yield (*imports, *some, program[-1])
    for n in reversed(range(len(program))):
        if not parsed(program[n]).is_import:
            yield program[:n] + program[n + 1 :]
    for n, text in enumerate(program):
        statement = parsed(text)
        node, before, after = statement.node, program[:n], program[n + 1 :]
        if isinstance(node, (ast.For, ast.With, ast.If, ast.Try)):
            yield (*before, *map(ast.unparse, node.body), *after)
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
            value = {node.targets[0].id: ast.unparse(node.value)}
            yield (*before, *(parsed(later).renamed(value) for later in after))
            yield (*before, ast.unparse(node.value), *after)
        for simpler in _simpler_statements(statement):
            yield (*before, simpler, *after)


def _simpler_statements(statement: Statement) -> Iterator[str]:
    for site in statement.calls:
        call = site.node
        if isinstance(statement.node, ast.Expr) and site.node is not statement.node.value:
            yield ast.unparse(call)
        for keywords in _without_parts(call.keywords):
            yield statement.replaced(site, ast.unparse(ast.Call(call.func, call.args, keywords)))
        if call.args and getattr(call.func, "id", "") not in ("float", "slice", "range"):
            yield statement.replaced(
                site, ast.unparse(ast.Call(call.func, call.args[:-1], call.keywords))
            )
    for site in statement.values:
        for text in _simpler_values(site.node):
            yield statement.replaced(site, text)


def _simpler_values(node: Any) -> Iterator[str]:
    if isinstance(node, ast.Constant):
        value = node.value
        if isinstance(value, (str, bytes)):
            if len(lines := value.splitlines(True)) > 1:
                yield from (repr(value[:0].join(some)) for some in _without_parts(lines))
            yield from map(repr, _without_parts(value))
        elif isinstance(value, (int, float)) and abs(value) < 1e100:
            yield repr(int(value))
            yield from map(
                repr, map(type(value), (0, 1, 2, value // 10, value // 2, round(value, 1)))
            )
    elif isinstance(node, (ast.List, ast.Tuple, ast.Set)):
        yield from (ast.unparse(type(node)(items)) for items in _without_parts(node.elts))
    elif isinstance(node, ast.Dict):
        for pairs in _without_parts(list(zip(node.keys, node.values))):
            yield ast.unparse(ast.Dict([key for key, _ in pairs], [value for _, value in pairs]))
    elif isinstance(node, ast.Call) and len(node.args) == 1:
        yield ast.unparse(node.args[0])
    if isinstance(node, (ast.Name, ast.Call, ast.Lambda)):
        yield "1"


def _without_parts(items: Sequence[Any]) -> Iterator[Any]:
    """Without everything, then without each half, each quarter, and so on."""
    whole: Any = items
    step = len(items)
    while step and len(items) <= 64 * step:
        for start in range(0, len(items), step):
            yield whole[:start] + whole[start + step :]
        step //= 2
