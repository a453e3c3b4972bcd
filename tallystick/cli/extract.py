from pathlib import Path

from click import argument

from tallystick.cli.common import queried, show, warn
from tallystick.cli.options import PATH, command, flag, fleet_filter
from tallystick.render.text import counted


@command()
@argument(
    "target", type=PATH, metavar="TARGET", help="a .duckdb file, or a folder for Parquet files"
)
@fleet_filter
@flag("--with-content", help="also copy arguments, output and prose, beyond redaction's reach")
@flag("--replace", help="write over an earlier extract")
def main(target: Path, fleet: str | None, with_content: bool, replace: bool) -> None:
    from tallystick.operations.extract import write_extract

    with queried(fleet) as database:
        rows = write_extract(database, target, fleet, content=with_content, replace=replace)
    size = f"{counted(rows['runs'], 'run')} and {counted(rows['entries'], 'entry')}"
    show(f"{target}: {counted(len(rows), 'table')}, with {size}")
    if with_content:
        warn("It holds content. A redaction cannot erase that from a copy: it only names the copy.")
    else:
        warn("It holds no arguments, output or prose. --with-content adds them.")
