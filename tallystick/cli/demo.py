import shlex

from tallystick.cli.common import opened, progress, show, warn
from tallystick.cli.options import command, given


@command(epilog="It adds the fleet `demo` to the ledger, and needs no key, network or data.")
def main() -> None:
    from tallystick.lab.demo import FLEET
    from tallystick.operations.demo import add_fleet, example_run
    from tallystick.queries.database import Database
    from tallystick.render.report import build_report
    from tallystick.render.terminal import print_report

    with opened(create=True) as ledger:
        add_fleet(ledger, warn, progress)
        with Database(ledger.reader()) as database:
            print_report(build_report(database, FLEET))
            if example := example_run(database, FLEET):
                words = ["tallystick", "explain", example, "--fleet", FLEET]
                words += ["--ledger", where] if (where := given("--ledger")) else []
                show(f"\nTo follow one run through its alarm:\n  {shlex.join(words)}")
