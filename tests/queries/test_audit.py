import pytest

from tallystick.queries.database import Database
from tallystick.queries.material import audit_material
from tests.support import event


def delivery(run, fleet="default", **finish):
    return [
        event("run.started", run, fleet=fleet, task=f"Task of {run}", agent="a"),
        event("action.proposed", run, fleet=fleet, action="a1", tool="read_file", args={"p": 1}),
        event(
            "action.done", run, fleet=fleet, action="a1", tool="read_file", output="x" * 5000, usd=1
        ),
        event("claim.made", run, fleet=fleet, name="tests_pass", value=True),
        event("run.finished", run, fleet=fleet, outcome="delivered", summary="Done.", **finish),
    ]


@pytest.fixture
def cli(cli, tmp_path):
    (tmp_path / "policy.toml").write_text("[audit]\nrate = 1\n")
    events = [*delivery("one", at="2026-03-01T00:00Z"), *delivery("two", at="2026-04-01T00:00Z")]
    cli.append(events, "--policy", tmp_path / "policy.toml")
    return cli


def queue(cli, *words):
    return sorted(item["name"] for item in cli("audit", *words, "--format", "json").json())


def test_a_reviewer_reads_each_drawn_run_and_the_time_is_recorded(cli):
    result = cli("audit", "review", "--reviewer", "ann", stdin="what\n1\nw\nskip\n")
    for said in ["Task of one", "Task of two", '{"p": 1}', "characters left out", "x" * 5000]:
        assert said in result.out
    assert "Verdicts recorded: 1. Still waiting: 1." in result.out
    assert cli.sql("select reviewer, decision, minutes >= 0 timed from reviews") == [
        {"reviewer": "ann", "decision": "wrong", "timed": True}
    ]


def test_a_found_error_goes_to_someone_else_for_a_second_opinion(cli):
    cli("audit", "record", "one", "wrong", "--reviewer", "ann", "--minutes", 3, "--onset", 1)
    assert queue(cli) == ["two"]
    assert queue(cli, "list", "--confirm", "--reviewer", "ann") == []
    cli("audit", "review", "--confirm", "--reviewer", "bob", stdin="wrong\n")
    assert cli.sql(
        "select run, onset_step from audits join errors using (run) where confirmed"
    ) == [{"run": "one", "onset_step": 1}]


def test_canaries_look_like_runs_measure_the_auditor_and_count_for_nothing_else(cli, ledger):
    figures = "select runs, delivered, usd from fleets where fleet = 'default'"
    known = [event("verdict.given", "bad", fleet="known", wrong=True, by="ann")]
    cli.append([*delivery("bad", fleet="known"), *known])
    planting = cli("audit", "plant", "--fleet", "default", "--from-fleet", "known")
    assert (planting.out, "no more" in planting.err) == ("Planted: 1.\n", True)
    cli("audit", "plant", "--fleet", "default", "--from-fleet", "known", code=1)

    tickets = queue(cli, "--fleet", "default", "--reviewer", "bob")
    assert [len(ticket) for ticket in tickets] == [10] * 3
    assert len(queue(cli, "--fleet", "default", "--reviewer", "ann")) == 2
    [fleet] = cli("report", "--fleet", "default", "--format", "json").json()["fleets"]
    assert fleet["silent_errors"]["to_audit"] == []
    with Database(reader := ledger.reader()) as database:
        [canary] = database.rows("SELECT run FROM canaries")
        copy = audit_material(reader, database, "default", canary["run"])
        assert copy == audit_material(reader, database, "known", "bad")

    cli("audit", "review", "--fleet", "default", "--reviewer", "bob", stdin="r\nr\nr\n")
    assert cli.sql(
        "select judged, found, sensitivity, high from silent_errors where fleet = 'default'"
    ) == [{"judged": 2, "found": 0, "sensitivity": 0.5, "high": 2}]
    assert cli.sql(figures) == [{"runs": 2, "delivered": 2, "usd": 2}]
    cli("verify")


def test_an_estimate_can_be_held_to_a_closed_period(cli):
    cli("audit", "record", "one", "wrong")
    march = cli("audit", "estimate", "--until", "2026-03-15T00:00Z")
    assert (march.out, march.err) == ("default: 1 of 1 delivered run is wrong (100%).\n", "")
    april = cli("audit", "estimate", "--since", "2026-03-15T00:00Z", "--format", "json")
    assert [(row["estimate"], row["pending"]) for row in april.json()] == [(None, 1)]


def test_a_name_that_fits_no_run_or_several_records_nothing(cli):
    cli.append(delivery("one", fleet="other"))
    assert "no ticket or run" in cli("audit", "record", "three", "wrong", code=1).err
    assert "several fleets" in cli("audit", "record", "one", "wrong", code=1).err
    assert cli.sql("from reviews") == []


def test_a_reviewer_is_told_of_the_audits_that_are_kept_from_them(cli):
    for run in ("one", "two"):
        cli("audit", "record", run, "wrong", "--basis", "report", "--reviewer", "ann")
    assert "2 more for another --reviewer" in cli("audit", "--reviewer", "ann").err
    assert "another --reviewer" not in cli("audit", "--reviewer", "bob").err


def test_an_option_that_cannot_apply_is_refused(cli):
    search = "--rate 1% --days 1 --task-minutes 1 --review-seconds 1"
    for words, code, message in [
        ("audit estimate --since 2026-02-01T00:00Z --until 2026-01-01T00:00Z", 2, "before --until"),
        ("audit review --format json", 2, "No such option"),
        ("evaluate --fleet defualt", 1, "no fleet 'defualt'"),
        ("calibrate --fleet defualt", 1, "no fleet 'defualt'"),
        ("plan --ruled-out --days 3", 2, "leave out --days"),
        (f"plan {search} --fleet f", 2, "--ruled-out"),
    ]:
        assert message in cli(*words.split(), code=code).err
