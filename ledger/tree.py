"""The Merkle tree of RFC 6962."""

from hashlib import sha256

HASH_BYTES = 32
EMPTY_ROOT = sha256().digest()


def leaf_hash(body: bytes) -> bytes:
    return sha256(b"\x00" + body).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


class Frontier:
    """The roots of a tree's perfect subtrees, largest first: enough to extend it and to root it."""

    __slots__ = ("_peaks", "size")

    def __init__(self, size: int = 0, packed: bytes = b"") -> None:
        self.size, self._peaks = size, packed

    def append(self, leaf: bytes) -> None:
        peaks, merges, kept = self._peaks, self.size, len(self._peaks)
        while merges & 1:
            leaf = node_hash(peaks[kept - HASH_BYTES : kept], leaf)
            kept -= HASH_BYTES
            merges >>= 1
        self._peaks = peaks[:kept] + leaf
        self.size += 1

    def root(self) -> bytes:
        root = self._peaks[-HASH_BYTES:] or EMPTY_ROOT
        for at in reversed(range(0, len(self._peaks) - HASH_BYTES, HASH_BYTES)):
            root = node_hash(self._peaks[at : at + HASH_BYTES], root)
        return root

    def pack(self) -> bytes:
        return self._peaks
