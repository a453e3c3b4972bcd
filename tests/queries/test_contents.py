import json
import shutil

import polars as pl

from tallystick.ledger.reader import CONTENT_CACHE
from tallystick.queries import contents
from tallystick.queries.segments import FileSizes

TEXTS = "SELECT content ->> 'output' FROM contents ORDER BY seq"


def on_disk(story):
    paths = (story.log.cache / CONTENT_CACHE).glob("*")
    return "".join(text for path in paths for text in pl.read_parquet(path)["content"])


def test_content_is_projected_only_when_asked_for_and_comes_back_exactly(story):
    awkward = {"output": "a\0b \ud800 \\ud800 é", "args": {"n": 2**70}}
    story.add("action.done", tool="t", content=awkward)
    story.add("run.finished", outcome="failed")
    with story.open() as database:
        database.rows("FROM entries")
        assert "contents" in database.frame("show tables")["name"]
        assert not (story.log.cache / CONTENT_CACHE).exists()
        assert database.frame(TEXTS).item() == "a\0b \\ud800 \\ud800 é"
        assert json.loads(database.frame("SELECT exact FROM contents").item()) == awkward


def test_the_projection_grows_and_is_mended(story):
    story.file_sizes = FileSizes(content_bytes=1, segment_entries=2)
    for text in "ab":
        story.add("action.done", tool="t", content={"output": text})
    story.rows(TEXTS)
    kept, damaged = sorted((story.log.cache / CONTENT_CACHE).iterdir())
    damaged.write_bytes(b"junk")
    written = kept.stat().st_mtime_ns
    story.add("action.done", tool="t", content={"output": "c"})
    assert story.rows(TEXTS) == [("a",), ("b",), ("c",)]
    assert kept.stat().st_mtime_ns == written


def test_a_redaction_reaches_an_open_database_and_files_left_from_before(story, tmp_path):
    for text in ("secret", "harmless"):
        story.add("action.done", tool="t", content={"output": text})
    with story.open() as database:
        assert len(database.rows(TEXTS)) == 2
        shutil.copytree(story.log.cache / CONTENT_CACHE, tmp_path / "before")
        story.add("content.redacted", None, entries=[0])
        story.commit()
        assert database.frame(TEXTS).item() == "harmless"
    shutil.copytree(tmp_path / "before", story.log.cache / CONTENT_CACHE, dirs_exist_ok=True)
    assert story.rows(TEXTS) == [("harmless",)]
    assert "secret" not in on_disk(story)


def test_content_that_is_redacted_while_it_is_being_projected_never_reaches_the_disk(
    story, monkeypatch
):
    for text in ("secret", "harmless"):
        story.add("action.done", tool="t", content={"output": text})
    read = contents._row

    def redact_after_reading(record):
        monkeypatch.setattr(contents, "_row", read)
        story.add("content.redacted", None, entries=[0])
        story.commit()
        return read(record)

    monkeypatch.setattr(contents, "_row", redact_after_reading)
    assert story.rows(TEXTS) == [("harmless",)]
    assert on_disk(story) == '{"output":"harmless"}'


def test_a_redaction_just_before_the_lock_is_taken_is_noticed_under_it(story, monkeypatch):
    for text in ("secret", "harmless"):
        story.add("action.done", tool="t", content={"output": text})
    encode = contents._parquet

    def redact_after_encoding(frame):
        monkeypatch.setattr(contents, "_parquet", encode)
        story.add("content.redacted", None, entries=[0])
        story.commit()
        return encode(frame)

    monkeypatch.setattr(contents, "_parquet", redact_after_encoding)
    assert story.rows(TEXTS) == [("harmless",)]
    assert on_disk(story) == '{"output":"harmless"}'
