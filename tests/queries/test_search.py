"""`search`, and the views with a row for each action and each file."""

import json

import pytest

from tallystick.operations.search import Search, search
from tallystick.queries.database import Database
from tallystick.streams.client.connect import connect
from tests.support import Cli, event

OUTPUT = '\x1b[31mFAILED\x1b[0m tests/test_tax.py - 100% of "C:\\rates_2" are Größe 20\nsecond line'
LONG_AGO = "2020-01-01T00:00:00Z"
EDIT = {"file_path": "/shop/src/tax.py", "old_string": "19", "new_string": "twenty"}


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    cli = Cli(tmp_path_factory.mktemp("search") / "ledger")
    again = {"tool": "bash", "key": "k", "args": {"command": "make lint"}}
    cli.append(
        [
            event("run.started", "a", root="/shop", task="Mend the tax", task_id="SHOP-7"),
            event("action.proposed", "a", action="1", tool="Edit", args=EDIT),
            event("action.done", "a", action="1", tool="Edit", ok=True),
            event("action.done", "a", **again),
            event("action.done", "a", tool="bash", args="pytest", exit_code=1, output=OUTPUT),
            event("action.done", "a", output="all clean", **again),
            event("action.proposed", "a", action="2", tool="bash", args="rm -rf /srv/data"),
            event("action.done", "b", tool="shell", args={"command": ["rm", "-f", "old.txt"]}),
            event(
                "action.done", "b", tool="save", paths=["src/tax.py", "README.md"], args="twenty"
            ),
            event("action.done", "a", fleet="other", tool="bash", args="pytest", at=LONG_AGO),
            event("canary.planted", "c", copy_of="a"),
            event("action.done", "c", tool="bash", args="pytest", paths=["src/tax.py"]),
        ]
    )
    return cli


@pytest.fixture(scope="module")
def database(recorded):
    ledger = connect(recorded.ledger)
    with Database(ledger.reader()) as database:
        yield database
    ledger.close()


def found(database, *terms, fleets=("default",), **options):
    matches = search(database, Search(*terms, **options), fleets)["matches"]
    return sorted((match["run"], match["tool"] or match["type"]) for match in matches)


def test_text_is_found_as_it_was_written_and_never_in_the_json_around_it(database):
    for text in ('100% of "C:\\rates_2"', "failed tests/test_tax", "GRÖßE", "20\nsecond"):
        assert found(database, text) == [("a", "bash")], text
    for text in ("output", "command", "1_0%", "100%%", ".*", "' OR 1=1 --", "\\n", "\ud800", "{"):
        assert found(database, text) == [], text
    assert found(database, "failed tests", match_case=True) == []
    assert found(database, "rm -f old.txt") == [("b", "shell")]
    assert found(database, "shop-7") == [("a", "run.started")]


def test_a_path_finds_the_calls_that_wrote_it_and_narrows_a_text(database):
    assert found(database, path="src/*.py") == [("a", "Edit"), ("b", "save")]
    assert found(database, path="*.txt") == [("b", "shell")]
    assert found(database, path="/srv/") == []
    assert found(database, "twenty", "tax.py") == [("a", "Edit"), ("b", "save")]
    assert found(database, "twenty", "*.md") == [("b", "save")]


def test_fleets_and_times_narrow_it_and_a_canary_stays_hidden(database):
    assert found(database, "pytest", fleets=None) == [("a", "bash")] * 2
    [old] = search(database, Search("pytest", until=1_600_000_000 * 10**6), None)["matches"]
    assert old["fleet"] == "other"


def test_a_short_list_counts_what_it_leaves_out(database):
    result = search(database, Search("tax", runs=1, each=1), ["default"])
    assert (len(result["matches"]), result["entries"], result["runs"]) == (1, 4, 2)


def test_the_command_names_each_entry(recorded):
    [match] = recorded("search", "größe", "--format", "json").json()
    [entry] = recorded.sql(f"FROM contents WHERE fleet = 'default' AND seq = {match['seq']}")
    assert (match["run"], json.loads(entry["content"])["output"]) == ("a", OUTPUT)
    assert match["excerpt"] == 'FAILED tests/test_tax.py - 100% of "C:\\rates_2" are Größe 20'
    assert "bash failed: FAILED" in recorded("search", "größe").out
    assert "bash proposed: rm -rf /srv/data" in recorded("search", "--", "-rf").out
    assert recorded("search", "nowhere", "--format", "json").json() == []
    recorded("search", code=2)
    recorded("search", "x", "--since", "1d", "--until", "2d", code=2)
    recorded("search", "x", "--fleet", "misspelt", code=1)


def test_redacted_content_is_gone_from_search_and_actions(cli):
    cli.append([event("action.done", tool="bash", args="echo secret > a.txt")])
    assert len(cli("search", "secret", "--format", "json").json()) == 1
    cli("redact", "--containing", "secret")
    result = cli("search", "secret", "--format", "json")
    assert (result.json(), "redacted" in result.err) == ([], True)
    assert cli.sql("SELECT command, paths FROM actions") == [{"command": None, "paths": ["a.txt"]}]


def test_each_call_is_one_action_in_its_place(database):
    rows = database.rows(
        "SELECT step, tool, command, args ->> 'new_string', left(output, 3), decision, done, "
        "failed FROM actions WHERE fleet = 'default' AND run = 'a' ORDER BY step"
    )
    assert [tuple(row.values()) for row in rows] == [
        (1, "Edit", None, "twenty", None, "allow", True, False),
        (2, "bash", "make lint", None, "all", None, True, False),
        (3, "bash", "pytest", None, "\x1b[3", None, True, True),
        (None, "bash", "rm -rf /srv/data", None, None, "ask", False, None),
    ]


def test_files_are_those_that_calls_wrote(database):
    rows = database.rows("SELECT run, step, path, deleted FROM files ORDER BY ALL")
    assert [tuple(row.values()) for row in rows] == [
        ("a", 1, "src/tax.py", False),
        ("b", 1, "old.txt", True),
        ("b", 2, "README.md", False),
        ("b", 2, "src/tax.py", False),
    ]
