"""Putting a call's messages into a transcript. Each is stored once, and what the bot made up is set apart."""

import re
from bisect import bisect_right

from conversations.recording.match import reordering
from conversations.recording.match.alignment import Match, align, align_ends
from conversations.recording.match.calls import Call, Placement, opening_words, real_indexes
from conversations.recording.match.messages import Incoming, MessageRef
from conversations.recording.match.transcript import Transcript

_SUMMARY = re.compile(
    r"\s*[<\[]"  # A tag, as in <context>.
    r"|.{0,80}?(?:summar|recap|so far|history|(?:previous|earlier|prior) (?:con|mess|chat)|摘要|总结)",
    re.IGNORECASE | re.DOTALL,
)

ByIndex = dict[int, MessageRef]


def compare(transcript: Transcript, call: Call) -> Match:
    """Which of the request's messages the transcript has already."""
    if len(call.real) > 2 and not call.is_timed:
        reordering.reorder(transcript, call.digests)
    stored, unclaimed = transcript.digests, []
    if call.reply and call.reply.digest in stored:
        same = [at for at, digest in enumerate(stored) if digest == call.reply.digest]
        unclaimed = [at for at in same if transcript.messages[at] not in transcript.answered]
    match = align(stored, call.digests[: len(call.real)], unclaimed)
    index, at = min(match.pairs.items(), default=(0, 0))
    if index and at and transcript.is_version(call.history[index - 1], transcript.messages[at - 1]):
        match.pairs[index - 1] = at - 1
        match.altered.add(index - 1)
        match.score += 1
    return match


def place_main(transcript: Transcript, call: Call, *, answers_last: bool = False) -> None:
    """With `answers_last`, the request's newest message is known to be the transcript's last."""
    if call.continues is not None and call.continues in (stored := transcript.digests):
        match, placed = Match(), _place_ending(transcript, call, 0, _after_last(stored, call.continues))
    else:
        sent = call.digests[: len(call.real)]
        match = align_ends(transcript.digests, sent) if answers_last else compare(transcript, call)
        placed = _place_matched(transcript, call, match)
    reply = placed.pop(len(call.real), None)
    held = {call.real[index]: placed[index] for index in sorted(placed)}
    altered = [call.real[index] for index in match.altered]
    call.placement = Placement(held, altered, reply, next(reversed(held.values()), None))
    if reply:
        transcript.answered.add(reply)
        call.placement.is_late = not reply.superseded and reply is not transcript.messages[-1]
    if call.sent is not None:
        _place_sent(transcript, call.sent, call.placement)


def place_side(transcript: Transcript, call: Call) -> None:
    """A side call changes nothing. It only points at the messages that it repeats, to store them once."""
    messages = transcript.messages
    match = align(transcript.digests, [message.digest for message in call.seen])
    held = {index: messages[at] for index, at in sorted(match.pairs.items()) if index not in match.altered}
    before = bisect_right(messages, call.at, key=lambda message: message.created_at)
    call.placement = Placement(held, last=messages[before - 1] if before else None)


def _place_sent(transcript: Transcript, sent: list[Incoming], placement: Placement) -> None:
    """The bot's messages have made the transcript. The call held those that the gateway picked from it."""
    said = list(placement.held.values())
    current = [message for message in said if not message.superseded]
    before = transcript.messages[: transcript.messages.index(current[-1]) + 1] if current else []
    messages, real = before + [message for message in said if message.superseded], real_indexes(sent)
    stored, digests = [message.digest for message in messages], [sent[index].digest for index in real]
    match = align_ends(stored, digests) if stored else Match()
    placement.held = {real[index]: messages[at] for index, at in sorted(match.pairs.items())}
    placement.altered = [real[index] for index in match.altered]


def _after_last(stored: list[int], digest: int) -> int:
    return len(stored) - stored[::-1].index(digest)


def _place_matched(transcript: Transcript, call: Call, match: Match) -> ByIndex:
    placed = {index: transcript.messages[at] for index, at in match.pairs.items()}
    last_index, last_at = match.last
    if match.claims:
        placed[last_index + 1] = transcript.messages[last_at + 1]
        for message in (placed[last_index], placed[last_index + 1]):  # They had a later call's time.
            transcript.update(message, created_at=min(message.created_at, call.at))
    elif match.pairs:
        placed |= _place_ending(transcript, call, last_index + 1, last_at + 1)
    else:
        placed |= _place_apart(transcript, call)
    return placed | _fill_gaps(transcript, call, match)


def _place_ending(transcript: Transcript, call: Call, start: int, at: int) -> ByIndex:
    """What the call has from `start` on is new, and would stand at `at`."""
    ending, rivals = range(start, len(call.history)), transcript.messages[at:]
    if not ending:
        return {}
    if not rivals:
        return _insert_versions(transcript, call, ending, at)
    if rivals[0].after_gap and (call.at <= rivals[0].created_at or not call.is_timed):
        return _insert(transcript, call, ending, at)
    is_short = len(call.real) - start <= 1 or len(rivals) <= 2
    if not (rivals[0].role == call.history[start].role and is_short):
        # The bot kept the opening of the chat, and the calls since then are yet to arrive.
        return _insert(transcript, call, ending, len(transcript.messages), after_gap=True)
    if len(ending) == 1 and rivals[0].digest == call.digests[start]:
        return {start: rivals[0]}
    if call.at < rivals[0].created_at:
        placed = _versions(transcript, call, ending, at)
        transcript.set_aside(at, list(placed.values()))
        return placed
    transcript.supersede(range(at, len(transcript.messages)))
    return _insert_versions(transcript, call, ending, at)


def _place_apart(transcript: Transcript, call: Call) -> ByIndex:
    """Nothing in the request is known, so only its time can say where it goes."""
    messages, start = transcript.messages, 0
    if messages and len(call.real) > 1 and _SUMMARY.match(opening_words(call.history[0])):
        start = 2 if len(call.real) > 2 and call.history[1].role == "assistant" else 1
    later = (at for at, message in enumerate(messages) if message.after_gap and message.created_at > call.at)
    at = next(later, len(messages))
    return _insert(transcript, call, range(start, len(call.history)), at, after_gap=True)


def _fill_gaps(transcript: Transcript, call: Call, match: Match) -> ByIndex:
    """Unknown messages before a known one fill a gap there. With no gap, the bot made them up."""
    placed: ByIndex = {}
    pairs = sorted(match.pairs.items())
    for (before, _), (index, at) in reversed(list(zip([(-1, -1), *pairs], pairs, strict=False))):
        if transcript.messages[at].after_gap and (before >= 0 or (match.claims and index)):
            transcript.update(transcript.messages[at], after_gap=False)
            placed |= _insert(transcript, call, range(before + 1, index), at, after_gap=before < 0)
    return placed


def _insert(
    transcript: Transcript, call: Call, indexes: range, at: int, *, after_gap: bool = False
) -> ByIndex:
    placed = {index: transcript.create(call.history[index], call.at) for index in indexes}
    if placed:
        transcript.update(placed[indexes[0]], after_gap=after_gap)
        transcript.insert(at, list(placed.values()))
    return placed


def _insert_versions(transcript: Transcript, call: Call, indexes: range, at: int) -> ByIndex:
    placed = _versions(transcript, call, indexes, at)
    transcript.insert(at, list(placed.values()))
    return placed


def _versions(transcript: Transcript, call: Call, indexes: range, at: int) -> ByIndex:
    """Each is the superseded message that said the same at that place, or else a new one."""
    return {
        index: transcript.revive(place, call.history[index])
        or transcript.create(call.history[index], call.at)
        for place, index in enumerate(indexes, at)
    }
