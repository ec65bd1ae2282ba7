"""What operators wrote is the last to be cut from a context."""

import pytest

from conversations.models import Policy
from conversations.summaries import rolling, versions
from tests.conversations.summaries.test_rolling import say
from tests.support.chats import order_talk

LONG = [f"The user asked whether the lamp comes in finish {n}, and it does." for n in range(60)]
ADDED = "Never offer this customer a voucher."


def context(api, chat, strategy, budget):
    body = {"strategy": strategy, "token_budget": budget, "message": "Hello?"}
    return api.post(f"/conversations/{chat.pk}/context", body).json()


def edit(chat, sentences):
    return versions.edit(chat, " ".join(sentences), author="ana", base=versions.newest(chat))


@pytest.fixture
def summarised(chat, claude, run_jobs):
    claude.reply(" ".join(LONG))
    rolling.request(chat)
    run_jobs()
    return chat


@pytest.mark.parametrize("at", [0, 30, 60])
def test_an_added_sentence_is_sent_wherever_it_stands(api, summarised, at):
    edit(summarised, [*LONG[:at], ADDED, *LONG[at:]])
    summarised.messages.current()[0].set_pinned(True)

    for strategy in ("summary", "hybrid", "recall"):
        for budget in (100, 200, 500):
            built = context(api, summarised, strategy, budget)
            assert str(built["request"]).count(ADDED) == 1, (strategy, budget)
            assert (built["tokens"] <= budget, built["unsent_operator_text"]) == (True, [])
        assert LONG[0] in built["request"]["system"]


@pytest.mark.parametrize("strategy", ["summary", "hybrid", "recall"])
def test_in_a_summary_that_is_all_by_operators_the_newest_edit_is_the_last_to_go(api, chat, strategy):
    edit(chat, LONG)
    edit(chat, [*LONG[:40], ADDED, *LONG[40:]])

    built = context(api, chat, strategy, 300)
    assert ADDED in built["request"]["system"]
    assert LONG[50] in built["unsent_operator_text"]


def test_the_sentence_outlasts_later_edits_and_a_summary_by_claude_that_drops_it(
    api, summarised, claude, run_jobs
):
    edit(summarised, [*LONG, ADDED])
    edit(summarised, [*LONG, ADDED, "It is a gift."])
    for _ in range(2):
        say(api, summarised, *order_talk(10)[6:])
        claude.reply(" ".join(LONG))
        rolling.request(summarised)
        run_jobs()

    assert versions.newest(summarised).version == 5
    assert f"<operator_wrote>{ADDED}</operator_wrote>" in claude.requests[-1]["messages"][0]["content"]
    assert f"{ADDED}\nIt is a gift." in context(api, summarised, "hybrid", 200)["request"]["system"]


def test_a_sentence_that_an_operator_takes_out_again_stays_out(api, summarised, claude, run_jobs):
    edit(summarised, [*LONG, ADDED])
    edit(summarised, LONG)
    say(api, summarised, *order_talk(10)[6:])
    rolling.request(summarised)
    run_jobs()
    assert ADDED not in versions.newest(summarised).summary


@pytest.mark.parametrize("page", ["summary", "context"])
def test_the_page_warns_when_operators_words_do_not_fit(summarised, operator, page):
    edit(summarised, [*LONG, ADDED])
    url = f"/conversations/{summarised.pk}/{page}/"
    Policy.objects.update(token_budget=200)
    assert "no room for all that operators wrote" not in operator.get(url).text

    Policy.objects.update(token_budget=40)
    text = operator.get(url).text
    assert "The budget of 40 tokens has no room for all that operators wrote" in text
    assert f"<li>{ADDED}</li>" in text


def test_a_fact_and_a_correction_that_do_not_fit_are_named(api, chat):
    chat.facts.create(text="Refund by Friday")
    chat.fact_corrections.create(value="48213", corrected_value="48231")
    assert context(api, chat, "hybrid", 30)["unsent_operator_text"] == [
        "My order number is 48231",
        "Refund by Friday",
    ]
