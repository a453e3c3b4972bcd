import json
from pathlib import Path
from typing import Any

from click import argument

from tallystick.cli.common import location, say, show
from tallystick.cli.options import command, format_option, option, policy_options
from tallystick.ledger.errors import UsageError
from tallystick.render.supervision import describe_bisection


@command(epilog="Exits 0 if it finds a bad checkpoint, and 1 if the run passes.")
@argument("run", metavar="RUN", help="a run that worked in this repository")
@policy_options("take the suites from this file; it is not put in force")
@option("--suite", multiple=True, metavar="NAME", help="run this suite (default: all of them)")
@option("--check", metavar="COMMAND", help="run this shell command instead")
@format_option()
def main(run: str, suite: tuple[str, ...], check: str | None, form: str, **policy: Any) -> int:
    from tallystick.supervisor.bisection import bisect
    from tallystick.supervisor.git import Repository
    from tallystick.supervisor.opening import open_supervisor

    if check is not None and (suite or not check.strip()):
        raise UsageError("--check needs a command, and cannot go with --suite")
    repository = Repository.containing(Path.cwd())
    with open_supervisor(location(), say, create=False, only=check, **policy) as options:
        answer = bisect(options, repository, run, suite, say)
    if answer is None:
        return 1
    show(json.dumps(answer) if form == "json" else describe_bisection(answer))
    return 0
