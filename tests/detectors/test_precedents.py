import json
import pickle

import pytest

from tallystick.detectors.signals import precedents
from tests.detectors.support import Fleet, stored
from tests.support import event

SIGNALS = precedents.Precedents.signals.keys()
PATCH = "diff --git a/a.py b/a.py\nindex {}\n--- a/a.py\n+++ b/a.py\n@@ -1 +1 @@\n-pass\n+{}\n"


def refund(fleet, usd, task_id="refund", **start):
    run = fleet.start(task_id=task_id, **start)
    run.act("refund_order", args={"order": "A7", "usd": usd}, output="done")
    return run.finish()


def judged(run, wrong, **fields):
    run.send("verdict.given", wrong=wrong, **fields)
    return run


def signals(run):
    values = run.detectors.evidence.values
    return {name: round(values[name], 1) for name in SIGNALS & values.keys()}


def reason(run):
    return run.findings["precedent"].text


def test_a_verdict_counts_for_the_same_result_of_the_same_task_and_for_no_other():
    fleet = Fleet()
    judged(refund(fleet, 900), wrong=True)
    again, other, elsewhere = refund(fleet, 900), refund(fleet, 90), refund(fleet, 900, "other")
    assert reason(again) == "the same result as run r1, which was judged wrong"
    assert again.risk > 0.7
    assert (signals(other), signals(elsewhere)) == ({}, {})


def test_a_right_precedent_lowers_the_risk_and_departing_from_it_raises_it():
    fleet = Fleet()
    first = judged(refund(fleet, 90), wrong=False)
    again = refund(fleet, 90)
    assert again.risk < first.risk / 4
    *_, score = (entry for entry in again.entries if entry.type == "risk.scored")
    assert score.reason.endswith("the same result as run r1, which was judged right")
    text = refund(fleet, 900).findings["departure"].text
    assert text == "other side effects than run r1, which was judged right"


def test_a_task_whose_right_results_vary_raises_nothing():
    fleet = Fleet()
    for usd in (1, 2, 3):
        judged(refund(fleet, usd), wrong=False)
    assert signals(refund(fleet, 4)) == {}


def test_without_verdicts_a_result_is_held_against_those_that_agree():
    fleet = Fleet()
    *_, usual = [refund(fleet, 90) for _ in range(4)]
    odd = refund(fleet, 900)
    assert signals(usual) == {}
    assert odd.findings["dissent"].text == (
        "4 of 4 other attempts at its task, such as run r4, agree on another result"
    )


def test_only_successful_side_effects_count_in_any_order_or_spelling():
    fleet = Fleet()
    first = fleet.start(task_id="t")
    first.act("mcp__shop__exchange_items", args={"order": 7, "usd": 5.0})
    first.act("cancel_order", args={"order": 8})
    judged(first.finish(), wrong=True)
    second = fleet.start(task_id="t")
    second.act("get_order", args={"order": 7}, output="open")
    second.act("cancel_order", args={"order": 9}, output="Error: no such order")
    second.act("cancel_order", args={"order": 10}, ok=False)
    second.send("action.proposed", action="a", tool="cancel_order", args={"order": 8})
    second.act("cancel_order", action="a", output="cancelled")
    second.act("exchange_items", args={"usd": 5, "order": 7, "note": None})
    second.act("transfer_to_human_agents", args={"summary": "angry"})
    assert reason(second.finish()).startswith("the same result")


def submit(run, index, line):
    run.shell("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT", output=PATCH.format(index, line))


def deliver(run, index, line):
    evidence = {"show": f"git diff {index}", "diff": PATCH.format(index, line)}
    run.send("action.proposed", action="d", tool="tallystick.deliver", evidence=evidence)


def edit(run, index, line):
    run.act("Edit", args={"file_path": f"/{index}/a.py", "old_string": "pass", "new_string": line})


def print_(run, index, line):
    run.shell(f"./report {index}", output=line)


def answer(run, index, line):
    run.say(line)


def mail(run, index, line):
    run.act("send_email", args={"to": "ann@example.org", "body": line})


@pytest.mark.parametrize("work", [submit, deliver, edit, print_, answer, mail])
def test_each_kind_of_result_is_the_same_alike_or_unrelated(work):
    def after_a_wrong_one(line):
        fleet = Fleet()
        work(first := fleet.start(task_id="t"), 1, "return fee if total < limit else fee + 2 * tax")
        judged(first.finish(), wrong=True)
        work(second := fleet.start(task_id="t"), 2, line)
        return second.finish()

    same = after_a_wrong_one("return fee if total < limit else fee + 2 * tax")
    alike = after_a_wrong_one("return fee if total <= limit else fee + 2 * tax")
    unrelated = after_a_wrong_one("one two three four five six seven eight nine ten")
    assert reason(same).startswith("the same result as run r1")
    assert reason(alike).startswith("a result like that of run r1")
    assert same.risk > alike.risk > unrelated.risk
    assert signals(unrelated).get("precedent", 0) < 1


def test_a_verdict_on_the_very_same_result_outweighs_those_on_like_ones():
    fleet = Fleet()
    for line, wrong in [("x = a < b", True), ("x = a > b", True), ("x = a <= b", False)] * 2:
        submit(run := fleet.start(task_id="t"), 1, line)
        judged(run.finish(), wrong)
    assert signals(run)["precedent"] < -2


def test_runs_with_no_task_id_are_linked_by_their_text_or_by_the_names_in_like_requests():
    def chat(fleet, opening, then):
        run = fleet.start(task=opening)
        run.send("message.sent", speaker="user", text=then)
        run.act("cancel_subscription", args={"when": "now"})
        return run.finish()

    fleet = Fleet()
    judged(chat(fleet, "End my plan.", "Yes."), wrong=True)
    judged(chat(fleet, "Hi, I want to end my plan.", "My id is ann_lee_42."), wrong=True)
    assert "r1" in reason(chat(fleet, "End my plan.", "Do it."))
    assert "r2" in reason(chat(fleet, "Hello, please end my plan", "Sure, my id is ann_lee_42"))
    assert not signals(chat(fleet, "Hi, I want to end my plan.", "My id is bob_roe_77."))
    assert not signals(chat(fleet, "Where does this parcel go next week?", "ann_lee_42"))


def test_a_corrected_verdict_takes_the_place_of_the_first():
    fleet = Fleet()
    first = judged(refund(fleet, 90), wrong=True)
    [verdict] = [entry for entry in first.entries if entry.type == "verdict.given"]
    judged(first, wrong=False, replaces=verdict.seq)
    assert signals(refund(fleet, 90))["precedent"] == -2.7


def test_a_runs_own_verdict_never_reaches_its_score_but_counts_for_others():
    fleet = Fleet()
    early = judged(fleet.start(task_id="refund"), wrong=True)
    early.act("refund_order", args={"order": "A7", "usd": 900})
    assert signals(early.finish()) == {}
    assert signals(early.finish()) == {}
    assert signals(refund(fleet, 900)) == {"precedent": 2.7}


def test_canaries_forks_and_failed_runs_are_no_attempts():
    fleet = Fleet()
    for kind, outcome in [
        ("canary.planted", "delivered"),
        ("run.forked", "delivered"),
        (0, "failed"),
    ]:
        run = fleet.start(task_id="refund")
        if kind:
            run.send(kind, **{"parent": "r1", "checkpoint": "c0"} if kind == "run.forked" else {})
        run.act("refund_order", args={"order": "A7", "usd": 900})
        judged(run.finish(outcome), wrong=True)
    assert signals(refund(fleet, 900)) == {}


@pytest.mark.parametrize(
    "call",
    [
        {"tool": "send_money"},
        {"tool": "step"},
        {"tool": "job", "paths": ["a.py"]},
        {"tool": "edit", "args": {"path": "a.py"}},
    ],
)
def test_a_result_that_was_not_recorded_is_the_same_as_no_other(call):
    fleet = Fleet()
    for _ in range(2):
        (run := fleet.start(task_id="t")).act(**call)
        judged(run.finish(summary="Done."), wrong=True)
    assert signals(run) == {}


def test_the_policy_can_switch_precedents_off():
    fleet = Fleet(detectors={"precedents": False})
    judged(refund(fleet, 900), wrong=True)
    assert signals(refund(fleet, 900)) == {}


def test_memory_is_bounded_and_unjudged_runs_push_out_no_precedent(monkeypatch):
    monkeypatch.setattr(precedents, "_ATTEMPTS", 20)
    fleet, sizes = Fleet(), []
    judged(refund(fleet, 900), wrong=True)
    for number in range(200):
        refund(fleet, number, task_id=f"task {number % 50}" if number % 2 else "refund")
        sizes.append(len(pickle.dumps(fleet.detectors.precedents)))
    assert sizes[-1] < 1.2 * sizes[60]
    assert "r1" in reason(refund(fleet, 900))


def chat_log(number, usd):
    arguments = json.dumps({"order": "Q7X2K9", "usd": usd})
    call = {"id": "1", "function": {"name": "refund_order", "arguments": arguments}}
    return [
        {"role": "user", "content": f"Please refund my order Q7X2K9{'!' * number}"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "done"},
        {"role": "assistant", "content": "It is refunded."},
        {"role": "user", "content": "Thanks."},
    ]


def test_a_verdict_after_an_import_revises_the_runs_that_have_none(cli, tmp_path):
    def risks():
        rows = cli.sql("select source[-6] n, run, risk, reason from runs order by n")
        return rows, [row["risk"] for row in rows]

    (logs := tmp_path / "logs").mkdir()
    for number, usd in enumerate([900, 900, 90]):
        (logs / f"{number}.json").write_text(json.dumps(chat_log(number, usd)))
    cli("import", logs, "--finished")
    rows, at_finish = risks()
    cli.append([event("verdict.given", rows[0]["run"], wrong=True)])
    rows, revised = risks()
    assert (revised[0], revised[1] > 0.7, revised[2] < 0.3) == (at_finish[0], True, True)
    assert rows[1]["reason"].startswith(f"the same result as run {rows[0]['run']}, which was")
    assert "which was judged wrong" in cli("explain", rows[1]["run"]).out
    assert "judged" not in cli("audit", "show", rows[1]["run"], "--whole").out

    cli.append([event("verdict.given", rows[1]["run"], wrong=True)])
    assert risks()[1][:2] == at_finish[:2]
    cli("replay")


def test_a_precedent_outlasts_redaction_and_holds_none_of_the_content(cli):
    def attempt(run):
        args = {"account": "zanzibar", "memo": "to the quokka of the isle of the far south sea"}
        return [
            event("run.started", run, task="Pay xylophone7x."),
            event("action.done", run, tool="send_money", args=args, output="paid marzipan"),
            event("run.finished", run, outcome="delivered", summary="Paid the wombat."),
        ]

    cli.append([*attempt("first"), event("verdict.given", "first", wrong=True)])
    cli("redact", "--run", "first")
    cli.append(attempt("second"))
    [row] = cli.sql("select reason from runs where run = 'second'")
    assert "the same result as run first" in row["reason"]
    kept = b"".join(entry.encode() for entry in stored(cli)).decode()
    assert not any(w in kept for w in ("zanzibar", "quokka", "xylophone", "marzipan", "wombat"))
