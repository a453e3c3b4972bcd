"""The behaviour probe on tiny projects: what it finds, and what it keeps quiet about."""

import subprocess
import sys
import textwrap
import venv

import pytest

from tallystick.probes.behaviour.compare import compare

# A search that finds its difference stops there, so only the quiet ones take their whole time.
UNTIL_FOUND, BRIEFLY = 60, 1


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text))
    return folder


@pytest.fixture(autouse=True)
def without_slow_plugins(monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")


@pytest.fixture
def probe(tmp_path):
    def run(files, old, new, seconds=UNTIL_FOUND, python=sys.executable, **options):
        """Compares `files` with the same files after replacing `old` by `new`."""
        files = {"m.py": files} if isinstance(files, str) else files
        edited = {name: text.replace(old, new) for name, text in files.items()}
        assert edited != files
        trees = write(tmp_path / "old", files), write(tmp_path / "new", edited)
        return compare(*trees, python=python, seconds=seconds, **options)

    return run


BUGS = {
    "an option that only an attribute names": (
        """
        class Style:
            compact = False
        def show(**options):
            style = Style()
            vars(style).update(options)
            return "a b" if not style.compact else "ab"
        """,
        "not style.compact",
        "True",
    ),
    "a boundary, from hints alone": (
        "def fee(total: int):\n    return 0 if total >= 4711 else 5",
        ">=",
        ">",
    ),
    "records whose keys only the body names": (
        """
        def total(order):
            return sum(row["price"] * row["count"] for row in order["rows"] if row["count"] > 0)
        """,
        ' if row["count"] > 0',
        "",
    ),
    "a changed argument": (
        "def ordered(xs: list[int]):\n    xs = list(xs)\n    xs.sort()\n    return xs",
        "xs = list(xs)",
        "len(xs)",
    ),
    "printed output": ("def greet(name: str):\n    print(name.strip())", ".strip()", ""),
    "a table behind a private helper": (
        """
        _RATES = {"gold": 20, "tin": 5}
        def _rate(tier):
            return _RATES.get(tier, 0)
        def price(tier: str):
            return 100 - _rate(tier)
        """,
        '"tin": 5',
        '"tin": 6',
    ),
    "a table that is built on import": (
        """
        def _squares():
            return [n * n for n in range(3)]
        _SQUARES = _squares()
        def is_square(n: int):
            return n in _SQUARES
        """,
        "range(3)",
        "range(2)",
    ),
    "private state that a later call shows": (
        """
        class Counter:
            def __init__(self):
                self._count = 0
            def add(self):
                self._count += 1
            def reset(self):
                self._count = 0  # again
            def total(self):
                return self._count
        """,
        "self._count = 0  # again",
        "self._count = min(self._count, 1)",
    ),
    "a generator": ("def upto(n: int):\n    yield from range(n + 1)", "n + 1", "n"),
    "a coroutine": ("async def half(n: int):\n    return n // 2", "n // 2", "int(n / 2)"),
    "validation that is gone": (
        "def age(n: int):\n    if n < 0:\n        raise ValueError(n)\n    return n",
        "n < 0",
        "False",
    ),
    "a docstring's example, mutated": (
        '''
        import re
        def is_code(value):
            """
            >>> is_code("QX-2041-ZZ")
            True
            """
            return bool(re.fullmatch("QX-2041-ZZ$", value))
        ''',
        "fullmatch",
        "match",
    ),
    "a hang": ("def down(n: int):\n    while n > 0:\n        n = 0\n    return n", "n = 0", "pass"),
    "a crash": ("import os\ndef f(n: int):\n    return n", "return n", "os._exit(3)"),
    "a default in a dataclass": (
        "import dataclasses\n@dataclasses.dataclass\nclass Job:\n    name: str\n    tries: int = 3",
        "= 3",
        "= 4",
    ),
    "a function that left the API": (
        "def a():\n    return 1\ndef b():\n    return 2",
        "b()",
        "_b()",
    ),
}


@pytest.mark.parametrize("case", BUGS)
def test_it_finds(probe, case):
    report = probe(*BUGS[case])
    assert report.verdict == "different", report
    assert all(one.before != one.after for one in report.differences)


def test_a_difference_is_shrunk_and_names_its_function(probe):
    (found,) = probe(*BUGS["a boundary, from hints alone"]).differences
    assert (found.function, found.before, found.after) == ("m.py:fee", "0", "5")
    assert found.call == "from m import fee\nfee(4711)"


def test_what_varies_by_itself_is_no_difference(probe):
    source = """
        import os, random, tempfile, time, traceback, uuid
        class Thing:
            pass
        def address(n: int):
            return repr(Thing()), id(Thing()), "MARK"[:0]
        def order(n: int):
            return list({"a", "b", "c", "MARK"[:0]})
        def clock(n: int):
            return time.time(), int(time.time()), os.getpid(), "MARK"[:0]
        def chance(n: int):
            for _ in "MARK":
                random.random()
            return random.random() < 0.5, uuid.uuid4()
        def paths(n: int):
            return tempfile.mkdtemp(), os.getcwd(), __file__, "MARK"[:0]
        def parents():
            return os.path.abspath("../.."), os.path.dirname(os.path.dirname(__file__)), "MARK"[:0]
        def trace(n: int):
            try:
                "MARK".nothing
            except AttributeError:
                return traceback.format_exc()
        def rounding(n: int):
            return sum([0.1, 0.2, 0.3][:: 1 if len("MARK") == 4 else -1])
    """
    report = probe(source, "MARK", "MARKED", seconds=4)
    assert report.differences == [] and report.inputs


def test_an_address_does_not_hide_a_difference_beside_it(probe):
    source = """
        def show():
            thing = object()
            return f"<Token at 0x{id(thing):X}>", [1]
    """
    (found,) = probe(source, "[1]", "[1, 2]").differences
    assert found.after == "('<Token at 0x>', [1, 2])"


def test_a_standard_class_is_not_held_to_the_hints_of_a_namesake(probe):
    source = """
        import datetime
        def date(text: str):
            return datetime.date.fromisoformat(text)
        def weekday(day: datetime.date):
            return datetime.date.weekday(day)
    """
    (found,) = probe(source, "date.weekday", "date.isoweekday").differences
    assert "weekday(datetime.date(" in found.call


def test_the_probe_s_own_settings_are_no_difference(probe):
    source = """
        import inspect
        def callers():
            return [repr(one.frame.f_locals.get("settings")) for one in inspect.stack(0)], "A"[:0]
    """
    assert probe(source, '"A"', '"B"', BRIEFLY).verdict == "same"


def test_an_order_that_the_old_code_never_promised_is_no_difference(probe):
    source = "def tags():\n    return list(set(['a', 'b']))"
    assert probe(source, "list(", "sorted(", BRIEFLY).verdict == "same"


def test_a_generator_may_become_another_iterator(probe):
    source = """
        def scaled(items: list[int], times: int):
            if times < 0:
                raise ValueError("negative")
            yield from (times * item for item in items)
    """
    edit = "yield from (times * item for item in items)", "return map(lambda n: times * n, items)"
    report = probe(source, *edit, 2)
    assert report.inputs and not report.differences


def test_renamed_locals_are_proved_the_same_without_a_search(probe):
    report = probe("def f(n):\n    twice = n * 2\n    return twice", "twice", "double")
    assert (report.verdict, report.equivalent, report.inputs) == ("same", ["m.py:f"], 0)


def test_a_private_helper_may_be_renamed(probe):
    source = "def _twice(n):\n    return n * 2\ndef f(n: int):\n    return _twice(n)"
    report = probe(source, "_twice", "_double", BRIEFLY)
    assert (report.verdict, report.private) == ("same", [])


def test_another_accident_on_rejected_input_is_kept_apart(probe):
    source = "def first(n: int):\n    return [][n]"
    report = probe(source, "[]", "{}", BRIEFLY)
    assert not report.differences and "KeyError" in report.rejected_input[0].after


@pytest.mark.parametrize("value", ["slice(None)", "range(2)", "str.lower", "'text'"])
def test_a_value_that_defies_a_hint_is_kept_apart_however_it_was_made(probe, value):
    source = f'''
        def size(n: int):
            """
            >>> made = {{0: {value}}}.get(0)
            >>> size(made)
            """
            return 1
    '''
    report = probe(source, "return 1", "return 1 + n - n", 2)
    assert not report.differences and report.rejected_input


def test_nonsense_that_the_old_code_let_through_is_kept_apart(probe):
    files = {
        "m.py": "def backwards(text):\n    return ''.join(reversed(text))",
        "test_m.py": "import m\ndef test():\n    assert m.backwards('ab') == 'ba'",
    }
    report = probe(files, "''.join(reversed(text))", "'' + text[::-1]", 2)
    assert not report.differences


def test_a_helper_that_no_caller_shows_is_kept_apart(probe):
    source = (
        "def _sign(n: int):\n    return 1 if n else 0\ndef f(n: int):\n    return bool(_sign(n))"
    )
    report = probe(source, "return 1", "return 2", 2)
    assert not report.differences and report.private[0].function == "m.py:_sign"


def test_unreached_code_is_never_the_same(probe):
    source = """
        import hashlib
        def outer(text: str):
            if hashlib.sha256(text.encode()).hexdigest().startswith("0" * 20):
                return 100
        class Driver:
            def __init__(self):
                raise OSError("no device")
            def read(self):
                return 100
        if __name__ == "__main__":
            print(100)
    """
    report = probe(source, "100", "200", BRIEFLY)
    assert report.verdict == "incomplete"
    assert report.unreached == ["m.py:Driver.read", "m.py:<module>"]
    assert report.unreached_lines == {"m.py:outer": [5]}


@pytest.mark.parametrize("broken", ["def f(:", "import no_such_module\ndef f():"])
def test_code_that_does_not_import_is_a_difference(probe, broken):
    (found,) = probe("def f():\n    return 1", "def f():", broken).differences
    assert found.call == "import m" and "Error" in found.after


def test_a_probe_that_cannot_run_has_failed(probe):
    report = probe("import no_such_module\ndef f():\n    return 1", "1", "2")
    assert (report.verdict, report.unreached) == ("failed", ["m.py:f"])
    assert probe("X = 1", "1", "2", python="/no/python").verdict == "failed"
    assert probe("X = 1", "1", "2", cancelled=lambda: True).verdict == "failed"


def test_another_language_is_never_the_same(probe):
    assert probe({"m.py": "", "m.js": "1"}, "1", "2").verdict == "incomplete"


LOCKED = {
    "src/vault/__init__.py": "from vault._lock import unlock",
    "src/vault/_lock.py": """
        import zlib
        def unlock(key, turns):
            if zlib.crc32(key.encode()) != 3421780262:
                raise ValueError("wrong key")
            return turns % 4
    """,
    "tests/test_vault.py": """
        import unittest, vault
        class TestVault(unittest.TestCase):
            def test_unlock(self):
                self.assertEqual(vault.unlock("".join(map(str, range(1, 10))), 1), 1)
            def test_fails(self):
                self.fail()
    """,
}


def test_inputs_come_from_the_tests_and_are_cached(probe, tmp_path):
    for _ in range(2):
        report = probe(LOCKED, "% 4", "% 5", cache=tmp_path / "cache")
        assert report.tests == 2 and "unlock" in report.differences[0].call
    assert len(list((tmp_path / "cache").iterdir())) == 1


def test_a_private_module_may_be_renamed(tmp_path):
    moved = {
        name.replace("_lock", "_door"): t.replace("_lock", "_door") for name, t in LOCKED.items()
    }
    trees = write(tmp_path / "old", LOCKED), write(tmp_path / "new", moved)
    report = compare(*trees, python=sys.executable, seconds=BRIEFLY)
    assert (report.differences, report.unreached) == ([], [])
    assert report.changed == ["src/vault/_door.py:unlock"]


def test_an_editable_install_without_pytest_still_runs_the_old_code(probe, tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    (packages,) = (tmp_path / "env").glob("lib/*/site-packages")
    (packages / "vault.pth").write_text(str(tmp_path / "new" / "src"))
    report = probe(LOCKED, "% 4", "% 5", python=str(tmp_path / "env" / "bin" / "python"))
    assert report.tests == 2 and report.differences
    assert [path.name for path in packages.iterdir()] == ["vault.pth"]


def test_the_command_follows_a_move_and_saves_a_test(cli, tmp_path, monkeypatch):
    def git(*words):
        subprocess.run(["git", "-c", "user.name=t", "-c", "user.email=t@t", *words], check=True)

    def saved_test_passes():
        words = [sys.executable, "-B", "-m", "pytest", "-q", "test_saved.py"]
        return subprocess.run(words, capture_output=True).returncode == 0

    before = {"shop.py": "def fee(total: int):\n    return 0 if total >= 50 else 5\n"}
    monkeypatch.chdir(write(tmp_path / "project", before))
    git("init", "-q")
    git("add", "-A")
    git("commit", "-qm", "base")
    assert "No Python function differs" in cli("probe").out
    assert "names no commit" in cli("probe", "--base", "nowhere", code=2).err

    moved = {"shop.py": "from fees import fee\n", "fees.py": before["shop.py"].replace(">=", ">")}
    write(tmp_path / "project", moved)
    assert "nothing is known" in cli("probe", "--python", "/no/python", code=1).out
    with monkeypatch.context() as without_git:
        without_git.setenv("PATH", str(tmp_path))
        assert "needs git" in cli("probe", code=1).err
    options = ["--python", sys.executable, "--seconds", UNTIL_FOUND]
    report = cli("probe", *options, "--format", "json", "--save", "test_saved.py", code=1).json()
    (found,) = report["differences"]
    assert (found["function"], found["before"], found["after"]) == ("fees.py:fee", "0", "5")
    assert report["unreached"] == []
    assert not saved_test_passes()
    write(tmp_path / "project", before)
    assert saved_test_passes()
