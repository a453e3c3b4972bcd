"""Inclusion and consistency proofs (RFC 6962, checked as in RFC 9162 section 2.1)."""

from collections.abc import Iterable, Sequence

from tallystick.ledger.errors import TallystickError
from tallystick.ledger.tree import HASH_BYTES, Frontier, node_hash


class ProofError(TallystickError):
    """A proof or a seal does not hold."""


class Prover:
    """Makes proofs in the tree of the given leaf hashes, using 64 bytes of memory a leaf."""

    def __init__(self, leaves: Iterable[bytes]) -> None:
        level = bytearray()
        for leaf in leaves:
            level += leaf
        self.size = len(level) // HASH_BYTES
        self._levels = [level]
        while len(level) > HASH_BYTES:
            below, level = level, bytearray()
            for at in range(0, len(below) - HASH_BYTES, 2 * HASH_BYTES):
                middle = at + HASH_BYTES
                level += node_hash(
                    bytes(below[at:middle]), bytes(below[middle : middle + HASH_BYTES])
                )
            self._levels.append(level)

    def root(self) -> bytes:
        return self._subtree(0, self.size) if self.size else Frontier().root()

    def inclusion(self, index: int) -> list[bytes]:
        if not 0 <= index < self.size:
            raise ProofError(f"a tree of {self.size} entries has no entry {index}")
        proof, start, stop = [], 0, self.size
        while stop - start > 1:
            middle = _split(start, stop)
            if index < middle:
                proof.append(self._subtree(middle, stop))
                stop = middle
            else:
                proof.append(self._subtree(start, middle))
                start = middle
        return proof[::-1]

    def consistency(self, old_size: int) -> list[bytes]:
        if not 0 < old_size <= self.size:
            raise ProofError(f"a tree of {self.size} entries does not extend one of {old_size}")
        proof, start, stop = [], 0, self.size
        while stop != old_size:
            middle = _split(start, stop)
            if old_size <= middle:
                proof.append(self._subtree(middle, stop))
                stop = middle
            else:
                proof.append(self._subtree(start, middle))
                start = middle
        if start:
            proof.append(self._subtree(start, stop))
        return proof[::-1]

    def _subtree(self, start: int, stop: int) -> bytes:
        width = stop - start
        if width & (width - 1):
            middle = _split(start, stop)
            return node_hash(self._subtree(start, middle), self._subtree(middle, stop))
        height = width.bit_length() - 1
        at = (start >> height) * HASH_BYTES
        return bytes(self._levels[height][at : at + HASH_BYTES])


def _split(start: int, stop: int) -> int:
    return start + (1 << ((stop - start - 1).bit_length() - 1))


def check_inclusion(
    leaf: bytes, index: int, size: int, proof: Sequence[bytes], root: bytes
) -> None:
    if not 0 <= index < size:
        raise ProofError(f"a tree of {size} entries has no entry {index}")
    if len(leaf) != HASH_BYTES:
        raise ProofError(f"the hash of entry {index} has the wrong length")
    if _climb(leaf, index, size - 1, proof)[1] != root:
        raise ProofError(f"entry {index} is not in the tree of {size} entries with this root")


def check_consistency(
    old_size: int, old_root: bytes, size: int, root: bytes, proof: Sequence[bytes]
) -> None:
    if not 0 < old_size <= size:
        raise ProofError(f"a tree of {size} entries does not extend one of {old_size}")
    if old_size == size:
        if proof or old_root != root:
            raise ProofError(f"two trees of {size} entries differ")
        return
    path = list(proof) if old_size & (old_size - 1) else [old_root, *proof]
    if not proof:
        raise ProofError("the proof is empty")
    index, last = old_size - 1, size - 1
    while index & 1:
        index, last = index >> 1, last >> 1
    if _climb(path[0], index, last, path[1:]) != (old_root, root):
        raise ProofError(f"the tree of {size} entries does not extend the one of {old_size}")


def _climb(node: bytes, index: int, last: int, path: Sequence[bytes]) -> tuple[bytes, bytes]:
    """The roots above `node`: of the tree that ends with it, and of the whole tree."""
    prefix = whole = node
    for sibling in path:
        if last == 0:
            raise ProofError("the proof is too long")
        if len(sibling) != HASH_BYTES:
            raise ProofError("a hash in the proof has the wrong length")
        if index & 1 or index == last:
            prefix, whole = node_hash(sibling, prefix), node_hash(sibling, whole)
            while index and not index & 1:
                index, last = index >> 1, last >> 1
        else:
            whole = node_hash(whole, sibling)
        index, last = index >> 1, last >> 1
    if last:
        raise ProofError("the proof is too short")
    return prefix, whole
