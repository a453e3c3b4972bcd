"""Secrets known by their place: in a URL, a client's command line, a statement or a file."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from tallystick.ledger.secrets.values import Span, Text, is_stand_in


class Place(NamedTuple):
    markers: tuple[str, ...]
    pattern: str
    """Matches at a marker. The secret is its group `v`, or else the value that follows it."""
    back: int = 0
    """How far before the marker the match starts."""


def _place(markers: str, pattern: str, back: int = 0) -> Place:
    return Place(tuple(markers.split("|")), pattern, back)


def _option(programs: str, option: str) -> Place:
    """An option of these programs, anywhere in the same command."""
    rest = r"(?:[^\n;|&]|(?<=\\)\n){0,400}?"
    return _place(programs, rf"(?<![\w.-])(?:{programs})[\w.-]{{0,20}}+{rest}[ \t](?:{option})")


_USER_THEN = r"""["']?[\w.@\\/+-]{0,100}"""
_BASE64 = "[A-Za-z0-9+/=]"

PLACES = [
    # A host with a port, and then a path with an @ in it, is no password.
    _place(
        "://",
        r"""://[^/\s:"',?#]{0,100}:(?!\d{1,5}[/?#])(?P<v>[^\s"',`;|&(<>\\]{1,200})@(?=[\w\[$])""",
    ),
    _place("://", r"""://[\w.%-]{0,100}:(?P<v>[^\s"'`;|(<>\\/@]{1,200})@(?=[\w\[$/])"""),
    _place("://", r"://(?P<v>(?=[\w-]{0,40}\d)[\w-]{20,200}+):?@"),
    _place(":x-oauth-basic@", r"(?P<v>\w{40}):x-oauth-basic@", back=40),
    _place("jdbc:oracle:", r"jdbc:oracle:\w{1,10}:\w{1,60}/(?P<v>[\w!#%^*+.-]{3,100})@"),
    _place("@tcp(", r"(?s).{0,100}?\w:(?P<v>[\w!#%^*+.@-]{1,100})@tcp\(", back=100),
    _place("hooks.slack.com/", r"hooks\.slack\.com/[a-z]+/(?P<v>[A-Za-z0-9/+]{20,})"),
    _place("/api/webhooks/", r"/api/webhooks/\d{15,22}/(?P<v>[\w-]{40,})"),
    _place("/incomingwebhook/", r"/IncomingWebhook/(?P<v>[\w/-]{32,})"),
    _place(":aa", r"\d{8}:(?P<v>AA[\w-]{32,34})(?![\w-])", back=8),
    _place("q~", r"(?<![\w~.-])(?P<v>[\w~.-]{3}\dQ~[\w~.-]{31,34})(?![\w~.-])", back=4),
    _place("-us", r"(?<!\w)(?P<v>[a-f0-9]{32}-us\d{1,2})\b", back=32),
    # Vault's older tokens have only `s.` for a prefix, so the marker takes in what stands before.
    _place(
        " s.|\"s.|'s.|=s.",
        r".(?P<v>s\.(?=\w{0,23}\d)(?=\w{0,23}[A-Z])(?!\w{0,17}[a-z]{7})[A-Za-z0-9]{24})(?![\w(])",
    ),
    _place("_mmk", r"(?P<v>[A-Za-z0-9]{6}_[A-Za-z0-9]{29}_mmk)", back=36),
    _place(
        "bearer ",
        r"(?i)bearer +(?=[\w.~+/=-]{0,100}\d|[\w.~+/=-]{20})(?P<v>[\w.~+/=-]{8,})",
    ),
    _option("mysql|mariadb|7z|unrar", r"-p(?=[^\s-])"),
    _option("mongo|twine", r"-p ?"),
    _place("sshpass", r"sshpass +-p ?"),
    _place(" login", r" login(?:[^\n;|&]|(?<=\\)\n){0,300}? -p ?"),
    _option("redis-cli|valkey-cli", r"-a +|(?i:auth) +(?:default +)?"),
    _option("gh secret set", r"(?:-b|--body)[ =]"),
    _place("net use ", r"net use [^\n;|&]{0,200}?/user:[\w.@\\-]{1,100} (?![/*])"),
    _place("rabbitmqctl ", r"rabbitmqctl (?:add_user|change_password) [\w.@-]{1,80} "),
    _place("mc alias set ", r"mc alias set [\w.-]{1,80} http[\w.:/-]{1,200} [\w.@-]{1,80} "),
    _place("convertto-securestring ", r"(?i)ConvertTo-SecureString (?:-String )?(?=[\"'])"),
    _place("unseal key ", rf"Unseal Key \d{{1,3}}: (?P<v>{_BASE64}{{32,}})"),
    _option("sqlcmd|bcp|isql|mosquitto_|unzip|zip|ipmitool", r"-P ?"),
    _option("ldap", r"-w ?"),
    _option("cqlsh|cypher-shell|rabbitmqadmin", r"-p +"),
    _option("openssl", r"-(?:k|K) +|-pass\w* +[\"']?pass:"),
    _option("ssh-keygen", r"-[NP] +"),
    _option(
        "curl|http", rf"(?:-[a-zA-Z]{{0,4}}[uU]|-a|--(?:proxy-)?user|--auth)[ =]?{_USER_THEN}:"
    ),
    _option("curl", r"""(?:-b|--cookie) ["']?[\w.-]{1,80}="""),
    _option("smbclient|rpcclient", rf"(?:-U ?|--user=){_USER_THEN}%"),
    _option("lftp", rf"-u {_USER_THEN},"),
    _place("sqlplus", r"sqlplus (?:-\w+ ){0,3}\w{1,60}/(?P<v>[\w!#%^*+-]{3,100})"),
    _place("htpasswd", r"htpasswd -(?=\w{0,5}b)(?:\w*n\w*|\w+ \S{1,200}) [\w.@-]{1,80} "),
    _place("vault login", r"vault login (?=[\w.-]{20})"),
    _place(
        "echo |printf ",
        r"""(?:echo|printf) (?:-n |'%s' )?(?=(?:"[^"\n]{1,200}"|'[^'\n]{1,200}'|\S{1,200}) ?\| ?"""
        r"(?:sudo -k?S|(?:sudo )?chpasswd|[^\n;|&]{0,200}--(?:password-stdin|with-token|stdin\b)))",
    ),
    _place("identified ", r"(?i)identified (?:with \w{1,40} )?by (?=[\"'])"),
    _place("password '", r"(?i)password (?='[^'\s]{4,200}'(?:;|\"| [A-Z]{2}))"),
    _place("password ", r"(?<=[ \t])(?<![^\n \t][ \t])password (?=\S{4,200}(?:\r?\n|$))"),
    _place(
        "password is",
        r"(?i)password is:? (?=[\"']?[^\s\d]{0,40}\d)(?=[\"']?[^\sa-z]{0,40}[a-z])",
    ),
    _place(
        "key is|token is|secret is|secret_access_key |token  ",
        r"(?i)\w+(?: is:?)? +[\"'`]?(?=[a-z+/]{0,30}\d)(?P<v>[a-z\d][a-z\d+/=]{23,400}+)(?!\w)",
    ),
    _place(":5432:", r":5432:[\w*-]{1,64}:[\w*.-]{1,64}:"),
    _place("$2a$|$2b$|$2y$", r"\$2[aby]\$\d\d\$(?P<v>[./A-Za-z0-9]{53})"),
    _place("$6$|$5$|$y$|$apr1$", r"\$\w+(?:\$[\w./=]{1,24}){1,2}\$(?P<v>[./A-Za-z0-9]{22,})"),
    _place(".dockerconfigjson", rf"""\.dockerconfigjson"?: ?"?(?P<v>{_BASE64}{{20,}})"""),
    _place(
        "auth",
        rf"""auth(?:\\?": ?\\?"|(?<=_auth) ?= ?)(?P<v>(?=\w{{0,40}}[A-Z]){_BASE64}{{12,}})""",
    ),
    _place("auth=(|auth(", r"""(?i)auth=?\(["'][^"'\n]{1,100}["'], ?(?=["'])"""),
]

_MANIFEST = re.compile(r"^kind: *Secret\b", re.M)
_MANIFEST_DATA = re.compile(r"^(?:data|stringData):\r?\n((?:[ \t]+[^\n]*+\n?)++)", re.M)
_MANIFEST_ITEM = re.compile(r"^[ \t]+[\w.-]+: +", re.M)


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern)


def placed_at(text: Text, marker: int, place: Place) -> Iterator[Span]:
    found = _compiled(place.pattern).match(text.text, max(marker - place.back, 0))
    if found is None:
        return
    if "v" in found.re.groupindex:
        span = text.up_to_expansion(found.span("v"))
        if span[0] < span[1] and not is_stand_in(found["v"]):
            yield span
    elif value := text.value_at(found.end()):
        yield value[0]


def manifest_secrets(text: Text) -> Iterator[Span]:
    """Every value of a Kubernetes Secret, whatever its name."""
    start = 0
    for document in text.text.split("\n---"):
        for data in _MANIFEST_DATA.finditer(document) if _MANIFEST.search(document) else ():
            for item in _MANIFEST_ITEM.finditer(document, *data.span(1)):
                if value := text.value_at(start + item.end()):
                    yield value[0]
        start += len(document) + len("\n---")
