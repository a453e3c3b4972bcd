"""Run by `.ci/installs` in a plain install: nothing is missing from it, and all of it imports."""

import importlib
import subprocess
import sys
from pathlib import Path

import tallystick

FOLDERS = ["ledger", "detectors", "governor", "streams", "queries", "lab"]
NEED_AN_EXTRA = {"agents", "pydantic_ai", "langgraph", "langchain_core", "matplotlib", "optuna"}

checkout, installed = Path(sys.argv[1]), Path(tallystick.__file__).parent
if installed.is_relative_to(checkout):
    sys.exit(f"tallystick was imported from the checkout: {installed}")
listing = ["git", "-C", checkout, "ls-tree", "-r", "--name-only", "HEAD", "tallystick", *FOLDERS]
for name in subprocess.check_output(listing, text=True).split():
    path = Path(name.removeprefix("tallystick/"))
    if not (installed / path).exists():
        sys.exit(f"{name} is missing from the installed package")
    if path.suffix == ".py" and not path.name.startswith("__"):
        try:
            importlib.import_module(".".join(["tallystick", *path.with_suffix("").parts]))
        except ModuleNotFoundError as error:
            if error.name not in NEED_AN_EXTRA:
                raise
