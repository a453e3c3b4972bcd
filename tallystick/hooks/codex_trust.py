"""Codex runs a hook only once its hash is trusted. Its app server gives the hashes."""

import json
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tallystick.hooks.install import is_ours
from tallystick.hooks.link import Json
from tallystick.ledger.errors import InputError

_LONGEST_SECONDS = 60

Request = Callable[[str, Json], Any]


@contextmanager
def app_server(program: Sequence[str], env: Mapping[str, str] | None = None) -> Iterator[Request]:
    """Gives a function that makes one JSON-RPC call. `program` is Codex with any options."""
    pipe, quiet = subprocess.PIPE, subprocess.DEVNULL
    try:
        server = subprocess.Popen(
            [*program, "app-server"], stdin=pipe, stdout=pipe, stderr=quiet, text=True, env=env
        )
    except OSError as error:
        raise InputError(f"cannot run {program[0]}: {error.strerror}") from None

    def request(method: str, params: Json) -> Any:
        message = {"id": method, "method": method, "params": params}
        print(json.dumps(message), file=server.stdin, flush=True)
        for reply in map(json.loads, server.stdout or ()):
            if reply.get("id") == method and "error" in reply:
                raise InputError(f"Codex refused {method}: {reply['error']['message']}")
            if reply.get("id") == method:
                return reply["result"]
        raise InputError(f"`codex app-server` did not answer {method}; see `codex doctor`")

    limit = threading.Timer(_LONGEST_SECONDS, server.terminate)
    with server:
        limit.start()
        try:
            request("initialize", {"clientInfo": {"name": "tallystick", "version": "1"}})
            yield request
        finally:
            limit.cancel()
            server.terminate()


def our_hooks(request: Request, folder: Path) -> list[Json]:
    """Those that Codex finds for a session in the folder, trusted or not."""
    [found] = request("hooks/list", {"cwds": [str(folder)]})["data"]
    return [hook for hook in found["hooks"] if is_ours(hook.get("command"))]


def trusted(hooks: list[Json]) -> Json:
    """The value of `hooks.state` that trusts them."""
    return {hook["key"]: {"trusted_hash": hook["currentHash"]} for hook in hooks}


def trust(path: Path) -> None:
    """Trusts our hooks in this file, and no others."""
    with app_server(["codex"]) as request:
        hooks = our_hooks(request, Path.cwd())
        hooks = [hook for hook in hooks if Path(hook["sourcePath"]).resolve() == path.resolve()]
        if not hooks:
            raise InputError(
                f"Codex does not read {path} in this folder, so the hook is not trusted. It reads "
                "a project's hooks only once it trusts the project: do that, or pass --user"
            )
        edit = {"keyPath": "hooks.state", "value": trusted(hooks), "mergeStrategy": "upsert"}
        request("config/batchWrite", {"edits": [edit]})
