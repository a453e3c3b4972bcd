"""Programs written against a release, and ledgers stored by one, keep working."""

import json
import shutil
from pathlib import Path

import pytest

from tallystick.ledger.entry import FORMAT_VERSION
from tests.product.surface import pinned, surface
from tests.support import Cli, event

LEDGERS = Path(__file__).with_name("ledgers")


def test_the_public_surface_is_the_pinned_one():
    now, promised = surface(), pinned()
    assert sorted(promised - now) == [], "a released program may rely on these"
    assert sorted(now - promised) == [], "make these private, or: python -m tests.product.surface"


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_ledger_of_each_format_opens_whole_and_verifies(version, tmp_path):
    kept = LEDGERS / f"format-{version}"
    cli = Cli(shutil.copytree(kept / "ledger", tmp_path / "ledger"))
    expected = json.loads((kept / "expected.json").read_text())
    assert "all match the anchor" in cli("verify", "--anchor", kept / "anchor").out
    cli("verify", "--bundle", kept / "bundle.jsonl", "--key", expected["key"])
    assert cli("seal").out == (kept / "anchor").read_text()
    for query, rows in expected["queries"].items():
        assert cli.sql(query) == rows

    # Its fingerprints still match: what it has is known again, and its approval still binds.
    assert cli("append", stdin=(kept / "events.jsonl").read_bytes()).lines() == expected["answers"]
    call = {"fleet": "kept", "action": "open", "tool": "refund"}
    asks = [
        event("action.proposed", "approved", id=f"ask-{usd}", args={"usd": usd}, **call)
        for usd in (1, 2**60)
    ]
    answers = [d["decision"] for d in cli.append(asks) if d["type"] == "gate.decided"]
    assert answers == ["deny", "allow"]
    cli("verify", "--anchor", kept / "anchor")
