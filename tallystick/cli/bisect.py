import json
from pathlib import Path
from typing import Any

from click import argument

from tallystick.cli.common import location, say, show
from tallystick.cli.options import command, format_option, option
from tallystick.cli.supervising import policy_options
from tallystick.ledger.errors import UsageError
from tallystick.render.supervision import describe_bisection


@command(epilog="Exits 0 if it finds a bad checkpoint, and 1 if the run passes.")
@argument("run", metavar="RUN", help="a run that worked in this repository")
@policy_options("take the suites from this file; it is not put in force")
@option("--suite", multiple=True, metavar="NAME", help="run this suite (default: all of them)")
@option("--check", metavar="COMMAND", help="run this shell command instead")
@format_option()
def main(run: str, suite: tuple[str, ...], check: str | None, form: str, **policy: Any) -> int:
    from tallystick.supervisor.bisection import describe, read_history, search
    from tallystick.supervisor.git import Repository
    from tallystick.supervisor.jobs import CancelledError
    from tallystick.supervisor.opening import open_supervisor
    from tallystick.supervisor.store import Store

    if check is not None and (suite or not check.strip()):
        raise UsageError("--check needs a command, and cannot go with --suite")
    repository = Repository.containing(Path.cwd())
    with open_supervisor(location(), say, create=False, only=check, **policy) as options:
        suites = list(suite or options.policy.suites)
        if unknown := [name for name in suites if name not in options.policy.suites]:
            raise UsageError(f"the policy names no suite {unknown[0]!a}")
        if not suites:
            raise UsageError("the policy names no suites; give --check COMMAND or --policy FILE")
        history = read_history(options.connection.reader(), options.fleet, run, repository)
        try:
            with Store(repository).in_use() as store:
                finding = search(options, store, run, history, suites, say)
                answer = finding and describe(store, history, finding)
        except CancelledError:
            raise KeyboardInterrupt from None
    if answer is None:
        say(f"no bad checkpoint: the last one, {history.checkpoints[-1].name}, passes")
        return 1
    show(json.dumps(answer) if form == "json" else describe_bisection(answer))
    return 0
