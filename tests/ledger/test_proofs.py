import json
import tarfile
from base64 import b64decode

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tallystick.ledger.proofs import ProofError, Prover, check_consistency, check_inclusion
from tallystick.ledger.tree import Frontier, leaf_hash
from tests.support import shared

REFERENCE_LEAVES = [
    leaf_hash(bytes.fromhex(leaf))
    for leaf in ["", "00", "10", "2021", "3031", "40414243", "5051525354555657"]
] + [leaf_hash(bytes(range(0x60, 0x70)))]


def vectors(kind):
    with tarfile.open(shared("vectors/rfc6962/proofs.tar.xz")) as archive:
        found = {
            member.name: json.load(archive.extractfile(member))
            for member in archive
            if member.isfile() and kind in member.name.split("/")
        }
    assert len(found) == 98
    for case in found.values():
        case["proof"] = [b64decode(node or "") for node in case["proof"] or []]
        for name in {"root", "root1", "root2", "leafHash"} & case.keys():
            case[name] = b64decode(case[name] or "")
    return found


def holds(check, *arguments):
    try:
        check(*arguments)
    except ProofError:
        return False
    return True


def test_public_inclusion_vectors():
    for name, c in vectors("inclusion").items():
        arguments = c["leafHash"], c["leafIdx"], c["treeSize"], c["proof"], c["root"]
        assert holds(check_inclusion, *arguments) != c["wantErr"], name
        if "happy-path" in name:
            prover = Prover(REFERENCE_LEAVES[: c["treeSize"]])
            assert (prover.root(), prover.inclusion(c["leafIdx"])) == (c["root"], c["proof"])


def test_public_consistency_vectors():
    for name, c in vectors("consistency").items():
        arguments = c["size1"], c["root1"], c["size2"], c["root2"], c["proof"]
        assert holds(check_consistency, *arguments) != c["wantErr"], name
        if "happy-path" in name:
            assert Prover(REFERENCE_LEAVES[: c["size2"]]).consistency(c["size1"]) == c["proof"]


@given(st.integers(1, 70))
def test_every_proof_of_a_tree_holds_against_its_frontier(size):
    leaves = [leaf_hash(str(n).encode()) for n in range(size)]
    prover, tree = Prover(leaves), Frontier()
    for index, leaf in enumerate(leaves):
        tree = Frontier(tree.size, tree.pack())
        tree.append(leaf)
        check_inclusion(leaf, index, size, prover.inclusion(index), prover.root())
        check_consistency(
            tree.size, tree.root(), size, prover.root(), prover.consistency(tree.size)
        )
    assert tree.root() == prover.root()


def test_no_proof_is_made_outside_the_tree():
    prover = Prover(REFERENCE_LEAVES)
    with pytest.raises(ProofError):
        prover.inclusion(8)
    with pytest.raises(ProofError):
        prover.consistency(9)
