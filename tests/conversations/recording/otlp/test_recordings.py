"""What real libraries exported while a sample bot ran against a stand-in for the model."""

import json
import re
from pathlib import Path

import pytest
from django.db.models import Sum

from conversations.formats.otlp import reading, wire
from conversations.models import Conversation, Exchange
from conversations.recording import traces
from costs.models import Charge, DailySpend

RECORDINGS = Path(__file__).parents[3] / "fixtures" / "traces"
APPS = [
    *("vercel6", "vercel7", "litellm", "pai-plain", "ts-sdk-slow", "strands-latest", "stream-litellm"),
    *(
        f"{mode}-{tracer}"
        for mode in ("lg", "stream")
        for tracer in ("langfuse", "langsmith", "openinference")
    ),
    "strands",
]
CALL_NANOS = 3_150_000


def files_of(app):
    for path in sorted(each for each in RECORDINGS.iterdir() if re.fullmatch(rf"{app}(-\d)?", each.stem)):
        yield path.read_bytes(), wire.JSON if path.suffix == ".json" else wire.PROTOBUF


def spans_of(app):
    return [span for file in files_of(app) for span in wire.decode(*file)[0]]


def deliver(api, app, delivery):
    if delivery == "twice":
        for body, content_type in [*files_of(app)] * 2:
            response = api.post("/v1/traces", body, content_type)
            assert (response.status_code, response.content.strip(b"{}")) == (200, b"")
        return
    for span in sorted(spans_of(app), key=lambda span: span.end, reverse=delivery == "backwards"):
        assert traces.receive([span]).rejected == []


@pytest.mark.parametrize("delivery", ["twice", "singly", "backwards"])
@pytest.mark.parametrize("app", APPS)
def test_a_recording_is_one_conversation_of_four_calls_however_its_spans_arrive(api, app, delivery):
    deliver(api, app, delivery)

    chat, user = Conversation.objects.get(), f"u-{app}"
    said = list(chat.messages.order_by("position"))
    assert (chat.user_id, chat.app, chat.cost_nanos) == (user, app, 4 * CALL_NANOS)
    assert chat.session_id == f"s-{app}" or app in ("litellm", "pai-plain")  # These two bots named none.
    assert chat.system_prompt == "You are the Lumen shop support bot."
    assert [each.role for each in said] == ["user", "assistant"] * 4
    assert "shipped" in said[2].content
    assert said[1].body[-1]["id"] == said[2].body[0]["tool_use_id"]
    assert (
        list(Charge.objects.values_list("user_id", "conversation_id", "cost_nanos", "agent"))
        == [(user, chat.pk, CALL_NANOS, "main")] * 4
    )
    spend = DailySpend.objects.values_list("user_id").annotate(total=Sum("cost_nanos")).filter(total__gt=0)
    assert list(spend) == [(user, 4 * CALL_NANOS)]
    assert all(each.tags == ({"tenant": "acme"} if app[:3] == "lg-" else {}) for each in Charge.objects.all())


@pytest.mark.parametrize("app", APPS)
def test_a_saved_recording_is_read_with_no_database(app):
    records, receipt = reading.records_in(spans_of(app))

    assert [record.user_id for record in records] == [f"u-{app}"] * 4
    assert (receipt.apps[app].calls, receipt.rejected) == (4, [])


@pytest.mark.parametrize("delivery", ["twice", "singly"])
def test_side_calls_are_charged_and_stay_out_of_the_transcript(api, delivery):
    deliver(api, "multi-otel", delivery)

    chat = Conversation.objects.get()
    assert Charge.objects.filter(conversation_id=chat.pk, user_id="u-multi-otel").count() == 17
    assert not chat.messages.filter(content__startswith="Classify").exists()
    assert not chat.messages.filter(superseded=True).exists()


@pytest.mark.parametrize("order", [("traces", "logs"), ("logs", "traces")])
def test_claude_codes_span_and_log_record_are_one_call(api, order):
    for signal in order:
        body = (RECORDINGS.with_name(signal) / "claude-code.pb").read_bytes()
        assert api.post(f"/v1/{signal}", body, wire.PROTOBUF).content == b""

    charge = Charge.objects.get()
    assert (charge.user_id, charge.tags, charge.cost_nanos) == (
        "u-claude-code",
        {"tenant": "acme"},
        CALL_NANOS,
    )


def post_case(api, number):
    [path] = (RECORDINGS.parents[1] / "cases").glob(f"{number}-*.json")
    bodies = json.loads(path.read_text())
    for body in bodies if isinstance(bodies, list) else [bodies]:
        assert api.post("/v1/traces", body).json() == {}
    return Charge.objects.get(user_id=f"cases-{number}").cost_nanos


def transcript():
    return [each.content for each in Conversation.objects.get().messages.order_by("position")]


def test_vercels_cached_tokens_are_inside_its_input(api):
    assert post_case(api, 15) == 1000 * 3000 + 9000 * 300 + 100 * 15_000
    assert transcript() == ["Where is it?", "On its way."]


def test_a_bare_charge_goes_to_the_user_that_its_parent_names_later(api):
    assert post_case(api, 16) == 4_500_000
    assert not Exchange.objects.exists()


def test_a_tool_result_may_be_under_result(api):
    post_case(api, 17)
    assert transcript()[2:] == ["Parcel 70311 has shipped.", "Done."]


def test_messages_may_be_in_a_spans_events(api):
    post_case(api, 18)
    assert transcript() == ["Where is it?", "On its way."]
