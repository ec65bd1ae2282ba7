"""Sets of 32-bit hashes, as they are stored in a binary column."""

from array import array
from collections.abc import Iterable


def pack(hashes: Iterable[int]) -> bytes:
    return array("I", sorted(hashes)).tobytes()


def unpack(packed: bytes | memoryview) -> frozenset[int]:
    return frozenset(array("I", bytes(packed)))
