import pytest

from conversations.context import key_facts
from tests.conversations.context.histories import call, history, result


def texts(*said):
    return [fact.text for fact in key_facts(history(*said))]


@pytest.mark.parametrize(
    ("said", "kind", "text"),
    [
        ("Hi! My order number is 48213.", "identifier", "My order number is 48213"),
        ("I'm Dana. 48213 is my order number.", "identifier", "order number 48213"),
        ("I found my user ID. It's ana_9828", "identifier", "found my user ID, It's ana_9828"),
        ("Tracking: **1Z999AA10123456784**", "identifier", "Tracking: 1Z999AA10123456784"),
        ("The booking code is QWKZPL.", "identifier", "The booking code is QWKZPL"),
        ("I'm in room 412.", "identifier", "I'm in room 412"),
        ("Call me on (415) 555-0134.", "identifier", "Call me on (415) 555-0134"),
        ("It cost $1,249.99.", "amount", "It cost $1,249.99"),
        ("We launch on March 3rd, 2027.", "date", "We launch on March 3rd, 2027"),
        ("The call is at 3:30pm.", "time", "The call is at 3:30pm"),
        ("Ship it to 12 Baker Street.", "address", "Ship it to 12 Baker Street"),
        ("Write to ana@example.com.", "address", "Write to ana@example.com"),
        ("你好，我的订单号是48213，谢谢", "identifier", "我的订单号是 48213"),
        ("运单号SF1234567890还没到", "identifier", "运单号 SF1234567890"),
        ("订单号：４８２１３", "identifier", "订单号： ４８２１３"),
        ("一共花了299元。", "amount", "一共花了 299元"),
        ("预算五千元", "amount", "预算 五千元"),
        ("婚礼定在3月5日。", "date", "婚礼定在 3月5日"),
        ("请送到北京市朝阳区建国路88号", "address", "请送到 北京市朝阳区建国路88号"),
    ],
)
def test_a_fact_comes_with_the_words_that_say_what_it_is(said, kind, text):
    assert [(fact.kind, fact.text) for fact in key_facts(history(said))] == [(kind, text)]


@pytest.mark.parametrize(
    ("asked", "answer", "text"),
    [
        ("What is your order number?", "48213", "order number 48213"),
        ("Please give your user ID so that I can look.", "Sure, it's ana_9828.", "user ID ana_9828"),
        ("请提供您的订单号，我来查询。", "好的，48213", "订单号 48213"),
    ],
)
def test_a_bare_answer_takes_its_meaning_from_the_question(asked, answer, text):
    assert texts("Hi", asked, answer) == [text]


def test_a_tools_values_are_named_by_their_keys():
    found = texts("Hi", [call()], [result(content='{"flight_number": "HAT229", "tags": ["A1B2C", "D3E4F"]}')])
    assert found == ["flight number HAT229", "tags A1B2C", "tags D3E4F"]


@pytest.mark.parametrize(
    "said", ["In 2019 I ran 10km in 3.5 hours.", "I'd order 2 lamps, the 5th time.", "我们一块去吧，3个人。"]
)
def test_ordinary_numbers_are_not_facts(said):
    assert texts(said) == []


@pytest.mark.parametrize(
    "said",
    [
        ["My password is hunter2024x."],
        ["My card is 4242424242424242 and the security code is 123."],
        ["My PIN code is 4821."],
        ["我的密码是abc12345"],
        ["The key is sk-ant-api03-" + "a1B2" * 8],
        ["Hi", "What is your password?", "hunter2024x"],
        ["Try hunter2024x", "What is that?", "My password is hunter2024x"],
    ],
)
def test_a_secret_never_becomes_a_fact(said):
    assert texts(*said) == []


def test_facts_rank_by_who_said_them_then_by_reuse_and_recency():
    facts = key_facts(
        history(
            "My id is AAA111.",
            [call(order="BBB222")],
            [result(content='["CCC333", "DDD444"]')],
            [call()],
            [result(content='["EEE555", "DDD444"]')],
        )
    )
    assert [fact.value for fact in facts] == ["AAA111", "BBB222", "DDD444", "EEE555", "CCC333"]
    assert [fact.why for fact in facts[:3]] == [
        "Identifier given by the user",
        "Identifier passed to a tool",
        "Identifier returned by a tool, and in 2 messages",
    ]


@pytest.mark.parametrize(
    "said",
    [
        "This is URGENT, PLEASE answer.",
        "I want a REFUND for my order ASAP.",
        "MY ORDER NEVER ARRIVED AND NOBODY ANSWERS",
        "My booking was DELAYED and the code is BROKEN.",
        "My order is LATE and I am LIVID.",
        "Das ist DRINGEND, es ist KAPUTT.",
        "I flew with RYANAIR to LONDON.",
        "Your code SUCKS, and the number is ABSURD.",
        '{"status": "PENDING"}',
    ],
)
def test_a_word_in_capitals_is_no_identifier(said):
    assert texts(said) == []


@pytest.mark.parametrize(
    ("said", "value"),
    [
        (["The promo code is SUMMER."], "SUMMER"),
        (["Cancel reservation XEWRDA please."], "XEWRDA"),
        (["And QWKZPL too."], "QWKZPL"),
        (["Hi", "What is your booking reference?", "OBUTAV"], "OBUTAV"),
        (['{"reservation_id": "MADORA"}'], "MADORA"),
        (["رقم طلبي هو ٧٠٣١١"], "٧٠٣١١"),
        (["رقم الغرفة ٤١٢"], "٤١٢"),
        (["شماره سفارش ۷۰۳۱۱ است", "70311?"], "۷۰۳۱۱"),
        (["मेरा ऑर्डर ७०३११ है"], "७०३११"),
        (["دفعت ١٢٠٫٥٠ ريال"], "١٢٠٫٥٠ ريال"),
        (["الموعد ٢٠٢٧/٠٣/٠٥"], "٢٠٢٧/٠٣/٠٥"),
    ],
)
def test_a_code_of_letters_or_of_any_scripts_digits_is_one_fact(said, value):
    assert [fact.value for fact in key_facts(history(*said))] == [value]
