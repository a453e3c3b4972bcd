"""Differences as a pytest module."""

import re
import textwrap
from collections.abc import Sequence

from tallystick.probes.behaviour.report import Difference

_HEADER = '"""Behaviour that `tallystick probe` saw change. Each test passes on the old code."""\n'


def with_tests(module: str, differences: Sequence[Difference]) -> str:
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
