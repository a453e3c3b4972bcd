import argparse
import json
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from tallystick.cli.common import opened, progress
from tallystick.ledger.errors import InputError, UsageError
from tallystick.render.text import printable

if TYPE_CHECKING:
    from tallystick.ledger.seals import Seal
    from tallystick.ledger.verify import FleetResult

_MOST_PROBLEMS = 20


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--anchor",
        type=Path,
        metavar="FILE",
        action="append",
        default=[],
        help="what `tallystick seal` printed earlier, or a folder of such files; may be repeated",
    )
    parser.add_argument(
        "--key",
        help="trust only this public key, from `tallystick seal --public-key`, or a file with it",
    )
    parser.add_argument(
        "--bundle",
        type=Path,
        metavar="FILE",
        help="check what `tallystick export` wrote instead of a ledger; needs --key",
    )


def run(args: argparse.Namespace) -> int:
    anchors = [seal for path in args.anchor for seal in _read_anchors(path)]
    key = _read_key(args.key)
    if args.bundle is None:
        return _verify_ledger(args, anchors, key)
    if key is None:
        raise UsageError(
            "--bundle needs --key: a key that came with the bundle would prove nothing"
        )
    return _verify_bundle(args.bundle, anchors, key)


def _verify_bundle(path: Path, anchors: "list[Seal]", key: str) -> int:
    from tallystick.ledger.bundle import check_bundle, claims
    from tallystick.ledger.proofs import ProofError

    with path.open("rb") as file:
        encoding = json.detect_encoding(file.read(4))
    try:
        with path.open(encoding=encoding, errors="replace") as lines:
            checked = check_bundle(lines, key, anchors)
    except ProofError as error:
        print(printable(f"FAILED  {path}, {error}"))
        return 1
    head = checked.seal.head
    runs = (
        ", ".join(sorted(checked.runs)) if len(checked.runs) < 6 else f"{len(checked.runs):,} runs"
    )
    print(
        printable(
            f"ok      fleet {head.fleet}: {checked.entries:,} of {head.size:,} entries ({runs})"
        )
    )
    if checked.without_content:
        print(
            f"        entries whose content was withheld or redacted: {checked.without_content:,}"
        )
    for title, sentences in claims(whole=checked.whole, anchored=checked.anchored).items():
        print(f"\n{'It proves' if title == 'proves' else 'It does not prove'}:")
        print("\n".join(f"  - {sentence}" for sentence in sentences))
    return 0


def _verify_ledger(args: argparse.Namespace, anchors: "list[Seal]", key: str | None) -> int:
    from tallystick.verification import projection_problems, verify_log

    with opened(args) as ledger:
        # A remote ledger is fetched anew: its local mirror would hide a change at the source.
        fetch = getattr(ledger, "fresh_reader", lambda: nullcontext(ledger.reader()))
        with fetch() as log, progress("Verifying", sum(h.size for h in log.heads())) as advance:
            fleets, problems = verify_log(log, anchors, key, advance)
        if not problems and not any(fleet.problems for fleet in fleets):
            problems = projection_problems(ledger.reader())

    for fleet in fleets:
        _print_fleet(fleet)
    for problem in problems:
        print(printable(f"FAILED  {problem}"))
    if not fleets:
        print("The ledger has no entries.")
    if not anchors or any(fleet.anchored is None and not fleet.problems for fleet in fleets):
        print(
            "Without an anchor, verify cannot know whether the last entries were cut off, or "
            "whether someone with the key rewrote the log.\nKeep the output of `tallystick seal` "
            "somewhere else, and pass it as --anchor."
        )
    return 1 if problems or any(fleet.problems for fleet in fleets) else 0


def _print_fleet(fleet: "FleetResult") -> None:
    for problem in fleet.problems[:_MOST_PROBLEMS]:
        print(printable(f"FAILED  fleet {fleet.fleet}: {problem}"))
    if len(fleet.problems) > _MOST_PROBLEMS:
        print(f"        and {len(fleet.problems) - _MOST_PROBLEMS:,} more")
    if fleet.problems:
        return
    if fleet.anchored is None:
        anchored = "no anchor"
    elif fleet.anchored == fleet.entries:
        anchored = "all match the anchor"
    else:
        anchored = f"the first {fleet.anchored:,} match the anchor, which cannot speak for the rest"
    redacted = f", {fleet.redacted:,} redacted" if fleet.redacted else ""
    print(
        printable(f"ok      fleet {fleet.fleet}: {fleet.entries:,} entries{redacted}; {anchored}")
    )


def _read_text(path: Path) -> str:
    from tallystick.streams.text import decode_text

    try:
        return decode_text(path.read_bytes())
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None


def _read_key(given: str | None) -> str | None:
    if given is None or (given.startswith("tallystick/") and "+" in given):
        return given
    return _read_text(Path(given))


def _read_anchors(path: Path) -> "list[Seal]":
    from tallystick.ledger.seals import parse_seals

    seals = []
    for file in sorted(path.glob("[!.]*")) if path.is_dir() else [path]:
        try:
            seals += parse_seals(_read_text(file))
        except InputError as error:
            raise InputError(f"{file}, {error}") from None
    if not seals:
        raise InputError(f"{path} holds no seal")
    return seals
