import click

from tallystick.cli.common import show, show_as
from tallystick.cli.options import command, format_option

HOSTS = ["claude-code", "codex"]


@command(epilog="Exits 1 unless every host that it examines is gated.")
@click.argument(
    "agent", type=click.Choice(HOSTS), required=False, help="by default, each that is on the PATH"
)
@format_option()
def main(agent: str | None, form: str) -> int:
    from tallystick.hooks import doctor

    hosts = [agent] if agent else [*filter(doctor.is_present, HOSTS)] or HOSTS
    rows = [{"host": host, **found._asdict()} for host in hosts for found in doctor.examine(host)]
    show_as(form, rows, _print)
    return 0 if all(row["ok"] for row in rows) else 1


def _print(rows: list[dict[str, object]]) -> None:
    for row in rows:
        if row["step"] == "program":
            show(str(row["host"]))
        show(f"  {'ok' if row['ok'] else 'FAIL':<5} {row['step']:<8} {row['detail']}")
