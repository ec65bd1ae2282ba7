import pytest

from conversations.context.calibration import count_request
from costs.models import Charge
from ctxkit.models import Job
from tests.support.chats import order_chat
from tests.support.claude import Answer, message


def ids(*chats):
    return {"ids": [chat.pk for chat in chats]}


def test_the_estimate_comes_first_and_is_close_to_the_bill(chat, operator, claude, run_jobs):
    long, short = order_chat(100), order_chat(4)
    page = operator.post("/conversations/summarise/", ids(chat, long, short))
    assert {row.conversation for row in page.context["rows"]} == {chat, long}
    assert page.context["skipped"] == 1
    assert not Job.objects.exists()

    def full_length(request):
        billed = round(count_request(request) * 1.1)
        return Answer(message(model=request["model"], input_tokens=billed, output_tokens=1000))

    claude.answers.extend([full_length] * 2)
    progress = operator.post("/conversations/summarise/start/", ids(chat, long)).url
    assert "0 of 2 finished" in operator.get(progress).text
    run_jobs()
    assert "2 of 2 finished" in operator.get(progress).text
    paid = sum(Charge.objects.values_list("cost_nanos", flat=True))
    assert page.context["cost_nanos"] == pytest.approx(paid, rel=0.1)


def test_a_run_past_the_cap_is_warned_of_and_stops_there(chat, operator, claude, run_jobs, settings):
    settings.OWN_DAILY_CAP_USD = "0.001"
    chosen = ids(chat, order_chat())
    assert "more than today's cap leaves" in operator.post("/conversations/summarise/", chosen).text

    progress = operator.post("/conversations/summarise/start/", chosen).url
    run_jobs()
    assert len(claude.requests) == 1
    assert "cap of $0.001" in operator.get(progress).text


def test_without_a_key_a_run_is_free(chat, operator):
    page = operator.post("/conversations/summarise/", ids(chat))
    assert page.context["cost_nanos"] == 0
    assert "No model is called" in page.text


@pytest.mark.parametrize(("chosen", "says"), [([], "Tick the conversations"), (["nonsense"], "not a valid")])
def test_a_bad_choice_says_why(operator, chosen, says):
    assert says in operator.post("/conversations/summarise/start/", {"ids": chosen}, follow=True).text
