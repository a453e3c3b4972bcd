"""The fingerprint of a run's result: its side effects, its change, or its last outputs.

Each event gives a few keyed digests, and a run adds them up. Digests tell whether two results are
the same. Sketches, which are small samples of a text's words, tell how alike they are otherwise.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple
from zlib import crc32

import orjson

from tallystick.detectors import prose
from tallystick.detectors.calls import changes_records
from tallystick.detectors.detector import Digest, Event, Facts
from tallystick.ledger.calls import diff_in, edited_path, reads_as_error, submits
from tallystick.ledger.decisions import DELIVER_TOOL
from tallystick.ledger.entry import Entry

_WHOLE_DIGITS, _WORD_DIGITS = 10, 8
_WORD_CLASSES = 1 << 16
"""Only a word's class is digested, so that even the key cannot tell it from the others there."""
_TAIL_CHARACTERS, _WORDS, _DIFF_WORDS = 400, 8, 32
_EDIT_CHARACTERS = 2000
_LAST_OUTPUTS, _LAST_TEXTS = 4, 8
_PROSE_SPACES = 7
_CHANGED_LINE = re.compile(r"^[+-](?!\+\+ |-- ).*", re.MULTILINE)

_CHANCE_OVERLAP = 0.05
_MOST_LIKENESS = 0.6
"""Of results that are not the same. A patch and its correction can differ in one character."""


def sketch(text: str, digest: Digest, *, tail: int = _TAIL_CHARACTERS, size: int = _WORDS) -> str:
    """A digest of a text, then those of a few words from its end. Like texts pick like words."""
    picked = sorted(set(map(crc32, prose.words(text[-tail:].lower()))))[:size]
    sample = sorted([_word(checksum % _WORD_CLASSES, digest) for checksum in picked])
    whole = f"{len(text)}:{prose.ends(text, 10 * tail)}".encode(errors="replace").decode()
    return digest(whole)[:_WHOLE_DIGITS] + "".join(sample)


@lru_cache(maxsize=8192)
def _word(word_class: int, digest: Digest) -> str:
    return digest(f"word {word_class}")[:_WORD_DIGITS]


def result_facts(event: Event) -> Facts:
    """What one event adds to its run's fingerprint."""
    kind, data, content, call, digest = event
    if "tool" not in data:
        said = content.get("summary" if kind == "run.finished" else "text")
        return {"answer": sketch(_text(said), digest)} if said else {}
    tool, args, output = data["tool"], content.get("args"), content.get("output")
    if tool == DELIVER_TOOL:
        evidence = content.get("evidence")
        if isinstance(evidence, dict) and "show" in evidence:  # The supervisor's.
            evidence = evidence.get("diff")
        return {"delivery": _delivery(_text(evidence), digest)} if evidence else {}
    if submits(tool, args):
        return {"delivery": _delivery(diff, digest)} if (diff := diff_in(output)) else {}
    facts: Facts = {}
    if "shell" not in call:
        if reads_as_error(output):
            return {"refused": True}
        if "paths" in call or (args and "paths" in data):
            return _edit(args, digest, deletes="deletes" in call)
        if args is not None and changes_records(tool):
            facts = _deed(tool, args, digest)
    if output and (text := _text(output)) and not text.isspace():
        facts["output"] = sketch(text, digest)
    return facts


def _text(value: object) -> str:
    if isinstance(value, str):
        return value
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode().replace("\\n", "\n")
    except TypeError:  # A lone surrogate, or an integer beyond 64 bits.
        return ascii(value)


def _delivery(text: str, digest: Digest) -> str:
    """Of a diff, only the changed lines count: its context and hashes vary with the base."""
    changed = "\n".join(_CHANGED_LINE.findall(text)) if diff_in(text) else text
    return sketch(changed, digest, tail=prose.SCAN_CHARS, size=_DIFF_WORDS)


def _edit(args: object, digest: Digest, *, deletes: bool) -> Facts:
    """What an edit writes, and the file's name without its folder, which varies by checkout."""
    path = edited_path(args) if isinstance(args, dict) else ""
    texts = [text for text in prose.leaves(args) if text != path]
    if not (texts or deletes):
        return {}
    text = "\n".join([path.rpartition("/")[2], *sorted(texts)])
    return {"edit": sketch(text, digest, tail=_EDIT_CHARACTERS)}


def _deed(tool: str, args: object, digest: Digest) -> Facts:
    """A side effect. Sentences in its arguments are never worded twice alike, so go in a sketch."""
    sentences: list[str] = []

    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items() if item is not None}
        if isinstance(value, list):
            return [plain(item) for item in value]
        if isinstance(value, str) and value.count(" ") >= _PROSE_SPACES:
            sentences.append(value)
            return None
        return int(value) if isinstance(value, float) and value.is_integer() else value

    facts = {"deed": digest(_text([tool.rpartition("__")[2], plain(args)]))[:_WHOLE_DIGITS]}
    return facts | {"wording": sketch("\n".join(sentences), digest)} if sentences else facts


class Sketch(NamedTuple):
    """Several texts as one."""

    whole: int
    words: str

    @staticmethod
    def of(sketches: Iterable[str], whole: int = 0) -> "Sketch":
        words = ""
        for one in sketches:
            whole, words = whole + _number(one), words + one[_WHOLE_DIGITS:]
        return Sketch(whole, words)

    def overlap(self, other: "Sketch") -> float:
        """The Jaccard index of the two samples."""
        ours, theirs = (
            {words[at : at + _WORD_DIGITS] for at in range(0, len(words), _WORD_DIGITS)}
            for words in (self.words, other.words)
        )
        return len(ours & theirs) / (len(ours | theirs) or 1)


def _number(fact: str) -> int:
    return int(fact[:_WHOLE_DIGITS], 16)


class Fingerprint(NamedTuple):
    effects: int
    """The sum of the digests of its successful side effects, so that their order is no matter."""
    texts: dict[str, Sketch]
    """Whatever else makes up the result, by kind."""

    @property
    def only_read(self) -> bool:
        return not self.effects and self.texts.keys() <= {"answer", "reading"}

    @property
    def identity(self) -> tuple[object, ...]:
        """Equal for two runs that came to the same result."""
        return self.effects, *((kind, text.whole) for kind, text in self.texts.items())

    def likeness(self, other: "Fingerprint") -> float:
        """1 for the same result, and 0 for other side effects or nothing else in common."""
        if self.effects != other.effects or self.texts.keys() != other.texts.keys():
            return 0.0
        pairs = ((text, other.texts[kind]) for kind, text in self.texts.items())
        differing = [ours.overlap(theirs) for ours, theirs in pairs if ours.whole != theirs.whole]
        if not differing:
            return 1.0
        return min(*differing, _MOST_LIKENESS) if min(differing) >= _CHANCE_OVERLAP else 0.0


@dataclass(slots=True)
class Deeds:
    """A run's successful side effects. They outlast a rollback of its files."""

    lasting = True
    total: int = 0
    wording: tuple[str, ...] = ()
    unknown: bool = False
    """Whether one of them has no digest, as when its arguments were not recorded."""


@dataclass(slots=True)
class Work:
    """The latest sketches of what a run wrote, printed and said."""

    delivery: str | None = None
    answer: str | None = None
    edits: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    written: int = 0
    """The sum of the digests of all its edits, and of its commands that wrote files."""
    unseen: bool = False
    """Whether it may have changed things that no event shows, so that its answer is not all."""


def add(entry: Entry, deeds: Deeds, work: Work) -> None:
    """Adds an entry's facts to its run's fingerprint."""
    facts = entry.facts
    if "answer" in facts:
        work.answer = facts["answer"]
    elif "delivery" in facts:
        work.delivery = facts["delivery"]
    elif entry.type == "action.done":
        _add_action(entry, deeds, work)


def _add_action(entry: Entry, deeds: Deeds, work: Work) -> None:
    facts = entry.facts
    if "output" in facts:
        work.outputs = (*work.outputs[1 - _LAST_OUTPUTS :], facts["output"])
    if "shell" in facts:
        work.unseen = True
        if "paths" in facts and "args" in facts:
            work.written, work.delivery = work.written + _number(facts["args"]), None
    elif "refused" in facts or entry.failed:
        return
    elif "edit" in facts:
        work.edits = (*work.edits[1 - _LAST_TEXTS :], facts["edit"])
        work.written, work.delivery = work.written + _number(facts["edit"]), None
    elif entry.paths:
        work.unseen = True
    elif facts.get("effect") == "low":
        return
    elif "deed" in facts:
        deeds.total += _number(facts["deed"])
        if "wording" in facts:
            deeds.wording = (*deeds.wording[1 - _LAST_TEXTS :], facts["wording"])
    elif changes_records(entry.data["tool"]):
        deeds.unknown = True
    elif facts.get("effect") == "irreversible" and "args" in facts:
        deeds.total += _number(facts["args"])  # Only the policy knows it for a side effect.
    elif "bare" in facts and "output" not in facts:
        work.unseen = True


def fingerprint(deeds: Deeds, work: Work) -> Fingerprint | None:
    """None if the run recorded too little to tell its result by."""
    parts: dict[str, Iterable[str | None]] = {"wording": deeds.wording}
    if work.delivery:
        parts["delivery"] = [work.delivery]
    elif work.edits:
        parts["edits"] = work.edits
    elif work.unseen:
        parts["outputs"] = work.outputs
    elif not deeds.total:
        parts |= {"answer": [work.answer], "reading": work.outputs}
    written = 0 if work.delivery else work.written
    texts = {
        kind: Sketch.of(found, written)
        for kind, sketches in parts.items()
        if (found := [one for one in sketches if one])
    }
    return Fingerprint(deeds.total, texts) if (deeds.total or texts) and not deeds.unknown else None
