import shlex

from tallystick.cli.common import opened, progress, show, warn
from tallystick.cli.options import command, given
from tallystick.ledger.errors import LedgerError


@command(epilog="It adds the fleet `demo` to the ledger, and needs no key, network or data.")
def main() -> None:
    from tallystick.lab.demo import FLEET, RUNS, stage, stream
    from tallystick.ledger.seals import parse_seals
    from tallystick.ledger.verify import verify_ledger
    from tallystick.operations.example_run import example_run
    from tallystick.queries.database import Database
    from tallystick.render.report import build_report
    from tallystick.render.terminal import print_report

    with opened(create=True) as ledger:
        reached = stage(ledger)
        if reached == "complete":
            warn(f"The ledger already has the fleet {FLEET}.")
        else:
            doing = "Streaming a" if reached == "absent" else "Finishing the interrupted"
            warn(f"{doing} simulated fleet of {RUNS} runs; its auditor is simulated too.")
            try:
                with progress("Simulating", RUNS) as advance:
                    stream(ledger, advance)
            except KeyboardInterrupt:
                warn("Interrupted. The same command finishes the fleet.")
                raise
        anchors = parse_seals("".join(ledger.seal()))
        results = verify_ledger(ledger.reader(), anchors)
        if any(result.problems for result in results):
            raise LedgerError("the ledger does not verify; run `tallystick verify`")
        warn(f"Sealed and verified {sum(result.entries for result in results):,} entries.\n")
        with Database(ledger.reader()) as database:
            print_report(build_report(database, FLEET))
            if example := example_run(database, FLEET):
                words = ["tallystick", "explain", example, "--fleet", FLEET]
                words += ["--ledger", where] if (where := given("--ledger")) else []
                show(f"\nTo follow one run through its alarm:\n  {shlex.join(words)}")
