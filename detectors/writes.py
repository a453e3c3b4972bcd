"""Which files a tool call writes, and how much, judged from its arguments."""

import posixpath
import re
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING

from tallystick.detectors.prose import leaves, words
from tallystick.ledger.calls import edited_path, replacements

if TYPE_CHECKING:
    from tree_sitter import Language, Node, Query

MAX_PATHS = 32
_PARSE_CHARS = 20_000

_REDIRECT = re.compile(r">(?!&|\s*/dev/)")
_IN_PLACE = re.compile(r"-[a-zA-Z]*i|--in-place")
_WRITERS = frozenset(b"tee cp mv rm touch truncate install dd patch apply open write".split())
_PATCHED = re.compile(
    r"^(?:\*\*\* (Add|Update|Delete) File: |\*\*\* Move to: |\+\+\+ (?:b/)?)([^\t\r\n]+)", re.M
)
_CHANGED_LINE = re.compile(r"^([+-])(?!\+\+ |-- )(.*)", re.M)
_SCRIPT_WRITE = re.compile(
    r"""open\(\s*(['"][^'"\n]{1,300}['"]|\w+)\s*,\s*(?:mode=)?['"](?:[wax]|r\+)"""
    r"""|Path\((['"][^'"\n]{1,300}['"])\)\.write_"""
)
_PLAIN_PATH = re.compile(r"[^\x00-\x1f$`<>|&;{}\ud800-\udfff]{1,300}")
_WRAPPERS = frozenset({"sudo", "env", "command", "time", "nohup", "git"})
_SHELLS = frozenset({"bash", "sh", "zsh"})

# The grammar's scanner crashes the process on a high code point after `{`. No syntax needs one.
_TO_ASCII = bytes(range(128)) + b"x" * 128


@dataclass(slots=True)
class Change:
    written: list[str] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)
    old: str = ""
    """The text that it takes out, as far as the arguments show it."""
    new: str = ""
    in_place: bool = False
    """Whether it is an edit by a stream editor, whose old text is not shown."""

    @property
    def paths(self) -> list[str]:
        named = filter(_PLAIN_PATH.fullmatch, self.written + self.deleted)
        files = (posixpath.normpath(path) for path in named if not path.startswith("/dev/"))
        return list(dict.fromkeys(files))[:MAX_PATHS]

    @property
    def lines(self) -> int:
        return len(self.old.splitlines()) + len(self.new.splitlines())


def editor_change(args: object, *, deletes: bool) -> Change:
    """The change made by a tool that writes, edits or patches files."""
    change = Change()
    if isinstance(args, dict):
        pairs = replacements(args)
        change.old = "\n".join([old for old, _ in pairs])
        change.new = "\n".join([new for _, new in pairs])
        if path := edited_path(args):
            (change.deleted if deletes else change.written).append(path)
    if not change.new:
        _read_patch("\n".join(leaves(args)), change)
    return change


def shell_change(command: str) -> Change:
    """The change made by a shell command. What a program writes of its own accord is not seen."""
    change = Change()
    command = command[:_PARSE_CHARS]
    if not _may_write(command):
        return change
    _read_shell(command, change, depth=0)
    if "patch" in command or "git apply" in command:
        _read_patch(command, change)
    if "open(" in command or ".write_" in command:
        _read_script(command, change)
    if change.written and not change.new:
        change.new = command
    return change


def _may_write(command: str) -> bool:
    """Most commands plainly do not, and need no parsing."""
    return bool(
        _REDIRECT.search(command)
        or not _WRITERS.isdisjoint(words(command))
        or (("sed" in command or "perl" in command) and _IN_PLACE.search(command))
    )


def _read_patch(text: str, change: Change) -> None:
    files = _PATCHED.findall(text)
    for verb, path in files:
        (change.deleted if verb == "Delete" else change.written).append(path.strip())
    if files:
        lines = _CHANGED_LINE.findall(text)
        change.old = "\n".join(line for sign, line in lines if sign == "-")
        change.new = "\n".join(line for sign, line in lines if sign == "+")


def _read_script(text: str, change: Change) -> None:
    """Agents often edit a file through a few lines of Python."""
    for opened, built in _SCRIPT_WRITE.findall(text)[:MAX_PATHS]:
        target = opened or built
        if target[0] in "'\"":
            change.written.append(target[1:-1])
        elif assigned := _assignments(text).get(target):
            change.written.append(assigned)


def _assignments(text: str) -> dict[str, str]:
    return dict(re.findall(r"""\b(\w+) ?= ?(?:Path\()?['"]([^'"\n]{1,300})['"]""", text))


@cache
def _grammar() -> "tuple[Language, Query]":
    import tree_sitter_bash
    from tree_sitter import Language, Query

    language = Language(tree_sitter_bash.language())
    return language, Query(language, "[(command) (file_redirect)] @part")


def _read_shell(command: str, change: Change, depth: int) -> None:
    from tree_sitter import Parser, QueryCursor

    language, query = _grammar()
    source = command.encode(errors="replace")
    tree = Parser(language).parse(source.translate(_TO_ASCII))
    parts = QueryCursor(query).captures(tree.root_node).get("part", [])
    folder = ""
    for node in sorted(parts, key=lambda part: (part.start_byte, part.end_byte)):
        if node.type == "file_redirect":
            target = node.child_by_field_name("destination")
            if target and any(child.type in (">", ">>", "&>", "&>>") for child in node.children):
                change.written.append(posixpath.join(folder, _word(target, source)))
            continue
        argv = [
            _word(child, source) for child in node.named_children if "_redirect" not in child.type
        ]
        while argv and (argv[0] in _WRAPPERS or "=" in argv[0]):
            del argv[0]
        if len(argv) < 2:
            continue
        program = posixpath.basename(argv[0])
        if program == "cd":
            # An absolute folder is taken for the project's root, to which paths are relative.
            folder = "" if argv[1].startswith(("/", "~", "$")) else posixpath.join(folder, argv[1])
        elif program in _SHELLS and argv[1].endswith("c") and depth < 2:
            _read_shell(argv[-1], change, depth + 1)
        else:
            files = change.deleted if program == "rm" else change.written
            targets = _targets(program, argv[1:])
            files += (posixpath.join(folder, path) for path in targets)
            if targets and program in ("sed", "perl"):
                change.in_place = True
                change.old += "".join(word for word in argv[1:-1] if word.endswith("/d"))


def _word(node: "Node", source: bytes) -> str:
    text = source[node.start_byte : node.end_byte].decode(errors="replace")
    return text[1:-1] if node.type in ("string", "raw_string") else text


def _targets(program: str, argv: list[str]) -> list[str]:
    operands = [word for word in argv if word and not word.startswith("-")]
    if program in ("tee", "touch", "rm", "mv"):
        return operands
    if program in ("cp", "install", "truncate"):
        return operands[-1:]
    if program == "dd":
        return [word[3:] for word in operands if word.startswith("of=")]
    if program in ("sed", "perl") and any(map(_IN_PLACE.match, argv)):
        scripts = sum(bool(re.fullmatch(r"-[a-zA-Z]*e", word)) for word in argv)
        return operands[max(1, scripts) :]
    return []
