from playwright.sync_api import expect

from tests.server.browser import check_accessible, press, visit
from tests.support import event


def test_an_audit_leads_with_the_diff_and_nothing_is_out_of_reach(site, page, fleet):
    rows = "".join(f"+row {n} {'.' * 80}\n" for n in range(2500))
    diff = f"diff --git a/a.py b/a.py\n--- a/a.py\n+++ b/a.py\n@@ -0,0 +1 @@\n{rows}+<b>the end</b>"
    steps = [
        ("run.started", {"task": "Fill the table."}),
        ("message.sent", {"speaker": "agent", "text": "First a look around."}),
        ("action.done", {"tool": "bash", "args": {"command": "ls"}, "output": "a.py"}),
        ("check.done", {"suite": "probe", "passed": True, "output": "fee(5) differs"}),
        ("action.proposed", {"action": "d", "tool": "tallystick.deliver", "evidence": diff}),
        ("run.finished", {"outcome": "delivered", "summary": "Filled."}),
    ]
    policy = {"type": "policy.set", "id": "p", "fleet": fleet, "policy": {"audit": {"rate": 1}}}
    site.post([policy, *(event(kind, "r", fleet=fleet, **fields) for kind, fields in steps)])
    visit(page, site, "inbox", fleet=fleet)
    parts = ["Task", "Result", "The diff that it delivered", "Checks and probes", "Last outputs"]
    expect(page.locator(".audit-part > h3")).to_have_text([*parts, "Steps"])

    expect(page.get_by_text("First a look around.")).to_have_count(0)
    page.locator(".audit-steps").get_by_role("button", name="1. bash").click()
    expect(page.get_by_text("First a look around.")).to_be_visible()
    press(page, "Open all")
    expect(page.locator(".audit-steps").get_by_text("fee(5) differs")).to_have_count(2)
    check_accessible(page)

    page.get_by_role("button", name="more characters").click()
    expect(page.locator(".diff .left-out")).to_have_count(0)
    page.locator(".diff summary").click()
    expect(page.get_by_text("+<b>the end</b>")).to_be_visible()
