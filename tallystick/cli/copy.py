from base64 import b64encode

from click import argument

from tallystick.cli.common import location, progress, show, warn
from tallystick.cli.options import PATH_TEXT, command, partitions_option
from tallystick.ledger.errors import UsageError


@command(epilog="FROM is closed to writes for good.")
@argument("sources", nargs=-1, type=PATH_TEXT, metavar="[FROM]", help="default: --ledger")
@argument(
    "target", type=PATH_TEXT, metavar="TO", help="a folder or kafka://host:port/name with no ledger"
)
@partitions_option
def main(sources: tuple[str, ...], target: str, partitions: int | None) -> None:
    from tallystick.streams.client.connect import resolve_location
    from tallystick.streams.kafka.moving import move

    if len(sources) > 1:
        raise UsageError("copy moves one ledger: tallystick copy [FROM] TO")
    source = resolve_location(sources[0]) if any(sources) else location()
    with progress("Copying", None) as advance:
        heads = move(source, target, partitions, advance)
    for head in heads:
        show(f"{head.fleet}: {head.size} entries, root {b64encode(head.root).decode()}")
    warn(f"{source} is now closed to writes. Use --ledger {target}")
