"""What a run says while it waits for a person, and for how long it waits."""

from types import SimpleNamespace

from tallystick.supervisor import review_wait


def test_asking_the_gate_again_neither_repeats_the_advice_nor_extends_the_wait(monkeypatch):
    said, clock = [], SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(review_wait, "time", clock)
    wait = review_wait.ReviewWait(SimpleNamespace(run="r", say=said.append), 3)
    for now, reason in [(0, "it has findings"), (120, "it waits for a reviewer")]:
        clock.monotonic = lambda now=now: now
        wait.update({"state": "running"}, {"reason": reason})
        assert not wait.overdue
    clock.monotonic = lambda: 180
    assert wait.overdue and len(said) == 1
