"""Filing a conversation's stored calls again, when evidence or an operator moves some to another thread."""

from dataclasses import dataclass
from typing import Any

from conversations.analysis import due, forgetting
from conversations.context import has_secret, text_of
from conversations.models import Conversation, Exchange
from conversations.models.prompts import PartTexts
from conversations.recording import agents, exchanges, loading, prepare, store
from conversations.recording.agents import Agents
from conversations.recording.charges import Charges
from conversations.recording.drafts import Draft
from conversations.recording.match.calls import Call, Placement
from conversations.recording.match.messages import Incoming
from ctxkit import bulk

_REWRITTEN = [
    *("agent_id", "is_main", "traits", "last_id", "reply_id", "held", "held_count"),
    *("extra", "prompt", "forgot", "needs_analysis"),
]


@dataclass(frozen=True)
class Refiled:
    moved_calls: int
    messages_before: int
    messages_after: int


def refile(
    conversation: Conversation, *, settle_old_calls: bool = False, with_old_format: bool = False
) -> Refiled:
    """The caller holds the user's lock, and read the conversation under it.

    Calls that 0.1.0 stored stay in the main thread, unless `with_old_format` asks for them to be examined.
    """
    before = conversation.message_count
    draft = loading.open_whole(conversation, settle_old_calls=settle_old_calls)
    stored = _StoredCalls(draft)
    converted = stored.examine_old_format() if with_old_format else []
    was_main = {call: call.is_main for call in draft.session.calls}
    placed = draft.session.refile(stored.read_messages)
    moved = [call for call in placed if call.is_main != was_main[call]]
    stored.save(list(dict.fromkeys([*converted, *placed])), moved)
    return Refiled(len(moved), before, conversation.message_count)


class _StoredCalls:
    """A conversation's exchanges, read back as calls."""

    def __init__(self, draft: Draft) -> None:
        self._draft, self._session, self._conversation = draft, draft.session, draft.conversation
        rows = self._conversation.exchanges.select_related("charge", "agent").in_bulk()
        self._rows: dict[Call, Exchange] = {call: rows[call.exchange_id] for call in self._session.calls}
        self._fragments = dict(self._conversation.fragments.values_list("digest", "value"))
        texts = self._conversation.messages.values_list("serial", "role", "content", "content_blocks")
        self._messages = {
            serial: {"role": role, "content": text if blocks is None else blocks}
            for serial, role, text, blocks in texts
        }
        self._parts = PartTexts()
        self._read: set[Call] = set()
        # Read from 0.1.0's fragments throughout, since the parts that replace them are saved last.
        self._old_heads = {
            call: row.head(self._fragments, self._parts)
            for call, row in self._rows.items()
            if row.prompt is None
        }
        self._agents = Agents([self._conversation.app], [], is_sample=self._conversation.is_sample)
        transcript = draft.transcript
        self._by_serial = {each.serial: each for each in [*transcript.messages, *transcript.superseded]}
        for message in self._by_serial.values():
            if message.form is None:  # 0.1.0 kept none, and a request would take another message's tool ids.
                message.form = _incoming(self._messages[message.serial]).form
        by_id = {each.id: each for each in self._by_serial.values()}
        for call, row in self._rows.items():
            call.placement = self._placement(row)
            call.placement.reply, call.placement.last = by_id.get(row.reply_id), by_id.get(row.last_id)

    def _placement(self, row: Exchange) -> Placement:
        row.forget(set(row.serials) - self._by_serial.keys())  # 0.1.0 left deleted messages in.
        serials, inserted = row.serials, dict(row.extra.get("inserted", []))
        indexes = (index for index in range(len(serials) + len(inserted)) if index not in inserted)
        held = {index: self._by_serial[serial] for index, serial in zip(indexes, serials, strict=False)}
        altered = dict(row.extra.get("altered", []))
        return Placement(held, [index for index, message in held.items() if message.serial in altered])

    def read_messages(self, call: Call) -> None:
        if call in self._read:
            return
        self._read.add(call)
        row, reply = self._rows[call], call.placement.reply
        call.messages = list(map(_incoming, row.messages(self._messages, self._fragments)))
        said = self._messages[reply.serial] if reply else self._fragments.get(row.extra.get("side_reply"))
        call.reply = _incoming(said) if said else None

    def head(self, call: Call) -> dict[str, Any]:
        if call in self._old_heads:
            return self._old_heads[call]
        return self._rows[call].head(self._fragments, self._parts)

    def examine_old_format(self) -> list[Call]:
        old = [call for call, row in self._rows.items() if row.traits is None and row.held_count]
        for call in old:
            self.read_messages(call)
            found = prepare.recognise(
                self._agents, self._conversation.app, "", self.head(call), call.messages, call.reply
            )
            call.traits, call.agent, self._rows[call].agent = found.traits, found.roles, found.agent
        self._session.has_transcript &= not old
        return old

    def save(self, changed: list[Call], moved: list[Call]) -> None:
        draft, requests, charges = self._draft, exchanges.Requests(), Charges({})
        for call in changed:
            row = self._rows[call]
            if row.prompt is None:
                row.prompt = requests.use(draft, self._agents.split(row.agent, self.head(call)))
            if row.charge and (reply := call.placement.reply):
                draft.billed[reply] = row.charge
        removed = [each.serial for each in draft.transcript.removed]
        if moved:
            self._follow_main_thread(moved, removed)
        store.save([draft])
        for call in changed:
            requests.describe(self._rows[call], draft, call)
        requests.save()
        bulk.update(
            Exchange,
            {
                row.pk: {name: getattr(row, name) for name in _REWRITTEN}
                for row in map(self._rows.get, changed)
                if row
            },
        )
        for row in self._rows.values():
            if row.charge:
                charges.change(row.charge, agent=row.agent_name)
        charges.amend()
        agents.learn([self._session])
        if changed:
            exchanges.delete_unused([self._conversation.pk])
            due.mark(self._conversation.exchanges.all())
        if moved:
            forgetting.reset(self._conversation)

    def _follow_main_thread(self, moved: list[Call], removed: list[int]) -> None:
        """Take the conversation's prompt, title and flags from the calls that are now its main ones."""
        draft, conversation = self._draft, self._conversation
        for head in (self.head(call) for call in moved if not call.is_main):
            if conversation.system_prompt == text_of(head.get("system") or ""):
                conversation.system_prompt = ""
            if conversation.tools == head.get("tools"):
                conversation.tools = []
        main = [call for call in self._session.calls if call.is_main]
        for call in main[-exchanges.SETUP_FROM_LAST :]:
            if (row := self._rows[call]).prompt is not None:
                exchanges.adopt_setup(draft, row.model, self.head(call), row.prompt)
        conversation.near_window = False
        for row in (self._rows[call] for call in main):
            exchanges.note_window(draft, row.stop_reason, row.error, row.charge)
        gone = [text_of(self._messages[serial]["content"]) for serial in removed]
        kept = {each: self._text(each) for each in draft.transcript.messages}
        if not conversation.title or conversation.title in {store.title_of([text]) for text in gone}:
            conversation.title = store.title_of(text for each, text in kept.items() if each.starts_turn)
        conversation.has_secret = conversation.has_secret and any(map(has_secret, kept.values()))

    def _text(self, message: Any) -> str:
        return (
            message.incoming.text if message.incoming else text_of(self._messages[message.serial]["content"])
        )


def _incoming(message: dict[str, Any]) -> Incoming:
    extra = {name: value for name, value in message.items() if name not in ("role", "content")}
    return Incoming.of(message["role"], message["content"], extra)
