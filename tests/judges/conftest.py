import signal

import pytest

from tallystick.judges import judging


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    """Short pauses, and the signal handlers put back after `judge` has run in this process."""
    monkeypatch.setattr(judging, "FIRST_PAUSE_SECONDS", 0.001)
    monkeypatch.setattr(judging, "POLL_SECONDS", 0.05)
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    yield
    for number, handler in handlers.items():
        signal.signal(number, handler)
