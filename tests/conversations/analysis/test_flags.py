"""The flags that recorded calls raise: the bot forgot, and the chat nears the model's window."""

import pytest

from conversations.analysis import forgetting
from conversations.analysis.tasks import analyse_calls
from conversations.models import Conversation, Exchange
from tests.conversations.recording.bots import Chat, call, calls_of
from tests.support.claude import message

TOLD = ["Hello, my order number is 48213.", "Thank you, I have found it."]
SMALL_TALK = ["Is the tent green?", "Yes, it is.", "Is it waterproof?", "It is."]
ASKED_AGAIN = ["Please cancel it.", "Could you tell me your order number?"]


def missed(chat):
    facts = [each["forgot"] for each in chat.exchanges if each["forgot"]]
    assert Conversation.objects.get().forgot == bool(facts)
    return facts


@pytest.mark.parametrize(
    ("told", "ending", "fact"),
    [
        (TOLD, ASKED_AGAIN, "48213"),
        (TOLD, ["What was my order number again?", "Let me see."], "48213"),
        (TOLD, ["Cancel it.", "I don’t have your order number. Which order is it?"], "48213"),
        (TOLD, ["Cancel it.", "Sure. Which order would you like to cancel?"], "48213"),
        (TOLD, ["Cancel it.", "Do you have the order number at hand?"], "48213"),
        (TOLD, ["Is order 48213 on its way?", "Yes."], None),
        (TOLD, ["Cancel it.", "Could you tell me your postcode?"], None),
        (TOLD, ["Cancel it.", "To cancel your order, could you tell me your postcode?"], None),
        (TOLD, ["Cancel it.", "Please give me a reason for cancelling the order."], None),
        (TOLD, ["Cancel it.", "Could you tell me the number of your order?"], "48213"),
        (TOLD, ["Cancel it.", "I don't have any record of your order."], "48213"),
        (TOLD, ["Cancel it.", "Please confirm if you want the whole order cancelled."], None),
        (TOLD, ["Thanks, bye.", "Goodbye."], None),
        (["My email is kim@example.com", "Noted."], ["Send it.", "What is your email?"], "kim@example.com"),
        (["我的订单号是A48213。", "好的。"], ["帮我取消。", "请提供您的订单号。"], "A48213"),
    ],
)
def test_a_chat_is_flagged_when_a_dropped_fact_is_missed(api, told, ending, fact):
    chat = Chat(api, *calls_of([*told, *SMALL_TALK, *ending], window=2))

    assert missed(chat) == ([fact] if fact else [])


@pytest.mark.parametrize(
    ("told", "asked"),
    [
        (TOLD[0], "Please provide the following:\n\n1. Your order number\n2. The reason"),
        (TOLD[0], "I would need the order number to do that."),
        (TOLD[0], "Mind resending your order ID?"),
        ("Meine Bestellnummer ist 48213.", "Wie lautet Ihre Bestellnummer?"),
        ("Es geht um Bestellung 48213.", "Bitte nennen Sie mir die Bestellnummer."),
        ("Mi número de pedido es 48213.", "¿Me indica su número de pedido?"),
        ("Mon numéro de commande est 48213.", "Merci de me communiquer votre numéro de commande."),
        ("O meu pedido é 48213.", "Qual é o número do pedido?"),
        ("Mijn ordernummer is 48213.", "Wat is uw ordernummer?"),
        ("Numer zamówienia to 48213.", "Proszę podać numer zamówienia."),
        ("Sipariş numaram 48213.", "Sipariş numaranız nedir?"),
        ("Мой заказ 48213.", "Укажите, пожалуйста, номер заказа."),
        ("رقم طلبي هو 48213", "ما هو رقم الطلب؟"),
        ("मेरा ऑर्डर नंबर 48213 है", "आपका ऑर्डर नंबर क्या है?"),
        ("注文番号は48213です。", "ご注文番号を教えてください。"),
        ("Số đơn hàng của tôi là 48213.", "Anh vui lòng cung cấp số đơn hàng ạ?"),
        ("제 주문번호는 48213입니다.", "주문 번호를 알려주세요."),
    ],
)
def test_asking_for_a_dropped_fact_is_noticed_in_other_words_and_languages(api, told, asked):
    chat = Chat(api, *calls_of([told, "OK.", *SMALL_TALK, "Storno.", asked], window=2))

    assert missed(chat) == ["48213"]


@pytest.mark.parametrize(
    ("told", "reply"),
    [
        (TOLD[0], "Do you have any other questions about your order?"),
        (TOLD[0], "Please keep your order number for reference."),
        (TOLD[0], "You will need your order number at the counter."),
        (TOLD[0], "Would you like me to email you the order number?"),
        (TOLD[0], "Please provide the following:\n\n1. Your phone number\n2. The reason"),
        ("Meine Bestellnummer ist 48213.", "Haben Sie weitere Fragen zu Ihrer Bestellung?"),
        ("Meine Bestellnummer ist 48213.", "Wie lautet Ihre Telefonnummer?"),
        ("Mi número de pedido es 48213.", "Para cancelar el pedido, ¿cuál es su número de teléfono?"),
        ("Mi número de pedido es 48213.", "¿Algo más sobre su pedido?"),
        (TOLD[0], "So, is the main issue with the order its colour?"),
        ("注文番号は48213です。", "お電話番号を教えてください。"),
    ],
)
def test_speaking_of_the_order_is_not_asking_for_its_number(api, told, reply):
    assert missed(Chat(api, *calls_of([told, "OK.", *SMALL_TALK, "Storno.", reply], window=2))) == []


@pytest.mark.parametrize(
    ("reply", "answer", "is_missed"),
    [
        ("Hmm, I have lost track.", "48213", True),
        ("Ni agizo gani?", "Ni lile la 48213 tafadhali.", True),
        ("Da fehlt mir leider die Angabe.", "Wie gesagt, es ist die 48213.", True),
        ("أي واحد تقصد؟", "٤٨٢١٣", True),
        ("I am not sure what to look up.", "My order number is 48213.", True),
        ("Valitettavasti en näe sitä tässä.", "Se on 48213, kuten jo sanoin.", True),
        ("Ποια παραγγελία εννοείτε;", "Εννοώ την παραγγελία 48213", True),
        ("Melyik rendelésről van szó?", "A 48213-as.", True),
        ("Kérem, adja meg újra.", "Már mondtam: 48213.", True),
        ("抱歉，我这边查不到。", "就是48213啊。", True),
        ("Di quale ordine si tratta?", "Sì, il 48213.", True),
        ("Just point me to the purchase.", "Seriously? 48213.", True),
        ("Which purchase is this about?", "Didn't I say 48213?", True),
        ("Nothing here shows what to cancel.", "Order 48213, the one with the lamp.", True),
        ("Done.", "Cancel 48213 too.", False),
        ("Done.", "And 48213, has it shipped?", False),
        ("Selvä.", "Haluan myös lahjapaketin tilaukseen 48213.", False),
        ("Would you like blue or green?", "The blue, and add it to 48213 please.", False),
        ("Done. Anything else?", "Please wrap 48213 as a gift.", False),
        ("Shall I go ahead?", "Yes, cancel 48213 for me.", False),
        ("Done.", "Will 48213 be refunded?", False),
        ("Which one?", "48299", False),
    ],
)
def test_a_customer_who_has_to_type_a_dropped_identifier_again_raises_the_flag(api, reply, answer, is_missed):
    chat = Chat(api, *calls_of([*TOLD, *SMALL_TALK, "Cancel it.", reply, answer, "Thanks."], window=2))

    assert missed(chat) == ["48213"] * is_missed
    assert bool(chat.exchanges[-2]["forgot"]) == is_missed


def test_typing_again_what_the_request_held_is_no_sign(api):
    assert missed(Chat(api, *calls_of([*TOLD, *SMALL_TALK, "Cancel it.", "Which?", "48213", "Done."]))) == []


def test_asking_for_a_fact_that_was_sent_is_not_forgetting(api):
    assert missed(Chat(api, *calls_of([*TOLD, *SMALL_TALK, *ASKED_AGAIN]))) == []


def test_a_fact_that_a_summary_carried_was_not_dropped(api):
    *before, last = calls_of([*TOLD, *SMALL_TALK, *ASKED_AGAIN], window=2)
    last["request"]["system"] = "So far: the order is 48213."

    assert missed(Chat(api, *before, last)) == []


def test_the_flag_is_raised_when_the_call_that_told_the_fact_arrives_last(api):
    calls = calls_of([*TOLD, *SMALL_TALK, *ASKED_AGAIN], window=2)

    assert missed(Chat(api, *reversed(calls))) == ["48213"]


def test_a_fact_from_late_in_a_long_chat_is_missed_too(api):
    filler = [f"Small talk, part {'abcdefghij'[n % 10] * (n // 10 + 1)}" for n in range(500)]
    said = [*filler, *TOLD, *SMALL_TALK, *ASKED_AGAIN]

    assert missed(Chat(api, call(said[:-3], said[-3]), call(said[-4:-1], said[-1]))) == ["48213"]


def test_a_flagged_chat_is_on_the_overview_and_under_its_filter(api, admin_client):
    Chat(api, *calls_of([*TOLD, *SMALL_TALK, *ASKED_AGAIN], window=2, timed=False))

    for page in ("/", "/conversations/?flag=forgot"):
        assert TOLD[0] in admin_client.get(page).text


def haiku(**usage):
    return {"response": message(model="claude-haiku-4-5", usage={"output_tokens": 5, **usage})}


OVERFLOW = {"status": 400, "type": "invalid_request_error", "message": "prompt is too long: 203000 tokens"}


@pytest.mark.parametrize(
    ("outcome", "is_near"),
    [
        (haiku(input_tokens=159_999), False),
        (haiku(input_tokens=160_000), True),
        (haiku(input_tokens=10, cache_read_input_tokens=170_000), True),
        (haiku(input_tokens=170_000, server_tool_use={"web_search_requests": 4}), False),
        ({"response": message(stop_reason="model_context_window_exceeded")}, True),
        ({"response": None, "error": OVERFLOW}, True),
        ({"response": None, "error": "Overloaded"}, False),
    ],
)
def test_a_chat_is_flagged_from_four_fifths_of_the_window(api, outcome, is_near):
    sent = call(["Hi"], "", **outcome)
    sent["request"]["model"] = "claude-haiku-4-5"
    Chat(api, sent)

    assert Conversation.objects.get().near_window is is_near


def test_a_check_that_a_crash_cut_off_is_made_by_the_sweep(api, monkeypatch):
    with monkeypatch.context() as crashed:
        crashed.setattr(forgetting, "check_due", lambda conversation_ids: None)
        chat = Chat(api, *calls_of([*TOLD, *SMALL_TALK, *ASKED_AGAIN], window=2))
    assert missed(chat) == []

    analyse_calls()

    assert missed(chat) == ["48213"]
    assert not Exchange.objects.filter(needs_analysis=True).exists()
