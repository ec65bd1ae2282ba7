"""Text that an operator edits or deletes in Django admin is gone from everywhere, and stays gone."""

import json

import pytest
from django.core.management import call_command
from django.urls import reverse

from conversations.deletion import delete_conversations
from conversations.models import Conversation, Exchange, Message
from tests.conversations.recording.bots import Chat, call, calls_of, talk
from tests.conversations.transfer.files import import_path
from tests.ctxadmin.conftest import customer  # noqa: F401
from tests.support.stored import tables_holding

MARK = "XQZVJ"
PLAIN = ["Where is my lamp?", "It is on its way.", "Can it come sooner?", "Yes, by Friday.", "Thanks", "Bye."]
NEXT = ["One more thing.", "Go ahead."]


def marked(at):
    return [
        f'{text} My "code" is {MARK}-4821, süß.' if index == at else text for index, text in enumerate(PLAIN)
    ]


def side_calls(said, minute):
    """They hold the messages as they are, quoted in a text, as JSON and in a system prompt."""
    quoted = "\n".join(f"{each['role']}: {each['content']}" for each in talk(*said))
    requests = [
        ([*said, "Check."], "Be strict."),
        ([quoted], ""),
        ([json.dumps(said)], ""),
        (["Go."], quoted),
    ]
    return [call(sent, "ok", system=system, agent="check", minute=minute) for sent, system in requests]


@pytest.fixture
def change(admin_client):
    def change(message, text):
        action = "delete" if text is None else "change"
        content = (
            {"content": text or ""}
            if message.content_blocks is None
            else {"content_blocks": json.dumps([{"type": "text", "text": text}])}
        )
        url = reverse(f"admin:conversations_message_{action}", args=[message.pk])
        assert admin_client.post(url, {"post": "yes", "role": message.role, **content}).status_code == 302

    return change


def at(position):
    return Message.objects.current().get(position=position)


@pytest.mark.parametrize("window", [None, 2])
@pytest.mark.parametrize("text", ["Something else entirely.", None], ids=["edit", "delete"])
@pytest.mark.parametrize("position", [0, 1, 4, 5])
def test_the_old_text_is_in_no_table_and_no_later_call_brings_it_back(api, change, position, text, window):
    said = marked(position)
    chat = Chat(api, *side_calls(said, 0), *calls_of(said, window=window))
    expected = [each for each in [*said[:position], text, *said[position + 1 :]] if each]

    change(at(position), text)
    assert (chat.said, tables_holding(MARK)) == (expected, set())

    chat.send(calls_of([*said, *NEXT], window=window)[-1], *side_calls([*said, *NEXT], 9))
    api.post("/conversations", {"user_id": "u", "session_id": "s", "messages": talk(*said, *NEXT)})
    assert (chat.said, tables_holding(MARK)) == ([*expected, *NEXT], set())
    assert not Message.objects.filter(superseded=True).exists()
    assert window or not any(chat.dropped)
    assert Conversation.objects.get().token_count == sum(Message.objects.values_list("tokens", flat=True))
    assert all(each.request()["messages"] or position == 0 for each in Exchange.objects.all())


@pytest.mark.parametrize(("text", "title"), [("Where is my tent?", "Where is my tent?"), (None, PLAIN[2])])
def test_a_title_that_was_made_from_the_first_message_follows_it(api, change, admin_client, text, title):
    chat = Chat(api, *calls_of(marked(0)))
    url = reverse("admin:conversations_conversation_change", args=[chat.id])
    form = {"user_id": "u", "session_id": "s", "model": "m", "title": Conversation.objects.get().title}
    admin_client.post(url, form | {"system_prompt": "Be brief."})  # The admin's history now has that title.

    change(at(0), text)

    assert (Conversation.objects.get().title, tables_holding(MARK)) == (title, set())


def test_summaries_memory_and_the_lab_lose_it_too(customer, change):  # noqa: F811
    conversation = customer("u", "KWPYF", turns=3)
    first = conversation.messages.current()[0]
    conversation.summaries.update(summary=f"They said: {first.content}")

    change(first, "Where is it?")

    assert tables_holding("My order is KWPYF-4821") == set()


def test_the_last_two_messages_can_be_deleted_together(api, admin_client):
    chat = Chat(api, *calls_of(PLAIN))
    form = {"action": "delete_selected", "post": "yes", "_selected_action": [at(4).pk, at(5).pk]}
    admin_client.post(reverse("admin:conversations_message_changelist"), form)

    chat.send(calls_of([*PLAIN, *NEXT])[-1])

    assert (chat.said, chat.sent(-1)) == ([*PLAIN[:4], *NEXT], [*PLAIN[:4], NEXT[0]])


def test_a_bot_may_send_the_edited_text_or_the_old(api, change):
    chat = Chat(api, *calls_of(PLAIN[:4]))
    change(at(3), "Yes, by Monday.")
    edited = [*PLAIN[:3], "Yes, by Monday.", *PLAIN[4:]]

    chat.send(calls_of(edited)[-1], calls_of([*PLAIN, *NEXT])[-1])

    assert chat.said == [*edited, *NEXT]


def test_a_customer_who_says_the_deleted_word_again_is_heard(api, change):
    said = ["Hi", "Refund?", "yes", "To the card?", "yes", "Done.", "Bye", "Bye."]
    calls = calls_of(said)
    chat = Chat(api, *calls[:2])
    change(at(2), None)

    chat.send(*calls[2:])

    assert chat.said == [*said[:2], *said[3:]]


def test_a_message_that_the_bot_wrapped_in_retrieved_text_stays_gone_in_its_plain_form(api, change):
    said = marked(0)
    chat = Chat(api, call([f"<docs>Page 1</docs> {said[0]}"], said[1], minute=1), calls_of(said)[1])
    change(at(0), None)

    chat.send(calls_of(said)[2])

    assert (chat.said, tables_holding(MARK)) == (said[1:], set())


def test_a_greeting_that_the_prompt_dictates_stays_in_the_prompt(api, change):
    system = "Open with this: Welcome to the sample shop, how can I help?"
    Chat(api, call(["Hi"], "Welcome to the sample shop, how can I help?", system=system))

    change(at(1), None)

    assert Conversation.objects.get().system_prompt == system


def test_it_stays_gone_after_an_export_and_an_import(api, change, tmp_path):
    said = marked(1)
    chat = Chat(api, *calls_of(said))
    change(at(1), None)
    call_command("export_conversations", tmp_path / "out.jsonl")
    delete_conversations(Conversation.objects.all())
    import_path(tmp_path / "out.jsonl")

    chat.send(calls_of([*said, *NEXT])[-1])

    assert (chat.said, tables_holding(MARK)) == ([said[0], *said[2:], *NEXT], set())


def test_a_deleted_side_call_takes_its_request_along(api, admin_client):
    Chat(api, call(["Hi"], "Hello."), call([MARK], "ok", system=f"{MARK} " * 50, agent="check"))
    url = reverse("admin:conversations_exchange_delete", args=[Exchange.objects.get(is_main=False).pk])

    admin_client.post(url, {"post": "yes"})

    assert tables_holding(MARK) == set()


def test_a_recorded_prompt_is_shown_and_can_be_replaced(api, admin_client):
    chat = Chat(api, call(["Hi"], "Hello.", system="Be brief. " * 20))
    url = reverse("admin:conversations_conversation_change", args=[chat.id])
    assert "Be brief. Be brief." in admin_client.get(url).text

    admin_client.post(url, {"user_id": "u", "session_id": "s", "model": "m", "system_prompt": "Be kind."})

    assert Conversation.objects.get().system_prompt == "Be kind."


@pytest.mark.parametrize("text", ["Something else entirely.", None], ids=["edit", "delete"])
def test_a_first_question_does_not_come_back_with_a_regenerated_reply(api, change, text):
    chat = Chat(api, calls_of(marked(0))[0])
    change(at(0), text)

    chat.send(call(marked(0)[:1], "A better answer.", minute=2))

    assert (chat.said[-1], tables_holding(MARK)) == ("A better answer.", set())


@pytest.mark.parametrize("text", ["Something else entirely.", None], ids=["edit", "delete"])
def test_a_chat_with_no_session_id_is_still_found_after_its_only_reply_was_changed(api, change, text):
    first, *later = calls_of(marked(1), session_id=None)
    chat = Chat(api, first)
    change(at(1), text)

    chat.send(*later)

    assert (Conversation.objects.count(), tables_holding(MARK)) == (1, set())


@pytest.mark.parametrize(("position", "text"), [(0, "Something else entirely."), (0, None), (5, None)])
def test_a_record_with_no_id_is_still_known_when_it_is_imported_again(change, tmp_path, position, text):
    path = tmp_path / "chats.jsonl"
    path.write_text(json.dumps({"user_id": "u", "messages": talk(*marked(position))}))
    import_path(path)
    change(at(position), text)

    import_path(path)

    assert (Conversation.objects.count(), tables_holding(MARK)) == (1, set())
