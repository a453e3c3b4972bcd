"""Golden cases, on real shell commands, and on made-up runs where the clock matters."""

import itertools
import subprocess
from datetime import UTC, datetime

import pytest

from tallystick.probes.golden import Exit, GoldenCase, Observation, Tolerance, observe


@pytest.fixture
def check(tmp_path):
    numbers = itertools.count()

    def run(script):
        folder = tmp_path / f"tree-{next(numbers)}"
        folder.mkdir()
        (folder / "input").write_text("kept")

        def shell():
            done = subprocess.run(script, shell=True, cwd=folder, capture_output=True, text=True)
            return Exit(done.returncode, done.stdout, done.stderr)

        return observe(folder, shell, ignore=["*.log"])

    def check(base, new=None, **tolerance):
        return GoldenCase("./sim", lambda: run(base), Tolerance(**tolerance)).check(
            run(new or base)
        )

    return check


@pytest.mark.parametrize(
    ("base", "new", "place", "before", "after"),
    [
        ("echo a; echo b", "echo a; echo c", "standard output, line 2", "b", "c"),
        (
            "echo a; echo b",
            "echo z; echo a; echo b",
            "standard output, line 1",
            "(no such line)",
            "z",
        ),
        ("echo a; echo b", "echo b", "standard output", "a", "(no such line)"),
        ("echo a", "echo a; echo b >&2", "standard error, line 1", "(no such line)", "b"),
        ("echo a", "echo a; exit 3", "exit status", "exit status 0", "exit status 3"),
        ("echo 1.5 >o.csv", "echo 1.6 >o.csv", "o.csv, line 1", "1.5", "1.6"),
        ("echo a >o", "true", "o", "written: 'a\\n'", "untouched"),
        ("echo a", "echo a; rm input", "input", "untouched", "removed"),
        ("echo 123456789", "echo 123456788", "standard output, line 1", "123456789", "123456788"),
        ("echo 1 | gzip >o.gz", "echo 2 | gzip >o.gz", "o.gz, line 1", "1", "2"),
        ("echo a 1", "echo a'  '1", "standard output, line 1", "a 1", "a  1"),
    ],
)
def test_a_difference_has_its_place_and_both_sides(check, base, new, place, before, after):
    result = check(base, new)
    assert [(d.command, d.place, d.before, d.after) for d in result.differences] == [
        ("./sim", place, before, after)
    ]
    assert not result.same


def test_numbers_have_a_tolerance_and_a_margin(check):
    near = check("echo e = 1.0D0 J", "echo e = 1.0000005 J")
    assert near.same and near.margin == pytest.approx(0.5)
    far = check("echo e = 1.0 J", "echo e = 1.03 J", rtol=0.01)
    assert far.differences and far.margin == pytest.approx(3)
    assert check("echo 1000", "echo 1001", rtol=0.01).same
    assert check("echo 1.0", "echo nan").differences


NOISY = """echo "pid $$ in $PWD gave {0}"; date; mktemp -u; cat /proc/sys/kernel/random/uuid
echo {0} > out-$$.txt; echo $$ > a.log; echo $$ > a.o; printf '\\0%s' $$ > blob"""


def test_what_varies_is_left_out_and_the_rest_is_still_compared(check):
    result = check(NOISY.format(4.5))
    assert result.same
    assert "standard output: pid … in <folder> gave 4.5" in result.left_out
    assert "blob: all of it" in result.left_out
    differences = check(NOISY.format(4.5), NOISY.format(4.6)).differences
    assert [(d.before[-3:], d.after[-3:]) for d in differences] == [("4.5", "4.6")] * 2


@pytest.mark.parametrize(
    ("script", "why"),
    [
        ("echo $$", "all of its output varies"),
        ("echo x = 0.$$ m, y = 1.$$ m", "all of its output varies"),
        ("date", "all of its output varies"),
        ("true", "prints nothing"),
        ("./absent", "does not run"),
    ],
)
def test_a_case_that_shows_nothing_is_never_the_same(check, script, why):
    result = check(script)
    assert why in result.unchecked and not result.same


@pytest.mark.parametrize("script", ["echo pid $$; echo paid", "echo id=$$, status=paid"])
def test_a_word_that_stays_is_something_to_compare(check, script):
    assert check(script).same
    assert check(script, script.replace("paid", "due")).differences


THEN = datetime(2031, 3, 4, 10, 20, 30, tzinfo=UTC).timestamp()
LATER = THEN + 400 * 86400 + 4000


def printed(text, at=THEN):
    return Observation(0, {"standard output": text}, {}, at, at + 2)


def against(base_texts, new):
    runs = itertools.cycle(map(printed, base_texts))
    return GoldenCase("c", lambda: next(runs)).check(printed(new, LATER))


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y-%m-%dT%H:%M:%S+00:00", "%a %b %e %H:%M:%S UTC %Y", "%d/%m/%Y %H:%M"),
        *("[%H:%M:%S]", "%B %d, %Y", "run_%Y%m%d_%H%M%S", "%s"),
    ],
)
def test_a_time_that_two_quick_runs_share_is_left_out(form):
    base, new = (datetime.fromtimestamp(at, UTC).strftime(form) for at in (THEN, LATER))
    if form == "%s":
        base, new = int(THEN), int(LATER)
    assert against([f"{base} total 7"], f"{new} total 7").same
    assert against([f"{base} total 7"], f"{new} total 8").differences


@pytest.mark.parametrize(
    ("base", "new", "same"),
    [
        ("3 passed in 0.01s", "3 passed in 1.52s", True),
        ("3 passed in 0.01s", "2 passed in 0.01s", False),
        ("n = 3, elapsed: 0.0", "n = 3, elapsed: 12.5", True),
        ("took 1 ms for 1 item", "took 2 s for 1 item", True),
        ("period = 0.5 s", "period = 0.6 s", False),
        ("the trip took 7200 s", "the trip took 7100 s", False),
        ("due 2020-01-31 at 17:00", "due 2020-02-01 at 17:00", False),
        ("due 2031-03-05", "due 2031-03-06", False),
    ],
)
def test_only_the_runs_own_durations_and_dates_are_left_out(base, new, same):
    assert against([base], new).same == same


def test_lines_may_vary_in_order_or_in_number():
    assert against(["a 1\nb 2\nc 3", "b 2\na 1\nc 3"], "c 3\nb 2\na 1").same
    assert against(["a 1\nb 2\nc 3", "b 2\na 1\nc 3"], "c 4\nb 2\na 1").differences
    assert against(["a\nb"], "b\na").differences
    progress = ["at 10%\nat 80%\nsum 5", "at 55%\nsum 5"]
    assert against(progress, "at 1%\nat 2%\nat 3%\nsum 5").same
    assert against(progress, "sum 6").differences


def test_the_base_is_run_again_before_a_difference_is_believed():
    assert against(["die 3, sum 5", "die 3, sum 5", "die 1, sum 5"], "die 6, sum 5").same
