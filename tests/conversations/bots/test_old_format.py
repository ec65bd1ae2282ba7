"""The fixture is 0.1.0's own export, after it had recorded `side_calls.calls_of` for each of `CHATS`."""

import io
from pathlib import Path

import pytest
from django.core.management import call_command
from django.db.models import Sum

from conversations.models import Conversation, Message
from costs.models import Charge
from ctxadmin.models import AuditEntry
from ctxkit.models import Job
from tests.support import stored
from tests.support.people import signed_in_as
from tests.support.side_calls import PROMPT, calls_of, record, said

# By user: the side calls, and the number of turns.
CHATS = {
    "long": (["guardrail", "title", "suggestions"], 3),
    "short": (["guardrail", "title", "suggestions"], 1),
    "plain": ([], 2),
}
EXPORT = Path(__file__).with_name("stored-by-0.1.0.jsonl")
PAGE, START = "/apps/shop/refile/", "/apps/shop/refile/start/"
BOOKKEEPING = ("ctxkit_job", "ctxadmin_auditentry", "django_session", "sqlite_sequence")


@pytest.fixture(autouse=True)
def old(db):
    call_command("import_conversations", EXPORT, stdout=io.StringIO())


@pytest.fixture
def preview(operator, run_jobs):
    def run():
        operator.post(START)
        run_jobs()
        return Job.objects.filter(kind="preview_old_format").last()

    return run


def wrong_chats():
    return {
        chat.user_id
        for chat in Conversation.objects.all()
        if [(each.role, each.content) for each in chat.messages.current()]
        != [tuple(each.values()) for each in said(CHATS[chat.user_id][1], chat.user_id)]
        or chat.system_prompt != PROMPT
    }


def test_the_preview_changes_nothing_and_foretells_the_real_thing(operator, preview, run_jobs):
    def data():
        return {name: rows for name, rows in stored.tables().items() if name not in BOOKKEEPING}

    run_jobs()
    assert wrong_chats() == {"long", "short"}
    assert "3 conversations were stored by 0.1.0" in operator.get("/apps/shop/").text
    before, spend = data(), Charge.objects.aggregate(Sum("cost_nanos"))
    job = preview()
    assert data() == before
    assert [job.result[name] for name in ("examined", "conversations", "calls")] == [3, 2, 10]

    operator.post(START, {"preview": job.pk})
    run_jobs()

    assert Job.objects.get(kind="refile_old_format").result == job.result
    assert wrong_chats() == set()
    assert Charge.objects.aggregate(Sum("cost_nanos")) == spend
    assert Charge.objects.filter(agent="main").count() == 6
    assert "stored by 0.1.0" not in operator.get("/apps/shop/").text
    assert "Check the agents" in operator.get(PAGE).text


def test_every_request_reads_back_the_same_afterwards(operator, preview, run_jobs):
    def requests():
        return {
            call.pk: call.request() for chat in Conversation.objects.all() for call in chat.exchanges.all()
        }

    before = requests()
    operator.post(START, {"preview": preview().pk})
    run_jobs()
    assert wrong_chats() == set()
    assert requests() == before


def test_it_warns_of_work_that_rests_on_messages_that_would_leave(operator, preview):
    chat = Conversation.objects.get(user_id="long")
    true = [message["content"] for message in said(3, "long")]
    stray, kept = chat.messages.current().exclude(content__in=true).last(), chat.messages.current().first()
    assert kept.content in true
    for message in (stray, kept):
        message.set_pinned(True)
        chat.memory.create(kind="context", text="Noted.", message=message)
    chat.summaries.create(version=1, summary="So far.", source="operator", covers_up_to_message=stray)

    result = preview().result

    assert [result[name] for name in ("pins", "summaries", "memory_items")] == [1, 1, 1]
    assert "1 pin would go with them" in operator.get(PAGE).text


def test_examples_are_audited_and_go_with_an_erasure(operator, preview, api):
    preview()
    examples = operator.get(PAGE).context["examples"]
    users = {Message.objects.get(pk=each.pk).conversation.user_id for each in examples}
    assert "long" in users
    assert set(AuditEntry.objects.filter(action="read").values_list("user_id", flat=True)) == users
    assert not any(
        "ctxkit_job" in stored.tables_holding(each.opening) for each in examples if len(each.opening) > 8
    )

    for user_id in users:
        assert api.post(f"/users/{user_id}/erase").status_code == 200
    assert operator.get(PAGE).context["examples"] == []


def test_nothing_is_filed_without_the_newest_finished_preview(operator, preview, run_jobs):
    stale = preview()
    operator.post(START)
    running = Job.objects.last()
    for given in (stale.pk, running.pk, "x"):
        assert "Nothing was changed" in operator.post(START, {"preview": given}, follow=True).text
    run_jobs()
    assert signed_in_as("viewer").post(START, {"preview": running.pk}).status_code == 403
    assert not Job.objects.filter(kind="refile_old_format").exists()


def test_a_request_keeps_its_own_tool_ids_where_two_results_say_the_same(operator, run_jobs):
    def turn(number):
        use = {"type": "tool_use", "id": f"call_{number}", "name": "lookup", "input": {}}
        result = {"type": "tool_result", "tool_use_id": f"call_{number}", "content": "Not found."}
        question, answer = said(1)
        return [
            question,
            {"role": "assistant", "content": [use]},
            {"role": "user", "content": [result]},
            answer,
        ]

    calls = calls_of(messages=turn(1), user_id="tools", labelled=True)
    check = {**calls[-1]["request"], "system": "Classify this.", "messages": turn(2)[:3]}
    reply = calls[-1]["response"] | {"id": "msg_check", "content": [{"type": "text", "text": "safe"}]}
    chat = record([*calls, {**calls[-1], "agent": "check", "request": check, "response": reply}])
    chat.messages.update(form=None)  # As 0.1.0 left them.
    agent = chat.exchanges.latest("pk").agent
    operator.post(f"/apps/agents/{agent.pk}/edit/", {"name": "check", "role": "main"})
    run_jobs()
    assert chat.exchanges.latest("pk").request()["messages"] == check["messages"]
