"""Where a secret's value ends, and whether it is a secret at all.

A reviewer approves what masking leaves of a command. So in text that a shell may run, a value is
one word, unless the shell is sure to take all of it as data.
"""

import re
from bisect import bisect_left
from functools import cached_property
from itertools import pairwise

Span = tuple[int, int]

_BARE = re.compile(r"[\w+/.~!@#%^*=$?:-]{1,4096}+")
_QUOTED = re.compile(
    r"""(?:[bru]|\$)?(?:\\"(?P<a>[^"\n]{1,4096}?)\\"|"(?P<b>(?:[^"\\\n]|\\.){1,4096}+)"|"""
    r"""'(?P<c>[^'\n]{1,4096}+)')"""
)
_SHELL_STRING = re.compile(r"""\\.|\$'(?:[^'\\]|\\.)*+'?|'[^']*+'?|"(?:[^"\\]|\\.)*+"?""", re.S)
_RUNS_STRINGS = re.compile(
    r"\b(?:eval|exec|source|ssh|su|watch|xargs|trap|alias|parallel|system|popen|shell"
    r"|(?:ba|z|da|k|fi|c)?sh)\b|\s-[a-z]{0,3}[cS]\b|\$\(|`|<<|(?:^|[\s;&|(])#"
)
_RUNS_WORDS = re.compile(
    r"""(?:^|[;&|({]|\b(?:then|do|else|sudo|env|exec)|\s-c)[ \t]{0,9}["']?\$(?!\()|\beval\b"""
    r"|\|[^|;&\n]{0,40}\b(?:ba|z|da)?sh\b"
    r"|\b(?:env|sudo|xargs|nohup|exec|nice|time|timeout|watch)(?: +-[\w-]{1,20}){2,9} ",
    re.M,
)
"""A variable as a command, a pipe into a shell, or a launcher whose options may end anywhere."""
_PROGRAM = re.compile(r"[a-z][a-z0-9._-]{0,11}")
_ASSIGNED = re.compile(r"\b(\w++)=")
_VARIABLE = re.compile(r"\$(\w+|$)")
_STAND_IN = re.compile(
    r"""(?ix) \$[{(] | \$(?-i:[A-Z][A-Z0-9_]*\b|[a-z_]+$|\d?$) | <.*>$ | \{.*\}$
    | \[secret | \[.*\]$
    | %\( | %s$ | %\w+%$ | \W{0,2}\s | \\"\$ | (?-i:[A-Z_]*(?:PASSWORD|TOKEN|KEY)$)
    | --?[a-z-]+$ | [*x.#_-]+$ | \w+://
    | (?:none|null|nil|true|false|yes|undefined|required|optional|string|bytes|redacted|include
        |password|secret|token|bearer|basic|enabled?|disabled?|hidden|ignore|stdin|prompt)$
    | (?:your|my|the|some|an?|example|fake|dummy|test)[ _-][a-z _-]*
        (?:key|token|secret|password|here)$"""
)
_PATH = re.compile(r"(?:~|\.\.?)/|/(?:[a-z0-9_.*-]+(?:/|$))")
_CODE = re.compile(r"[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)+")


class Text:
    """Text to search. `runnable` says that a shell may be given it."""

    def __init__(self, text: str, *, runnable: bool) -> None:
        self.text, self._runnable = text, runnable

    def value_at(self, start: int) -> tuple[Span, bool] | None:
        """The value that starts here, and whether it is quoted. None for a stand-in or a path."""
        quoted = _QUOTED.match(self.text, start)
        if quoted and quoted.lastgroup:
            span = quoted.span(quoted.lastgroup)
            if self._runnable and not self._is_data(span):
                whole, span = span, self.word_at(span[0])
                if span != whole and not is_mixed(self.text[span[0] : span[1]]):
                    return None  # It may be the name of a program.
        else:
            # Text that was cut short may have lost its closing quote.
            span = self.word_at(start + self.text.startswith(("'", '"'), start))
        value = self.text[span[0] : span[1]]
        if not value or is_stand_in(value):
            return None
        if self._runnable and _PROGRAM.fullmatch(value) and self._runs_words:
            return None
        return span, quoted is not None

    def word_at(self, start: int) -> Span:
        word = _BARE.match(self.text, start)
        return self.up_to_expansion((start, word.end() if word else start))

    def up_to_expansion(self, span: Span) -> Span:
        """A variable that the command sets could split the word, and so start another command."""
        if self._runnable:
            for variable in _VARIABLE.finditer(self.text, *span):
                opens = not variable[1] and self.text.startswith(("(", "{"), span[1])
                if opens or variable[1] == "IFS" or variable[1] in self._assigned:
                    return span[0], variable.start()
        return span

    def _is_data(self, span: Span) -> bool:
        index = bisect_left(self._strings, (span[0], 0)) - 1
        return index >= 0 and span[1] < self._strings[index][1]

    @cached_property
    def _strings(self) -> list[Span]:
        """What the shell takes as quoted, unless something may run a string or upset the quotes."""
        if self._runs_words or _RUNS_STRINGS.search(self.text):
            return []
        return [found.span() for found in _SHELL_STRING.finditer(self.text)]

    @cached_property
    def _runs_words(self) -> bool:
        return _RUNS_WORDS.search(self.text) is not None

    @cached_property
    def _assigned(self) -> set[str]:
        return set(_ASSIGNED.findall(self.text))


def is_stand_in(value: str) -> bool:
    """A variable, a template's gap, an earlier mask or a file's path."""
    return bool(_STAND_IN.match(value) or _PATH.match(value))


def is_mixed(value: str) -> bool:
    """Letters with digits or signs, as few of a program's own names have."""
    return (
        re.search(r"[A-Za-z]", value) is not None
        and re.search(r"[\d!@#$^]", value) is not None
        and not (_CODE.fullmatch(value) and not is_random(value))
    )


def is_random(value: str) -> bool:
    """Long, and changing between digits, capitals and small letters more often than words do."""
    kinds = [c.isdigit() + 2 * c.isupper() for c in value[:200] if c.isalnum()]
    changes = sum(a != b and (a, b) != (2, 0) for a, b in pairwise(kinds))
    return len(kinds) >= 16 and changes >= len(kinds) / 5 + 1 and not value.isalpha()
