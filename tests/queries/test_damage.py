"""One damaged fleet stops no read of another, and never passes for an empty one."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from tallystick.ledger.errors import DamagedFleetError
from tallystick.queries.catalog import VIEWS
from tallystick.queries.database import Database
from tests.server.support import serving
from tests.support import Cli, event

DAMAGE = {
    "cut": "UPDATE entries SET body = substr(body, 1, 40)",
    "missing": "DELETE FROM entries",
    "another amount": "UPDATE entries SET body = replace(body, '1000000000', '9000000000')",
}


def damage(cli, statement):
    with closing(sqlite3.connect(cli.ledger / "log.db")) as db, db:
        assert db.execute(f"{statement} WHERE id = 'cost-a'").rowcount == 1


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    cli = Cli(tmp_path_factory.mktemp("two") / "ledger")
    for fleet, usd in (("a", 1), ("b", 2)):
        where = {"run": f"run-{fleet}", "fleet": fleet}
        cli.append(
            [
                event("action.done", id=f"cost-{fleet}", tool="ls", usd=usd, output="x", **where),
                event("action.proposed", action="pay", tool="refund", **where),
            ]
        )
    return cli.ledger


@pytest.fixture
def two(cli, recorded):
    shutil.copytree(recorded, cli.ledger)
    return cli


@pytest.mark.parametrize("kind", DAMAGE)
def test_the_report_shows_the_sound_fleet_and_names_the_other(two, kind):
    damage(two, DAMAGE[kind])
    report = two("report", "--format", "json", code=1).json()
    assert [(row["fleet"], row["spend"]["usd"]) for row in report["fleets"]] == [("b", 2)]
    assert [row["fleet"] for row in report["damaged"]] == ["a"]


def test_commands_work_on_the_sound_fleet_and_refuse_the_other(two, tmp_path):
    damage(two, DAMAGE["cut"])
    assert "Left out" not in two("report", "--fleet", "b").out
    assert "run-b" in two("inbox", "--fleet", "b").out
    assert "run-b" in two("inbox", code=1).out
    assert "Left out" in two("report", "--format", "html", code=1).out
    for words in (["report", "--fleet", "a"], ["explain", "run-a"], ["audit"], ["evaluate"]):
        result = two(*words, code=1)
        assert "'a' is damaged" in result.err and not result.out
    two("explain", "run-b")
    two("approve", "run-b", "pay")
    two("export", "--fleet", "b", "--output", tmp_path / "b.jsonl")
    two("export", "--fleet", "a", "--output", tmp_path / "a.jsonl", code=1)
    sealed = two("seal", code=1)
    assert "fleet a is damaged" in sealed.err and sealed.out


def test_a_query_fails_only_if_it_needs_the_damaged_fleet(two, ledger):
    damage(two, DAMAGE["cut"])
    with Database(ledger.reader()) as database:
        sound = " UNION ALL ".join(f"SELECT count(*) FROM {v} WHERE fleet = 'b'" for v in VIEWS)
        assert database.frame(sound).height == len(VIEWS)
        for query in (
            "SELECT sum(usd) FROM spend WHERE fleet != 'a'",
            "SELECT sum(usd) FROM runs JOIN inbox USING (fleet, run) WHERE fleet = 'b'",
        ):
            assert database.frame(query).item() == 2
        for query in (
            "SELECT sum(usd) FROM runs",
            "SELECT count(*) FROM entries",
            "SELECT DISTINCT fleet FROM fleets",
            "FROM inbox WHERE fleet = 'a'",
            "FROM spend WHERE run = 'run-a'",
            "SELECT run FROM runs ORDER BY usd DESC LIMIT 1",
        ):
            with pytest.raises(DamagedFleetError, match="'a' is damaged"):
                database.frame(query)


def test_damaged_content_stops_only_the_queries_that_read_it(two):
    damage(two, "UPDATE entries SET content = substr(content, 1, 20)")
    assert two.sql("SELECT sum(usd) AS usd FROM runs") == [{"usd": 3}]
    assert two.sql("SELECT 1 FROM contents WHERE fleet = 'b'")
    assert "'a' cannot be read" in two("sql", "SELECT count(*) FROM contents", code=1).err


def test_the_server_and_its_mirrors_serve_the_sound_fleet(two):
    damage(two, DAMAGE["cut"])
    with serving(two.ledger) as site:
        assert site.get("/health") == {"status": "degraded", "damaged_fleets": 1}
        page = site.get("/console/inbox")
        assert (page["fleet"], page["damaged"], len(page["items"])) == ("b", ["a"], 1)
        assert [row["fleet"] for row in site.get("/v1/report")["damaged"]] == ["a"]
        for path in ("/v1/report", "/v1/policy", "/console/fleet"):
            assert "damaged" in site.get(path, status=500, fleet="a")["error"]
        assert site.sql("SELECT usd FROM runs WHERE fleet = 'b'") == [{"usd": 2}]
        metrics = site.http.get("/metrics").text
        assert 'fleet_damaged{fleet="a"} 1' in metrics and 'spend_usd{fleet="b"} 2' in metrics
        assert 'spend_usd{fleet="a"}' not in metrics

        assert "run-b" in site.cli("inbox", "--fleet", "b").out
        assert "'a' is damaged" in site.cli("sql", "SELECT count(*) FROM runs", code=1).err
        token = site.token("only-b", "reviewer", "b")
        assert "damaged" not in site.get("/v1/report", token)
        assert site.get("/console/fleet", token)["damaged"] == []


def test_the_webhook_goes_on_with_the_sound_fleet(two, ledger):
    from tallystick.server.log_reads import LogReads

    damage(two, DAMAGE["cut"])
    alerts, _ = LogReads(ledger).alerts({})
    assert [(alert["fleet"], alert["type"]) for alert in alerts] == [("b", "approval.requested")]
