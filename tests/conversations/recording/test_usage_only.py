import json
import time
from pathlib import Path
from uuid import uuid4

import pytest
from django.core.management import call_command
from django.urls import reverse
from django.utils import timezone

from conversations.formats.otlp import wire
from conversations.models import Agent, App, Conversation, Exchange, Upload
from conversations.models.app import usage_only_apps
from conversations.recording.usage_only import NOT_STORED
from conversations.transfer import scratch
from conversations.transfer.sync import storing
from conversations.transfer.sync.database import Rows
from costs.models import Charge
from ctxadmin.models import ApiKey, AuditEntry
from ctxadmin.settings import storage
from tests.conftest import ApiClient
from tests.support.claude import message
from tests.support.people import signed_in_as
from tests.support.spans import export, log_export, model_span, span
from tests.support.stored import tables_holding

SECRET = "XQZVJ"
COST = 6_000_000
USAGE = {"input_tokens": 1000, "output_tokens": 200}
WHOSE = {"user_id": "u", "session_id": "s", "app": "clinic"}
TRACES = Path(__file__).parents[2] / "fixtures" / "traces"


@pytest.fixture(autouse=True)
def _usage_only(db):
    App.configure("clinic", usage_only=True)


def call(**fields):
    tools = [{"name": SECRET, "input_schema": {}}]
    request = {"system": SECRET, "tools": tools, "messages": [{"role": "user", "content": SECRET}]}
    return {**WHOSE, "request": request, "response": message(SECRET), **fields}


def turns(*numbers):
    return [
        {"role": role, "content": f"{SECRET} {role} {number}", "metadata": {"note": SECRET}, **more}
        for number in numbers
        for role, more in [("user", {}), ("assistant", {"usage": USAGE, "model": "claude-sonnet-4-6"})]
    ]


def chat(*numbers, **fields):
    about = {"title": SECRET, "system_prompt": SECRET, "metadata": {"note": SECRET}}
    return {**WHOSE, **about, "messages": turns(*numbers), **fields}


def assert_only_charged(calls):
    assert tables_holding(SECRET) == set()
    assert [charge.cost_nanos for charge in Charge.objects.all()] == [COST] * calls
    assert Conversation.objects.get().cost_nanos == calls * COST


def test_calls_are_charged_to_their_conversation_and_the_answer_says_what_was_kept(api):
    first = call(latency_ms=900, agent="guardrail")
    answers = [api.post("/calls", each).json() for each in (first, first, call(), call(app=""))]
    api.post("/calls", call(response=None, error={"status": 400, "message": SECRET}))

    assert [(each["duplicate"], each["warnings"]) for each in answers[:2]] == [
        (False, [NOT_STORED]),
        (True, [NOT_STORED]),
    ]
    assert_only_charged(3)
    exchanges = api.get(f"/conversations/{answers[0]['conversation_id']}/exchanges").json()["items"]
    assert [each["agent"] for each in exchanges] == ["guardrail", "main", "main", "main"]
    assert (exchanges[0]["latency_ms"], exchanges[3]["error"]["status"]) == (900, 400)


def test_another_app_keeps_its_content(api):
    assert "warnings" not in api.post("/calls", call(app="shop")).json()
    assert "messages" in tables_holding(SECRET)


def test_spans_and_log_records_leave_no_content_even_while_they_wait_for_their_user(api):
    parent = span({"user.id": "u", "session.id": "s"})
    under = {"traceId": parent["traceId"], "parentSpanId": parent["spanId"]}
    logged = model_span("", {"gen_ai.response.id": "msg_2"}, **under)
    api.post("/v1/logs", log_export("clinic", logged, "gen_ai.user.message", {"content": SECRET}))
    answer = api.post(
        "/v1/traces", export("clinic", model_span(SECRET, {"gen_ai.response.id": "msg_1"}, **under), logged)
    )
    assert NOT_STORED in answer.json()["partialSuccess"]["errorMessage"]
    assert tables_holding(SECRET) == set()

    api.post("/v1/traces", export("clinic", parent))
    assert_only_charged(2)
    assert {charge.user_id for charge in Charge.objects.all()} == {"u"}


@pytest.mark.parametrize("name", ["lg-langfuse.pb", "lg-langsmith.pb", "litellm.pb", "vercel6.json"])
def test_real_tracers_exports_leave_no_content(api, name):
    body, kind = (TRACES / name).read_bytes(), wire.JSON if name.endswith("json") else wire.PROTOBUF
    for each in wire.decode(body, kind)[0]:
        App.configure(each.resource.app, usage_only=True)
    api.post("/v1/traces", body, kind)
    assert b"order 48213" in body
    assert Charge.objects.exists()
    assert tables_holding("order 48213") == tables_holding("shipped") == set()


def test_posted_messages_are_charged_once_however_they_come_again(api):
    for record in (chat(1, 2), chat(1, 2), chat(1, 2, 3, app=None), chat(3, 4)):
        saved = api.post("/conversations", record).json()
        assert saved["warnings"] == [NOT_STORED]
    assert saved["cost_usd"] == "0.024"
    appended = api.post(f"/conversations/{saved['id']}/messages", {"messages": turns(5)})
    assert appended.json() == {"added": 0, "message_count": 0, "warnings": [NOT_STORED]}
    assert_only_charged(5)


@pytest.mark.parametrize("settings_in_turn", [(True, False), (False, True)], ids=["off", "on"])
def test_changing_the_setting_bills_nothing_twice(api, settings_in_turn):
    for usage_only, record in zip(settings_in_turn, (chat(1, 2), chat(1, 2, 3)), strict=True):
        api.put("/apps/clinic", {"usage_only": usage_only})
        api.post("/conversations", record)
    assert Charge.objects.count() == 3


def test_a_call_that_was_recorded_live_is_not_billed_again_when_it_is_posted(api):
    api.post("/calls", call())
    for _ in range(2):
        api.post("/conversations", chat(1))
    assert_only_charged(1)


def test_an_import_with_no_ids_can_be_run_again_and_says_what_it_kept(tmp_path, capsys):
    for numbers in ((1, 2), (1, 2), (1, 2, 3)):
        (path := tmp_path / "chats.jsonl").write_text(json.dumps(chat(*numbers, session_id=None)))
        call_command("import_conversations", path)
    assert NOT_STORED in "".join(capsys.readouterr())
    assert_only_charged(3)


def test_undoing_an_import_keeps_the_charges_that_were_posted_too(api, tmp_path):
    (path := tmp_path / "chats.jsonl").write_text(json.dumps(chat(1, 2)))
    call_command("import_conversations", path)
    api.post("/conversations", chat(1))
    call_command("undo_import", Upload.objects.get().pk, "--yes")
    assert Charge.objects.count() == 1


def test_a_dry_runs_copy_of_the_settings_does_not_reach_live_calls():
    with scratch.database():
        App.configure("clinic", usage_only=False)
        assert "clinic" not in usage_only_apps
    assert "clinic" in usage_only_apps


def test_an_export_brings_back_only_its_charges(api, tmp_path):
    App.configure("clinic", usage_only=False)
    pk = api.post("/calls", call()).json()["conversation_id"]
    api.post(f"/conversations/{pk}/summaries", {"summary": SECRET})
    call_command("export_conversations", path := tmp_path / "all.jsonl")
    api.post("/users/u/erase", {})
    for model in (Charge, Agent):
        model.objects.all().delete()

    App.configure("clinic", usage_only=True)
    call_command("import_conversations", path)
    assert SECRET in path.read_text()
    assert not Exchange.objects.exists()
    assert_only_charged(1)


def test_a_synced_database_leaves_no_content():
    pk, at = uuid4(), timezone.now()
    row = {"metadata": None, "created_at": at, "is_new": True}
    line = {**row, "id": uuid4(), "role": "assistant", "content": SECRET, "content_blocks": None, **USAGE}
    summary = {"id": uuid4(), "summary": SECRET, "covers_up_to_message_id": None, "created_at": at}
    conversation = {**row, "id": pk, "user_id": "u", "title": SECRET, "model": "claude-sonnet-4-6"}
    for _ in range(2):
        storing.store(Rows(conversation, [line], [summary]), "clinic")
    assert_only_charged(1)


@pytest.mark.parametrize(
    ("route", "body"),
    [("context", {"message": SECRET}), ("chat", {"message": SECRET}), ("summaries", {"summary": SECRET})],
)
def test_routes_that_need_the_history_refuse_and_say_why(api, claude, route, body):
    pk = api.post("/calls", call()).json()["conversation_id"]
    answer = api.post(f"/conversations/{pk}/{route}", body)
    assert (answer.status_code, claude.requests) == (409, [])
    assert "keeps usage only" in answer.json()["detail"]


def test_its_pages_say_so(api):
    pk = api.post("/calls", call()).json()["conversation_id"]
    tabs = ["conversations:detail", "contextmap:index", "summaries:index", "lab:probes", "assistant:try"]
    urls = [*(reverse(tab, args=[pk]) for tab in tabs), "/conversations/", "/apps/", "/apps/clinic/"]
    urls += [reverse("conversations:call", args=[pk, Exchange.objects.get().pk])]
    operator = signed_in_as("operator")
    assert [url for url in urls if "usage only" not in operator.get(url).text.lower()] == []


def test_a_change_by_another_process_holds_within_five_seconds(api, settings):
    settings.APP_SETTINGS_SECONDS = storage.APP_SETTINGS_SECONDS
    usage_only_apps.remember(frozenset(), time.monotonic() - 4)
    assert api.post("/calls", call()).json()["warnings"] == [NOT_STORED]


def test_only_operators_and_full_keys_change_it_and_the_log_has_each_change(api):
    url = reverse("apps:configure", args=["clinic"])
    recorder = ApiClient(headers={"Authorization": f"Bearer {ApiKey.issue('bot', 'record')[1]}"})
    assert recorder.put("/apps/clinic", {"usage_only": False}).status_code == 403
    assert signed_in_as("viewer").post(url).status_code == 403
    assert api.put("/apps/clinic", {"usageonly": False}).status_code == 422
    assert api.put("/apps/clinic", {}).json()["usage_only"] is True

    signed_in_as("operator").post(url)
    assert api.get("/apps/clinic").json()["usage_only"] is False
    assert [each.detail for each in AuditEntry.objects.order_by("pk")] == [
        "PUT /api/v1/apps/clinic",
        f"POST {url}",
    ]
