"""Caps on a run, an agent and the fleet: reserve first, settle after."""

from collections.abc import Iterator
from typing import NamedTuple

from tallystick.governor.rules import periods
from tallystick.governor.state import Account, FleetState, Reservation, RunState, micros
from tallystick.ledger.decisions import BudgetExhausted, Scope
from tallystick.ledger.entry import NANO, Entry

_RESOURCE_OF = {
    "nano_usd": "usd",
    "input_tokens": "tokens",
    "output_tokens": "tokens",
    "cache_read_tokens": "tokens",
    "cache_write_tokens": "tokens",
    "cpu_seconds": "cpu_seconds",
    "gpu_seconds": "gpu_seconds",
    "human_minutes": "human_minutes",
    "minutes": "human_minutes",
}
COST_FIELDS = frozenset(_RESOURCE_OF)


class Shortfall(NamedTuple):
    scope: Scope
    resource: str
    limit: float
    used: float

    def __str__(self) -> str:
        unit = NANO if self.resource == "usd" else 1
        limit, used = (f"{n / unit:,.9f}".rstrip("0").rstrip(".") for n in (self.limit, self.used))
        return f"{self.scope}_{self.resource} is {limit}, of which {used} is spent or reserved"


def _account(state: FleetState, run: RunState, scope: str) -> Account:
    if scope == "run":
        return (run if run.root is None else state.runs[run.root]).account
    return state.agent(run.agent).account if scope == "agent" else state.account


def _spent(state: FleetState, account: Account, scope: str, resource: str) -> float:
    if scope == "run":
        return account.spent.get(resource, 0)
    return periods.spent(state, account, resource)


def _accounts(state: FleetState, run: RunState) -> list[Account]:
    """Every account that the run spends from, each moved on to the present period."""
    periods.move_on(state)
    accounts = [state.agent(run.agent).account, state.account, run.account]
    if run.root is not None:
        accounts.append(state.runs[run.root].account)
    return accounts


def shortfall(
    state: FleetState, run: RunState, resource: str, wanted: float = 0
) -> Shortfall | None:
    """The first cap that is used up, or that has no room for `wanted` beside what is reserved."""
    caps = [
        (scope, limit, _account(state, run, scope)) for scope, limit in state.rules.caps[resource]
    ]
    if resource == "usd" and run.fork_nano_usd is not None:
        caps.append(("run", run.fork_nano_usd, run.account))
    for scope, limit, account in caps:
        spent = _spent(state, account, scope, resource)
        used = spent + (account.held if resource == "usd" else 0)
        # A cap of 0 forbids spending, not work that is free.
        if (used + wanted > limit) if wanted else (spent >= limit and spent > 0):
            return Shortfall(scope, resource, limit, used)
    return None


def used_up(state: FleetState, run: RunState) -> Shortfall | None:
    """A cap on money, tokens or machine time that leaves the run nothing to work with."""
    capped = state.rules.work_caps
    for resource in capped if run.fork_nano_usd is None else ["usd", *capped]:
        if found := shortfall(state, run, resource):
            return found
    return None


def refilled_at(state: FleetState, run: RunState) -> int | None:
    """When a run that is out of budget may have some again."""
    short = used_up(state, run)
    if short is None:
        return state.now
    return None if short.scope == "run" else periods.ends_at(state)


def announce(state: FleetState, run: RunState, short: Shortfall) -> Iterator[BudgetExhausted]:
    """Says that a cap was reached, once for each cap and period."""
    account = _account(state, run, short.scope)
    current = short.scope == "run" or periods.is_current(state)
    if not current or account.reported.get(short.resource) != short.limit:
        yield BudgetExhausted(
            run=run.name,
            reason=str(short),
            scope=short.scope,
            resource=short.resource,
            limit=short.limit,
            used=short.used,
            agent=run.agent,
        )


def apply_announcement(state: FleetState, run: RunState, entry: Entry) -> None:
    _accounts(state, run)
    _account(state, run, entry.data["scope"]).reported[entry.data["resource"]] = entry.data["limit"]


def charge(state: FleetState, run: RunState, amounts: dict[str, float]) -> None:
    for account in _accounts(state, run):
        spent = account.spent
        for resource, amount in amounts.items():
            spent[resource] = spent.get(resource, 0) + amount


def amend(state: FleetState, run: RunState, nano_usd: int, charged_seq: int) -> None:
    """Adds to, or takes from, the charge made at `charged_seq`, in the period of that charge."""
    accounts, period = _accounts(state, run), state.period
    shared, sums = accounts[:2], [account.spent for account in accounts[2:]]
    if charged_seq >= period.first_seq:
        sums += [account.spent for account in shared]
    elif charged_seq >= period.earlier_seq:
        sums += [account.earlier for account in shared]
    for spent in sums:
        spent["usd"] = spent.get("usd", 0) + nano_usd


def apply_costs(state: FleetState, run: RunState, entry: Entry) -> None:
    """Charges an event's costs.

    A correction is charged only what it adds: it never frees budget.
    """
    data, counted = entry.data, entry.counted or {}
    amounts: dict[str, float] = {}
    for name in data:
        if resource := _RESOURCE_OF.get(name):
            amounts[resource] = amounts.get(resource, 0) + max(data[name] - counted.get(name, 0), 0)
    if entry.type == "reservation.settled":
        del amounts["usd"]
    elif entry.type == "action.done" and data.get("action") in run.settled:
        settled = run.settled.pop(data["action"])
        amounts["usd"] = max(amounts.get("usd", 0) - settled.nano_usd, 0)
    if amounts:
        charge(state, run, amounts)


def reserve(state: FleetState, run: RunState, action: str, tool: str, nano_usd: int) -> None:
    run.reservations[action] = Reservation(nano_usd, tool, state.now)
    for account in _accounts(state, run):
        account.held += nano_usd
    state.wake(run, state.now + micros(state.rules.policy.budget.overdue_minutes))


def release(state: FleetState, run: RunState, action: str) -> None:
    if reservation := run.reservations.pop(action, None):
        for account in _accounts(state, run):
            account.held -= reservation.nano_usd


def reassign(state: FleetState, run: RunState, agent: str, root: str | None) -> None:
    """Moves a run to another agent or parent.

    A run can be told its agent or parent late. What it has reserved moves with it.
    """
    held = sum(reservation.nano_usd for reservation in run.reservations.values())
    for account in _accounts(state, run) if held else ():
        account.held -= held
    run.agent, run.root = agent, root
    for account in _accounts(state, run) if held else ():
        account.held += held
