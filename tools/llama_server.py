"""Installs llama.cpp from conda-forge, for the test of a judge behind a real server.

It goes in `.llama/`, or in the folder that `LLAMA_CPP` names.
"""

import os
import subprocess
from pathlib import Path

PACKAGE = "llama.cpp=*=cpu*"

FOLDER = Path(os.environ.get("LLAMA_CPP") or Path(__file__).resolve().parent.parent / ".llama")
SERVER = FOLDER / "bin" / "llama-server"

if __name__ == "__main__" and not SERVER.exists():
    options = ["--quiet", "--yes", "--prefix", str(FOLDER), "--channel", "conda-forge"]
    subprocess.run(["micromamba", "create", *options, PACKAGE], check=True)
