"""Classes a tool call by how far it can be undone, and by whether it is costly."""

import functools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from tallystick.governor.tools import builtin as shipped
from tallystick.governor.tools.builtin import RANK
from tallystick.governor.tools.commands import look_up, only_reads
from tallystick.governor.tools.edits import edits_files, patch_writes, tool_writes
from tallystick.governor.tools.folders import START, Folders, entered
from tallystick.governor.tools.places import GUARD_RULE, PLACE_RULES, Place, Tree, Write, within
from tallystick.governor.tools.programs import COSTLY
from tallystick.governor.tools.rules import Rule, plain
from tallystick.governor.tools.settings import ToolSettings
from tallystick.governor.tools.shell import UNKNOWN, UNREADABLE, Words
from tallystick.governor.tools.terminals import takes_typed_commands
from tallystick.governor.tools.wrappers import ASSIGNMENT, Command, command, commands
from tallystick.governor.tools.writes import assignment_writes, command_writes
from tallystick.ledger.decisions import ToolClass

UNREADABLE_RULE = "builtin:unreadable-command"
WRAPPER_RULE = "builtin:wrapper"
TERMINAL_RULE = "builtin:takes-typed-commands"

_RISKIEST_FIRST: tuple[ToolClass, ...] = ("irreversible", "reversible", "low")
_COMMAND_KEYS = ("command", "cmd")
_FOLDER_KEYS = ("workdir", "cwd", "working_dir", "working_directory", "directory", "dir_path")
_PATCHERS = frozenset({"patch", "apply_patch", "git apply", "git am"})
_NOWHERE = Place()
_LONGEST_CACHED = 2048
_WORDS_SEARCHED = 16
_SCRIPT_OPTIONS = frozenset({"-c", "--command", "--run"})
_GLOB = re.compile(r"[*?\[].*")


class Classification(NamedTuple):
    tool_class: ToolClass
    costly: bool
    rule: str | None
    """The policy's rule that gave the class; None if the call is unlisted."""


class Part(NamedTuple):
    """One command of a shell line, with its class."""

    words: Words
    found: Classification
    writes: tuple[Write, ...] = ()
    permitted: bool = False
    """The user's rule for it names a place beyond the tree."""


class Classifier:
    def __init__(self, settings: ToolSettings) -> None:
        self._settings = settings
        self._rules = {
            level: [Rule.parse(text) for text in getattr(settings, level)]
            for level in (*_RISKIEST_FIRST, "costly")
        }
        self._tool = functools.lru_cache(1024)(self._rules_for)
        self._remembered = functools.lru_cache(4096)(self._parts_of_script)
        self._tree = functools.lru_cache(1024)(lambda place: Tree(place, tuple(settings.writable)))

    def classify(
        self, tool: str, args: object, place: Place = _NOWHERE, paths: Sequence[str] = ()
    ) -> Classification:
        """`paths` are the files that the call says it will write."""
        return _riskiest(part.found for part in self.parts(tool, args, place, paths))

    def writes_astray(self, tool: str, args: object, place: Place, paths: Sequence[str]) -> bool:
        """Whether the place of a write makes some part of the call irreversible."""
        return any(part.found.rule in PLACE_RULES for part in self.parts(tool, args, place, paths))

    def class_by_name(self, tool: str) -> ToolClass | None:
        """The class of a tool that the policy lists by name alone. It is asked of every result."""
        return self._tool(tool).by_name

    def parts(
        self, tool: str, args: object, place: Place = _NOWHERE, paths: Sequence[str] = ()
    ) -> list[Part]:
        """How each part of a call is classed: by what it is, and then by where it writes."""
        rules, given = self._tool(tool), _given_commands(args)
        if not rules.reads_command:
            parts = [Part((), rules.whole)]
        elif len(given) == 1 and isinstance(given[0], str) and len(given[0]) <= _LONGEST_CACHED:
            parts = list(self._remembered(tool, given[0]))
        else:
            parts = list(rules.parts(given))
        if isinstance(args, Mapping) and args.get("tty") and tool in shipped.SHELL_TOOLS:
            parts = [*map(_at_a_terminal, parts)]
        if edits_files(tool):
            parts[0] = parts[0]._replace(writes=(*parts[0].writes, *tool_writes(tool, args)))
        folder = _given_folder(args) if tool in shipped.SHELL_TOOLS or "patch" in tool else ""
        if paths:
            parts.append(Part((), parts[0].found, tuple(map(Write, paths))))
        return [self._placed(part, folder, place) for part in parts]

    def _placed(self, part: Part, folder: str, place: Place) -> Part:
        if part.found.tool_class == "irreversible":
            return part
        for write in part.writes:
            rule = self._tree(place).objection(write._replace(path=within(folder, write.path)))
            if rule == GUARD_RULE or (rule and not part.permitted):
                return part._replace(found=Classification("irreversible", part.found.costly, rule))
        return part

    def _parts_of_script(self, tool: str, script: str) -> tuple[Part, ...]:
        return tuple(self._tool(tool).parts([script]))

    def _rules_for(self, tool: str) -> "_ToolRules":
        is_shell = tool == "Bash" or (self._settings.builtin and tool in shipped.SHELL_TOOLS)
        names = [tool, "bash"] if is_shell else [tool]
        if tool == "Monitor":  # Claude Code holds its command to the rules for `Bash`.
            names.append("Bash")
        rules = {
            level: [rule for rule in listed if any(map(rule.tool.matches, names))]
            for level, listed in self._rules.items()
        }
        return _ToolRules(tool, rules, self._settings)


def _at_a_terminal(part: Part) -> Part:
    """What is typed at a terminal never comes to the gate, so the call that opens it answers."""
    if not takes_typed_commands(part.words):
        return part
    return part._replace(found=Classification("irreversible", part.found.costly, TERMINAL_RULE))


def _given_commands(args: object) -> list[object]:
    if isinstance(args, Mapping):
        return [args[key] for key in _COMMAND_KEYS if key in args]
    return [] if args is None else [args]


def _given_folder(args: object) -> str:
    """The folder that an argument such as `workdir` sends the call to."""
    given = (args.get(key) for key in _FOLDER_KEYS) if isinstance(args, Mapping) else ()
    return next((folder for folder in given if folder and isinstance(folder, str)), "")


def _riskiest(found: Iterable[Classification]) -> Classification:
    every = list(found)
    top = max(every, key=lambda one: (RANK[one.tool_class], one.costly, _is_telling(one.rule)))
    return top._replace(costly=any(one.costly for one in every))


def _is_telling(rule: str | None) -> int:
    """Among parts of one class, the reason quotes the user's own rule if it can."""
    if rule is None or rule == WRAPPER_RULE:
        return 0
    return 1 if rule.startswith("builtin:") else 2


class _ToolRules:
    """The rules that bear on one tool. A pattern comes before a name, and both before ours."""

    def __init__(self, tool: str, rules: Mapping[str, list[Rule]], settings: ToolSettings) -> None:
        self._patterns = {level: [r for r in rules[level] if r.patterns] for level in rules}
        names = {level: [r.text for r in rules[level] if not r.patterns] for level in rules}
        self._always_costly = bool(names["costly"])
        self._named = next(
            (Classification(c, False, names[c][0]) for c in _RISKIEST_FIRST if names[c]), None
        )
        ours = settings.builtin and self._named is None
        is_shell = tool in shipped.SHELL_TOOLS
        self._shipped_shell = ours and is_shell
        self._shipped_editor = ours and tool in shipped.EDITORS
        has_patterns = any(self._patterns.values())
        self._runs_commands = is_shell or has_patterns

        whole = self._named or Classification(settings.unlisted, False, None)
        if ours and (tool in shipped.TOOLS or self._shipped_editor):
            whole = Classification(shipped.TOOLS.get(tool, "reversible"), False, f"builtin:{tool}")
        elif self._always_costly and whole.rule is None and not self._runs_commands:
            whole = Classification("reversible", True, names["costly"][0])
        self.whole = whole._replace(costly=self._always_costly)

        by_command = has_patterns or self._shipped_shell or self._shipped_editor
        self.reads_command = by_command or (is_shell and whole.tool_class != "irreversible")
        self.by_name = None if by_command or whole.rule is None else whole.tool_class

    def parts(self, given: Sequence[object]) -> Iterator[Part]:
        parts = [part for value in given for part in self._parts_of(value)]
        if not parts:
            unsaid = self._runs_commands and self.whole.rule is None and not given
            parts = [Part((), self._unreadable("") if unsaid else self.whole)]
        for part in parts:
            costly = part.found.costly or self._always_costly
            yield part._replace(found=part.found._replace(costly=costly))

    def _parts_of(self, value: object) -> Iterator[Part]:
        if isinstance(value, str):
            source, found = value, commands(value)
        elif isinstance(value, list) and value and all(isinstance(word, str) for word in value):
            source = " ".join(value)
            # A list is run without a shell, but some harnesses join it and hand it to one.
            found = (command(tuple(value)), *commands(" ".join(value)) * _has_operator(value))
        else:
            source, found = "", (Command(UNREADABLE),)
        for one in found:
            yield from self._judge(one, source, None, START)
        if whole := self._listed_as_grave(text := plain(source)):
            yield Part((text,), whole)

    def _judge(
        self, one: Command, script: str, outer: Rule | None, around: Folders
    ) -> Iterator[Part]:
        """`outer` is the rule for the command around this one, if it spells this one out too."""
        if one.words == UNREADABLE:
            yield Part(one.words, self._unreadable(plain(script)))
            return
        text = plain(" ".join(one.words))
        forms = [text, *_other_forms(one)]
        rule = self._listed(one.words[0], forms) or outer
        found = self._class_of(rule) if rule else self._named or self._shipped(one)
        if costly := self._first("costly", forms):
            found = (found or Classification("reversible", True, costly.text))._replace(costly=True)
        found = found or self._unlisted(one)
        folders = entered(around, one.folders)
        writes = _writes(one, script, folders) if self._runs_commands else ()
        if writes and found.rule and found.rule.startswith("builtin:") and only_reads(one.words[0]):
            found = found._replace(
                tool_class=max(found.tool_class, "reversible", key=RANK.__getitem__)
            )
        yield Part(one.words, found, writes, rule is not None and rule.names_a_place)
        for inner in one.inner:
            named = rule is not None and inner.words[0].rpartition("/")[2] in rule.programs
            yield from self._judge(inner, script, rule if named else None, folders)

    def _listed(self, program: str, forms: list[str]) -> Rule | None:
        """A grave rule holds if it may match any form; a mild one must match what was written."""
        mild = self._patterns["reversible"] + self._patterns["low"]
        covering = (rule for rule in mild if rule.covers(program, forms[0]))
        return self._first("irreversible", forms) or next(covering, None)

    def _class_of(self, rule: Rule) -> Classification:
        level = next(level for level in _RISKIEST_FIRST if rule in self._patterns[level])
        return Classification(level, False, rule.text)

    def _first(self, level: str, forms: list[str]) -> Rule | None:
        rules = self._patterns[level]
        return next((rule for rule in rules for form in forms if rule.may_match(form)), None)

    def _listed_as_grave(self, text: str) -> Classification | None:
        grave, costly = self._first("irreversible", [text]), self._first("costly", [text])
        if grave:
            return Classification("irreversible", costly is not None, grave.text)
        return Classification("low", True, costly.text) if costly else None

    def _shipped(self, one: Command) -> Classification | None:
        if self._shipped_editor:
            return self.whole._replace(tool_class="low") if one.words == ("view",) else self.whole
        if not self._shipped_shell:
            return None
        if one.adds:
            level: ToolClass = "low" if one.adds == "nothing" else "reversible"
            return Classification(level, False, WRAPPER_RULE)
        return _shipped_command(one.words)

    def _unlisted(self, one: Command) -> Classification:
        """A program that nobody knows may be a wrapper, so its arguments are tried as commands."""
        found = self.whole
        if found.tool_class == "low" and any(UNKNOWN in word for word in one.words):
            found = found._replace(tool_class="reversible")
        if one.inner or only_reads(one.words[0]) or one.words[0] == ">":
            return found
        for suspect in _suspects(one.words):
            for guess in self._guesses(suspect):
                if RANK[guess.tool_class] > RANK[found.tool_class]:
                    found = guess._replace(costly=found.costly)
                found = found._replace(costly=found.costly or guess.costly)
        return found

    def _guesses(self, one: Command) -> Iterator[Classification]:
        text = plain(" ".join(one.words)).replace(UNKNOWN, "?")
        if listed := self._listed_as_grave(text):
            yield listed
        elif self._shipped_shell and (ours := _shipped_command(one.words)):
            yield ours
        for inner in one.inner:
            yield from self._guesses(inner)

    def _unreadable(self, script: str) -> Classification:
        heads = (rule.patterns[0].head.strip() for rule in self._patterns["costly"])
        costly = any(head and head in script for head in heads)
        return Classification("irreversible", costly, UNREADABLE_RULE)


def _suspects(words: Words) -> Iterator[Command]:
    for start in range(1, min(len(words), _WORDS_SEARCHED)):
        yield command(words[start : start + _WORDS_SEARCHED])
        if words[start - 1] in _SCRIPT_OPTIONS:
            yield from commands(words[start])


def _has_operator(words: list[str]) -> bool:
    return any(re.fullmatch(r"[;&|<>\d]*[;&|<>]", word) for word in words)


def _shipped_command(words: Words) -> Classification | None:
    known = look_up(words)
    return known and Classification(known.tool_class, known.name in COSTLY, f"builtin:{known.name}")


def _writes(one: Command, script: str, folders: Folders) -> tuple[Write, ...]:
    if ASSIGNMENT.match(one.words[0]):
        writes = assignment_writes(one.words[0]) if one.inner or "export" in script else []
    elif known := look_up(one.words):
        writes = command_writes(known) + (patch_writes(script) if known.name in _PATCHERS else [])
    else:
        return ()
    return tuple(
        write._replace(path=within(folder, write.path))
        for write in writes
        for folder in sorted(folders)
    )


def _other_forms(one: Command) -> Iterator[str]:
    """`kubectl -n x delete` may be `kubectl delete`, and `git pu?h` may be `git push`."""
    program, *rest = one.words
    if rest and _GLOB.search(rest[0]):
        yield plain(" ".join([program, _GLOB.sub(UNKNOWN, rest[0]), *rest[1:]]))
    if one.inner:
        return
    for start, word in enumerate(rest[:_WORDS_SEARCHED]):
        if word.startswith("-"):
            continue
        if start:
            yield plain(" ".join([program, *rest[start:]]))
        if not start or not rest[start - 1].startswith("-"):
            return
