"""Splitting a request's prompt, tools and settings into parts that calls share, and text that is their own.

An agent keeps the hashes of one request's segments. Runs of segments that a later request has too become
shared parts, and what lies between them, such as the time or the customer's name, stays with the call. The
hashes only choose the cuts: the pieces always join up to the exact request.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import accumulate
from typing import Any
from zlib import crc32

from pydantic_core import to_json

from conversations import hash_sets
from conversations.models.prompts import Pieces

SHORTEST_SHARED = 100  # Bytes. A reference takes about 40.
LONGEST_INLINE = 1000  # Longer text of a call's own is a part too, since its next call may repeat it.

# In JSON text: a line or a sentence, or else about 400 bytes. It never ends inside a character.
_SEGMENT = re.compile(rb"(?=.)[^\\.]{0,400}[^\\. ]{0,40}[\x80-\xbf]*(?:\\.|\.)?(?:\\n| )*", re.DOTALL)
# A run of whole lines. One that is known need not be cut into segments, which is the slow part.
_SECTION = re.compile(rb".{1500}.*?\\n(?:\\n| )*|.+", re.DOTALL)


@dataclass
class Split:
    pieces: Pieces = field(default_factory=dict)
    parts: dict[str, str] = field(default_factory=dict)  # By their digests.
    unshared: int = 0  # Bytes that the agent's hashes did not know.


def digest_of(part: bytes) -> str:
    return sha256(part).hexdigest()[:32]


def segment_hashes(head: dict[str, Any]) -> bytes:
    """What an agent keeps, to split later requests by."""
    hashes = set()
    for text in map(to_json, head.values()):
        if len(text) >= SHORTEST_SHARED:
            hashes |= set(map(crc32, [text, *_SECTION.findall(text), *_segments(text, ())]))
    return hash_sets.pack(hashes)


def split(head: dict[str, Any], known: Collection[int]) -> Split:
    result = Split()
    for name, value in head.items():
        pieces = result.pieces[name] = []
        for is_shared, run in _runs(to_json(value), known):
            result.unshared += 0 if is_shared else len(run)
            if is_shared or len(run) > LONGEST_INLINE:
                digest = digest_of(run)
                result.parts[digest] = run.decode()
                pieces.append([digest])
            else:
                pieces.append(run.decode())
    return result


def _segments(text: bytes, known: Collection[int]) -> list[bytes]:
    return [
        segment
        for section in _SECTION.findall(text)
        for segment in ([section] if crc32(section) in known else _SEGMENT.findall(section))
    ]


def _runs(text: bytes, known: Collection[int]) -> Iterator[tuple[bool, bytes]]:
    """The text in pieces, each with whether it is known and long enough to be shared."""
    if len(text) < SHORTEST_SHARED or crc32(text) in known:
        yield len(text) >= SHORTEST_SHARED, text
        return
    segments = _segments(text, known)
    bounds = [0, *accumulate(map(len, segments))]
    is_known = bytes(map(known.__contains__, map(crc32, segments)))
    done = 0
    for run in re.finditer(b"\x01+", is_known):
        start, stop = bounds[run.start()], bounds[run.end()]
        if stop - start >= SHORTEST_SHARED:
            if done < start:
                yield False, text[done:start]
            yield True, text[start:stop]
            done = stop
    if done < len(text):
        yield False, text[done:]
