"""The analysis as work: it loses nothing, and follows what happens to calls after they were analysed."""

from collections import Counter
from copy import deepcopy
from decimal import Decimal

import pytest
from django.core.management import call_command
from django.db.models import Sum

from conversations.analysis import due, outlines, profiling, tasks, totals
from conversations.api import explaining
from conversations.models import CacheMiss, CallProfile, Conversation, Exchange, Fragment, PromptVersion
from conversations.recording import editing, redacting
from costs import ledger
from costs.models import Charge
from ctxadmin.privacy import erasure, retention
from tests.support.cache_bots import Bot, made_up_chats, record

pytestmark = pytest.mark.django_db

CHATS = made_up_chats(3, turns=(3, 3))


@pytest.fixture
def calls():
    made = Bot("bot", "time in the prompt", seconds_between_chats=30).calls(CHATS)
    record(made)
    return made


def stored_totals():
    found = {}
    for table in totals.TABLES:
        key = ["version__series", "version__digest", "day", *table.KEY]
        found[table.__name__] = Counter(table.objects.values_list(*key, *table.SUMS))
    return found


def waste(api, **query):
    return sum(Decimal(item["wasted_usd"]) for item in api.get("/cache-misses", query).json()["items"])


def test_recording_leaves_the_analysis_to_the_worker(calls):
    assert (CallProfile.objects.count(), due.calls().count()) == (0, len(calls))
    tasks.profile_calls()
    assert (CallProfile.objects.count(), due.calls().count()) == (len(calls), 0)


@pytest.mark.django_db(transaction=True)
def test_a_crash_while_saving_leaves_the_calls_due_and_the_totals_alone(calls, monkeypatch):
    monkeypatch.setattr(totals.Changes, "save", lambda self: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        profiling.catch_up(seconds=60)
    assert (CallProfile.objects.count(), due.calls().count()) == (0, len(calls))


def test_an_answer_that_lacks_calls_says_so_and_the_next_has_more(api, calls, monkeypatch):
    monkeypatch.setattr(explaining, "WAIT_SECONDS", 0)
    monkeypatch.setattr(profiling, "BATCH", 5)

    first, second = (api.get("/cache-misses").json() for _ in range(2))

    assert (first["complete"], first["pending_calls"], first["calls_without_request"]) == (False, 4, 0)
    assert "still being analysed" in first["notes"][0]
    assert (second["complete"], second["analysed_calls"], second["notes"]) == (True, 9, [])


def test_analysing_again_or_in_other_batches_gives_the_same_totals(calls, monkeypatch):
    profiling.catch_up(seconds=60)
    once = stored_totals()
    monkeypatch.setattr(profiling, "BATCH", 2)

    call_command("analyse_calls", "--again")

    assert stored_totals() == once
    assert all(once.values())


def test_two_workers_with_one_batch_count_it_once(calls):
    ids = list(due.calls().values_list("pk", flat=True))
    one, other = profiling.Batch(ids), profiling.Batch(ids)
    one.save()
    once = stored_totals()
    other.save()
    assert stored_totals() == once


def test_a_call_that_changes_while_it_is_read_stays_due(calls):
    batch = profiling.Batch(list(due.calls().values_list("pk", flat=True)))
    changed = Exchange.objects.first()
    due.mark(Exchange.objects.filter(pk=changed.pk))
    batch.save()
    assert list(due.calls()) == [changed]


def test_a_request_that_cannot_be_read_holds_up_no_other(api, calls, monkeypatch, caplog):
    read = outlines.message_unit

    def failing(role, content, tokens=None):
        return 1 / 0 if CHATS[0][0]["content"] in str(content) else read(role, content, tokens)

    monkeypatch.setattr(outlines, "message_unit", failing)
    answer = api.get("/cache-misses").json()
    assert (answer["complete"], answer["analysed_calls"]) == (True, 6)
    assert "could not be analysed" in caplog.text


def test_waste_follows_a_new_price(api, calls):
    before = waste(api)
    charges = list(Charge.objects.all())
    for charge in charges:
        charge.usage["service_tier"] = "batch"
        ledger.price(charge, ledger.PriceList.load())
    ledger.amend(charges)
    assert waste(api) == pytest.approx(before / 2, rel=Decimal("0.001"))


def test_findings_follow_a_conversation_to_another_app(api, calls):
    assert waste(api, app="bot")
    for conversation in Conversation.objects.all():
        conversation.app = "other"
        editing.relabel(conversation, ["app"])
    assert not waste(api, app="bot")
    assert waste(api, app="other")
    assert set(PromptVersion.objects.values_list("app", flat=True)) == {"other"}


def test_deleted_calls_leave_the_totals(api, calls):
    assert waste(api)
    editing.delete_calls(Exchange.objects.filter(conversation__user_id="user-1"))
    [version] = api.get("/prompts").json()["items"]
    assert (version["calls"], version["conversations"]) == (6, 2)
    assert waste(api).scaleb(9) == CacheMiss.objects.aggregate(sum=Sum("nanos"))["sum"]


def test_erasure_reaches_the_evidence(api):
    calls = Bot("bot", "customer's name at the top").calls(CHATS)
    record(calls)
    [item] = api.get("/cache-misses").json()["items"]
    line = calls[-1]["request"]["system"][0]["text"].partition("\n")[0]
    assert line in item["detail"]

    erasure.erase(calls[-1]["user_id"], actor="test", how="test")

    assert CallProfile.objects.count() == 6
    assert line not in api.get("/cache-misses").content.decode()


def test_retention_leaves_nothing_of_the_analysis(calls):
    profiling.catch_up(seconds=60)
    Conversation.objects.update(last_updated="2020-01-01T00:00Z")
    retention.apply(days=30)
    assert not any(
        model.objects.exists() for model in [PromptVersion, CallProfile, CacheMiss, *totals.TABLES]
    )


def test_a_message_that_an_operator_deletes_leaves_the_evidence(api):
    record(Bot("bot", "time in the first message").calls(CHATS[:1]))
    said = CHATS[0][0]["content"].split(". ")[1][:30]
    assert said in api.get("/cache-misses").content.decode()

    for chat in Conversation.objects.all():
        redacting.delete(
            chat.pk, list(chat.messages.filter(content__contains=said).values_list("pk", flat=True))
        )

    assert said not in api.get("/cache-misses").content.decode()


def test_evidence_masks_a_secret(api):
    calls = deepcopy(Bot("bot", "time in the prompt").calls(CHATS[:1]))
    for call in calls:
        block = call["request"]["system"][0]
        block["text"] = f"Card 4111 1111 1111 1111. {block['text']}"
    record(calls)
    [item] = api.get("/cache-misses").json()["items"]
    assert "Current time" in item["detail"]
    assert "4111 1111" not in item["detail"]


@pytest.mark.parametrize(
    ("habit", "causes"), [("time in the prompt", ["system_changed"]), ("side calls", [])]
)
def test_calls_in_the_format_of_0_1_0_are_analysed(api, habit, causes):
    """It kept a request's head whole, had markers in its messages, and knew neither agents nor threads."""
    record(Bot("bot", habit).calls(CHATS))
    expected = waste(api)
    for call in Exchange.objects.all():
        head = call.request()
        sent = [*head.pop("messages"), head]
        digests = [outlines.digest_of(each) for each in sent]
        Fragment.objects.bulk_create(
            [
                Fragment(conversation=call.conversation, digest=digest, value=each)
                for digest, each in zip(digests, sent, strict=True)
            ],
            ignore_conflicts=True,
        )
        extra = {"head": digests.pop(), "inserted": list(enumerate(digests))}
        old = {"prompt": None, "traits": None, "agent": None, "is_main": True, "held": [], "profile_due": 1}
        Exchange.objects.filter(pk=call.pk).update(extra=extra, **old)
    Charge.objects.update(agent="main")

    assert [item["cause"] for item in api.get("/cache-misses").json()["items"]] == causes
    assert waste(api) == expected
    assert len(api.get("/prompts").json()["items"]) == 1 + (habit == "side calls")
