import contextlib
import json
from pathlib import Path

from click import argument

from tallystick.cli.common import location, queried, show, warn
from tallystick.cli.options import PATH, Group, option
from tallystick.ledger.errors import TallystickError, UsageError

_IN_FORCE = """
    SELECT policy FROM segments.milestones
    WHERE fleet = $fleet AND type = 'policy.set' AND mode != 'imported'
    ORDER BY seq DESC LIMIT 1
"""


main = Group()


@main.command(help="Say what a file means, or how it classes a call.")
@argument("file", type=PATH, metavar="FILE", help="a policy, such as `tallystick init` writes")
@option("--tool", help="class a call of this tool (with --command, default: bash)")
@option("--command", help="the call's command; it is parsed, never run")
def check(file: Path, tool: str | None, command: str | None) -> None:
    from tallystick.render.policy import cautions, describe, describe_call
    from tallystick.streams.policy_file import load_policy

    policy = load_policy(file)
    if tool is None and command is None:
        show(*describe(policy))
    else:
        show(*describe_call(policy, tool or "bash", command))
    warn(*(f"{file}: {caution}" for caution in cautions(policy)))


@main.command("set", help="Put a file in force in a fleet.")
@argument("file", type=PATH, metavar="FILE", help="it replaces the fleet's policy whole")
@option("--fleet", default="default", help="the fleet to govern")
def set_(file: Path, fleet: str) -> None:
    from pydantic import TypeAdapter, ValidationError

    from tallystick.governor.policy.file import policy_tables
    from tallystick.ledger.events import Name
    from tallystick.render.policy import cautions, dropped
    from tallystick.streams.client.connection import Sender
    from tallystick.streams.client.envelope import new_event, user_name
    from tallystick.streams.client.recording import open_for_write, record
    from tallystick.streams.policy_file import load_policy
    from tallystick.supervisor.policies import policy_in_force

    policy = load_policy(file)
    try:
        TypeAdapter(Name).validate_python(fleet)
    except ValidationError as error:
        raise UsageError(f"--fleet: {error.errors()[0]['msg']}") from None
    change = new_event("policy.set", fleet=fleet, policy=policy_tables(policy))
    with open_for_write(location(), warn, has_policy=True) as (ledger, note_fleet):
        note_fleet(fleet)
        losses: list[str] = []
        # A policy that cannot be read here can still be replaced.
        with contextlib.suppress(TallystickError):
            losses += dropped(policy_in_force(ledger, fleet), policy)
        [receipt] = record(ledger, [change], Sender(user_name(), "admin"))
    show(f"{file} is in force in fleet {fleet}, from entry {receipt.seq}")
    warn(*(f"{file}: {caution}" for caution in (*losses, *cautions(policy))))


@main.command("show", help="Print the policy in force, with every default.")
@option("--fleet", default="default", help="whose policy")
def show_(fleet: str) -> None:
    import tomli_w

    from tallystick.governor.policy.file import policy_tables
    from tallystick.governor.policy.settings import Policy

    with queried(fleet) as database:
        rows = database.rows(_IN_FORCE, {"fleet": fleet})
    tables = json.loads(rows[0]["policy"]) if rows else policy_tables(Policy())
    show(tomli_w.dumps(tables).removesuffix("\n"))
