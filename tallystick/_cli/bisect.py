import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tallystick._cli.common import user_name
from tallystick._reports.text import printable
from tallystick._supervisor.options import add_policy_options, open_station, say
from tallystick.ledger._errors import UsageError

if TYPE_CHECKING:
    from tallystick._supervisor.bisection import Finding, History
    from tallystick._supervisor.checks import Outcome
    from tallystick._supervisor.git import Repository
    from tallystick._supervisor.runs import Station
    from tallystick._supervisor.watch import Checkpoint

_FILES_SHOWN = 20


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exits 0 if it finds a bad checkpoint, and 1 if the run passes."
    parser.add_argument("run", metavar="RUN")
    add_policy_options(parser, "take the suites from this file; it is not put in force")
    chosen = parser.add_mutually_exclusive_group()
    chosen.add_argument(
        "--suite", action="append", metavar="NAME", help="run this suite (default: all of them)"
    )
    chosen.add_argument("--check", metavar="COMMAND", help="run this shell command instead")
    parser.add_argument("--format", choices=["text", "json"], default="text")


def run(args: argparse.Namespace) -> int:
    from tallystick._supervisor.bisection import read_history
    from tallystick._supervisor.git import Repository
    from tallystick._supervisor.jobs import CancelledError

    repository = Repository.containing(Path.cwd())
    if args.check is not None and not args.check.strip():
        raise UsageError("--check needs a command")
    with open_station(args, user_name(), create=False, only=args.check) as station:
        suites = args.suite or list(station.policy.suites)
        if unknown := [suite for suite in suites if suite not in station.policy.suites]:
            raise UsageError(f"the policy names no suite {unknown[0]!a}")
        if not suites:
            raise UsageError("the policy names no suites; give --check COMMAND or --policy FILE")
        history = read_history(station.connection.reader(), args.fleet, args.run, repository)
        try:
            finding = _search(station, repository, args.run, history, suites)
        except CancelledError:
            raise KeyboardInterrupt from None
    if finding is None:
        say(f"no bad checkpoint: the last one, {history.checkpoints[-1].name}, passes")
        return 1
    answer = _describe(repository, history, finding)
    print(json.dumps(answer) if args.format == "json" else printable(_as_text(answer)))
    return 0


def _search(
    station: "Station", repository: "Repository", run: str, history: "History", suites: list[str]
) -> "Finding | None":
    """Records only the cost: old checkpoints failing again must not move a live run's band."""
    from tallystick._supervisor.bisection import first_bad
    from tallystick._supervisor.checks import Checker
    from tallystick._supervisor.context import bare_environment
    from tallystick._supervisor.memory import make_scratch

    base, scratch = history.checkpoints[0].commit, make_scratch()
    checker = Checker(
        repository,
        station.policy,
        base,
        scratch,
        bare_environment(),
        lambda: bool(station.interruption.signal),
    )

    def check(checkpoint: "Checkpoint") -> "list[Outcome]":
        paths = list(repository.edits(base, checkpoint.commit))
        outcomes = checker.check(checkpoint.commit, suites, paths, last=True)
        say(f"{checkpoint.name}: {', '.join(map(str, outcomes))}")
        return outcomes

    try:
        return first_bad(history, check)
    finally:
        repository.remove_worktrees(scratch)
        checker.charge(station.recorder(run, say))


def _describe(repository: "Repository", history: "History", finding: "Finding") -> dict[str, Any]:
    good, bad = finding.good, finding.bad
    return {
        "checkpoint": bad.name,
        "commit": bad.commit,
        "step": history.steps[bad.name],
        "last_good": good and good.name,
        "last_good_commit": good and good.commit,
        "last_good_step": good and history.steps[good.name],
        "failed": {outcome.suite: outcome.fault for outcome in finding.faults},
        "paths": list(repository.edits(good.commit, bad.commit)) if good else [],
    }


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
