"""Values that the name beside them shows to be secret: `DB_PASS=`, `"apiKey":`, `--token`."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal

from tallystick.ledger.secrets.values import Span, Text, is_mixed, is_random, is_stand_in

MARKERS = (
    *("pass", "pwd", "_pw", "secret", "key", "token", "auth", "cred", "sig", "sessi", "cookie"),
    *("psk", "_pat=", "_pat:", '_pat"', "salt"),
)

Kind = Literal["password", "key", "maybe", "header", "cookie"]
"""A password may be any word. A key is seldom a plain word. A `maybe` must look random."""

_KINDS: list[tuple[Kind | None, re.Pattern[str]]] = [
    (kind, re.compile(rf"(?:{pattern})(?:_(?:base|value|data|b_64|hex|prod|dev|old|new|\d+))?$"))
    for kind, pattern in list[tuple[Kind | None, str]](
        [
            (
                None,
                r"(?:page|next|continuation|sync|pagination|client_request|idempotency)_?token"
                r"|(?:^|_)(?:cache|sort|primary|foreign|public|pub|partition|idempotency|object|s_3"
                r"|row|dedupe?|host|gpg|thought|lookup|index)_?(?:key|signature)"
                r"|(?:^|_)(?:to|tests?|first|second|single|one|forward|backward|must|should|all"
                r"|will|did|can|proxy|render|num|n|no|ask|is|has|show|use)_pass(?:word|wd)?"
                r"|^(?:old_?)?pwd|nopasswd|tiktoken",
            ),
            ("header", r"authorization"),
            ("cookie", r"cookie"),
            (
                "password",
                r"pass_?(?:word|wd|phrase|code)|_(?:pass|pwd|pw)|(?:ssh|store|key|db|root|require)"
                r"pass|rootpw|(?:rediscli_|master)auth|(?:^|_)psk",
            ),
            (
                "key",
                r"secret(?:_?(?:id|string))?|token|(?:api|access|secret|private|priv|account|signing"
                r"|encryption|master|license|auth|client|app|shared|subscription|admin|service|role"
                r"|deploy|hmac|jwt|aes|webhook|consumer|storage)_?key(?:_id)?",
            ),
            (
                "maybe",
                r"key|(?:^|_)(?:auth|creds?|credentials?|pass|sig|signature|session)"
                r"|(?:session|sess)_?id|_pat|(?:^|_)salt",
            ),
        ]
    )
]
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_NAME_BACKWARDS = re.compile(r"[\w.-]*", re.ASCII)
_ASSIGNMENT = re.compile(
    r"""(?x) (?P<name>[\w-]{1,40}+) (?:
      \\?["']? ,? \s{1,40} (?:-\ )? \\?["']? [Vv]alue \\?["']? \ ?[:=]\ ?  # name: X, value: Y
    | (?P<sign> (?:\\?["']\]?|\*\*)? (?::\ (?:str|string|String)(?=\ =))?
        (?: [ \t]{1,30}(?:=>|[:?]?=)[ \t]{0,5} | =>\ ? | :?= | [ ]?:(?:\*\*)?[ \t]{0,30} )
        (?![=:]) )
    | (?P<tag>>) (?=[^<\n]{1,200}</)
    | (?P<comma>["'],\ ?) (?=["'])
    | (?P<space>[ \t]{1,5})
    )""",
    re.ASCII,
)
_SET_BY = re.compile(
    r"(?:\bENV|\bsetenv|\bsetx|\bset -\w+|\blogin \S+|\bmachine \S+"
    r"|\bconfig(?:ure)?(?: set)?(?: --\w+)?)\s+(?:\S*[:/])?$"
)
_SET_BY_CALL = re.compile(r"(?i)(?:define|env|environ\.get|setdefault|property|header)\([\"']$")
_SCHEME = re.compile(r"""\\?["']?(?:(?P<scheme>[A-Za-z][\w-]{1,24}) +(?=[\w"'$<{\[]))?""")
_SCHEMES = re.compile(r"(?i)basic|bearer|token|bot|api-?key|key|ssws|ntlm|negotiate|digest|oauth")
_CREDENTIALS = re.compile(r"[\w.~+/=:%-]{6,}+")
_PARAMETER = re.compile(
    r"""(?i)\b(?:response|signature|token|mac)=\\?"?(?P<v>[\w.~+/=%-]{8,}+)""", re.ASCII
)
_COOKIE = re.compile(r"""(?:\\?["']|; ?)?(?P<name>[\w.-]{1,80})=(?P<v>[\w.~%+/=:-]++)""")
_COOKIE_ATTRIBUTES = frozenset({"path", "domain", "expires", "max-age", "samesite"})
_ENDS_A_SETTING = re.compile(r"""[ \t]*(?:$|[\r\n;&#<]|\\n)|["']""")


@lru_cache(maxsize=4096)
def kind_of(name: str) -> Kind | None:
    words = "_".join(_WORDS.findall(name)).lower()
    return next((kind for kind, pattern in _KINDS if pattern.search(words)), None)


def may_name_secret(name: str) -> bool:
    """Whether `is_secret_field` holds of this name with any value."""
    return kind_of(name[-60:]) is not None or name.lower() in ("pass", "pwd")


def is_secret_field(name: str, value: str) -> bool:
    """Of a JSON object's member, or a named value."""
    kind = kind_of(name[-60:])
    if name.lower() in ("pass", "pwd") and is_mixed(value):
        kind = "password"
    if kind is None or not value or is_stand_in(value):
        return False
    if kind == "maybe":
        return is_random(value) and " " not in value
    # A token may also be a word of text or a currency.
    return len(value) >= 12 or not name.lower().endswith("token")


def named_at(text: Text, marker: int) -> Iterator[Span]:
    whole = text.text
    found = _ASSIGNMENT.match(whole, marker)
    if found is None:
        return
    before = whole[max(marker - 60, 0) : marker]
    stem = _NAME_BACKWARDS.match(before[::-1])
    start = marker - (stem.end() if stem else 0)
    name = whole[start : found.end("name")]
    kind = kind_of(name)
    connection_string = name.lower() == "pwd" and before.endswith((";", "; "))
    if connection_string or name == "--pass" or (name.lower(), found["sign"]) == ("pass", "="):
        kind = "password"
    elif name == "pass" and whole.startswith(("'", '"'), found.end()):
        kind = "key"
    if kind is None:
        return
    lead, flag = whole[max(start - 80, 0) : start], name.startswith("-") and name[1:3] != "--"
    if found["space"] and not (flag or _SET_BY.search(lead) or name == "requirepass"):
        return
    if found["comma"] and not (flag or _SET_BY_CALL.search(lead)):
        return
    if kind == "header":
        yield from _credentials(text, found.end())
    elif kind == "cookie":
        yield from _cookies(whole, found.end())
    elif value := text.value_at(found.end()):
        span, quoted = value
        # In a program's source, a bare value is another name.
        literal = quoted or flag or not found["sign"] or (name.isupper() and found["sign"] == "=")
        if _is_secret(kind, name, whole, span, literal=literal):
            yield span


def _is_secret(kind: Kind, name: str, text: str, span: Span, *, literal: bool) -> bool:
    value = text[span[0] : min(span[1], span[0] + 100)]
    if not literal and text.startswith(("(", "["), span[1]):
        return False
    if kind == "maybe":
        setting = name.isupper() and name.endswith("_KEY") and len(value) >= 12 and is_mixed(value)
        return " " not in value and (is_random(value) or (setting and "/" not in value))
    if literal and kind == "password":
        return len(value) >= 4 and (" " not in value or not value.rstrip().endswith((":", ".")))
    if literal:
        worded = name.lower().endswith("token") and not name.isupper() and " " in value
        return len(value) >= 7 and not worded
    if len(value) >= 6 and is_mixed(value):
        return True
    return (
        kind == "password"
        and len(value) >= 6
        and value.replace("-", "").isalnum()
        and not re.search(r"(?i)pass|pwd|secret|str$|field$", value)
        and _ENDS_A_SETTING.match(text, span[1]) is not None
    )


def _credentials(text: Text, start: int) -> Iterator[Span]:
    """An `Authorization` header's, under any scheme or none."""
    whole = text.text
    opening = _SCHEME.match(whole, start)
    if opening is None:
        return
    line = whole[opening.end() : opening.end() + 600].partition("\n")[0]
    if opening["scheme"] and re.match(r"\w+=[^=\s\"']|\w+=\\?\"\w", line):
        for parameter in _PARAMETER.finditer(whole, opening.end(), opening.end() + len(line)):
            yield parameter.span("v")
        return
    known = _SCHEMES.fullmatch(opening["scheme"] or "")
    for at in (opening.start("scheme"), opening.end()):
        found = _CREDENTIALS.match(whole, at) if at >= 0 else None
        if found is None or is_stand_in(found[0]) or whole.startswith("(", found.end()):
            continue
        if (known and at == opening.end()) or (len(found[0]) >= 8 and is_mixed(found[0])):
            yield found.span()


def _cookies(text: str, start: int) -> Iterator[Span]:
    while found := _COOKIE.match(text, start):
        if found["name"].lower() not in _COOKIE_ATTRIBUTES and not is_stand_in(found["v"]):
            yield found.span("v")
        start = found.end()
