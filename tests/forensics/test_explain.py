import subprocess
from contextlib import closing

from tallystick.ledger.entry import Entry
from tallystick.render.narration import narrate
from tallystick.streams.client.connect import connect
from tests.forensics.conftest import MARKUP
from tests.support import event


def explained(cli, *words):
    return cli("explain", *words, "--format", "json").json()


def test_it_finds_the_signal_the_last_good_checkpoint_and_what_is_suspect(night):
    incident = explained(night, "r")
    assert incident["first_signal"]["id"] == "alarm"
    assert incident["last_good_checkpoint"]["ref"] == "a" * 40
    assert incident["suspect_files"] == ["src/again.py", "src/downstream.py", "src/slip.py"]
    assert {run["run"] for run in incident["relatives"]} == {"r/fork-1", "child", "grandchild"}
    costs = {row["purpose"]: row["usd"] or row["human_minutes"] for row in incident["spend"]}
    assert costs == {"work": 0.75, "fork": 1, "review": 2}


def test_it_says_who_approved_what_under_which_policy(night):
    text = night("explain", "r").out
    assert 'proposed deploy {"to": "production"}' in text
    assert "edited by on-call, allowed at entry" in text
    assert "under the policy of entry 0" in text
    assert '{"to": "staging"}' in text


def test_a_run_as_of_an_event_an_entry_or_a_time(night):
    times = ["2026-03-01T02:07:30Z", "2026-03-01 11:07:00+09:00"]
    then = explained(night, "r", "--as-of", "slip")
    now = then["standing"]
    assert (now["steps"], now["band"], now["state"], now["checkpoint"]) == (
        2,
        "low",
        "running",
        "sound",
    )
    assert then["relatives"] == []
    assert all(explained(night, "r", "--as-of", when) == then for when in [then["as_of"], *times])


def test_as_of_an_event_takes_in_its_decisions(night):
    assert explained(night, "r", "--as-of", "alarm")["standing"]["state"] == "paused"
    assert "had not begun" in night("explain", "r", "--as-of", "2020-01-01T00:00Z", code=1).err
    assert "--as-of takes" in night("explain", "r", "--as-of", "teatime", code=2).err


def test_a_wrong_run_that_nothing_noticed_has_no_good_checkpoint_but_by_its_onset(cli):
    cli.append(
        [
            event("checkpoint.taken", checkpoint="early"),
            event("check.done", suite="tests", passed=True),
            event("action.done", tool="edit", id="onset"),
            event("checkpoint.taken", checkpoint="late"),
            event("check.done", suite="tests", passed=True),
            event("run.finished", outcome="delivered"),
            event("verdict.given", wrong=True),
        ]
    )
    assert "the whole run is suspect" in cli("explain", "r").out
    for onset in ("onset", 1):
        cli.append([event("verdict.given", wrong=True, onset=onset)])
        assert explained(cli, "r")["last_good_checkpoint"]["text"] == "checkpoint early"


def test_the_difference_between_branches_starts_where_they_parted(night):
    difference = explained(night, "r", "--diff", "r/fork-1")
    assert difference["files_only_in"] == [["src/slip.py"], ["src/again.py"]]
    assert [side["steps"] for side in difference["branches"]] == [1, 1]
    assert (
        "Written only by r/fork-1: src/again.py" in night("explain", "r", "--diff", "r/fork-1").out
    )


def test_the_difference_includes_git_when_the_checkpoints_are_here(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    subprocess.run([*git, "init", "--quiet"], check=True)
    for run in ("one", "other"):
        (tmp_path / "a.txt").write_text(f"{run}\n")
        subprocess.run([*git, "add", "a.txt"], check=True)
        subprocess.run([*git, "commit", "--quiet", "-m", run], check=True)
        ref = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
        cli.append([event("checkpoint.taken", run, checkpoint="c", ref=ref)])
    assert "-one\n+other" in cli("explain", "one", "--diff", "other").out


def test_users_text_stays_text_and_redacted_text_stays_gone(night):
    page, text = night("explain", "r", "--format", "html").out, night("explain", "r", "--all").out
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert "http" not in page.replace("http-equiv", "")
    assert "\x1b" not in page + text
    night("redact", "--containing", MARKUP[:20])
    text = night("explain", "r", "--all").out
    assert "pwned" not in text
    assert "[redacted]" in text


def test_a_search_that_found_nothing_is_neither_failed_nor_suspect(cli):
    def ran(command):
        return event("action.done", id=command, tool="bash", args={"command": command}, exit_code=1)

    cli.append([ran("grep x a"), ran("make"), event("check.done", suite="tests", passed=False)])
    incident = explained(cli, "r")
    assert incident["standing"]["failed_steps"] == 1
    assert [row["id"] for row in incident["suspect"]] == ["make"]


def test_an_unknown_or_ambiguous_run(night):
    assert "no run nobody" in night("explain", "nobody", code=1).err
    night.append([event("run.started", fleet="other", source="logs/r.json")])
    assert "--fleet" in night("explain", "r", code=2).err
    assert explained(night, "r.json")["fleet"] == "other"


def test_the_first_signal_has_its_date_and_an_alarm_names_its_check_once(night):
    for form in ("text", "html"):
        assert "First signal (UTC, on 2026-03-01)" in night("explain", "r", "--format", form).out
    [alarm] = [row for row in explained(night, "r")["timeline"] if row["type"] == "band.changed"]
    assert alarm["text"].count("golden") == 1
    assert not alarm["text"].endswith((":", " "))


def test_costs_forks_and_halts_are_told_in_words(cli):
    usage = {"input_tokens": 90_000, "output_tokens": 40, "usd": 2.5, "cpu_seconds": 3}
    cli.append(
        [
            event("usage.recorded", id="dear", model="m", **usage),
            event("run.forked", "f", parent="r", checkpoint="c"),
            event("fork.finished", "f", passed=False, summary={"text": "it hung", "log": "…"}),
            event("reservation.settled", action="pay", usd=1.5, reviewer="ann"),
            event("run.finished", outcome="halted", summary={"text": "no budget", "base": "a"}),
        ]
    )
    text = cli("explain", "r", "--all").out
    assert "fork FAILED: it hung\n" in text
    assert "finished, halted: no budget\n" in text
    assert "ann settled pay at $1.5000\n" in text
    assert "{" not in text
    with closing(connect(cli.ledger)) as ledger:
        dear = Entry.decode(ledger.reader().find("default", "dear").body)
    assert narrate(dear, {}) == "usage of m: 90,000 tokens in, 40 tokens out, $2.5000, 3.0 s CPU"


def test_a_verdict_from_before_its_run_began_does_not_count(cli):
    cli.append(
        [
            event("verdict.given", wrong=True),
            event("action.done", tool="edit", paths=["a.py"]),
            event("run.finished", outcome="delivered"),
        ]
    )
    incident = explained(cli, "r")
    assert incident["standing"]["wrong"] is None
    assert (incident["troubled"], incident["suspect"]) == (False, [])


def test_as_of_gives_a_cost_as_it_was_known_before_its_correction(cli):
    costs = {"first": 3, "corrected": 5}
    cli.append([event("usage.recorded", id=name, key="k", usd=usd) for name, usd in costs.items()])
    for name, usd in costs.items():
        assert [row["usd"] for row in explained(cli, "r", "--as-of", name)["spend"]] == [usd]


def test_a_checkpoint_that_passed_after_the_trouble_began_is_called_suspect(cli):
    cli.append(
        [
            event("check.done", suite="golden", passed=False),
            event("checkpoint.taken", checkpoint="late"),
            event("check.done", suite="tests", passed=True),
        ]
    )
    assert [row["text"] for row in explained(cli, "r")["suspect_checkpoints"]] == [
        "checkpoint late"
    ]
    assert "1 checkpoint passed its checks, but is suspect" in cli("explain", "r").out


def test_a_shadow_run_says_what_the_gate_would_have_done(cli):
    policy = {"id": "p", "type": "policy.set", "policy": {"gate": {"shadow": True}}}
    cli.append([policy, event("action.proposed", action="a", tool="deploy")])
    text = cli("explain", "r").out
    assert "Shadow mode: its decisions were recorded, and not enforced." in text
    assert "gate: would ask deploy (not enforced)" in text
