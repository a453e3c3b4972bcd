"""A hook call, beside starting Python and importing `json` and `http.client`."""

import json
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tallystick.hooks.install import Setup, handlers
from tests.server.support import spawned

CALLS, TARGET = 100, 2


def seconds(command, sent=b""):
    start = time.perf_counter()
    done = subprocess.run(command, shell=True, input=sent, capture_output=True, check=True)
    if done.stdout or done.stderr:
        raise SystemExit(f"the hook objected: {done.stdout + done.stderr}")
    return time.perf_counter() - start


def main():
    bare = shlex.join([sys.executable, "-c", "import json, http.client"])
    with tempfile.TemporaryDirectory() as folder, spawned(Path(folder, "ledger")) as site:
        settings = Setup("claude-code", site.url).settings(Path("settings.json"))
        command = handlers(settings, 60)["PreToolUse"][0]["hooks"][0]["command"]
        pairs = []
        for n in range(CALLS):
            call = {"session_id": "s", "hook_event_name": "PreToolUse", "tool_use_id": f"call-{n}"}
            call |= {"tool_name": "Bash", "tool_input": {"command": f"git log -{n + 1}"}}
            pairs.append((seconds(command, json.dumps(call).encode()), seconds(bare)))
    ours, theirs = (statistics.median(side) * 1000 for side in zip(*pairs, strict=True))
    verdict = "met" if ours / theirs <= TARGET else "MISSED"
    print(f"a hook call, with its durable answer: {ours:.1f} ms vs {theirs:.1f} ms")
    print(f"{ours / theirs:.2f}x  target at most {TARGET}: {verdict}")


if __name__ == "__main__":
    main()
