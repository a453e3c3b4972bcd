"""Removes secrets of recognisable shapes. One that looks like ordinary text needs `redact`."""

import re
from typing import Any

from ahocorasick_rs import BytesAhoCorasick

MASK = "[secret]"

_SECRET_WORDS = (
    r"password|passwd|passphrase|secret|api[_-]?key|access[_-]?key|private[_-]?key|token"
)
_NAME = rf"(?i:(?:{_SECRET_WORDS})(?:_(?:key|id|base))?)"
_BARE = r"[A-Za-z0-9+/_.~!@#%^*=$-]"
_BREAK = r"(?:\s|\\[nr])*+"

# A reviewer approves what is left, so no pattern may swallow much that a shell would run.
# A pattern runs only on text that holds one of its markers. Group 1, if any, is kept.
_RULES: list[tuple[tuple[str, ...], re.Pattern[str]]] = [
    (markers, re.compile(pattern))
    for markers, pattern in [
        (
            ("private key",),
            r"()-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----"
            rf"(?:{_BREAK}(?:Proc-Type|DEK-Info|Version): [\w,. -]{{1,80}})*+"
            rf"(?:{_BREAK}[A-Za-z0-9+/=]{{32,}}+)++"
            rf"(?:(?:{_BREAK}[A-Za-z0-9+/=]++){{0,2}}{_BREAK}-----END [A-Z ]{{0,50}}-----)?",
        ),
        (("akia", "asia"), r"()(?<![A-Z0-9])(?:AKIA|ASIA)[A-Z0-9]{16}(?![A-Z0-9])"),
        (("sk-",), r"((?<![A-Za-z0-9])|(?<=\\n))sk-(?=[\w-]{0,200}[A-Z0-9])[\w-]{20,}"),
        (("k_live_", "k_test_", "whsec_"), r"()(?:[sr]k_(?:live|test)_|whsec_)[A-Za-z0-9]{16,}"),
        (
            ("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"),
            r"()(?:gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,})",
        ),
        (
            ("glpat-", "xox", "aiza", "hf_", "npm_", "pypi-", "tsk_"),
            r"()(?:glpat-[\w-]{20,}|xox[abeprs]-[A-Za-z0-9-]{10,}|AIza[\w-]{35}"
            r"|(?:hf|npm)_[A-Za-z0-9]{30,}|pypi-Ag[\w-]{40,}|\btsk_[\w-]{30,})",
        ),
        (("hooks.slack",), r"(hooks\.slack\.com/services/)[A-Za-z0-9/]{20,}"),
        (("eyj",), r"()(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}"),
        (("://",), r"""(://[^/\s:@"',?#]{0,100}:)[^/\s@"',`;|(]{1,200}(?=@)"""),
        (("cookie",), r"(?i)(cookie: {0,5})(?:[\w.-]{1,80}=[\w.~%+/=:-]++(?:; (?=[\w.-]+=))?)+"),
        (
            ("bearer ", "authorization"),
            r"(?i)(bearer +(?=[\w.~+/=-]{0,100}\d|[\w.~+/=-]{20})"
            r"|authorization[\"']?\s{0,5}[:=]\s{0,5}[\"']?(?:basic|token|bearer) +)[\w.~+/=-]{8,}",
        ),
        (
            ("passw", "passphrase", "secret", "key", "token"),
            rf"""({_NAME}\\?["']?[ \t]{{0,5}}[:=][ \t]{{0,5}}"""
            r"""\\?["'])(?![$\s])(?:[^\s"'`;|\\(<>]{7,200}+|[\w -]{7,100}+)(?=\\?["'])""",
        ),
        (
            ("passw", "passphrase", "secret", "key", "token"),
            # Source code assigns to these names too, so a bare value must mix letters and digits.
            rf"({_NAME}[ \t]{{0,5}}[:=][ \t]{{0,5}}"
            rf"(?={_BARE}{{0,100}}\d)(?={_BARE}{{0,100}}[A-Za-z])"
            rf"|(?:PASSWORD|SECRET|TOKEN|(?:API|ACCESS|SECRET)_KEY)=|_KEY=(?=[\w+/-]{{20}})"
            rf"|--(?:password|token|api-key)[ =](?!-))(?!\$){_BARE}{{7,}}+(?![(\[])",
        ),
    ]
]

_SECRET_NAME = re.compile(rf"(?i)(?:{_SECRET_WORDS}|secret[_-]?key|authorization|cookie)$")
_PAGING = re.compile(r"(?i)(?:page|next|continuation)[_-]?token$")
_RULE_OF_MARKER = [number for number, (markers, _) in enumerate(_RULES) for _ in markers]
_MARKERS = BytesAhoCorasick([marker.encode() for markers, _ in _RULES for marker in markers])


def may_hold_secret(data: bytes) -> bool:
    """A quick test of serialised JSON that spares most events the patterns."""
    return bool(_MARKERS.find_matches_as_indexes(data.lower()))


def scrub_text(text: str) -> str:
    found = _MARKERS.find_matches_as_indexes(
        text.encode(errors="replace").lower(), overlapping=True
    )
    for number in sorted({_RULE_OF_MARKER[marker] for marker, _, _ in found}) if found else ():
        text = _RULES[number][1].sub(rf"\1{MASK}", text)
    return text


def scrub(value: Any) -> Any:
    """A copy of a JSON value without its secrets."""
    if isinstance(value, str):
        return scrub_text(value)
    if isinstance(value, list):
        return [scrub(item) for item in value]
    if isinstance(value, dict):
        return {
            scrub_text(key): MASK if _names_a_secret(key, item) else scrub(item)
            for key, item in value.items()
        }
    return value


def _names_a_secret(key: str, value: object) -> bool:
    named = _SECRET_NAME.search(key[-40:]) if isinstance(value, str) and value else None
    if named is None or named[0].lower() != "token":
        return named is not None
    # A token may also be a word of text, a currency or a place in a listing.
    return len(str(value)) >= 12 and not _PAGING.search(key[-40:])
