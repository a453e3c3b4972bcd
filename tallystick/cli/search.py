import json

from click import argument

from tallystick.cli.common import queried, show, warn
from tallystick.cli.options import command, flag, fleet_filter, format_option, option, when_option

_RUNS = 20
_EACH = 3


@command(epilog="`tallystick explain RUN` tells the rest of a run's story.")
@argument(
    "text", default="", metavar="[TEXT]", help="in a command, its output, a message or a task"
)
@option("--path", metavar="GLOB", help="only calls that wrote such a file, as in .gitignore")
@flag("--match-case", help="tell capitals from small letters")
@when_option("--since", about="only from then on")
@when_option("--until", about="only before then")
@fleet_filter
@flag("--all", "whole", help="list every match, as JSON does")
@format_option()
def main(
    text: str,
    path: str | None,
    match_case: bool,
    since: int | None,
    until: int | None,
    fleet: str | None,
    whole: bool,
    form: str,
) -> None:
    from tallystick.operations.search import Search, search
    from tallystick.render.search import ERASED, search_lines
    from tallystick.render.tables import plain

    runs, each = (None, None) if whole or form == "json" else (_RUNS, _EACH)
    wanted = Search(text, path, match_case, since, until, runs, each)
    with queried(fleet, by_fleet=True) as database:
        found = search(database, wanted, None if fleet is None else [fleet])
        if form == "json":
            print(json.dumps(plain(found["matches"]), indent=2))
        else:
            show(*search_lines(found))
        if found["erased"]:
            warn(ERASED)
