"""Putting a call's messages into a transcript. Each is stored once, and what the bot made up is set apart."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from conversations.context import text_of
from conversations.context.record import ACKNOWLEDGEMENT, OPENING
from conversations.context.validity import OPENER
from conversations.formats.records import ChatMessage
from conversations.models import Message
from conversations.recording import digests, seams
from conversations.recording.alignment import Match, align
from conversations.recording.transcript import Transcript

_SUMMARY = re.compile(
    r"\s*[<\[]"  # A tag, as in <context>.
    r"|.{0,80}?(?:summar|recap|so far|history|(?:previous|earlier|prior) (?:con|mess|chat)|摘要|总结)",
    re.IGNORECASE | re.DOTALL,
)


@dataclass
class Call:
    messages: list[ChatMessage]
    reply: ChatMessage | None
    at: datetime
    is_timed: bool  # If not, `at` is when it arrived, which says little of its place.

    @cached_property
    def real(self) -> list[int]:
        """The indexes of its messages, without those that ctxadmin's own contexts add."""
        ours = {
            index
            for index, said in enumerate(self.messages)
            if _opening_words(said).startswith((OPENING, OPENER))
        }
        ours |= {
            index + 1
            for index in ours
            if index + 1 < len(self.messages) and _opening_words(self.messages[index + 1]) == ACKNOWLEDGEMENT
        }
        return [index for index in range(len(self.messages)) if index not in ours]

    @cached_property
    def said(self) -> list[ChatMessage]:
        return [self.messages[index] for index in self.real] + ([self.reply] if self.reply else [])

    @cached_property
    def digests(self) -> list[int]:
        """Of `said`."""
        return [digests.of_message(said.role, said.content) for said in self.said]

    def match(self, transcript: Transcript) -> Match:
        if len(self.real) > 2 and not self.is_timed:
            seams.reorder(transcript, self.digests)
        stored, unclaimed = transcript.digests, []
        if self.reply and self.digests[-1] in stored:
            same = [at for at, digest in enumerate(stored) if digest == self.digests[-1]]
            unclaimed = [at for at in same if transcript.lines[at].pk not in transcript.answered]
        match = align(stored, self.digests[: len(self.real)], unclaimed)
        index, at = min(match.pairs.items(), default=(0, 0))
        if index and at and _is_extended(self.said[index - 1], transcript.lines[at - 1]):
            match.pairs[index - 1] = at - 1
            match.altered.add(index - 1)
            match.score += 1
        return match


@dataclass
class Placed:
    held: dict[int, Message] = field(default_factory=dict)  # By their indexes in the request, in order.
    altered: list[int] = field(default_factory=list)
    reply: Message | None = None


def place(transcript: Transcript, call: Call, match: Match) -> Placed:
    lines = {index: transcript.lines[at] for index, at in match.pairs.items()}
    last_index, last_at = match.last
    if match.claims:
        lines[last_index + 1] = transcript.lines[last_at + 1]
        for line in (lines[last_index], lines[last_index + 1]):  # Until now they had a later call's time.
            transcript.update(line, created_at=min(line.created_at, call.at))
    elif match.pairs:
        lines |= _place_ending(transcript, call, last_index + 1, last_at + 1)
    else:
        lines |= _place_apart(transcript, call)
    lines |= _fill_gaps(transcript, call, match)

    reply = lines.pop(len(call.real), None)
    held = {call.real[index]: lines[index] for index in sorted(lines)}
    return Placed(held, [call.real[index] for index in match.altered], reply)


def _place_ending(transcript: Transcript, call: Call, start: int, at: int) -> dict[int, Message]:
    """What the call has from `start` on is new, and would stand at `at`."""
    ending, rivals = range(start, len(call.said)), transcript.lines[at:]
    if not ending:
        return {}
    if not rivals or (rivals[0].after_gap and (call.at <= rivals[0].created_at or not call.is_timed)):
        return _insert(transcript, call, ending, at)
    is_rewrite = rivals[0].role == call.said[start].role and (len(call.real) - start <= 1 or len(rivals) <= 2)
    if not is_rewrite:  # The bot kept the opening of the chat, and the calls since then are yet to arrive.
        return _insert(transcript, call, ending, len(transcript.lines), after_gap=True)
    if len(ending) == 1 and rivals[0].digest == call.digests[start]:
        return {start: rivals[0]}

    is_outdated = call.at < rivals[0].created_at
    if not is_outdated:
        transcript.supersede_from(at)
    lines = {
        index: transcript.earlier_version(at + index - start, call.digests[index])
        or _write(transcript, call, index)
        for index in ending
    }
    (transcript.set_aside if is_outdated else transcript.insert)(at, list(lines.values()))
    return lines


def _place_apart(transcript: Transcript, call: Call) -> dict[int, Message]:
    """Nothing in the request is known, so only its time can say where it goes."""
    start = 0
    if transcript.lines and len(call.real) > 1 and _SUMMARY.match(_opening_words(call.said[0])):
        start = 2 if len(call.real) > 2 and call.said[1].role == "assistant" else 1
    later = (at for at, line in enumerate(transcript.lines) if line.after_gap and line.created_at > call.at)
    return _insert(
        transcript, call, range(start, len(call.said)), next(later, len(transcript.lines)), after_gap=True
    )


def _fill_gaps(transcript: Transcript, call: Call, match: Match) -> dict[int, Message]:
    """Unknown messages before a known one fill a gap there. With no gap, the bot made them up."""
    lines: dict[int, Message] = {}
    pairs = sorted(match.pairs.items())
    for (before, _), (index, at) in reversed(list(zip([(-1, -1), *pairs], pairs, strict=False))):
        if transcript.lines[at].after_gap and (before >= 0 or (match.claims and index)):
            transcript.update(transcript.lines[at], after_gap=False)
            lines |= _insert(transcript, call, range(before + 1, index), at, after_gap=before < 0)
    return lines


def _insert(
    transcript: Transcript, call: Call, indexes: range, at: int, *, after_gap: bool = False
) -> dict[int, Message]:
    lines = {index: _write(transcript, call, index) for index in indexes}
    if lines:
        lines[indexes[0]].after_gap = after_gap
        transcript.insert(at, list(lines.values()))
    return lines


def _write(transcript: Transcript, call: Call, index: int) -> Message:
    said = call.said[index]
    return transcript.write(said.role, said.content, call.digests[index], call.at)


def _is_extended(said: ChatMessage, line: Message) -> bool:
    """Bots put retrieved text or a summary around a message in one call, and leave it off in the next."""
    if said.role != line.role:
        return False
    short, long = sorted([text_of(said.content).strip(), line.content.strip()], key=len)
    return bool(short) and (long.startswith(short) or long.endswith(short))


def _opening_words(said: ChatMessage) -> str:
    return said.content if isinstance(said.content, str) else text_of(said.content[:1])
