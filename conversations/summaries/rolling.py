"""Rolling a summary forward over the newly old messages."""

from dataclasses import dataclass

from django.db import transaction

from conversations import claude
from conversations.context import StoredSummary, count_text, known_secrets, mask, summarise, summary_tokens
from conversations.corrections import corrected_summary, corrections_of
from conversations.models import Bookmark, Conversation, Summary
from conversations.sources import history_of
from conversations.summaries import by_claude, late_secrets, reading, versions
from conversations.summaries.memory import extraction
from ctxkit import jobs
from ctxkit.errors import Refused
from ctxkit.models import Job

# Extracts fill whatever room they get, and would copy a short transcript whole.
MIN_COMPRESSION = 4
SHORTEST_EXTRACTS = 150  # Tokens


@dataclass(frozen=True)
class Step:
    """What a roll would read: a version, if any, and the messages from `start` up to `end`."""

    latest: Summary | None
    base: Summary | None
    end: int
    previous: StoredSummary  # The base, corrected. Empty if there is none.

    @property
    def start(self) -> int:
        return self.previous.covers

    @property
    def is_empty(self) -> bool:
        return self.end <= self.start


def plan(conversation: Conversation, *, afresh: bool = False) -> Step:
    base = latest = versions.newest(conversation)
    if afresh:
        base = None
    elif claude.available(conversation):
        # Extracts drop most of what was said, so Claude reads those messages for itself.
        while base and base.source == Summary.Source.EXTRACTIVE:
            base = conversation.summaries.newest_first().filter(version=base.based_on or 0).first()
    previous = corrected_summary(base, corrections_of(conversation)) if base else StoredSummary("", 0)
    return Step(latest, base, versions.coverable_messages(conversation), previous)


def request(conversation: Conversation, *, afresh: bool = False) -> Job:
    """Queue the summary that somebody asked for. Memory comes with it where that costs nothing."""
    job = roll.enqueue(conversation.pk, afresh=afresh)
    if not claude.available(conversation):
        extraction.extract.enqueue(conversation.pk)
    return job


@jobs.work("summarise")
def roll(job: Job) -> str | None:
    """Add a version, or return a sentence that says why there is none."""
    conversation = reading.conversation_of(job)
    late_secrets.mask_stored(conversation)
    step = plan(conversation, afresh=job.arguments.get("afresh", False))
    if step.is_empty:
        return "Nothing to summarise: the remaining messages are recent, and are sent word for word."
    tokens = summary_tokens(conversation.context_settings())
    passages = reading.passages(conversation, step.start, step.end)
    carried = _carried_sentences(step.previous, tokens)
    if claude.available(conversation):
        draft = by_claude.write(job, conversation, step.previous.text, carried, passages, tokens)
        written = Summary(summary=draft.text, source=Summary.Source.MODEL, charge_keys=draft.charge_keys)
        written.author = conversation.effective_policy.effective_summary_model
    else:
        with history_of(conversation) as history:
            worth = max(history.totals[step.end] // MIN_COMPRESSION, SHORTEST_EXTRACTS)
            text = summarise(history, step.start, step.end, step.previous.text, min(tokens, worth))
            text = known_secrets(history).mask(text)
        written = Summary(summary=text, source=Summary.Source.EXTRACTIVE)
    text = corrections_of(conversation).apply(written.summary, step.previous.operator_sentences)
    written.summary = "\n".join(
        filter(None, [text, *(each for each in reversed(carried) if each not in text)])
    )
    own = map(mask, step.previous.operator_sentences)
    written.operator_sentences = [each for each in own if each in written.summary]
    written.covers_up_to_message_id = passages[-1].message_id
    written.based_on = step.base.version if step.base else None
    return _save(job, conversation, step, written)


def _carried_sentences(previous: StoredSummary, tokens: int) -> list[str]:
    """Operators' sentences that the next version must hold word for word: the newest, up to its length."""
    carried = []
    for sentence in map(mask, previous.operator_sentences):
        if (size := count_text(sentence)) <= tokens:
            carried.append(sentence)
            tokens -= size
    return carried


@transaction.atomic
def _save(job: Job, conversation: Conversation, step: Step, written: Summary) -> str | None:
    latest = versions.lock(conversation)
    job.report(1, 1)
    Bookmark.objects.filter(conversation=conversation).update(draft=None)
    if latest != step.latest:
        return "The summary was edited while this ran. The edit stands, and the next summary builds on it."
    if not written.summary.strip():
        raise Refused("The older messages hold no text to summarise.")
    last = conversation.messages.current().filter(position=step.end - 1).values_list("pk", flat=True).first()
    is_unchanged = Conversation.objects.filter(pk=conversation.pk, revision=conversation.revision).exists()
    if last != written.covers_up_to_message_id or not is_unchanged:
        raise jobs.Retry("The transcript changed while it was being summarised.", seconds=0)
    versions.add(conversation, written, after=latest)
    return None
