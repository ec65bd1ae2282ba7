"""Policies, summaries, memory and facts, exported and then imported elsewhere."""

import json

import pytest

from conversations.formats.records import ConversationIn
from conversations.models import Conversation, Policy
from conversations.summaries import versions
from conversations.transfer import exporting, portable
from tests.support.chats import order_chat

pytestmark = pytest.mark.django_db


def exported():
    [line] = exporting.lines(Conversation.objects.all())
    return json.loads(line)


def restore(fields):
    """The conversation, and the import's warnings."""
    record = ConversationIn.model_validate(fields)
    return Conversation.objects.get(pk=portable.restore(record, fields).conversation.pk), record.warnings


def move_elsewhere():
    fields = exported()
    Conversation.objects.all().delete()
    Policy.objects.all().delete()
    return fields


def with_policy(**settings):
    chat = order_chat(8)
    chat.policy = Policy.objects.create(name="Short", **settings)
    chat.save()
    return chat


def test_a_policy_is_made_where_it_is_missing():
    before = with_policy(strategy="last_turns", max_turns=2, summary_prompt="Be terse.").policy
    chat, warnings = restore(move_elsewhere())

    assert (chat.policy.name, chat.policy.summary_prompt, warnings) == ("Short", "Be terse.", [])
    assert chat.policy.settings() == before.settings()
    assert Policy.objects.default() != chat.policy


def test_a_policy_of_that_name_with_other_settings_is_left_alone_and_the_files_gets_another_name():
    with_policy(token_budget=900)
    fields = move_elsewhere()
    Policy.objects.create(name="Short", token_budget=5000)

    for _ in range(2):
        chat, [warning] = restore(fields)
        assert (chat.policy.name, chat.policy.token_budget) == ("Short (imported)", 900)
        assert "Short (imported)" in warning
    assert Policy.objects.get(name="Short").token_budget == 5000
    assert Policy.objects.filter(is_default=False).count() == 2


def test_a_default_that_was_changed_follows_its_conversations_and_leaves_the_default_here_alone():
    order_chat(8)
    Policy.objects.filter(pk=Policy.objects.default().pk).update(token_budget=900)
    chat, _ = restore(move_elsewhere())

    assert chat.effective_policy.token_budget == 900
    assert Policy.objects.default().token_budget is None


def test_a_default_that_nobody_changed_gives_way_to_the_default_here():
    order_chat(8)
    Policy.objects.default()
    fields = move_elsewhere()
    Policy.objects.create(name="Ours", is_default=True, strategy="recall")

    assert restore(fields)[0].policy is None


def test_a_policy_with_a_strategy_that_is_missing_here_is_reported():
    with_policy(strategy="home_made")
    chat, [warning] = restore(move_elsewhere())
    assert (chat.policy, "home_made" in warning) == (None, True)


def test_an_export_of_the_first_release_names_its_policy_and_its_edits_are_traced():
    chat = with_policy()
    first = versions.edit(chat, "Lamps were discussed.", author="ana", base=None)
    versions.edit(chat, "Lamps were discussed. It is a gift.", author="bo", base=first)
    fields = move_elsewhere()
    del fields["ctxadmin"]["policy_settings"]
    for summary in fields["ctxadmin"]["summaries"]:
        del summary["operator_sentences"], summary["is_redacted"]

    chat, [warning] = restore(fields)
    assert "There is no policy “Short”" in warning
    assert versions.newest(chat).operator_sentences == ["It is a gift.", "Lamps were discussed."]
    policy = Policy.objects.create(name="Short")
    assert restore(fields)[0].policy == policy


def set_by_operator(chat, word, corrected):
    message = chat.messages.current()[4]
    chat.facts.create(text=f"Fact {word}")
    chat.probes.create(question=f"{word}?", keywords=word)
    chat.fact_corrections.create(value="48213", corrected_value=corrected)
    item = chat.memory.create(kind="context", text="My order number is 48213", message=message)
    item.edit(kind="context", text=f"Order {corrected}", author="ana")
    versions.edit(chat, f"Summary {word}.", author="ana", base=None)


def state(chat):
    return {
        "facts": list(chat.facts.order_by("pk").values_list("text", flat=True)),
        "probes": list(chat.probes.values_list("keywords", flat=True)),
        "corrections": list(chat.fact_corrections.values_list("corrected_value", flat=True)),
        "memory": [item.text for item in chat.memory.current()],
        "summaries": list(chat.summaries.order_by("version").values_list("summary", flat=True)),
        "pins": list(chat.messages.filter(pinned=True).values_list("position", flat=True)),
        "policy": chat.effective_policy.name,
    }


def test_a_conversation_that_is_here_already_gains_all_that_operators_set_there():
    there = with_policy()
    set_by_operator(there, "there", "48231")
    there.messages.current()[4].set_pinned(True)
    before, fields = state(there), move_elsewhere()
    here = order_chat(8, session_id=there.session_id)
    here.memory.create(kind="context", text="My order number is 48213", message=here.messages.current()[4])

    for _ in range(2):
        chat, warnings = restore(fields)
        assert (chat.pk, state(chat), warnings) == (here.pk, before, [])


def test_where_both_sides_were_edited_the_edits_here_stay_in_use_and_the_import_says_so():
    there = with_policy()
    set_by_operator(there, "there", "48231")
    fields = move_elsewhere()
    here = order_chat(8, session_id=there.session_id)
    Conversation.objects.update(policy=Policy.objects.create(name="Ours"))
    set_by_operator(here, "here", "48299")

    chat, warnings = restore(fields)
    restore(fields)

    assert state(chat) == {
        "facts": ["Fact here", "Fact there"],
        "probes": ["here", "there"],
        "corrections": ["48299"],
        "memory": ["Order 48299"],
        "summaries": ["Summary here.", "Summary there.", "Summary here."],
        "pins": [],
        "policy": "Ours",
    }
    subjects = ["policy", "summary", "memory item", "key fact"]
    assert all(subject in warning for subject, warning in zip(subjects, warnings, strict=True))


def test_a_later_export_brings_its_newer_summary_into_use():
    chat = order_chat(8)
    first = versions.edit(chat, "One.", author="ana", base=None)
    earlier = exported()
    versions.edit(chat, "Two.", author="ana", base=first)
    later = move_elsewhere()

    for fields in (earlier, later, earlier):
        chat, warnings = restore(fields)
        assert warnings == []
    assert state(chat)["summaries"] == ["One.", "Two."]
