import hashlib
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import duckdb
import polars as pl
import pytest

from tallystick.ledger.errors import LedgerError
from tallystick.ledger.tree import leaf_hash
from tallystick.queries.database import Database
from tallystick.queries.manifest import Manifest, read_manifest, write_manifest
from tallystick.queries.projection import Projection
from tallystick.queries.segment_check import check_segments
from tallystick.queries.segments import FileSizes
from tests.queries.story import Story

TOTAL = "SELECT sum(nano_usd) // 1000000000, (SELECT count(body) FROM entries) FROM runs"


def spend(story, entries, usd=1):
    for _ in range(entries):
        story.add("usage.recorded", usd=usd)
    return story.commit()


def files(story, part="entries"):
    return sorted((story.log.cache / "segments" / part).glob("*.parquet"))


def total(database):
    return tuple(database.rows(TOTAL)[0].values())


def flip_a_byte(path, keep_time=False):
    before, data = path.stat(), bytearray(path.read_bytes())
    data[-10] ^= 0xFF
    data[-1] ^= 0xFF
    path.write_bytes(data)
    if keep_time:
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_full_segments_are_kept_and_small_ones_merged(story):
    story.file_sizes = FileSizes(segment_entries=20)
    with Database(spend(story, 25), story.file_sizes) as database:
        first = files(story)[0]
        written = first.stat().st_mtime_ns
        for _ in range(3):
            spend(story, 1)
            database.refresh()
        assert total(database) == (28, 28)
    assert len(files(story)) == 2
    assert first.stat().st_mtime_ns == written
    assert check_segments(story.log) == []


def test_other_tools_read_the_segments_as_they_are(story):
    Database(spend(story, 3, usd=1.5)).close()
    frame = pl.read_parquet(story.log.cache / "segments/entries/*.parquet")
    assert frame["nano_usd"].sum() == 4_500_000_000
    assert frame.schema["occurred_at"] == pl.Datetime("us", "UTC")


def test_an_open_database_outlives_another_readers_merge_and_a_deleted_cache(story):
    story.file_sizes = FileSizes(segment_entries=4)
    with Database(spend(story, 6), story.file_sizes) as earlier:
        with Database(spend(story, 1), story.file_sizes) as later:
            assert (total(earlier), total(later)) == ((6, 6), (7, 7))
        shutil.rmtree(story.log.cache)
        assert earlier.frame("SELECT count(body) FROM entries").item() == 7


@pytest.mark.parametrize("name", ["entries/*", "costs/*", "manifest.json"])
def test_a_damaged_file_is_rebuilt(story, name, caplog):
    Database(spend(story, 5), story.file_sizes).close()
    [path] = (story.log.cache / "segments").glob(name)
    flip_a_byte(path, keep_time=True)
    if path.suffix == ".parquet":
        [problem] = check_segments(story.log)
        assert str(path) in problem
    assert story.rows(TOTAL) == [(5, 5)]
    assert ("is damaged" in caplog.text) == (path.suffix == ".parquet")
    assert check_segments(story.log) == []


def test_damage_to_a_large_file_that_kept_its_time_is_mended_when_a_query_meets_it(story):
    story.file_sizes = FileSizes(always_hashed_bytes=0)
    Database(spend(story, 5), story.file_sizes).close()
    flip_a_byte(files(story)[0], keep_time=True)
    assert story.rows(TOTAL) == [(5, 5)]


def test_verify_finds_rows_that_were_forged_along_with_the_manifest(story):
    Database(spend(story, 5), story.file_sizes).close()
    folder, [path] = story.log.cache / "segments", files(story)
    rows = f"SELECT * REPLACE (if(seq = 3, 0, nano_usd) AS nano_usd) FROM '{path}'"
    duckdb.connect().execute(f"COPY ({rows}) TO '{path}.new' (FORMAT parquet)")
    path.with_suffix(".parquet.new").replace(path)
    [segment] = read_manifest(story.log, folder).segments
    digests = segment.digests | {"entries": hashlib.sha256(path.read_bytes()).hexdigest()}
    write_manifest(story.log, folder, Manifest([replace(segment, digests=digests)]))
    [problem] = check_segments(story.log)
    assert "differs from the log at entry 3" in problem


@pytest.mark.parametrize(("entries", "ledger_id"), [(3, "test"), (9, "test"), (5, "another")])
def test_the_cache_of_a_restored_or_replaced_ledger_is_not_believed(
    story, tmp_path, entries, ledger_id
):
    story.file_sizes = FileSizes(segment_entries=4)
    Database(spend(story, 5), story.file_sizes).close()
    other = Story(tmp_path / "other", ledger_id)
    other.file_sizes = story.file_sizes
    shutil.copytree(story.log.cache, other.log.cache)
    spend(other, entries, usd=2)
    assert bool(check_segments(other.log)) == (ledger_id == "test")
    assert other.rows(TOTAL) == [(2 * entries, entries)]


def test_a_cache_that_cannot_be_written_is_left_alone(story):
    story.add("run.started", content={"task": "secret"})
    spend(story, 2)
    story.log.cache.write_text("a file is in the way, even for root")
    with story.open() as database:
        assert database.frame("SELECT content ->> 'task' FROM contents").item() == "secret"
        spend(story, 1)
        database.refresh()
        assert total(database) == (3, 4)


def test_a_damaged_entry_is_an_error_and_never_a_wrong_total(story):
    spend(story, 3)
    with story.log.transaction():
        story.log._execute("UPDATE entries SET body = substr(body, 2) WHERE seq = 1", ())
    with story.open() as database, pytest.raises(LedgerError, match="tallystick verify"):
        database.frame(TOTAL)


def test_readers_beside_a_writer_each_see_a_whole_prefix(story):
    def read(_):
        with Database(story.log) as database:
            return total(database)

    spend(story, 1)
    with ThreadPoolExecutor(3) as pool:
        answers = [pool.submit(read, number) for number in range(6)]
        for answer in answers:
            spend(story, 10)
            usd, entries = answer.result()
            assert usd == entries
    assert story.rows(TOTAL) == [(61, 61)]


def test_names_of_folders_and_fleets_are_never_patterns(tmp_path):
    story = Story(tmp_path / "fleet=x" / "it's [1]*")
    story.add("run.started", fleet="../*'", content={"task": "t"})
    with story.open() as database:
        assert (
            database.frame("SELECT fleet FROM runs JOIN contents USING (fleet)").item() == "../*'"
        )


BY_FLEET = "SELECT fleet, sum(usd)::INTEGER FROM daily_spend GROUP BY fleet ORDER BY fleet"


def test_fleets_share_a_segment_and_keep_their_own_keys_and_runs(story):
    for number in range(50):
        story.add("usage.recorded", fleet=f"{number:02}", key="k", usd=number)
    assert story.rows(BY_FLEET) == [(f"{number:02}", number) for number in range(50)]
    story.file_sizes = FileSizes(always_merged_entries=0)
    story.add("usage.recorded", fleet="07", key="k", usd=100)
    assert story.rows(BY_FLEET)[6:9] == [("06", 6), ("07", 100), ("08", 8)]
    assert len(files(story)) == 2
    assert check_segments(story.log) == []


def test_an_interrupted_first_query_keeps_what_it_built(story, monkeypatch):
    story.file_sizes = FileSizes(segment_entries=4)
    write, built = Projection.write, []

    def interrupted_once(projection, stretches, earlier):
        built.append(stretches[0].start)
        if len(built) == 3:
            raise KeyboardInterrupt
        return write(projection, stretches, earlier)

    monkeypatch.setattr(Projection, "write", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        Database(spend(story, 10), story.file_sizes)
    assert story.rows(TOTAL) == [(10, 10)]
    assert built == [0, 4, 8, 8]


@pytest.mark.parametrize("forged", [b"[1", b'{"v":1,"fleet":"a","seq":2}', b'{"v":2}'])
def test_a_fleet_that_sql_cannot_read_leaves_the_segment_that_it_shares(story, forged):
    story.file_sizes = FileSizes(segment_entries=3)
    for _ in range(2):
        for fleet in "abc":
            story.add("usage.recorded", fleet=fleet, usd=1)
        story.open().close()
    for fleet in "abb":
        story.add("usage.recorded", fleet=fleet, usd=1)
    with story.commit().transaction():
        change = "UPDATE entries SET body = ?, leaf = ? WHERE seq = 3"
        story.log._execute(change, (forged, leaf_hash(forged)))
    for _ in range(2):
        with story.open() as database:
            assert list(database.damaged) == ["b"]
            assert [tuple(row.values()) for row in database.rows(BY_FLEET)] == [("a", 3), ("c", 2)]
