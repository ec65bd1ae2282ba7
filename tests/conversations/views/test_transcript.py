import base64

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from conversations.views import pages
from conversations.views.pages import PAGE_SIZE
from tests.support.chats import forgetful_chat, saved_chat
from tests.support.claude import message

pytestmark = pytest.mark.django_db


def shown(client, conversation, **query):
    return client.get(conversation.get_absolute_url(), query, follow=True).text


def positions(response):
    return [row.message.position for turn in response.context["page"].turns for row in turn.rows]


def test_markdown_is_rendered_and_markup_stays_text(admin_client):
    page = shown(
        admin_client, saved_chat("<script>alert(1)</script> ![x](http://a.example/x.png)", "**Bold**")
    )
    assert "<strong>Bold</strong>" in page
    assert "<script>alert" not in page
    assert 'src="http://a.example' not in page


def test_a_reply_without_usage_has_an_unknown_cost(admin_client):
    usage = {"input_tokens": 1000, "output_tokens": 100}
    page = shown(
        admin_client,
        saved_chat(
            "One", {"content": "Paid", "model": "claude-sonnet-4-6", "usage": usage}, "Two", "Unknown"
        ),
    )
    assert "$0.0045" in page
    assert page.count("No usage was recorded") == 1


def test_a_cost_links_to_its_arithmetic(admin_client):
    conversation = saved_chat("One", {"content": "Paid", "usage": {"input_tokens": 1000}})
    charge = conversation.messages.get(position=1).charge
    assert f'href="{charge.get_absolute_url()}"' in shown(admin_client, conversation)


def test_the_newest_summary_and_the_memory_stand_beside_the_messages(admin_client):
    conversation = saved_chat("One", "Two")
    assert "None yet." in shown(admin_client, conversation)
    for version, text in enumerate(["An old summary", "A new summary"], 1):
        conversation.summaries.create(version=version, summary=text, source="operator")
    conversation.memory.create(kind="context", text="Likes tents", message=conversation.messages.current()[0])

    page = shown(admin_client, conversation)

    assert "A new summary" in page
    assert "An old summary" not in page
    assert "Likes tents" in page


def test_a_link_opens_the_page_of_its_message(admin_client):
    conversation = saved_chat(*(f"Line {n}" for n in range(120)))
    assert positions(admin_client.get(conversation.url_at(55))) == list(range(PAGE_SIZE, 2 * PAGE_SIZE))
    assert positions(admin_client.get(conversation.url_at(5000))) == list(range(2 * PAGE_SIZE, 120))
    assert admin_client.get(conversation.get_absolute_url(), {"turn": 30}).url == conversation.url_at(58)


def test_find_goes_to_the_first_match_and_marks_it(admin_client):
    conversation = saved_chat(*["Filler"] * 70, "订单 ZK7Q4W")
    response = admin_client.get(conversation.get_absolute_url(), {"q": "k7q"})
    assert response.url == conversation.url_at(70, "k7q")
    assert "Z<mark>K7Q</mark>4W" in admin_client.get(response.url).text


def test_a_place_that_makes_no_sense_is_named(admin_client):
    assert "Message: Enter a whole number." in shown(admin_client, saved_chat("Hi"), at="x")


def test_the_first_cut_and_the_forgotten_fact_are_marked(admin_client):
    page = shown(admin_client, forgetful_chat(kept=3))
    assert page.count("History was first cut here: this request left out 2 earlier messages") == 1
    assert page.index('id="m6"') < page.index("History was first cut") < page.index('id="m7"')
    assert "At turn 12 the bot needed <b>48213</b>" in page
    assert "1.5 s" in page


def test_failed_calls_stop_reasons_and_replaced_replies_are_shown(admin_client, api):
    call = {"user_id": "u", "session_id": "s", "request": {"messages": [{"role": "user", "content": "Hi"}]}}
    api.post("/calls", call | {"error": {"status": 429, "type": "rate_limit_error", "message": "Slow down"}})
    api.post("/calls", call | {"response": message("First try")})
    answer = api.post("/calls", call | {"response": message("Second try", stop_reason="max_tokens")}).json()
    page = admin_client.get(f"/conversations/{answer['conversation_id']}/").text
    assert "Call failed: 429 rate_limit_error." in page
    assert page.index("Second try") < page.index("1 replaced message") < page.index("First try")
    assert ">max_tokens<" in page


def test_an_image_loads_on_demand(admin_client):
    data = base64.b64encode(b"a picture" * 1000).decode()
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
    conversation = saved_chat([image])
    url = f"{conversation.get_absolute_url()}messages/{conversation.messages.get().pk}/attachments/0/"
    page = shown(admin_client, conversation)
    assert f'src="{url}"' in page
    assert data[:100] not in page
    assert admin_client.get(url).content == b"a picture" * 1000


def test_a_pin_reaches_the_next_context(admin_client, api):
    conversation = saved_chat("Never ring before noon.", *["Some more words about tents and pegs."] * 200)
    admin_client.post(
        f"{conversation.get_absolute_url()}messages/{conversation.messages.current()[0].pk}/pin/",
        {"pinned": "true"},
    )
    context = api.post(f"/conversations/{conversation.pk}/context", {"token_budget": 500}).json()
    assert context["fates"][0] == "sent" != context["fates"][1]


def test_a_message_links_to_its_own_page_and_its_pin_swaps_itself(admin_client):
    conversation = saved_chat("Never ring before noon.")
    ids = [conversation.pk, conversation.messages.get().pk]
    pin = reverse("conversations:pin", args=ids)
    assert f'href="{reverse("conversations:message", args=ids)}"' in shown(admin_client, conversation)

    button = admin_client.post(pin, {"pinned": "true"}, headers={"HX-Request": "true"}).text

    assert f'hx-post="{pin}" hx-swap="outerHTML" name="pinned" value="false" aria-pressed="true"' in button
    assert button in shown(admin_client, conversation)


def test_a_longer_conversation_takes_no_more_queries(admin_client):
    def queries(conversation):
        with CaptureQueriesContext(connection) as made:
            shown(admin_client, conversation)
        return len(made)

    assert queries(forgetful_chat(6)) == queries(forgetful_chat(20))
    assert queries(forgetful_chat(30)) == queries(forgetful_chat(60))


def test_the_side_panel_is_the_same_whether_or_not_the_conversation_fits_a_page(admin_client, monkeypatch):
    url = forgetful_chat(kept=3).get_absolute_url()
    whole = admin_client.get(url).context
    monkeypatch.setattr(pages, "PAGE_SIZE", 4)
    paged = admin_client.get(url).context

    assert whole["page"].is_whole != paged["page"].is_whole
    assert whole["page"].first_cut.position == paged["page"].first_cut.position == 6
    assert whole["growth"].billed
    assert whole["growth"].figure == paged["growth"].figure
