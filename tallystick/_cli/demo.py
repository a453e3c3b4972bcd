import argparse

from tallystick._cli.common import opened, progress, warn
from tallystick.ledger._errors import LedgerError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It adds the fleet `demo` to the ledger, and needs no key, network or data."


def run(args: argparse.Namespace) -> int:
    from tallystick._reports.terminal import print_report
    from tallystick.lab._demo import FLEET, RUNS, stage, stream
    from tallystick.ledger._seals import parse_seals
    from tallystick.ledger._verify import verify_ledger
    from tallystick.queries._database import Database
    from tallystick.queries._report import build_report

    with opened(args, create=True) as ledger:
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
    return 0
