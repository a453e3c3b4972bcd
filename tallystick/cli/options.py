"""How a command is declared, the types of its values, and the options that commands share."""

import math
import re
from collections.abc import Callable
from functools import partial, reduce
from itertools import takewhile
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

# A negative number, or SQL that opens with a comment, is an argument although it has a dash.
_DASHED_ARGUMENT = re.compile(r"-\d*\.?\d+$|--[^=]*\s")
PATH = click.Path(readable=False, path_type=Path)
PATH_TEXT = click.Path(readable=False)
ROLE = click.Choice(["agent", "supervisor", "reviewer", "admin"])

option = partial(click.option, show_default=True)
flag = partial(click.option, is_flag=True)
file_option = partial(option, type=PATH, metavar="FILE")
folder_option = partial(option, type=PATH, metavar="FOLDER")


def inherited(*names: str, **settings: Any) -> Decorator:
    """An option that may stand before a subcommand or after it. `given` has its last value."""

    def keep(ctx: click.Context, param: click.Parameter, value: str | None) -> None:
        if value is not None:
            ctx.meta[param.opts[0]] = value

    return click.option(*names, expose_value=False, callback=keep, **settings)


def given(name: str) -> str | None:
    return click.get_current_context().meta.get(name)


class Command(click.Command):
    """A command that takes `--ledger`, as all do."""

    def __init__(self, *args: Any, **settings: Any) -> None:
        super().__init__(*args, **settings)
        about = (
            "a folder, http(s)://host:port or kafka://host:port/name "
            "(default: $TALLYSTICK_LEDGER, else ./.tallystick)"
        )
        inherited("--ledger", type=PATH_TEXT, metavar="WHERE", help=about)(self)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        words = takewhile("--".__ne__, args)
        ctx.ignore_unknown_options = any(map(_DASHED_ARGUMENT.match, words))
        return super().parse_args(ctx, args)


class Group(click.Group, Command):
    command_class = Command


command = partial(click.command, cls=Command)


def together(*options: Decorator) -> Decorator:
    return lambda function: reduce(lambda inner, add: add(inner), reversed(options), function)


def number_between(least: float, most: float) -> Callable[[object], float]:
    def number(text: object) -> float:
        value = _number(str(text))
        if not least <= value <= most or (most > 1 and str(text).endswith("%")):
            raise ValueError(f"{text!r} is not a number from {least:.12g} to {most:.12g}")
        return value

    return number


amount = number_between(0, 1e9)
"""Money or time, as much as an event can hold."""


def share(text: object) -> float:
    """A share that is neither none nor all."""
    if not 0 < (value := _number(str(text))) < 1:
        raise ValueError(f"{text!r} is not a share, such as 0.05 or 5%")
    return value


def _number(text: str) -> float:
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        return math.nan


def name(text: str) -> str:
    """The name of a fleet, a run or an agent."""
    if not (0 < len(text) <= 400 and text.isprintable()):
        raise ValueError("a name has 1 to 400 printable characters")
    return text


def present() -> int:
    """The one instant from which all of a command's ages count."""
    from tallystick.ledger.times import now

    return int(click.get_current_context().meta.setdefault("now", now()))


def when(text: str) -> int:
    """A time, a date or an age, in microseconds."""
    from tallystick.ledger.times import parse_when

    return parse_when(text, present())


def when_option(*names: str, about: str, **settings: Any) -> Decorator:
    about += ": a time, a date (UTC) or an age such as 7d"
    return option(*names, type=when, metavar="T", help=about, **settings)


def tags_option(parameter: str = "tags") -> Decorator:
    """`--tag NAME=VALUE`, any number of times. The command gets a dict."""

    def read(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
        tags: dict[str, str] = {}
        for text in texts:
            key, _, value = (part.strip() for part in text.partition("="))
            if not (key and value):
                raise click.BadParameter(f"{text!r} is not NAME=VALUE, such as team=billing")
            if tags.setdefault(key, value) != value:
                raise click.BadParameter(f"{key} is given two values, and a tag has one")
        return tags

    about = "tag the runs; may be repeated"
    return option(
        "--tag",
        parameter,
        type=name,
        multiple=True,
        callback=read,
        metavar="NAME=VALUE",
        help=about,
    )


def format_option(*others: str) -> Decorator:
    return option("--format", "form", type=click.Choice(["text", "json", *others]), default="text")


def replaces_option(what: str) -> Decorator:
    about = f"{what}; a refusal gives its entry's number"
    return option("--replaces", type=int, metavar="SEQ", help=about)


def policy_options(about: str = "put this policy in force") -> Decorator:
    """Those of `run`, `campaign` and `bisect`, named as `open_supervisor` takes them."""
    trust = "accept the commands in the ledger's policy, or a policy file that a job changed"
    return together(
        option("--fleet", type=name, default="default", help="the run's fleet"),
        file_option("--policy", "file", help=about),
        flag("--trust", help=trust),
    )


fleet_filter = option("--fleet", help="only this fleet (default: all)")
seed_option = option("--seed", default=0, metavar="N", help="fixes every random draw")
shadow_option = flag("--shadow", help="record and score; enforce nothing")
note_option = option("--note", metavar="TEXT", help="why, for the record")
minutes_option = option(
    "--minutes", type=amount, metavar="M", help="your time on this, charged to the budget"
)
basis_option = option(
    "--basis",
    type=click.Choice(["audit", "report"]),
    default="audit",
    help="report is for errors that came to light outside an audit",
)
partitions_option = option(
    "--partitions",
    type=click.IntRange(1, 10_000),
    metavar="N",
    help="for a new Kafka ledger: the most workers that can share it (default: 8)",
)
