"""A summary written by Claude, a chunk at a time."""

from dataclasses import asdict, dataclass, field
from hashlib import sha256

from conversations import claude
from conversations.context import mask
from conversations.models import Bookmark, Conversation, Policy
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
    job: Job, conversation: Conversation, previous: str, passages: list[reading.Passage], tokens: int
) -> Draft:
    policy = conversation.effective_policy
    system = instructions(policy, tokens)
    chunks = [reading.transcript(chunk) for chunk in reading.chunks(passages)]

    def fingerprint(chunks_read: int) -> str:
        inputs = [policy.summary_model, system, previous, *chunks[:chunks_read]]
        return sha256("\0".join(inputs).encode()).hexdigest()

    bookmark = Bookmark.objects.get_or_create(conversation=conversation)[0]
    draft = Draft(**bookmark.draft) if bookmark.draft else None
    if draft is None or draft.fingerprint != fingerprint(draft.chunks_read):
        draft = Draft(mask(previous))
    while draft.chunks_read < len(chunks):
        job.report(draft.chunks_read, len(chunks))
        reply = _ask(conversation, policy.summary_model, system, draft.text, chunks[draft.chunks_read])
        read = draft.chunks_read + 1
        draft = Draft(
            mask(reply.whole_text()), read, fingerprint(read), [*draft.charge_keys, reply.charge.key]
        )
        Bookmark.objects.filter(pk=bookmark.pk).update(draft=asdict(draft))
    return draft


def _ask(conversation: Conversation, model: str, system: str, previous: str, chunk: str) -> claude.Reply:
    content = f"{prompts.tagged('previous_summary', previous)}\n\n{chunk}" if previous else chunk
    return claude.ask(
        conversation,
        Purpose.SUMMARY,
        model=model,
        max_tokens=prompts.REPLY_TOKENS,
        system=system,
        messages=[{"role": "user", "content": content}],
    )
