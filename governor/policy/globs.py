"""Path patterns, as in `.gitignore`: `*` stays in one folder and `**` crosses them."""

import posixpath
import re
from collections.abc import Sequence
from functools import lru_cache

_PARTS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
_TOKEN = re.compile(r"\*\*/|\*\*|.", re.DOTALL)
_REMEMBERED = 4096
_ABSOLUTE = re.compile(r"/|[A-Za-z]:/|\.\./")


class PathPatterns:
    """Agents report absolute paths without saying where their project starts, so an absolute
    path matches when any tail of it does."""

    def __init__(self, patterns: Sequence[str]) -> None:
        either = "|".join(map(_translate, patterns)) or "(?!)"
        self._relative = re.compile(f"(?:{either})(?:/.*)?", re.DOTALL)
        self._absolute = re.compile(f"(?:.*/)?(?:{either})(?:/.*)?", re.DOTALL)
        self.matches = lru_cache(maxsize=_REMEMBERED)(self._matches)

    def _matches(self, path: str) -> bool:
        path = posixpath.normpath(path.replace("\\", "/"))
        pattern = self._absolute if _ABSOLUTE.match(path) else self._relative
        return pattern.fullmatch(path) is not None


def _translate(pattern: str) -> str:
    pattern = pattern.removeprefix("./").rstrip("/")
    anywhere = "" if "/" in pattern else _PARTS["**/"]
    tokens = _TOKEN.findall(pattern.lstrip("/"))
    return anywhere + "".join(_PARTS.get(token) or re.escape(token) for token in tokens)
