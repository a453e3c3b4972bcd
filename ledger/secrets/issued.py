"""Tokens whose issuer gives them a format of their own, and private keys."""

import re
from base64 import b64encode
from collections.abc import Iterator
from functools import cache

from tallystick.ledger.secrets.values import Span, Text

_ALNUM, _WORD, _HEX, _BASE64 = "[A-Za-z0-9]", "[A-Za-z0-9_-]", "[a-fA-F0-9]", "[A-Za-z0-9+/=_-]"

# Prefixes, and what follows them.
_FORMATS = {
    "AKIA ASIA ABIA ACCA": r"[A-Z0-9]{16}(?![A-Z0-9])",
    "IQoJb3JpZ2lu FwoGZXIvYXdz FQoGZXIvYXdz AQoDYXdz ABSK bedrock-api-key-": f"{_BASE64}{{28,}}",
    "sk-": rf"(?={_WORD}{{0,200}}?(?:[A-Z]|\d[a-z]+\d|\d{{6}})){_WORD}{{20,}}",
    "sk_live_ sk_test_ sk_prod_ rk_live_ rk_test_ rk_prod_ whsec_": f"{_ALNUM}{_BASE64}{{9,}}",
    "ghp_ gho_ ghu_ ghs_ ghr_ gsk_ xai- pplx- r8_ pnu_ ntn_ lin_api_ rdme_ rubygems_ CLOJARS_ "
    "shpat_ shpca_ shppa_ shpss_ sbp_ dop_v1_ doo_v1_ dor_v1_ sntryu_ shippo_live_ shippo_test_ "
    "LTAI EZAK EZTK": f"{_ALNUM}{{20,}}",
    "hf_ npm_ api_org_ ico- pul- p8e- secret_ fw_ AKCp cmVmd": f"{_ALNUM}{{32,}}",
    "github_pat_ glpat- gldt- glrt- glft- glptt- glcbt- glimt- gloas- glsoat- glffct- glagent- "
    "GR1348941 GOCSPX- ya29. dckr_pat_ dckr_oat_ tskey- nvapi- tvly- lsv2_ pcsk_ sb_secret_ "
    "pscale_tkn_ pscale_pw_ pscale_oauth_ PMAK- glsa_ xkeysib- sq0atp- sq0csp- HRKU- NRAK- NRII- "
    "dp.pt. dp.st. dp.sa. dp.ct. dt0c01. hvs. hvb. hvr. sgp_ duffel_live_ duffel_test_ fio-u- fo1_ "
    "tk-us- s-s4t2 FLWSECK- FLWSECK_TEST- sha256~ atlasv1. AGE-SECRET-KEY-1": (
        rf"(?=[\w.-]{{0,60}}?[A-Z0-9]){_WORD}(?:{_WORD}|[.=](?={_WORD})){{19,}}"
    ),
    "nfp_ vcp_ vck_ bkua_ e2b_ squ_ sqp_ sqa_ csk- phx_ napi_ apify_api_ ATBB": (
        rf"(?=[a-z]{{0,30}}[A-Z0-9]){_ALNUM}{{28,}}"
    ),
    "figd_ tfp_ jina_ wandb_v1_ CCIPAT_ CFPAT- SWMTKN-1- xsmtpsib- AQVN BBDC- ATCTT3 sl.u. sl.B": (
        rf"(?={_WORD}{{0,30}}\d){_WORD}{{35,}}(?:=\w{{8}})?"
    ),
    "access-production- access-development- access-sandbox- pat-na1- pat-eu1- amzn.mws.": (
        rf"{_HEX}{{8}}(?:-{_HEX}{{4}}){{3}}-{_HEX}{{12}}"
    ),
    "scauth_ authress_": (
        rf"{_ALNUM}{{5,30}}\.{_ALNUM}{{4,6}}\.acc{_WORD}{{11,33}}\.{_BASE64}{{30,}}"
    ),
    "sm_aat_ sm_pat_ sm_sat_": f"{_ALNUM}{{16,}}",
    "xoxa- xoxb- xoxc- xoxd- xoxe- xoxo- xoxp- xoxr- xoxs- xapp-": r"[A-Za-z0-9%-]{10,}",
    "AIza": f"{_WORD}{{35}}",
    "tally_": rf"(?={_WORD}{{0,42}}[A-Z]){_WORD}{{43,}}",
    "pypi-Ag ops_eyJ sntrys_ glc_ eyJrIjoi fm1a_ fm1r_ fm2_ ATATT3 ZXlKaGJHY2lPaU ZXlKMGVYQWlPaU": (
        f"{_BASE64}{{32,}}"
    ),
    "LS0tLS1CRUdJTiBQUklWQVRF LS0tLS1CRUdJTiBSU0EgUFJJVkFU LS0tLS1CRUdJTiBFQyBQUklWQVRF "
    "LS0tLS1CRUdJTiBPUEVOU1NIIFBSSVZBVEU b3BlbnNzaC1rZXktdjE": f"{_BASE64}{{32,}}",
    "eyJ": rf"{_WORD}{{8,4096}}+\.{_WORD}{{8,}}+(?:\.{_WORD}{{8,}}+){{0,3}}",
    "SG.": rf"{_WORD}{{20,24}}\.{_WORD}{{39,}}",
    "dapi key-": rf"{_HEX}{{32}}(?:-\d)?\b",
    "EAA": rf"[A-Z](?![\w-]{{0,60}}AAAA){_WORD}{{56,400}}+(?![\w+/=])",
    **{f"SK{digit}": rf"{_HEX}{{31}}\b" for digit in "0123456789abcdef"},
    "API-": r"[A-Z0-9]{26,32}\b",
    "A3-": r"[A-Z0-9]{6}(?:-[A-Z0-9]{5,11}){4,5}",
    "v1.0-": rf"{_HEX}{{24}}-{_HEX}{{100,}}",
    "pat. sat.": rf"{_WORD}{{22}}\.{_ALNUM}{{24}}\.{_ALNUM}{{20}}",
    "pat": rf"{_ALNUM}{{14}}\.{_HEX}{{64}}",
    "4b1d": rf"(?=\w{{0,37}}[G-Z]){_ALNUM}{{38}}\b",
    "1//0": f"{_WORD}{{40,}}",
}
TOKENS = {prefix: rest for prefixes, rest in _FORMATS.items() for prefix in prefixes.split()}
_INSIDE_A_WORD = re.compile(r"(?<=[A-Za-z0-9])(?<!\\[nrt])(?<!%[0-9A-F]{2})(?<!\s-[A-Za-z])")
_UNMISTAKABLE = ("gh", "github_", "glpat", "xox", "sk_", "rk_", "whsec", "atlasv1", "pypi")

_DISCORD = re.compile(rf"[MNO]{_ALNUM}{{22,26}}\.{_WORD}{{6,7}}\.{_WORD}{{27,}}")
_IN_COMMON_WORDS = re.compile(r"nde[xz]|ndix|[no]day|nt[ae]x|ntiz|ode.|n(?:da|tu)\d")

_KEY_EDGE = re.compile(r"(BEGIN|END) [A-Z0-9 ]{0,30}PRIVATE KEY|Private-Lines: \d")
_KEY_LINE = re.compile(r"\\[nrt]|(?P<line>(?:[A-Za-z0-9+/=]|\\/)++)|-----")
_KEY_GAP = 300
"""Room for what stands between a key's lines: numbers, a diff's signs, a file's name, headers."""


@cache
def _token(prefix: str) -> re.Pattern[str]:
    return re.compile(re.escape(prefix) + TOKENS[prefix], re.ASCII)


def token_at(text: Text, start: int, prefix: str) -> Iterator[Span]:
    found = _token(prefix).match(text.text, start)
    if found and (prefix.startswith(_UNMISTAKABLE) or not _INSIDE_A_WORD.match(text.text, start)):
        yield found.span()


def discord_markers() -> list[str]:
    """How a Discord token may start. It has no prefix, but opens with its bot's number in base64.

    Three digits make a marker, or four where that would be found in a word such as "index".
    """
    markers = set()
    for number in range(100, 1000):
        marker = b64encode(b"%d" % number).decode().lower()
        if _IN_COMMON_WORDS.match(marker):
            markers |= {b64encode(b"%d%d0" % (number, n))[:6].decode().lower() for n in range(10)}
        else:
            markers.add(marker)
    return sorted(markers)


def discord_token_at(text: Text, start: int) -> Iterator[Span]:
    found = _DISCORD.match(text.text, start)
    if found and not _INSIDE_A_WORD.match(text.text, start):
        yield found.span()


def private_keys(text: Text) -> Iterator[Span]:
    """The lines of base64 after a key's header or before its footer, whatever stands between."""
    whole, edges = text.text, list(_KEY_EDGE.finditer(text.text))
    for before, after in zip([None, *edges], [*edges, None], strict=True):
        opened = before is not None and before[1] != "END"
        closed = after is not None and after[1] == "END"
        if opened or closed:
            start, stop = before.end() if before else 0, after.start() if after else len(whole)
            for lines in _blocks(whole, start, stop):
                if (opened and lines[0][0] - start < _KEY_GAP) or (
                    closed and stop - lines[-1][1] < _KEY_GAP
                ):
                    yield from _joined(whole, lines)


def _blocks(text: str, start: int, stop: int) -> Iterator[list[Span]]:
    lines: list[Span] = []
    tails: list[Span] = []
    for found in _KEY_LINE.finditer(text, start, stop):
        if lines and (found[0] == "-----" or found.start() - lines[-1][1] > _KEY_GAP):
            yield (
                lines + sorted(tails, key=lambda span: span[1] - span[0])[-1:]
                if found[0] == "-----"
                else lines
            )
            lines = []
        word = found["line"]
        if word and word != word.lower():  # Commands are in small letters.
            if len(word) >= 32:
                tails = []
                lines.append(found.span())
            elif lines and len(word.lstrip("+")) % 4 == 0 and word[0] != "=":
                tails.append(found.span())
    if lines:
        yield lines


def _joined(text: str, lines: list[Span]) -> Iterator[Span]:
    start, stop = lines[0]
    for following in lines[1:]:
        if text[stop : following[0]].replace("\\n", "").replace("\\r", "").strip():
            yield start, stop
            start = following[0]
        stop = following[1]
    yield start, stop
