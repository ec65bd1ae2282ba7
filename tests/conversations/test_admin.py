import pytest
from django.apps import apps
from django.contrib import admin
from django.urls import reverse

from conversations import search
from conversations.models import (
    App,
    Arrival,
    Conversation,
    ImportedChange,
    ImportedCharge,
    ImportedObject,
    KeptSpan,
    Message,
    PromptPart,
    PromptUse,
    RecallIndex,
    Redaction,
    Rollout,
    SearchEntry,
    TrialMember,
    UnindexedMessage,
    UploadChunk,
    profiles,
)
from costs.models import (
    Charge,
    Discount,
    Endpoint,
    FailedCall,
    InvoiceDay,
    InvoiceLine,
    PendingCheck,
    PerformanceTotal,
    Refusal,
    Reservation,
    UtcTotal,
)
from ctxadmin.models import BatchRequest, GatewaySpool
from ctxkit.models import CacheClearing, Trigger
from tests.support.chats import forgetful_chat, saved_chat

pytestmark = pytest.mark.django_db

OURS = [
    model
    for app in ("conversations", "costs", "ctxadmin", "ctxkit")
    for model in apps.get_app_config(app).get_models()
]


def url(row, action):
    return reverse(f"admin:conversations_{row._meta.model_name}_{action}", args=[row.pk])


def found(query):
    return list(search.matching(Conversation.objects.all(), query))


def test_every_model_but_the_raw_stores_is_registered_with_a_search():
    assert {model for model in OURS if not admin.site.is_registered(model)} == {
        App,
        Arrival,
        BatchRequest,
        CacheClearing,
        Discount,
        Endpoint,
        FailedCall,
        GatewaySpool,
        ImportedChange,
        ImportedCharge,
        ImportedObject,
        InvoiceDay,
        InvoiceLine,
        KeptSpan,
        PendingCheck,
        PerformanceTotal,
        PromptPart,
        PromptUse,
        Redaction,
        Refusal,
        Reservation,
        Rollout,
        RecallIndex,
        SearchEntry,
        TrialMember,
        Trigger,
        UnindexedMessage,
        UploadChunk,
        UtcTotal,
        *(model for model in OURS if model.__module__ == profiles.__name__),
    }
    assert all(
        admin.site.get_model_admin(model).search_fields for model in OURS if admin.site.is_registered(model)
    )


def test_an_edited_message_is_counted_found_and_sent_as_it_now_reads(admin_client, api):
    conversation = saved_chat("Order 48213", "Fine", title="An order")
    api.post(f"/conversations/{conversation.pk}/context", {})
    edit = {"role": "user", "content": "Order 77001, and a good many more words"}
    assert admin_client.post(url(conversation.messages.current()[0], "change"), edit).status_code == 302
    assert (found("48213"), found("77001")) == ([], [conversation])
    assert Conversation.objects.get().token_count > conversation.token_count
    assert "77001" in api.post(f"/conversations/{conversation.pk}/context", {}).text


def test_blocks_are_edited_as_json_and_must_be_blocks(admin_client):
    message = saved_chat([{"type": "text", "text": "Before"}]).messages.get()
    refused = admin_client.post(url(message, "change"), {"role": "user", "content_blocks": '["text"]'})
    assert "Give a JSON list of objects." in refused.text
    admin_client.post(
        url(message, "change"),
        {"role": "user", "content_blocks": '[{"type": "text", "text": "After\\u0000"}]'},
    )
    assert Message.objects.get().content == "After\ufffd"


def test_a_message_is_added_at_the_end(admin_client):
    conversation = saved_chat("One", "Two")
    form = {"conversation": conversation.pk, "role": "user", "content": "Three"}
    admin_client.post(reverse("admin:conversations_message_add"), form)
    assert Message.objects.values_list("position", "turn").get(content="Three") == (2, 2)
    assert found("three") == [conversation]


def test_deleting_a_message_closes_the_gap_and_keeps_its_spend(admin_client, api):
    conversation = forgetful_chat(5)
    admin_client.post(url(conversation.messages.current()[0], "delete"), {"post": "yes"})
    assert list(conversation.messages.current().values_list("position", flat=True)) == list(range(9))
    assert Conversation.objects.get().message_count == 9
    assert found("Thank you") == [conversation]
    assert api.get("/spend").json()["calls"] == 5
    for path in ("", "context/", "context/?turn=1&strategy=sent", "summary/"):
        assert admin_client.get(conversation.get_absolute_url() + path).status_code == 200


def test_spend_follows_a_conversation_to_another_user(admin_client, api):
    conversation = forgetful_chat(5)
    edit = {"user_id": "other", "title": "Renamed", "model": conversation.model, "session_id": "s"}
    assert admin_client.post(url(conversation, "change"), edit).status_code == 302
    assert [api.get("/spend", {"user_id": user}).json()["calls"] for user in ("u", "other")] == [0, 5]
    assert found("renamed") == [conversation]


@pytest.mark.django_db(transaction=True)
def test_a_conversation_is_added_and_deleted_and_its_charges_stay(admin_client):
    admin_client.post(reverse("admin:conversations_conversation_add"), {"user_id": "new", "model": "m"})
    assert [each.user_id for each in found("new")] == ["new"]
    admin_client.post(url(forgetful_chat(5), "delete"), {"post": "yes"})
    assert (Message.objects.count(), SearchEntry.objects.count(), Charge.objects.count()) == (0, 1, 5)


@pytest.mark.parametrize("model", ["conversation", "message"])
def test_search_finds_any_part_of_a_message(admin_client, model):
    saved_chat("Hello", "您的订单已经发货")
    saved_chat("Something else")
    listed = admin_client.get(reverse(f"admin:conversations_{model}_changelist"), {"q": "订单"})
    assert listed.context["cl"].result_count == 1
