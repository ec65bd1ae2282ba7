"""A conversation with its calls, and filing calls in it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import pairwise
from operator import attrgetter
from typing import TypeVar

from conversations.recording.match import placing, redactions, threads
from conversations.recording.match.calls import Call
from conversations.recording.match.messages import Incoming, MessageRef
from conversations.recording.match.redactions import Redaction
from conversations.recording.match.transcript import Transcript

C = TypeVar("C", bound=Call)


@dataclass(eq=False)
class Session:
    user_id: str
    session_id: str  # Empty if the bot gave none.
    app: str
    last_updated: datetime
    transcript: Transcript = field(default_factory=Transcript)
    calls: list[Call] = field(default_factory=list)  # The newest, in time order.
    redactions: Sequence[Redaction] = ()
    has_transcript: bool = False  # It has messages that none of `calls` can account for.
    holds_bare_failures: bool = False
    needs_refiling: bool = False  # New calls have shown that stored ones are in the wrong thread.
    learnt: dict[int, bool] = field(default_factory=dict)

    def without_redacted(self, messages: Sequence[Incoming]) -> list[Incoming | None]:
        """Each message as an operator has edited it here, or None where they have deleted it."""
        if not self.redactions:
            return list(messages)
        return redactions.apply(self.redactions, messages, set(self.transcript.digests))

    def is_newest(self, call: Call) -> bool:
        """Whether no main call and no message is later than this main call."""
        latest = next(each for each in reversed(self.calls) if each.is_main)
        ends = self.transcript.messages[-1:]
        return call.at >= latest.at and all(
            each.created_at <= call.at or each in (call.placement.reply, call.placement.last) for each in ends
        )

    def redacted(self, call: C) -> C:
        if not self.redactions:
            return call
        kept = self.without_redacted([*call.messages, *filter(None, [call.reply])])
        reply = kept.pop() if call.reply else None
        sent = call.sent and list(filter(None, self.without_redacted(call.sent)))
        return replace(call, messages=list(filter(None, kept)), reply=reply, sent=sent)

    def file(self, new: Sequence[Call], *, answers_last: bool = False) -> None:
        """Put each call in its thread, and its messages in the transcript if that is the main one.

        If stored calls must change threads or make way for a late one, the new ones wait as side calls, and
        `refile` must follow. So the transcript is always the one that the calls make in time order.
        """
        for call in new if self.has_transcript else []:
            self._weigh_against_transcript(call)
        stored = self.calls
        self.calls = sorted([*stored, *new], key=attrgetter("at"))
        main = self._assign()
        self.needs_refiling |= any(call.is_main != (call in main) for call in stored)
        latest = max((call.at for call in stored if call.is_main and call.is_timed), default=None)
        late = (call for call in new if latest and call in main and call.is_timed and call.at < latest)
        self.needs_refiling |= not answers_last and not all(map(self._opens_transcript, late))
        for call in new:
            call.is_main = call in main and (answers_last or not self.needs_refiling)
            self.last_updated = max(self.last_updated, call.at)
        self._place(new, answers_last=answers_last)

    def refile(self, read_messages: Callable[[Call], None] = lambda call: None) -> list[Call]:
        """Move calls to the threads that they now belong to, and return those that were placed afresh.

        It needs the whole transcript, and each call's placement. `read_messages` fills in a stored call.
        """
        main = self._assign()
        self.needs_refiling = False
        moved = {call for call in self.calls if call.is_main != (call in main)}
        if not moved:
            return []
        again = self._affected_by(moved)
        withdrawn = self._brought_only_by(again)
        again |= {call for call in self.calls if not call.is_main and _messages_of(call) & withdrawn}
        self.transcript.withdraw(withdrawn)
        self.transcript.answered = {
            call.placement.reply for call in self.calls if call not in again and call.placement.reply
        }
        calls = [call for call in self.calls if call in again]
        for call in calls:
            read_messages(call)
            call.is_main = call in main
        self._place(calls)
        return calls

    def _weigh_against_transcript(self, call: Call) -> None:
        """It is a sign of a side call that the posted transcript has another answer to its question."""
        if call.traits and call.reply and not call.traits.calls_tool:
            pairs = pairwise(self.transcript.digests)
            answers = {answer for question, answer in pairs if question == call.traits.question}
            if answers and call.reply.digest not in answers:
                call.traits = call.traits._replace(side_score=call.traits.side_score + threads.SIDE_MARGIN)

    def _opens_transcript(self, call: Call) -> bool:
        """A call with the whole history changes nothing by being late, if a later one has brought it all."""
        return not self.transcript.offset and self.transcript.digests[: len(call.digests)] == call.digests

    def _assign(self) -> set[Call]:
        assigned = threads.assign(self.calls, has_transcript=self.has_transcript)
        self.learnt = assigned.learnt
        return assigned.main

    def _place(self, calls: Sequence[Call], *, answers_last: bool = False) -> None:
        for call in calls:
            if call.is_main:
                placing.place_main(self.transcript, call, answers_last=answers_last)
        for call in calls:
            if not call.is_main:
                placing.place_side(self.transcript, call)

    def _affected_by(self, moved: set[Call]) -> set[Call]:
        """Those, and the main calls whose place they may have disturbed."""
        start = next(at for at, call in enumerate(self.calls) if call in moved)
        for at in reversed(range(start)):
            placement = self.calls[at].placement
            if self.calls[at].is_main and (newest := placement.reply or placement.last):
                if not newest.superseded:
                    break
                start = at
        # Messages that were posted stay where they are, and so must the replies between them.
        times = {call.at for call in self.calls}
        posted = (each.position for each in self.transcript.messages if each.created_at not in times)
        fixed = max(posted, default=-1)
        return moved | {
            call
            for call in self.calls[start:]
            if not (call.is_main and (reply := call.placement.reply) and reply.position < fixed)
        }

    def _brought_only_by(self, calls: Collection[Call]) -> set[MessageRef]:
        """A message that a call brought has that call's time."""
        times = {call.at for call in self.calls}
        theirs: set[MessageRef] = set()
        needed: set[MessageRef] = set()
        for call in self.calls:
            if call.is_main:
                (theirs if call in calls else needed).update(_messages_of(call))
        needed |= {  # A question whose answer was posted.
            question
            for question, answer in pairwise(self.transcript.messages)
            if (question.role, answer.role) == ("user", "assistant") and answer.created_at not in times
        }
        return {message for message in theirs - needed if message.created_at in times}


def _messages_of(call: Call) -> set[MessageRef]:
    placement = call.placement
    return {*placement.held.values(), *filter(None, [placement.reply, placement.last])}
