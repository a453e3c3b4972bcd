"""What `verify` finds when the stored ledger is tampered with, and what `redact` leaves."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from tallystick.ledger.content import open_content
from tallystick.ledger.tree import Frontier, leaf_hash
from tests.support import event, ndjson


def tamper(cli, statement, *parameters):
    with closing(sqlite3.connect(cli.ledger / "log.db")) as db, db:
        return db.execute(statement, parameters).fetchall()


def rebuild_head(cli):
    """What someone who knows the format would do to cover their tracks."""
    tree = Frontier()
    for seq, body in tamper(cli, "SELECT seq, body FROM entries ORDER BY seq"):
        tree.append(leaf_hash(body))
        tamper(cli, "UPDATE entries SET leaf = ? WHERE seq = ?", leaf_hash(body), seq)
    tamper(cli, "UPDATE fleets SET size = ?, frontier = ?", tree.size, tree.pack())
    tamper(cli, "DELETE FROM seals")


def files_holding(folder, text):
    return [p.name for p in folder.rglob("*") if p.is_file() and text.encode() in p.read_bytes()]


@pytest.fixture
def anchor(cli, tmp_path):
    calls = [
        event("action.done", id=f"call-{n}", tool=f"tool-{n}", output=f"output-{n}-")
        for n in range(6)
    ]
    cli.append(calls)
    path = tmp_path / "anchor"
    path.write_text(cli("seal").out)
    return path


def test_an_honest_log_verifies_as_it_grows(cli, anchor):
    assert "all match the anchor" in cli("verify", "--anchor", anchor).out
    cli.append([event("run.started", "later"), event("run.started", fleet="other")])
    result = cli("verify", "--anchor", anchor)
    assert "cannot speak for the rest" in result.out
    assert "fleet other" in result.out


@pytest.mark.parametrize("saved_as", ["utf-8-sig", "utf-16", "cp1252"])
def test_an_anchor_survives_being_saved_on_windows(cli, anchor, saved_as):
    anchor.write_bytes(anchor.read_text().replace("\n", "\r\n").encode(saved_as))
    assert "all match" in cli("verify", "--anchor", anchor).out


@pytest.mark.parametrize("marker", [b'"tool-3"', b"output-3-"])
def test_one_changed_byte_names_its_entry(cli, anchor, marker):
    path = cli.ledger / "log.db"
    stored = path.read_bytes()
    assert stored.count(marker) == 1
    path.write_bytes(stored.replace(marker, marker.replace(b"3", b"8")))
    assert "(id call-3)" in cli("verify", code=1).out


def test_a_changed_look_up_column_is_found(cli, anchor):
    tamper(cli, "UPDATE entries SET id = 'other' WHERE id = 'call-3'")
    assert "filed under another id" in cli("verify", code=1).out


@pytest.mark.parametrize("kept", [0, 4])
def test_a_cut_tail_shows_only_against_an_anchor(cli, anchor, kept):
    tamper(cli, "DELETE FROM entries WHERE seq >= ?", kept)
    assert f"the log ends after {kept}" in cli("verify", code=1).out
    rebuild_head(cli)
    assert "cannot know whether the last entries were cut off" in cli("verify").out
    assert "the anchor covers" in cli("verify", "--anchor", anchor, code=1).out


def test_a_deleted_or_replaced_ledger_fails_against_an_anchor(cli, anchor):
    shutil.rmtree(cli.ledger)
    assert "no ledger" in cli("verify", "--anchor", anchor, code=1).err
    cli.append([event("run.started")])
    assert "another ledger" in cli("verify", "--anchor", anchor, code=1).out


def test_a_rewrite_by_the_key_holder_shows_against_an_anchor(cli, anchor):
    tamper(cli, "UPDATE entries SET body = CAST(replace(body, 'tool-3', 'tool-8') AS BLOB)")
    rebuild_head(cli)
    cli("seal")
    cli("verify")
    assert "were rewritten" in cli("verify", "--anchor", anchor, code=1).out


def test_a_missing_entry_is_named(cli, anchor):
    tamper(cli, "DELETE FROM entries WHERE seq = 2")
    assert "entries 2 to 2 are missing" in cli("verify", code=1).out


def test_a_tampered_log_is_neither_sealed_nor_written(cli, anchor):
    cli.append([event("action.done", tool="fresh")])
    tamper(cli, "UPDATE entries SET body = CAST(replace(body, 'fresh', 'stale') AS BLOB)")
    assert "not sealed" in cli("seal", code=1).err
    assert "verify" in cli("append", stdin=ndjson([event("run.started")]), code=1).err


def test_only_the_given_key_is_trusted(cli, anchor, tmp_path):
    cli("verify", "--anchor", anchor, "--key", cli("seal", "--public-key").out.strip())
    other = type(cli)(tmp_path / "other")
    other.append([event("run.started")])
    foreign = other("seal", "--public-key").out.strip()
    assert "not signed by" in cli("verify", "--anchor", anchor, "--key", foreign, code=1).out


@pytest.mark.parametrize("gone", ["NULL", "zeroblob(length(content))"])
def test_content_that_goes_missing_without_a_redaction_fails(cli, anchor, gone):
    tamper(cli, f"UPDATE entries SET content = {gone} WHERE id = 'call-3'")
    assert "no entry redacts it" in cli("verify", code=1).out


def test_a_newer_format_is_refused(cli, anchor):
    tamper(cli, "PRAGMA user_version = 2")
    for command in (["verify"], ["sql", "select 1"], ["append"]):
        assert "format version 2" in cli(*command, code=1).err


@pytest.mark.parametrize("keep", [0, 100, 6000])
def test_a_truncated_file_gives_a_message(cli, anchor, keep):
    path = cli.ledger / "log.db"
    path.write_bytes(path.read_bytes()[:keep])
    result = cli("verify", code=1)
    assert "log.db" in result.err + result.out


def test_redaction_leaves_no_copy_and_the_log_verifies(cli, ledger, anchor):
    words = "plain words that no pattern knows"
    leak = event("action.done", tool="t", output=words + "x" * 9000, args={"note": words})
    filler = [event("action.done", tool="t", output="y" * 700) for _ in range(50)]
    cli.append([*filler[:25], leak, *filler[25:]])
    found = f"select seq from contents where contains(content::text, '{words}')"
    assert len(cli.sql(found)) == 1
    assert files_holding(cli.ledger, words)

    assert "1 entry" in cli("redact", "--containing", "-", stdin=words + "\n").out
    assert files_holding(cli.ledger, words) == []
    assert cli.sql(found) == []
    assert "1 redacted" in cli("verify", "--anchor", anchor).out
    assert open_content(ledger.reader().find("default", filler[25]["id"]).content)
    cli.append([leak])
    assert files_holding(cli.ledger, words) == []


def test_redact_says_what_it_cannot_erase(cli, anchor):
    assert "cannot be erased" in cli("redact", "--containing", "tool-3", code=1).err
    assert "nothing was erased" in cli("redact", "call-3", "unknown", code=1).err
    assert "6 entries" in cli("redact", "--run", "r").out


def test_a_known_kind_of_secret_never_reaches_the_disk(cli):
    secret = "ghp_" + "a1B2" * 9
    cli.append(
        [
            event("run.started", task=secret, tags={"note": secret}),
            event("action.proposed", action="a", tool="bash", args={"command": f"echo {secret}"}),
            event("action.done", tool="bash", args={"command": f"date > {secret}"}, output=secret),
        ]
    )
    cli.sql("select * from contents")
    assert files_holding(cli.ledger, secret) == []
