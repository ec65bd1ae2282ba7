"""Finding the conversation that each call of a batch belongs to."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from uuid import UUID, uuid4

from django.db.models import Q

from conversations.ingest.alignment import CONTINUES_BONUS, Match
from conversations.ingest.placing import Call
from conversations.ingest.records import CallIn, as_uuid
from conversations.ingest.transcript import Transcript
from conversations.models import Conversation, Message

LOOKBACK = 1000  # Messages further back than this, beyond a request's own length, are not searched for.
CANDIDATES = 5
MOST_REPLIES = 50
BARE_FAILURES = "Failed calls that came without a request"


class Sessions:
    def __init__(self, calls: Sequence[CallIn], *, is_sample: bool) -> None:
        self.open: dict[UUID, Transcript] = {}
        self._is_sample = is_sample
        self._tail = LOOKBACK + max((len(call.request.messages) for call in calls if call.request), default=0)
        named = [call for call in calls if call.session_id]
        rows = Conversation.objects.filter(
            user_id__in={call.user_id for call in named}, session_id__in={call.session_id for call in named}
        )
        self._named = {(each.user_id, each.session_id): each for each in rows}

    def opened(self, conversation: Conversation) -> Transcript:
        if conversation.pk not in self.open:
            self.open[conversation.pk] = Transcript(conversation, self._tail)
        return self.open[conversation.pk]

    def named(self, record: CallIn) -> Conversation | None:
        return self._named.get((record.user_id, record.session_id))

    def find(self, record: CallIn, call: Call) -> tuple[Transcript, Match]:
        if conversation := self.named(record):
            return self.opened(conversation), call.match(self.opened(conversation))
        if record.session_id:
            return self.opened(self._start(record, call.at)), Match()
        if not call.messages:
            return self._of_bare_failures(record, call.at), Match()
        for condition in _likely_chats(call):
            matches = [(each, call.match(each)) for each in self._unnamed(record, condition)]
            if likely := [(each, match) for each, match in matches if _is_same_chat(call, match)]:
                return max(likely, key=lambda pair: (pair[1].score, pair[0].conversation.last_updated))
        return self.opened(self._start(record, call.at)), Match()

    def _of_bare_failures(self, record: CallIn, at: datetime) -> Transcript:
        for each in self._unnamed(record, Q(title=BARE_FAILURES)):
            if each.conversation.title == BARE_FAILURES:
                return each
        conversation = self._start(record, at)
        conversation.title = BARE_FAILURES
        return self.opened(conversation)

    def _unnamed(self, record: CallIn, condition: Q) -> list[Transcript]:
        """The user's chats with no session id: the newest that meet `condition`, and those that are open."""
        unnamed = Conversation.objects.filter(user_id=record.user_id, session_id=None, app=record.app)
        for each in unnamed.filter(condition).order_by("-last_updated")[:CANDIDATES]:
            self.opened(each)
        wanted = record.user_id, None, record.app
        return [
            each
            for each in self.open.values()
            if (each.conversation.user_id, each.conversation.session_id, each.conversation.app) == wanted
        ]

    def _start(self, record: CallIn, at: datetime) -> Conversation:
        conversation = Conversation(
            id=free_id(record.session_id),
            user_id=record.user_id,
            session_id=record.session_id or None,
            app=record.app,
            created_at=at,
            last_updated=at,
            is_sample=self._is_sample,
        )
        if conversation.pk in self.open:
            conversation.pk = uuid4()
        if record.session_id:
            self._named[record.user_id, record.session_id] = conversation
        return conversation


def free_id(wanted: str | UUID | None) -> UUID:
    """An application's own UUID is kept, so that a sync of its database finds the same conversation."""
    given = as_uuid(wanted)
    return given if given and not Conversation.objects.filter(pk=given).exists() else uuid4()


def _likely_chats(call: Call) -> Iterator[Q]:
    """The latest replies tell chats apart best. Earlier ones serve where calls are missing or late."""
    replies = [
        digest for said, digest in zip(call.said, call.digests, strict=True) if said.role == "assistant"
    ]
    for some in filter(None, (replies[-2:], replies[-MOST_REPLIES:-2])):
        yield Q(pk__in=Message.objects.filter(digest__in=some).values("conversation"))
    if len(call.real) == 1:  # It may be the retry of a first call that failed.
        yield Q(failed_calls__gt=0, message_count=1)


def _is_same_chat(call: Call, match: Match) -> bool:
    """Two chats often open alike, so with no session id, one that branches off is taken for another chat."""
    if match.continues:
        return match.score >= CONTINUES_BONUS + min(2, len(call.real) - 1)
    return match.claims or len(match.pairs) == len(call.real) >= 3
