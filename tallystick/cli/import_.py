from pathlib import Path

from click import argument

from tallystick.cli.common import opened, progress, show, stop_on_signal, warn
from tallystick.cli.options import PATH_TEXT, command, file_option, flag, option, tags_option
from tallystick.ledger.errors import UsageError


@command(epilog="A PATH is a file, folder, glob or archive; - is standard input.")
@argument("paths", nargs=-1, required=True, type=PATH_TEXT, metavar="PATH...")
@option("--fleet", default="default", help="for runs that name no fleet")
@file_option("--policy", help="score under this policy")
@file_option("--prices", help="your own price table, in TOML")
@tags_option()
@flag("--follow", help="keep reading as the logs grow")
@flag("--finished", help="the sessions and chats are over: finish their runs")
def main(
    paths: tuple[str, ...],
    fleet: str,
    policy: Path | None,
    prices: Path | None,
    tags: dict[str, str],
    follow: bool,
    finished: bool,
) -> int:
    from tallystick.governor.policy.file import policy_tables
    from tallystick.importers.importing import Import
    from tallystick.importers.summary import Summary
    from tallystick.importers.unpack import STANDARD_INPUT
    from tallystick.streams.client.envelope import user_name
    from tallystick.streams.policy_file import load_policy
    from tallystick.streams.prices import Prices, load_prices

    if follow and finished:
        raise UsageError("--finished is for logs that are complete, so it cannot go with --follow")
    summary = Summary(warn)
    logs = Import(
        list(paths),
        lambda: opened(create=True),
        user_name(),
        summary,
        fleet,
        policy_tables(load_policy(policy)) if policy else None,
        load_prices(prices) if prices else Prices(),
        tags,
    )
    if not follow:
        logs.once(progress, finished=finished)
    elif STANDARD_INPUT in paths:
        logs.follow_input()
    else:
        logs.follow_files(stop_on_signal())
    warn(*summary.notes())
    show(*summary.lines())
    if not (summary.found_a_log or follow):
        warn("tallystick: found no log to import")
        return 1
    return 1 if summary.refused or summary.left_a_copy else 0
