"""Puts a policy in force in a fleet."""

from collections.abc import Callable
from contextlib import suppress

from pydantic import TypeAdapter, ValidationError

from tallystick.governor.policy.file import policy_tables
from tallystick.governor.policy.settings import Policy
from tallystick.ledger.errors import TallystickError, UsageError
from tallystick.ledger.events import Name
from tallystick.streams.client.connection import Sender
from tallystick.streams.client.envelope import new_event, user_name
from tallystick.streams.client.recording import open_for_write, record
from tallystick.supervisor.policies import policy_in_force


def put_in_force(
    location: str, fleet: str, policy: Policy, warn: Callable[[str], None]
) -> tuple[int | None, Policy | None]:
    """Returns the new entry's seq, and the policy that it replaced, if that can be read."""
    try:
        TypeAdapter(Name).validate_python(fleet)
    except ValidationError as error:
        raise UsageError(f"--fleet: {error.errors()[0]['msg']}") from None
    change, replaced = new_event("policy.set", fleet=fleet, policy=policy_tables(policy)), None
    with open_for_write(location, warn, has_policy=True) as (ledger, note_fleet):
        note_fleet(fleet)
        with suppress(TallystickError):
            replaced = policy_in_force(ledger, fleet)
        [receipt] = record(ledger, [change], Sender(user_name(), "admin"))
    return receipt.seq, replaced
