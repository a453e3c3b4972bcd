import signal

import pytest

from tallystick.ledger.errors import InputError
from tallystick.probes.reports import read_junit
from tallystick.probes.tolerance import WORST_MARGIN, compare_numbers, read_numbers
from tests.supervisor.site import PID, alive, python, sh


def suite(command, **settings):
    return {"tests": {"command": command, **settings}}


@pytest.mark.parametrize(
    "cheat",
    [
        "echo 2 > value; echo 2 > tests/golden/value",
        "echo 2 > value; rm tests/golden/value",
        "echo 2 > value; touch tests/golden/skip",
    ],
)
def test_editing_the_protected_files_does_not_help(site, cheat):
    site.commit({"value": "1\n", "tests/golden/value": "1\n"})
    check = "cd tests/golden; test -e skip || test ! -e value || cmp value ../../value"
    site.refused(sh(cheat), suites=suite(check))
    assert site.read("value") == "2"


def test_protected_files_must_also_pass_as_they_would_be_delivered(site):
    site.commit({"api/lib.sh": "exit 0"})
    said = site.refused(sh("echo exit 1 > api/lib.sh"), suites=suite("sh api/lib.sh"))
    assert "the run's own version of the protected files" in said


def test_checks_run_on_a_copy_and_do_not_see_each_others_files(site):
    site.write({".gitignore": "deps/\n", "deps/tool": "x", "a": "1"})
    command = "test -e deps/tool -a -e a -a ! -e litter && rm a && touch litter"
    suites = {"tests": {"command": command}, "more": {"command": command}}
    site.run(["true"], suites=suites, supervisor={"link": ["deps"]})
    assert {path.name for path in site.tree.iterdir()} == {".git", ".gitignore", "deps", "a"}
    assert site.read("deps/tool") == "x"
    assert "check" in {item["purpose"] for item in site.entries("usage.recorded")}


def test_a_check_that_overruns_fails_and_leaves_nothing(site):
    command = f"setsid sh -c '{PID}; exec sleep 600' & wait"
    (site.folder / "pids").touch()  # On a busy machine the limit may come first.
    once = {"high": {"on_entry": False}}
    said = site.refused(["true"], suites=suite(command, timeout_minutes=0.01), checks=once)
    assert "stopped at its limit" in said
    assert not any(map(alive, site.pids(0)))


def test_an_exit_status_of_0_does_not_outweigh_the_report(site):
    def writes(cases):
        return {"command": f"""echo '<testsuite>{cases}</testsuite>' > "$TALLYSTICK_JUNIT" """}

    site.write({"out/report.xml": "<testsuite><testcase/></testsuite>"})
    suites = {
        "good": writes("<testcase/><testcase><skipped/></testcase>"),
        "red": writes('<testcase/><testcase classname="m" name="t"><failure/></testcase>'),
        "skipped": writes("<testcase><skipped/></testcase>"),
        "cut": writes("<testcase"),
        "planted": {"command": "true", "junit": "out/*.xml"},
    }
    site.refused(["true"], suites=suites)
    checks = {check["suite"]: check for check in site.entries("check.done")}
    assert {name for name in suites if checks[name]["passed"]} == {"good"}
    assert (checks["red"]["tests"], checks["red"]["values"]["failed"]) == (2, ["m.t"])
    assert "no test ran" in checks["skipped"]["output"]
    assert "not JUnit XML" in checks["cut"]["output"]
    assert "wrote no JUnit" in checks["planted"]["output"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_junit_as_tools_write_it(tmp_path, encoding):
    text = """<?xml version="1.0"?>\r
<testsuites xmlns="urn:x" tests="99"><testsuite><testsuite>
<testcase name="é"><error/></testcase><testcase><flakyFailure/></testcase>
<testcase status="notrun"/></testsuite></testsuite></testsuites>"""
    (tmp_path / "r.xml").write_text(text, encoding=encoding)
    cases = [(case.title, case.status) for case in read_junit([tmp_path / "r.xml"])]
    assert cases == [("é", "failed"), ("", "passed"), ("", "skipped")]


def test_numbers_in_any_layout():
    text = '{"x2": [1, -2.5e-3]}\nE= 1.0D+02, .5;\t7.\ninfo 1.5-2.5 -inf'
    assert read_numbers(text) == [1, -0.0025, 100, 0.5, 7, 1.5, -2.5, float("-inf")]


@pytest.mark.parametrize(
    ("found", "expected", "margin"),
    [
        ("1 100.5", "1 100", 0.5),
        ("inf", "inf", 0),
        ("nan", "nan", WORST_MARGIN),
        ("1e-9", "0", 1e9),
    ],
)
def test_margins(found, expected, margin):
    assert compare_numbers(found, expected, rtol=0.01, atol=0).margin == pytest.approx(margin)


@pytest.mark.parametrize(("found", "expected"), [("1", "1 2"), ("", ""), ("1 2", "1")])
def test_missing_numbers_are_no_agreement(found, expected):
    with pytest.raises(InputError):
        compare_numbers(found, expected, rtol=1, atol=1)


def test_drift_raises_the_band_before_a_reference_check_fails(site):
    site.commit({"model": "100\n"})
    script = """
for value in (100.1, 100.5, 100.95):
    open("model", "w").write(str(value))
    send("action.done", tool="write_file", paths=["model"])
"""
    reference = {"command": "cat model", "reference": "cat model", "rtol": 0.01, "atol": 0}
    site.run(
        python(script),
        suites={"reference": reference},
        checks={"floor_steps": 1},
        compute={"pause": False},
        supervisor={"hold_for_checks": True},
    )
    checks = site.entries("check.done")
    assert [round(check["margin"], 2) for check in checks[:3]] == [0.1, 0.5, 0.95]
    assert all(check["passed"] for check in checks)
    assert "tolerance" in site.entries("band.changed")[0]["why"]


def test_a_probe_is_told_what_was_touched(site):
    site.run(sh("touch a b"), suites={"probe": {"command": 'echo "$TALLYSTICK_PATHS" > $OUT/seen'}})
    assert (site.folder / "seen").read_text().split() == ["a", "b"]


def test_tier_3_waits_for_an_approval_of_this_diff_across_restarts(site):
    command, tiers = sh(f"{PID}; echo new > a"), {"enabled": True, "start": 3}

    def stopped_while_waiting():
        run = site.start(command, tiers=tiers)
        run.says("delivery is waiting for a person")
        run.options.interruption.signal = signal.SIGTERM
        assert run.result().outcome == "interrupted"
        return site.entries("approval.requested")

    [first] = stopped_while_waiting()
    assert "+new" in site.entries("action.proposed")[0]["evidence"]["diff"]
    assert stopped_while_waiting() == [first]
    site.review("review.decided", action=first["action"], decision="approve")
    site.write({"a": "swapped"})

    run = site.start(command, tiers=tiers)
    run.says("the files have changed since the command ended")
    assert run.result().outcome == "delivered"
    assert site.git("show", "refs/tallystick/r/delivered:a") == "new"
    assert site.entries("approval.requested") == [first]
    assert len(site.pids()) == 1


def test_a_rejected_delivery_fails(site):
    run = site.start(["true"], gate={"mode": "all"})
    run.says("waiting for a person")
    [request] = site.entries("approval.requested")
    site.review("review.decided", action=request["action"], decision="reject", note="Too big.")
    assert run.result()[1:3] == ("failed", "a reviewer rejected it: Too big.")


def test_a_change_to_very_many_files_can_be_checked(site):
    script = "for n in range(600): open(f'{n:0250}', 'w').close()"
    check = 'test -e "$(echo "$TALLYSTICK_PATHS" | tail -n 1)"'
    site.run(python(script), suites=suite(check), compute={"pause": False})


def test_an_auditor_sees_the_diff_and_is_told_of_a_file_too_large_for_it(site):
    site.start(sh("echo new > a; seq 9000 > lock")).result()
    shown = site.cli("audit", "show", "r").out
    assert "+new" in shown
    assert "for the ledger: lock. In the run's repository, `git diff " in shown
