from pathlib import Path

from click import IntRange, argument

from tallystick.cli.common import location, opened, queried, show, warn
from tallystick.cli.options import PATH, Group, option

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
    from tallystick.operations.policies import put_in_force
    from tallystick.render.policy import cautions, dropped
    from tallystick.streams.policy_file import load_policy

    policy = load_policy(file)
    seq, replaced = put_in_force(location(), fleet, policy, warn)
    show(f"{file} is in force in fleet {fleet}, from entry {seq}")
    losses = dropped(replaced, policy) if replaced else ()
    warn(*(f"{file}: {caution}" for caution in (*losses, *cautions(policy))))


@main.command("show", help="Print the policy in force, with every default.")
@option("--fleet", default="default", help="whose policy")
def show_(fleet: str) -> None:
    import tomli_w

    from tallystick.governor.policy.file import policy_tables
    from tallystick.governor.policy.settings import Policy

    with queried(fleet) as database:
        tables = database.policy(fleet) or policy_tables(Policy())
    show(tomli_w.dumps(tables).removesuffix("\n"))


@main.command(help="Propose rules for what reviewers have always approved.")
@option("--fleet", default="default", help="whose requests and policy")
@option("--min-approvals", type=IntRange(1), default=3, help="the least evidence for a rule")
def suggest(fleet: str, min_approvals: int) -> None:
    from tallystick.governor.policy.file import resolve_policy
    from tallystick.operations import suggestions
    from tallystick.render.suggestions import suggested_table

    with queried(fleet) as database:
        policy = resolve_policy(database.policy(fleet) or {})
    with opened() as ledger:
        requests = suggestions.recorded_requests(ledger.reader(), fleet)
    found = suggestions.suggest(policy, requests, min_approvals)
    show(*suggested_table(policy.tools, found, min_approvals))
