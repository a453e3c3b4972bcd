"""Lists the public surface, a line for each thing that a program may rely on.

`python -m tests.product.surface` adds what is new to `surface.txt`. It never takes a line out.
"""

import importlib
import inspect
import re
import tempfile
from contextlib import closing
from pathlib import Path

import click

from tallystick.cli.main import load, root
from tallystick.governor.policy.settings import Policy
from tallystick.ledger.decisions import decision_schema
from tallystick.ledger.events import event_schema
from tallystick.queries.catalog import VIEWS
from tallystick.queries.database import Database
from tallystick.streams.client.connection import Sender
from tallystick.streams.client.folder import FolderLedger
from tests.server.support import serving

PINNED = Path(__file__).with_name("surface.txt")
BUILT_BY_USERS = {"Ledger", "AsyncLedger", "CheckResult", "ForkResult", "Gate", "AsyncGate"}
BUILT_BY_IMPORTERS = {"Run", "Call", "Result", "Usage"}
MODULES = ("detectors", "importers", "langgraph", "openai_agents", "pydantic_ai")
# Of these classes, plug-ins may rely only on the members and parameters that the manual shows.
SHOWN = {
    "detectors.Entry": "id type run data facts failed paths",
    "detectors.Evidence": "add set cite drop name amount limit events details value event",
    "detectors.Run": "state forget kind",
    "importers.Call": "__init__ tool args id",
    "importers.ListReader": "recognises read record end",
    "importers.Log": "source beside",
    "importers.Reader": "name recognises read record end",
    "importers.Result": "__init__ output id ok exit_code seconds",
    "importers.Run": "__init__ log id advance at start agent task task_id parent say speaker text "
    "did call result key answer spend usage model finish outcome summary close",
    "importers.Usage": "__init__ input output cache_read cache_write usd",
}


def is_shown(line):
    owner, rest = re.match(r"python tallystick\.(\w+(?:\.\w+)?)(\S*)", line).groups()
    return owner not in SHOWN or set(re.findall(r"\w+", rest)) <= set(SHOWN[owner].split())


def python_names():
    for module in map(
        importlib.import_module, ["tallystick", *map("tallystick.{}".format, MODULES)]
    ):
        built = BUILT_BY_IMPORTERS if module.__name__.endswith("importers") else BUILT_BY_USERS
        for name in module.__all__:
            thing, where = getattr(module, name), f"python {module.__name__}.{name}"
            yield where
            if not inspect.isclass(thing):
                continue
            if issubclass(thing, Exception):
                yield from (f"{where} is a {base.__name__}" for base in thing.__mro__[1:-3])
            yield from (
                f"{where}.{field}"
                for field in getattr(thing, "__annotations__", ())
                if field[0] != "_"
            )
            constructor = "__init__" if name in built else None
            for member, value in inspect.getmembers(thing):
                if "pydantic_ai.cap" in str(inspect.getmodule(getattr(value, "fget", value))):
                    continue  # What an adapter inherits is its framework's to promise.
                if isinstance(value, property) and member[0] != "_":
                    yield f"{where}.{member}"
                elif inspect.isfunction(value) and (member[0] != "_" or member == constructor):
                    yield from parameters(f"{where}.{member}", value)


def parameters(where, function):
    yield where
    for place, p in enumerate(list(inspect.signature(function).parameters.values())[1:], 1):
        position = f" at {place}" if p.kind is p.POSITIONAL_OR_KEYWORD else ""
        optional = "" if p.default is p.empty else " optional"
        yield f"{where}({p.name}){position}{optional}"


def commands():
    for name in root.commands:
        yield from options(f"command {name}", load(name))


def options(where, command):
    yield where
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from options(f"{where} {name}", subcommand)
    for param in command.params:
        flags = param.opts
        if isinstance(param, click.Argument):
            flags = [f"<{(param.metavar or param.name).strip('[].')}>"]
        for flag in set(flags) - {"--ledger"}:
            yield f"{where} {flag}"
            yield from (f"{where} {flag} {choice}" for choice in getattr(param.type, "choices", ()))


def fields():
    for kind, schema in (("event", event_schema()), ("decision", decision_schema())):
        for model in schema["$defs"].values():
            name = model["properties"]["type"]["const"]
            for field, described in model["properties"].items():
                required = " required" if field in model["required"] else ""
                yield f"{kind} {name} {field}{required}"
                yield from (f"{kind} {name} {field}={value}" for value in described.get("enum", ()))


def policy_keys(schema, model, where="policy "):
    for name, field in model["properties"].items():
        yield f"{where}{name}"
        inner = field.get("additionalProperties")
        for option in [field, *field.get("anyOf", ()), inner if isinstance(inner, dict) else {}]:
            if "$ref" in option:
                table = schema["$defs"][option["$ref"].rpartition("/")[2]]
                yield from policy_keys(schema, table, f"{where}{name}.{'*.' * (option is inner)}")


def views_and_routes():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "ledger")
        with closing(FolderLedger(folder, create=True)) as ledger:
            ledger.submit(
                [{"id": "1", "type": "run.started", "run": "r", "task": "t"}], Sender("t")
            )
            with Database(ledger.reader()) as database:
                for view in VIEWS:
                    for column in database.rows(f"DESCRIBE SELECT * FROM {view}"):
                        yield f"view {view} {column['column_name']}"
        with serving(folder) as site:
            for path, methods in site.get("/openapi.json")["paths"].items():
                if path.startswith("/console/"):  # The console's own, and documented as private.
                    continue
                for method, route in methods.items():
                    yield (where := f"route {method.upper()} {path}")
                    yield from (f"{where} {p['name']}" for p in route.get("parameters", ()))


def surface():
    schema = Policy.model_json_schema()
    return {
        *filter(is_shown, python_names()),
        *commands(),
        *fields(),
        *policy_keys(schema, schema),
        *views_and_routes(),
    }


def pinned():
    return set(PINNED.read_text().splitlines())


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in sorted(pinned() | surface())))
