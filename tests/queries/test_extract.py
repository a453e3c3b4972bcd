"""Extracts, read as a notebook reads them."""

import json

import duckdb
import polars as pl
import pytest

import tallystick
from tallystick.queries.catalog import VIEWS
from tests.support import event

PRIVATE = "a customer's address"


@pytest.fixture
def filled(cli):
    for fleet in ("a", "b"):
        call = {"tool": "bash", "args": {"command": f"echo {PRIVATE}"}, "output": PRIVATE}
        cli.append(
            [
                event("run.started", fleet=fleet, task=PRIVATE, tags={"team": "db"}),
                event("action.done", fleet=fleet, usd=0.1, **call),
                event("run.finished", fleet=fleet, outcome="delivered"),
            ]
        )
    return cli


def test_a_duckdb_file_has_every_view_and_neither_content_nor_keys(filled, tmp_path):
    target = tmp_path / "it's [1].duckdb"
    assert "holds no arguments" in filled("extract", target).err
    assert target.stat().st_mode & 0o077 == 0
    with duckdb.connect(target, read_only=True) as plain:
        tables = {name for (name,) in plain.execute("SHOW TABLES").fetchall()}
        text = repr([plain.execute(f"FROM {name}").fetchall() for name in tables])
        query = (
            "SELECT value, sum(usd)::DOUBLE FROM runs JOIN run_tags USING (fleet, run) GROUP BY 1"
        )
        assert plain.execute(query).fetchall() == [("db", 0.2)]
    assert tables == {*VIEWS, "extract_info"} - {"contents"}
    keys = json.loads((filled.ledger / "keys.json").read_text())
    secrets = [keys["secret"], keys["signing_seed"]]
    assert [secret for secret in [PRIVATE, *secrets] if secret in text] == []
    assert "add --replace" in filled("extract", target, code=1).err


def test_parquet_with_content_is_named_by_a_redaction_until_it_is_made_again(filled, tmp_path):
    target = tmp_path / "views"
    with tallystick.Ledger(filled.ledger) as ledger:
        rows = ledger.extract(target, fleet="a", with_content=True)
    frames = {path.stem: pl.read_parquet(path) for path in target.iterdir()}
    assert rows == {name: len(frame) for name, frame in frames.items()}
    assert {fleet for frame in frames.values() for fleet in frame["fleet"]} == {"a"}
    assert frames["runs"].select("usd", "nano_usd").rows() == [(0.1, 100_000_000)]
    assert frames["actions"]["output"].to_list() == [PRIVATE]

    redacted = filled("redact", "--run", "r", "--fleet", "a", code=None)
    assert f"the extract {target} may hold it" in redacted.out + redacted.err
    (target / "notes.txt").write_text("mine")
    filled("extract", target, "--replace")
    assert not (target / "contents.parquet").exists()
    assert (target / "notes.txt").exists()
    assert pl.read_parquet(target / "actions.parquet")["output"].to_list() == [None, None]
    redacted = filled("redact", "--run", "r", "--fleet", "b")
    assert "extract" not in redacted.out + redacted.err.replace(str(tmp_path), "")


def test_nothing_but_an_extract_is_ever_written_over(filled, tmp_path):
    (tmp_path / "notes.duckdb").write_text("mine")
    with duckdb.connect(tmp_path / "own.duckdb") as own:
        own.execute("CREATE TABLE runs AS SELECT 1")
    before = {path: path.read_bytes() for path in tmp_path.glob("*.duckdb")}
    for target in (*before, filled.ledger, filled.ledger / "log.db"):
        assert "left as it is" in filled("extract", target, "--replace", code=1).err
    assert "no such folder" in filled("extract", tmp_path / "gone" / "x.duckdb", code=1).err
    assert {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()} == before
