"""Finding the conversation that each call of a batch belongs to."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from datetime import datetime
from uuid import UUID, uuid4

from django.db.models import F, QuerySet

from conversations.formats.records import CallIn, as_uuid
from conversations.models import Conversation
from conversations.recording.alignment import CONTINUES_BONUS, Match
from conversations.recording.placing import Call
from conversations.recording.transcript import Transcript

LOOKBACK = 1000  # Messages further back than this, beyond a request's own length, are not searched for.
CANDIDATES = 5
ALIKE = 100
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
        # For calls with no session id: by user and app, and by a message that the batch has put in them.
        self._failures: dict[tuple[str, str], Conversation] = {}
        self._holding: dict[tuple[str, str, int], deque[Transcript]] = defaultdict(
            lambda: deque(maxlen=ALIKE)
        )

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
        found = self._continued(record, call) or (self.opened(self._start(record, call.at)), Match())
        for digest in call.digests[-2 * MOST_REPLIES :]:
            if found[0] not in (chats := self._holding[record.user_id, record.app, digest]):
                chats.append(found[0])
        return found

    def _continued(self, record: CallIn, call: Call) -> tuple[Transcript, Match] | None:
        """The chat that a call with no session id goes on from."""
        for digests, stored in _clues(_unnamed(record), call):
            written = {
                each.conversation.pk: each
                for digest in digests
                for each in self._holding[record.user_id, record.app, digest]
            }
            chats = [*written.values(), *map(self.opened, stored.exclude(pk__in=written)[:CANDIDATES])]
            matches = [(each, call.match(each)) for each in chats]
            if likely := [(each, match) for each, match in matches if _is_same_chat(call, match)]:
                return max(likely, key=lambda pair: (pair[1].score, pair[0].conversation.last_updated))
        return None

    def _of_bare_failures(self, record: CallIn, at: datetime) -> Transcript:
        owner = record.user_id, record.app
        if owner not in self._failures:
            self._failures[owner] = _unnamed(record).filter(title=BARE_FAILURES).first() or self._start(
                record, at
            )
            self._failures[owner].title = BARE_FAILURES
        return self.opened(self._failures[owner])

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


def _unnamed(record: CallIn) -> QuerySet[Conversation]:
    return Conversation.objects.filter(user_id=record.user_id, session_id=None, app=record.app)


def _clues(chats: QuerySet[Conversation], call: Call) -> Iterator[tuple[list[int], QuerySet[Conversation]]]:
    """Messages to know the call's chat by, and the stored chats that hold them, the likeliest first."""
    replies = [
        digest for said, digest in zip(call.said, call.digests, strict=True) if said.role == "assistant"
    ]
    # Earlier replies serve where calls are missing or late.
    for digests in filter(None, (replies[-2:], replies[-MOST_REPLIES:-2])):
        # Many chats may share a canned reply, and those that have gone on since are less likely.
        since = F("message_count") - F("messages__position")
        yield (
            digests,
            chats.filter(messages__digest__in=digests).order_by(since, "-last_updated"),
        )
    if len(call.real) == 1:  # It may be the retry of a first call that failed.
        failed = chats.filter(failed_calls__gt=0, message_count=1)
        yield call.digests[:1], failed.order_by("-last_updated")


def _is_same_chat(call: Call, match: Match) -> bool:
    """Two chats often open alike, so with no session id, one that branches off is taken for another chat."""
    if match.continues:
        return match.score >= CONTINUES_BONUS + min(2, len(call.real) - 1)
    return match.claims or len(match.pairs) == len(call.real) >= 3
