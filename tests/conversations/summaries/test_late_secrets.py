import pytest

from conversations.summaries import reading
from tests.support.chats import saved_chat

TRIED = "I decided to try Tulip4471x on order 48213."
NAMED = "My password is Tulip4471x."
SMALL_TALK = ["Thanks.", "You are welcome."] * 7


def test_a_summariser_does_not_read_a_word_that_a_recent_message_names_as_a_secret(db):
    chat = saved_chat(TRIED, "Noted.", *SMALL_TALK, NAMED)

    assert reading.passages(chat, 0, 1)[0].text == "I decided to try [secret] on order 48213."


@pytest.mark.parametrize("work", ["summaries", "memory"])
def test_what_was_stored_before_a_secret_was_named_is_masked(api, run_jobs, work):
    chat = saved_chat(TRIED, "Noted.", *SMALL_TALK)

    def stored_after(route):
        api.post(f"/conversations/{chat.pk}/{route}", {})
        run_jobs()
        return [chat.summaries.earliest("version").summary, chat.memory.get().text]

    before = stored_after("summaries")
    api.post(f"/conversations/{chat.pk}/messages", {"messages": [{"role": "user", "content": NAMED}]})
    after = stored_after(work)

    assert all("Tulip4471x" in text for text in before)
    assert after == [text.replace("Tulip4471x", "[secret]") for text in before]
