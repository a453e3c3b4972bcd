"""Picks the command and turns errors into exit codes. Only the chosen command is imported."""

import argparse
import importlib
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from tallystick.ledger.errors import TallystickError, UsageError
from tallystick.render.text import printable

# Each command is a module here with `configure(parser)` and `run(args) -> int`.
COMMANDS: dict[str, dict[str, tuple[str, str]]] = {
    "record": {
        "import": ("import_", "read agent logs from files, folders and archives"),
        "append": ("append", "record live events from standard input and print the decisions"),
        "run": ("run", "supervise a command in a git working tree"),
        "campaign": ("campaign", "supervise many jobs under one quota"),
        "hook": ("hook", "connect Claude Code or Codex"),
        "demo": ("demo", "stream a small simulated fleet and show its report"),
    },
    "steer": {
        "init": ("init", "write a policy, with the suites that it finds here"),
        "policy": ("policy", "explain a policy file, put one in force, or show the one in force"),
        "inbox": ("inbox", "list what waits for a person, riskiest first"),
        "approve": ("approve", "approve a request, as it is or with an edit"),
        "reject": ("reject", "reject a request"),
        "settle": ("settle", "say what an action with no result cost"),
        "pause": ("pause", "pause a run"),
        "resume": ("resume", "resume a paused run"),
        "halt": ("halt", "stop a run for good"),
    },
    "account": {
        "report": ("report", "show risk, spend and silent errors"),
        "sql": ("sql", "run a read-only query"),
        "audit": ("audit", "hand out the drawn runs and record verdicts"),
        "verdicts": ("verdicts", "record verdicts from a table"),
        "evaluate": ("evaluate", "measure the risk score against the verdicts"),
        "plan": ("plan", "size a search for a rare error, or say what clean runs rule out"),
    },
    "investigate": {
        "explain": ("explain", "reconstruct what happened to a run"),
        "probe": ("probe", "find inputs on which changed Python code behaves differently"),
        "bisect": ("bisect", "find a run's first bad checkpoint"),
        "seal": ("seal", "print a signed seal of every fleet"),
        "verify": ("verify", "recompute every hash of a ledger or a bundle"),
        "export": ("export", "write an evidence bundle that verifies offline"),
        "redact": ("redact", "erase the content of entries"),
    },
    "tune": {
        "calibrate": ("calibrate", "set band thresholds for a false-alarm budget"),
        "replay": ("replay", "decide recorded history again, or under another policy"),
        "lab": ("lab", "compare and tune policies on simulated fleets"),
    },
    "operate": {
        "serve": ("serve", "serve the HTTP API and the console"),
        "token": ("token", "make, list and revoke the server's tokens"),
        "worker": ("worker", "serve a Kafka ledger"),
        "copy": ("copy", "move a ledger between a folder and Kafka"),
        "backup": ("backup", "copy a folder ledger while it is in use"),
        "schema": ("schema", "print the JSON Schema of events or decisions"),
    },
}

_LEDGER_HELP = (
    "a folder, http(s)://host:port or kafka://host:port/name "
    "(default: $TALLYSTICK_LEDGER, else ./.tallystick)"
)


def add_ledger_option(parser: argparse.ArgumentParser) -> None:
    """`--ledger` is accepted before a command, after it, and after any subcommand."""
    parser.add_argument("--ledger", metavar="WHERE", default=argparse.SUPPRESS, help=_LEDGER_HELP)


class _Parser(argparse.ArgumentParser):
    """Takes no abbreviations: a script that relied on one would break when an option is added."""

    def __init__(self, *, description: str | None = None, **options: Any) -> None:
        sentence = description and description[0].upper() + description[1:]
        super().__init__(description=sentence, allow_abbrev=False, **options)


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print("tallystick", version("tallystick"))
        parser.exit()


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    listing = "\n\n".join(
        f"{group}:\n" + "\n".join(f"  {name:<11}{about}" for name, (_, about) in commands.items())
        for group, commands in COMMANDS.items()
    )
    known = {name: spec for commands in COMMANDS.values() for name, spec in commands.items()}
    top = _Parser(
        prog="tallystick",
        usage="tallystick [--ledger WHERE] COMMAND ...",
        description="Record what a fleet of AI agents does, steer it by risk, and count what "
        f"got through wrong.\n\n{listing}",
        epilog="`tallystick COMMAND --help` says more.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add_ledger_option(top)
    top.add_argument("--version", action=_Version, nargs=0, help="print the version")
    top.add_argument("words", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    first = top.parse_args(argv)
    if not first.words:
        top.exit(2, top.format_help())
    name, *rest = first.words
    if name not in known:
        top.error(f"there is no command {name!r}; `tallystick --help` lists them")

    module_name, about = known[name]
    module = importlib.import_module(f"tallystick.cli.{module_name}")
    parser = _Parser(prog=f"tallystick {name}", description=about)
    add_ledger_option(parser)
    module.configure(parser)
    args = parser.parse_args(rest, argparse.Namespace(ledger=getattr(first, "ledger", None)))
    args.handler = module.run
    return args


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    warnings.formatwarning = lambda message, *_, **__: f"tallystick: warning: {message}\n"
    try:
        args = _parse(sys.argv[1:] if argv is None else argv)
        code: int = args.handler(args)
        sys.stdout.flush()
    except TallystickError as error:
        print(printable(f"tallystick: {error}"), file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        print(printable(f"tallystick: {where}{error.strerror or error}"), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return code
