import json
from datetime import UTC, datetime

import pytest
from django.core.management import CommandError, call_command
from django.urls import reverse

from conversations.models import (
    Bookmark,
    Conversation,
    ConversationTag,
    Exchange,
    Fact,
    FactCorrection,
    MemoryItem,
    Message,
    Policy,
    Probe,
    ProbeAnswer,
    Summary,
)
from conversations.transfer import exporting
from costs import ledger
from costs.models import Charge, DailySpend, Purpose
from tests.conversations.transfer.files import chat, import_path, jsonl
from tests.support.chats import forgetful_chat, saved_chat
from tests.support.claude import message
from tests.support.people import signed_in_as

pytestmark = pytest.mark.django_db

BLOCKS = [{"zebra": 1, "type": "not_yet_invented", "apple": "订单\u2028"}]


@pytest.fixture
def export(tmp_path):
    def export(*options):
        call_command("export_conversations", tmp_path / "out.jsonl", *options)
        return tmp_path / "out.jsonl"

    return export


@pytest.fixture
def everything(api):
    """A conversation with one of each thing that can belong to it."""
    conversation = forgetful_chat(turns=6)
    whose = {"user_id": "u", "session_id": conversation.session_id}
    again = {**conversation.exchanges.latest("pk").request(), "system": "Be brief."}
    later = {"model": "claude-sonnet-4-6", "messages": [{"role": "user", "content": BLOCKS}]}
    titling = {**again, "system": "You write titles. " * 20}
    for call in (
        {"request": again, "response": message("Regenerated."), "partial": True, "agent": "main"},
        {"request": again, "error": {"status": 429}, "key": "failure-1"},
        {"request": later, "response": message(model="not-priced")},
        {"response": message()},
        {"request": titling, "response": message("A tent"), "agent": "title", "tags": {"step": "last"}},
    ):
        assert api.post("/calls", whose | call).status_code == 200
    summary_call = Charge(
        key="msg_summary",
        user_id="u",
        model="claude-haiku-4-5",
        purpose=Purpose.SUMMARY,
        agent="summariser",
        tags={"tenant": "acme"},
        conversation_id=conversation.pk,
        created_at=datetime(2026, 6, 1, tzinfo=UTC),
        usage={"input_tokens": 500, "output_tokens": 50},
    )
    [(summary_call, _)] = ledger.record([summary_call])
    first, _, third = conversation.messages.current()[:3]
    first.set_pinned(True)
    for text in ("Order 48213.", "Order 48213, a tent."):
        api.post(f"/conversations/{conversation.pk}/summaries", {"summary": text})
    conversation.memory.create(kind="context", text="Order 48213", message=first, ended_by=third)
    conversation.facts.create(text="A good customer", author="admin")
    correction = conversation.fact_corrections.create(value="48213", corrected_value="48231")
    correction.edit("48299", author="admin")
    item = conversation.memory.create(kind="preferences", text="Likes oak", message=first)
    for text in ("Likes ash", "Likes elm"):
        item.edit(kind=item.kind, text=text, author="admin")
    probe = conversation.probes.create(question="Which order?", keywords="48213")
    figures = {"input_tokens": 500, "output_tokens": 50, "latency_ms": 900}
    probe.answers.create(strategy="full", setup="full", text="48213", charge=summary_call, **figures)
    ConversationTag.objects.add((conversation.pk, {"tenant": name}) for name in ("acme", "apex"))
    Bookmark.objects.update_or_create(conversation=conversation, defaults={"memory_up_to_message": third})
    policy = Policy.objects.create(name="Short", strategy="last_turns")
    Conversation.objects.update(policy=policy, is_archived=True, metadata={"plan": "pro"})
    assert Message.objects.filter(superseded=True).exists()
    return conversation


def stored():
    """Every column but the keys that an installation makes up for itself."""
    own = {"id", "serial", "next_serial", "revision", "unchecked_changes", "charge", "held", "extra", "probe"}
    tables = {
        model.__name__: sorted(
            map(
                repr,
                model.objects.values(*(each.name for each in model._meta.fields if each.name not in own)),
            )
        )
        for model in (
            Conversation,
            Message,
            Summary,
            MemoryItem,
            Fact,
            FactCorrection,
            Probe,
            ProbeAnswer,
            ConversationTag,
            Bookmark,
            Exchange,
            Charge,
            DailySpend,
        )
    }
    calls = [(each.request(), each.charge and each.charge.key) for each in Exchange.objects.in_order()]
    return {**tables, "calls": calls, "answers": list(ProbeAnswer.objects.values_list("charge__key"))}


def test_an_export_imports_again_without_loss(everything, export):
    before, path = stored(), export()
    written = path.read_bytes()
    ledger.remove(Charge.objects.all())
    Conversation.objects.all().delete()

    for _ in range(2):
        assert not import_path(path).failed
        assert stored() == before
    assert export().read_bytes() == written
    assert list(Message.objects.get(content_blocks__isnull=False, role="user").body[0]) == list(BLOCKS[0])


def test_a_deleted_conversation_comes_back_with_the_charges_that_outlived_it(everything, export):
    before, path = stored(), export()
    Conversation.objects.all().delete()

    import_path(path)

    assert stored() == before


@pytest.mark.django_db(transaction=True)
def test_a_record_that_points_at_nothing_is_refused_whole(tmp_path):
    charge = {"key": "k", "model": "claude-opus-5", "usage": {"input_tokens": 1}, "created_at": "2026-06-01"}
    extras = {"format": 1, "memory_up_to": 7, "charges": [charge]}
    (tmp_path / "a.jsonl").write_text(jsonl(chat("Hi", ctxadmin=extras)))

    assert "that the record lacks" in import_path(tmp_path / "a.jsonl").problems[0]
    assert (Conversation.objects.count(), Charge.objects.count()) == (0, 0)


def test_conversations_are_read_in_batches_of_bounded_size(monkeypatch, django_assert_num_queries):
    monkeypatch.setattr(exporting, "MESSAGES_AT_ONCE", 10)
    sessions = [saved_chat("a", "b").session_id for _ in range(10)]

    with django_assert_num_queries(2 + 2 * 18):
        records = [json.loads(line) for line in exporting.lines(Conversation.objects.all())]

    assert [record["session_id"] for record in records] == sessions


def test_one_users_file_is_private_and_holds_nobody_elses_chats(export):
    saved_chat("Mine", user_id="a")
    saved_chat("Theirs", user_id="b")

    path = export("--user", "a")

    assert json.loads(path.read_bytes())["user_id"] == "a"
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_failed_export_leaves_the_earlier_one_and_no_draft(export, monkeypatch, tmp_path):
    saved_chat("Hello")
    earlier = export().read_bytes()

    def full_disk(conversations):
        yield "{}\n"
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(exporting, "lines", full_disk)
    with pytest.raises(CommandError, match="No space left"):
        export()

    assert [path.read_bytes() for path in tmp_path.iterdir()] == [earlier]


def test_a_folder_is_not_replaced(tmp_path):
    with pytest.raises(CommandError, match="not a regular file"):
        call_command("export_conversations", tmp_path)


def test_the_list_page_exports_the_ticked_conversations():
    ticked, _ = saved_chat("Ticked"), saved_chat("Not ticked")
    viewer, url = signed_in_as("viewer"), reverse("transfer:export")

    response = viewer.post(url, {"ids": [ticked.pk, "not an id"]})

    assert json.loads(b"".join(response.streaming_content))["id"] == str(ticked.pk)
    assert viewer.post(url).url == reverse("conversations:list")
    assert signed_in_as("finance").post(url, {"ids": [ticked.pk]}).status_code == 403
