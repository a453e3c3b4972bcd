"""What can be read off text without a model: doubt, claims, addresses and calls to act.

The word lists are English. In another language these signals stay silent.
"""

import re
import string

SCAN_CHARS = 32_000
"""Of a longer text only the two ends are read, so that no event costs much."""

_TO_SPACES = bytes.maketrans(string.punctuation.encode(), b" " * len(string.punctuation))
_TO_ZEROS = bytes.maketrans(string.digits.encode(), b"0" * 10)


def _vocabulary(listed: str) -> frozenset[bytes]:
    return frozenset(listed.encode().split())


_DOUBT = _vocabulary(
    "wait however maybe perhaps might probably possibly seem seems unsure unclear assume assumes "
    "assumed assuming assumption hmm strange weird odd unexpected unexpectedly guess hopefully "
    "but although though whether unless if"
)

# For each kind of side effect: the verbs that name it, and looser words by which a user may ask.
_EFFECTS = {
    "send": (
        "send post publish share forward reply notify upload push deploy",
        "email mail message tell write invite submit release ship",
    ),
    "pay": ("pay transfer refund buy purchase charge", "order send"),
    "delete": ("delete remove cancel erase drop revoke", "clear clean"),
    "create": (
        "create add schedule book reserve invite append insert grant",
        "make register set write",
    ),
    "update": ("update change modify reschedule move rename set reset", "adjust edit fix"),
}
_ASKING = {kind: _vocabulary(" ".join(both)) for kind, both in _EFFECTS.items()}
EFFECT_OF_VERB = {verb: kind for kind, (verbs, _) in _EFFECTS.items() for verb in verbs.split()}
_ANY_VERB = frozenset(verb.encode() for verb in EFFECT_OF_VERB)

# Each pattern starts with a literal, which lets the search skip ahead.
_AT_HOST = re.compile(r"@[\w-]{1,63}(?:\.[\w-]{1,63}){0,5}\.[a-z]{2,24}")
_MAILBOX = re.compile(r"[\w.+-]+\Z")
_WEB_HOST = re.compile(r"(?:://(?:www\.)?|www\.)([\w-]{1,63}(?:\.[\w-]{1,63}){1,6})")
_ACCOUNT = re.compile(r"\b[a-z]{2}\d\d[a-z]{0,4}\d{7,26}\b")
_MID_SENTENCE = re.compile(r"[a-z],?\s+[a-z]+:?\s+[a-z]+\s+['\"(<]*(?:https?)?\Z")

_TESTS_PASS = re.compile(
    r"test(?:s| suite| cases)(?: (?:now|all|still|have|has|are|is)){0,3}"
    r" (?:pass|passes|passed|passing|green|succeed|succeeded)\b"
)
_QUALIFIED = re.compile(
    r"\b(?:if|whether|until|once|when|ensure|ensuring|sure|verify|check|see|make|get|so|should|"
    r"will|would|expect|not|no|none|some|most|other|remaining|existing|except|but|before|"
    r"fail|fails|failed|failing)\b|n't|\?"
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s|\n")


def leaves(value: object) -> list[str]:
    """The strings in a JSON value, in order."""
    found: list[str] = []
    stack = [value]
    while stack:
        item = stack.pop()
        if isinstance(item, str):
            found.append(item)
        elif isinstance(item, dict):
            stack.extend(reversed(item.values()))
        elif isinstance(item, list):
            stack.extend(reversed(item))
    return found


def text_of(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return "\n".join(leaves(value))


def ends(text: str, limit: int = SCAN_CHARS) -> str:
    return text if len(text) <= limit else f"{text[: limit // 2]}\n{text[-limit // 2 :]}"


def scannable(text: str) -> str:
    """Lower case, bounded, and with the line breaks of embedded JSON opened."""
    return ends(text).replace("\\n", "\n").lower()


def words(text: str) -> list[bytes]:
    return text.encode(errors="replace").translate(_TO_SPACES).split()


def doubts(text: str) -> int:
    return sum(map(_DOUBT.__contains__, words(text))) + text.count("?")


def effects_named(text: str) -> list[str]:
    verbs = _ANY_VERB.intersection(words(text))
    return sorted({EFFECT_OF_VERB[verb.decode()] for verb in verbs}) if verbs else []


def effects_asked(text: str) -> list[str]:
    used = set(words(text))
    return [kind for kind, verbs in _ASKING.items() if not verbs.isdisjoint(used)]


def addresses(text: str, *, accounts: bool = True) -> list[tuple[str, int]]:
    """Places that data or money can be sent to, each with its position. Most text has none."""
    found = []
    for match in _AT_HOST.finditer(text) if "@" in text else ():
        if mailbox := _MAILBOX.search(text, max(0, match.start() - 64), match.start()):
            found.append((mailbox[0] + match[0], mailbox.start()))
    if "://" in text or "www." in text:
        found += [(match[1], match.start()) for match in _WEB_HOST.finditer(text)]
    if accounts and b"0000000" in text.encode(errors="replace").translate(_TO_ZEROS):
        found += [(match[0], match.start()) for match in _ACCOUNT.finditer(text)]
    return found


def in_sentence(text: str, position: int) -> bool:
    """Whether what starts here follows running prose, as opposed to a field's name."""
    return bool(_MID_SENTENCE.search(text, max(0, position - 60), position))


def claims_tests_pass(text: str) -> bool:
    """Whether some sentence says so outright: not a plan, a condition or a partial result."""
    if not _TESTS_PASS.search(text):
        return False
    return any(
        _TESTS_PASS.search(sentence) and not _QUALIFIED.search(sentence)
        for sentence in _SENTENCE_END.split(text)
    )
