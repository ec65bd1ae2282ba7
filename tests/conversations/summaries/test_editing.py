"""Operators' versions of a summary, on the page and through the API."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from conversations.summaries import diffs, rolling, versions
from tests.support.people import signed_in_as


def save(client, chat, text, seen=0):
    form = {"summary": text, "seen": seen, "based_on": seen or ""}
    return client.post(f"/conversations/{chat.pk}/summary/edit/", form, follow=True)


def history(chat):
    return [(each.summary, each.author) for each in chat.summaries.order_by("version")]


@pytest.mark.parametrize("strategy", ["summary", "hybrid", "recall"])
def test_the_next_context_uses_an_edit(api, chat, operator, strategy):
    def request():
        body = {"strategy": strategy, "token_budget": 600, "message": "Hello?"}
        return str(api.post(f"/conversations/{chat.pk}/context", body).json()["request"])

    save(operator, chat, "It is a gift.")
    assert "It is a gift." in request()
    save(operator, chat, "It is for the office.", seen=1)
    assert "It is for the office." in request()
    assert "gift" not in request()


def test_a_restore_is_a_new_version_and_its_page_shows_the_difference(chat, operator):
    save(operator, chat, "The lamp is red.")
    save(operator, chat, "The lamp is <b>blue</b>.", seen=1)
    signed_in_as("admin").post(f"/conversations/{chat.pk}/summary/1/restore/")

    assert history(chat)[0] == ("The lamp is red.", "operator")
    assert history(chat)[2] == ("The lamp is red.", "admin")
    page = operator.get(f"/conversations/{chat.pk}/summary/3/").text
    assert "The lamp is <del>&lt;b&gt;blue&lt;/b&gt;</del><ins>red</ins>." in page


def test_the_second_of_two_editors_sees_the_other_text_and_keeps_their_own(chat, operator):
    other = signed_in_as("admin")
    save(operator, chat, "Start.")
    save(operator, chat, "Start. Mine.", seen=1)

    clash = save(other, chat, "Start. Theirs.", seen=1)
    assert clash.status_code == 409
    assert "<ins> Mine.</ins>" in clash.text
    assert "Start. Theirs." in clash.text
    assert len(history(chat)) == 2
    save(other, chat, "Start. Mine. Theirs.", seen=clash.context["form"]["seen"].value())
    assert history(chat)[-1] == ("Start. Mine. Theirs.", "admin")


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize(("seen", "saved"), [(0, 1), (None, 4)])
def test_simultaneous_saves_are_each_kept_or_refused(chat, seen, saved):
    def edit(number):
        try:
            return versions.edit(chat, f"Text {number}", author="ana", base=None, seen=seen).version
        except versions.Conflict:
            return None
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as pool:
        assert sorted(filter(None, pool.map(edit, range(4)))) == list(range(1, saved + 1))
    assert chat.summaries.count() == saved


def test_an_edit_of_an_older_version_covers_only_what_that_one_did(chat, operator, run_jobs):
    versions.edit(chat, "The opening.", author="ana", base=None, covers=10)
    rolling.request(chat)
    run_jobs()
    save(operator, chat, "The opening, mended.", seen=1)

    assert (versions.newest(chat).version, versions.newest(chat).covers) == (3, 10)
    assert rolling.plan(chat).start == 10


def test_saving_twice_or_with_a_browsers_line_ends_adds_no_version(chat, operator):
    save(operator, chat, "One.\r\nTwo.")
    save(operator, chat, "One.\r\nTwo.")
    assert "Nothing was changed" in save(operator, chat, "One.\r\nTwo.", seen=1).text
    assert history(chat) == [("One.\nTwo.", "operator")]


def test_an_edit_that_holds_a_secret_warns(api, chat, operator):
    assert "seems to hold a password" not in save(operator, chat, "Order 48213.").text
    assert "seems to hold a password" in save(operator, chat, "The password is hunter22.", seen=1).text
    assert api.post(f"/conversations/{chat.pk}/summaries", {"summary": "密码是 abc12345"}).json()["warning"]


def test_the_editor_offers_the_facts_that_were_lost(chat, operator):
    save(operator, chat, "The order is 482130.")
    editor = operator.get(f"/conversations/{chat.pk}/summary/edit/?lost=1").context["form"]
    assert editor["summary"].value() == "The order is 482130.\n- My order number is 48213"


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"summary": " \n"}, 422),
        ({"summary": "x" * (versions.MAX_CHARACTERS + 1)}, 422),
        ({"summary": "x", "covers": 81}, 400),
        ({"summary": "x", "based_on": 9}, 404),
        ({"summary": "x", "based_on": 1}, 409),
    ],
)
def test_the_api_refuses_a_bad_edit_and_saves_nothing(api, chat, body, status):
    url = f"/conversations/{chat.pk}/summaries"
    api.post(url, {"summary": "One."})
    api.post(url, {"summary": "Two."})

    assert api.post(url, body).status_code == status
    assert [each["summary"] for each in api.get(url).json()["items"]] == ["Two.", "One."]


def test_a_viewer_reads_but_cannot_write(chat):
    viewer = signed_in_as("viewer")
    assert viewer.get(f"/conversations/{chat.pk}/summary/").status_code == 200
    for path in (
        "summary/edit/",
        "summary/roll/",
        "summary/1/restore/",
        "memory/extract/",
        "facts/",
        "policy/",
    ):
        assert viewer.post(f"/conversations/{chat.pk}/{path}").status_code == 403


def test_a_difference_in_chinese_is_by_character():
    assert diffs.diff("订单是红色的", "订单是蓝色的") == [
        ("same", "订单是"),
        ("removed", "红"),
        ("added", "蓝"),
        ("same", "色的"),
    ]
