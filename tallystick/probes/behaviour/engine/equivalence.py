"""Proof that two versions of a function are the same: they compile to the same instructions."""

from __future__ import annotations

import ast
import copy
import types
from typing import Any, Union

Function = Union[ast.FunctionDef, ast.AsyncFunctionDef]

_READS_LOCALS = {"locals", "vars", "eval", "exec", "dir", "f_locals"}


def is_inert(statement: ast.AST) -> bool:
    """`pass`, `...` and docstrings."""
    return isinstance(statement, ast.Pass) or (
        isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    )


def fingerprint(function: Function) -> object:
    """Equal for functions that differ only in layout, docstring, hints and names of locals."""
    node = copy.deepcopy(function)
    if not node.decorator_list:  # a decorator may act on hints
        node.returns = None
        for argument in ast.walk(node.args):
            if isinstance(argument, ast.arg):
                argument.annotation = None
    node.body = [statement for statement in node.body if not is_inert(statement)] or [ast.Pass()]
    for inner in ast.walk(node):
        if "lineno" in inner._attributes:
            vars(inner).update(lineno=1, end_lineno=1, col_offset=0, end_col_offset=0)
    try:
        return _instructions(compile(ast.Module([node], []), "", "exec", dont_inherit=True))
    except SyntaxError:
        return ast.dump(node)


def _instructions(code: Any) -> object:
    if not isinstance(code, types.CodeType):
        return repr(code)
    parameters = code.co_argcount + code.co_kwonlyargcount
    reads_locals = _READS_LOCALS & set(code.co_names)
    return (
        code.co_code,
        code.co_flags,
        code.co_names,
        code.co_argcount,
        code.co_posonlyargcount,
        code.co_varnames[:parameters],
        (code.co_varnames, code.co_cellvars, code.co_freevars) if reads_locals else None,
        [
            code.co_varnames.index(name) if name in code.co_varnames else -1
            for name in code.co_cellvars
        ],
        getattr(code, "co_exceptiontable", None),
        [_instructions(constant) for constant in code.co_consts],
    )
