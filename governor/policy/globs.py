"""Path patterns, with the meaning that they have in `.gitignore`."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

_REMEMBERED = 4096
_MOST_FOLDERS = 64
_ABSOLUTE = re.compile(r"/|[A-Za-z]:/|\.\./")


class _Pattern(NamedTuple):
    regex: re.Pattern[str]
    negated: bool
    only_folders: bool


class PathPatterns:
    """Matches paths from the top of a tree. A path that ends in `/` is a folder.

    An absolute path does not say where its tree starts, so it matches when any tail of it does.
    """

    def __init__(self, patterns: Sequence[str]) -> None:
        self._patterns = tuple(patterns)
        self.matches = lru_cache(maxsize=_REMEMBERED)(self._matches)

    @cached_property
    def _last_first(self) -> list[_Pattern]:
        return list(_compiled(self._patterns))[::-1]

    def _matches(self, path: str) -> bool:
        if not self._last_first:
            return False
        path = path.replace("\\", "/").replace("\n", "\r")
        is_folder, path = path.endswith("/"), posixpath.normpath(path)
        names = path.lstrip("/").split("/")
        starts = range(len(names))[-_MOST_FOLDERS:] if _ABSOLUTE.match(path) else [0]
        return any(self._matches_from_top(names[start:], is_folder) for start in starts)

    def _matches_from_top(self, names: list[str], is_folder: bool) -> bool:
        """As in git, no `!` takes a file back out of a folder that matches."""
        folders = ("/".join(names[:end]) for end in range(1, min(len(names), _MOST_FOLDERS)))
        return any(self._names(folder, True) for folder in folders) or self._names(
            "/".join(names), is_folder
        )

    def _names(self, path: str, is_folder: bool) -> bool:
        """Whether the last pattern for this very path, and not for a folder above, selects it."""
        for regex, negated, only_folders in self._last_first:
            found = regex.search(path) if is_folder or not only_folders else None
            if found and not any(found.groupdict().values()):
                return not negated
        return False


def _compiled(patterns: Sequence[str]) -> Iterator[_Pattern]:
    for text in patterns:
        from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

        text = re.sub(r"^(!?)\./", r"\1/", text)
        bare = re.sub(r"/ *$", "", text)
        try:
            pattern = GitIgnoreSpecPattern(bare)
        except (ValueError, re.error):
            continue  # In git, a malformed pattern matches nothing.
        if pattern.regex is not None:
            yield _Pattern(pattern.regex, not pattern.include, bare != text)
