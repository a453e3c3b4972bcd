"""Differences as a pytest module."""

import re
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path

from tallystick.probes.behaviour.report import Difference

_HEADER = '"""Behaviour that `tallystick probe` saw change. Each test passes on the old code."""\n'


def save_tests(path: Path, differences: Sequence[Difference], warn: Callable[[str], None]) -> None:
    for difference in differences:
        if not difference.test:
            warn(f"{difference.function}: no test that is safe to run shows this difference")
    if any(difference.test for difference in differences):
        module = path.read_text(encoding="utf-8") if path.exists() else ""
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(_with_tests(module, differences), encoding="utf-8")


def _with_tests(module: str, differences: Sequence[Difference]) -> str:
    """A test module's source, with a test added for each difference that it lacks."""
    module = module or _HEADER
    for difference in differences:
        body = textwrap.indent(difference.test, "    ")
        if body and body not in module:
            name = re.sub(r"\W+", "_", difference.function.partition(":")[2]).strip("_").lower()
            module += (
                f"\n\ndef test_{name}_{module.count('def test_') + 1}(monkeypatch, tmp_path):\n"
                f"    monkeypatch.chdir(tmp_path)\n{body}\n"
            )
    return module
