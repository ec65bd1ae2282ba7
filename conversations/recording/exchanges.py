"""Writing exchanges: which stored messages each request held, and whatever else it held."""

import re
from collections.abc import Iterable, Sequence
from typing import Any
from uuid import UUID

from conversations.analysis import forgetting
from conversations.context import message_form
from conversations.models import Conversation, Exchange, Fragment, PromptPart, PromptUse
from conversations.models.prompts import Pieces, digests_in
from conversations.recording.drafts import Draft
from conversations.recording.match import redactions
from conversations.recording.match.calls import Call
from conversations.recording.match.messages import Incoming
from conversations.recording.prompts import Split
from costs.models import Charge
from ctxkit import bulk, upserts

SETUP_FROM_LAST = 20  # Main calls, since one may leave out its prompt or its tools.

_OVERFLOW = re.compile(r"prompt is too long|context (?:window|limit|length)", re.IGNORECASE)


class Requests:
    """Collects the fragments and prompt parts of some exchanges. `save` them after their conversations."""

    def __init__(self) -> None:
        self._fragments: dict[Draft, dict[int, Incoming]] = {}
        self._uses: set[tuple[UUID, str]] = set()
        self._parts: dict[str, str] = {}

    def describe(self, exchange: Exchange, draft: Draft, call: Call) -> None:
        """Fill in the exchange from a call that has been placed, and whose messages have their ids."""
        placement = call.placement
        exchange.is_main = call.is_main
        exchange.traits = call.traits and call.traits._replace(
            is_timed=call.is_timed, continues=call.continues
        )
        exchange.last_id = placement.last.id if placement.last else None
        exchange.reply_id = placement.reply.id if placement.reply else None
        exchange.hold(message.serial for message in placement.held.values())
        extra = {
            **self._unstored(draft, call),
            **message_form.describe([each.content for each in call.seen]),
        }
        exchange.extra = {name: value for name, value in extra.items() if value}
        if call.is_main and placement.last:
            if exchange.has_server_history or exchange.is_cut:
                exchange.held_count = placement.last.position + 1
            exchange.needs_analysis = placement.last.position >= exchange.held_count and forgetting.has_cue(
                call.messages[-1].text, call.reply.text if call.reply else ""
            )

    def use(self, draft: Draft, split: Split) -> Pieces:
        """Most calls hold only parts that the conversation's prompt holds already."""
        for digest in split.parts.keys() - digests_in(draft.stored_columns("prompt")["prompt"]):
            self._uses.add((draft.conversation.pk, digest))
            self._parts[digest] = split.parts[digest]
        return split.pieces

    def save(self) -> None:
        stored = PromptPart.objects.only("pk").in_bulk(self._parts) if self._parts else {}
        parts = sorted(part for part in self._parts.items() if part[0] not in stored)
        uses = [(pk.hex, digest) for pk, digest in self._uses]
        upserts.run(
            [
                upserts.Upsert(PromptPart, ["digest", "text"], parts),
                upserts.Upsert(PromptUse, ["conversation_id", "part_id"], uses),
            ]
        )
        bulk.insert(
            [row for draft, messages in self._fragments.items() for row in _new_fragments(draft, messages)]
        )

    def _unstored(self, draft: Draft, call: Call) -> dict[str, Any]:
        def keep(message: Incoming) -> int:
            self._fragments.setdefault(draft, {})[message.digest ^ message.form] = message
            return message.digest ^ message.form

        held, altered = call.placement.held, set(call.placement.altered)
        edited = {each.replacement.digest for each in draft.session.redactions if each.replacement}
        extra: dict[str, Any] = {"inserted": [], "altered": [], "variants": []}
        for index, message in enumerate(call.seen):
            if (stored := held.get(index)) is None:
                extra["inserted"].append([index, keep(message)])
            elif (
                index in altered or stored.form not in (None, message.form)
            ) and stored.digest not in edited:
                extra["altered" if index in altered else "variants"].append([stored.serial, keep(message)])
        if call.reply and not call.is_main:
            extra["side_reply"] = keep(call.reply)
        return extra


def adopt_setup(draft: Draft, model: str, head: dict[str, Any], pieces: Pieces) -> None:
    """A conversation has the model, prompt and tools of its newest main call. Each exchange keeps its own."""
    conversation = draft.conversation
    draft.name_model(head.get("model") or model)
    if head.get("system"):
        conversation.own_system_prompt = ""
    if head.get("tools"):
        conversation.own_tools = []
    conversation.prompt = conversation.prompt | {
        name: pieces[name] for name in ("system", "tools") if head.get(name)
    }


def note_window(draft: Draft, stop_reason: str, error: dict[str, Any] | None, charge: Charge | None) -> None:
    """Flag a conversation whose main call came near the model's context window, or overflowed it."""
    overflowed = stop_reason == "model_context_window_exceeded" or bool(
        error and _OVERFLOW.search(str(error.get("message")))
    )
    draft.conversation.near_window |= overflowed
    if charge and _is_one_pass(charge):
        draft.note_size(charge.prompt_tokens)


def delete_unused(conversation_ids: Iterable[UUID]) -> None:
    """Delete the fragments and prompt parts that these conversations' calls no longer hold."""
    for pk in conversation_ids:
        fragments: set[int] = set()
        parts = digests_in(Conversation.objects.filter(pk=pk).values_list("prompt", flat=True).first())
        for exchange in Exchange.objects.filter(conversation=pk).only("extra", "prompt"):
            fragments |= exchange.fragment_digests
            parts |= digests_in(exchange.prompt)
        rows = Fragment.objects.filter(conversation=pk)
        for digest in set(rows.values_list("digest", flat=True)) - fragments:
            rows.filter(digest=digest).delete()
        uses = PromptUse.objects.filter(conversation=pk)
        PromptUse.objects.release(uses.filter(part__in=set(uses.values_list("part", flat=True)) - parts))


def _new_fragments(draft: Draft, messages: dict[int, Incoming]) -> Sequence[Fragment]:
    pk = draft.conversation.pk
    stored = set(Fragment.objects.filter(conversation=pk).values_list("digest", flat=True))
    return [
        Fragment(conversation_id=pk, digest=digest, value=_value(draft, message))
        for digest, message in messages.items()
        if digest not in stored
    ]


def _value(draft: Draft, message: Incoming) -> dict[str, Any]:
    content = redactions.scrub(draft.session.redactions, message_form.bare(message.content))
    return {"role": message.role, "content": content, **(message.extra or {})}


def _is_one_pass(charge: Charge) -> bool:
    """Where server tools or compaction ran, the billed input adds up several passes over the prompt."""
    used_tools = any((charge.usage.get("server_tool_use") or {}).values())
    passes = charge.usage.get("iterations") or []
    return not used_tools and [each.get("type") for each in passes] in ([], ["message"])
