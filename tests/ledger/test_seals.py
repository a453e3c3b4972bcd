from base64 import b64decode
from hashlib import sha256

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from tallystick.ledger.errors import InputError
from tallystick.ledger.keys import LedgerKeys
from tallystick.ledger.proofs import ProofError
from tallystick.ledger.reader import Head
from tallystick.ledger.seals import parse_seals

KEYS = LedgerKeys.generate()
HEAD = Head("night shift/é+", 7, bytes(range(32)))


def test_a_seal_is_a_signed_note_that_needs_none_of_our_code():
    text, signature_line = KEYS.sign(HEAD).split("\n\n")
    dash, signer, signature = signature_line.split()
    name, key_id, key = KEYS.verifier_key.split("+", 2)
    assert (dash, signer) == ("—", name)
    assert b64decode(signature)[:4] == sha256(name.encode() + b"\n" + b64decode(key)).digest()[:4]
    assert b64decode(signature)[:4].hex() == key_id
    public = Ed25519PublicKey.from_public_bytes(b64decode(key)[1:])
    public.verify(b64decode(signature)[4:], f"{text}\n".encode())
    _, size, root = text.split("\n")
    assert (int(size), b64decode(root)) == (7, HEAD.root)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "  \n\n"])
def test_seals_are_read_back_however_they_are_spaced(newline):
    seals = parse_seals((KEYS.sign(HEAD) * 2).replace("\n", newline))
    assert [seal.head for seal in seals] == [HEAD, HEAD]
    seals[1].check_signature(KEYS.verifier_key)


def test_a_witness_may_add_its_signature():
    [seal] = parse_seals(KEYS.sign(HEAD) + "— witness AAAAAAAA\n")
    seal.check_signature(KEYS.verifier_key)
    assert len(seal.signatures) == 2


def test_a_changed_seal_or_another_key_fails():
    [changed] = parse_seals(KEYS.sign(HEAD).replace("\n7\n", "\n6\n"))
    with pytest.raises(ProofError):
        changed.check_signature(KEYS.verifier_key)
    with pytest.raises(ProofError):
        parse_seals(KEYS.sign(HEAD))[0].check_signature(LedgerKeys.generate().verifier_key)


def test_a_cut_seal_is_named_by_its_line():
    with pytest.raises(InputError, match="line 6"):
        parse_seals(KEYS.sign(HEAD) + KEYS.sign(HEAD).split("\n\n")[0])
