"""Where the writer would file a call that is yet to be made. Nothing of the call is stored."""

from dataclasses import dataclass
from itertools import takewhile

from django.utils import timezone

from conversations.formats.records import CallIn
from conversations.models import Conversation
from conversations.recording import loading
from conversations.recording.match import threads
from conversations.recording.match.calls import Call
from conversations.recording.match.messages import Incoming, MessageRef
from conversations.recording.match.sessions import Session
from conversations.recording.prepare import prepare_calls


@dataclass(frozen=True)
class Preview:
    """The transcript as it would stand, as far as the request's newest message."""

    conversation: Conversation  # Unsaved for a session's first call.
    stored: int  # How many of the stored messages open it.
    added: list[Incoming | int]  # What follows them: new messages, and the positions of stored ones.
    request: list[tuple[Incoming, int | None]]  # With each one's position, or None if the bot made it up.


def preview(record: CallIn, *, is_sample: bool = False) -> Preview | None:
    """None unless the call is known to belong to its session's main thread."""
    [call] = prepare_calls([record], is_sample=is_sample)
    found = Conversation.objects.select_related("policy").filter(
        user_id=record.user_id, session_id=record.session_id
    )
    if conversation := found.first():
        if conversation.app not in ("", record.app):  # Two apps that use one id must not hear each other.
            return None
        session = loading.open_drafts([conversation], tail=loading.LOOKBACK + len(call.messages))[0].session
    else:
        conversation = Conversation(user_id=record.user_id, app=record.app, model=record.model)
        session = Session(record.user_id, record.session_id, record.app, call.at)
    transcript, earlier = session.transcript, [each for each in session.calls if each.is_main and each.traits]
    was_at = {message: message.position for message in transcript.messages}
    call = session.redacted(call)
    call.at, call.is_timed = max([timezone.now(), *(each.at for each in session.calls)]), True
    session.file([call])
    if not (call.is_main and _is_surely_main(call, earlier, was_at)):
        return None
    held = call.placement.held
    if (last := held.get(len(call.messages) - 1)) is None or last.superseded:
        return None
    messages = transcript.messages[: transcript.messages.index(last) + 1]
    places = {message: position for position, message in enumerate(messages, transcript.offset)}
    unmoved = len(list(takewhile(lambda message: was_at.get(message) == places[message], messages)))
    sent_as = {message: call.messages[index] for index, message in held.items()}
    return Preview(
        conversation,
        transcript.offset + unmoved,
        [was_at[message] if message in was_at else sent_as[message] for message in messages[unmoved:]],
        [
            (each, places.get(held[index]) if index in held else None)
            for index, each in enumerate(call.messages)
        ],
    )


def _is_surely_main(call: Call, earlier: list[Call], stored: dict[MessageRef, int]) -> bool:
    """The writer can take a wrong guess back when more calls come. A request that has gone out cannot be."""
    if call.given_role is not None:
        return call.given_role
    assert call.traits
    is_known = call.agent.learnt or any(each.agent.id == call.agent.id for each in earlier)
    if not is_known and (earlier or threads.is_plainly_side(call)):
        return False
    if not stored or not stored.keys().isdisjoint(call.placement.held.values()):
        return True
    # It repeats nothing that was said. A bot may have trimmed it all, or be using its prompt for a side call.
    usual = [each.traits for each in earlier if each.traits and each.traits.settings == call.traits.settings]
    is_as_usual = any(traits.side_score >= call.traits.side_score for traits in usual)
    return bool(is_known) and (is_as_usual or not earlier)
