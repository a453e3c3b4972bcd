"""Seals: signed tree heads, in the C2SP formats `signed-note` and `tlog-checkpoint`."""

import json
import re
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from urllib.parse import quote, unquote

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from tallystick.ledger.errors import InputError
from tallystick.ledger.proofs import ProofError
from tallystick.ledger.reader import Head

_ED25519 = b"\x01"
_ORIGIN = re.compile(r"tallystick/([0-9a-f]+)/(\S+)")
_NOTE = re.compile(
    rf"{_ORIGIN.pattern}\n(0|[1-9]\d{{0,18}})\n([A-Za-z0-9+/]{{43}}=)\n\n((?:— \S+ \S+\n)+)"
)


@dataclass(frozen=True, slots=True)
class Seal:
    ledger_id: str
    head: Head
    signatures: tuple[tuple[str, str], ...]
    """Each signer's name and base64 signature. Witnesses may have added theirs."""

    def check_signature(self, verifier_key: str) -> None:
        name, key_id, public = _parse_verifier_key(verifier_key)
        for signer, encoded in self.signatures:
            try:
                signature = b64decode(encoded, validate=True)
                if signer == name and signature[:4] == key_id:
                    public.verify(signature[4:], _note_text(self.ledger_id, self.head).encode())
                    return
            except (InvalidSignature, ValueError):
                break
        raise ProofError(f"the seal of fleet {self.head.fleet} is not signed by the key {name}")


def sign_head(ledger_id: str, head: Head, key: Ed25519PrivateKey) -> str:
    name, text = _key_name(ledger_id), _note_text(ledger_id, head)
    signature = _key_id(name, key.public_key()) + key.sign(text.encode())
    return f"{text}\n— {name} {b64encode(signature).decode()}\n"


def sign_erasure(ledger_id: str, fleet: str, seqs: Sequence[int], key: Ed25519PrivateKey) -> str:
    """Accounts for erased content in a closed log, where one more entry would fork the tree."""
    text = json.dumps({"erased": list(seqs), "ledger": ledger_id, "fleet": fleet})
    return f"{text}\n{b64encode(key.sign(text.encode())).decode()}"


def signed_erasures(notes: Iterable[str], fleet: str, verifier_key: str) -> Iterator[int]:
    """The fleet's entries that these notes erase. One that the key did not sign erases none."""
    for note in notes:
        text, _, signature = note.partition("\n")
        with suppress(InvalidSignature, ValueError, ProofError):
            _parse_verifier_key(verifier_key)[2].verify(b64decode(signature), text.encode())
            said = json.loads(text)
            if said["fleet"] == fleet:
                yield from said["erased"]


def format_verifier_key(ledger_id: str, public: Ed25519PublicKey) -> str:
    name = _key_name(ledger_id)
    encoded = b64encode(_ED25519 + public.public_bytes_raw()).decode()
    return f"{name}+{_key_id(name, public).hex()}+{encoded}"


def parse_seals(text: str) -> list[Seal]:
    """Any number of seals, one after another, however an editor has respaced them."""
    numbered = [(n, line.strip()) for n, line in enumerate(text.splitlines(), 1) if line.strip()]
    notes: list[tuple[int, list[str]]] = []
    for number, line in numbered:
        if not notes or _ORIGIN.fullmatch(line):
            notes.append((number, []))
        notes[-1][1].append(line)
    return [_parse_seal(number, lines) for number, lines in notes]


def _parse_seal(number: int, lines: list[str]) -> Seal:
    match = _NOTE.fullmatch("\n".join([*lines[:3], "", *lines[3:], ""]))
    if match is None:
        raise InputError(f"line {number}: not a whole seal, as `tallystick seal` prints them")
    ledger_id, fleet, size, root, signatures = match.groups()
    words = [line.split(" ") for line in signatures.splitlines()]
    head = Head(unquote(fleet), int(size), b64decode(root))
    return Seal(ledger_id, head, tuple((name, signature) for _, name, signature in words))


def _note_text(ledger_id: str, head: Head) -> str:
    origin = f"{_key_name(ledger_id)}/{quote(head.fleet, safe='')}"
    return f"{origin}\n{head.size}\n{b64encode(head.root).decode()}\n"


def _key_name(ledger_id: str) -> str:
    return f"tallystick/{ledger_id}"


def _key_id(name: str, public: Ed25519PublicKey) -> bytes:
    return sha256(name.encode() + b"\n" + _ED25519 + public.public_bytes_raw()).digest()[:4]


def _parse_verifier_key(text: str) -> tuple[str, bytes, Ed25519PublicKey]:
    try:
        name, key_id, encoded = text.strip().split("+", 2)
        raw = b64decode(encoded, validate=True)
        public = Ed25519PublicKey.from_public_bytes(raw[1:])
        if raw[:1] == _ED25519 and bytes.fromhex(key_id) == _key_id(name, public):
            return name, bytes.fromhex(key_id), public
    except ValueError:
        pass
    raise ProofError("not a public key, as `tallystick seal --public-key` prints it")
