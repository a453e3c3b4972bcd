import sys
from pathlib import Path

from click import argument

from tallystick.cli.common import opened, warn
from tallystick.cli.options import command, file_option, flag, option


@command()
@argument(
    "run",
    required=False,
    metavar="[RUN]",
    help="a run, with its forks, child runs and policies (default: the whole fleet)",
)
@option("--fleet", help="needed only if there are several to choose from")
@file_option(
    "--output", help="a new file, or an earlier bundle to replace (default: standard output)"
)
@flag("--without-content", help="leave out arguments, output and prose")
def main(run: str | None, fleet: str | None, output: Path | None, without_content: bool) -> None:
    from tallystick.operations.export import bundle, check_output, write_bundle
    from tallystick.streams.copies import note_copy

    if output:
        check_output(output)
    with opened() as ledger:
        lines, log = bundle(ledger, fleet, run, content=not without_content), ledger.reader()
        if output and not without_content:
            note_copy(log.ledger_id, "bundle", output)
        if output is None:
            sys.stdout.writelines(lines)
        elif write_bundle(output, lines):
            warn(f"Replaced the earlier bundle in {output.resolve()}.")
        warn(
            "Give the reader this public key by another way than the bundle:",
            f"  tallystick verify --bundle {output or 'FILE'} --key {log.verifier_key}",
        )
