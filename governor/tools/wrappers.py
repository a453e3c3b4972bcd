"""Finds the commands that a command runs in its turn: behind `sudo`, `xargs`, `bash -c`..."""

import getopt
import posixpath
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tallystick.governor.tools.folders import ANYWHERE, START, Folders, entered
from tallystick.governor.tools.shell import UNKNOWN, UNREADABLE, Words, split

ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)\+?=")

_DEEPEST = 16
_NOT_A_NAME = re.compile(rf"""[{UNKNOWN}\s'"*?]|\[.*\]""")
_SHELLS = frozenset({"bash", "sh", "dash", "zsh", "ksh", "ash", "fish"})
_SYSTEM_FOLDERS = frozenset({"/bin", "/usr/bin", "/usr/local/bin", "/opt/homebrew/bin"})
_PROJECT_FOLDER = re.compile(r"(?:^|/)(?:\.?venv/bin|node_modules/\.bin|vendor/bin)$")
_PROJECT_SCRIPT = re.compile(
    r"\.\.?/(?:gradlew|mvnw|configure|manage\.py)|(?:\./)?bin/(?:rails|rake|rspec|rubocop|test)"
    r"|(?:\./)?(?:tests/)?runtests\.py"
)
_QUIET_VARIABLE = re.compile(
    r"(?!.*_proxy|npm_|path$)[a-z_][a-z\d_]*|LANG|LC_[A-Z]+|TZ|CI|TERM|COLUMNS|(?:NO|FORCE)_COLOR"
    r"|DEBUG|NODE_ENV|RUST_(?:LOG|BACKTRACE)|PYTHON(?:UNBUFFERED|HASHSEED|DONTWRITEBYTECODE)"
    r"|PYTHONIOENCODING|CUDA_VISIBLE_DEVICES|OMP_NUM_THREADS|DEBIAN_FRONTEND"
)
_STEERING_VARIABLE = re.compile(
    r"(?:LD|DYLD|GIT|BASH|SSH|NPM|PIP|UV|XDG)_.*|PS\d|IFS|ENV|MAKEFLAGS|TOXENV|NOXSESSION|.*(?:PATH|HOME|PAGER"
    r"|EDITOR|VISUAL|BROWSER|SHELL|COMMAND|CMD|ASKPASS|PROXY|CONFIG|OPTS?|OPTIONS|WRAPPER)",
    re.IGNORECASE,
)
"""These can choose which program runs, or where it connects."""
_GIT_QUIET = frozenset({"-C", "-P", "--no-pager", "--no-optional-locks", "--literal-pathspecs"})
_GIT_VALUED = frozenset(
    {"-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env", "--attr-source"}
)


class Command(NamedTuple):
    words: Words
    inner: tuple["Command", ...] = ()
    adds: str | None = None
    """What it does besides running `inner`: "nothing", run the project's "code", or unknown."""
    folders: Folders = START
    """Where it may run, from where the command around it does."""


class _Wrapper(NamedTuple):
    short: str = ""
    long: str = ""
    operands: int = 0
    adds: str | None = "nothing"


# Options are in getopt's notation. One that is not listed makes the command unreadable, since
# it may take a value, and the wrong word would then pass for the program.
_WRAPPERS = {
    "builtin": _Wrapper(),
    "busybox": _Wrapper(),
    "command": _Wrapper("pvV"),
    "env": _Wrapper("i0vu:C:", "ignore-environment null unset= chdir="),
    "exec": _Wrapper("cla:"),
    "ionice": _Wrapper("tc:n:", "class= classdata="),
    "nice": _Wrapper("n:0123456789", "adjustment="),
    "nohup": _Wrapper(),
    "setsid": _Wrapper("cfw", "ctty fork wait"),
    "stdbuf": _Wrapper("i:o:e:", "input= output= error="),
    "taskset": _Wrapper("ac", "cpu-list", 1),
    "time": _Wrapper("pvf:", "portability verbose format="),
    "timeout": _Wrapper("vk:s:", "foreground preserve-status verbose kill-after= signal=", 1),
    "watch": _Wrapper("bcdegtxn:", "interval= differences no-title exec"),
    "xargs": _Wrapper(
        "0irtxa:d:E:I:L:n:P:s:",
        "null no-run-if-empty verbose arg-file= delimiter= max-args= max-procs=",
    ),
    "chroot": _Wrapper("", "userspec= groups= skip-chdir", 1, None),
    "doas": _Wrapper("nu:", adds=None),
    "flock": _Wrapper("nsxuoFw:E:", "nonblock shared exclusive timeout=", 1, None),
    "ssh": _Wrapper("46ACfNnqTtvXxYb:c:D:E:F:i:J:L:l:o:p:R:", "", 1, None),
    "sudo": _Wrapper(
        "AbEHiknPSsC:D:g:h:p:u:", "preserve-env login non-interactive user= group=", adds=None
    ),
    "bundle exec": _Wrapper(adds="code"),
    "conda run": _Wrapper("n:p:", "name= prefix= no-capture-output live-stream", adds="code"),
    "pdm run": _Wrapper(adds="code"),
    "pipenv run": _Wrapper(adds="code"),
    "poetry run": _Wrapper(adds="code"),
    "uv run": _Wrapper(
        "qp:",
        "frozen locked no-sync quiet all-extras dev extra= group= python= with= project="
        " no-project no-dev all-groups active isolated offline directory= package= env-file=",
        adds="code",
    ),
}


def commands(script: str, depth: int = 0) -> tuple[Command, ...]:
    return tuple(_moved(command(words, depth), folders) for words, folders in split(script))


def _moved(one: Command, folders: Folders) -> Command:
    return one._replace(folders=folders)


def command(words: Words, depth: int = 0) -> Command:
    if depth > _DEEPEST:
        return Command(UNREADABLE)
    program, rest = words[0], words[1:]
    if variable := ASSIGNMENT.match(program):
        inner = (command(rest, depth + 1),) if rest else ()
        return Command(words, inner, _effect_of_variable(variable[1]))
    if not program or _NOT_A_NAME.search(program):
        return Command(UNREADABLE)
    if "/" in program:
        return _by_path(words, depth + 1)
    try:
        return _unwrap(words, depth + 1)
    except getopt.GetoptError:
        return Command(words, (Command(UNREADABLE),))


def _effect_of_variable(name: str) -> str | None:
    if name in ("PYTHONPATH", "NODE_PATH"):
        return "code"
    if _QUIET_VARIABLE.fullmatch(name):
        return "nothing"
    return None if _STEERING_VARIABLE.fullmatch(name) else "code"


def _by_path(words: Words, depth: int) -> Command:
    folder, name = posixpath.split(words[0])
    if ".." in folder.split("/"):
        words = (posixpath.normpath(words[0]), *words[1:])
        folder = ""
    adds = "nothing" if folder in _SYSTEM_FOLDERS else None
    adds = "code" if _PROJECT_FOLDER.search(folder) or _PROJECT_SCRIPT.fullmatch(words[0]) else adds
    # Tidying `a/../git` must not turn it into the `git` on the search path.
    outer = words if "/" in words[0] else (f"./{words[0]}", *words[1:])
    return Command(outer, (command((name, *words[1:]), depth),), adds)


def _unwrap(words: Words, depth: int) -> Command:
    if words[0] in _SHELLS:
        return _shell(words, depth)
    if special := _SPECIAL.get(words[0]):
        return special(words, depth)
    for length in (1, 2):
        if wrapper := _WRAPPERS.get(" ".join(words[:length])):
            return _wrapped(words, length, wrapper, depth)
    return Command(words)


def _wrapped(words: Words, length: int, wrapper: _Wrapper, depth: int) -> Command:
    program = words[0]
    pairs, operands = getopt.getopt(list(words[length:]), wrapper.short, wrapper.long.split())
    options, inner = dict(pairs), tuple(operands[wrapper.operands :])
    if UNKNOWN in "".join(words[: len(words) - len(inner)]):
        return Command(words, (Command(UNREADABLE),))
    if program == "command" and options.keys() & {"-v", "-V"}:
        return Command(words, (), "nothing")
    if inner[:1] in (("-",), ("-c",)):
        return Command(words, commands(" ".join(inner[1:]), depth))
    if not inner:
        return Command(words, (), wrapper.adds)
    if program in ("ssh", "watch") and not options.keys() & {"--exec"}:
        return Command(words, commands(" ".join(inner), depth), wrapper.adds)
    if program == "xargs":
        marker = options.get("-I", "{}" if "-i" in options else None)
        inner = _filled(inner, marker) if marker else (*inner, UNKNOWN)
    moves = ("-C", "--chdir") if program == "env" else ("--directory", "--project")
    folders = entered(START, [options[name] for name in moves if name in options] or START)
    return Command(words, (_moved(command(inner, depth), folders),), wrapper.adds)


def _filled(words: Words, marker: str) -> Words:
    return tuple(word.replace(marker, UNKNOWN) for word in words)


def _shell(words: Words, depth: int) -> Command:
    long = ["login", "noprofile", "norc", "posix", "version", "help"]
    pairs, operands = getopt.getopt(list(words[1:]), "ceilnsuvxEo:O:", long)
    options = dict(pairs)
    if options.keys() & {"--version", "--help"}:
        return Command(words)
    if "-n" in options and "-i" not in options and not any(w.startswith("+") for w in operands):
        return Command(words, (), "nothing")
    if "-c" in options and operands and not operands[0].startswith("+"):
        # Other shells have ways to run code that bash's grammar takes for plain words.
        adds = "nothing" if words[0] in ("bash", "sh", "dash") else "code"
        return Command(words, commands(operands[0], depth), adds)
    if operands and "-s" not in options and not _is_stream(operands[0]):
        return Command(words)
    return Command(words, (Command(UNREADABLE),))


def _is_stream(name: str) -> bool:
    return name.startswith(("-", "+", "/dev/", "/proc/")) or UNKNOWN in name


def _source(words: Words, depth: int) -> Command:
    if len(words) > 1 and _is_stream(words[1]):
        return Command(words, (Command(UNREADABLE),))
    activates = len(words) == 2 and words[1].endswith("/bin/activate")
    return Command(words, (), "code" if activates else None)


def _eval(words: Words, depth: int) -> Command:
    script = words[2:] if words[1:2] == ("--",) else words[1:]
    return Command(words, commands(" ".join(script), depth), "nothing")


def _quoted_scripts(words: Words, depth: int) -> Command:
    """`trap 'x' EXIT`, `su -c 'x'`, `alias a='x'`: any argument with a blank may be a script."""
    scripts = [re.sub(r"^[\w-]+=", "", word) for word in words[1:] if re.search(r"\s|\0", word)]
    return Command(words, tuple(part for script in scripts for part in commands(script, depth)))


def _export(words: Words, depth: int) -> Command:
    if not all(map(ASSIGNMENT.match, words[1:])):
        return Command(words)
    return Command(words, tuple(command((word,), depth) for word in words[1:]), "nothing")


def _find(words: Words, depth: int) -> Command:
    found = _found(words)
    folders = ANYWHERE if {"-execdir", "-okdir"} & set(words) else START
    parts = (tuple(word.replace("{}", found) for word in part) for part in _actions(words))
    return Command(words, tuple(_moved(command(part, depth), folders) for part in parts))


def _found(words: Words) -> str:
    """A pattern for what `find` finds, if it looks in one folder for one kind of file."""
    simple = re.match(
        r"find ([\w./~][\w./-]*)(?: -type f| -maxdepth \d)* -name (\*\.\w+)(?: -type f)? -exec ",
        " ".join(words),
    )
    return f"{simple[1]}/{simple[2]}" if simple and not {"-o", "-or", ","} & set(words) else UNKNOWN


def _actions(words: Words) -> Iterator[Words]:
    action: list[str] | None = None
    for word in words:
        if action is None:
            action = [] if word in ("-exec", "-execdir", "-ok", "-okdir") else None
        elif word == ";" or (word == "+" and action[-1:] == ["{}"]):
            yield tuple(action) or UNREADABLE
            action = None
        else:
            action.append(word)
    if action:
        yield tuple(action)


def _git(words: Words, depth: int) -> Command:
    """Takes off one global option, so that each is judged."""
    if len(words) < 3 or not words[1].startswith("-"):
        return _git_script(words, depth)
    option, length = words[1], 3 if words[1] in _GIT_VALUED else 2
    setting = " ".join(words[1:length]).lower()
    if UNKNOWN in setting or (option != "-C" and "alias." in setting):
        return Command(words, (Command(UNREADABLE),))
    quiet = option in _GIT_QUIET or setting.startswith(("-c user.", "-c color."))
    folders = entered(START, words[2:3]) if option == "-C" else START
    inner = _moved(command(("git", *words[length:]), depth), folders)
    return Command(words, (inner,), "nothing" if quiet else None)


def _git_script(words: Words, depth: int) -> Command:
    if words[1:3] in (("submodule", "foreach"), ("bisect", "run")):
        script = [word for word in words[3:] if word != "--recursive"]
        return Command(words, commands(" ".join(script), depth))
    runs = words[1:2] == ("rebase",) and any(w.startswith(("-x", "--ex")) for w in words)
    return _quoted_scripts(words, depth) if runs else Command(words)


_SPECIAL: dict[str, Callable[[Words, int], Command]] = {
    ".": _source,
    "source": _source,
    "eval": _eval,
    "export": _export,
    "find": _find,
    "git": _git,
    **dict.fromkeys(
        ["alias", "parallel", "runuser", "screen", "script", "sg", "su", "tmux", "trap"],
        _quoted_scripts,
    ),
}
