import signal
from pathlib import Path
from typing import Any

from click import argument

from tallystick.cli.common import location, say
from tallystick.cli.options import (
    PATH_TEXT,
    command,
    flag,
    name,
    option,
    policy_options,
    tags_option,
)
from tallystick.ledger.errors import UsageError


@command(
    context_settings={"allow_interspersed_args": False},
    options_metavar="[OPTIONS] --",
    epilog="Exits 0 only if the run is delivered. The same command picks up a killed run.",
)
@policy_options("put this policy in force (default: the one that init wrote)")
@option("--name", "run", type=name, metavar="RUN", help="the run's id (default: from the time)")
@option("--agent", type=name, help="who is at work (default: the program's name)")
@option("--task", metavar="TEXT", help="what it is to do (default: the command)")
@option("--git-tag", type=name, metavar="TAG", help="run at tier 2, on code pinned to this tag")
@tags_option("labels")
@flag("--resubmit", help="the command is safe to run again if it fails")
@flag(
    "--refactor", help="the run must keep behaviour: a difference holds its delivery for a person"
)
@argument("command", nargs=-1, type=PATH_TEXT, help="the job: a program and its arguments")
def main(command: tuple[str, ...], fleet: str, file: Path | None, trust: bool, **given: Any) -> int:
    from tallystick.supervisor.context import RunSpec, refs_of
    from tallystick.supervisor.git import Repository
    from tallystick.supervisor.jobs import LocalLauncher
    from tallystick.supervisor.opening import open_supervisor
    from tallystick.supervisor.programs import require_program
    from tallystick.supervisor.runs import check_tag, supervise

    if not command:
        raise UsageError("give a command to supervise: tallystick run -- COMMAND")
    repository = Repository.containing(Path.cwd())
    require_program(command[0])
    spec = RunSpec(list(command), Path.cwd(), **given)
    with open_supervisor(location(), say, fleet=fleet, file=file, trust=trust) as options:
        check_tag(repository, options.policy, spec.git_tag)
        linger = options.policy.supervisor.reattach_minutes * 60
        result = supervise(
            options,
            spec,
            lambda scratch: LocalLauncher(scratch, linger_seconds=linger).ready(),
            say,
        )
    if result.outcome == "delivered":
        say(f"delivered: {result.reason} ({refs_of(result.run)}/delivered)")
        return 0
    say(f"not delivered: {result.reason}")
    return 130 if options.interruption.signal == signal.SIGINT else 1
