from tallystick.cli.common import queried, show, show_as
from tallystick.cli.options import command, fleet_filter, format_option, when_option


@command(epilog="`serve --digest 08:00` posts it to the webhook every morning.")
@when_option("--since", about="from then on (default: 24h)")
@fleet_filter
@format_option()
def main(since: int | None, fleet: str | None, form: str) -> None:
    from tallystick.ledger.times import now
    from tallystick.operations.digest import build_digest
    from tallystick.render.digest import digest_lines

    with queried(fleet, by_fleet=True) as database:
        digest = build_digest(database, fleet, now(), since)
        show_as(form, digest, lambda digest: show(*digest_lines(digest)))
