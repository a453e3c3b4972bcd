import argparse
import json
from pathlib import Path
from typing import Any

from tallystick.cli.common import add_format_option
from tallystick.cli.supervising import add_policy_options, open_supervisor, say
from tallystick.ledger.errors import UsageError
from tallystick.render.text import printable

_FILES_SHOWN = 20


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exits 0 if it finds a bad checkpoint, and 1 if the run passes."
    parser.add_argument("run", metavar="RUN", help="a run that worked in this repository")
    add_policy_options(parser, "take the suites from this file; it is not put in force")
    chosen = parser.add_mutually_exclusive_group()
    chosen.add_argument(
        "--suite", action="append", metavar="NAME", help="run this suite (default: all of them)"
    )
    chosen.add_argument("--check", metavar="COMMAND", help="run this shell command instead")
    add_format_option(parser)


def run(args: argparse.Namespace) -> int:
    from tallystick.supervisor.bisection import describe, read_history, search
    from tallystick.supervisor.git import Repository
    from tallystick.supervisor.jobs import CancelledError
    from tallystick.supervisor.store import Store

    repository = Repository.containing(Path.cwd())
    if args.check is not None and not args.check.strip():
        raise UsageError("--check needs a command")
    with open_supervisor(args, create=False, only=args.check) as options:
        suites = args.suite or list(options.policy.suites)
        if unknown := [suite for suite in suites if suite not in options.policy.suites]:
            raise UsageError(f"the policy names no suite {unknown[0]!a}")
        if not suites:
            raise UsageError("the policy names no suites; give --check COMMAND or --policy FILE")
        history = read_history(options.connection.reader(), args.fleet, args.run, repository)
        try:
            with Store(repository).in_use() as store:
                finding = search(options, store, args.run, history, suites, say)
                answer = finding and describe(store, history, finding)
        except CancelledError:
            raise KeyboardInterrupt from None
    if answer is None:
        say(f"no bad checkpoint: the last one, {history.checkpoints[-1].name}, passes")
        return 1
    print(json.dumps(answer) if args.format == "json" else printable(_as_text(answer)))
    return 0


def _as_text(answer: dict[str, Any]) -> str:
    lines = [f"{answer['checkpoint']} is the first bad checkpoint, at step {answer['step']}"]
    lines += [f"  {suite} failed: {fault}" for suite, fault in answer["failed"].items()]
    if answer["last_good"] is None:
        return "\n".join([*lines, "The run began with these files, so the fault is older than it."])
    lines.append(f"Changed since {answer['last_good']}, at step {answer['last_good_step']}:")
    lines += [f"  {path}" for path in answer["paths"][:_FILES_SHOWN]]
    if len(answer["paths"]) > _FILES_SHOWN:
        lines.append(f"  and {len(answer['paths']) - _FILES_SHOWN} more")
    return "\n".join(
        [*lines, f"git diff {answer['last_good_commit'][:12]} {answer['commit'][:12]}"]
    )
