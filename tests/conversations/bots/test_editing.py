import pytest
from django.db.models import Sum

from conversations.bots import refiling
from conversations.models import Agent, Conversation
from costs.models import Charge, DailyTotal
from ctxadmin.models import AuditEntry
from ctxkit.models import Job
from tests.support.people import signed_in_as
from tests.support.side_calls import calls_of, record, record_chat, said

pytestmark = pytest.mark.django_db


def edit(client, agent, **fields):
    return client.post(f"/apps/agents/{agent.pk}/edit/", {"name": agent.name, "role": "", **fields})


def calls_by_name():
    """The totals must say the same as the charges."""
    totals = DailyTotal.objects.values_list("agent").annotate(count=Sum("calls")).filter(count__gt=0)
    names = list(Charge.objects.values_list("agent", flat=True))
    assert dict(totals) == {name: names.count(name) for name in names}
    return dict(totals)


def texts(chat):
    return [message.content for message in chat.messages.current()]


def usage_only(agent, **labels):
    return {**calls_of(**labels)[0], "request": None, "agent": agent}


def test_a_new_name_reaches_every_charge_of_the_agent_and_no_other(operator, run_jobs):
    record_chat("guardrail", labelled=True)
    record(
        [usage_only("guardrail"), usage_only("guardrail", user_id="v"), usage_only("guardrail", app="other")]
    )
    agent = Agent.objects.get(app="shop", label="guardrail")

    assert edit(operator, agent, name="安全 check").status_code == 302
    assert "Waiting for a worker" in operator.get(agent.get_absolute_url()).text
    run_jobs()
    record([usage_only("guardrail")])

    assert calls_by_name() == {"main": 3, "安全 check": 6, "guardrail": 1}
    agent.refresh_from_db()
    assert (agent.edited_by, agent.former_names) == ("operator", [])
    assert AuditEntry.objects.filter(action="changed", detail__contains=f"agents/{agent.pk}/").exists()


def test_a_mark_moves_the_calls_and_taking_it_back_restores_them(operator, run_jobs):
    chat = record_chat("guardrail", "title")
    before = texts(chat), calls_by_name()
    assert before[0] == [message["content"] for message in said()]
    side = chat.exchanges.filter(is_main=False).first().agent

    edit(operator, side, role="main")
    run_jobs()
    assert not side.exchanges.filter(is_main=False).exists()
    assert side.name not in calls_by_name()
    assert "changed threads" in operator.get(side.get_absolute_url()).text

    edit(operator, side, role="")
    run_jobs()
    assert (texts(chat), calls_by_name()) == before
    assert Agent.objects.get(pk=side.pk).learnt_role == "side"


def test_a_conversation_whose_only_agent_is_marked_side_says_why_it_has_no_transcript(operator, run_jobs):
    chat = record_chat()
    agent = Agent.objects.get()
    edit(operator, agent, role="side")
    run_jobs()
    page = operator.get(chat.get_absolute_url()).text
    assert "No transcript yet" in page
    assert page.count('class="fold side-call"') == 3

    edit(operator, agent, role="")
    run_jobs()
    assert texts(chat) == [message["content"] for message in said()]


def test_a_change_made_while_the_job_runs_is_not_lost(operator, run_jobs, monkeypatch):
    for session_id in "ab":
        record_chat("guardrail", labelled=True, session_id=session_id)
    record([usage_only("guardrail")])
    agent, waiting = Agent.objects.get(label="guardrail"), ["second"]
    monkeypatch.setattr(
        refiling.forgetting, "check_due", lambda pks: waiting and edit(operator, agent, name=waiting.pop())
    )
    edit(operator, agent, name="first")
    run_jobs()
    assert calls_by_name() == {"main": 6, "second": 7}
    assert [job.state for job in Job.objects.filter(kind="refile_agent")] == ["done", "done"]


def test_a_conversation_that_is_deleted_meanwhile_is_passed_over(operator, run_jobs, monkeypatch):
    for session_id in "ab":
        record_chat(session_id=session_id)
    others = lambda pks: Conversation.objects.exclude(pk__in=pks).delete()  # noqa: E731
    monkeypatch.setattr(refiling.forgetting, "check_due", others)
    edit(operator, Agent.objects.get(), name="support")
    run_jobs()
    result = Job.objects.get(kind="refile_agent").result
    assert (result["conversations"], result["refused"]) == (1, 0)


def test_reserved_and_taken_names_are_refused(operator):
    record([usage_only("one"), usage_only("two")])
    one, two = Agent.objects.order_by("label")
    edit(operator, two, name="three")  # Its charges are still under "two".
    for name in ["main", " Main ", "other", "ctxadmin-summary", "two", "three", "", "x" * 256, "a\0b"]:
        assert edit(operator, one, name=name).status_code == 400, name
    assert edit(operator, one, role="boss").status_code == 400
    assert edit(signed_in_as("viewer"), one, name="mine").status_code == 403
    assert Agent.objects.filter(pk=one.pk, name="one", edited_by="").exists()
