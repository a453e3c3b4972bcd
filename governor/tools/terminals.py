"""The programs that run whatever is typed at their terminal."""

import re

from tallystick.governor.tools.builtin import names
from tallystick.governor.tools.shell import Words

_ALWAYS = frozenset(
    names(
        """less more most man info vi vim view nvim nano emacs ed ex top htop gdb lldb pdb ipython
        irb psql mysql sqlite3 duckdb redis-cli mongosh ssh sftp ftp telnet tmux screen script"""
    )
)
_INTERPRETER = re.compile(r"(python|pypy)[\d.]*|node|deno|ruby|perl|php|lua|R|julia|(ba|z|da)?sh")
_DEBUGGING = frozenset({"--pdb", "--trace", "--interactive", "pdb", "-it"})


def takes_typed_commands(words: Words) -> bool:
    if not words:
        return False
    program, rest = words[0].rpartition("/")[2], words[1:]
    if program in _ALWAYS or _DEBUGGING.intersection(rest):
        return True
    if program == "git":  # Each of these leads to an editor or a pager.
        return not {"-i", "-e", "--edit", "--patch", "--paginate"}.isdisjoint(rest) or (
            "-p" in rest and "log" not in rest
        )
    has_no_script = all(word.startswith("-") for word in rest)
    return bool(_INTERPRETER.fullmatch(program)) and (has_no_script or "-i" in rest)
