from datetime import UTC, datetime, timedelta
from importlib import import_module

import pytest
from django.apps import apps
from django.db import connection

from conversations import search
from conversations.models import Conversation, SearchEntry
from conversations.models.conversation import NEWEST_FIRST
from conversations.search import finding
from tests.support.chats import saved_chat

pytestmark = pytest.mark.django_db


def found(query):
    """The matches, which the index and reading down the list must agree on."""
    everything = Conversation.objects.order_by(*NEWEST_FIRST)
    by_index = list(search.matching(everything, query))
    assert search.page(everything, query, None, 1000).items == by_index
    return by_index


@pytest.mark.parametrize(
    ("said", "query"),
    [
        ("Your reservation is ZFA04Y.", "fa04"),
        ("Your reservation is ZFA04Y.", "N IS z"),
        ("我的订单号是48213", "订单"),
        ("我的订单号是48213", "单"),
        ("我的订单号是48213", "是48"),
        ("订单号４８２１３", "48213"),
        ("주문 번호를 알려주세요", "번호"),
        ("ГДЕ МОЙ ЗАКАЗ", "заказ"),
        ("ΟΔΟΣ ΑΘΗΝΑΣ", "οδος"),
        ("Hauptstraße 5", "STRASSE"),
        ("İSTANBUL", "istanbul"),
        ("Fine 👍", "👍"),
        ("أريد إلغاء الطلب ٧٠٣١١", "الغاء"),
        ("أريد إلغاء الطلب ٧٠٣١١", "70311"),
        ("Order 70311", "۷۰۳۱۱"),
        ("ऑर्डर ७०३११", "70311"),
        ("مُحَمَّـــد", "محمد"),
        ("كتاب مدرسة", "کتاب مدرسه"),
        ("שָׁלוֹם", "שלום"),
        ("Crème brûlée", "creme brulee"),
        ("Creme brulee", "CRÈME"),
        ("Tôi muốn hủy đơn", "huy don"),
        ("Łódź, Tromsø", "lodz, tromso"),
        ("Οδός Αθηνάς", "ΟΔΟΣ"),
        ("Ещё раз", "еще"),
        ("Bestell\u00adnummer", "bestellnummer"),
        ("Take the A4", "a4"),
        ("Now 50% off", "%"),
        ("snake_case", "e_c"),
        (r"C:\temp", ":\\t"),
        ('She said "hi" NEAR(me) OR*', '"hi" near(me) or*'),
        ("a\nb", "a\nb"),
    ],
)
def test_any_part_of_a_message_is_found_in_any_script_and_case(said, query):
    saved_chat("Nothing here: 单 is apart from 订, and abc from it.".replace(query, ""), title="Other")
    wanted = saved_chat("Hello", said)
    assert found(query) == [wanted]


@pytest.mark.parametrize("query", ["abcd", "a_c", "a%d", "x", "订单", "ab*"])
def test_what_only_resembles_the_text_is_not_found(query):
    saved_chat("abc bcd 订 单 单订")
    assert found(query) == []


@pytest.mark.parametrize(
    ("said", "query"), [("がき", "かき"), ("काम", "कम"), ("мои", "мой"), ("é", "\u0301")]
)
def test_a_mark_that_makes_another_word_counts(said, query):
    saved_chat(said)
    assert found(query) == []


def test_an_upgrade_indexes_what_was_stored_again():
    chat = saved_chat("Hello")
    chat_entries = SearchEntry.objects.filter(conversation=chat).exclude(message=None)
    chat_entries.update(text="café X订X单X إلغاء ٧٠٣١١")
    assert found("cafe") == []

    import_module("conversations.migrations.0014_search_without_marks").refold(apps, None)

    assert [found(query) for query in ("cafe", "Café", "订单", "الغاء 70311")] == [[chat]] * 4


@pytest.mark.parametrize("query", ["LOST PARC", "omer-17", "ket/99"])
def test_the_title_and_the_ids_are_searched(query):
    wanted = saved_chat("Hello", title="Lost parcel", user_id="customer-17", session_id="ticket/99")
    assert found(query) == [wanted]


def test_tool_calls_and_results_are_searched_and_attachments_are_not():
    picture = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "QUJDREVG"}}
    wanted = saved_chat(
        [picture],
        [{"type": "tool_use", "id": "t", "name": "find_order", "input": {"code": "HX-4471"}}],
        [{"type": "tool_result", "tool_use_id": "t", "content": "Left the depot"}],
    )
    assert found("x-447") == found("depot") == [wanted]
    assert found("QUJDRE") == []


def test_search_follows_edits_and_deletions():
    chat = saved_chat("first words", "second words", title="Old title")
    chat.messages.filter(position=0).update(content="changed words")
    chat.messages.filter(position=1).delete()
    search.reindex(chat)
    chat.title = "New title"
    search.retitle(chat)
    assert found("changed") == found("new title") == [chat]
    assert found("first") == found("second") == found("old title") == []


def test_deleting_a_conversation_leaves_nothing_in_the_index():
    saved_chat("private words").delete()
    assert not SearchEntry.objects.exists()
    if connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            cursor.execute("SELECT rowid FROM search_trigrams WHERE search_trigrams MATCH 'pri'")
            assert cursor.fetchall() == []


def test_each_conversation_shows_its_first_match():
    early, late = saved_chat("a code", "the code"), saved_chat("hello", "no", "CODE")
    titled = saved_chat("hello", title="code")
    matches = search.first_matches([early, late, titled], "code")
    assert {pk: message.position for pk, message in matches.items()} == {early.pk: 0, late.pk: 2}


@pytest.mark.parametrize(
    "holders", [range(40), range(0, 40, 3), range(35, 40), range(5), [0, 39], []], ids=str
)
def test_paging_gives_every_match_once_however_they_are_spread(monkeypatch, holders):
    monkeypatch.setattr(finding, "SCAN_BATCH", 4)
    monkeypatch.setattr(finding, "MIN_MATCH_RATE", 0.3)
    start = datetime(2026, 1, 1, tzinfo=UTC)
    chats = Conversation.objects.bulk_create(
        Conversation(title="needle" if age in holders else "hay", last_updated=start - timedelta(days=age))
        for age in range(40)
    )
    search.index([], chats)
    seen, cursor = [], ""
    while cursor is not None:
        page = search.page(Conversation.objects.order_by(*NEWEST_FIRST), "needle", cursor, 5)
        seen, cursor = seen + page.items, page.next
    assert seen == [chats[age] for age in holders]
