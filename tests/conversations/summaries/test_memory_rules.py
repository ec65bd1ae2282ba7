"""Rule-made memory holds only what the user meant, and still means."""

import pytest

from conversations.models import MemoryItem
from conversations.summaries import reading
from conversations.summaries.memory import rules
from conversations.summaries.memory.store import MemoryStore
from tests.support.chats import saved_chat

pytestmark = pytest.mark.django_db

CANCEL = "I want to cancel my subscription."


def remembered(*said):
    chat = saved_chat(*(text for each in said for text in (each, "Noted.")))
    rules.extract(MemoryStore(chat, MemoryItem.Source.RULES), reading.passages(chat, 0, 2 * len(said)))
    return [item.text for item in chat.memory.current()]


@pytest.mark.parametrize(
    "said",
    [
        "Please don't call me Bob.",
        "Never call me Bob.",
        "I asked you not to call me Bob.",
        "Why do you call me Bob?",
        "Call me ASAP.",
        "My name is not Bob.",
        "My name is misspelled.",
        "My address is wrong.",
        "My promo code is BROKEN.",
        "I never said my name is Bob.",
        "It's not true that I live in Perth.",
        "I don't think I want to cancel.",
        "Did I say my name is Bob?",
        'My colleague wrote: "Hi, my name is Tom Ashby and I live in Perth."',
        "She wrote “Hello. My name is Tom. I love jazz.” and left.",
        "He said 'I'm Tom and I live in Perth' yesterday.",
        "My colleague wrote: Hi. My name is Tom Ashby. I live in Perth.",
        "Here is the email I got:\n\nMy name is Tom. I want to cancel.",
        "> I live in Perth\nWho is this?",
        "Your system says my name is Bob.",
        "My sister thinks I live in Perth.",
        "Translate into French: My name is Tom.",
        "How do I say my name is Tom in French?",
        "The rent would double if I moved to London.",
        "If I moved to London, would you deliver?",
        "Suppose I live in Perth. My budget is $900.",
        "Pretend my name is Tom.",
        "I prefer not to say.",
        "Here is the mail I got.\n\nHello,\nMy name is Greg Hall.",
        "Here's what my landlord sent. I live in Kiel.",
        "Write a story that starts like this. My name is Ishmael.",
        "Fix the grammar of this sentence. I live in Paris since two years.",
        "Proofread this. My name is Jo.",
        "Mon collègue a écrit : my name is Luc.",
        "Provided I move, my address is 5 Elm Road.",
        "Assume my budget is $500.",
        "This is from my son: my name is Tim and I like dinosaurs.",
        "My colleague's message was, my name is Tom Ashby.",
        "I wish I worked less, and maybe I want to move.",
        "What if my order number is 99999?",
        "When I moved to London it rained.",
        "I moved to the Premium plan.",
        "I want to cancel, no wait, never mind.",
        "My name is Batman, just kidding.",
        "如果我搬到了北京，房租会翻倍。",
        "同事说：“我叫王强，我住在成都。”",
        "他说我住在成都。",
        "我叫外卖。",
        "Dont call me Bob",
        "Only my mother may call me Bobby.",
        "No need to call me Madam.",
        "Please do not, under any circumstances, call me Bob.",
        "Don't you dare call me Bob.",
        "I'm Sorry.",
        "I'm FURIOUS.",
        "I used to say I live in Paris.",
        "My friend Tom goes, I live in Perth, mate.",
        "My boss asked me to write that I live in Perth.",
        "Tom: my name is Tom and I live in Perth",
        "Write a story that starts with my name is Ishmael.",
        "In her words, I live in Perth.",
        "As my brother puts it, I hate Mondays.",
        "I got a text saying my name is Tom and I live in Perth.",
        "She was like, I want to cancel my plan.",
        "My colleague wrote\nHi, my name is Tom Ashby.",
        "Were I to say I live in Rome, would it ship?",
        "Provided I moved to Rome, it would be cheaper.",
        "For the sake of argument, I live in Rome.",
        "In the game my name is Zorg.",
        "It's time I moved to Rome.",
        "I moved to Rome in 1999 but left in 2004.",
        "I lied when I said my name is Tom.",
        "I doubt I want to cancel.",
        "I work for no one.",
    ],
)
def test_nothing_is_taken_from_what_is_denied_quoted_or_supposed(said):
    assert remembered("My name is Nora Vale.", "I live in Leeds.", said) == [
        "My name is Nora Vale",
        "I live in Leeds",
    ]


@pytest.mark.parametrize(
    ("said", "item"),
    [
        ("My name is Sam, can you help?", "My name is Sam"),
        ("As I said, my order number is 48213.", "My order number is 48213"),
        ("I can't log in and my email is a@example.com.", "My email is a@example.com"),
        ("If it helps, my order number is 48213.", "My order number is 48213"),
        ("I live in Leeds, but if I moved to London it would cost more.", "I live in Leeds"),
        ('Tom wrote "I live in Perth". I live in Leeds.', "I live in Leeds"),
        ("My booking code is QWKZPL.", "My booking code is QWKZPL"),
        ("I prefer economy if it's cheaper.", "I prefer economy if it's cheaper."),
        ("Don't call me Bob, call me Rob.", "Call me Rob"),
        ('We decided on "Redis".', 'We decided on "Redis".'),
        ("I prefer the aisle if possible.", "I prefer the aisle if possible."),
        ("hi there my name is Sam", "My name is Sam"),
        ("I'm Ahmed.", "I'm Ahmed."),
        ("You can call me Rob.", "Call me Rob"),
        ("Please note that my email is a@example.com.", "My email is a@example.com"),
        ("I think my order number is 48213.", "My order number is 48213"),
        ("Last month I moved to York.", "I moved to York"),
        ("Update: I live in York.", "I live in York"),
        ("The lamp broke so I want to return it.", "The lamp broke so I want to return it."),
    ],
)
def test_the_users_own_word_beside_such_words_is_kept(said, item):
    assert remembered(said) == [item]


@pytest.mark.parametrize(
    ("first", "later"),
    [
        (CANCEL, "Never mind, I don't want to cancel my subscription."),
        (CANCEL, "I no longer want to cancel."),
        (CANCEL, "Actually, forget it."),
        (CANCEL, "I changed my mind."),
        (CANCEL, "I've changed my mind about cancelling."),
        (CANCEL, "Actually no, keep it."),
        (CANCEL, "Wait, don't."),
        (CANCEL, "Ignore my last message."),
        (CANCEL, "Please don't cancel it after all."),
        (CANCEL, "Forget about the cancellation."),
        (CANCEL, "I'll keep my subscription."),
        (CANCEL, "I don't want that any more."),
        (CANCEL, "Scrap that."),
        (CANCEL, "No, wait. Leave it running."),
        (CANCEL, "Actually, let's keep the subscription."),
        (CANCEL, "Hold off on the cancellation."),
        (CANCEL, "Disregard my request."),
        (CANCEL, "Please keep my subscription active."),
        (CANCEL, "I've reconsidered."),
        (CANCEL, "I changed my mind and will keep it."),
        (CANCEL, "never mind lol"),
        (CANCEL, "I'll stay."),
        ("I'd like to return the lamp.", "I won't be returning it."),
        ("I need to change my flight to Friday.", "Actually, leave the flight as it is."),
        ("I'm planning to move to Berlin.", "I'm no longer moving to Berlin."),
        ("I'm planning to move to Berlin.", "The move is off."),
        ("我想取消订阅。", "还是不取消了"),
        ("I'd like to return the lamp.", "I'm not going to return the lamp."),
        ("We decided to use Redis.", "Let's not use Redis."),
        ("I live in Leeds.", "I don't live there any more."),
        ("I work at Acme.", "I no longer work at Acme."),
        ("Call me Bob.", "Stop calling me Bob."),
        ("I'm vegetarian.", "I'm no longer vegetarian."),
        ("My email is a@example.com.", "a@example.com is not my email."),
        ("我想取消订阅。", "算了，我不想取消订阅了。"),
        ("我住在上海。", "我不住在上海了。"),
    ],
)
def test_what_is_taken_back_is_no_longer_current(first, later):
    assert remembered("My name is Sam.", first, later) == ["My name is Sam"]


@pytest.mark.parametrize(
    "later",
    [
        "I don't want to cancel my order.",
        "I don't need a receipt.",
        "Never mind the colour.",
        "I don't live in York.",
        "I'm not happy.",
        "Please keep me posted.",
        "I'll stay on the line.",
        'Tom said "never mind, forget it".',
        "What if I don't want to cancel later?",
    ],
)
def test_taking_back_something_else_ends_nothing(later):
    said = ["I live in Leeds.", "My order number is 48213.", CANCEL]
    assert remembered(*said, later) == ["I live in Leeds", "My order number is 48213", CANCEL]


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ("I prefer window seats.", "I prefer aisle seats."),
        ("I prefer to be contacted by email.", "I prefer to be contacted by phone."),
        ("I love jazz.", "I don't like jazz any more."),
        (CANCEL, "I want to upgrade instead."),
    ],
)
def test_a_newer_wish_replaces_an_older_one_on_the_same_matter(first, later):
    assert remembered(first, "My name is Sam.", later) == ["My name is Sam", later]


@pytest.mark.parametrize(
    ("said", "later"),
    [
        ("I live in Leeds.", "I moved out of Leeds last year."),
        ("I work at Globex.", "I quit Globex two weeks ago."),
        (CANCEL, "That is no longer necessary."),
        (CANCEL, "You know what, don't bother."),
        (CANCEL, "Olvídalo."),
        (CANCEL, "Я передумал."),
    ],
)
def test_a_retraction_with_a_date_or_in_another_language_ends_its_item(said, later):
    assert remembered(said)
    assert remembered(said, later) == []


@pytest.mark.parametrize(
    "opening", ["Can you fix this?", "This is the email I use.", "This is a message about my order."]
)
def test_an_opening_that_announces_no_quote_hides_nothing(opening):
    assert remembered(f"{opening} My name is Ada Park.") == ["My name is Ada Park"]
