from functools import partial

from click import argument

from tallystick.cli.common import opened, show, warn
from tallystick.cli.options import PATH_TEXT, command, fleet_filter, name, option

_column = partial(option, metavar="COLUMN")


@command()
@argument("file", type=PATH_TEXT, metavar="FILE", help="CSV, TSV or xlsx; - is standard input")
@_column("--run-column", "run", required=True, help="holds a run's id, or the end of its source")
@_column("--score-column", "score", required=True, help="holds the chance that it is wrong")
@_column("--reason-column", "reason", help="holds the judge's reason")
@_column("--usd-column", "usd", help="holds what the opinion cost")
@option("--name", "judge", type=name, metavar="NAME", help="the judge (default: the score column)")
@fleet_filter
@option("--sheet", metavar="NAME", help="the sheet of a workbook")
def main(file: str, judge: str | None, fleet: str | None, sheet: str | None, **columns: str) -> int:
    from tallystick.importers.opinion_import import OpinionImport
    from tallystick.streams.client.envelope import user_name

    table = OpinionImport(file, warn, judge or columns["score"], fleet)
    table.read({part: column for part, column in columns.items() if column is not None}, sheet)
    with opened() as ledger:
        show(table.record(ledger, user_name()))
    return 1 if table.refused else 0
