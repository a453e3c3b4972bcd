"""`tallystick approve`: lets one waiting call run once, as it is or with other arguments."""

import argparse
from typing import Any

from tallystick.cli import reviewing
from tallystick.ledger.errors import InputError, UsageError


def configure(parser: argparse.ArgumentParser) -> None:
    reviewing.add_options(parser, action=True)
    parser.add_argument(
        "--args", metavar="JSON", help="approve the call with these arguments in place of its own"
    )


def run(args: argparse.Namespace) -> int:
    done, fields = f"approved {args.action}", {"decision": "approve"}
    if args.args is not None:
        done, fields = f"{done}, with an edit", {"decision": "edit", "args": _edit(args.args)}
    return reviewing.send(args, "review.decided", done, action=args.action, **fields)


def _edit(text: str) -> Any:
    from tallystick.ledger.json import parse_json
    from tallystick.ledger.scrub import MASK, scrub

    try:
        edit = parse_json(text)
    except InputError as error:
        raise UsageError(f"--args: {error}") from None
    if edit is None:
        raise UsageError("--args: give the arguments, such as '{\"amount\": 20}'")
    # The agent reads an edit back from the ledger, which keeps no secrets.
    if MASK in text or scrub(edit) != edit:
        raise UsageError(
            f"--args: an edit cannot carry a secret, or the {MASK} that stands for one; "
            "approve the call as it is, or reject it"
        )
    return edit
