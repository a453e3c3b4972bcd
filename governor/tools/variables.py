"""The values of a script's variables, where its text leaves no doubt of them."""

import re
from collections import Counter

from tallystick.governor.tools.folders import UNKNOWN

_GIVEN = {"HOME": "~", "PWD": ".", "TMPDIR": "/tmp"}
_OUTPUTS = {
    "pwd": ".",
    "nproc": "1",
    **dict.fromkeys(["mktemp", "mktemp -d"], "/tmp/tmp.XXXXXXXXXX"),
}
_EXPANSION = re.compile(r"\$(\w+)|\$\{(\w+)(?:(?<=TMPDIR):-/tmp)?\}|\$\(([\w -]+)\)")
_ONE_WORD = re.compile(r"[\w./~*][\w./*+@:-]*")
_MENTION = re.compile(r"(?<![\w$/.-])(?<!\$\{)[A-Za-z_]\w*(?![\w/.-])|(?<=\$\{)\w+(?=:?=)")
_SETS_ANY = re.compile(r"\b(?:eval|IFS)\b")


class Variables:
    """A variable is followed only if the script names it once without a `$`: to set it."""

    def __init__(self, script: str) -> None:
        self._mentions = Counter(_MENTION.findall(script) if "$" in script else ())
        self._followed = not _SETS_ANY.search(script)
        self._values: dict[str, tuple[str, int]] = {}
        self._position = 0

    def assign(self, name: str, value: str, until: int) -> None:
        """The value holds up to the offset `until`."""
        known = self._mentions[name] == 1 and _ONE_WORD.fullmatch(value)
        self._values[name] = (value if known else UNKNOWN, until)

    def reach(self, position: int) -> None:
        self._position = position

    def expand(self, text: str) -> str:
        found = _EXPANSION.fullmatch(text.strip()) if self._followed else None
        if found is None:
            return UNKNOWN
        if found[3]:
            return UNKNOWN if self._mentions["TMPDIR"] else _OUTPUTS.get(found[3], UNKNOWN)
        name = found[1] or found[2]
        if not self._mentions[name]:
            return _GIVEN.get(name, UNKNOWN)
        value, until = self._values.get(name, (UNKNOWN, 0))
        return value if self._position < until else UNKNOWN
