"""Where logs come from, how they were saved, and what is said about them."""

import bz2
import gzip
import io
import json
import lzma
import subprocess
import sys
import tarfile
import zipfile
import zlib

import pytest
import zstandard

from tallystick.importers import unpack
from tests.importers.logs import claude, claude_call, claude_result, events_of, mini, write
from tests.support import event, ndjson

LOG = ndjson([claude_call("m1", "c1"), claude_result("c1"), claude("m2", 5)]).encode()


def tar(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return buffer.getvalue()


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


PACKINGS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zstd": zstandard.compress,
    "tar": lambda data: tar({"a": data}),
    "zip": lambda data: zipped({"a": data}),
    "nested": lambda data: gzip.compress(tar({"b": zipped({"a": lzma.compress(data)})})),
    "utf-16": lambda data: data.decode().replace("\n", "\r\n\r\n").encode("utf-16"),
    "array": lambda data: json.dumps([*map(json.loads, data.splitlines())], indent=2).encode(),
}


def test_a_log_is_the_same_however_it_is_packed_or_piped(cli, tmp_path):
    assert "5 new events" in cli("import", "-", stdin=LOG).out
    for name, pack in PACKINGS.items():
        (tmp_path / name).write_bytes(pack(LOG))
        for result in (cli("import", tmp_path / name), cli("import", "-", stdin=pack(LOG))):
            assert "0 new events\nKnown      5 events" in result.out, name


def test_folders_and_globs_name_their_files_as_the_source(tmp_path):
    write(tmp_path / "logs/[a]/1.json", mini("a"))
    (tmp_path / "logs/loop").symlink_to(tmp_path / "logs")
    (tmp_path / "logs/b.tar").write_bytes(tar({"../x/2.json": json.dumps(mini("b")).encode()}))

    def sources(path):
        return sorted(e["source"].partition("/logs/")[2] for e in events_of(path, "run.started"))

    assert sources(tmp_path / "logs") == ["[a]/1.json", "b.tar/x/2.json"]
    assert sources(tmp_path / "logs/[a]") == ["[a]/1.json"]
    assert sources(tmp_path / "logs/*.tar") == ["b.tar/x/2.json"]


def test_runs_are_taken_by_their_start_and_not_by_path(tmp_path):
    for name, start in {"a": 20, "b": 0, "c": 10}.items():
        write(tmp_path / name, mini("x", start=start))
    assert [e["source"][-1] for e in events_of(tmp_path, "run.started")] == ["b", "c", "a"]


def test_what_is_not_a_log_is_skipped_with_a_note(cli, tmp_path):
    files = {"log": LOG, "notes.md": b"[a](b)\n", "empty": b"", "package.json": b'{"name": "x"}'}
    files |= {"picture": bytes(range(256)) * 999, "zeros": bytes(200_000)}
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    result = cli("import", *(tmp_path / name for name in files))
    assert all(f"{name}: " in result.err for name in files if name != "log")
    assert "found no log" in cli("import", tmp_path / "notes.md", code=1).err


def test_a_missing_path_writes_nothing(cli, tmp_path):
    result = cli("import", write(tmp_path / "a.json", mini("a")), tmp_path / "b", code=2)
    assert "no such file" in result.err
    assert not cli.ledger.exists()


def test_native_events_keep_their_own_names(cli, tmp_path):
    events = [event("run.started", "a"), event("run.finished", "b", fleet="own", outcome="failed")]
    cli("import", write(tmp_path / "e.jsonl", events), "--fleet", "given")
    rows = cli.sql("select fleet, run, source from runs order by run")
    assert [(row["fleet"], row["run"]) for row in rows] == [("given", "a"), ("own", "b")]
    assert all(row["source"].endswith("/e.jsonl") for row in rows)
    assert "0 new" in cli("import", write(tmp_path / "f.json", events), "--fleet", "given").out


@pytest.mark.parametrize(
    "bad", [b"\0" * 40, b'{"id":"x","id":"y"}', b'{"id":"x","type":"no","run":"r"}', b"[" * 9999]
)
def test_a_bad_line_is_refused_by_number_and_the_rest_is_kept(cli, bad):
    first, last = (ndjson([event("action.done", tool="t")]).encode() for _ in range(2))
    result = cli("import", "-", stdin=first + bad + b"\n" + last, code=1)
    assert "line 2" in result.err
    assert "2 new events" in result.out


def test_odd_and_huge_content_is_recorded(cli, tmp_path):
    deep = json.loads("[" * 150 + "]" * 150)
    log = [claude_call("m1", "c1"), claude_result("c1", "a\0b\ud800")]
    log += [claude_call("m2", "c2", deep), claude_result("c2", "x" * 3_000_000)]
    log += [claude_call("m3", "c3"), claude_result("c3", "x" * 17_000_000)]
    path = write(tmp_path / "a.jsonl", log)
    odd, large, huge = (event["output"] for event in events_of(path, "action.done"))
    assert (odd, len(large)) == ("a\0b\ud800", 3_000_000)
    assert "[tallystick: cut 16," in huge
    cli("import", path)
    assert cli.sql("select tool_calls from runs") == [{"tool_calls": 3}]


def test_an_archive_that_breaks_off_keeps_its_whole_files(cli):
    whole = tar({"a": json.dumps(mini("a")).encode(), "b": bytes(50_000)})
    for cut in (whole[:30_000], gzip.compress(whole, 0)[:30_000]):
        assert "1 file (1 mini" in cli("import", "-", stdin=cut, code=1).out


def test_nothing_is_taken_from_a_file_with_a_wrong_checksum(cli):
    damaged = gzip.compress(LOG, 0).replace(b'"input_tokens": 5', b'"input_tokens": 6')
    result = cli("import", "-", stdin=damaged, code=1)
    assert "damaged" in result.err
    assert "0 new events" in result.out


def test_each_limit_is_named_when_it_is_passed(cli, monkeypatch):
    monkeypatch.setattr(unpack, "FREELY_UNPACKED_BYTES", 2**20)
    monkeypatch.setattr(unpack, "MAX_DOCUMENT_BYTES", 2**20)
    nested, padded = LOG, LOG + b" " * 2**23
    for _ in range(6):
        nested = gzip.compress(nested)
    document = json.dumps(mini(["x" * 2**21])).encode()
    for data in (nested, document, gzip.compress(padded), zipped({"a": padded})):
        assert "the limit of" in cli("import", "-", stdin=data, code=1).err


CAPPED = """
import resource, sys
from tallystick.cli.main import main
resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
sys.exit(main(sys.argv[1:]))
"""


def test_oversized_input_is_refused_within_a_gibibyte_of_memory(cli, tmp_path):
    entry = tarfile.TarInfo("a.json")
    entry.size = 2**40
    filler = zstandard.compress(b"x" * 2**24)
    files = {
        "string": zstandard.compress(b'{"messages": "') + filler * 640,
        "member": entry.tobuf(tarfile.GNU_FORMAT),
        "nesting": b'{"a":' * 100_000 + b"1" + b"}" * 100_000,
    }
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    words = cli.words(["import", *(tmp_path / name for name in files)])
    result = subprocess.run([sys.executable, "-c", CAPPED, *words], capture_output=True, text=True)
    assert result.returncode == 1
    string, member, nesting = result.stderr.splitlines()
    assert "MiB for a packed file of this size" in string
    assert "the limit of 2 GiB" in member
    assert "nested too deeply" in nesting


def zip_packer(method):
    def pack(data):
        with zipfile.ZipFile(file := io.BytesIO(), "w", method, compresslevel=1) as archive:
            archive.writestr("a.json", data)
        return file.getvalue()

    return pack


@pytest.mark.parametrize(
    "pack",
    [
        zstandard.compress,
        gzip.compress,
        bz2.compress,
        lambda data: lzma.compress(data, preset=0),
        zip_packer(zipfile.ZIP_BZIP2),
        zip_packer(zipfile.ZIP_LZMA),
    ],
    ids=["zstd", "gzip", "bzip2", "xz", "zip with bzip2", "zip with lzma"],
)
def test_a_small_packed_file_cannot_fill_memory(cli, tmp_path, monkeypatch, pack):
    monkeypatch.setattr(unpack, "FREELY_HELD_BYTES", 2**20)
    (tmp_path / "log").write_bytes(pack(json.dumps([claude("m", 7)]).encode()))
    cli("import", tmp_path / "log")
    assert cli.sql("select input_tokens from runs") == [{"input_tokens": 7}]

    (bomb := tmp_path / "bomb").write_bytes(pack(b'{"messages": "' + b"x" * 2**24 + b'"}'))
    assert "if that is meant, unpack it first" in cli("import", bomb, code=1).err
    sizes = [len(chunk) for member in unpack.members("bomb", [bomb]) for chunk in member.chunks]
    assert max(sizes) < 5 * 2**20


def test_an_xz_file_cannot_ask_for_a_huge_window(cli, tmp_path):
    data = bytearray(lzma.compress(json.dumps(claude("m", 1)).encode(), preset=0))
    data[16] = 40
    data[20:24] = zlib.crc32(data[12:20]).to_bytes(4, "little")
    (tmp_path / "a.xz").write_bytes(data)
    assert "Memory usage limit" in cli("import", tmp_path / "a.xz", code=1).err


def test_missing_paths_are_all_named_and_nothing_is_imported(cli, tmp_path):
    log = write(tmp_path / "a.jsonl", [claude("m", 1)])
    said = cli("import", tmp_path / "gone", log, tmp_path / "lost", code=2).err
    assert "gone, " in said
    assert "lost: no such file or folder, so nothing was imported" in said
    assert not cli.ledger.exists()
