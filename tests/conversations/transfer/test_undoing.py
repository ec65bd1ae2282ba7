"""Undoing an import leaves everything as if the file had never been imported."""

import io
import random
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.urls import reverse
from django.utils import timezone

from conversations import search
from conversations.models import (
    Agent,
    Conversation,
    Exchange,
    ImportedChange,
    ImportedCharge,
    Message,
    Policy,
    Upload,
)
from conversations.transfer import uploads
from conversations.transfer.undoing import charges, side_effects, trimming
from costs import rebuilding
from costs.models import Alert, Charge, DailySpend
from ctxadmin.models import AuditEntry
from ctxadmin.privacy import erasure
from ctxkit.models import Job
from tests.conversations.recording.bots import Chat, call, calls_of, numbered
from tests.conversations.transfer.files import billed, chat, import_path, jsonl, transcripts
from tests.conversations.transfer.test_uploads import upload
from tests.support.people import signed_in_as
from tests.support.stored import tables_holding

pytestmark = pytest.mark.django_db


def undo(number=-1, *, confirm=True):
    """`number` is an index into the imports so far."""
    out, pk = io.StringIO(), list(Upload.objects.order_by("pk"))[number].pk
    call_command("undo_import", pk, *(["--yes"] if confirm else []), stdout=out)
    assert not any(map(rebuilding.check, rebuilding.days()))
    return out.getvalue()


def everything():
    """Every row that an import writes, but for the counters that only ever rise."""
    stored = {
        model.__name__: list(model.objects.order_by("pk").values())
        for model in (Conversation, Message, Exchange, Charge)
    }
    for row in stored["Conversation"]:
        del row["revision"], row["next_serial"], row["unchecked_changes"]
        row["tags"] = Conversation(pk=row["id"]).tags.by_key()
    keys = {row.pop("id"): row["key"] for row in stored["Charge"]}  # One that is put back may be a new row.
    for row in stored["Message"]:
        row["charge_id"] = keys.get(row["charge_id"])
    cells = {
        (name, at, column): cell
        for name, rows in stored.items()
        for at, row in enumerate(rows)
        for column, cell in row.items()
    }
    return cells | {"spend": sorted(DailySpend.objects.values_list("day", "user_id", "calls", "cost_nanos"))}


def test_an_import_is_removed_with_its_charges_and_other_routes_are_left_alone(api, import_records):
    Chat(api, call(["Live"], "Yes", session_id="live"))
    before = everything()
    bare = {"user_id": "v", "response": call([], "Bare")["response"]}
    failed = {"user_id": "v", "session_id": "f", "request": {"model": "m"}, "error": "overloaded", "key": "k"}
    report = import_records(
        chat("Zanzibar", billed("Hi")), *calls_of(numbered(2), session_id="t"), bare, failed
    ).report
    imported = everything()
    assert f"undo_import {Upload.objects.get().pk}" in report

    assert "Add --yes" in undo(confirm=False)
    assert everything() == imported

    assert "Removed conversations: 3. Messages: 6. Calls: 3. Charges: 4," in undo()
    assert everything() == before
    assert not tables_holding("Zanzibar")
    assert (
        AuditEntry.objects.filter(
            action="deleted", actor="command line", conversation_id__isnull=False
        ).count()
        == 3
    )
    with pytest.raises(CommandError, match="has been undone"):
        undo()


@pytest.mark.parametrize(
    "record",
    [
        chat(
            "One", "Two", "Three", "Four", "Five", billed("Zanzibar"), title="Ours", app="a", tags={"k": "v"}
        ),
        chat("One", "Two", "Three", billed("Zanzibar", 20)),
        chat("One", "Two", "Three", billed("Zanzibar")),
        chat("One", "Zanzibar", "Three", "Four"),
        chat("Zanzibar", "Zero", "One", "Two", "Three", "Four", system_prompt="Be brief.", metadata={"a": 1}),
        chat("One", billed("Two"), "Three", billed("Four", 99)),
        call(["One", "Two", "Three"], "Four", tags={"k": "v"}),
        call(["One", "Two", "Three", "Four", "Five"], "Zanzibar", latency_ms=900),
        call(["One", "Two", "Zanzibar"], "Other"),
    ],
    ids=["grown", "ending", "mended", "middle", "opening", "usage", "its call", "next call", "edited call"],
)
def test_a_conversation_that_came_by_another_route_is_put_back_as_it_was(
    api, import_records, record, monkeypatch
):
    monkeypatch.setattr(trimming, "AT_ONCE", 1)
    api.post("/conversations", chat("One", "Two", "Three", billed("Four")))
    before = everything()
    assert not import_records(record).failed
    assert everything() != before
    assert not tables_holding("Zanzibar") & {ImportedChange._meta.db_table, ImportedCharge._meta.db_table}

    undo()

    assert everything() == before
    assert not search.matching(Conversation.objects.all(), "Zanzibar")


def test_a_live_chat_that_a_file_of_calls_continued_is_put_back(api, import_records):
    calls = calls_of(numbered(3))
    live = Chat(api, calls[0])
    before, request = everything(), live.request(0)
    import_records(*calls, call(numbered(4)[:-1], "Last", minute=9, system="A new prompt."))

    undo()

    assert (everything(), live.request(0)) == (before, request)


def test_messages_that_a_live_call_has_sent_since_are_kept(api, import_records):
    import_records(chat(*numbered(3)))
    live = Chat(api, call([*numbered(3)[4:], "Next"], "Reply"))
    request = live.request(0)

    report = undo()

    assert (live.said, live.request(0)) == (["Question 2", "Answer 2", "Next", "Reply"], request)
    assert "Messages that were kept, since a live call, a sync or another import relies on them: 2." in report
    assert Conversation.objects.get().title == "Question 2"


def test_a_replacement_that_a_live_call_went_on_from_stays(api, import_records):
    api.post("/conversations", chat("One", "Two"))
    import_records(chat("One", "Other"))
    live = Chat(api, call(["One", "Other", "Three"], "Four"))

    assert "stay superseded, since the conversation has moved on: 1." in undo()
    assert live.said == ["One", "Other", "Three", "Four"]


@pytest.mark.parametrize(
    ("path", "record"), [("/calls", call(["Hello"], "Hi")), ("/conversations", chat("Hello", billed("Hi")))]
)
def test_what_has_since_come_by_another_route_too_is_kept(api, import_records, path, record):
    import_records(record)
    api.post(path, record)
    before = everything()

    assert "Charges that were kept" in undo()
    assert everything() == before


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
@pytest.mark.parametrize(
    "records", [[chat("Hello", billed("Hi"))], calls_of(numbered(2))], ids=["chat", "calls"]
)
def test_what_two_imports_brought_goes_with_the_last_of_them(import_records, order, records):
    empty = everything()
    import_records(*records)
    import_records(*records)
    imported = everything()

    undo(order[0])
    assert everything() == imported

    undo(order[1])
    assert everything() == empty


@pytest.mark.parametrize("seed", [0, 1, 7, 9, 11, 55])
def test_overlapping_imports_can_be_undone_in_any_order(api, import_records, seed):
    chance = random.Random(seed)
    api.post("/conversations", chat("Q0", billed("A0"), "Q1", billed("A1")))
    before = everything()
    for _ in range(3):
        answers = [
            billed(chance.choice("AAB") + str(turn), chance.choice([10, 20]))
            for turn in range(chance.randint(2, 3))
        ]
        import_records(chat(*(each for turn, answer in enumerate(answers) for each in (f"Q{turn}", answer))))

    for number in chance.sample(range(3), 3):
        undo(number)

    assert transcripts() == {"s": ["Q0", "A0", "Q1", "A1"]}
    assert everything()["spend"] == before["spend"]
    assert Message.objects.count() == 4


def test_an_export_that_was_restored_can_be_undone(api, import_records, tmp_path):
    import_records(*calls_of(numbered(2)), call(numbered(2)[:-1], "Again", minute=9))
    call_command("export_conversations", tmp_path / "backup.jsonl", stdout=io.StringIO())
    undo()
    empty = everything()
    import_path(tmp_path / "backup.jsonl")

    assert "Removed conversations: 1. Messages: 5. Calls: 3. Charges: 3," in undo()
    assert everything() == empty


def test_an_undo_that_crashed_is_finished_by_running_it_again(import_records, monkeypatch):
    empty = everything()
    import_records(*(chat("Hello", billed("Hi"), session_id=str(number)) for number in range(3)))
    monkeypatch.setattr(charges, "AT_ONCE", 1)
    steps = iter([charges.undo_some])
    with monkeypatch.context() as patch:
        patch.setattr(charges, "undo_some", lambda *arguments: next(steps)(*arguments))
        with pytest.raises(StopIteration):
            undo()
    assert Charge.objects.count() == 2

    assert "Charges: 3, costing $0.0014." in undo()
    assert everything() == empty


def test_an_erased_users_imported_spend_can_still_be_undone(import_records):
    import_records(chat("Hello", billed("Hi"), user_id="c-1717"))
    erasure.erase("c-1717", actor="ana", how="test")
    assert not tables_holding("c-1717")

    undo()

    assert not Charge.objects.exists()


def test_the_journal_is_forgotten_with_its_import(api, import_records):
    import_records(chat("Hello", billed("Hi")))
    api.post("/conversations", chat("Hello", "Hi"))
    uploads.discard_old_journals()
    assert (ImportedChange.objects.count(), ImportedCharge.objects.count()) == (2, 1)

    Job.objects.all().delete()
    uploads.discard_old_journals()

    assert (ImportedChange.objects.count(), ImportedCharge.objects.count(), Charge.objects.count()) == (
        0,
        0,
        1,
    )


def test_a_running_import_cannot_be_undone_and_a_killed_one_can(import_records):
    import_records(chat("Hello"))
    running = {"state": Job.State.RUNNING, "queue": uploads.NO_WORKER}
    Job.objects.update(**running, due_at=timezone.now() + timedelta(minutes=1))
    with pytest.raises(CommandError, match="still running"):
        undo()

    Job.objects.update(due_at=timezone.now())
    undo()

    assert not Conversation.objects.exists()


def test_an_operator_is_asked_first_and_a_viewer_may_not_undo(run_jobs):
    operator = signed_in_as("operator")
    report = upload(operator, jsonl(chat("Hello", billed("Hi")))).url
    run_jobs()
    url = reverse("transfer:undo", args=[Upload.objects.get().pk])
    assert url in operator.get(report).text

    assert signed_in_as("viewer").post(url).status_code == 403
    assert "$0.00045" in operator.get(url).text
    run_jobs()
    assert Conversation.objects.exists()

    operator.post(url)
    run_jobs()

    assert "Removed conversations: 1. Messages: 2. Calls: 0. Charges: 1" in operator.get(report).text
    assert not Charge.objects.exists()
    assert AuditEntry.objects.filter(action="deleted", user_id="u").exclude(actor="command line").exists()


def test_a_summary_keeps_no_text_of_the_messages_that_are_removed(api, import_records):
    api.post("/conversations", chat("One", "Two"))
    import_records(chat("One", "Two", "I live in Zanzibar.", "Noted."))
    conversation = Conversation.objects.get()
    conversation.summaries.create(
        version=1, summary="I live in Zanzibar.", covers_up_to_message=conversation.messages.current().last()
    )

    undo()

    assert "Zanzibar" not in str(list(conversation.summaries.values()))
    assert transcripts() == {"s": ["One", "Two"]}


def test_a_live_call_whose_user_the_file_named_is_kept(api, import_records):
    Chat(api, live := call(["Hello"], "Hi", user_id="unknown"))
    import_records(live | {"user_id": "u"})

    undo()

    assert [message.content for message in Message.objects.current()] == ["Hello", "Hi"]
    assert Exchange.objects.get().charge.user_id == Conversation.objects.get().user_id


def test_an_alert_that_the_import_raised_is_withdrawn_so_that_real_spend_raises_it(api, import_records):
    for user in ("u", "v"):
        api.put(f"/users/{user}/budget", {"daily_usd": "0.005", "thresholds": [100]})
    import_records(call(["Hi"], "Hello"), call(["Hi"], "Hello", user_id="v"))
    Chat(api, call(["Live"], "Yes", user_id="v", session_id="live"))
    assert "withdrawn, since spend is below their thresholds again: 1." in undo()
    assert [alert.user_id for alert in Alert.objects.all()] == ["v"]

    Chat(api, call(["Live"], "Yes"))
    assert Alert.objects.count() == 2


def test_an_imports_agents_go_with_their_last_calls(api, import_records):
    def by(name, session):
        return call(["Hi"], "Hello", agent=name, session_id=session)

    Agent.objects.create(name="older", label="older", fingerprint=1)
    import_records(by("own", "a"), by("shared", "b"), by("live", "c"))
    import_records(by("shared", "d"))
    Chat(api, by("live", "e"))
    left = []
    for number in (0, 1):
        assert "Agents that were removed: 1." in undo(number)
        left.append(sorted(Agent.objects.values_list("name", flat=True)))
    assert left == [["live", "older", "shared"], ["live", "older"]]


@pytest.mark.parametrize("is_used", [False, True])
def test_an_imports_policy_goes_unless_it_has_been_put_to_use(api, tmp_path, is_used):
    mine, other = (api.post("/conversations", chat("Hi", session_id=each)).json()["id"] for each in "ab")
    Conversation.objects.filter(pk=mine).update(policy=Policy.objects.create(name="Short", max_turns=2))
    call_command("export_conversations", path := tmp_path / "export.jsonl")
    Policy.objects.filter(name="Short").delete()
    import_path(path)
    policy = Conversation.objects.get(pk=mine).policy
    Conversation.objects.filter(pk=other).update(policy=policy if is_used else None)
    undo()
    assert Conversation.objects.get(pk=mine).policy is None
    assert Policy.objects.filter(pk=policy.pk).exists() == is_used


def test_an_undoing_that_stops_before_the_agents_can_be_run_again(import_records, monkeypatch):
    import_records(call(["Hi"], "Hello"))
    with monkeypatch.context() as patch:
        patch.setattr(side_effects, "undo", lambda upload: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            undo()
    assert "Agents that were removed: 1." in undo()


def test_the_page_and_the_command_say_what_stays(import_records):
    import_records(chat("Hi"))
    page = signed_in_as("operator").get(reverse("transfer:undo", args=[Upload.objects.get().pk]))
    assert all("Mail and posts that were sent" in text for text in (page.text, undo(confirm=False)))
