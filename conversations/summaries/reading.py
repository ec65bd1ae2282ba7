"""The transcript as summarisers and extractors see it: masked, corrected, and in chunks that fit a call."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import date
from uuid import UUID

from django.utils import timezone

from conversations.context import History, count_text, known_secrets, masked_text
from conversations.corrections import corrections_of
from conversations.models import Conversation
from conversations.sources import history_of
from conversations.summaries import prompts
from ctxkit import jobs
from ctxkit.models import Cancelled, Job

TAG_TOKENS = 25  # The markup around a passage in a prompt.


@dataclass(frozen=True)
class Passage:
    """A message's text with secrets masked and corrections applied, or a part of a very long one."""

    message_id: UUID
    position: int
    speaker: str  # A role, or "tool".
    day: date
    text: str


def conversation_of(job: Job) -> Conversation:
    try:
        return Conversation.objects.get(pk=job.subject)
    except Conversation.DoesNotExist:
        raise Cancelled from None


def passages(conversation: Conversation, start: int, end: int) -> list[Passage]:
    with history_of(conversation) as history:
        read = passages_in(history, conversation, start, end)
    unchanged = Conversation.objects.filter(pk=conversation.pk, revision=conversation.revision)
    if len(read) != end - start or not unchanged.exists():
        raise jobs.Retry("The transcript changed while it was being read.", seconds=0)
    return read


def passages_in(history: History, conversation: Conversation, start: int, end: int) -> list[Passage]:
    messages = conversation.messages.current().filter(
        position__gte=start, position__lt=min(end, len(history))
    )
    corrections, secrets = corrections_of(conversation), known_secrets(history)

    def text_at(position: int) -> str:
        return corrections.apply(secrets.mask(masked_text(history, position)))

    return [
        Passage(pk, at, history.entries[at].speaker, timezone.localdate(sent), text_at(at))
        for pk, at, sent in messages.values_list("pk", "position", "created_at")
    ]


def chunks(whole: Iterable[Passage]) -> Iterator[list[Passage]]:
    chunk: list[Passage] = []
    room = prompts.CHUNK_TOKENS
    for passage in whole:
        for part, tokens in _parts(passage):
            if chunk and tokens > room:
                yield chunk
                chunk, room = [], prompts.CHUNK_TOKENS
            chunk.append(part)
            room -= tokens
    if chunk:
        yield chunk


def transcript(chunk: Iterable[Passage]) -> str:
    return "New messages:\n" + "\n".join(
        prompts.tagged("message", part.text, number=part.position, role=part.speaker, date=part.day)
        for part in chunk
    )


def _parts(passage: Passage, estimate: int = 0) -> Iterator[tuple[Passage, int]]:
    """The passage with its tokens, halved until each part fits a chunk."""
    text = passage.text
    # A half that is far too long is not counted again.
    tokens = estimate if estimate > 2 * prompts.CHUNK_TOKENS else count_text(text) + TAG_TOKENS
    if tokens <= prompts.CHUNK_TOKENS:
        yield passage, tokens
        return
    # At a space if one is near, so that no identifier is cut in two.
    middle = len(text) // 2
    cut = text.find(" ", middle, middle + min(200, middle // 2)) + 1 or middle
    yield from _parts(replace(passage, text=text[:cut]), tokens // 2)
    yield from _parts(replace(passage, text=text[cut:]), tokens // 2)
