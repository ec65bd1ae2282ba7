"""Every column that belongs to a conversation is exported, or is left out for a reason given here."""

import pytest
from django.apps import apps

from conversations import models
from conversations.formats.records import ConversationIn, MessageIn
from conversations.transfer import call_data, portable, review_data
from conversations.transfer.context_data import schemas
from costs.models import Charge

# The record that reads each model back, and the columns that travel under another key.
EXPORTED = {
    models.Conversation: (
        ConversationIn,
        "policy near_window is_model_assumed own_system_prompt own_tools prompt",
    ),
    models.Message: (MessageIn, "position content_blocks model_used charge superseded after_gap"),
    models.ConversationTag: (None, "key value"),
    models.Exchange: (call_data.ExchangeIn, "charge extra"),
    models.PromptUse: (None, "part"),
    models.Redaction: (call_data.RedactionIn, ""),
    models.Fragment: (None, "digest value"),
    Charge: (portable.ChargeIn, "conversation_id user_id is_sample"),
    models.Policy: (schemas.PolicyIn, ""),
    models.Summary: (schemas.SummaryIn, ""),
    models.MemoryItem: (schemas.MemoryIn, ""),
    models.Fact: (schemas.FactIn, ""),
    models.FactCorrection: (schemas.FactCorrectionIn, ""),
    models.Bookmark: (None, "memory_up_to_message"),
    models.Probe: (schemas.ProbeIn, ""),
    models.ProbeAnswer: (schemas.ProbeAnswerIn, "probe charge"),
    models.Flag: (review_data.FlagIn, "assignee"),
    models.Feedback: (review_data.StoredFeedbackIn, ""),
    models.Note: (review_data.NoteIn, ""),
    models.ReviewLabel: (review_data.LabelIn, ""),
    models.Answer: (review_data.AnswerIn, "question"),
}
COLUMNS_LEFT_OUT = {
    "An import works it out again": {
        models.Conversation: "revision next_serial message_count token_count cost_nanos unpriced_calls "
        "failed_calls slowest_ms forgot has_secret unchecked_changes flag_kinds flag_checks "
        "flagged_revision flagged_up_to",
        models.Flag: "exchange",
        models.Message: "serial turn tokens digest form",
        models.Exchange: "profile_due",
        Charge: "day tag_set lines cost_nanos input_tokens output_tokens cache_read_tokens "
        "cache_write_tokens input_nanos output_nanos cache_read_nanos cache_write_nanos search_nanos "
        "saved_nanos is_priority",
    },
    "An import starts no paid work": {models.Conversation: "context_fetched_at fetched_settings"},
    "It is the state of running work": {
        models.Conversation: "answering_until",
        models.Feedback: "span_key",
        models.Bookmark: "draft",
    },
    "An import never changes the default policy": {models.Policy: "is_default"},
}
MODELS_LEFT_OUT = {
    "It is an index of the messages": {"SearchEntry", "UnindexedMessage", "Embedding", "RecallIndex"},
    "The analysis works it out again from the calls": {"CallProfile", "CacheMiss"},
    "It is the log of one installation": {"AuditEntry", "ImportedChange", "ImportedCharge"},
    "It is part of a trial, which spans conversations": {"TrialMember"},
    "It is part of a lab run, which spans conversations": {"LabReplay", "LabResult"},
}


def models_of_a_conversation():
    found = {models.Conversation, models.Policy}
    found |= {model for model in apps.get_models() if "conversation_id" in column_names(model)}
    waiting = list(found - {models.Policy})
    while waiting:
        relations = waiting.pop()._meta.get_fields(include_hidden=True)
        children = {each.related_model for each in relations if each.auto_created and not each.concrete}
        waiting += children - found
        found |= children
    return found


def column_names(model):
    return {field.name for field in model._meta.fields}


def test_each_model_of_a_conversation_is_exported_or_knowingly_left_out():
    decided = {model.__name__ for model in EXPORTED}.union(*MODELS_LEFT_OUT.values())
    assert {model.__name__ for model in models_of_a_conversation()} == decided


@pytest.mark.parametrize("model", EXPORTED, ids=lambda model: model.__name__)
def test_each_column_is_exported_or_knowingly_left_out(model):
    shape, renamed = EXPORTED[model]
    left_out = " ".join(columns.get(model, "") for columns in COLUMNS_LEFT_OUT.values())
    listed = {*renamed.split(), *left_out.split()}

    assert column_names(model) - {"id", "conversation", *(shape.model_fields if shape else ())} == listed
