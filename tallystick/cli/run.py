import argparse
import os
import shlex
import shutil
import signal
from pathlib import Path

from tallystick.cli.supervising import add_policy_options, name, open_supervisor, say
from tallystick.ledger.errors import UsageError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "tallystick run [OPTIONS] -- COMMAND ..."
    parser.epilog = "Exits 0 only if the run is delivered. The same command picks up a killed run."
    add_policy_options(parser, "put this policy in force (default: the one that init wrote)")
    parser.add_argument(
        "--name", type=name, metavar="RUN", help="the run's id (default: from the time)"
    )
    parser.add_argument("--agent", type=name, help="who is at work (default: the program's name)")
    parser.add_argument("--task", metavar="TEXT", help="what it is to do (default: the command)")
    parser.add_argument(
        "--git-tag", type=name, metavar="TAG", help="run at tier 2, on code pinned to this tag"
    )
    parser.add_argument(
        "--resubmit", action="store_true", help="the command is safe to run again if it fails"
    )
    parser.add_argument(
        "--refactor",
        action="store_true",
        help="the run must keep behaviour: a difference holds its delivery for a person",
    )
    parser.add_argument("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def run(args: argparse.Namespace) -> int:
    from tallystick.supervisor.context import RunSpec, refs_of
    from tallystick.supervisor.git import Repository
    from tallystick.supervisor.jobs import LocalLauncher
    from tallystick.supervisor.runs import check_tag, supervise

    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not command:
        raise UsageError("give a command to supervise: tallystick run -- COMMAND")
    repository = Repository.containing(Path.cwd())
    if shutil.which(command[0]) is None:
        raise UsageError(f"cannot run {command[0]!a}: {_why_not(command[0])}")
    spec = RunSpec(
        command,
        Path.cwd(),
        args.name,
        args.agent,
        args.task,
        args.git_tag,
        args.resubmit,
        refactor=args.refactor,
    )
    with open_supervisor(args, create=True) as options:
        check_tag(repository, options.policy, args.git_tag)
        linger = options.policy.supervisor.reattach_minutes * 60
        result = supervise(
            options, spec, lambda scratch: LocalLauncher(scratch, linger_seconds=linger), say
        )
    if result.outcome == "delivered":
        say(f"delivered: {result.reason} ({refs_of(result.run)}/delivered)")
        return 0
    say(f"not delivered: {result.reason}")
    return 130 if options.interruption.signal == signal.SIGINT else 1


def _why_not(program: str) -> str:
    found = shutil.which(program, os.F_OK) or program
    if not os.access(found, os.F_OK):
        return "there is no such program"
    if Path(found).is_dir():
        return "it is a folder"
    if os.access(found, os.X_OK):
        return f"it is not on the PATH; write {shlex.quote(f'./{program}')}"
    return (
        f"it is not executable; run `chmod +x {shlex.quote(found)}`, "
        "or put its interpreter before it"
    )
