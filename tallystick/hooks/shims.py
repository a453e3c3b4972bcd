"""Programs named `claude` and `codex`, first on a job's PATH, that start the real ones hooked."""

import json
import os
import shlex
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from tallystick.executables import write_script
from tallystick.hooks import install, job
from tallystick.ledger.errors import TallystickError


def with_shims(
    folder: Path, env: Mapping[str, str], settings: Mapping[str, dict[str, str]]
) -> dict[str, str]:
    """The job's environment. `settings` are each host's hook's. An absent host gets no shim."""
    path = env.get("PATH", os.defpath)
    for host, program in install.PROGRAMS.items():
        if shutil.which(program, path=path):
            words = [sys.executable, "-I", "-m", __name__, str(folder), json.dumps(settings[host])]
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_script(folder / program, f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
    return {**env, "PATH": f"{folder}{os.pathsep}{path}"} if folder.exists() else dict(env)


def _start_host(folder: str, settings: dict[str, str], words: list[str]) -> None:
    path = os.pathsep.join(other for other in os.get_exec_path() if other != folder)
    command, env = [install.PROGRAMS[settings["agent"]], *words], {**os.environ, "PATH": path}
    if job.HOOKED not in env:
        job.require_hooks(command, env)
        own = {"settings": f"{folder}/settings-{os.getpid()}.json"}
        command = job.with_hook(command, Path.cwd(), env, settings | own)
    os.execvpe(command[0], command, env | {job.HOOKED: "1"})


if __name__ == "__main__":
    try:
        _start_host(sys.argv[1], json.loads(sys.argv[2]), sys.argv[3:])
    except (TallystickError, OSError) as error:
        sys.exit(f"tallystick: {error}")
