"""A summary written by Claude, a chunk at a time."""

from dataclasses import asdict, dataclass, field
from hashlib import sha256

from django.db import transaction

from conversations import claude
from conversations.context import Corrections, mask
from conversations.corrections import stored_corrections
from conversations.models import Bookmark, Conversation, Policy
from conversations.sources import history_of
from conversations.summaries import prompts, reading
from costs.models import Purpose
from ctxkit.models import Job


@dataclass
class Draft:
    """The summary so far. It is saved after each chunk, so a retry pays only for the rest."""

    text: str
    chunks_read: int = 0
    fingerprint: str = ""  # Of all that went into it.
    charge_keys: list[str] = field(default_factory=list)


def instructions(policy: Policy, tokens: int) -> str:
    return (
        f"{policy.summary_prompt.strip() or prompts.SUMMARY}\n\n{prompts.SUMMARY_RULES.format(tokens=tokens)}"
    )


def write(
    job: Job,
    conversation: Conversation,
    previous: str,
    operator_sentences: list[str],
    passages: list[reading.Passage],
    tokens: int,
) -> Draft:
    policy = conversation.effective_policy
    system = instructions(policy, tokens)
    from_operators = _from_operators(conversation, operator_sentences)
    chunks = [reading.transcript(chunk) for chunk in reading.chunks(passages)]

    def fingerprint(chunks_read: int) -> str:
        inputs = [policy.effective_summary_model, system, previous, *from_operators, *chunks[:chunks_read]]
        return sha256("\0".join(inputs).encode()).hexdigest()

    bookmark = Bookmark.objects.get_or_create(conversation=conversation)[0]
    draft = Draft(**bookmark.draft) if bookmark.draft else None
    if draft is None or draft.fingerprint != fingerprint(draft.chunks_read):
        draft = Draft(mask(previous))
    while draft.chunks_read < len(chunks):
        job.report(draft.chunks_read, len(chunks))
        so_far = [prompts.tagged("previous_summary", draft.text)] if draft.text else []
        content = "\n\n".join([*so_far, *from_operators, chunks[draft.chunks_read]])
        reply = _ask(conversation, policy.effective_summary_model, system, content)
        read = draft.chunks_read + 1
        draft = Draft(
            mask(reply.whole_text()), read, fingerprint(read), [*draft.charge_keys, reply.charge.key]
        )
        with transaction.atomic():
            job.report(read, len(chunks))  # A job that was cancelled must not leave its text behind.
            Bookmark.objects.filter(pk=bookmark.pk).update(draft=asdict(draft))
    return draft


def _from_operators(conversation: Conversation, sentences: list[str]) -> list[str]:
    with history_of(conversation) as history:
        corrections = Corrections.of(stored_corrections(conversation, history))
    return [
        *(prompts.tagged("operator_wrote", sentence) for sentence in sentences),
        *(prompts.tagged("operator_correction", mask(line)) for line in corrections.lines),
    ]


def _ask(conversation: Conversation, model: str, system: str, content: str) -> claude.Reply:
    return claude.ask(
        conversation,
        Purpose.SUMMARY,
        model=model,
        max_tokens=prompts.REPLY_TOKENS,
        system=system,
        messages=[{"role": "user", "content": content}],
    )
