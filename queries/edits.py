"""A diff put together from an agent's calls to its editor, for a run that recorded none."""

import difflib
import re
from dataclasses import dataclass, field
from typing import Any

from tallystick.ledger.calls import diff_in, edited_path, replacements

_ENVELOPE = re.compile(r"^\*\*\* (Add|Update|Delete) File: (.+)\n?", re.MULTILINE)
_ENVELOPE_LINE = re.compile(r"^\*\*\* .*\n?", re.MULTILINE)
_WHOLE_FILE = ("content", "contents", "file_text")


@dataclass(slots=True)
class _File:
    text: str | None = None
    """All of it, if the agent wrote it whole."""
    hunks: list[str] = field(default_factory=list)
    """The edits that could not be applied to `text`."""
    deleted: bool = False


class Edits:
    """The edits of one run, file by file. Later edits are applied to a file that it wrote whole."""

    def __init__(self) -> None:
        self._files: dict[str, _File] = {}
        self._patches: list[str] = []

    def add(self, args: Any) -> bool:
        """Takes a call that wrote files. False if its arguments do not show what it wrote."""
        path = edited_path(args) if isinstance(args, dict) else ""
        if path and (pairs := [pair for pair in replacements(args) if any(pair)]):
            for old, new in pairs:
                self._replace(path, old, new, args)
            return True
        texts = args.values() if isinstance(args, dict) else [args]
        return any(self._patch(text) for text in texts if isinstance(text, str))

    def _replace(self, path: str, old: str, new: str, args: dict[str, Any]) -> None:
        file = self._files.setdefault(path, _File())
        if not old and any(key in args for key in _WHOLE_FILE):
            self._files[path] = _File(new)
        elif old and file.text is not None and old in file.text:
            everywhere = args.get("replace_all") or args.get("replaceAll")
            file.text = file.text.replace(old, new, -1 if everywhere else 1)
        else:
            file.hunks.append(_hunks(old, new))

    def _patch(self, text: str) -> bool:
        """Takes a patch in Codex's envelope, or a unified diff."""
        before, *parts = _ENVELOPE.split(text)
        if "*** Begin Patch" not in before:
            if text.startswith(("diff ", "--- ")) and (diff := diff_in(text)):
                self._patches.append(diff.rstrip("\n") + "\n")
                return True
            return False
        for verb, path, rest in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            body, path = rest.partition("*** End Patch")[0], path.strip()
            if verb == "Add":
                self._files[path] = _File(re.sub(r"(?m)^\+", "", body))
            elif verb == "Delete":
                self._files[path] = _File(deleted=True)
            else:
                moved = re.match(r"\*\*\* Move to: (.+)", body)
                heading = f"@@ moved to {moved[1]}\n" if moved else ""
                body = heading + _ENVELOPE_LINE.sub("", body)
                hunk = body if body.startswith("@@") else f"@@\n{body}"
                self._files.setdefault(path, _File()).hunks.append(hunk.rstrip("\n") + "\n")
        return bool(parts)

    def diff(self) -> str:
        """In the unified format. A hunk has no line numbers where the calls gave none."""
        pieces = []
        for path, file in self._files.items():
            name = path.lstrip("/")
            old = "/dev/null" if file.text is not None else f"a/{name}"
            new = "/dev/null" if file.deleted else f"b/{name}"
            pieces.append(f"diff --git a/{name} b/{name}\n--- {old}\n+++ {new}\n")
            if lines := (file.text or "").splitlines():
                pieces += [f"@@ -0,0 +1,{len(lines)} @@\n", *(f"+{line}\n" for line in lines)]
            pieces += file.hunks
        return "".join(pieces + self._patches)


def _hunks(old: str, new: str) -> str:
    lines = [*difflib.unified_diff(old.splitlines(), new.splitlines(), lineterm="")][2:]
    return "".join("@@\n" if line.startswith("@@") else f"{line}\n" for line in lines)
