"""What must hold whatever arrives, in whatever order."""

from copy import deepcopy

from hypothesis import given, settings
from hypothesis import strategies as st

from tallystick.governor.decide import govern
from tallystick.governor.evolve import evolve
from tallystick.governor.state import FleetState
from tallystick.ledger.decisions import DELIVER_TOOL, FORK_TOOL
from tallystick.ledger.entry import NANO, Entry
from tests.governor.fleet import Fleet

RUN_CAP, FLEET_CAP, FLOOR = 6, 10, 4
RUNS = st.sampled_from(["r", "r", "r", "s", "r/fork-1", "r/fork-2"])
ACTIONS, ARGS = st.sampled_from("abcd"), st.sampled_from([1, 1, 1, 2])
TOOLS = st.sampled_from(["push", "push", "edit", "edit", DELIVER_TOOL, FORK_TOOL])


def move(kind, **fields):
    known = {
        name: v if isinstance(v, st.SearchStrategy) else st.just(v) for name, v in fields.items()
    }
    return st.tuples(st.just(kind), st.fixed_dictionaries({"run": RUNS, **known}))


MOVES = st.one_of(
    move("action.proposed", action=ACTIONS, tool=TOOLS, args=ARGS, estimate_usd=st.integers(0, 5)),
    move(
        "approved call",
        action=ACTIONS,
        args=ARGS,
        decision=st.sampled_from(["approve", "edit", "reject"]),
    ),
    move("review.decided", action=ACTIONS, decision="approve", reviewer="x"),
    move("action.done", action=ACTIONS, tool="edit", ok=st.booleans(), usd=st.integers(0, 1)),
    move("work"),
    move("wait", minutes=st.sampled_from([1, 11, 45, 2000, -3, -2000, 525_600, -525_600])),
    move("check.done", suite="golden", passed=st.booleans(), role="supervisor"),
    move("fork.finished", passed=st.booleans(), role="supervisor"),
    move("run.forked", parent=RUNS, checkpoint="c"),
    move(
        "directive.acknowledged",
        directive=st.integers(0, 40),
        status=st.sampled_from(["done", "skipped"]),
    ),
    st.one_of(
        *(move(f"run.{verb}", reviewer="x") for verb in ("paused", "resumed", "resumed", "halted")),
        move("run.finished", outcome=st.sampled_from(["delivered", "halted"])),
        move("run.started", agent=st.sampled_from("ab")),
        move("job.crashed"),
        move("usage.recorded", usd=RUN_CAP),
    ),
)
HISTORIES = st.lists(MOVES, min_size=15, max_size=50)
BANDS = st.sampled_from([{}, {"medium_up": 0, "medium_down": 0}, {"min_stay_steps": 0}])


def play(history, bands):
    quiet = {band: {"every_steps": 0} for band in ("low", "medium", "high")}
    fleet = Fleet(
        budget={"run_usd": RUN_CAP, "fleet_usd": FLEET_CAP},
        checks={"floor_steps": FLOOR, **quiet},
        bands=bands,
    )
    for kind, fields in history:
        if kind == "wait":
            fleet.wait(fields["minutes"])
        elif kind == "work":
            fleet.work(3, fields["run"])
        elif kind == "approved call":
            fleet.propose(fields["action"], "push", fields["run"], args=1)
            fleet.review(**fields)
            fleet.propose(fields["action"], "push", fields["run"], args=1)
        else:
            fleet.send(kind, **fields)
    return fleet


def allowed(entry):
    return entry.type == "gate.decided" and entry.data["decision"] == "allow"


@given(HISTORIES, BANDS)
def test_reservations_never_pass_a_cap(history, bands):
    held, spent = {}, {}
    for entry in play(history, bands).log:
        if entry.type in ("action.done", "usage.recorded"):
            held.pop((entry.run, entry.data.get("action")), None)
            spent[entry.run] = spent.get(entry.run, 0) + entry.data.get("nano_usd", 0)
        elif allowed(entry) and entry.data.get("reserved_nano_usd"):
            held[entry.run, entry.data["action"]] = entry.data["reserved_nano_usd"]
            own = sum(usd for (run, _), usd in held.items() if run == entry.run)
            assert own + spent.get(entry.run, 0) <= RUN_CAP * NANO
            assert sum(held.values()) + sum(spent.values()) <= FLEET_CAP * NANO


@given(HISTORIES, BANDS)
def test_no_approval_is_used_twice_or_for_other_arguments(history, bands):
    shown, approved, used, last = {}, {}, set(), None
    for entry in play(history, bands).log:
        key = entry.run, entry.data.get("action")
        last = last if entry.cause else entry
        if entry.type == "approval.requested":
            shown[key] = last.data["tool"], last.facts["args"]
        elif entry.type == "review.decided" and key in shown:
            tool, args = shown[key]
            if entry.data["decision"] == "reject":
                del shown[key]
                approved.pop(key, None)
            else:
                approved.setdefault(
                    key, (tool, entry.facts["args"] if entry.data["decision"] == "edit" else args)
                )
        elif entry.type == "approval.resolved" and entry.data["outcome"] in (
            "expired",
            "withdrawn",
        ):
            shown.pop(key, None)
            approved.pop(key, None)
        elif allowed(entry):
            assert key not in used
            used.add(key)
            if entry.data["tool"] == "push":
                assert approved.get(key) == ("push", last.facts["args"])


@given(HISTORIES, BANDS)
def test_a_halted_run_is_allowed_nothing(history, bands):
    halted = set()
    for entry in play(history, bands).log:
        if entry.data.get("kind") == "halt" or entry.data.get("outcome") == "halted":
            halted.add(entry.run)
        assert not (allowed(entry) and entry.run in halted)


@given(HISTORIES, BANDS)
def test_the_floor_holds_in_every_band(history, bands):
    unchecked, over = {"r": 0, "s": 0}, set()
    for entry in play(history, bands).log:
        if entry.type == "run.finished" or entry.data.get("kind") == "halt":
            over.add(entry.run)
        elif entry.data.get("kind") == "check":
            unchecked[entry.run] = 0
        elif entry.type == "action.done" and entry.run in unchecked.keys() - over:
            unchecked[entry.run] += 1
            assert unchecked[entry.run] <= FLOOR


@settings(max_examples=30)
@given(HISTORIES, BANDS, st.data())
def test_a_state_loaded_from_the_log_decides_as_the_one_that_wrote_it(history, bands, data):
    fleet = play(history, bands)
    stored = [Entry.decode(entry.encode()) for entry in fleet.log]
    cut = data.draw(
        st.sampled_from([n for n, entry in enumerate(stored) if not entry.cause] or [0])
    )
    loaded = FleetState("default", rules=fleet.memory.state.rules)
    for entry in stored[:cut]:
        evolve(loaded, entry)
    again = []
    for entry in stored[cut:]:
        if not entry.cause:
            again += [entry, *govern(loaded, deepcopy(entry), fleet.memory.keys.draw)]
    assert [entry.encode() for entry in again] == [entry.encode() for entry in fleet.log[cut:]]


@given(HISTORIES, st.booleans())
def test_a_deadline_fires_once_also_after_a_change_of_policy(history, shadow):
    fleet = play(history, {})
    fleet.set_policy(gate={"shadow": shadow})
    for minutes in (1, 45, 10_000):
        fleet.wait(minutes)
        size = len(fleet.log)
        fleet.wait(0)
        assert len(fleet.log) == size
