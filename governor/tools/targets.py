"""Task runners, whose targets run whatever a project says. Only known targets are harmless."""

import re
from typing import NamedTuple

from tallystick.governor.tools.builtin import names
from tallystick.governor.tools.options import parse
from tallystick.governor.tools.shell import Words


class Runner(NamedTuple):
    valued: str = ""
    """Options that take a value."""
    naming: str = ""
    """Options whose value is a list of targets."""
    verbs: str = ""
    """Its own harmless commands."""
    operands: int | None = None
    """How many operands are targets, where the rest are arguments for them."""
    bare: bool = True
    """Whether, by convention, it only builds or tests when it is given no target."""


_PACKAGES = "-C -w -F --prefix --workspace --filter --cwd --dir"
_SCRIPTS = Runner(_PACKAGES, operands=1)

RUNNERS = {
    "make": Runner("-C -f -I -o -W --directory --file --makefile --include-dir"),
    "ninja": Runner("-C -f -j -k -l -d", "-t"),
    "cmake --build": Runner("-j --config --parallel --preset"),
    "mvn": Runner(
        "-f -s -T -D -P -l -pl -rf --file --settings --projects --threads --define", verbs="install"
    ),
    "gradle": Runner("-p -b -x -D -P --project-dir --exclude-task --tests --console"),
    "ant": Runner("-f -D -buildfile"),
    "sbt": Runner(verbs="update"),
    "lein": Runner(operands=1),
    "tox": Runner("-c -i --conf --workdir", "-e -m -f --env", "run r p run-parallel config"),
    "nox": Runner("-f -p --noxfile --python", "-s -e -t -k --sessions --tags --keywords"),
    "just": Runner("-f -d --justfile --working-directory", bare=False),
    "task": Runner("-d -t --dir --taskfile", bare=False),
    "invoke": Runner(bare=False),
    "poe": Runner(operands=1),
    "hatch run": Runner(operands=1),
    "rake": Runner("-f -C --rakefile"),
    "rails": Runner(verbs="routes about", operands=1),
    "mix": Runner(verbs="deps.get credo dialyzer", operands=1),
    "php artisan": Runner(verbs="route:list about", operands=1),
    "turbo": Runner("-F --filter", verbs="run"),
    "nx": Runner("-p --projects", "-t --targets", "affected run-many", 1),
    "zig build": Runner("-D"),
    "xcodebuild": Runner("-scheme -project -workspace -configuration -destination -sdk -target"),
    "composer": Runner("-d", operands=1),
    "composer run": _SCRIPTS,
    "composer run-script": _SCRIPTS,
    "deno task": _SCRIPTS,
    "npm run-script": _SCRIPTS,
    **dict.fromkeys(["npm run", "yarn run", "pnpm run", "bun run", "yarn", "pnpm"], _SCRIPTS),
}

_PURPOSES = frozenset(
    names("""all analyze assemble bench benchmark benchmarks black boot build check checks
        checkstyle clang classes clean clippy compile cov cover coverage debug default
        dependencies dependency deps detekt doc docs doctest e2e eslint flake fmt format help
        html jacoco jar javadoc jest ktlint lint linting list mypy package prettier projects
        properties py pylint pypy pyright pytest rspec rubocop ruff scalafmt spec spotbugs
        spotless style tasks test tests tsc type typecheck types typing unit unittest validate
        verify vet vitest""")
)
_QUALIFIERS = frozenset(
    names("""and api app apply backend ci cli client core cpp css dev django effective fast fix
        frontend full go integration java js kotlin lib local main node only pom python quick
        race report resolve rust server slow smoke src tree ts ui verbose watch web""")
)
_WORD = re.compile(r"e2e|[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\w:./-]")
_BUILT_FILE = re.compile(r"\w[\w./-]*\.(?:o|a|so|out|exe|pdf|class)|\d[\d.]*")
_VARIABLE = re.compile(r"(?!\.?SHELL|MAKE)\w+[:+]?=[^;&|`$\0]*")
_ANDROID_VARIANT = re.compile(r"^(assemble|test|lint|compile|bundle)Release")
_RISKY_OPTION = re.compile(
    r"--(?:eval|init-script|command|shell|exec|override)|-E$"
    r"|(?:-P|--activate-profiles).*(?:release|deploy|publish|prod)"
)


def is_harmless(name: str, words: Words) -> bool:
    """Whether the runner's arguments name harmless targets only."""
    runner = RUNNERS[name]
    if "--" in words and name not in ("make", "ninja", "cmake --build", "just", "rake"):
        words = words[: words.index("--")]
    given = parse(words, f"{runner.valued} {runner.naming}")
    if any(_RISKY_OPTION.match(option + value) for option, value in given.options):
        return False
    targets = [word for word in given.operands if not _VARIABLE.fullmatch(word)][: runner.operands]
    if name == "cmake --build":
        targets = targets[1:] + [value for value in given.values("--target") if value]
    elif name == "gradle":
        targets = [_ANDROID_VARIANT.sub(r"\1", target.rpartition(":")[2]) for target in targets]
    targets += [one for value in given.values(runner.naming) for one in value.split(",")]
    if not targets:
        return runner.bare or given.has("-l --list --list-all --summary")
    return all(target in runner.verbs.split() or _is_known(target) for target in targets)


def _is_known(target: str) -> bool:
    """`test-unit` and `spotlessCheck` are known. `clean-db` and `flyway:clean` are not."""
    if _BUILT_FILE.fullmatch(target):
        return True
    words = {word.lower() for word in _WORD.findall(target)}
    if "clean" in words and not words <= _PURPOSES:
        return False
    return bool(words & _PURPOSES) and words <= _PURPOSES | _QUALIFIERS
