import argparse
from pathlib import Path

from tallystick.cli.common import warn
from tallystick.cli.main import add_ledger_option
from tallystick.ledger.errors import UsageError
from tallystick.render.text import printable

_LOCAL_SERVER = "http://127.0.0.1:8400"


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    install = actions.add_parser("install", help="gate and record every tool call")
    uninstall = actions.add_parser("uninstall", help="take the hook out again")
    for action in (install, uninstall):
        add_ledger_option(action)
        action.add_argument("agent", choices=["claude-code", "codex"], help="whose hooks")
        where = action.add_mutually_exclusive_group()
        where.add_argument(
            "--user", action="store_true", help="for every project, not just this one"
        )
        where.add_argument("--settings", type=Path, metavar="FILE", help="change this file instead")
    install.add_argument("--fleet", default="default", help="record in it (default: %(default)s)")
    install.add_argument("--shadow", action="store_true", help="record and score; block nothing")
    install.add_argument(
        "--wait",
        type=int,
        default=300,
        metavar="SECONDS",
        help="how long a call waits for a reviewer before the agent is told to try later "
        "(default: %(default)s)",
    )
    install.add_argument("--token-file", type=Path, metavar="FILE", help="holds an agent's token")


def run(args: argparse.Namespace) -> int:
    from tallystick.hooks.install import (
        Setup,
        access_warning,
        hooks_are_disabled,
        install,
        settings_path,
        uninstall,
    )
    from tallystick.streams.client.connect import kind_of, resolve_location
    from tallystick.streams.client.transport import Address

    path = args.settings or settings_path(args.agent, for_user=args.user)
    if args.action == "uninstall":
        print(printable(f"{path}: {'hook removed' if uninstall(path) else 'has no such hook'}"))
        return 0
    if not 0 <= args.wait <= 7 * 24 * 3600:
        raise UsageError("--wait takes from 0 seconds to a week")
    if args.token_file and not args.token_file.is_file():
        raise UsageError(f"{args.token_file}: no such file")
    if not (args.fleet and args.fleet.isprintable()):
        raise UsageError("--fleet takes a name of printable characters")
    location = resolve_location(args.ledger)
    url = location if kind_of(location) == "server" else _LOCAL_SERVER
    Address.parse(url)  # A hook with a bad address would deny every call.
    setup = Setup(args.agent, url, args.fleet, args.shadow, args.wait, args.token_file)
    install(path, setup)
    print(printable(f"{path}: {'shadow' if args.shadow else 'live'} hook installed, for {url}"))
    if hooks_are_disabled(path):
        warn(f"{path} sets disableAllHooks: nothing is gated or recorded until you take that out.")
    if url != location:
        warn(f"The hook needs the server: tallystick serve --ledger {location}")
    elif warning := access_warning(setup):
        warn(warning)
    if not args.shadow:
        warn("While the server is out of reach, every tool call is denied.")
    if args.agent == "codex":
        warn("Codex skips a new hook until you trust it in /hooks.")
    return 0
