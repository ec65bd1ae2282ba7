"""Adding versions of a summary. Nothing here changes or removes one."""

from uuid import UUID

from django.db import transaction

from conversations.context import summary_coverage
from conversations.context.edits import operator_sentences
from conversations.corrections import corrected_summary, corrections_of
from conversations.models import Conversation, Summary
from conversations.sources import history_of
from ctxkit.errors import Refused

MAX_CHARACTERS = 100_000
SECRET_WARNING = (
    "This summary seems to hold a password, key or card number. It is saved, but take the secret out: "
    "operators can read every version, and the newest goes to the model."
)


class Conflict(Refused):
    """Somebody saved a version that the writer has not seen."""

    def __init__(self, theirs: Summary) -> None:
        super().__init__(
            f"{theirs.author or 'Somebody'} saved version {theirs.version} meanwhile.", status=409
        )
        self.theirs = theirs


def newest(conversation: Conversation) -> Summary | None:
    return conversation.summaries.newest_first().first()


def coverable_messages(conversation: Conversation) -> int:
    """How many messages a new summary covers: all but the recent turns."""
    with history_of(conversation) as history:
        return summary_coverage(history)


def edit(
    conversation: Conversation,
    text: str,
    *,
    author: str,
    base: Summary | None,
    seen: int | None = None,
    covers: int | None = None,
) -> Summary:
    """Save an operator's text. It covers what `base`, the version that they started from, covered.

    An operator's version after `seen` is a `Conflict`. A roll is not: the next one reads its messages again.
    """
    if covers is None:
        covers = base.covers if base else coverable_messages(conversation)
    with transaction.atomic():
        latest = lock(conversation)
        last_id = _last_covered(conversation, covers)
        if latest and latest.is_edit and (latest.summary, latest.covers) == (text, covers):
            return latest  # A double click, or a retried request.
        edits = conversation.summaries.newest_first().filter(source=Summary.Source.OPERATOR)
        if seen is not None and (theirs := edits.filter(version__gt=seen).first()):
            raise Conflict(theirs)
        written = Summary(summary=text, source=Summary.Source.OPERATOR, author=author)
        written.covers_up_to_message_id = last_id
        written.based_on = base.version if base else None
        written.operator_sentences = _operator_sentences(conversation, text, base)
        written.is_redacted = bool(base and base.is_redacted and covers == base.covers)
        add(conversation, written, after=latest)
        return written


def restore(version: Summary, *, author: str) -> Summary:
    return edit(version.conversation, version.summary, author=author, base=version)


def lock(conversation: Conversation) -> Summary | None:
    """Make other writers of this summary wait for the transaction, and return the newest version."""
    if not Conversation.objects.select_for_update(no_key=True).filter(pk=conversation.pk).values_list("pk"):
        raise Refused("The conversation has been deleted.", status=404)
    return newest(conversation)


def add(conversation: Conversation, written: Summary, *, after: Summary | None) -> None:
    """Save it as the newest version. `after` is what `lock` returned."""
    written.conversation = conversation
    written.version = after.version + 1 if after else 1
    written.save()


def _operator_sentences(conversation: Conversation, text: str, base: Summary | None) -> list[str]:
    if base is None:
        return operator_sentences(text)
    # The editor shows the text with corrections applied, and those are not this operator's words.
    shown = corrected_summary(base, corrections_of(conversation))
    inherited = [*shown.operator_sentences, *base.operator_sentences]
    return operator_sentences(text, f"{base.summary}\n{shown.text}", inherited)


def _last_covered(conversation: Conversation, covers: int) -> UUID | None:
    last_id = conversation.messages.current().filter(position=covers - 1).values_list("pk", flat=True).first()
    if covers and not last_id:
        raise Refused(f"A summary cannot cover {covers} messages of {conversation.message_count}.")
    return last_id
