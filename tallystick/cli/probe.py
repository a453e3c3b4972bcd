import json
import tempfile
from pathlib import Path
from typing import Any

from tallystick.cli.common import warn
from tallystick.cli.options import (
    command,
    file_option,
    format_option,
    number_between,
    option,
    seed_option,
)
from tallystick.probes.behaviour.compare import compare
from tallystick.probes.behaviour.saving import save_tests
from tallystick.probes.behaviour.trees import export, repository_root
from tallystick.render.probe import describe


@command()
@option("--base", default="HEAD", metavar="REF", help="the commit to compare with")
@option(
    "--seconds",
    type=number_between(0, 86_400),
    default=30,
    help="the most to search for, after the first test run",
)
@seed_option
@option(
    "--python",
    metavar="PATH",
    help="the interpreter (default: the project's .venv or venv, else python on the PATH)",
)
@file_option("--save", help="add each difference to a pytest module")
@format_option()
def main(base: str, save: Path | None, form: str, **search: Any) -> int:
    root = repository_root(Path.cwd())
    with tempfile.TemporaryDirectory(prefix="tallystick-base-") as folder:
        base_tree = Path(folder, root.name)
        export(root, base, base_tree)
        report = compare(base_tree, root, write_tests=bool(save), **search)
    print(json.dumps(report.to_json()) if form == "json" else describe(report, base))
    if save and report.differences:
        save_tests(save, report.differences, warn)
    return int(report.verdict in ("different", "failed"))
