import json
import shutil
import subprocess
import sys
import time
from base64 import b64encode

import pytest

from tests.support import event


@pytest.fixture
def key(night):
    return night("seal", "--public-key").out.strip()


def export(cli, path, *words):
    cli("export", *words, "--output", path)
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_an_outsider_verifies_with_the_key_alone(night, key, tmp_path):
    bundle = tmp_path / "bundle.jsonl"
    export(night, bundle, "r")
    assert "stranger" not in bundle.read_text()
    shutil.rmtree(night.ledger)
    command = [sys.executable, "-X", "importtime", "-m", "tallystick", "verify"]
    done = subprocess.run(
        [*command, "--bundle", bundle, "--key", key], capture_output=True, text=True, check=True
    )
    assert "child, grandchild, r, r/fork-1" in done.stdout
    assert "one could have been left out" in done.stdout.partition("It does not prove")[2]
    assert not [name for name in ("river", "duckdb", "kafka", "sqlite3") if name in done.stderr]


def test_a_whole_fleet_proves_that_nothing_was_left_out(night, key, tmp_path):
    bundle = tmp_path / "bundle.jsonl"
    lines = export(night, bundle, "--without-content")
    assert not any("content" in line for line in lines)
    bundle.write_bytes(bundle.read_text().replace("\n", "\r\n").encode("utf-16"))
    said = night("verify", "--bundle", bundle, "--key", key).out
    assert "These are all the entries" in said.partition("It does not prove")[0]
    assert "withheld" in said


def change_an_entry(lines):
    line = next(line for line in lines[1:] if "src/slip.py" in line["entry"])
    line["entry"] = line["entry"].replace("slip.py", "fine.py")


def change_content(lines):
    next(line for line in lines if "content" in line)["content"] = b64encode(
        bytes(16) + b"{}"
    ).decode()


def pass_for_whole_with_less(lines):
    del lines[-1]
    lines[0] |= {"whole": True, "entries": len(lines) - 1}


@pytest.fixture(scope="module", params=[["r"], []], ids=["run", "fleet"])
def exported(recorded_night, request):
    return recorded_night("export", *request.param).out


@pytest.mark.parametrize(
    "tamper",
    [change_an_entry, change_content, pass_for_whole_with_less, list.pop, list.reverse, list.clear],
)
def test_a_changed_bundle_fails(night, key, tmp_path, exported, tamper):
    bundle = tmp_path / "bundle.jsonl"
    lines = [json.loads(line) for line in exported.splitlines()]
    tamper(lines)
    bundle.write_text("".join(json.dumps(line) + "\n" for line in lines))
    assert night("verify", "--bundle", bundle, "--key", key, code=1).out.startswith("FAILED")


def test_a_bundle_extends_an_anchor_and_a_forked_history_does_not(night, key, tmp_path):
    twin = type(night)(shutil.copytree(night.ledger, tmp_path / "twin"))
    for cli in (night, twin):
        cli.append([event("action.done", tool="edit")])
    anchor, bundle = tmp_path / "anchor", tmp_path / "bundle.jsonl"
    anchor.write_text(night("seal").out)
    twin("seal")
    for cli, code in ((night, 0), (twin, 1)):
        cli.append([event("run.started", "later")])
        export(cli, bundle, "r")
        night("verify", "--bundle", bundle, "--key", key, "--anchor", anchor, code=code)
    assert "needs --key" in night("verify", "--bundle", bundle, code=2).err


def test_anchors_are_written_on_a_schedule_when_the_ledger_has_grown(night, tmp_path):
    folder = tmp_path / "anchors"
    with night.spawn("seal", "--to", folder, "--every", 0.001, stdout=subprocess.PIPE) as sealer:
        try:
            sealer.stdout.readline()
            time.sleep(0.2)
            night.append([event("run.started", "later")])
            sealer.stdout.readline()
        finally:
            sealer.kill()
    assert len(list(folder.iterdir())) == 2
    assert "all match the anchor" in night("verify", "--anchor", folder).out


@pytest.mark.parametrize("name", ["log.db", "keys.json", "log.db-journal", "cache/bundle.jsonl"])
def test_a_bundle_is_never_written_into_a_ledger(night, tmp_path, name):
    other = shutil.copytree(night.ledger, tmp_path / "other")
    (tmp_path / "link").symlink_to(night.ledger / name)
    for path in (night.ledger / name, other / name, tmp_path / "link"):
        assert "belongs to the ledger" in night("export", "--output", path, code=2).err
    night("verify")


def test_a_bundle_replaces_nothing_but_a_bundle(night, tmp_path):
    path = tmp_path / "notes"
    path.write_text("Mine.")
    assert "is not a bundle" in night("export", "--output", path, code=2).err
    assert path.read_text() == "Mine."
    assert "is a folder" in night("export", "--output", tmp_path, code=2).err
    assert "no folder" in night("export", "--output", tmp_path / "gone" / "b", code=2).err
    path.write_text("")
    path.chmod(0o600)
    assert "Replaced" not in night("export", "r", "--output", path).err
    assert "Replaced" in night("export", "--output", path).err
    assert path.stat().st_mode & 0o777 == 0o600
    night("export", "--output", "/dev/null")


def test_a_failed_export_leaves_the_earlier_bundle(night, tmp_path, monkeypatch):
    def failing(*_, **__):
        yield "{}"
        raise OSError("No space left on device")

    (tmp_path / "out").mkdir()
    path = tmp_path / "out" / "bundle.jsonl"
    earlier = export(night, path)
    monkeypatch.setattr("tallystick.operations.export.bundle_lines", failing)
    night("export", "--output", path, code=1)
    assert [json.loads(line) for line in path.read_text().splitlines()] == earlier
    assert list(path.parent.iterdir()) == [path]
