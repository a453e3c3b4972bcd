"""The Run page in headless Chromium."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import tomli_w
from playwright.sync_api import expect

from tallystick.server.routes_run import PAGE_ENTRIES
from tests.server.browser import (
    REAL,
    check_accessible,
    check_accessible_on_phone,
    poll_quickly,
    press,
    visit,
)
from tests.support import FEE_AT_5000, NO_SURPRISES, event

FEE = "def fee(cents: int) -> int:\n    return 0 if cents >= 5000 else 300 + cents // 100\n"
AGENT = """
case "$TALLYSTICK_FORK" in
    "") sed -i 's/>=/>/' shop.py; echo bad > value;;
    retry) echo worse > value;;
    *) sed -i 's/>=/>/' shop.py;;
esac
"""
LONG = 3 * PAGE_ENTRIES
FAILED_STEPS = (100, 200, 300)


def ran(step, **fields):
    call = {"tool": "bash", "args": {"command": f"echo {step}"}, "output": f"printed {step}"}
    return event("action.done", **call | fields)


@pytest.fixture(scope="module")
def long_run(site):
    """The run `r` of the fleet `long`. It gives the `seq` of each step."""
    steps = range(1, LONG + 1)
    sent = [ran(step, fleet="long", exit_code=2 * (step in FAILED_STEPS)) for step in steps]
    site.post(sent)
    rows = site.sql("SELECT seq FROM entries WHERE fleet = 'long' AND type = 'action.done'")
    return dict(zip(steps, sorted(row["seq"] for row in rows), strict=True))


@pytest.fixture(scope="module")
def supervised(site, tmp_path_factory):
    """A real job that fails its check, with two forks and a finding of the probe."""
    tree, policy = tmp_path_factory.mktemp("tree"), tmp_path_factory.mktemp("p") / "policy.toml"
    (tree / "shop.py").write_text(FEE)
    (tree / "value").write_text("good\n")
    environment = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
    environment["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        subprocess.run(["git", *identity, *words], cwd=tree, env=environment, check=True)
    tables = {
        "suites": {"golden": {"command": "grep -q good value"}, "probe": {"builtin": "probe"}},
        "checks": {"final_probe_seconds": 1, "high": {"probe_seconds": 1}, **NO_SURPRISES},
        "supervisor": {"wait_minutes": 0, "poll_seconds": 0.1},
    }
    policy.write_text(tomli_w.dumps(tables))
    words = ["run", "--fleet", "shop", "--name", "r", "--policy", policy, "--task", "Tidy fee()"]
    job = site.local.spawn(*words, "--", "sh", "-c", AGENT, cwd=tree, env=environment)
    assert job.wait() == 1, "it is left paused for a person"
    return "shop"


def card(page, title):
    return page.locator("section.card").filter(has=page.get_by_role("heading", name=title))


def turns(page):
    return page.locator(".turn")


def steps_shown(page):
    return [int(text) for text in page.locator(".step-number").all_text_contents()]


def test_a_swe_bench_run_reads_from_its_task_to_its_patch(real, screen):
    [row] = real.sql(
        f"SELECT run, tool_calls FROM runs WHERE fleet = '{REAL}' AND run LIKE 'astropy%' "
        "AND outcome = 'delivered' ORDER BY tool_calls LIMIT 1"
    )
    visit(screen, real, "run", fleet=REAL, run=row["run"])
    expect(turns(screen).first).to_contain_text("started by")
    assert steps_shown(screen) == list(range(1, row["tool_calls"] + 1))
    expect(screen.locator(".turn .diff .added").last).to_be_visible()
    expect(screen.locator(".turn.run-turn").last).to_contain_text("finished, delivered")
    assert re.search(r"\d{1,2} \w+ 20\d\d", screen.locator(".day").first.inner_text())
    ran_first = real.sql(
        f"SELECT content ->> '$.args.command' AS command FROM contents WHERE fleet = '{REAL}' "
        f"AND run = '{row['run']}' AND type = 'action.done' ORDER BY seq LIMIT 1"
    )
    assert screen.locator(".command").first.text_content() == ran_first[0]["command"]
    assert '{"command"' not in screen.locator("main").text_content()
    check_accessible_on_phone(screen)


def test_a_claude_code_edit_is_a_diff_and_the_page_says_that_nothing_was_enforced(real, phone):
    visit(phone, real, "run", fleet=REAL, run="4c2ddfdc-b619-4525-8d03-1950fb1b0257")
    expect(phone.get_by_role("note")).to_contain_text("not enforced")
    expect(phone.locator(".diff .added").first).to_be_visible()
    assert "old_string" not in phone.locator("main").text_content()
    assert phone.evaluate("document.documentElement.scrollWidth") == 360


def test_a_supervised_run_shows_what_explain_finds_with_its_forks(site, supervised, page):
    told = site.local("explain", "r", "--fleet", supervised, "--format", "json").json()
    visit(page, site, "run", fleet=supervised, run="r")
    expect(card(page, "What its checks found")).to_contain_text([FEE_AT_5000])
    forks = card(page, "Forks and child runs").locator("ul ul .node")
    expect(forks).to_contain_text([re.compile("fork-1.*passed"), re.compile("fork-2.*failed")])
    expect(page.locator(".turn .diff .added").first).to_contain_text("cents > 5000")
    check_accessible(page)
    card(page, "What happened").get_by_role("link", name="check golden FAILED").click()
    expect(page.locator(".turn[aria-current]")).to_be_in_viewport()
    expect(page.locator(".turn[aria-current]")).to_have_id(f"entry-{told['first_signal']['seq']}")
    forks.get_by_role("link", name="r/fork-2").click()
    expect(page.locator(".lead")).to_have_text("Tidy fee()")
    expect(card(page, "What happened")).to_contain_text("fork FAILED")


def test_a_later_checkpoint_with_green_checks_is_not_taken_for_the_good_one(site, page, fleet):
    def checkpoint(name):
        yield event("checkpoint.taken", fleet=fleet, checkpoint=name)
        for suite in ("unit", "lint", "types", "docs"):
            yield event("check.done", fleet=fleet, suite=suite, passed=True)

    verdict = {"wrong": True, "onset": "slip", "by": "ann", "note": "It rounds down."}
    site.post([*checkpoint("sound"), ran(1, id="slip", fleet=fleet), *checkpoint("spoilt")])
    site.post([event("run.finished", fleet=fleet, outcome="delivered")])
    site.post([event("verdict.given", fleet=fleet, **verdict)])
    site.post([event("opinion.given", fleet=fleet, judge="lint", score=0.8, reason="No test.")])
    visit(page, site, "run", fleet=fleet, run="r")
    happened = card(page, "What happened")
    for words in ("checkpoint sound", "but is suspect", "WRONG by ann", "It rounds down.", "80%"):
        expect(happened).to_contain_text(words)
    expect(happened).not_to_contain_text("spoilt")
    expect(turns(page).filter(has_text="checkpoint sound")).to_contain_text("last good checkpoint")
    expect(turns(page).filter(has_text="checkpoint spoilt")).to_contain_text("suspect")
    expect(page.locator(".check-turn strong.low")).to_have_count(4)
    expect(page.locator(".chart .check.hollow")).to_have_count(4)


def test_a_click_on_a_failed_mark_of_a_dense_chart_opens_that_entry(site, long_run, screen):
    visit(screen, site, "run", fleet="long", run="r")
    marks = screen.locator(".chart .mark.failed path")
    expect(marks).to_have_count(len(FAILED_STEPS))
    for place, step in enumerate(FAILED_STEPS):
        marks.nth(place).scroll_into_view_if_needed()
        box = marks.nth(place).bounding_box()
        # Its left edge, its middle and its right edge.
        screen.mouse.click(box["x"] + box["width"] * place / 2, box["y"] + box["height"] / 2)
        expect(screen.get_by_role("dialog").locator(".command")).to_have_text(f"echo {step}")
        press(screen, "Close")


def test_earlier_and_later_skip_nothing_and_keep_the_readers_place(site, long_run, page):
    visit(page, site, "run", fleet="long", run="r", seq=long_run[LONG - 20])
    wanted = page.locator(".turn[aria-current]")
    expect(wanted).to_contain_text(f"printed {LONG - 20}")
    expect(wanted).to_be_in_viewport()
    while (first := steps_shown(page)[0]) > 1:
        press(page, "Earlier")
        expect(page.locator(".step-number").first).not_to_have_text(str(first))
        expect(page.locator(f"#entry-{long_run[first]}")).to_be_in_viewport()
    assert steps_shown(page) == list(range(1, LONG + 1))

    visit(page, site, "run", fleet="long", run="r")
    expect(turns(page)).to_have_count(PAGE_ENTRIES)
    press(page, "Later")
    expect(turns(page)).to_have_count(2 * PAGE_ENTRIES)
    assert steps_shown(page) == list(range(1, steps_shown(page)[-1] + 1))
    press(page, "Go to the end")
    expect(page.locator(f"#entry-{long_run[LONG]}")).to_be_in_viewport()
    press(page, "Key moments")
    expect(page.locator(".step-number.high")).to_have_text([str(step) for step in FAILED_STEPS])

    visit(page, site, "run", fleet="long", run="r", seq=10**9)
    expect(page.get_by_text(f"This run has no entry {10**9}")).to_be_in_viewport()


def test_a_live_run_grows_by_what_is_new_and_forgets_what_is_redacted(site, page, fleet):
    poll_quickly(page)
    coloured = "\x1b[1;31mFAILED\x1b[0m\x1b[K the secret plan \u202egnp.exe"
    site.post([ran(1, fleet=fleet, output=coloured)])
    visit(page, site, "run", fleet=fleet, run="r")
    expect(page.locator(".output")).to_have_text("FAILED the secret plan \\u202egnp.exe")
    expect(page.locator(".output .red.bold")).to_have_text("FAILED")
    with page.expect_request("**/console/transcript*") as asked:
        site.post([ran(2, fleet=fleet, output="a\n" * 9000 + "the very end")])
    assert [row["step"] for row in site.http.get(asked.value.url).json()["entries"]] == [2]
    expect(turns(page).last).to_contain_text("the very end")
    turns(page).last.get_by_role("button", name="more characters").click()
    assert page.get_by_role("dialog").locator(".output").text_content().count("a\n") == 9000
    press(page, "Close")
    site.local("redact", "--fleet", fleet, "--containing", "the secret plan")
    expect(turns(page).first).to_contain_text("The content was redacted")
    assert "secret plan" not in page.content()


def test_every_alarm_is_listed_and_a_decision_opens_as_itself(site, page, fleet):
    bands = {"medium_up": 0.9999, "medium_down": 0.9999, "high_up": 1, "high_down": 1}
    policy = {"gate": {"shadow": True}, "bands": bands | {"min_stay_steps": 1}}
    site.post([{"id": "policy", "type": "policy.set", "fleet": fleet, "policy": policy}])
    for step in range(14):
        failed = event("check.done", fleet=fleet, suite="golden", passed=False)
        site.post([failed, ran(step, fleet=fleet)])
    visit(page, site, "run", fleet=fleet, run="r", detail="notable")
    expect(card(page, "Alarms").locator("li.alarm")).to_have_count(14)
    expect(card(page, "Alarms")).to_contain_text("14 in all")
    expect(page.get_by_role("note")).to_contain_text("not enforced")
    expect(page.get_by_role("button", name="Pause r")).to_have_count(0)
    page.locator(".decision").get_by_role(
        "button", name="told to pause (not enforced)"
    ).first.click()
    dialog = page.get_by_role("dialog")
    expect(dialog.get_by_role("heading")).to_have_text("told to pause (not enforced)")
    expect(dialog).to_contain_text("Caused by")
    dialog.get_by_role("button", name="check golden FAILED").click()
    expect(dialog.get_by_role("heading")).to_have_text("check golden FAILED")


def test_an_unknown_run_says_so_and_long_names_leave_room(site, phone, fleet):
    name = "n" * 500
    site.post([event("run.started", name, fleet=fleet, agent=name, model=name, task="t" * 9000)])
    site.post([ran(1, run=name, fleet=fleet, tool=name)])
    visit(phone, site, "run", fleet=fleet, run="nobody")
    expect(phone.get_by_text("has no run nobody")).to_be_visible()
    expect(phone.get_by_text("Not live")).to_have_count(0)
    visit(phone, site, "run", fleet=fleet, run=name)
    expect(phone.locator(".tiles")).to_be_in_viewport(ratio=1)
    assert phone.evaluate("document.documentElement.scrollWidth") == 360


def test_a_halt_that_was_asked_before_a_colleague_acted_is_refused(site, page, fleet):
    site.post([ran(1, fleet=fleet)])
    visit(page, site, "run", fleet=fleet, run="r")
    press(page, "Pause r")
    expect(page.get_by_role("button", name="Resume r")).to_be_visible()
    press(page, "Halt r")
    site.post([event("run.resumed", fleet=fleet, reviewer="ann")])
    page.get_by_role("button", name="Halt the run").press("Enter")
    expect(page.locator("#toast")).to_contain_text("ann")
    assert site.get("/v1/status", fleet=fleet, run="r")["state"] == "running"


def test_the_downloaded_bundle_verifies_by_the_command_shown(site, supervised, page, tmp_path):
    visit(page, site, "run", fleet=supervised, run="r")
    press(page, "Evidence bundle")
    _, *words = page.get_by_role("dialog").locator("pre").inner_text().split()
    with page.expect_download() as download:
        press(page, "Download")
    saved = tmp_path / download.value.suggested_filename
    download.value.save_as(saved)
    site.local(*(saved if word == saved.name else word for word in words))
    lines = [json.loads(line) for line in saved.read_text().splitlines()[1:]]
    assert {json.loads(line["entry"]).get("run") for line in lines} == {
        None,
        "r",
        "r/fork-1",
        "r/fork-2",
    }
    assert any("content" in line for line in lines)


def test_a_bundle_can_leave_out_content_and_its_refusals_name_no_other_fleet(site, long_run):
    def post(**params):
        return site.http.post("/console/bundle", params={"fleet": "long", "run": "r"} | params)

    lines = [json.loads(line) for line in post(content=False).text.splitlines()[1:]]
    assert len(lines) > LONG
    assert not any("content" in line for line in lines)
    assert post(fleet="absent").json() == {"error": "the ledger has no fleet absent"}
    assert post(run="nobody").status_code == 404


def test_a_run_that_recovered_by_a_fork_has_no_suspect_checkpoint_after_that(site, fleet):
    def said(kind, run="r", **fields):
        return event(kind, run, fleet=fleet, **fields)

    policy = {"compute": {"forks": ["retry"]}}
    site.post([{"id": "policy", "type": "policy.set", "fleet": fleet, "policy": policy}])
    site.post([ran(1, fleet=fleet), said("check.done", suite="golden", passed=False)])
    site.post([said("run.forked", "r/fork-1", parent="r", checkpoint="start")])
    site.post([said("run.resumed", reviewer="ann", adopt="r/fork-1")])
    site.post(
        [said("checkpoint.taken", checkpoint="c"), said("check.done", suite="s", passed=True)]
    )
    page = site.get("/console/run", fleet=fleet, run="r")
    assert page["recovery"]["title"] == "told to adopt r/fork-1"
    assert not page["suspect_checkpoints"]
    site.post([said("verdict.given", wrong=True)])
    page = site.get("/console/run", fleet=fleet, run="r")
    assert (page["recovery"], page["suspect_checkpoints"][:12]) == (None, "1 checkpoint")
