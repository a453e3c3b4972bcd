"""Masks secrets of recognisable shapes. One that looks like ordinary text needs `redact`."""

import re
from collections.abc import Callable
from functools import lru_cache
from hashlib import sha256
from typing import Any

from tallystick.ledger.secrets.named import is_secret_field, may_name_secret
from tallystick.ledger.secrets.search import find_secrets, has_marker

MASK = "[secret]"

_COMMANDS = frozenset({"command", "cmd", "argv"})
_FILE_TEXT = frozenset({"content", "file_text", "old_string", "new_string", "old_str", "new_str"})
_SPOOLED = re.compile(r"\[secret~([0-9a-f]{24})\]")
_SESSION_NAME = re.compile(r"(?<![a-z?&; ])session(?:[_-]?id)?[:=](?:[0-9a-f]-?){16,32}(?![\w=+-])")
"""In a name, this says which session of an agent is meant. It is not a web session's key."""
_LONGEST_NAME, _LONGEST_LABEL = 512, 4096
_LONGEST_KEY_KEPT = 64

Mask = Callable[[str], str]
"""What stands for a secret."""


def may_hold_secret(data: bytes) -> bool:
    """A quick test of serialised JSON that spares most names the patterns."""
    return has_marker(data)


def _plain(_: str) -> str:
    return MASK


def scrub_text(text: str, *, runnable: bool = False, mask: Mask = _plain) -> str:
    if not (spans := find_secrets(text, runnable=runnable)):
        return text
    pieces, done = [], 0
    for start, stop in spans:
        pieces += [text[done:start], mask(text[start:stop])]
        done = stop
    return "".join([*pieces, text[done:]])


@lru_cache(maxsize=4096)
def _is_ordinary(key: str) -> bool:
    """Whether a key neither holds a secret nor names one. The same few keys come all the time."""
    return key != "value" and not (may_name_secret(key) or find_secrets(key))


def scrub(value: Any, *, runnable: bool = False, mask: Mask = _plain) -> Any:
    """A copy of a JSON value without its secrets. What lies under `args` is taken as runnable."""
    if isinstance(value, str):
        return scrub_text(value, runnable=runnable, mask=mask)
    if isinstance(value, list):
        return _scrub_list(value, runnable, mask)
    if not isinstance(value, dict):
        return value
    scrubbed: dict[str, Any] = {}
    for key, item in value.items():
        if len(key) <= _LONGEST_KEY_KEPT and _is_ordinary(key):
            name, masked_key = None, key
        else:
            name = value.get("name", value.get("key")) if key == "value" else key
            masked_key = scrub_text(key, mask=mask)
        while masked_key != key and (masked_key in scrubbed or masked_key in value):
            masked_key += "'"
        if isinstance(item, str) and isinstance(name, str) and is_secret_field(name, item):
            scrubbed[masked_key] = mask(item)
        elif key in _COMMANDS and isinstance(item, list):
            scrubbed[masked_key] = _scrub_words(item, mask)
        else:
            runs = (runnable or key == "args") and key not in _FILE_TEXT
            scrubbed[masked_key] = scrub(item, runnable=runs, mask=mask)
    return scrubbed


def scrub_content(content: dict[str, Any], name: object = None) -> dict[str, Any]:
    """A copy of an event's content without its secrets.

    `name` is that of its `value`, if it has one.
    """
    scrubbed: dict[str, Any] = scrub(content)
    value = content.get("value")
    if isinstance(name, str) and isinstance(value, str) and is_secret_field(name, value):
        scrubbed["value"] = MASK
    return scrubbed


def _scrub_list(items: list[Any], runnable: bool, mask: Mask) -> list[Any]:
    if len(items) == 2 and all(isinstance(item, str) for item in items):
        name, value = items  # A header, as HTTP libraries list them.
        if re.fullmatch(r"(?i)authorization|cookie|x-[\w-]+", name) and is_secret_field(
            name, value
        ):
            return [name, mask(value)]
    if any(isinstance(item, str) and item.startswith("-") for item in items):
        return _scrub_words(items, mask)
    return [scrub(item, runnable=runnable, mask=mask) for item in items]


def _scrub_words(words: list[Any], mask: Mask) -> list[Any]:
    """A command's words, in which one may show the next to be a secret."""
    words = [scrub(word, runnable=True, mask=mask) for word in words]
    simple = [w if isinstance(w, str) and not re.search(r"\s", w) else "''" for w in words]
    spans = find_secrets(" ".join(simple), runnable=True)[::-1]
    start = 0
    for index, word in enumerate(simple):
        while spans and spans[-1][0] < start + len(word):
            first, last = (max(at - start, 0) for at in spans.pop())
            if word == words[index]:
                words[index] = word[:first] + mask(word[first:last]) + word[last:]
        start += len(word) + 1
    return words


def _short(secret: str) -> str:
    return sha256(secret.encode("utf-8", "surrogatepass")).hexdigest()[:24]


def spool_mask(secret: str) -> str:
    """Stands for a secret in a name until `mask_names` has the ledger's key to do so."""
    return f"[secret~{_short(secret)}]"


def mask_names(value: Any, digest: Callable[[str], str] | None) -> Any:
    """Masks the secrets in names.

    For what an entry keeps for good. Each secret becomes a keyed digest of itself, so distinct
    names stay distinct, and equal ones equal. With no `digest`, it is made fit for a spool.
    """
    if isinstance(value, list):
        return [mask_names(item, digest) for item in value]
    masked = scrub(value, mask=spool_mask)
    if isinstance(value, str) and masked != value:
        if not find_secrets(_SESSION_NAME.sub("session", value), runnable=False):
            return value
        longest = _LONGEST_NAME if len(value) <= _LONGEST_NAME else _LONGEST_LABEL
        if len(masked) > longest:
            masked = _SPOOLED.sub("", masked)[: longest - 40] + spool_mask(value)
    return masked if digest is None else _keyed(masked, digest)


def _keyed(value: Any, digest: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {_keyed(key, digest): _keyed(item, digest) for key, item in value.items()}
    if isinstance(value, str) and "[secret~" in value:
        return _SPOOLED.sub(lambda found: f"[secret-{digest(found[1])}]", value)
    return value
