"""Picks the command and turns errors into exit codes. Only the chosen command is imported."""

import io
import keyword
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

import click

from tallystick.cli.common import say
from tallystick.cli.options import Group
from tallystick.ledger.errors import TallystickError, UsageError
from tallystick.render.text import printable

# A command is the `main` of its module here, which returns the exit code, or None for 0.
COMMANDS = {
    "record": {
        "import": "read agent logs from files, folders and archives",
        "append": "record live events from standard input and print the decisions",
        "run": "supervise a command in a git working tree",
        "campaign": "supervise many jobs under one quota",
        "hook": "connect Claude Code or Codex",
        "doctor": "prove that Claude Code or Codex is gated",
        "demo": "stream a small simulated fleet and show its report",
    },
    "steer": {
        "init": "write a policy, with the suites that it finds here",
        "policy": "explain a policy file, put one in force, or show the one in force",
        "inbox": "list what waits for a person, riskiest first",
        "approve": "approve a request, as it is or with an edit",
        "reject": "reject a request",
        "settle": "say what an action with no result cost",
        "pause": "pause a run",
        "resume": "resume a paused run",
        "halt": "stop a run for good",
    },
    "account": {
        "report": "show risk, spend and silent errors",
        "digest": "sum up the night, and list the runs that call for a look",
        "sql": "run a read-only query",
        "extract": "copy every view to DuckDB or Parquet, for notebooks",
        "audit": "hand out the drawn runs and record verdicts",
        "verdicts": "record verdicts from a table",
        "judge": "have a command or a model give opinions on runs",
        "opinions": "record a judge's opinions from a table",
        "evaluate": "measure the risk score against the verdicts",
        "plan": "size a search for a rare error, or say what clean runs rule out",
    },
    "investigate": {
        "search": "find the runs that ran a command, wrote a file or printed a text",
        "explain": "reconstruct what happened to a run",
        "probe": "find inputs on which changed Python code behaves differently",
        "bisect": "find a run's first bad checkpoint",
        "seal": "print a signed seal of every fleet",
        "verify": "recompute every hash of a ledger or a bundle",
        "export": "write an evidence bundle that verifies offline",
        "redact": "erase the content of entries",
    },
    "tune": {
        "calibrate": "set band thresholds for a false-alarm budget",
        "replay": "decide recorded history again, or under another policy",
        "lab": "compare and tune policies on simulated fleets",
    },
    "operate": {
        "serve": "serve the HTTP API and the console",
        "token": "make, list and revoke the server's tokens",
        "worker": "serve a Kafka ledger",
        "copy": "move a ledger between a folder and Kafka",
        "backup": "copy a folder ledger while it is in use",
        "schema": "print the JSON Schema of events or decisions",
        "completion": "print the script that completes commands in bash, zsh or fish",
    },
}
_IN_REVIEWING = ("approve", "reject", "settle", "pause", "resume", "halt")


def load(name: str) -> click.Command:
    if name in _IN_REVIEWING:
        command: click.Command = getattr(import_module("tallystick.cli.reviewing"), name)
    else:
        command = import_module(f"tallystick.cli.{name}{'_' * keyword.iskeyword(name)}").main
    about = root.commands[name].short_help or ""
    command.help = f"{about[0].upper()}{about[1:]}."
    return command


class _Root(Group):
    """Holds a placeholder for each command, which is enough to list, suggest and complete it."""

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, _, rest = super().resolve_command(ctx, args)
        return name, load(name) if name else None, rest

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in COMMANDS.items():
            with formatter.section(title.capitalize()):
                formatter.write_dl([(name.ljust(10), about) for name, about in commands.items()])

    def invoke(self, ctx: click.Context) -> None:
        try:
            code = super().invoke(ctx)
            sys.stdout.flush()
        except click.exceptions.NoArgsIsHelpError:
            raise
        except click.UsageError as error:
            raise click.UsageError(printable(error.format_message()), error.ctx) from None
        except TallystickError as error:
            say(str(error))
            code = 2 if isinstance(error, UsageError) else 1
        except BrokenPipeError:
            raise  # click exits with 1, quietly.
        except OSError as error:
            where = f"{error.filename}: " if error.filename else ""
            say(f"{where}{error.strerror or error}")
            code = 1
        except KeyboardInterrupt:
            code = 130
        ctx.exit(code or 0)


@click.group(
    cls=_Root,
    commands=[
        click.Command(name, short_help=about)
        for commands in COMMANDS.values()
        for name, about in commands.items()
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="`tallystick COMMAND --help` says more.",
)
@click.version_option(package_name="tallystick", message="%(prog)s %(version)s")
def root() -> None:
    """Record what a fleet of AI agents does, steer it by risk, and count what got through wrong."""


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    warnings.formatwarning = lambda message, *_, **__: f"tallystick: warning: {message}\n"
    try:
        root.main(argv, "tallystick")
    except SystemExit as stop:
        return int(stop.code or 0)
