from django.db import connection
from django.test.utils import CaptureQueriesContext

from tests.support.chats import forgetful_chat, saved_chat
from tests.support.people import signed_in_as


def test_an_empty_installation_says_what_to_do_next(admin_client):
    page = admin_client.get("/").text
    assert "Nothing has been recorded yet" in page
    assert "Connect a bot" in page


def test_a_miss_leads_to_its_map_at_the_size_that_was_sent(admin_client):
    miss = forgetful_chat().exchanges.first_miss()
    assert "Forgot 48213 at turn 12" in admin_client.get("/").text
    form = admin_client.get(miss.get_absolute_url()).context["form"]
    assert (form.given("find"), form.given("token_budget")) == ("48213", miss.charge.prompt_tokens)


def test_finance_sees_spend_and_nothing_that_was_said(db):
    forgetful_chat()
    page = signed_in_as("finance").get("/").text
    assert "Today so far" in page
    assert "48213" not in page


def test_more_conversations_take_no_more_queries(admin_client, django_assert_max_num_queries):
    forgetful_chat()
    with CaptureQueriesContext(connection) as few:
        admin_client.get("/")
    for _ in range(10):
        saved_chat("Hello", "Hi")
    with django_assert_max_num_queries(len(few)):
        admin_client.get("/")
