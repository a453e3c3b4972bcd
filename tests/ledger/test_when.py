"""The moments that people name on the command line and over HTTP."""

import pytest

from tallystick.ledger.times import format_time, parse_time, parse_when

NOW = parse_time("2026-03-10T09:30:00Z")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("7d", "2026-03-03T09:30:00Z"),
        (" 7 Days ago ", "2026-03-03T09:30:00Z"),
        ("1.5h", "2026-03-10T08:00:00Z"),
        ("90m", "2026-03-10T08:00:00Z"),
        ("1w", "2026-03-03T09:30:00Z"),
        ("0s", "2026-03-10T09:30:00Z"),
        ("99999y", "1970-01-01T00:00:00Z"),
        ("yesterday", "2026-03-09T00:00:00Z"),
        ("2026-03-01", "2026-03-01T00:00:00Z"),
        ("2026/03/01", "2026-03-01T00:00:00Z"),
        ("2026-03-01 18:00", "2026-03-01T18:00:00Z"),
        ("2026-03-01T18:00+02:00", "2026-03-01T16:00:00Z"),
        ("1772323200", "2026-03-01T00:00:00Z"),
    ],
)
def test_a_moment_is_read(text, expected):
    assert format_time(parse_when(text, NOW)) == expected


@pytest.mark.parametrize(
    "text", ["", "7", "-7d", "6M", "6mo", "2026-02-30", "03/01/2026", "last week", "9" * 500]
)
def test_what_could_mean_two_things_or_nothing_is_refused(text):
    with pytest.raises(ValueError, match="is not a time"):
        parse_when(text, NOW)
