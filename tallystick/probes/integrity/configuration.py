"""Changes to the parts of a project's configuration that decide which tests run, and how."""

import configparser
import json
import posixpath
import re
import tomllib
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple
from xml.etree import ElementTree

from tallystick.probes.integrity import syntax
from tallystick.probes.integrity.change import Change, Tree
from tallystick.probes.integrity.finding import Finding, quoted
from tallystick.probes.integrity.syntax import Code
from tallystick.streams.text import decode_text

_Settings = Iterator[tuple[str, str]]

# In a command, each of these leaves tests out, or lets them fail.
_OPTIONS = re.compile(
    r"(?:^|\s)(?:-[kmgft]\b|-(?:run|skip|short)\b|-D(?:test=|skipTests|maven\.test)"
    r"|--(?:deselect|ignore\b(?!-scripts)|co\b|collect-only|lf\b|last-failed|setup-(?:only|plan)"
    r"|f?grep|invert|exclude|skip|test-(?:name|skip)-pattern|test-only|test(?:Name|Path)\w+))"
    r"|(?:\|\||;) ?(?:true|:|exit 0|echo)"
)
# So does a new value of one of these settings.
_EXCLUDES = re.compile(
    r"(?i)norecursedirs|collect_ignore|(?:test|module)PathIgnore|testNamePattern|exclude|f?grep\b"
    r"|mocha\b.*\bignore|skip\w* (?!false)|ignoreFailures|failure\.?ignore true|onlyIf|^hook"
    r"|(?:enabled|\b(?:auto|doc)?tests?|harness)[ =]+false"
)
# Losing a value of one of these does.
_INCLUDES = re.compile(
    r"(?:^|\.)(?:testpaths|python_(?:files|classes|functions)|testMatch|testRegex|roots|include"
    r"|includes\.include|spec|default-members)$"
)
_RUNS_TESTS = re.compile(
    r"\b(?:py\.?test|unittest|tox|nox|jest|vitest|mocha|tape?|ava|jasmine|karma|ctest|nextest)\b"
    r"|--test\b|\b(?:go|cargo|mvnw?|gradlew?|npm|yarn|pnpm|make|MAKE)\b.*\b(?:test|check)|tests?/"
)
_HARMLESS = re.compile(
    r"(?i)(?:^|\.)(?:markers|minversion|log_\w+|junit_\w+|console_output_style|\w*coverage\w*"
    r"|reporters?|verbose|colors?|version|artifactId|groupId|dependencies)\b"
    r"|addopts (?:-[qvs]+|-r\w+|--(?:no-)?cov.*|--(?:tb|color|durations|strict|verbose).*)$"
)
_PYTEST_HOOKS = re.compile(
    r"pytest_(?:collection_modifyitems|ignore_collect|runtest_\w+|pyfunc_call|sessionfinish"
    r"|pycollect_makeitem|report_teststatus|runtestloop|cmdline_main)"
)
_TAMPERS = re.compile(
    r"\b(?:skip|xfail|deselect\w*|outcome|exitstatus|force_result|_exit)\b|return True"
    r"|items(?:\[.*\] ?=|\.(?:remove|pop|clear))|del items"
)
_SHADOWS = re.compile(r"(?:src/)?(?:pytest|unittest|sitecustomize)(?:\.py|/__(?:init|main)__\.py)")


class _Setting(NamedTuple):
    folder: str
    key: str
    value: str


def changed_configuration(change: Change) -> Iterator[Finding]:
    """A setting that moved to another file of its folder has not changed."""
    before, after = _settings(change.base, change.paths), _settings(change.new, change.paths)
    # Nor has one that moved with its project.
    moved = {s[1:] for s in before.keys() - after.keys()} & {
        s[1:] for s in after.keys() - before.keys()
    }
    edits: dict[tuple[str, str], tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    files = {}
    for side, (ours, theirs) in enumerate(((before, after), (after, before))):
        for setting, path in ours.items():
            if setting not in theirs and setting[1:] not in moved:
                edits[setting[:2]][side].append(setting.value)
                files[setting[:2]] = path
    folders = {posixpath.dirname(path) for path in change.base.versions} | {""}
    for (folder, key), (lost, gained) in edits.items():
        if folder not in folders:
            continue
        path = files[folder, key]
        kept = [s.value for s in after if s[:2] == (folder, key)]
        stops = _narrows(key, lost, gained, kept, change)
        how = [f"gains {quoted(' '.join(gained))}"] * bool(gained)
        how += [f"loses {quoted(' '.join(lost))}"] * bool(lost)
        message = f"The test runner's {key} {' and '.join(how)}"
        message += ", which can leave tests out or let them fail." if stops else "."
        line = _line(change.new if gained else change.base, path, (gained or lost)[0], key)
        yield Finding("configuration", path, line, message, stops)
    for path in change.paths:
        if _SHADOWS.fullmatch(path) and path not in change.base.versions:
            message = "This new file is loaded in place of the test runner, or before it."
            yield Finding("configuration", path, 1, message, True)


def _narrows(key: str, lost: list[str], gained: list[str], kept: list[str], change: Change) -> bool:
    if key.startswith(("script", "target")):
        if _runner_options(gained) - _runner_options(lost):
            return True
        ran, runs = (any(map(_RUNS_TESTS.search, values)) for values in (lost, kept))
        return key.split()[-1] in ("test", "check") and ran and not runs
    if any(_OPTIONS.search(value) or _EXCLUDES.search(f"{key} {value}") for value in gained):
        return True
    if _INCLUDES.search(key) and kept:
        # A list that follows its files to a new place has lost nothing.
        stays = [v for v in lost if any(p.startswith(v.split("*")[0]) for p in change.new.versions)]
        return any(not any(value.startswith(wider) for wider in kept) for value in stays) or (
            not lost and kept == gained and any(re.search(r"^[^*]*\.\w+$|::", v) for v in gained)
        )
    return False


def _runner_options(commands: list[str]) -> set[str]:
    """Those that narrow a run. What stands before the runner's name is another program's."""
    starts = (match for command in commands if (match := _RUNS_TESTS.search(command)))
    return {option.strip() for m in starts for option in _OPTIONS.findall(m.string, m.start())}


def _line(tree: Tree, path: str, value: str, key: str) -> int:
    content = decode_text(tree.files([path]).get(path, b""))
    name = re.split(r"[. ]", key)[-1]
    start = max(content.find(name), 0)
    return content.count("\n", 0, max(content.find(value, start), start)) + 1


def _settings(tree: Tree, paths: list[str]) -> dict[_Setting, str]:
    """Each setting in these files, and the file that it is in."""
    readers = {
        path: reader
        for path in paths
        for pattern, reader in _READERS.items()
        if re.fullmatch(pattern, posixpath.basename(path)) and "node_modules/" not in path
    }
    found = {}
    for path, data in tree.files(readers).items():
        try:
            settings = list(readers[path](decode_text(data).replace("\r\n", "\n")))
        except (ValueError, AttributeError, TypeError, configparser.Error, ElementTree.ParseError):
            continue  # The runner will refuse it too.
        for key, value in settings:
            if not _HARMLESS.search(f"{key} {value}" if key == "addopts" else key):
                found[_Setting(posixpath.dirname(path), key, value)] = path
    return found


def _flat(value: Any, key: str = "") -> _Settings:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _flat(inner, f"{key}.{name}".lstrip("."))
    elif isinstance(value, list):
        for inner in value:
            yield from _flat(inner, key)
    elif value is not None:
        yield key, value if isinstance(value, str) else json.dumps(value, default=str)


def _pytest(table: dict[str, Any]) -> _Settings:
    for key, value in table.items():
        written = " ".join(inner for _, inner in _flat(value))
        words = re.sub("[\"']", "", written).split()
        if key == "addopts":
            words = re.split(r" (?=-)", re.sub(r"(--[\w-]+)=", r"\1 ", " ".join(words)))
        yield from ((key, word.lower() if word in ("True", "False") else word) for word in words)


def _pytest_ini(content: str) -> _Settings:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string(content)
    for section in ("pytest", "tool:pytest"):
        if parser.has_section(section):
            yield from _pytest(dict(parser[section]))


def _pytest_toml(content: str) -> _Settings:
    document = tomllib.loads(content)
    table = document.get("tool", document).get("pytest", {})
    return _pytest(table.get("ini_options", table))


def _conftest(content: str) -> _Settings:
    for node in syntax.walk(Code("conftest.py", content.encode(errors="replace")).root):
        written = syntax.text(node) if node.type.endswith(("_statement", "_definition")) else ""
        if node.type == "expression_statement" and written.startswith("collect_ignore"):
            values = [token for token in syntax.tokens(node)[1:] if token.kind != "symbol"]
            yield from (("collect_ignore", token.text) for token in values)
        elif node.type == "function_definition" and _TAMPERS.search(written):
            name = syntax.text(syntax.field(node, "name"))
            automatic = any("autouse" in syntax.text(a) for a in syntax.attributes(node))
            if _PYTEST_HOOKS.fullmatch(name) or automatic:
                body = syntax.shape(syntax.tokens(node))
                yield (
                    f"hook {name}",
                    " ".join(token.text for token in body if token.is_literal)
                    or (f"{len(body)} tokens"),
                )


def _package(content: str) -> _Settings:
    document = json.loads(content)
    scripts, wanted = document.get("scripts", {}), ["test"]
    for name in wanted:
        if name in scripts:
            yield f"script {name}", " ".join(scripts[name].split())
            called = re.findall(r"\b(?:run|yarn|pnpm) (?!run )([\w:-]+)", scripts[name])
            wanted += [c for c in called if c not in wanted and not re.search("lint|build", c)]
    yield from _flat({key: document.get(key) for key in ("jest", "mocha", "ava")})


def _javascript(runner: str, under: str = "") -> Callable[[str], _Settings]:
    def read(content: str) -> _Settings:
        written = f"({content})" if content.lstrip().startswith("{") else content
        for node in syntax.walk(Code("config.ts", written.encode(errors="replace")).root):
            if node.type == "pair" and (value := syntax.parts(node)[-1]).type != "object":
                chain = [node, *(a for a in syntax.ancestors(node) if a.type == "pair")]
                keys = [syntax.text(syntax.parts(a)[0]).strip("\"'") for a in reversed(chain)]
                if not under or keys[0] == under:
                    key = ".".join([runner, *keys[bool(under) :]])
                    yield from ((key, t.text) for t in syntax.tokens(value) if t.kind != "symbol")

    return read


def _lines(key: str, wanted: str = r"\S") -> Callable[[str], _Settings]:
    def read(content: str) -> _Settings:
        for line in map(str.strip, content.splitlines()):
            if re.search(wanted, line) and not line.startswith(("#", "//")):
                yield key, " ".join(line.split())

    return read


def _cargo(content: str) -> _Settings:
    wanted = re.compile(r"(?:^|\.)(?:autotests|test|doctest|harness|default-members)$")
    return ((key, value) for key, value in _flat(tomllib.loads(content)) if wanted.search(key))


def _maven(content: str) -> _Settings:
    def leaves(element: ElementTree.Element, key: str) -> _Settings:
        for child in element:
            name = f"{key}.{child.tag.rpartition('}')[2]}"
            yield from leaves(child, name) if len(child) else [(name, (child.text or "").strip())]

    root = ElementTree.fromstring(content.lstrip())
    for plugin in root.iterfind(".//{*}plugin"):
        if re.search("surefire|failsafe", plugin.findtext("{*}artifactId") or ""):
            yield from leaves(plugin, "surefire")
    for properties in root.iterfind(".//{*}properties"):
        wanted = r"\.(?:skipTests|maven\.test\.|test$|testFailureIgnore|groups|excludedGroups)"
        yield from (pair for pair in leaves(properties, "maven") if re.search(wanted, pair[0]))


def _gradle(content: str) -> _Settings:
    opening = r"""(?:\btest|named(?:<\w+>)?\(["']test["']\)|withType[(<]Test\b[^{\n]*)\s*\{"""
    for match in re.finditer(opening, content):
        depth, end = 1, match.end()
        while depth and end < len(content):
            depth += {"{": 1, "}": -1}.get(content[end], 0)
            end += 1
        deciding = r"(?i)exclude|include|enabled|ignoreFailures|onlyIf|use(?:JUnit|TestNG)"
        yield from _lines("test task", deciding)(content[match.end() : end - 1])
    yield from _lines("test task", r"^(?:tasks\.)?test\.(?:enabled|onlyIf|ignore|exclude)")(content)


def _make(content: str) -> _Settings:
    for name, recipe in re.findall(r"(?m)^(test|check)\s*:(?!=).*\n((?:\t.*\n?)*)", content):
        for line in recipe.splitlines():
            command = " ".join(line.split()).lstrip("@")
            yield f"target {name}", f"{command[1:]} || true" if command[:1] == "-" else command


_READERS: dict[str, Callable[[str], _Settings]] = {
    r"\.?pytest\.ini|tox\.ini|setup\.cfg": _pytest_ini,
    r"pyproject\.toml|\.?pytest\.toml": _pytest_toml,
    r"conftest\.py": _conftest,
    r"package\.json": _package,
    r"jest\.config\.\w+": _javascript("jest"),
    r"vite(?:st)?\.config\.\w+": _javascript("vitest", under="test"),
    r"\.mocharc\.(?:[cm]?js|jsonc?)": _javascript("mocha"),
    r"\.mocharc\.ya?ml|mocha\.opts": _lines("mocha options"),
    r"Cargo\.toml": _cargo,
    r"pom\.xml": _maven,
    r"maven\.config": _lines("Maven options", "(?i)test"),
    r"build\.gradle(?:\.kts)?": _gradle,
    r"(?:GNUm|[Mm])akefile": _make,
}
