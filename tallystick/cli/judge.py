from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from click import Choice, IntRange, argument

from tallystick.cli.common import opened, progress, say, show, show_as, stop_on_signal
from tallystick.cli.options import (
    amount,
    command,
    file_option,
    flag,
    fleet_filter,
    format_option,
    name,
    number_between,
    option,
    when_option,
)
from tallystick.ledger.errors import UsageError
from tallystick.render.text import counted

if TYPE_CHECKING:
    from tallystick.judges.judge import Judge

_OF_A_MODEL = ("model", "api", "key_env", "prices", "rubric")


@command(
    epilog="The judge is a COMMAND, after --, that reads a run as JSON and prints "
    '{"score": 0.8}; or it is the --model at an --endpoint, to which the runs are sent.'
)
@argument("words", nargs=-1, metavar="[-- COMMAND...]")
@option("--name", "judge", type=name, metavar="NAME", help="(default: the model, or the command)")
@option("--endpoint", metavar="URL", help="such as https://api.openai.com/v1")
@option("--model", type=name, metavar="NAME", help="as the endpoint knows it")
@option("--api", type=Choice(["openai", "anthropic"]), help="its protocol (default: by its host)")
@option("--key-env", metavar="VARIABLE", help="holds the endpoint's key")
@file_option("--rubric", help="tells the model what you count as wrong")
@option("--max-chars", type=IntRange(1000), default=24_000, metavar="N", help="of a run")
@option("--max-tokens", type=IntRange(1), default=2000, metavar="N", help="of the model's reply")
@option("--budget", type=amount, metavar="USD", help="for this judge in all, earlier calls too")
@option("--cost", type=amount, metavar="USD", help="of one call, in place of the price list")
@file_option("--prices", help="your own price table, in TOML")
@fleet_filter
@when_option("--since", about="count only runs delivered and money spent since")
@option("--sample", type=number_between(0, 1), default=1, metavar="SHARE", help="of delivered runs")
@option("--limit", type=IntRange(1), metavar="N", help="stop after so many runs")
@flag("--follow", help="keep judging runs as they are delivered")
@option(
    "--live",
    type=Choice(["medium", "high", "none"]),
    default="medium",
    help="with --follow, also judge runs under way from this band up",
)
@option("--jobs", type=IntRange(1, 256), default=4, metavar="N", help="calls at a time")
@option("--retries", type=IntRange(0), default=2, metavar="N", help="more tries for each run")
@option(
    "--timeout", type=number_between(0.01, 86_400), default=120, metavar="S", help="for one call"
)
@format_option()
def main(words: tuple[str, ...], fleet: str | None, follow: bool, form: str, **given: Any) -> int:
    from tallystick.judges.docket import Docket
    from tallystick.judges.judging import Judging, Limits
    from tallystick.queries.database import Database
    from tallystick.streams.client.envelope import user_name

    judge = _judge(list(words), given)
    called = given["judge"] or given["model"] or _name_of(words)
    live = given["live"] if follow and given["live"] != "none" else None
    limits = Limits(*(given[key] for key in ("jobs", "retries", "timeout", "budget", "limit")))
    with opened() as ledger, Database(ledger.reader()) as database:
        database.require_fleet(fleet)
        docket = Docket(
            ledger, database, called, user_name(), fleet, given["since"], given["sample"], live
        )
        stop = stop_on_signal()
        outcome = Judging(docket, judge, limits, stop, say, follow).run(progress)
    show_as(form, {"judge": called} | asdict(outcome), _show)
    if outcome.error:
        say(outcome.error)
    if outcome.error or outcome.failed:
        return 1
    return 130 if stop.is_set() and not follow else 0


def _judge(words: list[str], given: dict[str, Any]) -> "Judge":
    if bool(words) == bool(given["endpoint"]):
        raise UsageError("name one judge: a command after --, or an --endpoint and its --model")
    if words:
        from tallystick.judges.command import CommandJudge

        if stray := next((key for key in _OF_A_MODEL if given[key]), None):
            raise UsageError(f"--{stray.replace('_', '-')} goes with --endpoint, not a command")
        return CommandJudge(words, given["cost"])

    from tallystick.judges.endpoint import Endpoint
    from tallystick.judges.model import ModelJudge
    from tallystick.streams.prices import Prices, load_prices
    from tallystick.streams.text import read_text

    if not given["model"]:
        raise UsageError("--endpoint needs a --model")
    return ModelJudge(
        Endpoint.named(given["endpoint"], given["api"], given["key_env"]),
        given["model"],
        given["max_chars"],
        given["max_tokens"],
        load_prices(given["prices"]) if given["prices"] else Prices(),
        given["cost"],
        read_text(given["rubric"]) if given["rubric"] else "",
    )


def _name_of(words: tuple[str, ...]) -> str:
    """The command without its folders, so that it is the same judge from anywhere."""
    return " ".join(" ".join(Path(word).name for word in words).split())[:100] or "command"


def _show(outcome: dict[str, Any]) -> None:
    cost = f", for ${outcome['usd']:,.4f}" if outcome["usd"] else ""
    show(f"{outcome['judge']} gave {counted(outcome['opinions'], 'opinion')}{cost}.")
    if calls := outcome["unpriced_calls"]:
        show(f"The cost of {counted(calls, 'call')} is not known.")
    if runs := outcome["failed"] + outcome["passed_over"]:
        show(f"It has failed on {counted(runs, 'run')}; a higher --retries tries again.")
    if outcome["out_of_budget"]:
        show("The budget, which counts this judge's earlier calls, has no room for another.")
    if outcome["waiting"]:
        show(f"Still waiting: {counted(outcome['waiting'], 'run')}.")
