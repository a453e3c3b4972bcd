"""Notices when the risk no longer says where the errors are, and falls back to a fixed schedule.

Every audit of a drawn run and every check that the governor asked for is a look at a run that
the risk had, or had not, warned of. The odds of a warning should be `lift` times as high before a
look that finds an error as before a clean one: a sequential test weighs twice that against half.
Audits alone would be too slow, and while the risk works they find mostly what it cannot see.

A clean look counts for the actions that it covers. Warned runs are checked more often, so by a
count of looks a policy that steers well would seem to raise false alarms.
"""

import math
from collections.abc import Iterator

from tallystick.governor.state import FleetState, Look, RunState, TrustRecord
from tallystick.ledger.decisions import TrustChanged
from tallystick.ledger.entry import Entry

_CLEAN_REMEMBERED = 2000
_FEWEST_CLEAN = 100


def warned(state: FleetState, risk: float) -> bool:
    return risk >= state.rules.policy.bands.medium_up


def fallen_back(state: FleetState) -> bool:
    return state.trust.lost and state.rules.policy.trust.enabled


def obeys_bands(state: FleetState) -> bool:
    return not fallen_back(state) or state.rules.policy.trust.obey_bands


def apply_look(state: FleetState, was_warned: bool, wrong: bool, steps: int) -> None:
    """`steps` are the actions since the look before."""
    trust, settings = state.trust, state.rules.policy.trust
    if not wrong:
        weight = max(1, steps)
        trust.clean += 1
        trust.clean_steps = trust.clean_steps * (1 - 1 / _CLEAN_REMEMBERED) + weight
        trust.clean_warned += (was_warned - trust.clean_warned) * weight / trust.clean_steps
    elif trust.clean >= _FEWEST_CLEAN:
        good, poor = settings.lift * 2, settings.lift / 2
        gain = math.log(_chance(trust, good, was_warned) / _chance(trust, poor, was_warned))
        trust.doubt = min(max(trust.doubt - gain, 0.0), settings.evidence)
        trust.errors += 1
        trust.errors_warned += was_warned
        if trust.doubt == (settings.evidence if trust.lost else 0):
            trust.errors = trust.errors_warned = 0
            trust.tallies += 1


def _chance(trust: TrustRecord, lift: float, was_warned: bool) -> float:
    """Up to a factor that is the same at any lift."""
    return (lift if was_warned else 1) / (1 + trust.clean_warned * (lift - 1))


def apply_verdict(state: FleetState, run: RunState, entry: Entry) -> None:
    """Counts a drawn run's first audit as a look, and a correction in its place."""
    audit, wrong = run.audit, entry.data["wrong"]
    is_audit = entry.data.get("basis", "audit") == "audit"
    if entry.mode == "imported" or audit is None or not audit.drawn or audit.warned is None:
        return
    if audit.look is None:
        if not is_audit:
            return
    elif "replaces" in entry.data and wrong != audit.look.wrong and (is_audit or not wrong):
        _retract(state.trust, audit.warned, audit.look)
    else:
        return
    trust, steps = state.trust, run.step - run.check_step
    doubt, errors = trust.doubt, trust.errors
    apply_look(state, audit.warned, wrong, steps)
    tally = trust.tallies if trust.errors > errors else None
    audit.look = Look(wrong, steps, trust.clean, trust.doubt - doubt, tally)


def _retract(trust: TrustRecord, was_warned: bool, look: Look) -> None:
    if not look.wrong:
        fading = (1 - 1 / _CLEAN_REMEMBERED) ** (trust.clean - look.clean)
        weight = max(1, look.steps) * fading
        rest = trust.clean_steps - weight
        warned_steps = trust.clean_warned * trust.clean_steps - was_warned * weight
        trust.clean, trust.clean_steps = trust.clean - 1, max(rest, 0.0)
        trust.clean_warned = min(max(warned_steps / rest, 0.0), 1.0) if rest > 1e-9 else 0.0
    elif look.tally == trust.tallies:  # Otherwise the test has started afresh, without it.
        trust.doubt = max(trust.doubt - look.doubt, 0.0)
        trust.errors -= 1
        trust.errors_warned -= was_warned


def review(state: FleetState, run: RunState) -> Iterator[TrustChanged]:
    trust, settings = state.trust, state.rules.policy.trust
    tipped = trust.doubt == 0 if trust.lost else trust.doubt >= settings.evidence
    if tipped and settings.enabled:
        verdict = "predicts errors again" if trust.lost else "has stopped predicting errors"
        yield TrustChanged(
            run=run.name,
            reason=f"the risk {verdict}: it warned of {trust.errors_warned} of the last "
            f"{trust.errors} found, and of {trust.clean_warned:.0%} of the work found clean",
            trusted=trust.lost,
            errors=trust.errors,
            warned=trust.errors_warned,
            clean_warned=trust.clean_warned,
        )


def apply_change(state: FleetState, run: RunState, entry: Entry) -> None:
    trust = state.trust
    trust.lost = not entry.data["trusted"]
    trust.errors = trust.errors_warned = 0
    trust.tallies += 1
