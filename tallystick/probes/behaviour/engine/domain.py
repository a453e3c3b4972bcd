"""Whether a program's arguments are of the types that the code is meant for.

Code often accepts nonsense by accident, and an honest refactor changes which nonsense.
"""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterator

from .catalog import Parameter
from .hints import admits, alternatives, are_plain, kind_of
from .knowledge import Knowledge, Variables
from .literals import MODULES
from .programs import Program, Statement, is_valid, parsed

_FAMILIES = {
    kind: family
    for family, kinds in {
        "number": "int float bool decimal fraction",
        "text": "str",
        "bytes": "bytes bytearray",
        "path": "path",
        "collection": "list tuple set frozenset range iter dict mappingproxytype",
        "file": "stringio bytesio textiowrapper",
        "moment": "datetime date time timedelta",
        "callable": "lambda",
        "slice": "slice",
    }.items()
    for kind in kinds.split()
}
_STANDARD = {"builtins", *MODULES}


_STAND_INS = {
    f"builtins:{type(ast.literal_eval(text)).__name__}": ast.parse(text, mode="eval").body
    for text in "'' b'' 0 0.0 False None [] () {} {0}".split()
} | {
    f"{module}:{name}": ast.parse(text.format(name), mode="eval").body
    for module, names, text in [
        ("builtins", "slice range frozenset bytearray", "{}()"),
        ("_io", "StringIO BytesIO TextIOWrapper", "io.{}()"),
        ("datetime", "datetime date time timedelta", "datetime.{}()"),
        ("decimal", "Decimal", "decimal.{}()"),
        ("fractions", "Fraction", "fractions.{}()"),
        ("pathlib", "PosixPath", "pathlib.Path()"),
    ]
    for name in names.split()
}
"""For a variable whose class is known, and whose value is not."""


def is_out_of_domain(
    program: Program, knowledge: Knowledge, variables: Variables, type_error: bool
) -> bool:
    """Whether an argument defies its hint or, lacking one, is unlike all that the tests pass.

    `type_error` says that the new code raises one, which rules out floats for integers too.
    """
    for function, parameter, node in _arguments(program, knowledge, variables):
        text = ast.unparse(node)
        examples = knowledge.seen.get((function, parameter.name), [])
        if text == parameter.default or text in examples:
            continue
        if "float('nan')" in text and not knowledge.minds_nan:
            return True
        if parameter.hint:
            # Tests that defy a hint themselves show that it is too narrow.
            hints = alternatives(parameter.hint)
            if not admits(hints, node) and not any(
                kind_of(one) == kind_of(node) and not admits(hints, one) for one in _nodes(examples)
            ):
                return True
            if type_error and are_plain(hints) and _is_obscure(node, variables):
                return True
        elif function not in knowledge.polymorphic and not function.endswith("item__"):
            usual = _nodes([*examples, parameter.default or "None"])
            if examples and _is_unusual([node], usual, type_error):
                return True
    return False


def unknown_arguments(program: Program, knowledge: Knowledge, variables: Variables) -> int:
    """How many arguments are of a type that cannot be told, and so pass for right."""
    kinds = (kind_of(node) for _, _, node in _arguments(program, knowledge, variables))
    return sum(kind not in _FAMILIES and kind != "none" for kind in kinds)


def _is_obscure(node: ast.expr, variables: Variables) -> bool:
    """Whether its type cannot be told, though it is nothing that the project made.

    If it is of a plain type, a literal shows the same difference.
    """
    if isinstance(node, ast.Name):  # `variables` leaves out those that hold a class.
        return node.id not in variables or variables[node.id][0].partition(":")[0] in _STANDARD
    names = {one.id for one in ast.walk(node) if isinstance(one, ast.Name)}
    is_computed = isinstance(node, (ast.Call, ast.Attribute, ast.Subscript))
    return (
        is_computed
        and kind_of(node) not in _FAMILIES
        and all(
            name in MODULES
            or name in vars(builtins)
            or (name in variables and _is_obscure(ast.Name(name), variables))
            for name in names
        )
    )


def _nodes(texts: list[str]) -> list[ast.expr]:
    statements = (parsed(text).node for text in texts if is_valid([text]))
    return [node.value for node in statements if isinstance(node, ast.Expr)]


def _is_unusual(given: list[ast.expr], usual: list[ast.expr], type_error: bool) -> bool:
    kinds = {kind_of(node) for node in usual} - {"none"}
    families = {_FAMILIES.get(kind) for kind in kinds}
    if not given or not families or None in families or len(families) > 2:
        return False
    for kind in map(kind_of, given):
        if kind == "str" and "path" in families:
            continue
        if kind in _FAMILIES and _FAMILIES[kind] not in families:
            return True
        if type_error and kinds == {"int"} and kind in ("float", "decimal"):
            return True
    items = (
        [item for node in side for item in getattr(node, "elts", [])] for side in (given, usual)
    )
    return type_error and _is_unusual(next(items), next(items), type_error)


def _arguments(
    program: Program, knowledge: Knowledge, variables: Variables
) -> Iterator[tuple[str, Parameter, ast.expr]]:
    assigned = {name: _STAND_INS[cls] for name, (cls, *_) in variables.items() if cls in _STAND_INS}
    for statement in map(parsed, program):
        for call in (site.node for site in statement.calls):
            function, parameters = knowledge.signature(call, program, variables)
            in_order = [one for one in parameters if one.kind in ("positional", "either")]
            by_name = {one.name: one for one in parameters}
            given = [*zip(in_order, call.args)]
            given += [(by_name[k.arg], k.value) for k in call.keywords if k.arg in by_name]
            for parameter, node in given:
                yield function, parameter, assigned.get(getattr(node, "id", ""), node)
        if isinstance(statement.node, ast.Assign) and kind_of(statement.node.value) in _FAMILIES:
            assigned.update(dict.fromkeys(statement.binds, statement.node.value))
        _note_additions(statement, assigned)


def _note_additions(statement: Statement, assigned: dict[str, ast.expr]) -> None:
    """What a statement puts into a literal collection counts among its items."""
    node = statement.node
    called = getattr(getattr(node, "value", None), "func", None)
    target = getattr(node, "targets", [getattr(node, "target", called)])[0]
    name = getattr(getattr(target, "value", target), "id", "")
    if name not in assigned or (isinstance(node, ast.Assign) and isinstance(target, ast.Name)):
        return
    added = [site.node for site in statement.values if site.node is not target][-1:]
    held = assigned[name]
    if isinstance(held, ast.Dict):
        keys = [site.node for site in statement.values][:1]
        assigned[name] = ast.Dict([*held.keys, *keys], [*held.values, *added])
    elif isinstance(held, ast.List):
        assigned[name] = ast.List([*held.elts, *added], ast.Load())
