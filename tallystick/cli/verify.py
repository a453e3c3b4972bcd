import json
from pathlib import Path
from typing import TYPE_CHECKING

from tallystick.cli.common import opened, progress, show
from tallystick.cli.options import PATH_TEXT, command, file_option, option
from tallystick.ledger.errors import UsageError

if TYPE_CHECKING:
    from tallystick.ledger.seals import Seal


@command()
@file_option(
    "--anchor",
    multiple=True,
    help="what `tallystick seal` printed earlier, or a folder of such files; may be repeated",
)
@option(
    "--key",
    type=PATH_TEXT,
    metavar="KEY",
    help="trust only this public key, from `tallystick seal --public-key`, or a file with it",
)
@file_option("--bundle", help="check what `tallystick export` wrote instead; needs --key")
def main(anchor: tuple[Path, ...], key: str | None, bundle: Path | None) -> int:
    from tallystick.operations.anchors import read_anchors, read_key

    anchors, key = [seal for path in anchor for seal in read_anchors(path)], read_key(key)
    if bundle is None:
        return _verify_ledger(anchors, key)
    if key is None:
        raise UsageError(
            "--bundle needs --key: a key that came with the bundle would prove nothing"
        )
    return _verify_bundle(bundle, anchors, key)


def _verify_bundle(path: Path, anchors: "list[Seal]", key: str) -> int:
    from tallystick.ledger.bundle import check_bundle
    from tallystick.ledger.proofs import ProofError
    from tallystick.render.verification import bundle_lines

    with path.open("rb") as file:
        encoding = json.detect_encoding(file.read(4))
    try:
        with path.open(encoding=encoding, errors="replace") as lines:
            show(*bundle_lines(check_bundle(lines, key, anchors)))
    except ProofError as error:
        show(f"FAILED  {path}, {error}")
        return 1
    return 0


def _verify_ledger(anchors: "list[Seal]", key: str | None) -> int:
    from tallystick.operations.verification import verify_connection
    from tallystick.render.verification import ledger_lines

    with opened() as ledger:
        fleets, problems = verify_connection(ledger, anchors, key, progress)
    show(*ledger_lines(fleets, problems, has_anchors=bool(anchors)))
    return 1 if problems or any(fleet.problems for fleet in fleets) else 0
