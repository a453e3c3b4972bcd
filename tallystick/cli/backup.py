from pathlib import Path

from click import argument

from tallystick.cli.common import opened, show, warn
from tallystick.cli.options import PATH, command, flag


@command()
@argument("target", type=PATH, metavar="FOLDER", help="a new or empty folder")
@flag(
    "--without-keys",
    help="for an auditor: the copy can be read and verified, but not written or sealed",
)
def main(target: Path, without_keys: bool) -> int:
    from tallystick.operations.backup import back_up

    with opened() as ledger:
        entries, problems = back_up(ledger, target, warn, keys=not without_keys)
    if problems:
        warn(f"{target} was written, but does not verify: {problems[0]}")
        return 1
    show(f"{target}: {entries:,} entries, verified")
    return 0
