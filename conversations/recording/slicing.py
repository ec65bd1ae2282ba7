"""Storing a long run of new messages a slice at a time, so that other writers get in between the slices.

The writer leaves its lock, calls `head_start`, and then matches again, with little left to store.
"""

from collections.abc import Iterator, Sequence

from conversations.models import Conversation
from conversations.recording import store
from conversations.recording.drafts import Draft
from conversations.recording.match.messages import Incoming
from costs import ledger
from ctxkit import locks

SLICE_CHARACTERS = 300_000
MESSAGE_CHARACTERS = 300  # What a message counts for, besides its text.
MEASURED_UNDER_LOCK = 50_000  # Characters.
LEFT_OVER = 2  # A call's question and reply are stored together with it.
MOST_HEAD_STARTS = 3


def size_of(message: Incoming) -> int:
    return len(message.text) + MESSAGE_CHARACTERS


def slices(messages: Sequence[Incoming]) -> Iterator[Sequence[Incoming]]:
    """At least one, and each but the last about as large as a transaction should be."""
    start = size = 0
    for stop, message in enumerate(messages):
        if size >= SLICE_CHARACTERS:
            yield messages[start:stop]
            start, size = stop, 0
        size += size_of(message)
    yield messages[start:]


def needs_head_start(draft: Draft) -> bool:
    new = _new(draft)
    unmeasured = sum(size_of(each) for each in new if not each.is_measured)
    return unmeasured > MEASURED_UNDER_LOCK or _can_slice(draft, new)


def head_start(draft: Draft) -> int:
    """Count the new messages' tokens and, if they are many, store all but the last. Returns how many it did.

    It stops when somebody else has written to the conversation. What it stored is a valid transcript.
    """
    transcript, new = draft.transcript, _new(draft)
    for message in new:
        message.measure()
    if not _can_slice(draft, new):
        return 0
    waiting, stored = transcript.take_back_added(), 0
    for some in slices(new[:-LEFT_OVER]):
        with ledger.locked(draft.conversation.user_id):
            if not _is_as_read(draft):
                break
            transcript.add_again(waiting[stored : stored + len(some)])
            store.save([draft])
        stored += len(some)
        locks.pause()
    return stored


def _new(draft: Draft) -> list[Incoming]:
    return [message.incoming for message in draft.transcript.added if message.incoming]


def _can_slice(draft: Draft, new: Sequence[Incoming]) -> bool:
    early = new[:-LEFT_OVER]
    return draft.transcript.only_appends and len(next(slices(early))) < len(early)


def _is_as_read(draft: Draft) -> bool:
    conversation = draft.conversation
    own = Conversation.objects.filter(user_id=conversation.user_id)
    if draft.is_new:
        return not (conversation.session_id and own.filter(session_id=conversation.session_id).exists())
    return own.filter(pk=conversation.pk, **draft.stored_columns("next_serial", "revision")).exists()
