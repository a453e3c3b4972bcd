from functools import partial
from typing import Any

from click import argument

from tallystick.cli.common import opened, warn
from tallystick.cli.options import PATH_TEXT, basis_option, command, flag, fleet_filter, option

_column = partial(option, metavar="COLUMN")


@command()
@argument("file", type=PATH_TEXT, metavar="FILE", help="CSV, TSV or xlsx; - is standard input")
@_column("--run-column", required=True, help="holds a run's id, or the end of its source")
@_column("--wrong-column", required=True, help="holds yes if the result is wrong, or no")
@_column("--minutes-column", help="holds the minutes that judging took")
@fleet_filter
@option("--reviewer", metavar="NAME", help="who judged (default: your user name)")
@basis_option
@flag("--replace", help="let a row change a verdict that someone else gave")
@option("--sheet", metavar="NAME", help="the sheet of a workbook")
def main(file: str, fleet: str | None, reviewer: str | None, replace: bool, **given: Any) -> int:
    from tallystick.importers.verdict_import import VerdictImport
    from tallystick.streams.client.envelope import user_name

    table = VerdictImport(file, warn, reviewer or user_name(), given["basis"], fleet, replace)
    columns = [given["run_column"], given["wrong_column"], given["minutes_column"]]
    table.read(columns, given["sheet"])
    with opened() as ledger:
        print(table.record(ledger, user_name()))
    return 1 if table.refused else 0
