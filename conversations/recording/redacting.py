"""An operator's edit or deletion of a message. The old text goes from wherever the conversation held it.

A `Redaction` then keeps it out, since the bot will send it again with its next call.
"""

import json
from collections.abc import Sequence
from uuid import UUID

from django.db.models import Q

from conversations.analysis import forgetting
from conversations.context import starts_turn, text_of
from conversations.context.message_form import bare
from conversations.context.words import sentences
from conversations.models import Conversation, Exchange, Fragment, Message, PromptPart, Redaction
from conversations.models.prompts import PartTexts
from conversations.recording import digests, editing, exchanges, loading, prompts, store
from conversations.recording.drafts import Draft
from conversations.recording.match import redactions
from conversations.recording.match.messages import Incoming
from conversations.recording.match.redactions import Quote
from conversations.recording.writer import locked_conversation
from conversations.signals import message_redacted
from ctxkit import bulk, caches

SHORTEST_MESSAGE = 12  # Characters. Shorter text is not looked for inside other text: it is there by chance.
SHORTEST_SENTENCE = 20
MOST_SENTENCES = 200


def edit(message: Message) -> None:
    """Save a message that has been changed in memory."""
    with locked_conversation(message.conversation_id) as conversation:
        old = Message.objects.get(pk=message.pk)
        is_reworded = (old.role, old.body) != (message.role, message.body)
        if is_reworded:
            _redact(conversation, old, message)
        for twin in _superseded_twins(old) if is_reworded else []:
            twin.role, twin.content, twin.content_blocks = (
                message.role,
                message.content,
                message.content_blocks,
            )
            editing.rewrite(twin)
        editing.rewrite(message)
        if is_reworded:
            _remove_quotes(conversation, [old])


def delete(conversation_id: UUID, pks: Sequence[UUID]) -> None:
    with locked_conversation(conversation_id) as conversation:
        chosen = list(conversation.messages.filter(pk__in=pks).order_by("position"))
        for message in chosen:
            _redact(conversation, message, None, pks)
        gone = {each.pk: each for message in chosen for each in [message, *_superseded_twins(message)]}
        draft = loading.open_whole(conversation, settle_old_calls=True)
        transcript = draft.transcript
        transcript.withdraw(
            {each for each in [*transcript.messages, *transcript.superseded] if each.id in gone}
        )
        store.save([draft])
        _detach_calls(conversation, list(gone.values()))
        _remove_quotes(conversation, chosen)


def _superseded_twins(message: Message) -> list[Message]:
    """An edit or a regenerated reply further up may have left another copy of it."""
    same = Message.objects.filter(
        conversation=message.conversation_id, digest=message.digest, superseded=True
    )
    twins = same.exclude(pk=message.pk)
    return list(
        twins if len(message.content) >= SHORTEST_MESSAGE else twins.filter(position=message.position)
    )


def _redact(
    conversation: Conversation, old: Message, new: Message | None, deleted: Sequence[UUID] = ()
) -> None:
    """Note each form in which calls have sent the message, and drop those forms."""
    new_text = text_of(new.body) if new else None
    message_redacted.send(Message, conversation=conversation, message=old, new_text=new_text, deleted=deleted)
    versions = {old.digest: old.content}
    changed = {}
    for call in conversation.exchanges.only("extra", "conversation"):
        sent = dict([*call.extra.get("variants", []), *call.extra.get("altered", [])])
        if old.serial in sent:
            form = Fragment.objects.get(conversation=conversation, digest=sent[old.serial]).value
            versions[digests.of_message(form["role"], form["content"])] = text_of(form["content"])
            call.drop_versions([old.serial])
            changed[call.pk] = {"extra": call.extra}
    bulk.update(Exchange, changed)
    nearby = conversation.messages.current().filter(position__in=[old.position - 1, old.position + 1])
    neighbours = dict(nearby.values_list("position", "digest"))
    standing = _standing_text(conversation, old.role) + (new_text or "")
    Redaction.objects.bulk_create(
        Redaction(
            conversation=conversation,
            message=new,
            digest=digest,
            before=neighbours.get(old.position - 1),
            after=None if old.superseded else neighbours.get(old.position + 1),
            quotes=_quotes(text.strip(), standing),
        )
        for digest, text in versions.items()
    )


def _standing_text(conversation: Conversation, role: str) -> str:
    """Prompt text that did not come from this chat, though a message may repeat it, such as a greeting."""
    others = Q(uses__conversation__user_id__lt=conversation.user_id) | Q(
        uses__conversation__user_id__gt=conversation.user_id
    )
    used = PromptPart.objects.filter(pk__in=conversation.prompt_uses.values("part"))
    shared = [part.text for part in used if used.filter(others, pk=part.pk).exists()]
    first = conversation.exchanges.main().order_by("created_at").first() if role == "assistant" else None
    opening = first.head(first.read_fragments(), PartTexts()).get("system", "") if first else ""
    return "\n".join(
        [*shared, text_of(opening), conversation.own_system_prompt if role == "assistant" else ""]
    )


def _quotes(text: str, standing: str) -> list[Quote]:
    """The whole text comes first. Bots also quote a part of a message, and quote it as JSON."""
    parts = [each.strip() for each in sentences(text) if len(each.strip()) >= SHORTEST_SENTENCE][
        :MOST_SENTENCES
    ]
    wanted = dict.fromkeys(parts, False) | ({text: True} if len(text) >= SHORTEST_MESSAGE else {})
    quotes = {
        Quote.of(spelling, is_whole)
        for part, is_whole in wanted.items()
        if part not in standing
        for spelling in (part, json.dumps(part)[1:-1], json.dumps(part, ensure_ascii=False)[1:-1])
    }
    return sorted(quotes, key=lambda quote: -quote.length)


def _detach_calls(conversation: Conversation, deleted: Sequence[Message]) -> None:
    serials, pks = {message.serial for message in deleted}, {message.pk for message in deleted}
    remaining = dict(conversation.messages.values_list("serial", "pk"))
    changed = {}
    for call in conversation.exchanges.defer("prompt"):
        if call.last_id in pks or call.reply_id in pks or not serials.isdisjoint(call.serials):
            call.forget(serials)
            if call.last_id in pks:
                call.last_id = remaining.get(call.held[-1][1]) if call.held else None
            if call.reply_id in pks:
                call.reply_id = None
            changed[call.pk] = {
                name: getattr(call, name) for name in ("held", "held_count", "extra", "last_id", "reply_id")
            }
    bulk.update(Exchange, changed)


def _remove_quotes(conversation: Conversation, old: Sequence[Message]) -> None:
    conversation.refresh_from_db()
    [draft] = loading.open_drafts([conversation], tail=0, with_calls=False)
    known = draft.session.redactions
    requests = exchanges.Requests()
    _scrub_calls(draft, requests)
    _scrub_fragments(conversation, known)
    if conversation.title in {store.title_of([message.content]) for message in old}:
        questions = conversation.messages.current().filter(role="user")
        conversation.title = store.title_of(
            each.content for each in questions.iterator() if starts_turn(each.role, each.body)
        )
    for name in ("title", "system_prompt", "metadata"):
        if (scrubbed := redactions.scrub(known, getattr(conversation, name))) != getattr(conversation, name):
            setattr(conversation, name, scrubbed[:500] if name == "title" else scrubbed)
    conversation.has_secret = conversation.has_secret and editing.holds_secret(conversation)
    conversation.revision += 1
    store.save([draft])
    requests.save()
    exchanges.delete_unused([conversation.pk])
    forgetting.reset(conversation)
    forgetting.check_due([conversation.pk])
    caches.clear_everywhere()


def _scrub_calls(draft: Draft, requests: exchanges.Requests) -> None:
    known, parts, changed = draft.session.redactions, PartTexts(), {}
    for call in draft.conversation.exchanges.only("prompt", "error", "conversation"):
        prompt, error = call.prompt, redactions.scrub(known, call.error)
        if prompt and "system" in prompt:
            system = parts.join({"system": prompt["system"]})
            if (scrubbed := redactions.scrub(known, system)) != system:
                prompt = prompt | requests.use(draft, prompts.split(scrubbed, ()))
        if (prompt, error) != (call.prompt, call.error):
            changed[call.pk] = {"prompt": prompt, "error": error}
    bulk.update(Exchange, changed)


def _scrub_fragments(conversation: Conversation, known: Sequence[redactions.Redaction]) -> None:
    """A side call may hold the message itself, which is replaced unless another message says the same."""
    in_use = set(conversation.messages.values_list("digest", flat=True))
    edits = {each.digest: each.replacement for each in known if each.digest not in in_use}
    for fragment in conversation.fragments.all():
        value = dict(redactions.scrub(known, fragment.value))
        if (
            "content" in value
            and (digest := digests.of_message(value["role"], fragment.value["content"])) in edits
        ):
            replacement: Incoming | None = edits[digest]
            value["content"] = bare(replacement.content) if replacement else redactions.REMOVED
        if value != fragment.value:
            Fragment.objects.filter(pk=fragment.pk).update(value=value)
