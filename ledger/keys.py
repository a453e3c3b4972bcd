"""A ledger's secret and signing key, and all that is derived from the secret."""

import json
import os
import secrets
from collections.abc import Sequence
from hashlib import blake2b
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tallystick.ledger.errors import LedgerError
from tallystick.ledger.files import write_durably
from tallystick.ledger.reader import Head
from tallystick.ledger.seals import format_verifier_key, sign_erasure, sign_head

KEYS_FILE = "keys.json"


class LedgerKeys:
    def __init__(self, ledger_id: str, secret: bytes, signing_seed: bytes) -> None:
        self.ledger_id = ledger_id
        self.secret = secret
        self._signer = Ed25519PrivateKey.from_private_bytes(signing_seed)
        self.verifier_key = format_verifier_key(ledger_id, self._signer.public_key())
        self._fingerprints = blake2b(key=secret, person=b"fingerprint", digest_size=16)
        self._digests = blake2b(key=secret, person=b"fact", digest_size=8)
        self._draws = blake2b(key=secret, person=b"draw", digest_size=8)

    @classmethod
    def generate(cls) -> "LedgerKeys":
        return cls(secrets.token_hex(8), os.urandom(32), os.urandom(32))

    @classmethod
    def load(cls, path: Path) -> "LedgerKeys":
        try:
            stored = json.loads(path.read_bytes())
            secret, seed = bytes.fromhex(stored["secret"]), bytes.fromhex(stored["signing_seed"])
            return cls(stored["ledger"], secret, seed)
        except OSError as error:
            raise LedgerError(
                f"{path}: cannot read the ledger's keys ({error.strerror}); "
                "without them it can be read and verified, but not written or sealed"
            ) from None
        except (ValueError, KeyError, TypeError):
            raise LedgerError(f"{path}: the ledger's keys are damaged") from None

    def save(self, path: Path) -> None:
        stored = {
            "ledger": self.ledger_id,
            "secret": self.secret.hex(),
            "signing_seed": self._signer.private_bytes_raw().hex(),
        }
        write_durably(path, json.dumps(stored, indent=2).encode() + b"\n")

    def sign(self, head: Head) -> str:
        return sign_head(self.ledger_id, head, self._signer)

    def sign_erasure(self, fleet: str, seqs: Sequence[int]) -> str:
        return sign_erasure(self.ledger_id, fleet, seqs, self._signer)

    def fingerprint(self, canonical: bytes) -> str:
        state = self._fingerprints.copy()
        state.update(canonical)
        return state.hexdigest()

    def digest(self, text: str) -> str:
        """A keyed hash, by which facts say that two texts are equal without quoting them."""
        state = self._digests.copy()
        state.update(text.encode("utf-8", "surrogatepass"))
        return state.hexdigest()

    def draw(self, fleet: str, run: str, purpose: str, counter: int) -> float:
        """A random number, uniform in [0, 1), that is unpredictable without the secret."""
        state = self._draws.copy()
        state.update(f"{fleet}\n{run}\n{purpose}\n{counter}".encode())
        return (int.from_bytes(state.digest()) >> 11) / 2**53
