"""`import --tag`, and what it does to runs that the ledger already has."""

import json

import pytest

from tests.support import event, ndjson

CHAT = [{"role": "user", "content": "Hello?"}, {"role": "assistant", "content": "Hello."}]
RUNS = "SELECT tags, usd, last_event_at, state FROM runs ORDER BY usd"


def test_importing_again_retags_the_runs_and_counts_nothing_twice(cli, tmp_path):
    logs = tmp_path / "logs"
    logs.mkdir()
    (logs / "chat.json").write_text(json.dumps(CHAT))
    native = [
        event("run.started", tags=["own", "team=log"]),
        event("usage.recorded", usd=1),
        event("run.forked", "fork", parent="r", checkpoint="c"),
        event("usage.recorded", "fork", usd=2),
    ]
    (logs / "native.jsonl").write_text(ndjson(native))

    assert "Tagged     3 runs" in cli("import", logs, "--tag", "team=a", "--tag", "ci=true").out
    first = cli.sql(RUNS)
    tags = ["ci=true", "team=a"]
    assert [row["tags"] for row in first] == [["own", *tags], ["own", *tags], tags]

    for words in ([], ["--tag", "team=a"]):
        assert "Recorded   0 new events" in cli("import", logs, *words).out
    cli("import", logs, "--tag", "team=b=c")
    teams = "SELECT value, count(*) AS runs FROM run_tags WHERE name = 'team' GROUP BY 1"
    assert cli.sql(teams) == [{"value": "b=c", "runs": 3}]
    cli("import", logs, "--tag", "team=a")
    assert cli.sql(RUNS) == first
    cli("replay")


@pytest.mark.parametrize(
    "command", [["import", "-"], ["run", "true"], ["hook", "install", "codex"]]
)
@pytest.mark.parametrize("tags", [["team"], ["=a"], ["team="], ["team=a", "team=b"], ["a=\x1b"]])
def test_a_tag_is_one_name_with_one_value(cli, command, tags):
    words = [word for tag in tags for word in ("--tag", tag)]
    assert "--tag" in cli(*command[:-1], *words, command[-1], code=2).err
