"""Merging a posted or imported conversation into a transcript. Nothing is removed: a file may hold a part."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import pairwise

from conversations.formats.records import as_uuid
from conversations.recording.match import diff
from conversations.recording.match.alignment import align
from conversations.recording.match.diff import Pairs
from conversations.recording.match.messages import Incoming, MessageRef
from conversations.recording.match.repeats import SAME_CALL_WITHIN
from conversations.recording.match.transcript import Transcript

MORE_THAN_A_GREETING = 4  # Messages. Two days' chats may open alike, but not for this long.
WIDEST_ZONE = timedelta(hours=14)


@dataclass
class Merged:
    placed: dict[int, MessageRef] = field(default_factory=dict)  # By their indexes in the record.
    replaced: dict[int, MessageRef] = field(default_factory=dict)  # What stood where each of these now does.
    superseded: int = 0


def merge(transcript: Transcript, messages: Sequence[Incoming], now: datetime, *, has_calls: bool) -> Merged:
    """`now` is the time of messages that name none. `has_calls` says that some were recorded live."""
    return _Merge(transcript, messages, now, has_calls).run()


def append(transcript: Transcript, messages: Sequence[Incoming], now: datetime, *, ends_live: bool) -> Merged:
    """With `ends_live`, the transcript ends in a call's reply, which the messages may open with too."""
    merging, stored = _Merge(transcript, messages, now, has_calls=False), transcript.messages
    sent, sizes = (
        [each.digest for each in messages],
        range(min(len(stored), len(messages)) if ends_live else 0, 0, -1),
    )
    known = next((size for size in sizes if [each.digest for each in stored[-size:]] == sent[:size]), 0)
    merging.merged.placed = dict(enumerate(stored[len(stored) - known :]))
    merging.add(range(known, len(messages)), len(stored))
    return merging.merged


def is_grown_from(transcript: Transcript, messages: Sequence[Incoming]) -> bool:
    """For a record with no id: whether it has all of the transcript, and is not just another chat like it."""
    stored = transcript.messages
    pairs = diff.refine([], [message.digest for message in messages], transcript.digests)
    if not stored or len(pairs) < len(stored):
        return False
    if (time := messages[pairs[0][0]].given_time) is not None:
        return time == stored[0].created_at
    return pairs[-1][0] == len(stored) - 1 or len(stored) >= MORE_THAN_A_GREETING


class _Merge:
    def __init__(
        self, transcript: Transcript, messages: Sequence[Incoming], now: datetime, has_calls: bool
    ) -> None:
        self.transcript, self.messages, self.has_calls = transcript, messages, has_calls
        self.given = [message.given_time for message in messages]
        self.times = [now := time or now for time in self.given]
        self.merged = Merged()

    def run(self) -> Merged:
        stored, count = self.transcript.messages, len(self.messages)
        pairs = self._pairs() if stored and count else []
        if not pairs:
            if self._is_other_reading():
                self._replace(range(count), range(len(stored)))
            else:
                self.add(range(count), self._place_by_time())
            return self.merged
        self._pair_versions(pairs)
        self.merged.placed = {index: stored[at] for index, at in pairs}
        last_index, last_at = pairs[-1]
        self._add_ending(range(last_index + 1, count), range(last_at + 1, len(stored)))
        for (before, before_at), (index, at) in reversed(list(pairwise([(-1, -1), *pairs]))):
            if index - before > 1:
                self._add_between(range(before + 1, index), range(before_at + 1, at))
        return self.merged

    def add(self, indexes: range, at: int, *, revive: bool = False) -> None:
        transcript, placed = self.transcript, self.merged.placed
        for place, index in enumerate(indexes, at):
            earlier = transcript.revive(place, self.messages[index]) if revive else None
            placed[index] = earlier or transcript.create(self.messages[index], self.times[index])
        transcript.insert(at, [placed[index] for index in indexes])

    def _pair_versions(self, pairs: Pairs) -> None:
        """An application may show a reply with a footer. What the model said stands."""
        following = zip(
            range(pairs[-1][0] + 1, len(self.messages)),
            range(pairs[-1][1] + 1, len(self.transcript.messages)),
            strict=False,
        )
        for index, at in following if self.has_calls else []:
            if not self.transcript.is_version(self.messages[index], self.transcript.messages[at]):
                return
            pairs.append((index, at))

    def _is_other_reading(self) -> bool:
        """Whether the transcript is this record read in a wrong encoding, which garbled every message."""
        stored = self.transcript.messages
        if (
            self.has_calls
            or not stored
            or [each.role for each in stored] != [each.role for each in self.messages]
        ):
            return False
        if any(self.given):
            return self.times == [each.created_at for each in stored] and len(set(self.times)) > 1
        ends = [(self.messages[at].text, self.transcript.text_of(stored[at])) for at in (0, -1)]
        return all(_ascii(new) and _ascii(new) == _ascii(old) != new for new, old in ends)

    def _add_ending(self, indexes: range, rivals: range) -> None:
        if not indexes:
            return
        time = self.given[indexes[0]]
        if not rivals or (time and time < self.transcript.messages[rivals[0]].created_at):
            self.add(indexes, rivals.start)
        else:
            self._replace(indexes, rivals)

    def _add_between(self, indexes: range, rivals: range) -> None:
        """Where both have as many messages between two that match, they are versions of each other."""
        stored = self.transcript.messages[rivals.start : rivals.stop]
        if [self.messages[index].role for index in indexes] != [message.role for message in stored]:
            self.add(indexes, rivals.stop)
        elif self.has_calls:  # What the model was sent stands, where an application kept it in another form.
            self.merged.placed |= zip(indexes, stored, strict=True)
        else:
            self._replace(indexes, rivals)

    def _replace(self, indexes: range, rivals: range) -> None:
        stored = self.transcript.messages[rivals.start : rivals.stop]
        self.merged.replaced |= zip(indexes, stored, strict=False)
        self.merged.superseded += len(stored)
        self.transcript.supersede(rivals)
        self.add(indexes, rivals.start, revive=True)

    def _place_by_time(self) -> int:
        """A record that repeats nothing goes at the end, unless it fits into an earlier pause."""
        stored = self.transcript.messages
        if not self.messages or (first := self.given[0]) is None:
            return len(stored)
        at = bisect_left(stored, self.times[-1] + SAME_CALL_WITHIN, key=lambda message: message.created_at)
        return at if not at or stored[at - 1].created_at <= first else len(stored)

    def _pairs(self) -> Pairs:
        """The record's messages that are stored already: by their ids, their times, and then their text."""
        stored = self.transcript.messages
        ids = [as_uuid(each.posted.id) if each.posted and each.posted.id else None for each in self.messages]
        pairs = diff.unique_pairs(ids, [message.id for message in stored]) if any(ids) else []
        sent = [message.digest for message in self.messages]
        if any(self.given):
            timed = [(message.digest, message.created_at) for message in stored]
            pairs = diff.refine(pairs, list(zip(sent, self.times, strict=True)), timed)
        if pairs:
            anchors = set(pairs)
            refined = diff.refine(pairs, sent, self.transcript.digests)
            return [pair for pair in refined if pair in anchors or self._is_near(*pair)]
        return self._pairs_by_text(sent, self.transcript.digests)

    def _pairs_by_text(self, sent: list[int], stored: list[int]) -> Pairs:
        """People repeat themselves, so a few stray matches do not make it the same part of the chat."""
        pairs = diff.refine([], sent, stored)
        if not (near := [pair for pair in pairs if self._is_near(*pair)]):
            # The times say that it is another sitting, unless they are what has changed.
            was_untimed = bool(pairs) and self._was_untimed(pairs)
            is_whole = len(pairs) == min(len(sent), len(stored))
            return pairs if is_whole and (was_untimed or self._is_retimed(pairs)) else []
        pairs = pairs if len(near) >= MORE_THAN_A_GREETING else near
        if self._starts_after_the_end() and len(pairs) < len(stored):
            return []
        is_most = len(pairs) == len(stored) or (
            2 * len(pairs) >= min(len(sent), len(stored)) > 2 and len(pairs) > 1
        )
        if pairs[0] == (0, 0) or is_most or len(pairs) == len(sent) == pairs[-1][1] - pairs[0][1] + 1:
            return pairs
        overlap = sorted(align(stored, sent).pairs.items())
        return overlap if len(overlap) > 1 and self._is_near(*overlap[0]) else []

    def _is_near(self, index: int, at: int) -> bool:
        """Roughly, since a live call and a database row note a message's time at different moments."""
        given = self.given[index]
        return given is None or abs(given - self.transcript.messages[at].created_at) <= SAME_CALL_WITHIN

    def _was_untimed(self, pairs: Pairs) -> bool:
        """Messages that were stored without their times all have the later time of that import."""
        stored, given = self.transcript.messages, self.given[pairs[0][0]]
        first, last = stored[pairs[0][1]].created_at, stored[pairs[-1][1]].created_at
        return given is not None and given < first == last

    def _is_retimed(self, pairs: Pairs) -> bool:
        """The same chat in another time zone, or from a sender that gives all messages the present time."""
        shifts = {self.times[index] - self.transcript.messages[at].created_at for index, at in pairs}
        is_other_zone = len(shifts) == 1 and abs(min(shifts)) <= WIDEST_ZONE
        return len(pairs) >= MORE_THAN_A_GREETING and (is_other_zone or len(set(self.times)) == 1)

    def _starts_after_the_end(self) -> bool:
        first = self.given[0]
        return first is not None and first > self.transcript.messages[-1].created_at


def _ascii(text: str) -> str:
    return text.encode("ascii", "ignore").decode()
