"""Taking an import's part out of a conversation that has other parts too."""

from datetime import datetime

from django.db.models import Max, Min

from conversations import deletion
from conversations.analysis import forgetting
from conversations.analysis.flags import checking
from conversations.context import starts_turn
from conversations.models import Conversation, Exchange, ImportedChange, Message, RecallIndex, Upload
from conversations.models.prompts import PartTexts
from conversations.recording import agents, editing, exchanges, journal, loading, refiling, store
from conversations.recording.drafts import Draft
from conversations.recording.journal import Change
from conversations.recording.match.messages import MessageRef
from conversations.signals import message_redacted
from conversations.transfer.undoing.outcome import Outcome
from costs.models import Charge
from ctxkit import caches

AT_ONCE = 300  # Calls or messages.
SCRUBBED_AT_ONCE = 10  # Messages that must also be taken out of summaries and memory.


class Trimming:
    """One step of the work. The caller holds the user's lock, and read the conversation under it."""

    def __init__(self, upload: Upload, conversation: Conversation) -> None:
        self.upload, self.conversation, self.outcome = upload, conversation, Outcome()
        self._notes = ImportedChange.objects.filter(conversation=conversation).order_by("pk")
        notes = list(self._notes)
        own = [note for note in notes if note.upload_id == upload.pk]
        self._own = Change.of(note.change for note in own)
        self._first = own[0].pk if own else 0
        self._others = [note for note in notes if note.upload_id != upload.pk]
        self._theirs = Change.of(note.change for note in self._others)

    def step(self) -> bool:
        """Whether that was the last."""
        rows = self.conversation.exchanges.only("conversation", "agent", "held", "last", "reply")
        calls, unwanted = list(rows.order_by("-pk")), set(self._own.calls) - set(self._theirs.repeated_calls)
        if leaving := [call for call in calls if call.pk in unwanted][:AT_ONCE]:
            editing.delete_calls(leaving)
            agents.forget_text({call.agent_id for call in leaving if call.agent_id})
            self.outcome.calls += len(leaving)
            return False
        draft = loading.open_whole(self.conversation, settle_old_calls=True)
        stored = {each.serial: each for each in [*draft.transcript.messages, *draft.transcript.superseded]}
        relied_on = _held_by(calls, stored).union(self._theirs.repeated_messages)
        added = set(self._own.messages) & stored.keys()
        if self._own.replacements:
            self._bring_back(draft, stored, relied_on, calls)
            return False
        if added - relied_on:
            self._remove(draft, [stored[serial] for serial in sorted(added - relied_on, reverse=True)])
            return False
        self._finish(draft, sorted(added), sorted({call.pk for call in calls} & set(self._own.calls)))
        return True

    def _bring_back(
        self, draft: Draft, stored: dict[int, MessageRef], relied_on: set[int], calls: list[Exchange]
    ) -> None:
        """Put superseded messages back in the place of those that replaced them, the latest first."""
        transcript, added, inherited = draft.transcript, set(self._own.messages), []
        serials = {message.id: serial for serial, message in stored.items()}
        for revision, old_serials, new_serials in sorted(self._own.replacements, reverse=True):
            old, new = (
                [stored[each] for each in some if each in stored] for some in (old_serials, new_serials)
            )
            if not old or (new_serials and not new):
                continue
            # The file may have revived an earlier version, which calls from before the import hold too.
            since = [call for call in calls if serials.get(call.reply_id, -1) > max(old_serials)]
            is_in_use = not (relied_on & added | _held_by(since, stored)).isdisjoint(new_serials)
            at = new[0].position if new else min(len(transcript), old[0].position)
            is_wanted = all(each.superseded for each in old)
            if is_wanted and not is_in_use and transcript.messages[at : at + len(new)] == new:
                self._swap(draft, range(at, at + len(new)), old)
                self.outcome.restored_messages += len(set(old_serials) - added)
                continue
            self.outcome.still_superseded += len(set(old_serials) - added) if is_wanted else 0
            if is_in_use or not (is_wanted and self._redirect(old_serials, new_serials)):
                inherited.append([revision, old_serials, new_serials])
        self._save(draft)
        self._hand_over(Change(replacements=inherited))
        self._own.replacements = []
        self._notes.filter(upload=self.upload).exclude(pk=self._first).delete()
        self._notes.filter(pk=self._first).update(change=self._own.stored())

    def _swap(self, draft: Draft, indexes: range, old: list[MessageRef]) -> None:
        draft.transcript.supersede(indexes)
        for message in old:
            message.starts_turn = starts_turn(message.role, Message.objects.get(pk=str(message.id)).body)
        draft.transcript.insert(indexes.start, old)
        draft.transcript.renumber()
        self._bill_again(draft, old)

    def _redirect(self, old: list[int], new: list[int]) -> bool:
        """Where a later import has superseded ours in turn, undoing it will bring back what we superseded."""
        for note in self._others:
            for replacement in note.change.get("replacements", []):
                if new and set(new) <= set(theirs := replacement[1]):
                    at = theirs.index(new[0])
                    theirs[at : at + len(new)] = old
                    note.change["earlier_charges"] = [
                        *self._own.earlier_charges,
                        *note.change.get("earlier_charges", []),
                    ]
                    note.save()
                    return True
        return False

    def _bill_again(self, draft: Draft, messages: list[MessageRef]) -> None:
        """A mended reply took over the charge of the one that it superseded."""
        earlier = {pair[0]: pair[1] for pair in self._own.earlier_charges}
        for message in (each for each in messages if each.serial in earlier and not each.charge_id):
            if charge := Charge.objects.filter(pk=earlier[message.serial]).first():
                Message.objects.filter(conversation=self.conversation, charge=charge).update(charge=None)
                draft.billed[message] = charge

    def _remove(self, draft: Draft, messages: list[MessageRef]) -> None:
        conversation = self.conversation
        is_quoted = conversation.summaries.exists() or conversation.memory.exists()
        leaving = messages[: SCRUBBED_AT_ONCE if is_quoted else AT_ONCE]
        pks = [message.id for message in leaving if message.id]
        rows = list(Message.objects.filter(pk__in=pks).order_by("position"))
        for row in rows if is_quoted else rows[:1]:
            message_redacted.send(Message, conversation=conversation, message=row, new_text=None, deleted=pks)
        draft.transcript.withdraw(set(leaving))
        if conversation.title in {store.title_of([row.content]) for row in rows}:
            conversation.title = ""
        self._save(draft)
        self.outcome.messages += len(leaving)

    def _finish(self, draft: Draft, kept_messages: list[int], kept_calls: list[int]) -> None:
        conversation, own = self.conversation, self._own
        self._notes.filter(upload=self.upload).delete()
        is_empty = not (conversation.messages.exists() or conversation.exchanges.exists())
        if own.created and is_empty and not self._others:
            self.outcome.conversations += deletion.delete_conversations(
                Conversation.objects.filter(pk=conversation.pk)
            )
            return
        self.outcome.kept_conversations += own.created
        self.outcome.kept_messages += len(kept_messages)
        self.outcome.kept_calls += len(kept_calls)
        inherited = Change(own.created, kept_messages, kept_calls, earlier_charges=own.earlier_charges)
        inherited.feedback = self._remove_feedback()
        if any(note.pk > self._first for note in self._others):
            inherited.columns, inherited.tags, inherited.policies = own.columns, own.tags, own.policies
        elif not own.created:
            self._restore_columns(draft)
            self._remove_tags()
            Conversation.objects.filter(pk=conversation.pk, policy__in=own.policies).update(policy=None)
        self._hand_over(inherited)
        if own.created or own.messages or own.calls or own.columns:
            self._recount(draft)

    def _remove_feedback(self) -> list[int]:
        """Returns what is kept, since it has come by another route or import too."""
        own, relied_on = set(self._own.feedback), set(self._theirs.repeated_feedback)
        if removed := self.conversation.feedback.filter(pk__in=own - relied_on).delete()[0]:
            self.outcome.scores += removed
            checking.mark_due(Conversation.objects.filter(pk=self.conversation.pk))
        return sorted(own & relied_on)

    def _restore_columns(self, draft: Draft) -> None:
        """Those that still have the value that the import gave them."""
        conversation, is_lost = self.conversation, False
        for name, (was, digest) in self._own.columns.items():
            if journal.digest_of(getattr(conversation, name)) != digest:
                continue
            if name in ("title", "prompt"):  # These follow from the messages and calls that are left.
                setattr(conversation, name, type(getattr(conversation, name))())
            elif was is None:
                is_lost = True
            else:
                is_time = isinstance(getattr(conversation, name), datetime)
                setattr(conversation, name, datetime.fromisoformat(was) if is_time else was)
        draft.session.last_updated = conversation.last_updated
        self.outcome.still_overwritten += is_lost
        if self._own.columns.keys() & {"model", "prompt"}:
            newest = conversation.exchanges.main().exclude(prompt=None).order_by("-created_at", "-pk")
            for call in reversed(newest[: exchanges.SETUP_FROM_LAST]):
                if call.prompt is not None:
                    exchanges.adopt_setup(draft, call.model, call.head({}, PartTexts()), call.prompt)

    def _remove_tags(self) -> None:
        if not self._own.tags:
            return
        imported = self.upload.charge_notes.values("charge")
        others = Charge.objects.filter(conversation_id=self.conversation.pk).exclude(pk__in=imported)
        in_use = {pair for tags in others.values_list("tags", flat=True) for pair in tags.items()}
        for tag in self.conversation.tags.all():
            if (pair := (tag.key, tag.value)) not in in_use and journal.digest_of(pair) in self._own.tags:
                tag.delete()

    def _recount(self, draft: Draft) -> None:
        conversation = self.conversation
        if not conversation.title:
            questions = conversation.messages.current().filter(role="user").iterator()
            conversation.title = store.title_of(
                each.content for each in questions if starts_turn(each.role, each.body)
            )
        if self._own.created and (first := conversation.messages.aggregate(at=Min("created_at"))["at"]):
            conversation.created_at = first
        conversation.slowest_ms = conversation.exchanges.aggregate(ms=Max("latency_ms", default=0))["ms"]
        conversation.has_secret = conversation.has_secret and editing.holds_secret(conversation)
        self._save(draft)
        exchanges.delete_unused([conversation.pk])
        if self._own.calls and conversation.exchanges.exists():  # They may have decided the others' threads.
            refiling.refile(conversation, settle_old_calls=True)
        forgetting.reset(conversation)

    def _save(self, draft: Draft) -> None:
        self.conversation.revision += 1
        store.save([draft])
        RecallIndex.objects.filter(pk=self.conversation.pk).delete()
        caches.clear_everywhere()

    def _hand_over(self, change: Change) -> None:
        """Each other import's first note here gains it, as if that import had made the change."""
        firsts = {note.upload_id: note for note in reversed(self._others) if note.upload_id is not None}
        for note in firsts.values() if change.stored() else []:
            both = [change.stored(), note.change]
            note.change = Change.of(both if note.pk > self._first else both[::-1]).stored()
            note.save()


def _held_by(calls: list[Exchange], stored: dict[int, MessageRef]) -> set[int]:
    """The serials of the messages that these calls sent or got."""
    linked = {pk for call in calls for pk in (call.last_id, call.reply_id)}
    serials = {serial for serial, message in stored.items() if message.id in linked}
    for first, last in {(first, last) for call in calls for first, last in call.held}:
        serials.update(range(first, last + 1))
    return serials
