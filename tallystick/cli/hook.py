from pathlib import Path

import click

from tallystick.cli.common import location, show, warn
from tallystick.cli.options import (
    Group,
    file_option,
    flag,
    name,
    option,
    shadow_option,
    tags_option,
    together,
)
from tallystick.hooks import install as hooks
from tallystick.ledger.errors import UsageError

_LOCAL_SERVER = "http://127.0.0.1:8400"
_settings_options = together(
    click.argument("agent", type=click.Choice(["claude-code", "codex"]), help="whose hooks"),
    flag("--user", help="for every project, not just this one"),
    file_option("--settings", help="change this file instead"),
)


main = Group()


@main.command(help="Gate and record every tool call.")
@_settings_options
@option("--fleet", type=name, default="default", help="record in it")
@shadow_option
@option(
    "--wait",
    type=click.IntRange(0, 7 * 24 * 3600),
    default=300,
    metavar="SECONDS",
    help="how long a call waits for a reviewer before the agent is told to try later",
)
@file_option("--token-file", help="holds an agent's token")
@tags_option()
@flag("--trust", help="have Codex trust the hook, as /hooks would")
def install(
    agent: str,
    user: bool,
    settings: Path | None,
    fleet: str,
    shadow: bool,
    wait: int,
    token_file: Path | None,
    tags: dict[str, str],
    trust: bool,
) -> None:
    from tallystick.hooks import codex_trust
    from tallystick.streams.client.connect import kind_of
    from tallystick.streams.client.transport import Address

    path, where = _settings_path(agent, user, settings), location()
    if trust and agent != "codex":
        raise UsageError("--trust is for codex: Claude Code runs a hook once it is installed")
    if token_file and not token_file.is_file():
        raise UsageError(f"{token_file}: no such file")
    url = where if kind_of(where) == "server" else _LOCAL_SERVER
    Address.parse(url)  # A hook with a bad address would deny every call.
    written = tuple(map("=".join, tags.items()))
    setup = hooks.Setup(agent, url, fleet, shadow, wait, token_file, written)
    hooks.install(path, setup)
    show(f"{path}: {'shadow' if shadow else 'live'} hook installed, for {url}")
    if hooks.hooks_are_disabled(path):
        warn(f"{path} sets disableAllHooks: nothing is gated or recorded until you take that out.")
    if url != where:
        warn(f"The hook needs the server: tallystick serve --ledger {where}")
    elif warning := hooks.access_warning(setup.settings(path)):
        warn(warning)
    if not shadow:
        warn("While the server is out of reach, every tool call is denied.")
    if trust:
        codex_trust.trust(path)
        show("Codex trusts the hook.")
    elif agent == "codex":
        warn("Codex skips the hook until it is trusted: pass --trust, or use its /hooks.")
    if not shadow:
        warn(f"To prove that calls are gated: tallystick doctor {agent}")


@main.command(help="Take the hook out again.")
@_settings_options
def uninstall(agent: str, user: bool, settings: Path | None) -> None:
    path = _settings_path(agent, user, settings)
    show(f"{path}: {'hook removed' if hooks.uninstall(path) else 'has no such hook'}")


def _settings_path(agent: str, user: bool, settings: Path | None) -> Path:
    if user and settings:
        raise UsageError("--user cannot go with --settings")
    return settings or hooks.settings_path(agent, for_user=user)
