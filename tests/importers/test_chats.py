"""Chats under any key, many to a file, and how they are finished."""

import json

import pytest

from tallystick.importers.collect import read_runs
from tests.importers.logs import chat, events_of, write
from tests.support import shared

ONE, TWO = chat("a"), chat("b", "c")
ANSWER, THANKS = {"role": "assistant", "content": "Booked."}, {"role": "user", "content": "Bye."}
LAYOUTS = {
    "traj": json.dumps([{"task_id": 0, "reward": 1, "traj": chat} for chat in (ONE, TWO)]),
    "trials alike": json.dumps([{"trial": 0, "traj": ONE}, {"trial": 1, "traj": [*ONE, *TWO[3:]]}]),
    "any key": "\n".join(json.dumps({"rollout": c, "expected": chat(*"xyz")}) for c in (ONE, TWO)),
    "a list a line": "\n".join(map(json.dumps, (ONE, TWO))),
    "a list of lists": json.dumps([ONE, TWO], indent=1),
    "by name": json.dumps({"first": ONE, "second": TWO}),
    "envelopes in one": json.dumps({"simulations": [{"messages": ONE}, {"messages": TWO}]}),
    "lists in one": json.dumps({"model": "gpt-5", "chats": [ONE, TWO]}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_two_chats_in_a_file_are_two_runs(tmp_path, layout):
    (log := tmp_path / "log").write_text(LAYOUTS[layout])
    calls = {
        run[0]["run"]: sum(event["type"] == "action.done" for event in run)
        for run in read_runs(log)
    }
    assert sorted(calls.values()) == [1, 2]


def test_finished_ends_every_chat_of_a_file(cli, tmp_path):
    chats = [
        {"task_id": "thanked", "traj": [*ONE, ANSWER, THANKS]},
        {"task_id": "cut", "traj": TWO},
    ]
    log = write(tmp_path / "log.json", chats)
    query = "select task_id, outcome, state from runs order by 1"
    assert "--finished" in cli("import", log).out
    assert [row["outcome"] for row in cli.sql(query)] == [None, None]
    for fleet in ("default", "new"):
        cli("import", log, "--finished", "--fleet", fleet)
    ended = {tuple(row.values()) for row in cli.sql(query)}
    assert ended == {("cut", "failed", "finished"), ("thanked", "delivered", "finished")}
    assert " 0 new events" in cli("import", log, "--finished").out


def test_the_longest_log_of_a_chat_says_how_it_ended(cli, tmp_path):
    logs = [[*ONE, ANSWER, THANKS], [*ONE, ANSWER, THANKS, *TWO[1:]]]
    cli("import", *(write(tmp_path / f"{len(log)}.json", log) for log in logs), "--finished")
    assert cli.sql("select outcome from runs") == [{"outcome": "failed"}]


@pytest.mark.parametrize(
    ("reason", "outcome"), [("user_stop", "delivered"), ("max_steps", "failed")]
)
def test_a_stated_reason_ends_a_chat(tmp_path, reason, outcome):
    envelope = {"messages": [*ONE, ANSWER, THANKS], "duration": 3, "termination_reason": reason}
    [end] = events_of(write(tmp_path / "log.json", envelope), "run.finished")
    assert end["outcome"] == outcome


def test_transcripts_in_a_judges_prompt_are_runs_without_the_judgment():
    runs = list(read_runs(shared("traces") / "tau2-judge" / "runs.tar.xz"))
    events = [event for run in runs for event in run]
    assert len({event["run"] for event in events}) == 278
    assert sum(event["type"] == "action.done" for event in events) == 4874
    assert not any(word in json.dumps(events) for word in ("Judging instr", "judge_verdict"))


def test_a_chat_goes_on_in_a_restored_backup(cli, tmp_path):
    cli("import", write(tmp_path / "log.json", chat("a", "b")))
    cli("backup", tmp_path / "backup")
    restored = type(cli)(tmp_path / "backup")
    restored("import", write(tmp_path / "log.json", chat("a")))
    assert restored.sql("select tool_calls from runs") == [{"tool_calls": 2}]
