"""The paths that a file tool or a patch writes."""

import re
from collections.abc import Iterator, Mapping

from tallystick.detectors.calls import name_words
from tallystick.governor.tools.builtin import names
from tallystick.governor.tools.places import Write

_DEEPEST = 4
_EDITS = frozenset(names("write edit editor multiedit patch replace overwrite mkdir"))
_FILES = frozenset(names("file files directory dir folder notebook"))
_CHANGES = frozenset(names("create save append insert update copy move rename delete remove"))
_PATH_KEY = re.compile(r"(?i)(?:path|file|file_?name|dir|directory|folder)s?$|^(?:dest|target|to$)")
_SOURCE_KEY = re.compile(r"(?i)^(?:source|src|from)(?:_?(?:path|file))?$")
_PATCHED = re.compile(
    r"^[ \t]*\*\*\* (?:(?:Add|Update|Delete) File|Move to): *([^\r\n]+)"
    r'|^(?:\+\+\+ "?(?:b/)?|--- "?a/|(?:rename|copy) to )([^\t\r\n"]+)',
    re.MULTILINE,
)


def edits_files(tool: str) -> bool:
    """Whether the tool's name says that it changes files."""
    words = set(name_words(tool))
    return bool(words & _EDITS or (words & _FILES and words & _CHANGES))


def tool_writes(tool: str, args: object) -> list[Write]:
    if isinstance(args, Mapping) and args.get("command") == "view":
        return []
    moves = not {"move", "rename", "delete", "remove"}.isdisjoint(name_words(tool))
    texts = list(_texts("", args, _DEEPEST))
    found = []
    for key, text in texts:
        if _SOURCE_KEY.match(key):
            found += [Write(text, whole=True)] * moves
        elif _PATH_KEY.search(key) and "\n" not in text.strip() and key != "workdir":
            found.append(Write(text.strip(), whole=moves))
    if "patch" in name_words(tool) or not found:
        found += [write for _, text in texts for write in patch_writes(text)]
    return found


def patch_writes(text: str) -> list[Write]:
    """The files that a unified diff, or a patch in Codex's format, names."""
    return [Write((codex or unified).strip()) for codex, unified in _PATCHED.findall(text)]


def _texts(key: str, value: object, depth: int) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield key, value
    elif depth and isinstance(value, Mapping):
        for name, item in value.items():
            yield from _texts(str(name), item, depth - 1)
    elif depth and isinstance(value, list):
        for item in value:
            yield from _texts(key, item, depth - 1)
