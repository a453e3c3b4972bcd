import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tallystick.streams.text import decode_text, read_events

EVENTS = [{"id": "é€", "args": {"a": [{"b": '}\\"{\n'}]}}, {"id": "2"}, {"id": "3", "x": []}]
LINES = "".join(json.dumps(item, ensure_ascii=False) + "\n" for item in EVENTS)
LAYOUTS = {
    "lines": LINES,
    "no final newline": LINES.rstrip(),
    "blank lines": "\n \n" + LINES.replace("\n", "\n\n"),
    "trailing commas": LINES.replace("\n", ",\n"),
    "array": json.dumps(EVENTS, ensure_ascii=False),
    "pretty array": json.dumps(EVENTS, indent=2, ensure_ascii=False),
    "array of lines": "[\n" + ",\n".join(LINES.splitlines()) + "\n]\n",
    "no indent": json.dumps(EVENTS, indent=0),
    "pretty objects": "\n".join(json.dumps(item, indent=1) for item in EVENTS),
}
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


class Trickle(io.BytesIO):
    def __init__(self, data, size):
        super().__init__(data)
        self.size = size

    def read1(self, _=-1):
        return self.read(self.size)


def read(data, size=1 << 20, **options):
    return [line for batch in read_events(Trickle(data, size), **options) for line in batch]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_text_reads_the_same_in_any_encoding(encoding):
    assert decode_text("name = 'café €'".encode(encoding)) == "name = 'café €'"


@pytest.mark.parametrize("layout", LAYOUTS)
def test_events_read_the_same_however_saved_and_delivered(layout):
    for encoding in ENCODINGS:
        for newline in ("\n", "\r\n", "\r"):
            for size in (1, 7, 1 << 20):
                data = LAYOUTS[layout].replace("\n", newline).encode(encoding)
                assert [json.loads(line.data) for line in read(data, size)] == EVENTS


@pytest.mark.parametrize("bad", [b"\0" * 9, b'{"a": "cut', b'{"a":', b'{"a": "\\', b"[INFO] x"])
@pytest.mark.parametrize("size", [1, 1000])
def test_a_damaged_line_costs_no_other(bad, size):
    lines = read(bad + b'\n{"n":2}\n' + bad + b'\n{"n":4}\n', size)
    assert [line[:2] for line in lines] == [(1, bad), (2, b'{"n":2}'), (3, bad), (4, b'{"n":4}')]


@pytest.mark.parametrize("layout", ["%s\n%s\n%s", "[%s,\n%s,\n%s]"])
@pytest.mark.parametrize("size", [5, 1000])
def test_a_long_value_is_refused_alone(layout, size):
    text = layout % ("{}", json.dumps({"a": "x" * 200}), '{"b":1}')
    first, long, last = read(text.encode(), size, limit=50)
    assert (first.data, last.data, last.number) == (b"{}", b'{"b":1}', 3)
    assert (long.number, long.data) == (2, None)
    assert "limit" in long.error


def test_an_array_cut_between_events_is_reported():
    assert "cut short" in read(b'[{"a":1},\n')[-1].error


def test_a_complete_line_is_handed_over_before_more_is_read():
    stream = Trickle(b'{"a":1}\n{"b":2}\n', 8)
    assert next(read_events(stream))[0].data == b'{"a":1}'
    assert stream.tell() == 8


@given(st.text('{}[]",\\\n a', max_size=40), st.integers(1, 5))
def test_how_input_arrives_changes_nothing(text, size):
    assert read(text.encode(), size) == read(text.encode())


@pytest.mark.parametrize(("bad", "shown"), [(b"\xff", "ÿ"), (b"\xe9", "é"), (b"\x81", "\ufffd")])
@pytest.mark.parametrize("size", [1, 1000])
def test_one_stray_byte_leaves_the_rest_of_utf_8_alone(bad, shown, size):
    data = '{"a":"café 上海 '.encode() + bad + '"}\n{"b":"naïve"}\n'.encode()
    text = f'{{"a":"café 上海 {shown}"}}\n{{"b":"naïve"}}\n'
    assert decode_text(data) == text
    assert [line.data.decode() for line in read(data, size)] == text.splitlines()


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("text", ['\n{"a":1}\n', '"名前です上海",x\n', "\n上海\n", "a", "\n"])
def test_wide_text_needs_no_mark_however_it_starts(encoding, text):
    assert decode_text(text.encode(encoding)) == text
    assert read(text.encode(encoding), 1) == read(text.encode())
