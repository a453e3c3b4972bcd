"""Cut or mangled logs: a clear refusal or the right total, and never a traceback."""

import gzip
import json
import lzma
import random
from contextlib import closing

import pytest
import zstandard

from tallystick.importers.collect import Collector
from tallystick.importers.summary import Summary
from tallystick.importers.unpack import members
from tallystick.ledger.events import EVENT_MODELS
from tallystick.ledger.json import parse_json
from tallystick.streams.prices import Prices
from tests.importers.logs import mini, span
from tests.importers.test_files import tar, zipped
from tests.importers.test_readers import STYLES, as_protobuf, zstd_zip
from tests.support import ndjson, shared

SAMPLES = [
    "claude-code/4c2d*",
    "codex/*20-34-25*",
    "otlp-genai/*",
    "otlp-openinference/rag*",
    "atif/openhands*",
    "atif/*cont-1.json",
    "inspect/log_read_sample.json",
    "openhands/wrong*",
    "openhands/events.jsonl",
    "swe-agent/pydicom*",
    "mini-swe-agent/django*",
    "mini-swe-agent/sqlfluff*",
    *STYLES,
]
JUNK = [
    None,
    True,
    -1,
    1.5,
    10**30,
    "",
    "x",
    "\ud800\0",
    [],
    [1],
    [{}],
    {},
    {"a": []},
    float("nan"),
]
TRIALS = 60


def sample(name):
    if name in STYLES:
        return json.dumps({"messages": [{"role": "user", "content": "go"}, *STYLES[name]]}).encode()
    return next(shared("formats").glob(name)).read_bytes().rstrip()


@pytest.fixture
def read(tmp_path):
    """The tool calls, model calls and tokens of some bytes, and whether anything was said."""

    def read(data):
        (path := tmp_path / "log").write_bytes(data)
        summary, counted = Summary(lambda _: None), {}
        with closing(Collector(summary, "f", Prices())) as collector:
            collector.read_all(members(str(path), [path]))
            for unit in collector.spool.ordered():
                for _, written in collector.spool.events(unit):
                    event = parse_json(written)
                    EVENT_MODELS[event["type"]].model_validate(event)
                    if "key" in event:
                        counted.setdefault((event["type"], event["key"]), []).append(event)
        kept = [max(events, key=lambda event: event["rank"]) for events in counted.values()]
        totals = (
            sum(event["type"] == "action.done" for event in kept),
            sum(event.get("calls", 0) for event in kept),
            sum(value for event in kept for key, value in event.items() if key.endswith("_tokens")),
        )
        return totals, bool(summary.refused or summary.skipped)

    return read


def places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def records(data):
    try:
        return [json.loads(data)]
    except ValueError:
        return [json.loads(line) for line in data.splitlines()]


@pytest.mark.parametrize("name", SAMPLES)
def test_a_cut_inside_a_record_is_reported(read, name):
    data, chance = sample(name), random.Random(name)
    is_lines = len(records(data)) > 1
    for size in chance.sample(range(1, len(data)), TRIALS // 3):
        if not (is_lines and b"\n" in data[size - 1 : size + 1]):
            assert read(data[:size])[1], size


@pytest.mark.parametrize("name", SAMPLES)
def test_a_block_of_zeros_is_reported(read, name):
    data, chance = sample(name), random.Random(name)
    for start in chance.sample(range(len(data)), TRIALS // 3):
        assert read(data[:start] + bytes(30) + data[start + 30 :])[1], start


@pytest.mark.parametrize("name", SAMPLES)
def test_any_value_in_any_place_gives_valid_events_or_a_refusal(read, name):
    log, chance = records(sample(name)), random.Random(name)
    (tool_calls, *_), _ = read(sample(name))
    by_key = {}
    for holder, key in places(log):
        by_key.setdefault(key if isinstance(key, str) else 0, []).append((holder, key))
    for _ in range(TRIALS):
        changed = [chance.choice(chance.choice(list(by_key.values()))) for _ in range(3)]
        before = [holder[key] for holder, key in changed]
        for holder, key in changed:
            holder[key] = chance.choice(JUNK)
        totals, _ = read(ndjson(log).encode())
        assert totals[0] <= tool_calls
        for (holder, key), value in zip(changed, before, strict=True):
            holder[key] = value


@pytest.mark.parametrize("name", SAMPLES[: -len(STYLES)])
def test_a_count_that_is_no_count_never_changes_a_total_in_silence(read, name):
    log, chance = records(sample(name)), random.Random(name)
    right, _ = read(ndjson(log).encode())
    counts = [
        (holder, key)
        for holder, key in places(log)
        if ("token" in str(key) or key == "intValue") and isinstance(holder[key], int | str)
    ]
    for holder, key in chance.sample(counts, min(len(counts), TRIALS // 3)):
        value, holder[key] = holder[key], chance.choice([-5, 1.5, "many", [], True, float("nan")])
        totals, said = read(ndjson(log).encode())
        assert said or totals == right, (key, holder[key])
        holder[key] = value


TRAJECTORY = json.dumps(mini("abc")).encode()
PACKED = {
    "gzip": gzip.compress(TRAJECTORY, mtime=0),
    "tar.xz": lzma.compress(tar({"a": TRAJECTORY, "b": json.dumps(mini("d")).encode()})),
    "zstd": zstandard.ZstdCompressor(write_checksum=True).compress(TRAJECTORY),
    "zip": zipped({"a": TRAJECTORY}),
    "zip with zstd": zstd_zip({"a": TRAJECTORY}),
}


@pytest.mark.parametrize("name", PACKED)
def test_a_damaged_archive_is_reported_or_reads_the_same(read, name):
    data, chance = PACKED[name], random.Random(name)
    right, _ = read(data)
    for at in chance.sample(range(1, len(data)), TRIALS):
        flipped = data[:at] + bytes([data[at] ^ 1 << chance.randrange(8)]) + data[at + 1 :]
        for totals, said in (read(flipped), read(data[:at])):
            assert said or totals == right, at


def test_cut_protobuf_is_reported(read):
    data = as_protobuf(span(1, None, "chat", 5))
    assert read(data) == ((0, 1, 5), False)
    assert all(read(data[:size])[1] for size in range(len(data)))
