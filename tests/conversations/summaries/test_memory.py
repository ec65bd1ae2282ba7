"""Structured memory, by rules and through Claude's structured output."""

import json

import pytest

from conversations.summaries.memory import extraction
from costs.models import Charge
from tests.support.chats import order_talk, saved_chat


@pytest.fixture
def remember(api, run_jobs):
    """Add what the user says, if anything, run extraction, and return the current items."""

    def run(chat, *said):
        url = f"/conversations/{chat.pk}"
        for text in said:
            turn = [{"role": "user", "content": text}, {"role": "assistant", "content": "I see."}]
            api.post(f"{url}/messages", {"messages": turn})
        assert api.post(f"{url}/memory").status_code == 202
        run_jobs()
        return [(item["kind"], item["text"]) for item in api.get(f"{url}/memory").json()["items"]]

    return run


def found(*items, ended=()):
    """Claude's answer."""
    return json.dumps(
        {
            "items": [dict(zip(["kind", "text", "message"], item, strict=True)) for item in items],
            "ended": [{"item": item.pk, "message": message} for item, message in ended],
        }
    )


@pytest.mark.parametrize(
    ("said", "kind", "text"),
    [
        ("Hello, my name is Sam Ortiz.", "user_profile", "My name is Sam Ortiz"),
        ("I prefer window seats.", "preferences", None),
        ("We decided on PostgreSQL. Because we need transactions.", "decisions", None),
        ("Hi! My order number is 48213, thanks.", "context", "My order number is 48213"),
        ("We haven't decided who owns the migration.", "unresolved", None),
        ("Should we ship on Monday or wait?", "unresolved", None),
        ("I'll check and get back to you.", "unresolved", None),
        ("你好，我叫李明。", "user_profile", "我叫李明"),
        ("我喜欢靠窗的座位。", "preferences", None),
        ("我们决定用PostgreSQL，因为需要事务。", "decisions", None),
        ("我的订单号是48213，谢谢。", "context", "我的订单号是48213"),
        ("上线日期还没确定。", "unresolved", None),
    ],
)
def test_rules_find_each_kind(db, remember, said, kind, text):
    assert remember(saved_chat(), said) == [(kind, text or said)]


def test_rules_take_nothing_from_questions_suppositions_or_secrets(db, remember):
    said = [
        "Is anything still open?",
        "How should we version it?",
        "If I prefer red, is that more?",
        "Sorry I didn't get back to you.",
        "You'll find out soon enough.",
        "My password is hunter22x.",
        "I need to pay with card 4242 4242 4242 4242.",
        "我的密码是 abc12345。",
        "你喜欢什么颜色呢？",
    ]
    assert remember(saved_chat(), *said) == []


@pytest.mark.parametrize(
    ("first", "later", "now"),
    [
        ("My email is a@example.com.", "My email is b@example.com.", ["My email is b@example.com"]),
        ("My order number is 48213.", "Sorry, I meant 48231.", ["My order number is 48231"]),
        ("My budget is $3000.", "Make that $3500.", ["My budget is $3500"]),
        ("I prefer window seats.", "Actually, I prefer aisle seats.", ["Actually, I prefer aisle seats."]),
        ("We decided on Redis.", "Let's use MySQL instead.", ["Let's use MySQL instead."]),
        ("The venue is still unclear.", "The venue is settled.", []),
        ("我住在上海。", "我搬到了杭州。", ["我搬到了杭州"]),
        ("我们还没决定用哪个数据库。", "我们决定用MySQL数据库。", ["我们决定用MySQL数据库。"]),
        ("I love jazz.", "I love hiking.", ["I love jazz.", "I love hiking."]),
    ],
)
def test_a_later_message_corrects_or_settles_only_what_it_is_about(db, remember, first, later, now):
    chat = saved_chat()
    remember(chat, first, "My name is Sam.")
    assert [text for _, text in remember(chat, later) if text != "My name is Sam"] == now


def test_memory_is_in_every_request_as_it_stood_at_that_turn(api, remember):
    chat = saved_chat(*order_talk(12), "Sorry, I meant 48231.", "Fine.", *order_talk(12)[6:])
    remember(chat)

    def record(upto):
        body = {"strategy": "memory", "upto": upto}
        return api.post(f"/conversations/{chat.pk}/context", body).json()["request"].get("system", "")

    told = [("48213" in record(upto), "48231" in record(upto)) for upto in (3, 21, 23, 41, 43)]
    assert told == [(False, False), (True, False), (True, False), (False, True), (False, True)]


def test_a_replaced_correction_no_longer_ends_an_item(db, remember):
    chat = saved_chat()
    remember(chat, "My order number is 48213.", "Sorry, I meant 48231.")
    chat.messages.filter(position__gte=2).update(superseded=True)
    chat.revise()
    assert remember(chat) == [("context", "My order number is 48213")]


def test_extraction_does_not_undo_an_operators_edit_or_deletion(operator, remember):
    chat = saved_chat()
    said = ["My name is Sam.", "I prefer window seats."]
    remember(chat, *said)
    name, seats = chat.memory.order_by("pk")
    url = f"/conversations/{chat.pk}/memory"
    operator.post(f"{url}/{name.pk}/", {"kind": "user_profile", "text": "Goes by Samira"})
    operator.post(f"{url}/{seats.pk}/delete/")

    assert remember(chat, *said) == [("user_profile", "Goes by Samira")]
    page = operator.get(f"/conversations/{chat.pk}/summary/").text
    assert "edited by operator" in page
    assert chat.url_at(0) in page


def test_an_operators_fact_goes_out_with_its_secret_masked_until_it_is_removed(api, chat, operator):
    def request():
        return str(api.post(f"/conversations/{chat.pk}/context").json()["request"])

    fact = {"fact-text": "Refund by Friday, password: hunter22"}
    page = operator.post(f"/conversations/{chat.pk}/facts/", fact, follow=True)
    assert "masked" in page.text
    assert "Refund by Friday, password: [secret]" in request()
    operator.post(f"/conversations/{chat.pk}/facts/{chat.facts.get().pk}/delete/")
    assert "Refund" not in request()


def test_claude_is_given_a_schema_and_only_the_new_turns_masked(db, claude, remember):
    chat = saved_chat()
    claude.reply(found(("context", "The order is 48213.", 0)))
    remember(chat, "It's about 48213.")
    claude.reply(found(("context", "The order is 48231.", 2), ended=[(chat.memory.get(), 2)]))

    assert remember(chat, "No, 48231. My password is hunter22.") == [("context", "The order is 48231.")]
    assert claude.requests[1]["output_config"]["format"]["schema"]["required"] == ["items", "ended"]
    asked = claude.requests[1]["messages"][0]["content"]
    assert "The order is 48213." in asked
    assert "It's about" not in asked
    assert "hunter22" not in asked
    assert [item.message.position for item in chat.memory.cited()] == [0, 2]
    assert list(Charge.objects.values_list("purpose", flat=True)) == ["memory"] * 2


def test_items_that_cite_no_new_message_repeat_or_hold_a_secret_are_dropped(db, claude, remember):
    claude.reply(
        found(
            ("preferences", "Likes oak.", 0),
            ("preferences", "likes oak", 1),
            ("context", "Invented.", 7),
            ("context", "The password is hunter22.", 0),
            ("context", "The card is [secret].", 0),
        )
    )
    assert remember(saved_chat(), "Oak is nice.") == [("preferences", "Likes oak.")]


@pytest.mark.parametrize(
    ("text", "stop_reason"),
    [("Sure!", "end_turn"), (found(("mood", "Glad.", 0)), "end_turn"), ('{"items": [', "max_tokens")],
)
def test_an_unusable_answer_is_charged_and_leaves_the_turns_unread(db, claude, remember, text, stop_reason):
    chat = saved_chat()
    claude.reply(text, stop_reason=stop_reason)

    assert remember(chat, "Oak is nice.") == []
    assert "Claude's answer" in extraction.extract.latest(chat.pk).error
    assert (extraction.unread(chat), Charge.objects.count()) == (range(2), 1)


def test_an_edit_made_while_claude_read_stands(claude, reply_after, remember):
    chat = saved_chat()
    claude.reply(found(("preferences", "Likes oak.", 0)))
    remember(chat, "Oak is nice.")
    item = chat.memory.get()
    reply_after(lambda: item.edit(kind=item.kind, text="Likes ash.", author="ana"), found(ended=[(item, 2)]))

    assert remember(chat, "Not oak.") == [("preferences", "Likes ash.")]


@pytest.mark.parametrize(
    ("said", "due"), [(["Hm."] * 3, False), (["Hm."] * 4, True), (["My name is Sam."], True)]
)
def test_extraction_waits_some_turns_unless_one_plainly_holds_something(api, said, due):
    chat = saved_chat(*(text for question in said for text in (question, "I see.")))
    api.post(f"/conversations/{chat.pk}/context", {"strategy": "memory"})
    assert bool(extraction.extract.latest(chat.pk)) == due


@pytest.mark.parametrize("strategy", ["hybrid", "summary", "memory"])
@pytest.mark.parametrize("is_pinned", [False, True])
def test_tomorrow_keeps_the_day_on_which_it_was_said(api, remember, settings, strategy, is_pinned):
    settings.TIME_ZONE = "America/New_York"
    wish = {"content": "I need to move my appointment to tomorrow at 3pm.", "created_at": "2026-11-04T02:00Z"}
    chat = saved_chat(wish, "Noted.", *order_talk(20)[6:])
    chat.messages.get(position=0).set_pinned(is_pinned)
    remember(chat)

    body = {"strategy": strategy, "token_budget": 400}
    record = api.post(f"/conversations/{chat.pk}/context", body).json()["request"]["system"]

    lines = [line for line in record.splitlines() if "tomorrow" in line]
    assert lines
    assert all("(said on 2026-11-03)" in line for line in lines)
