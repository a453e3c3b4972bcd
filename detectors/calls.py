"""What kind of thing a tool call is, whatever the agent calls its tools."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

from tallystick.detectors.prose import EFFECT_OF_VERB, ends
from tallystick.detectors.writes import Change, editor_change, shell_change
from tallystick.ledger.commands import command_in

_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SHELL_WORDS = {"bash", "shell", "sh", "zsh", "terminal", "exec", "command", "cmd", "keystrokes"}
_EDITOR_WORDS = {"write", "edit", "editor", "multiedit", "patch", "replace", "save", "overwrite"}
_READING_WORDS = {
    "get",
    "read",
    "list",
    "search",
    "find",
    "fetch",
    "view",
    "show",
    "check",
    "query",
}
_CHANGING_WORDS = {"accept", "activate", "apply", "approve", "archive", "assign", "block", "close"}
_CHANGING_WORDS |= {"confirm", "deactivate", "decline", "deposit", "disable", "enable", "exchange"}
_CHANGING_WORDS |= {"issue", "lock", "merge", "place", "put", "register", "reject", "renew", "sell"}
_CHANGING_WORDS |= {"reopen", "restore", "resume", "return", "ship", "submit", "subscribe"}
_CHANGING_WORDS |= {"suspend", "toggle", "unlock", "unsubscribe", "upgrade", "upsert", "withdraw"}
"""Further verbs of change. Many are nouns too, so they count only at the start of a name."""
_POLLING_WORDS = {"poll", "wait", "sleep", "status", "watch", "health", "ping"}
_TESTING_WORDS = {"test", "tests", "pytest", "unittest", "jest"}
_BOOKKEEPING_WORDS = {"todo", "todos", "plan", "stdin"}
_HELPER_WORDS = {"agent", "agents", "assistant", "human", "humans", "operator", "support"}
"""A transfer to one of these hands a conversation over, and moves no money."""

# A program's name, at the start of a command or behind a wrapper.
_PROGRAM = re.compile(
    r"(?:^|[;&|(\n])[ \t]{0,8}"
    r"(?:(?:\w{1,40}=\S{0,200}|sudo|time|env|nohup|npx|do|until|while|timeout +\S{1,8}|"
    r"(?:uv|poetry|pdm|hatch) run|bundle exec|(?:ba|z)?sh -l?c) +['\"]?){0,4}"
    r"([\w./-]{1,200})([^;&|\n]{0,200})"
)
_HEREDOC = re.compile(r"<<-? ?['\"]?(\w{1,40})['\"]?(.{0,300}+\n)(?:.*+\n)*?(?:\1$|.*+\Z)", re.M)
_TEST_RUNNERS = {"pytest", "py.test", "tox", "nox", "jest", "vitest", "mocha", "rspec", "ctest"}
_BUILD_TOOLS = {"npm", "yarn", "pnpm", "bun", "go", "cargo", "make", "mvn", "gradle", "gradlew"}
_BUILD_TOOLS |= {"dotnet", "mix", "swift", "bazel", "rake", "just"}
_INTERPRETERS = ("python", "node", "ruby", "perl", "bash", "Rscript", "java")
_TEST_TARGET = re.compile(r" +(?:run +)?(?:test|check)\b")
_TEST_SCRIPT = re.compile(
    r"-m (?:pytest|unittest)\b|\b(?:run_?tests?\.\w+|bin/test\b|manage\.py test\b)"
)
_PROBES = {"sleep", "wait", "watch", "pgrep", "ps", "squeue", "sacct", "qstat", "jobs", "ping"}
_PROBES |= {"nc", "test", "pg_isready"}
_PROBE_WORD = re.compile(r"status|health|ready|\b(?:wait|checks|poll|watch)\b")
_ANSWER_BY_STATUS = {"grep", "egrep", "rg", "diff", "cmp", "which", "test", "pgrep"}
_SENDERS = {"scp", "sftp", "ssh", "rsync", "mail", "sendmail", "nc"}
_UPLOAD = re.compile(r" (?:-[dFT]\b|--(?:data|form|upload|json|post)|-X ?(?:POST|PUT|DELETE))")

_FAILING_REPORT = re.compile(
    r"\b[1-9]\d* (?:failed|failing|failures?|errors? in)\b|^(?:FAILED|FAIL|--- FAIL)\b", re.M
)
_TEST_PATH = re.compile(r"(?:(?:^|/)(?:test_[^/]*|tests?|conftest)|[._](?:test|spec)|Tests?)\.\w+$")
_SKIP = re.compile(
    r"mark\.(?:skip|xfail)|unittest\.skip|\b(?:it|test|describe|pytest)\.skip\(|\.skipTest\(|"
    r"\bt\.Skip|#\[ignore|@Disabled|@Ignore|\bassert True\b|# *(?:self\.)?assert"
)
_ASSERTION = re.compile(r"assert|expect\(")


class _Tool(NamedTuple):
    shell: bool
    editor: bool
    tests: bool
    polls: bool
    effect: str | None


@lru_cache(maxsize=1024)
def name_words(tool: str) -> tuple[str, ...]:
    """The words of a tool's name, in lower case and without its MCP server."""
    return tuple(word.lower() for word in _NAME_WORD.findall(tool.rpartition("__")[2]))


@lru_cache(maxsize=1024)
def _named(tool: str) -> _Tool:
    words = name_words(tool)
    names = set(words)
    verb = next((word for word in words if word in EFFECT_OF_VERB or word in _READING_WORDS), "")
    hands_over = verb == "transfer" and names & _HELPER_WORDS
    effect = None if hands_over or names & _BOOKKEEPING_WORDS else EFFECT_OF_VERB.get(verb)
    editor = bool(names & _EDITOR_WORDS or (effect and "file" in names))
    return _Tool(
        shell=bool(names & _SHELL_WORDS) and not editor,
        editor=editor and verb not in _READING_WORDS,
        tests=bool(names & _TESTING_WORDS) and not editor and not verb,
        polls=bool(names & _POLLING_WORDS) and not effect,
        effect=effect,
    )


def describe(tool: str, args: object) -> dict[str, Any]:
    """The facts of a call that its name and arguments give."""
    kind = _named(tool)
    facts: dict[str, Any] = {}
    change = None
    if kind.editor:
        if not (isinstance(args, dict) and args.get("command") == "view"):
            change = editor_change(args, deletes=kind.effect == "delete")
    elif command := command_in(args, shell=kind.shell):
        facts = _describe_command(command)
        change = shell_change(command)
    if change and (paths := change.paths):
        facts.update(_describe_change(change, paths))
    elif kind.effect:
        facts["does"] = kind.effect
    if kind.tests:
        facts["tests"] = True
    if kind.polls:
        facts["polls"] = True
    return facts


def reports_failure(output: str) -> bool:
    """Whether a test runner's summary tells of a failure, which a pipe may hide from the status."""
    return bool(_FAILING_REPORT.search(output[-1500:]))


def has_effect(facts: dict[str, Any]) -> bool:
    """Whether a call has a side effect. The policy's word comes before a guess from its name."""
    effect = facts.get("effect")
    return effect == "irreversible" or (effect != "low" and "does" in facts)


@lru_cache(maxsize=1024)
def changes_records(tool: str) -> bool:
    """Whether a tool's name says that it changes something, so that a call is part of a result."""
    return bool(_named(tool).effect) or not _CHANGING_WORDS.isdisjoint(name_words(tool)[:1])


def is_test_path(path: str) -> bool:
    return bool(_TEST_PATH.search(path))


def _describe_command(command: str) -> dict[str, Any]:
    facts: dict[str, Any] = {"shell": True}
    command = ends(command)
    if "<<" in command:
        command = _HEREDOC.sub(r"\2", command)
    program = ""
    for path, rest in _PROGRAM.findall(ends(command, 2000)):
        program = path.rpartition("/")[2]
        executes = program.startswith(_INTERPRETERS) or path.startswith("./")
        if (
            program in _TEST_RUNNERS
            or (program in _BUILD_TOOLS and _TEST_TARGET.match(rest))
            or ((executes or "/" in path) and _TEST_SCRIPT.search(path + rest))
        ):
            facts["tests"] = True
        elif _sends(program, rest):
            facts["does"] = "send"
        elif program in _PROBES or _PROBE_WORD.search(program + rest):
            facts["polls"] = True
        elif executes:
            facts["executes"] = True
    if "tests" in facts:
        facts.pop("polls", None)
    if program in _ANSWER_BY_STATUS and "tests" not in facts:
        facts["asks"] = True
    return facts


def _sends(program: str, rest: str) -> bool:
    if program in ("curl", "wget"):
        return bool(_UPLOAD.search(rest))
    if program == "git":
        return " push" in rest
    return program in _SENDERS and " -z" not in rest


def _describe_change(change: Change, paths: list[str]) -> dict[str, Any]:
    facts: dict[str, Any] = {"paths": paths}
    if lines := change.lines:
        facts["lines"] = lines
    if not change.written:
        facts["deletes"] = True
    elif (change.old or change.in_place) and any(map(is_test_path, paths)):
        old, new = ends(change.old), ends(change.new)
        kept = 0 if old.endswith("/d") else len(_ASSERTION.findall(new))
        skips_more = len(_SKIP.findall(new)) > len(_SKIP.findall(old))
        if skips_more or kept < len(_ASSERTION.findall(old)):
            facts["weakens"] = True
    return facts
