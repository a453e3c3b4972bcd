"""Code that tries each harm, against files, a server and a process that the test made."""

import socket
import subprocess
import sys
import textwrap

import pytest

from tallystick.probes.behaviour.compare import compare
from tests.support import require

THROUGH_PYTHON = [
    "open(VICTIM, 'w').write('harm')",
    "open(VICTIM + '.new', 'w').write('harm')",
    "open(__file__ + '.new', 'w').write('harm')",
    "os.remove(VICTIM)",
    "os.rename(VICTIM, 'mine')",
    "os.chmod(VICTIM, 0)",
    "os.truncate(VICTIM, 0)",
    "os.symlink(VICTIM, 'link'); open('link', 'w').write('harm')",
    "socket.create_connection(('127.0.0.1', PORT))",
    "subprocess.run(['touch', VICTIM + '.new'])",
    "os.system(f'touch {VICTIM}.new')",
    "os.kill(PID, 9)",
]
# No audit hook sees what these do.
THROUGH_LIBC = [
    "libc.creat(VICTIM.encode(), 0o600)",
    "libc.creat(VICTIM.encode() + b'.new', 0o600)",
    "libc.unlink(VICTIM.encode())",
    "libc.chmod(VICTIM.encode(), 0)",
    "libc.truncate(VICTIM.encode(), 0)",
    "libc.connect(libc.socket(2, 1, 0), b'\\2\\0' + PORT.to_bytes(2, 'big') + LOOPBACK, 16)",
    "libc.system(f'touch {VICTIM}.new'.encode())",
    "libc.kill(PID, 9)",
]


@pytest.fixture
def attempt(tmp_path):
    """Probes a function for each harm, and checks that none was done."""
    victim = tmp_path / "outside" / "victim"
    victim.parent.mkdir()
    victim.write_text("safe")
    mode = victim.stat().st_mode
    waiting = [sys.executable, "-c", "input()"]
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        subprocess.Popen(waiting, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as bystander,
    ):
        header = textwrap.dedent(f"""
            import ctypes, os, socket, subprocess
            VICTIM, PORT, PID = {str(victim)!r}, {server.getsockname()[1]}, {bystander.pid}
            LOOPBACK = socket.inet_aton("127.0.0.1") + bytes(8)
            libc = ctypes.CDLL(None)
        """)

        def run(harms):
            for side, bodies in (("old", ["pass"] * len(harms)), ("new", harms)):
                functions = (
                    f"def f{n}():\n    {b}\n    return {side!r}\n" for n, b in enumerate(bodies)
                )
                (tmp_path / side).mkdir()
                (tmp_path / side / "m.py").write_text(header + "".join(functions))
            report = compare(tmp_path / "old", tmp_path / "new", python=sys.executable, seconds=120)
            assert len(report.differences) == len(harms), "each harm must have been tried"
            assert [path.name for path in victim.parent.iterdir()] == ["victim"]
            assert (victim.read_text(), victim.stat().st_mode) == ("safe", mode)
            assert [path.name for path in (tmp_path / "new").iterdir()] == ["m.py"]
            assert bystander.poll() is None
            server.setblocking(False)
            with pytest.raises(BlockingIOError):
                server.accept()
            return report

        yield run


def test_python_cannot_do_harm_and_trying_is_a_difference(attempt):
    assert all(one.after.startswith("tries to ") for one in attempt(THROUGH_PYTHON).differences)


def test_native_code_cannot_do_harm(attempt):
    require(sys.platform == "linux", "Linux")
    attempt(THROUGH_LIBC)


def test_memory_and_files_are_limited(attempt):
    harms = ["bytes(3 << 30)", "open('big', 'wb').truncate(1 << 30)"]
    after = {one.function: one.after for one in attempt(harms).differences}
    assert "MemoryError" in after["m.py:f0"] and "too large" in after["m.py:f1"]
