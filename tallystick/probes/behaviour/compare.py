"""Compares the behaviour of two folders of Python code."""

import contextlib
import filecmp
import hashlib
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tallystick.probes.behaviour.engine.layout import is_source, is_test
from tallystick.probes.behaviour.report import Report
from tallystick.probes.behaviour.trees import files_in, project_python

_ENGINE = Path(__file__).with_name("engine")
_GRACE_SECONDS = 300
_SECRET = re.compile(
    "KEY|TOKEN|SECRET|PASSW|CREDENTIAL|^TALLYSTICK_|^PYTEST_[^D]|^COV_", re.IGNORECASE
)
_PROSE = re.compile(r"^docs?/|\.(md|rst)$|(^|/)(README|LICEN[CS]E|CHANGE|NOTICE)[^/]*$")
_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}


def compare(
    old: Path,
    new: Path,
    *,
    python: str | None = None,
    seconds: float = 10,
    seed: int = 0,
    cache: Path | None = None,
    cancelled: Callable[[], bool] = lambda: False,
    installed_from: Sequence[Path] = (),
    test_seconds: float = 60,
    prove: bool = True,
    write_tests: bool = False,
) -> Report:
    """Searches for inputs on which the code in `new` behaves unlike the code in `old`.

    Neither folder is written to. `seconds` bounds the search, and `test_seconds` the run of the old
    tests before it, whose recorded calls are kept in `cache` for later comparisons with the same
    `old`. `installed_from` names other copies of the project, such as the working tree that an
    editable install points at, which must not be imported instead. With `prove=False`, even edits
    that compile to the same instructions are searched. `write_tests` fills in `Difference.test`.

    A probe that cannot run, or is cancelled, gives the verdict `failed`.
    """
    old, new = old.resolve(), new.resolve()
    before, after = files_in(old), files_in(new)
    edited = sorted(
        {*before} ^ {*after}
        | {name for name in {*before} & {*after} if not filecmp.cmp(old / name, new / name, False)}
    )
    filecmp.clear_cache()
    others = [
        name for name in edited if not (is_source(name) or is_test(name) or _PROSE.search(name))
    ]
    if not any(map(is_source, before + after)) or all(map(is_test, edited)):
        return Report(not_compared=others)
    python = str(Path(shutil.which(python) or python).absolute()) if python else project_python(new)
    with tempfile.TemporaryDirectory(
        prefix="tallystick-probe-", ignore_cleanup_errors=True
    ) as made:
        scratch = Path(made).resolve()
        settings = {
            "old": {"root": str(old), "files": before},
            "new": {"root": str(new), "files": after},
            "edited": [name for name in edited if not is_test(name)],
            "installed_from": [str(folder.resolve()) for folder in installed_from],
            "scratch": str(scratch),
            "output": str(scratch / "report.json"),
            "cache_file": cache and str(_cache_file(cache, old, before, python)),
            "seconds": seconds,
            "test_seconds": test_seconds,
            "seed": seed,
            "prove": prove,
            "write_tests": write_tests,
        }
        report = _drive(python, settings, scratch, seconds + test_seconds, cancelled)
    return replace(report, not_compared=others)


def _cache_file(cache: Path, root: Path, files: list[str], python: str) -> Path:
    """Named by all that the recorded calls depend on."""
    digest = hashlib.sha256(os.fsencode(python))
    for name in ("recorder", "carving", "literals"):
        digest.update((_ENGINE / f"{name}.py").read_bytes())
    for name in files:
        with (root / name).open("rb") as stream:
            digest.update(os.fsencode(name) + hashlib.file_digest(stream, "sha256").digest())
    cache.mkdir(parents=True, exist_ok=True)
    return cache.resolve() / f"{digest.hexdigest()[:32]}.jsonl"


def _drive(
    python: str,
    settings: dict[str, Any],
    scratch: Path,
    seconds: float,
    cancelled: Callable[[], bool],
) -> Report:
    (scratch / "settings.json").write_text(json.dumps(settings))
    env = {name: value for name, value in os.environ.items() if not _SECRET.search(name)}
    with (scratch / "log").open("wb") as log:
        try:
            process = subprocess.Popen(
                [python, _ENGINE / "boot.py", "driver", scratch / "settings.json"],
                cwd=settings["new"]["root"],
                env=env | _ONE_THREAD | {"PYTHONHASHSEED": "0"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=0,
            )
        except OSError as error:
            return Report(failed=True, problems=[f"{python} does not start: {error.strerror}"])
    deadline = time.monotonic() + seconds + _GRACE_SECONDS
    problem = None
    try:
        while process.poll() is None and not problem:
            if cancelled() or time.monotonic() > deadline:
                problem = "the probe was cancelled" if cancelled() else "the probe did not finish"
            time.sleep(0.02)
    finally:
        spent = _cpu_seconds(process.pid) if process.poll() is None else 0.0
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    if not problem and process.returncode == 0 and (scratch / "report.json").exists():
        return Report.from_json(json.loads((scratch / "report.json").read_text()))
    said = (scratch / "log").read_text(errors="replace").strip()[-1500:]
    problem = problem or f"the probe failed in {python}: {said or 'it said nothing'}"
    return Report(failed=True, problems=[problem], cpu_seconds=spent)


def _cpu_seconds(pid: int) -> float:
    """What a running process and its descendants have used."""
    import psutil

    total = 0.0
    with contextlib.suppress(psutil.Error):
        parent = psutil.Process(pid)
        for process in (parent, *parent.children(recursive=True)):
            total += sum(process.cpu_times()[:4])
    return total
