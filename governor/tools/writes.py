"""The paths that a shell command writes, as far as its arguments show them."""

import posixpath
import re
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

from tallystick.governor.tools import programs
from tallystick.governor.tools.builtin import names
from tallystick.governor.tools.commands import Known
from tallystick.governor.tools.options import parse
from tallystick.governor.tools.places import Write, within
from tallystick.governor.tools.shell import UNKNOWN, Words

_HERE = Write(".", incidental=True)
_ALL, _NONE = slice(None), slice(0)


class _Writer(NamedTuple):
    operands: slice = _NONE
    """The operands that it writes."""
    outputs: str = ""
    """Options whose value it writes."""
    valued: str = ""
    """Other options that take a value."""
    only_with: str = ""
    """It writes its operands only with one of these options,"""
    not_with: str = ""
    """and with none of these."""
    whole: bool = False


_WRITERS = {
    name: writer
    for listing, writer in {
        "> tee rmdir unlink": _Writer(_ALL),
        "rm shred chown": _Writer(_ALL, whole=True),
        "touch truncate": _Writer(_ALL, valued="-r -d -t -s --reference --date --size"),
        "mkdir": _Writer(_ALL, valued="-m --mode"),
        "mktemp": _Writer(_ALL, "-p --tmpdir", not_with="-t"),
        "gzip gunzip bzip2 bunzip2 xz unxz zstd unzstd": _Writer(
            _ALL, "-o", not_with="-c -l -t --stdout --list --test"
        ),
        "zip": _Writer(slice(1), "-O --out"),
        "sort shuf tree iconv base64 ffprobe": _Writer(outputs="-o --output", valued="-k -t"),
        "uniq": _Writer(slice(1, 2), valued="-f -s -w"),
        "xxd": _Writer(slice(1, 2), valued="-c -g -l -s -o -n"),
        "json.tool": _Writer(slice(1, 2), valued="--indent"),
        "pdftotext": _Writer(slice(-1, None), valued="-f -l -enc"),
        "split": _Writer(slice(1, 2), valued="-a -b -C -l -n -t"),
        "yq": _Writer(slice(1, None), only_with="-i --inplace --in-place"),
        "curl": _Writer(
            outputs="-o -D -c --output --output-dir --dump-header --cookie-jar --trace-ascii"
            " --stderr --etag-save --libcurl --hsts --alt-svc",
            valued="-H -A -u -w -X -e -m -b",
        ),
        "wget": _Writer(
            outputs="-O -o -a -P --output-document --output-file --append-output"
            " --directory-prefix --save-cookies"
        ),
        "let read unset": _Writer(),
    }.items()
    for name in names(listing)
}

_READERS = frozenset(names(programs.READERS))
_WRITE_OPERANDS = {
    **dict.fromkeys(names(programs.FORMATTERS), _ALL),
    **dict.fromkeys(
        names(
            """venv uv:venv|init git:init|mv|rm git:worktree:add go:fmt deno:fmt dart:format zig:fmt
            terraform:fmt meson:setup compileall cmake:--build"""
        ),
        _ALL,
    ),
    **dict.fromkeys(names("git:clone sphinx-build"), slice(1, None)),
}
"""Builds and tools that write their operands, as well as in the folder that they run in."""

_INSTALLS_NOTHING_HERE = re.compile(r"pip (?:un)?install|uv pip|docker|git ls-remote")
_OUTPUT_NAME = re.compile(
    r"(?!.*(?:include|ignore|exclude|config|src|source|rootdir|classpath|with-|stdout|timeout))"
    r".*(?:out|dest|dir|prefix|target$|root$|report|junit|xml|html|log|profile|temp|cache|cwd"
    r"|result|export|save|write|project$|manifest|location|^--path$)",
    re.IGNORECASE,
)
_OUTPUT_LETTER = re.compile(r"-(?:[oCdBt]|MF)")
_FOLDER_OPTION = re.compile(r"-C|--?(?:chdir|directory|cwd|dir|project-dir|project)")
_INLINE_PATH = re.compile(r"(?:^|[=,]|^\w{2,}:(?!//))([^=,:]*(?::[/\\].*)?)$")
_SED_WRITE = re.compile(r"(?:^|[;{\n/\d$|#,!])\s*[gpI]*[wW](?:\s+|(?=[/~.]))([^\n]+)")
_SED_SUBSTITUTION = re.compile(r"s([/|#,@:!])(?:\\.|(?!\1)[^\\])*+\1(?:\\.|(?!\1)[^\\])*+\1", re.S)
_AWK_WRITE = re.compile(
    r'\bprintf?\b(?:"(?:\\.|[^"\\])*+"|\([^()]*+\)|[^;}>"\n])*+>>?\s*([^;}\n]*)'
)


def command_writes(known: Known) -> list[Write]:
    name, words = known.name, known.arguments
    if special := _SPECIAL.get(name):
        return list(special(name, words))
    if name in _WRITERS:
        return list(_listed(name, words))
    if name in _READERS:
        return []
    found = list(_outputs(words, builds=known.tool_class != "low"))
    if name in _WRITE_OPERANDS:
        operands = parse(words, "-c -b -m --config --depth --branch --python -p").operands
        whole = name in ("git mv", "git rm") and "--cached" not in words
        found += [Write(path, whole and path != ".") for path in operands[_WRITE_OPERANDS[name]]]
    if known.tool_class != "low" and not _INSTALLS_NOTHING_HERE.match(name):
        found.append(_HERE)
    return found


def assignment_writes(word: str) -> list[Write]:
    """`DESTDIR=/x` tells a build where to write."""
    name, _, value = word.partition("=")
    tells = name.isupper() and UNKNOWN not in value and _OUTPUT_NAME.match(name)
    return [Write(value)] if tells else []


def _outputs(words: Words, builds: bool) -> Iterator[Write]:
    """The values of options that are named as outputs usually are."""
    for word, following in pairwise((*words, "")):
        name, equals, value = word.partition("=")
        if letter := builds and _OUTPUT_LETTER.match(word):
            attached = word[letter.end() :]
            if not attached or attached.startswith(("/", "~", ".", UNKNOWN)):
                yield Write(_path_in(attached or following), incidental=word == "-C")
                continue
        is_option = word.startswith("-") and len(name) > 3
        if not (equals or is_option) or not _OUTPUT_NAME.match(name) or " " in name:
            continue
        path = _path_in(value if equals else following)
        moves = bool(_FOLDER_OPTION.fullmatch(name))
        if builds or not (moves or UNKNOWN in path):
            yield Write(path, incidental=moves)


def _path_in(value: str) -> str:
    """The path in `html:out` or `type=local,dest=out`."""
    found = None if value.startswith(("/", "~", ".")) else _INLINE_PATH.search(value[-1024:])
    kind, colon, path = (found[1] if found else value).partition(":")
    return path if colon and len(kind) > 1 and not path.startswith("//") else kind + colon + path


def _listed(name: str, words: Words) -> Iterator[Write]:
    writer = _WRITERS[name]
    given = parse(("--", *words) if name == ">" else words, f"{writer.outputs} {writer.valued}")
    yield from (Write(path) for path in given.values(writer.outputs) if path != "-")
    if (not writer.only_with or given.has(writer.only_with)) and not given.has(writer.not_with):
        whole = writer.whole or (name != "zip" and given.has("-r --recursive"))
        yield from (Write(path, whole) for path in given.operands[writer.operands] if path != "-")
    if name == "split" or (name == "curl" and given.has("-O --remote-name-all")):
        yield Write(".")
    if name == "wget" and not given.has("-O -P --output-document --directory-prefix --spider"):
        yield Write(".")


def _copy(name: str, words: Words) -> Iterator[Write]:
    """`cp`, `mv`, `ln` and `install`. A link counts as a write to what it points at."""
    valued = "-t -S --target-directory --suffix" + " -m -o -g" * (name == "install")
    given = parse(words, valued)
    sources, folders = given.operands, given.values("-t --target-directory")
    if name == "install" and given.has("-d --directory"):
        sources, folders = [], sources
    elif not folders:
        sources, folders = (sources[:-1], sources[-1:]) if sources[1:] else (sources, ["."])
    symbolic = name in ("ln", "cp") and given.has("-s --symbolic-link")
    for target in folders:
        yield Write(target, whole=name == "mv" and target.startswith("/dev/"))
        for source in sources:
            last = source if given.has("--parents") else posixpath.basename(source.rstrip("/"))
            if last != "*" and UNKNOWN not in last and target != "/dev/null":
                yield Write(f"{target}/{last}")
            if symbolic and not given.has("-r --relative"):
                beside = target if target.endswith("/") else posixpath.dirname(target)
                yield Write(within(beside, source), whole=True)
            elif name in ("mv", "ln") or given.has("-l --link"):
                yield Write(source, whole=True)


def _chmod(name: str, words: Words) -> Iterator[Write]:
    """A folder that cannot be entered shuts off all that is under it."""
    operands = parse(words).operands
    has_mode = not any(re.fullmatch(r"-[rwxXst]+|--ref.*", word) for word in words)
    return (Write(path, whole=True) for path in operands[has_mode:])


def _tar(name: str, words: Words) -> Iterator[Write]:
    if words and not words[0].startswith("-"):
        # In the old style, the values follow the whole cluster, in its order.
        values = iter(words[1:])
        pairs = [(f"-{c}", next(values, "")) if c in "fCTXbg" else (f"-{c}",) for c in words[0]]
        words = (*(word for pair in pairs for word in pair), *values)
    given = parse(words, "-f -C -T -X -b -g --file --directory --exclude --listed-incremental")
    yield from map(Write, given.values("-g --listed-incremental --index-file --one-top-level"))
    if given.has("-x --extract --get"):
        if not given.has("-O --to-stdout"):
            folder = ""
            for step in given.values("-C --directory") or ["."]:
                folder = within(folder, step)
                yield from (Write(f"{folder}/{member}") for member in ["", *given.operands])
    elif not given.has("-t -d --list --diff --compare"):
        archives = [path for path in given.values("-f --file") if path != "-"]
        yield from (Write(UNKNOWN if ":" in path else path) for path in archives)


def _unzip(name: str, words: Words) -> Iterator[Write]:
    given = parse(words, "-d -x -P")
    if not given.has("-l -t -p -c -v -Z"):
        for folder in given.values("-d") or ["."]:
            yield from (Write(f"{folder}/{member}") for member in ["", *given.operands[1:]])


def _patch(name: str, words: Words) -> Iterator[Write]:
    outputs = "-o -r -B --output --reject-file --prefix"
    given = parse(words, f"{outputs} -d -i -p -F -z --directory --input --strip")
    folder = "".join(given.values("-d --directory")[-1:])
    paths = [".", *given.operands[: name == "patch"], *given.values(outputs)]
    return (Write(within(folder, path)) for path in paths)


def _sed(name: str, words: Words) -> Iterator[Write]:
    given = parse(words, "-e -f -l --expression --file")
    scripts, files = given.values("-e --expression"), [word for word in given.operands if word]
    if not scripts:
        scripts, files = files[:1], files[1:]
    for script in scripts:
        commands = re.sub(
            r"(?s)(?<![a-zA-Z])[aic](?:\\| ).*", "", _SED_SUBSTITUTION.sub("/", script)
        )
        yield from map(Write, _SED_WRITE.findall(commands))
    if given.has("-i -I --in-place"):
        yield from map(Write, files)


def _awk(name: str, words: Words) -> Iterator[Write]:
    given = parse(words, "-F -v -i --include")
    for target in _AWK_WRITE.findall("".join(given.operands[:1])):
        literal = re.fullmatch(r'"([^"\\]*)"\s*', target)
        yield Write(literal[1] if literal else UNKNOWN)
    if given.has("-i --include"):
        yield from map(Write, given.operands[1:])


def _find(name: str, words: Words) -> Iterator[Write]:
    return (Write(path) for word, path in pairwise(words) if word.startswith(("-fprint", "-fls")))


def _dd(name: str, words: Words) -> Iterator[Write]:
    return (Write(word[3:]) for word in words if word.startswith("of="))


_SPECIAL: dict[str, Callable[[str, Words], Iterator[Write]]] = {
    **dict.fromkeys(["cp", "mv", "ln", "install"], _copy),
    **dict.fromkeys(["patch", "apply_patch"], _patch),
    "chmod": _chmod,
    "tar": _tar,
    "unzip": _unzip,
    "sed": _sed,
    "awk": _awk,
    "find": _find,
    "dd": _dd,
}
